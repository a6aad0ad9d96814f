"""Hashes of windows of consecutive RTs, which identify a run in any file and under any id."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

WINDOW_LENGTH = 6  # trials
MIN_RT_CHANGES = 4  # within a window, because constant RTs are equal for all participants
NO_HASH = np.uint64(0)
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

type Hashes = NDArray[np.uint64]


def quantise_rts(rt: NDArray[np.float64]) -> Hashes:
    """Return `rt` in steps of 10 ms, or 0 where it is NaN. Rounding to whole ms never crosses a step's edge."""
    return np.asarray(np.nan_to_num(np.floor(rt * 100 + 0.55)), np.uint64)


def has_rts(rt: NDArray[np.float64]) -> bool:
    """Return True if `rt` holds at least two different values, and so can identify a run."""
    return bool(np.fmax.reduce(rt) > np.fmin.reduce(rt))


def hash_windows(rt: NDArray[np.float64], sequence_index: NDArray[np.int64]) -> Hashes:
    """Return a hash of the window of `rt` that begins at each trial.

    It is `NO_HASH` where the window crosses into another `sequence_index`, or has fewer than `MIN_RT_CHANGES`.
    """
    steps = quantise_rts(rt)
    window_count = max(len(rt) - WINDOW_LENGTH + 1, 0)
    shifted = [steps[offset : offset + window_count] for offset in range(WINDOW_LENGTH)]
    hashes = np.zeros(window_count, np.uint64)
    for current in shifted:
        hashes = (hashes + current + np.uint64(1)) * HASH_MULTIPLIER
    change_counts = sum((current != previous) & (current > 0) for previous, current in pairwise(shifted))
    is_in_sequence = sequence_index[:window_count] == sequence_index[WINDOW_LENGTH - 1 :]
    is_informative = (change_counts >= MIN_RT_CHANGES) & is_in_sequence
    return np.pad(np.where(is_informative, hashes, NO_HASH), (0, len(rt) - window_count))


def truncate_hashes(hashes: Hashes) -> Hashes:
    """Return the upper 32 bits of `hashes`, as withdrawal records of format 2 store them."""
    return hashes >> np.uint64(32)
