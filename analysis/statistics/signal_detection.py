"""Sensitivity, bias and psychometric curves for yes-no judgements. `yes` is 1, 0, or NaN if there was no response."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from .cells import Values, list_observers
from .reliability import Floats

MIN_CURVE_TRIALS = 8
MAX_ITERATIONS = 300
MAX_STEP_LENGTH = 3.0
STEP_DAMPING = 0.7  # Near a perfect fit, the curvature of Firth's penalty makes a full step overshoot.
CONVERGENCE_TOLERANCE = 1e-9


def compute_signal_detection(trials: pd.DataFrame, signal: pd.Series[bool], yes: Values) -> pd.DataFrame:
    """Return each observer's `d_prime` = z(H) - z(F) and `criterion` = -(z(H) + z(F)) / 2, averaged over strata.

    Half a trial is added to every count (Hautus, 1995), so that a rate of 0 or 1 has a finite z.
    """
    keys = [trials["participant"], trials["stratum"]]

    def compute_z(is_selected: pd.Series[bool]) -> Values:
        counts = yes.where(is_selected).groupby(keys).agg(["sum", "count"])
        return ndtri((counts["sum"] + 0.5) / (counts["count"] + 1)).where(counts["count"] > 0)

    hit_z = compute_z(signal)
    false_alarm_z = compute_z(~signal)
    scores = pd.DataFrame({"d_prime": hit_z - false_alarm_z, "criterion": -(hit_z + false_alarm_z) / 2})
    return scores.groupby("participant").mean().reindex(list_observers(trials))


def fit_curves(trials: pd.DataFrame, x: Values, yes: Values) -> pd.DataFrame:
    """Fit each observer's logistic curve of `yes` over `x`. Return `intercept`, `slope` and the slope's score test `z`.

    The likelihood has Firth's (1993) penalty. Without it, the slope is infinite under complete separation, which is
    common in a hundred trials.
    """
    points = pd.DataFrame({"observer": trials["participant"], "x": x, "yes": yes}).dropna()
    x_by_observer = points.groupby("observer")["x"]
    points = points[(x_by_observer.transform("size") >= MIN_CURVE_TRIALS) & (x_by_observer.transform("nunique") > 1)]
    observer_indices, observer_ids = pd.factorize(points["observer"])
    scale = float(points["x"].std()) if len(points) else 1
    scaled_x = points["x"].to_numpy(float) / scale
    intercept, slope = _fit_firth(observer_indices, scaled_x, points["yes"].to_numpy(float), len(observer_ids))
    fits = pd.DataFrame({"intercept": intercept, "slope": slope / scale}, list(observer_ids))

    centred = points[["x", "yes"]] - points.groupby("observer")[["x", "yes"]].transform("mean")
    sums = (centred**2).assign(product=centred["x"] * centred["yes"], n=1).groupby(observer_indices).sum()
    fits["z"] = (sums["product"] * (sums["n"] / (sums["x"] * sums["yes"])) ** 0.5).to_numpy()
    return fits.reindex(list_observers(trials))


def _fit_firth(observer_indices: NDArray[np.intp], x: Floats, yes: Floats, observer_count: int) -> Floats:
    """Return intercepts and slopes, (2, observers), by Fisher scoring. A converged observer's trials are dropped."""
    coefficients = np.zeros((2, observer_count))
    for _ in range(MAX_ITERATIONS):
        if not len(observer_indices):
            break
        steps = _compute_scoring_steps(coefficients, observer_indices, x, yes)
        step_lengths = np.abs(steps).max(axis=0)
        coefficients = coefficients + steps / np.maximum(step_lengths / MAX_STEP_LENGTH, 1)
        is_active = (step_lengths > CONVERGENCE_TOLERANCE)[observer_indices]
        observer_indices = observer_indices[is_active]
        x = x[is_active]
        yes = yes[is_active]
    return coefficients


def _compute_scoring_steps(coefficients: Floats, observer_indices: NDArray[np.intp], x: Floats, yes: Floats) -> Floats:
    """Return the damped Fisher scoring step for `coefficients`, which is (2, observers)."""

    def sum_by_observer(terms: Floats) -> Floats:
        return np.bincount(observer_indices, terms, coefficients.shape[1]).astype(float)

    intercept, slope = coefficients[:, observer_indices]
    p = expit(intercept + slope * x)
    weight = p * (1 - p) + 1e-300
    a, b, c = (sum_by_observer(weight * x**power) for power in (0, 1, 2))  # The information matrix is [[a, b], [b, c]].
    determinant = np.maximum(a * c - b**2, 1e-300)
    quadratic_form = c[observer_indices] - 2 * b[observer_indices] * x + a[observer_indices] * x**2
    leverage = weight * quadratic_form / determinant[observer_indices]
    residual = yes - p + leverage * (0.5 - p)
    intercept_score = sum_by_observer(residual)
    slope_score = sum_by_observer(residual * x)
    adjugate_product = np.array([c * intercept_score - b * slope_score, a * slope_score - b * intercept_score])
    return np.asarray(STEP_DAMPING * adjugate_product / determinant)
