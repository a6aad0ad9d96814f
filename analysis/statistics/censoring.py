"""Cell medians of RTs that a deadline has censored."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .cells import Values


def estimate_cell_medians(trials: pd.DataFrame, cell: pd.Series[int], deadline_ms: Values) -> Values:
    """Return, for each trial, the median RT in ms of the correct responses in its `cell`.

    Timeouts count as the slowest responses. Some would have been errors, so each is weighted by the cell's accuracy.
    A median that lies beyond `deadline_ms` is extrapolated by regression on order statistics: dropping that cell would
    select for participants with fast responses.
    """
    cells = _summarise_cells(trials.assign(cell=cell, deadline_ms=deadline_ms))
    sorted_rts = pd.DataFrame({"cell": cell, "ms": trials["ms"], "participant": trials["participant"].cat.codes})
    sorted_rts = sorted_rts.dropna().sort_values(["cell", "ms"])
    log_sd = _estimate_log_sds(sorted_rts, cells)

    observed_count = cells["observed_count"]
    total_count = cells["total_count"]
    median_rank = ((total_count + 1) / 2).round(9).clip(lower=1)
    deadline_z = ndtri((observed_count + 0.5) / (total_count + 1))
    # The first censored order statistic, or the median itself if that has a higher rank.
    censored_rank = np.maximum(median_rank, observed_count + 1)
    censored_z = ndtri(censored_rank / (np.maximum(total_count, censored_rank) + 1))
    censored_ms = cells["deadline_ms"] * np.exp(log_sd * (censored_z - deadline_z).clip(lower=0))

    positions = observed_count.cumsum() - observed_count + np.minimum(median_rank, observed_count) - 1
    observed_ms = np.interp(positions, np.arange(len(sorted_rts)), sorted_rts["ms"]) if len(sorted_rts) else np.nan
    censored_weight = (median_rank - observed_count).clip(0, 1)
    medians = (1 - censored_weight) * observed_ms + censored_weight * censored_ms
    return cell.map(medians.where(total_count > 0)).astype(float)


def _summarise_cells(trials: pd.DataFrame) -> pd.DataFrame:
    """Return each cell's `observed_count` of correct RTs, and its `total_count` with the expected censored ones."""
    cells = (
        trials.assign(participant=trials["participant"].cat.codes)
        .groupby("cell")
        .agg(
            participant=("participant", "first"),
            deadline_ms=("deadline_ms", "first"),
            observed_count=("ms", "count"),
            correct_count=("correct", "sum"),
            timeout_count=("timed_out", "sum"),
            trial_count=("timed_out", "size"),
        )
    )
    accuracy = (cells["correct_count"] / (cells["trial_count"] - cells["timeout_count"])).fillna(1)
    return cells.assign(total_count=cells["observed_count"] + accuracy * cells["timeout_count"])


def _estimate_log_sds(sorted_rts: pd.DataFrame, cells: pd.DataFrame) -> Values:
    """Return, for each cell, its participant's SD of log RT within cells.

    It is the slope of the observed log RTs over their normal scores (Blom's), which censoring does not shrink.
    """
    rank = sorted_rts.groupby("cell").cumcount() + 1
    total_count = sorted_rts["cell"].map(cells["total_count"])
    points = pd.DataFrame(
        {"z": ndtri((rank - 0.375) / (total_count + 0.25)), "y": np.log(sorted_rts["ms"].clip(lower=1))}
    )
    centred = points - points.groupby(sorted_rts["cell"]).transform("mean")
    sums = centred.mul(centred["z"], axis="index").groupby(sorted_rts["participant"]).sum()
    slopes = (sums["y"] / sums["z"].where(sums["z"] > 1e-9)).dropna()
    return cells["participant"].map(slopes).astype(float).fillna(slopes.median() if len(slopes) else 0)
