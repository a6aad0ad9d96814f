"""The statistical tests of the rotation-action task: those of rotation, and those of the participants' actions."""

from dataclasses import replace

import pandas as pd

from ....core.angles import wrap_degrees
from ....core.task import Task
from ...statistics.cells import compute_cell_means, compute_means, stratify
from ...statistics.hypothesis_tests import estimate_cell_means, estimate_mean, run_t_test
from ...statistics.measures import MEAN_ACTIONS, Measure
from ...statistics.results import ALL, Result
from ..specification import AnalysisSpec, TaskFigures, Trials, list_recorded_columns
from . import analysis as rotation
from . import measures, published
from .estimates import (
    ALIGNMENT_TOLERANCE_DEGREES,
    CONDITIONS,
    compute_quadrant_cost,
    fit_angle_lines,
    has_pairs,
    select_same_trials,
)
from .wording import adapt_wording, qualify_slope


def make_analysis(task: Task) -> AnalysisSpec:
    return replace(
        rotation.make_analysis(task),
        compute_details=_compute_details,
        compute_key_details=_analyse_actions,
        load_figures=_load_figures,
        select_published=published.make_study_selector(published.ACTION),
    )


def _load_figures() -> TaskFigures:
    from .figures import ACTION_FIGURES

    return ACTION_FIGURES


def _compute_details(trials: Trials, equivalence_bound: float | None) -> list[Result]:
    rotation_results = rotation.drop_single_axis_results(rotation.compute_details(trials, equivalence_bound))
    return adapt_wording(trials, rotation_results + _analyse_actions(trials))


def _analyse_actions(trials: Trials) -> list[Result]:
    """Return the results on `actions` and `final_disparity`, from the correct trials."""
    if trials["actions"].isna().all():
        return [Result(measures.POOLED_ACTIONS, n_of="trials", note="The data do not give the actions.")]
    correct_trials = trials[trials["correct"]]
    same_trials = select_same_trials(correct_trials)
    subset = "same" if has_pairs(trials) else ALL
    slope = run_t_test(measures.ACTION_SLOPE, fit_angle_lines(correct_trials, "actions")["slope"])
    results = [
        _compute_pooled_mean(measures.POOLED_ACTIONS, same_trials["actions"], subset),
        estimate_mean(MEAN_ACTIONS, compute_means(stratify(same_trials, "level"), "actions"), subset),
        qualify_slope(slope, "actions", same_trials),
        *compute_quadrant_cost(measures.QUADRANT_ACTIONS, correct_trials, "actions"),
        *_compute_alignment_rates(same_trials, subset),
    ]
    if conditions := list_recorded_columns(trials, CONDITIONS):
        results += estimate_cell_means(MEAN_ACTIONS, compute_cell_means(correct_trials, "actions", conditions))
    return results


def _compute_alignment_rates(trials: Trials, subset: str) -> list[Result]:
    """Return the proportion of `trials` that ended aligned: of all, and of those with an action."""
    trials = trials.dropna(subset="final_disparity")
    if trials.empty:
        return [Result(measures.ALIGNED, subset, n_of="trials", note="The data do not give the final disparity.")]
    is_aligned = wrap_degrees(trials["final_disparity"]).abs() <= ALIGNMENT_TOLERANCE_DEGREES
    has_action = trials["actions"].fillna(0) > 0
    return [
        _compute_pooled_mean(measures.ALIGNED, is_aligned, subset),
        _compute_pooled_mean(measures.ALIGNED_AFTER, is_aligned[has_action], subset),
    ]


def _compute_pooled_mean(measure: Measure, values: pd.Series, subset: str) -> Result:
    """Return the mean over all observers' trials, as the paper does. They are dependent, so it has no interval."""
    values = values.dropna().astype(float)
    note = "No trials qualify." if values.empty else ""
    return Result(measure, subset, values.mean(), n=len(values), n_of="trials", note=note)
