"""Reliability: the proportion of a score's variance that is not due to the sampling of trials."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .cells import Values, compute_slope_weights
from .measures import Measure
from .results import Result

type Floats = NDArray[np.float64]
SEED = 0  # for resampling, so that the same data give the same report
MIN_SPLIT_COUNT = 4
MAX_SPLIT_COUNT = 200
RESAMPLED_TRIAL_BUDGET = 2_000_000  # trials × splits. A large data set needs few splits for the same precision.


def compute_noise_ceiling(noise_variance: float, total_variance: float) -> float:
    """Return the expected correlation between observed item means and the true ones.

    It is the square root of the reliability, 1 - `noise_variance` / `total_variance`, where `noise_variance` is the
    mean sampling variance of an item's mean and `total_variance` is the variance of the means over items.
    """
    reliability = 1 - noise_variance / total_variance
    return float(np.sqrt(np.clip(reliability, 0, 1)))


def compute_slope_reliability(measure: Measure, trials: pd.DataFrame, over: str) -> Result:
    """Return the split-half reliability of observers' slopes of `ms` over the column `over`.

    It is Spearman-Brown's 2r / (1 + r), where r is the mean correlation over random splits of each cell's trials.
    """
    keys = ["participant", "stratum", over]
    rt_trials = trials.loc[trials["ms"].notna() & trials[over].notna(), [*keys, "ms"]]
    rt_trials = rt_trials[rt_trials.groupby(keys)["ms"].transform("size") > 1]
    cells = rt_trials.groupby(keys)
    cell_keys = cells.size().index
    weights = compute_slope_weights(cell_keys).to_numpy()
    has_weight = ~np.isnan(weights)
    observer_indices, observer_ids = pd.factorize(cell_keys.get_level_values("participant")[has_weight])

    def compute_slopes(cell_means: Floats) -> Floats:
        return np.bincount(observer_indices, (weights * cell_means)[has_weight]).astype(float)

    result = Result(measure, n=len(observer_ids))
    return _estimate_split_half(result, rt_trials["ms"].to_numpy(), cells.ngroup().to_numpy(), compute_slopes)


def compute_slope_noise(trials: pd.DataFrame, over: str) -> Values:
    """Return the sampling variance of each observer's slope of `ms` over the column `over`."""
    cells = trials.dropna(subset="ms").groupby(["participant", "stratum", over])["ms"].agg(["size", "var"])
    # A cell with one trial takes the observer's mean variance.
    cell_variances = cells["var"].fillna(cells["var"].groupby("participant").transform("mean"))
    variance_terms = compute_slope_weights(cells.index) ** 2 * cell_variances / cells["size"]
    return variance_terms.groupby("participant").sum(min_count=1)


def _estimate_split_half(
    result: Result, values: Floats, cell_indices: NDArray[np.int64], compute_scores: Callable[[Floats], Floats]
) -> Result:
    """Add the reliability to `result`. `compute_scores` maps one half's cell means to the `result.n` scores."""
    if result.n < 3:
        return result.add_note(f"It needs three {result.n_of} with two correct trials in a cell.")
    correlations = []
    for halves in _split_cells(values, cell_indices):
        first, second = map(compute_scores, halves)
        if min(first.std(), second.std()) < 1e-9:
            return result.add_note("The values do not vary, so there is no reliability.")
        correlations.append(np.corrcoef(first, second)[0, 1])
    r = float(np.mean(correlations))
    if r <= 0:
        return replace(result, estimate=0).add_note(f"The halves did not agree (mean r = {r:z.2f}).".replace("-", "−"))
    return replace(result, estimate=2 * r / (1 + r))


def _split_cells(values: Floats, cell_indices: NDArray[np.int64]) -> Iterator[tuple[Floats, Floats]]:
    """Yield the cell means of both halves for each random split. Every cell must have at least two `values`."""
    rng = np.random.default_rng(SEED)
    split_count = int(np.clip(RESAMPLED_TRIAL_BUDGET // len(values), MIN_SPLIT_COUNT, MAX_SPLIT_COUNT))
    for _ in range(split_count):
        order = np.argsort(cell_indices + rng.random(len(values)))
        bins = 2 * cell_indices[order] + np.arange(len(values)) % 2
        half_means = np.bincount(bins, values[order]) / np.bincount(bins)
        yield half_means[0::2], half_means[1::2]
