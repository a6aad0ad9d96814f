"""The statistical tests of the match-to-sample task."""

from dataclasses import replace
from functools import partial

import pandas as pd

from ....core.task import Task
from ...statistics.cells import compute_means, select_shape_value, stratify
from ...statistics.hypothesis_tests import run_cell_contrast, run_regression_test, run_t_test
from ...statistics.measures import ACCURACY, Measure
from ...statistics.reliability import compute_slope_reliability
from ...statistics.results import ALL, Result
from ..reversals import qualify_average
from ..specification import (
    AnalysisSpec,
    Overview,
    PublishedStudy,
    TaskFigures,
    Trials,
    add_median_result,
    compute_cell_accuracies,
    compute_condition_means,
    correlate_speed_and_accuracy,
)
from . import measures, similarity
from .estimates import OTHER_FACTORS, compute_stability_effect, select_effect_trials, split_by_stability

CONDITIONS = ("distractor",)
DESIGN = ("distractor", "sample_stable")
SUBSET_LEADS = {ALL: "", "stable": "With stable samples", "unstable": "With unstable samples"}
NO_DISTANCES_NOTE = "The data do not give the distances between the images (picture_distance)."
AULET = PublishedStudy(
    "Aulet, Konuk and Cantlon",
    "inverted towers; same trials were slower, by an amount that is not available to us",
    (Result(measures.EFFECT, n=10), Result(ACCURACY, ALL, 0.93, n=10)),
)


def make_analysis(_: Task) -> AnalysisSpec:
    return AnalysisSpec(
        conditions=CONDITIONS,
        design=DESIGN,
        compute_headline=_compute_headline,
        compute_details=_compute_details,
        analyse_model=_analyse_model,
        load_figures=_load_figures,
        overview=Overview(_select_overview_trials, "Distractor's stability"),
        compute_key_details=lambda trials: [_test_effect_over_items(trials), _test_controlled_effect(trials)],
        efforts={"feature_distance": "Feature distance"},
        scores={measures.EFFECT: compute_stability_effect},
        select_effect_trials=select_effect_trials,
        select_published=lambda _, is_rendered: (AULET,) if is_rendered else (),
    )


def _load_figures() -> TaskFigures:
    from .figures import FIGURES

    return FIGURES


def _select_overview_trials(trials: Trials) -> Trials:
    return stratify(trials, *OTHER_FACTORS).assign(x=trials["distractor"])


def _compute_headline(trials: Trials) -> list[Result]:
    if len(trials) and trials["distractor"].isna().all():
        return []
    effect = run_t_test(measures.EFFECT, compute_stability_effect(trials))
    effects = add_median_result(trials, effect, measures.MEDIAN_EFFECT, partial(compute_stability_effect, trials))
    return [_qualify_effect(result, column, trials) for column, result in effects.items()]


def _qualify_effect(result: Result, column: str, trials: Trials) -> Result:
    """Word `result`, the effect on `column`, as an average if stable or unstable samples contradict it."""
    effects_by_sample = {
        f"with {name} samples": compute_stability_effect(rows, column)
        for name, rows in split_by_stability(trials).items()
    }
    return qualify_average(result, effects_by_sample, "stable and unstable samples")


def _compute_details(trials: Trials, _equivalence_bound: float | None) -> list[Result]:
    descriptives = [
        correlate_speed_and_accuracy(trials, DESIGN),
        *compute_condition_means(trials, CONDITIONS, (*DESIGN, "target_side")),
    ]
    if trials["distractor"].isna().all():
        return descriptives
    simple_effects = [
        _add_lead(run_t_test(measures.EFFECT, compute_stability_effect(rows), subset))
        for subset, rows in split_by_stability(trials).items()
    ]
    accuracy_effect = run_t_test(measures.ON_ACCURACY, compute_stability_effect(trials, "correct"))
    return [
        _test_effect_over_items(trials),
        *simple_effects,
        _test_interaction(trials),
        _test_controlled_effect(trials),
        _qualify_effect(accuracy_effect, "correct", trials),
        *descriptives,
        compute_slope_reliability(measures.RELIABILITY, select_effect_trials(trials), "x"),
    ]


def _analyse_model(trials: Trials) -> list[Result]:
    """Test a model's feature distance between target and distractor, as a noiseless model is always correct."""
    results = []
    if trials["feature_distance"].notna().any() and trials["distractor"].notna().any():
        subsets = {ALL: trials} | split_by_stability(trials)
        for subset, rows in subsets.items():
            results.append(_add_lead(_run_item_contrast(measures.DISTANCE, rows, "feature_distance", subset)))
        results.append(_test_controlled_distance(trials))
    return results + compute_cell_accuracies(trials, CONDITIONS)


def _test_controlled_distance(trials: Trials) -> Result:
    """Test the distractor's coefficient in a regression of a model's feature distance over items."""
    covariates = similarity.list_similarity_measures(trials)
    measure = similarity.insert_covariate_names(measures.DISTANCE_CONTROLLED, covariates)
    if not covariates:
        return Result(measure, n_of="items", note=NO_DISTANCES_NOTE)
    items = select_effect_trials(trials).dropna(subset=["x", *covariates])
    predictors = items[["x"]]
    if items["sample_stable"].nunique() > 1:
        # With deviation coding and the interaction, the coefficient of `x` weights both kinds of sample equally.
        stability_code = items["sample_stable"].astype(float) - 0.5
        predictors = predictors.assign(stability=stability_code, interaction=stability_code * items["x"])
    # A feature distance can be linear in a covariate, so each also enters untransformed.
    regressors = items[covariates].assign(**similarity.make_regressors(items, covariates))
    predictors = predictors.join(similarity.drop_collinear_columns(regressors))
    return run_regression_test(measure, items["feature_distance"], predictors)


def _add_lead(result: Result) -> Result:
    return replace(result, lead=SUBSET_LEADS[result.subset])


def _test_interaction(trials: Trials) -> Result:
    """Test the stability effect with stable samples against that with unstable samples."""
    subsets = split_by_stability(trials)
    if not subsets:
        return Result(measures.INTERACTION, note="The data do not give the sample's stability.")
    column, note = select_shape_value(trials, "distractor", *OTHER_FACTORS)
    effects = {name: compute_stability_effect(rows, column) for name, rows in subsets.items()}
    return run_t_test(measures.INTERACTION, effects["stable"] - effects["unstable"]).add_note(note)


def _run_item_contrast(measure: Measure, items: pd.DataFrame, column: str, subset: str = ALL) -> Result:
    """Test `column` on same minus different `items`, averaged over the kinds of sample that have both."""
    items = items.dropna(subset=[column, "distractor"])
    sample_codes = items.groupby("sample_stable", dropna=False).ngroup()
    cell_codes = 2 * sample_codes + (items["distractor"] == "same")
    paired_codes = [code for code in sample_codes.unique() if {2 * code, 2 * code + 1} <= set(cell_codes)]
    weights = {}
    for code in paired_codes:
        weights[2 * code] = -1 / len(paired_codes)
        weights[2 * code + 1] = 1 / len(paired_codes)
    return run_cell_contrast(measure, items[column], cell_codes, pd.Series(weights, dtype=float), subset)


def _test_effect_over_items(trials: Trials) -> Result:
    """Test the effect on item means. RTs are centred by participant, as each saw a different sample of items."""
    if trials["trial_id"].isna().all():
        note = "The data do not say which item each trial showed (trial_id)."
        return Result(measures.OVER_ITEMS, n_of="items", note=note)
    participant_means = compute_means(stratify(trials, *DESIGN), "ms").to_numpy()
    centred_rts = trials["ms"] - participant_means[trials["participant"].cat.codes]
    centred = trials.assign(ms=centred_rts).dropna(subset="trial_id")
    # The banks of variants show the same items, which must count once.
    item_key = ["trial_id"] if trials["variant"].notna().any() else ["bank", "trial_id"]
    items = centred.groupby([*item_key, *DESIGN], dropna=False)["ms"].mean().reset_index()
    return _run_item_contrast(measures.OVER_ITEMS, items, "ms")


def _test_controlled_effect(trials: Trials) -> Result:
    """Test the stability effect, adjusted for each similarity measure that `trials` has."""
    covariates = similarity.list_similarity_measures(trials)
    measure = similarity.insert_covariate_names(measures.CONTROLLED, covariates)
    if not covariates:
        return Result(measure, note=NO_DISTANCES_NOTE)
    result = run_t_test(measure, similarity.compute_adjusted_effects(stratify(trials, *OTHER_FACTORS), covariates))
    return result if result.n else replace(result, note="No observer has enough correct trials for the regression.")
