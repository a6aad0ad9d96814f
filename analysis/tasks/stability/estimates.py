"""Each observer's scores in the stability task, and the accuracy of a baseline that uses only a tower's width."""

import numpy as np
import pandas as pd

from ...statistics.reliability import SEED
from ...statistics.signal_detection import compute_signal_detection, fit_curves
from ..specification import Trials

UNSTABLE = "unstable"
MIN_SLOPE_Z = 1.96  # The midpoint of a curve with a smaller |z| is not identified.
FOLD_COUNT = 10
MIN_BASELINE_TOWERS = 20  # of one height


def encode_unstable_responses(trials: Trials) -> pd.Series[float]:
    """Return 1 where the response is `unstable`, 0 where it is `stable`, and NaN where there is none."""
    return (trials["response"] == UNSTABLE).astype(float).where(trials["response"].notna())


def compute_sensitivity(trials: Trials) -> pd.DataFrame:
    """Return each observer's `d_prime` and `criterion`, with an unstable tower as the signal."""
    responses = encode_unstable_responses(trials).where(trials["stability"].notna())
    return compute_signal_detection(trials, trials["stability"] == UNSTABLE, responses)


def fit_psychometric_curves(trials: Trials) -> pd.DataFrame:
    """Return each observer's fit, with a `threshold` and a `jnd` if its slope is significantly negative."""
    fits = fit_curves(trials, trials["margin"], encode_unstable_responses(trials))
    slopes = fits["slope"].where(fits["z"] < -MIN_SLOPE_Z)
    return fits.assign(threshold=-fits["intercept"] / slopes, jnd=-np.log(3) / slopes)


def score_width_baseline(trials: Trials) -> pd.Series[bool]:
    """Return, for each tower, whether a width threshold fitted to other towers of its height classifies it."""
    towers = trials.dropna(subset=["tower_width", "stability"])
    towers = towers.drop_duplicates(["tower_blocks", "tower_width", "margin", "stability"])
    scores = [pd.Series(dtype=bool)]
    for _, rows in towers.sort_values(["tower_width", "stability"]).groupby("tower_blocks", dropna=False):
        if len(rows) >= MIN_BASELINE_TOWERS:
            is_unstable = (rows["stability"] == UNSTABLE).to_numpy()
            scores.append(pd.Series(_run_cross_validation(rows["tower_width"].to_numpy(), is_unstable)))
    return pd.concat(scores, ignore_index=True)


def _run_cross_validation(sorted_widths: np.ndarray, is_unstable: np.ndarray) -> np.ndarray:
    """Return whether each tower is classified correctly by the threshold that was fitted to the other folds."""
    folds = np.random.default_rng(SEED).permutation(len(sorted_widths)) % FOLD_COUNT
    is_correct = np.empty(len(sorted_widths), bool)
    for fold in range(FOLD_COUNT):
        is_test = folds == fold
        threshold = _fit_width_threshold(sorted_widths[~is_test], is_unstable[~is_test])
        is_correct[is_test] = (sorted_widths[is_test] > threshold) == is_unstable[is_test]
    return is_correct


def _fit_width_threshold(sorted_widths: np.ndarray, is_unstable: np.ndarray) -> float:
    """Return the width above which predicting `unstable` maximises accuracy."""
    edges = np.concatenate([[-np.inf], sorted_widths, [np.inf]])
    # Element k is the change in the number correct if the k narrowest towers are predicted to be stable.
    gains = np.concatenate([[0], np.where(is_unstable, -1, 1).cumsum()])
    best_index = np.where(np.diff(edges) > 0, gains, -np.inf).argmax()
    return float(edges[best_index : best_index + 2].mean())
