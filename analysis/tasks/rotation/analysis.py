"""The statistical tests of the rotation task."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ....core.messages import join_words
from ....core.task import Task
from ...statistics.cells import (
    MAX_CENSORED_CELL_RATE,
    compute_cell_differences,
    compute_censored_cell_rate,
    compute_comparable_means,
    fit_lines,
    list_observers,
    select_shape_value,
)
from ...statistics.hypothesis_tests import (
    estimate_mean,
    has_variance,
    run_equivalence_test,
    run_repeated_anova,
    run_t_test,
)
from ...statistics.reliability import compute_slope_reliability
from ...statistics.results import ALL, Result
from ..specification import (
    AnalysisSpec,
    Overview,
    TaskFigures,
    Trials,
    add_median_result,
    compute_condition_means,
    correlate_speed_and_accuracy,
)
from . import measures, published
from .estimates import (
    CONDITIONS,
    DESIGN,
    MIRROR_MINUS_SAME,
    add_error_column,
    compute_angle_means,
    compute_axis_slope_difference,
    compute_mirror_cost,
    compute_quadrant_cost,
    fit_angle_lines,
    has_pairs,
    select_effect_trials,
    select_same_trials,
    split_by_axis,
    stratify_by_axis,
)
from .model_results import EFFORTS, analyse_model
from .wording import (
    adapt_wording,
    add_axis_lead,
    describe_angles,
    describe_unpaired_angles,
    qualify_mirror_cost,
    qualify_slope,
)

MIN_LINEAR_FIT = 0.85  # R² of the group means. A step between two of four equally spaced angles reaches 0.8.
NO_PAIRS_NOTE = "The data do not say which pairs were the same, so this is over all correct trials."


def make_analysis(_: Task) -> AnalysisSpec:
    return AnalysisSpec(
        conditions=CONDITIONS,
        design=DESIGN,
        compute_headline=lambda trials: adapt_wording(trials, _compute_headline(trials)),
        compute_details=lambda trials, equivalence_bound: adapt_wording(
            trials, compute_details(trials, equivalence_bound)
        ),
        analyse_model=analyse_model,
        load_figures=_load_figures,
        overview=Overview(select_overview_trials, "Angular disparity (°)", "Same pairs, where the pair is recorded"),
        compute_key_details=lambda trials: _compare_axes(select_same_trials(trials)),
        efforts=EFFORTS,
        scores={
            measures.SLOPE: lambda trials: fit_angle_lines(trials)["slope"],
            measures.INTERCEPT: lambda trials: fit_angle_lines(trials)["intercept"],
        },
        select_effect_trials=select_effect_trials,
        describe_conditions=describe_angles,
        select_published=published.make_study_selector(published.NO_ACTION, published.GANIS_KIEVIT),
    )


def _load_figures() -> TaskFigures:
    from .figures import FIGURES

    return FIGURES


def select_overview_trials(trials: Trials) -> Trials:
    """Return the same trials, stratified by axis, with the binned angle as `x`."""
    same_trials = stratify_by_axis(select_same_trials(trials))
    return same_trials.assign(x=same_trials["level"])


def drop_single_axis_results(results: list[Result]) -> list[Result]:
    """Drop an empty comparison of the axes, for a task that normally has one axis."""
    return [result for result in results if result.measure != measures.AXIS_DIFFERENCE or result.n]


def _compute_headline(trials: Trials) -> list[Result]:
    if not has_pairs(trials) and not trials.empty:
        return run_slope_tests(trials, NO_PAIRS_NOTE)
    return run_slope_tests(trials) + _run_mirror_cost_tests(trials)


def run_slope_tests(trials: Trials, note: str = "") -> list[Result]:
    """Test the slope of mean RT over angle, with `note`, and that of median RT if there are time-outs."""
    if trials["angle"].isna().all() and not trials.empty:
        return []
    slope = _test_slope(fit_angle_lines(trials), ALL).add_note(note)
    slopes = add_median_result(
        trials, slope, measures.MEDIAN_SLOPE, lambda column: fit_angle_lines(trials, column)["slope"]
    )
    return [qualify_slope(result, column, select_same_trials(trials)) for column, result in slopes.items()]


def _run_mirror_cost_tests(trials: Trials) -> list[Result]:
    cost = run_t_test(measures.MIRROR_COST, compute_mirror_cost(trials)).add_note(describe_unpaired_angles(trials))
    costs = add_median_result(trials, cost, measures.MEDIAN_MIRROR_COST, partial(compute_mirror_cost, trials))
    return [qualify_mirror_cost(result, column, trials) for column, result in costs.items()]


def compute_details(trials: Trials, equivalence_bound: float | None) -> list[Result]:
    return [
        *run_tests(trials, equivalence_bound),
        *compute_quadrant_cost(measures.QUADRANT_COST, trials, "ms"),
        *compute_condition_means(trials, CONDITIONS, DESIGN),
    ]


def run_tests(trials: Trials, equivalence_bound: float | None) -> list[Result]:
    """Run the secondary tests for which `trials` has the columns. `equivalence_bound` is in ms/deg."""
    has_angles = trials["angle"].notna().any()
    results = _run_angle_tests(trials, equivalence_bound) if has_angles else []
    if has_pairs(trials):
        accuracy_cost = run_t_test(measures.MIRROR_ACCURACY, compute_mirror_cost(trials, "correct"))
        results.append(qualify_mirror_cost(accuracy_cost, "correct", trials))
    results.append(correlate_speed_and_accuracy(trials, DESIGN))
    if has_angles:
        results.append(compute_slope_reliability(measures.RELIABILITY, select_effect_trials(trials), "level"))
    return results


def _run_angle_tests(trials: Trials, equivalence_bound: float | None) -> list[Result]:
    same_trials = select_same_trials(trials)
    angle_means = compute_angle_means(stratify_by_axis(same_trials), "ms", list_observers(trials))
    results = [
        *_describe_line(fit_angle_lines(trials), angle_means, ALL),
        *run_repeated_anova(measures.ANGLE_ANOVA, angle_means),
        *_test_trends(same_trials, angle_means),
    ]
    if has_pairs(trials):
        results += [*_test_interaction(trials), _test_mirror_slope(trials)]
    return [
        *results,
        *_describe_axes(same_trials),
        *_compare_axes(same_trials, equivalence_bound),
        _test_error_slope(same_trials),
    ]


def _test_slope(fits: pd.DataFrame, subset: str) -> Result:
    result = run_t_test(measures.SLOPE, fits["slope"], subset)
    return result if result.n else replace(result, note="No observer has a usable trial at two angles.")


def _test_mirror_slope(trials: Trials) -> Result:
    mirror_trials = trials[trials["pair"] == "mirror"]
    result = run_t_test(measures.MIRROR_SLOPE, fit_lines(stratify_by_axis(mirror_trials), "ms")["slope"])
    return qualify_slope(result, "ms", mirror_trials)


def _test_error_slope(same_trials: Trials) -> Result:
    trials = add_error_column(same_trials)
    result = run_t_test(measures.ERROR_SLOPE, fit_angle_lines(trials, "error")["slope"])
    return qualify_slope(result, "error", trials)


def _describe_line(fits: pd.DataFrame, angle_means: pd.DataFrame, subset: str) -> list[Result]:
    """Return the intercept and, if `angle_means` rise linearly, the mean slope as a speed."""
    slope = estimate_mean(measures.SPEED, fits["slope"], subset)
    speed = replace(slope, estimate=np.nan, ci_low=np.nan, ci_high=np.nan)
    if slope.n and (reason := _explain_undefined_speed(slope, angle_means)):
        speed = speed.add_note(reason)
    elif slope.n:
        speed = replace(speed, estimate=1000 / slope.estimate, ci_low=1000 / slope.ci_high, ci_high=1000 / slope.ci_low)
    return [estimate_mean(measures.INTERCEPT, fits["intercept"], subset), speed]


def _explain_undefined_speed(slope: Result, angle_means: pd.DataFrame) -> str:
    """Return why `slope` is no constant speed of rotation, or an empty string."""
    if not (slope.ci_low > 0 or (slope.n == 1 and slope.estimate > 0)):
        return "The slope is not significantly positive, so it gives no speed."
    complete_cases = angle_means.dropna()
    group_means = (complete_cases if len(complete_cases) else angle_means).mean()
    if group_means.count() < 3:
        return "A speed needs three angles, to show that RT is linear in angle."
    linear_fit = group_means.corr(group_means.index.to_series()) ** 2 if has_variance(group_means) else 0
    if linear_fit < MIN_LINEAR_FIT:
        return f"A line fits the mean RTs too poorly (R² = {linear_fit:.2f}) for the slope to give a speed."
    return ""


def _test_trends(same_trials: Trials, angle_means: pd.DataFrame) -> list[Result]:
    """Test orthonormal polynomial contrasts at the angles' true spacing, as R's `contr.poly(scores=)` gives."""
    angles = angle_means.columns.to_numpy(float)
    if len(angles) < 3:
        return [Result(measures.LINEAR, note="It needs three angles.")]
    contrasts, triangular = np.linalg.qr(np.vander(angles - angles.mean(), 3, increasing=True))
    contrasts *= np.sign(np.diag(triangular))
    return [
        run_t_test(measures.LINEAR, angle_means @ contrasts[:, 1]),
        _test_quadratic_trend(same_trials, angle_means, contrasts[:, 2]),
        _compute_linear_fit(angles, angle_means),
    ]


def _test_quadratic_trend(same_trials: Trials, angle_means: pd.DataFrame, contrast: np.ndarray) -> Result:
    """Test `contrast` on `angle_means`, or on cell medians if time-outs would bend the means."""
    column, note = select_shape_value(same_trials, *DESIGN)
    if compute_censored_cell_rate(same_trials, column, *DESIGN) > MAX_CENSORED_CELL_RATE:
        return Result(measures.QUADRATIC, note="Time-outs hide the shape of the curve.")
    curves = compute_angle_means(stratify_by_axis(same_trials), column, angle_means.index) if note else angle_means
    return run_t_test(measures.QUADRATIC, curves.reindex(columns=angle_means.columns) @ contrast).add_note(note)


def _compute_linear_fit(angles: np.ndarray, angle_means: pd.DataFrame) -> Result:
    """Return R² of the group means over `angles`, from the observers who have every angle."""
    complete_cases = angle_means.dropna()
    group_means = complete_cases.mean()
    if not has_variance(group_means):
        return Result(measures.FIT, n=len(complete_cases), note="There is no curve to fit.")
    return Result(measures.FIT, estimate=np.corrcoef(angles, group_means)[0, 1] ** 2, n=len(complete_cases))


def _test_interaction(trials: Trials) -> list[Result]:
    """Test angle × pair. With two kinds of pair, that is the one-way ANOVA of their difference."""
    column, note = select_shape_value(trials, *DESIGN)
    cell_costs = compute_cell_differences(stratify_by_axis(trials), column, "pair", MIRROR_MINUS_SAME, "level")
    angle_costs = compute_comparable_means(cell_costs, list_observers(trials))
    anova, *sphericity = run_repeated_anova(measures.INTERACTION, angle_costs)
    return [anova.add_note(describe_unpaired_angles(trials)).add_note(note), *sphericity]


def _describe_axes(same_trials: Trials) -> list[Result]:
    """Return the slope, the intercept and the speed for each axis."""
    trials_by_axis = split_by_axis(stratify_by_axis(same_trials))
    topic = measures.AXIS if len(trials_by_axis) > 1 else ""
    results = []
    for axis, rows in trials_by_axis.items():
        fits = fit_lines(rows, "ms")
        slope = qualify_slope(_test_slope(fits, axis), "ms", rows)
        results.append(add_axis_lead(slope, topic))
        results += [add_axis_lead(result, "") for result in _describe_line(fits, compute_angle_means(rows), axis)]
    return results


def _compare_axes(same_trials: Trials, equivalence_bound: float | None = None) -> list[Result]:
    """Test the slope in depth against that in the plane, and their equivalence if `equivalence_bound` is set."""
    if same_trials.loc[same_trials["angle"] > 0, "axis"].nunique() < 2:
        return [Result(measures.AXIS_DIFFERENCE, note="The data do not have both axes.")]
    column, note = select_shape_value(same_trials, *DESIGN)
    differences = compute_axis_slope_difference(same_trials, column)
    has_negative_slope = any(fit_lines(rows, "ms")["slope"].mean() < 0 for rows in split_by_axis(same_trials).values())
    result = run_t_test(
        measures.SIGNED_AXIS_DIFFERENCE if has_negative_slope else measures.AXIS_DIFFERENCE, differences
    )
    axis_counts = same_trials.groupby("level")["axis"].nunique()
    if (axis_counts < 2).any():
        shared_angles = join_words(f"{angle:g}°" for angle in axis_counts.index[axis_counts == 2]) or "none"
        result = result.add_note(f"It uses the angles that both axes have: {shared_angles}.")
    results = [result.add_note(note)]
    if equivalence_bound is not None:
        results.append(run_equivalence_test(measures.EQUIVALENCE, differences, equivalence_bound))
    return results
