"""Each observer's rotation scores, computed within the cells of the design."""

import numpy as np
import pandas as pd

from ....core.angles import wrap_degrees
from ...statistics.cells import (
    Values,
    compute_cell_values,
    compute_comparable_means,
    compute_difference,
    fit_lines,
    list_observers,
    stratify,
)
from ...statistics.hypothesis_tests import run_t_test
from ...statistics.measures import Measure
from ...statistics.results import Result
from ..specification import Trials

CONDITIONS = ("pair", "level")
DESIGN = ("pair", "level", "axis")
MIRROR_MINUS_SAME = ("mirror", "same")
QUADRANT_DEGREES = 90
ALIGNMENT_TOLERANCE_DEGREES = QUADRANT_DEGREES // 2
AZIMUTH_TOLERANCE_DEGREES = 0.5  # Recorded azimuths are rounded, so their difference can miss `angle`.


def has_pairs(trials: Trials) -> bool:
    return bool(trials["pair"].notna().any())


def select_same_trials(trials: Trials) -> Trials:
    """Return the same pairs, which alone have a disparity, and all trials of observers with no recorded `pair`."""
    is_unrecorded = trials["pair"].isna().groupby(trials["participant"]).transform("all")
    return trials[(trials["pair"] == "same") | is_unrecorded]


def to_unpaired_trials(parity_trials: Trials) -> Trials:
    """Return `parity_trials` as rotation trials with no recorded `pair`, and with a stratum for each answer."""
    return stratify(parity_trials, "parity").assign(pair=np.nan)


def add_error_column(trials: Trials) -> Trials:
    """Return `trials` with a column `error`, which is 100 for an error and otherwise 0."""
    return trials.assign(error=100.0 * ~trials["correct"])


def split_by_axis(trials: Trials) -> dict[str, Trials]:
    return {str(axis): rows for axis, rows in trials.groupby("axis")}


def stratify_by_axis(trials: Trials) -> Trials:
    """Return `trials` with a stratum for each axis.

    A trial at 0° has no axis of rotation. If a design assigns such trials to one axis or to none, they are copied
    to every axis.
    """
    if trials["axis"].isna().all():
        return trials
    key = ["participant", "stratum"]
    is_zero = trials["angle"] == 0
    rotated_axes = trials.loc[~is_zero, [*key, "axis"]].drop_duplicates()
    zero_axes = trials.loc[is_zero, [*key, "axis"]].drop_duplicates()
    matches = rotated_axes.merge(zero_axes, how="left", indicator=True)
    keys_without_zero = pd.MultiIndex.from_frame(matches.loc[matches["_merge"] == "left_only", key])
    is_shared = is_zero & pd.MultiIndex.from_frame(trials[key]).isin(keys_without_zero)
    if is_shared.any():
        copies = trials[is_shared].drop(columns="axis").merge(rotated_axes)
        trials = pd.concat([trials[~is_shared], copies], ignore_index=True)
    return stratify(trials, "axis")


def fit_angle_lines(trials: Trials, column: str = "ms") -> pd.DataFrame:
    """Return each observer's `slope` and `intercept` of `column` over angle, on same trials."""
    return fit_lines(stratify_by_axis(select_same_trials(trials)), column)


def compute_angle_means(trials: Trials, column: str = "ms", observers: pd.Index | None = None) -> pd.DataFrame:
    """Return the means of `column` as observers × angles. `observers` defaults to those of `trials`."""
    observers = list_observers(trials) if observers is None else observers
    return compute_comparable_means(compute_cell_values(trials, column, "level"), observers)


def compute_mirror_cost(trials: Trials, column: str = "ms") -> Values:
    """Return each observer's mean of `column` on mirror minus same trials."""
    return compute_difference(stratify(trials, "level", "axis"), column, "pair", MIRROR_MINUS_SAME)


def compute_axis_slope_difference(same_trials: Trials, column: str) -> Values:
    """Return each observer's slope in depth minus that in the plane, over the cells that they have on both axes."""
    cell_index = pd.MultiIndex.from_frame(same_trials[["participant", "stratum", "level"]])
    is_depth = same_trials["axis"] == "depth"
    is_plane = same_trials["axis"] == "plane"
    depth_cells = compute_cell_values(same_trials[is_depth], column, "level").index
    plane_cells = compute_cell_values(same_trials[is_plane], column, "level").index
    is_shared = cell_index.isin(depth_cells.intersection(plane_cells))
    depth_slopes = fit_lines(same_trials[is_shared & is_depth], column)["slope"]
    plane_slopes = fit_lines(same_trials[is_shared & is_plane], column)["slope"]
    return depth_slopes - plane_slopes


def select_effect_trials(trials: Trials) -> Trials:
    """Return the trials for estimating the slope's noise, in which no trial at 0° may count twice."""
    same_trials = select_same_trials(trials)
    stratified = stratify_by_axis(same_trials)
    selected = stratified if len(stratified) == len(same_trials) else same_trials
    return selected.assign(x=selected["angle"])


def compute_quadrant_cost(measure: Measure, trials: Trials, column: str) -> list[Result]:
    """Test `column` on same pairs that span an extra quadrant against the others, within each angle.

    Return no result if no angle has both kinds of pair.
    """
    left_azimuths = trials["azimuth_left"]
    right_azimuths = trials["azimuth_right"]
    azimuth_disparities = wrap_degrees(right_azimuths - left_azimuths).abs()
    is_depth = (azimuth_disparities - trials["angle"]).abs() < AZIMUTH_TOLERANCE_DEGREES
    quadrant_disparities = wrap_degrees(_round_to_quadrant(right_azimuths) - _round_to_quadrant(left_azimuths)).abs()
    is_eligible = is_depth & (trials["pair"] == "same") & (trials["angle"] % QUADRANT_DEGREES > 0)
    rows = trials.assign(has_extra_quadrant=quadrant_disparities > trials["angle"])[is_eligible]
    if rows.empty:
        return []
    costs = compute_difference(stratify(rows, "angle"), column, "has_extra_quadrant", (True, False))
    return [run_t_test(measure, costs)] if costs.notna().any() else []


def _round_to_quadrant(azimuths: pd.Series[float]) -> pd.Series[float]:
    return QUADRANT_DEGREES * np.floor(azimuths / QUADRANT_DEGREES + 0.5)
