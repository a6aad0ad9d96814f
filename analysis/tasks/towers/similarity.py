"""The stability effect, adjusted for how similar the target and the distractor are."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ....core.messages import format_label, join_words
from ...statistics.cells import Values, compute_difference, list_observers
from ...statistics.measures import Measure, OutcomePhrases
from ..specification import Trials
from .estimates import DISTRACTORS

IMAGE_DISTANCE = "picture_distance"
OUTLINE_DIFFERENCES = ("width_difference", "centroid_difference", "spread_difference")  # from a rendered bank
MIN_SUM_OF_SQUARES = 1e-12  # Less than this is rounding error.
MAX_UNEXPLAINED_DIFFERENCE = 1e-6


def list_similarity_measures(trials: Trials) -> list[str]:
    """Return the similarity measures that have a value in `trials`."""
    return [name for name in (IMAGE_DISTANCE, *OUTLINE_DIFFERENCES) if name in trials and trials[name].notna().any()]


def insert_covariate_names(measure: Measure, covariates: list[str]) -> Measure:
    """Return `measure` with the names of `covariates` in its texts."""
    names = join_words(map(format_label, covariates or [IMAGE_DISTANCE]))
    claims = measure.claims and OutcomePhrases(*(claim.format(covariates=names) for claim in measure.claims))
    method = measure.method.format(covariates=names)
    if method and set(covariates) & set(OUTLINE_DIFFERENCES):
        method += " Each difference in outline entered as its percentile rank and the square of that rank."
    return replace(measure, claims=claims, method=method)


def make_regressors(trials: Trials, covariates: list[str]) -> pd.DataFrame:
    """Return the regressors that stand for `covariates`.

    A difference in outline is skewed, and RT falls steeply with it and then levels off. A linear term leaves a
    sixth of its confound in the estimate, so it enters as a quadratic in its percentile rank.
    """
    regressors = {}
    for name in covariates:
        if name in OUTLINE_DIFFERENCES:
            percentile_rank = trials[name].round(9).rank(pct=True)
            regressors[f"{name}_rank"] = percentile_rank
            regressors[f"{name}_rank_squared"] = percentile_rank**2
        else:
            regressors[name] = trials[name]
    return pd.DataFrame(regressors, dtype=float)


def drop_collinear_columns(predictors: pd.DataFrame) -> pd.DataFrame:
    """Return `predictors` without each column that the intercept and the earlier columns determine."""
    centred = predictors - predictors.mean()
    independent: list[str] = []
    for name in predictors:
        if np.linalg.matrix_rank(centred[[*independent, name]].to_numpy(), tol=1e-9) > len(independent):
            independent.append(str(name))
    return predictors[independent]


def compute_adjusted_effects(trials: Trials, covariates: list[str]) -> Values:
    """Return each observer's same-minus-different RT, adjusted by their regression on `covariates` within cells.

    The value is NaN for an observer whose trials cannot separate the covariates from the distractor.
    """
    trials = trials.dropna(subset=["ms", "distractor", *covariates])
    regressors = make_regressors(trials, covariates)
    values = regressors.assign(ms=trials["ms"])
    cell_keys = [trials["participant"], trials["stratum"], trials["distractor"]]
    residuals = values - values.groupby(cell_keys).transform("mean")
    # (observer, column, regressor), where the last column is RT
    cross_products = np.stack(
        [
            residuals.mul(residuals[name], axis="index").groupby(trials["participant"], observed=False).sum()
            for name in regressors
        ],
        axis=-1,
    )
    extended = trials.assign(**values)
    # (observer, column)
    differences = np.column_stack(
        [compute_difference(extended, str(name), "distractor", DISTRACTORS) for name in values]
    )
    return pd.Series(_subtract_fitted_differences(cross_products, differences), list_observers(trials))


def _subtract_fitted_differences(cross_products: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """Solve each observer's normal equations in their eigenbasis, which also shows what is not estimable."""
    eigenvalues, eigenvectors = np.linalg.eigh(cross_products[:, :-1])
    has_variance = eigenvalues > MIN_SUM_OF_SQUARES
    rt_products = np.einsum("or,ore->oe", cross_products[:, -1], eigenvectors)
    regressor_differences = np.einsum("or,ore->oe", differences[:, :-1], eigenvectors)
    slopes = np.divide(rt_products, eigenvalues, out=np.zeros_like(rt_products), where=has_variance)
    is_estimable = (has_variance | (np.abs(regressor_differences) < MAX_UNEXPLAINED_DIFFERENCE)).all(axis=1)
    return np.where(is_estimable, differences[:, -1] - (slopes * regressor_differences).sum(axis=1), np.nan)
