"""Adapting the sentences about rotation to the data: axes, angles, and effects that reverse."""

from dataclasses import replace
from itertools import pairwise

from ....core.messages import join_words
from ...statistics.cells import MAX_ANGLES, Values, compute_cell_differences, fit_lines, stratify
from ...statistics.results import Result
from ..reversals import qualify_average
from ..specification import Trials
from .estimates import (
    MIRROR_MINUS_SAME,
    compute_angle_means,
    compute_mirror_cost,
    has_pairs,
    split_by_axis,
    stratify_by_axis,
)
from .measures import relabel_for_all_pairs

AXIS_LEADS = {"depth": "In depth", "plane": "In the picture plane"}


def adapt_wording(trials: Trials, results: list[Result]) -> list[Result]:
    """Return `results`, with no mention of same trials if `trials` has no recorded `pair`."""
    return results if has_pairs(trials) or trials.empty else relabel_results_for_all_pairs(results)


def relabel_results_for_all_pairs(results: list[Result]) -> list[Result]:
    return [replace(result, measure=relabel_for_all_pairs(result.measure)) for result in results]


def add_axis_lead(result: Result, topic: str) -> Result:
    """Return `result`, whose `subset` is an axis, with that axis as its lead and under `topic`."""
    return replace(result, measure=replace(result.measure, topic=topic), lead=AXIS_LEADS[result.subset])


def qualify_slope(result: Result, column: str, trials: Trials) -> Result:
    """Word `result`, the slope of `column` in `trials`, as an average if an axis or an interval contradicts it."""
    if result.verdict is None:
        return result
    trials = stratify_by_axis(trials)
    axis_slopes = {phrase: fit_lines(rows, column)["slope"] for phrase, rows in _split_by_axis_phrase(trials).items()}
    qualified = qualify_average(result, axis_slopes, "axes")
    if qualified is not result or not result.verdict:
        return qualified
    angle_means = compute_angle_means(trials, column)
    segment_slopes = {
        f"from {low:g}° to {high:g}°": (angle_means[high] - angle_means[low]) / (high - low)
        for low, high in pairwise(angle_means.columns)
    }
    return qualify_average(result, segment_slopes, "the range of angles", requires_significance=True)


def qualify_over_angles(result: Result, cell_effects: Values) -> Result:
    """Word `result` as an average if `cell_effects`, indexed by `participant` and `level`, contradict it."""
    angle_effects = {
        f"at {angle:g}°": effects.groupby("participant").mean() for angle, effects in cell_effects.groupby("level")
    }
    return qualify_average(result, angle_effects, "angles")


def qualify_mirror_cost(result: Result, column: str, trials: Trials) -> Result:
    """Word `result`, the mirror cost in `column`, as an average if an angle or an axis contradicts it."""
    if result.verdict is None:
        return result
    cell_costs = compute_cell_differences(stratify(trials, "axis"), column, "pair", MIRROR_MINUS_SAME, "level")
    qualified = qualify_over_angles(result, cell_costs)
    if qualified is not result or trials["axis"].nunique() < 2:
        return qualified
    axis_costs = {phrase: compute_mirror_cost(rows, column) for phrase, rows in _split_by_axis_phrase(trials).items()}
    return qualify_average(result, axis_costs, "axes")


def describe_unpaired_angles(trials: Trials) -> str:
    """Return a note that names the angles without both kinds of pair, or an empty string."""
    pair_counts = trials.groupby("level")["pair"].nunique()
    angles = ", ".join(f"{angle:g}°" for angle in pair_counts.index[pair_counts < 2])
    if not angles:
        return ""
    return f"It uses the complete angles only: the analysed trials lack one kind of pair at {angles}."


def describe_angles(trials: Trials, lead: str = "Angular disparities were") -> str:
    """Return a sentence with the angles of `trials`, by axis where the axes have different ones."""
    if trials["angle"].isna().all():
        return ""
    trials = trials[["angle", "axis"]].dropna(subset="angle").drop_duplicates()
    if trials["axis"].isna().any():
        return f"{lead} {_format_angles(trials)}."
    angles_by_axis = {phrase: _format_angles(rows) for phrase, rows in _split_by_axis_phrase(trials).items()}
    if len(set(angles_by_axis.values())) == 1:
        return f"{lead} {_format_angles(trials)}, {join_words(angles_by_axis)}."
    clauses = [f"{angles} {phrase}" for phrase, angles in angles_by_axis.items()]
    return f"{lead} {', and '.join(clauses)}."


def _split_by_axis_phrase(trials: Trials) -> dict[str, Trials]:
    return {AXIS_LEADS[axis].lower(): rows for axis, rows in split_by_axis(trials).items()}


def _format_angles(trials: Trials) -> str:
    angles = sorted(trials["angle"].unique())
    if len(angles) > MAX_ANGLES:
        return f"{angles[0]:g} to {angles[-1]:g}°"
    return join_words(f"{angle:g}" for angle in angles) + "°"
