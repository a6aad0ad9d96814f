"""The statistical tests of the stability task."""

from dataclasses import replace

from ....core.messages import join_truncated
from ....core.task import Task
from ...statistics.agreement import Judgement
from ...statistics.cells import Values, compute_difference, stratify
from ...statistics.hypothesis_tests import estimate_mean, estimate_proportion, run_t_test
from ...statistics.measures import Measure
from ...statistics.results import Result
from ..specification import (
    AnalysisSpec,
    Overview,
    TaskFigures,
    Trials,
    compute_cell_accuracies,
    compute_condition_means,
    correlate_speed_and_accuracy,
)
from . import measures
from .estimates import (
    UNSTABLE,
    compute_sensitivity,
    encode_unstable_responses,
    fit_psychometric_curves,
    score_width_baseline,
)

DESIGN = ("stability",)  # without `tower_blocks`, which a variant may manipulate
MARGIN_BIN_WIDTH = 0.1  # cube sides


def make_analysis(_: Task) -> AnalysisSpec:
    return AnalysisSpec(
        conditions=DESIGN,
        design=DESIGN,
        compute_headline=_compute_headline,
        compute_details=_compute_details,
        analyse_model=_analyse_model,
        load_figures=_load_figures,
        overview=Overview(
            _select_overview_trials,
            "Stability, or its margin in cube sides",
            rate_column="judged_unstable",
            rate_label="Judged to fall (%)",
        ),
        compute_key_details=_compute_key_details,
        judgement=Judgement(UNSTABLE, "p_fall", baselines=("tower_width",)),
        scores={
            measures.D_PRIME: lambda trials: compute_sensitivity(trials)["d_prime"],
            measures.CRITERION: lambda trials: compute_sensitivity(trials)["criterion"],
            measures.THRESHOLD: lambda trials: fit_psychometric_curves(trials)["threshold"],
        },
    )


def _load_figures() -> TaskFigures:
    from .figures import FIGURES

    return FIGURES


def _select_overview_trials(trials: Trials) -> Trials:
    """Return `trials` with the binned margin as `x`, or with `stability` if no margin is recorded."""
    bin_centres = ((trials["margin"] // MARGIN_BIN_WIDTH + 0.5) * MARGIN_BIN_WIDTH).round(3)
    x = bin_centres if bin_centres.notna().any() else trials["stability"]
    return trials.assign(x=x, judged_unstable=encode_unstable_responses(trials))


def _compute_headline(trials: Trials) -> list[Result]:
    scores = compute_sensitivity(trials)
    return [run_t_test(measures.D_PRIME, scores["d_prime"]), run_t_test(measures.CRITERION, scores["criterion"])]


def _compute_key_details(trials: Trials) -> list[Result]:
    return [*_summarise_curves(trials), *_estimate_baseline_accuracy(trials)]


def _compute_details(trials: Trials, _equivalence_bound: float | None) -> list[Result]:
    results = _compute_key_details(trials)
    if trials["rt"].notna().any():
        differences = compute_difference(stratify(trials, "tower_blocks"), "ms", "stability", (UNSTABLE, "stable"))
        results += [run_t_test(measures.RT_DIFFERENCE, differences), correlate_speed_and_accuracy(trials, DESIGN)]
    return results + compute_condition_means(trials, DESIGN, DESIGN)


def _summarise_curves(trials: Trials) -> list[Result]:
    """Return the test of the psychometric slopes, the mean threshold and the mean JND."""
    if trials["margin"].isna().all():
        return [Result(measures.THRESHOLD, note="The data do not give the towers' stability margins.")]
    fits = fit_psychometric_curves(trials)
    # A flat curve is not a lack of usable trials, which is what `left_out` reports.
    threshold = replace(estimate_mean(measures.THRESHOLD, fits["threshold"]), left_out=())
    jnd = replace(estimate_mean(measures.JND, fits["jnd"]), left_out=())
    flat_curve_ids = fits.index[fits["threshold"].isna()]
    if len(flat_curve_ids):
        note = f"There is none for {join_truncated(flat_curve_ids)}, whose curve did not fall significantly."
        threshold = threshold.add_note(note) if threshold.n else replace(threshold, note=note)
    return [run_t_test(measures.CURVE_SLOPE, fits["slope"]), threshold, jnd]


def _estimate_baseline_accuracy(trials: Trials) -> list[Result]:
    is_correct = score_width_baseline(trials)
    if is_correct.empty:
        return []
    return [replace(estimate_proportion(measures.WIDTH_BASELINE, is_correct), n_of="items")]


def _analyse_model(trials: Trials) -> list[Result]:
    """Return a model's scores. A model is one observer, so they have no confidence interval."""

    def make_result(measure: Measure, scores: Values) -> Result:
        measure = replace(measure, is_key=measure == measures.D_PRIME)
        return Result(measure, estimate=scores.mean(), n=len(trials), n_of="trials")

    sensitivity = compute_sensitivity(trials)
    results = [
        make_result(measures.D_PRIME, sensitivity["d_prime"]),
        make_result(measures.CRITERION, sensitivity["criterion"]),
    ]
    fits = fit_psychometric_curves(trials)
    if fits["threshold"].notna().any():
        results += [make_result(measures.THRESHOLD, fits["threshold"]), make_result(measures.JND, fits["jnd"])]
    return [*results, *_estimate_baseline_accuracy(trials), *compute_cell_accuracies(trials, DESIGN)]
