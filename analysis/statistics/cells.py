"""Aggregation of trials to one value per observer, with the cells of the design weighted equally.

Errors and timeouts remove more trials from hard cells than from easy ones, so a mean over trials would compare
different mixtures of conditions. Every estimate here is computed from cell means. The column `stratum` identifies the
cells, and `stratify` refines it. A missing value is NaN, never an absent row, so that a test can list the observers
that it omits.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...core.task import Task

type Values = pd.Series[float]
# A `value` parameter takes a column name or one of these: a quantile of each cell's `ms`, with timeouts as slowest.
MEDIAN = "medians"
QUARTILE = "lower quartiles"
QUANTILES = {MEDIAN: 0.5, QUARTILE: 0.25}
MAX_CENSORED_CELL_RATE = 0.01  # Dropping more cells for lack of a quantile would select for fast responses.
MAX_ANGLES = 19  # More distinct angles than this are binned.
ANGLE_BIN = 20  # degrees
MIN_NOTABLE_TIMEOUT_RATE = 0.01
BACKFITTING_ITERATIONS = 60


def prepare_trials(trials: pd.DataFrame, task: Task, within: Sequence[str] = ()) -> pd.DataFrame:
    """Add the columns that all analyses share, and stratify by `within`, the study's factors such as the session.

    `rt` is corrected for the display lag, where that was recorded. `ms` is the RT of a correct trial, and NaN
    otherwise. `level` is the task's angle, binned if it has more than `MAX_ANGLES` values.
    """
    is_correct = trials["correct"].fillna(False).astype(bool)
    rt = trials["rt"] - trials["display_lag"].fillna(0)
    ms = (rt * 1000).where(is_correct)
    angle = next((trials[name] for name, column in task.columns.items() if column.disparity), ms * np.nan)
    prepared_trials = trials.assign(
        rt=rt,
        participant=trials["participant"].astype("category"),
        correct=is_correct,
        ms=ms,
        timed_out=trials["outcome"] == "timeout",
        level=angle if angle.nunique() <= MAX_ANGLES else (angle / ANGLE_BIN).round() * ANGLE_BIN,
        stratum=0,
    )
    return stratify(prepared_trials, *within)


def stratify(trials: pd.DataFrame, *factors: str) -> pd.DataFrame:
    """Return `trials` with `stratum` subdivided by each of `factors` that was recorded."""
    recorded_factors = [name for name in factors if trials[name].notna().any()]
    if not recorded_factors:
        return trials
    return trials.assign(stratum=trials.groupby(["stratum", *recorded_factors], dropna=False).ngroup())


def list_observers(trials: pd.DataFrame) -> pd.Index:
    """Return all observers of the table that `trials` was selected from, including those with no row in `trials`."""
    return pd.Index(trials["participant"].cat.categories, name="participant")


def compute_timeout_rate(trials: pd.DataFrame) -> float:
    """Return the proportion of timeouts, or 0 if it is below `MIN_NOTABLE_TIMEOUT_RATE`."""
    rate = float(trials["timed_out"].mean()) if len(trials) else 0
    return rate if rate >= MIN_NOTABLE_TIMEOUT_RATE else 0


def compute_cell_values(trials: pd.DataFrame, value: str, *factors: str) -> Values:
    """Return `value` for each cell that has one, indexed by observer, stratum and `factors`."""
    keys = ["participant", "stratum", *factors]
    if value in QUANTILES:
        return _compute_quantiles(trials, QUANTILES[value], keys).dropna()
    return trials[value].astype(float).groupby([trials[name] for name in keys]).mean().dropna()


def _compute_quantiles(trials: pd.DataFrame, probability: float, keys: list[str]) -> Values:
    """Return a quantile of `ms` for each cell of `keys`, or NaN where timeouts censor it.

    Some timeouts would have been errors, so each is weighted by the cell's accuracy.
    """
    cells = trials.groupby(keys)
    counts = cells.agg(
        observed=("ms", "count"), correct=("correct", "sum"), timeout=("timed_out", "sum"), total=("correct", "size")
    )
    censored_count = counts["timeout"] * counts["correct"] / (counts["total"] - counts["timeout"])
    # Hyndman and Fan's type 8, which is median-unbiased in small cells. Its median is the ordinary sample median.
    position = (probability * (counts["observed"] + censored_count + 1 / 3) - 2 / 3).round(9).clip(lower=0)
    position = position.where(position <= counts["observed"] - 1)
    sorted_rts = pd.DataFrame({"cell": cells.ngroup(), "ms": trials["ms"]}).dropna().sort_values(["cell", "ms"])["ms"]
    cell_start = counts["observed"].cumsum() - counts["observed"]
    quantiles = np.interp(cell_start + position, np.arange(len(sorted_rts)), sorted_rts) if len(sorted_rts) else np.nan
    return pd.Series(quantiles, counts.index, dtype=float)


def compute_censored_cell_rate(trials: pd.DataFrame, value: str, *factors: str) -> float:
    """Return the proportion of cells in which timeouts censor the quantile `value`; 0 if `value` is a column."""
    if value not in QUANTILES:
        return 0
    keys = ["participant", "stratum"]
    trials = stratify(trials, *factors)
    is_undefined = _compute_quantiles(trials, QUANTILES[value], keys).isna()
    has_timeout = trials.groupby(keys)["timed_out"].any()
    return float((is_undefined & has_timeout).mean())


def select_shape_value(trials: pd.DataFrame, *factors: str) -> tuple[str, str]:
    """Return the `value` on which to test an interaction or a curve's shape, and a note unless it is the mean RT.

    A deadline censors the slowest cells most. It cannot create an effect from none, but it bends a straight line and
    makes parallel lines converge. With timeouts, the value is the highest quantile that nearly every cell has.
    """
    if not compute_timeout_rate(trials):
        return "ms", ""
    value = MEDIAN if compute_censored_cell_rate(trials, MEDIAN, *factors) <= MAX_CENSORED_CELL_RATE else QUARTILE
    return value, f"Time-outs would bias the means, so this is on cell {value} that count them as slowest."


def compute_pooled_means(trials: pd.DataFrame, value: str) -> Values:
    """Return each observer's mean of the column `value` over trials, ignoring the cells."""
    return trials[value].astype(float).groupby(trials["participant"]).mean().reindex(list_observers(trials))


def compute_means(trials: pd.DataFrame, value: str) -> Values:
    """Return each observer's mean of `value` over cells. A missing cell is imputed from its offset in the sample."""
    cells = compute_cell_values(trials, value)
    observer_means = cells.groupby("participant").transform("mean")
    stratum_effects = (cells - observer_means).groupby("stratum").mean()
    offsets = (stratum_effects - stratum_effects.mean()).reindex(cells.index, level="stratum")
    return (cells - offsets).groupby("participant").mean().reindex(list_observers(trials))


def compute_cell_means(trials: pd.DataFrame, value: str, factors: Sequence[str]) -> pd.DataFrame:
    """Return observers × the observed level combinations of `factors`: the mean of `value` over the strata."""
    cells = compute_cell_values(trials, value, *factors)
    table = cells.groupby(["participant", *factors]).mean().unstack(list(factors))
    return table.reindex(list_observers(trials)).sort_index(axis="columns")


def compute_comparable_means(cells: Values, observers: pd.Index) -> pd.DataFrame:
    """Return `observers` × levels from `cells`, which is indexed by observer, stratum and level and may be incomplete.

    These are the least-squares means of an additive model, so that a slow stratum does not inflate its levels. They are
    NaN for an observer who has a stratum that shares no level with another.
    """
    index = cells.index.remove_unused_levels()
    grid = np.full(index.levshape, np.nan)  # (observers, strata, levels)
    grid[tuple(index.codes)] = cells
    is_present = ~np.isnan(grid)
    iteration_count = 0 if is_present.all() or grid.shape[1] == 1 else BACKFITTING_ITERATIONS
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # The mean of an empty slice should be NaN.
        level_means = np.nanmean(grid, axis=1, keepdims=True)
        for _ in range(iteration_count):
            offsets = np.nanmean(grid - level_means, axis=2, keepdims=True)
            mean_offset = np.nanmean(offsets, axis=1, keepdims=True)
            level_means = np.nanmean(grid - offsets + mean_offset, axis=1, keepdims=True)
    has_stratum = is_present.any(axis=2)
    is_shared_level = is_present.sum(axis=1, keepdims=True) > 1
    has_shared_level = (is_present & is_shared_level).any(axis=2)
    is_confounded = (has_stratum.sum(axis=1) > 1) & (has_stratum & ~has_shared_level).any(axis=1)
    level_means[is_confounded] = np.nan
    table = pd.DataFrame(level_means[:, 0], index.levels[0].astype(str), index.levels[2])
    return table.reindex(observers).sort_index(axis="columns")


def compute_cell_differences(
    trials: pd.DataFrame, value: str, factor: str, levels: tuple[object, object], *other_factors: str
) -> Values:
    """Return `value` at `levels[0]` of `factor` minus `value` at `levels[1]`, for each cell that has both."""
    first, second = (compute_cell_values(trials[trials[factor] == level], value, *other_factors) for level in levels)
    return (first - second.reindex(first.index)).dropna()


def compute_difference(trials: pd.DataFrame, value: str, factor: str, levels: tuple[object, object]) -> Values:
    """Return each observer's mean of `compute_cell_differences`."""
    differences = compute_cell_differences(trials, value, factor, levels)
    return differences.groupby("participant").mean().reindex(list_observers(trials))


def fit_lines(trials: pd.DataFrame, value: str, over: str = "angle") -> pd.DataFrame:
    """Return each observer's least-squares `slope` of `value` over the column `over`, and mean stratum `intercept`."""
    cells = compute_cell_values(trials, value, over)
    x = pd.Series(cells.index.get_level_values(over), cells.index, dtype=float)
    slope = (compute_slope_weights(cells.index) * cells).groupby("participant").sum(min_count=1)
    stratum_centroids = pd.DataFrame({"x": x, "y": cells}).groupby(["participant", "stratum"]).mean()
    centroids = stratum_centroids.groupby("participant").mean()
    intercept = centroids["y"] - slope * centroids["x"]
    return pd.DataFrame({"slope": slope, "intercept": intercept}).reindex(list_observers(trials))


def compute_slope_weights(cells: pd.Index) -> Values:
    """Return the weights whose sum of products with an observer's cell values is the slope.

    `cells` has the levels observer, stratum and x. The weights are NaN if x varies in none of the observer's strata.
    """
    x = pd.Series(cells.get_level_values(2), cells, dtype=float)
    centred_x = x - x.groupby(["participant", "stratum"]).transform("mean")
    sum_of_squares = (centred_x**2).groupby("participant").transform("sum")
    return centred_x / sum_of_squares.where(sum_of_squares > 1e-12)
