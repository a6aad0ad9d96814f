"""Type III tests for any mix of between-participant factors, within-participant factors and covariates.

No test assumes equal variances. Standard errors are HC2, which without covariates are Welch's, and the degrees of
freedom are Satterthwaite's. With neither groups nor covariates, this is the repeated-measures ANOVA of afex and SPSS.
pingouin stops at two factors, pools the variances, and weights a within-participant effect by the groups' sizes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg, stats

from .reliability import Floats

type Levels = Mapping[str, Sequence[str]]  # each factor's levels, in order
TOLERANCE = 1e-9  # Smaller relative differences count as rounding error.


@dataclass(frozen=True)
class Effect:
    """An F test. With one degree of freedom it is also a contrast: each later level minus the earlier."""

    terms: tuple[str, ...]
    f: float  # NaN if too few groups have scores that vary
    df1: int
    df2: float
    epsilon: float  # The factor on both degrees of freedom; NaN where sphericity must hold.
    contrast: float
    standard_error: float  # of `contrast`
    partial_eta_squared: float  # from the type III sums of squares

    @property
    def p(self) -> float:
        correction = 1 if np.isnan(self.epsilon) else self.epsilon
        return float(stats.f.sf(self.f, correction * self.df1, correction * self.df2))


@dataclass(frozen=True)
class _Model:
    """The parts of a least-squares fit that do not depend on the outcomes."""

    term_weights: dict[tuple[str, ...], Floats]  # (coefficients, participants): the coefficients are these @ outcomes
    basis: Floats  # (participants, columns): an orthonormal basis of the design matrix
    leverages: Floats
    groups: list[NDArray[np.intp]]  # the participants in each cell of the between-participant factors


def run_type_three_tests(
    scores: Floats, participants: pd.DataFrame, between: Levels, within: Levels, covariates: Sequence[str] = ()
) -> list[Effect]:
    """Return every effect that can be tested. `scores` is (participants, cells), the last of `within` changing fastest.

    Covariates are centred, and have one slope for all groups.
    """
    model = _build_model(participants, between, covariates)
    if model is None:
        return []
    effects = []
    for within_term in _list_terms(within):
        outcomes = scores @ _encode_within_term(within_term, within)
        residuals = outcomes - model.basis @ (model.basis.T @ outcomes)
        if not residuals.std() > TOLERANCE * np.abs(scores).max():
            continue
        for between_term, weights in model.term_weights.items():
            if terms := (*between_term, *within_term):
                effects.append(_test_effect(terms, weights, outcomes, residuals, model))
    return effects


def _build_model(participants: pd.DataFrame, between: Levels, covariates: Sequence[str]) -> _Model | None:
    """Return the model, or None if a coefficient or its variance is not estimable, as with a group of one."""
    blocks = {term: _encode_between_term(participants, term, between) for term in _list_terms(between)}
    blocks |= {(name,): (participants[[name]] - participants[name].mean()).to_numpy(float) for name in covariates}
    design = np.hstack(list(blocks.values()))
    if len(design) <= design.shape[1] or np.linalg.matrix_rank(design) < design.shape[1]:
        return None
    basis, triangular_factor = np.linalg.qr(design)
    leverages = (basis**2).sum(axis=1)
    if leverages.max() > 1 - TOLERANCE:
        return None
    block_ends = np.cumsum([block.shape[1] for block in blocks.values()])
    weights = np.split(np.linalg.solve(triangular_factor, basis.T), block_ends[:-1])
    groups = participants.groupby(list(between)).indices.values() if between else [np.arange(len(participants))]
    return _Model(dict(zip(blocks, weights, strict=True)), basis, leverages, [np.asarray(rows) for rows in groups])


def _test_effect(terms: tuple[str, ...], weights: Floats, outcomes: Floats, residuals: Floats, model: _Model) -> Effect:
    """Test that `weights` @ `outcomes` is zero. `outcomes` and `residuals` are (participants, within contrasts)."""
    coefficients = weights @ outcomes
    whitened_weights = np.linalg.solve(weights @ weights.T, weights)
    effect_squares = float(((whitened_weights @ outcomes) * coefficients).sum())
    partial_eta_squared = effect_squares / (effect_squares + float((residuals**2).sum()))

    scaled_residuals = residuals / np.sqrt(1 - model.leverages)[:, None]
    contributions = (weights.T[:, :, None] * scaled_residuals[:, None, :]).reshape(len(outcomes), -1)
    covariances = [contributions[rows].T @ contributions[rows] for rows in model.groups]
    influences = (weights * whitened_weights).sum(axis=0)
    group_dfs = [_compute_group_df(influences, rows, model) for rows in model.groups]

    estimates = coefficients.ravel()
    compute_test = _compute_box_test if outcomes.shape[1] > 1 else _compute_welch_james_test
    f, df2, epsilon = compute_test(estimates, covariances, group_dfs)
    is_contrast = len(estimates) == 1
    return Effect(
        terms,
        f,
        df1=len(estimates),
        df2=round(df2, 9),
        epsilon=epsilon,
        contrast=estimates.item() if is_contrast else np.nan,
        standard_error=float(np.linalg.norm(contributions)) if is_contrast else np.nan,
        partial_eta_squared=partial_eta_squared,
    )


def _compute_group_df(influences: Floats, rows: NDArray[np.intp], model: _Model) -> float:
    """Return the degrees of freedom of one group's component of a variance (Bell and McCaffrey).

    That is n - 1 without covariates, and less where a few participants have most of the `influences` on the estimate.
    """
    leverages = model.leverages[rows]
    scales = influences[rows] / (1 - leverages)
    cross_products = model.basis[rows].T @ (scales[:, None] * model.basis[rows])
    denominator = (scales**2 * (1 - 2 * leverages)).sum() + (cross_products**2).sum()
    return float(influences[rows].sum() ** 2 / denominator) if denominator > 0 else np.inf


def _compute_welch_james_test(
    estimates: Floats, covariances: Sequence[Floats], group_dfs: Sequence[float]
) -> tuple[float, float, float]:
    """Return F, its denominator df and no epsilon, in Johansen's form. With one estimate, F is Welch's t squared."""
    df1 = len(estimates)
    covariance = np.sum(covariances, axis=0)
    if np.linalg.matrix_rank(covariance, rtol=TOLERANCE) < df1:
        return np.nan, np.nan, np.nan
    relative_covariances = [np.linalg.solve(covariance, group_covariance) for group_covariance in covariances]
    correction = sum(
        (np.trace(matrix @ matrix) + np.trace(matrix) ** 2) / (2 * df)
        for matrix, df in zip(relative_covariances, group_dfs, strict=True)
    )
    wald_statistic = estimates @ np.linalg.solve(covariance, estimates)
    f = wald_statistic / (df1 + 2 * correction - 6 * correction / (df1 + 2))
    return float(f), float(df1 * (df1 + 2) / (3 * correction)), np.nan


def _compute_box_test(
    estimates: Floats, covariances: Sequence[Floats], group_dfs: Sequence[float]
) -> tuple[float, float, float]:
    """Return F, its uncorrected denominator df and epsilon, by Box's approximation with each group's own covariance.

    For one group this is the Greenhouse-Geisser test. It serves where a within-participant effect has several degrees
    of freedom, because the Welch-James test must then invert a covariance matrix, and is liberal for small groups.
    """
    covariance = np.sum(covariances, axis=0)
    total_variance = np.trace(covariance)
    epsilon = total_variance**2 / (len(estimates) * (covariance**2).sum())
    corrected_df2 = total_variance**2 / sum(
        (group_covariance**2).sum() / df for group_covariance, df in zip(covariances, group_dfs, strict=True)
    )
    return float(estimates @ estimates / total_variance), float(corrected_df2 / epsilon), float(epsilon)


def _list_terms(factors: Levels) -> Iterator[tuple[str, ...]]:
    """Return every subset of the names of `factors`, from the empty one to the highest-order interaction."""
    return chain.from_iterable(combinations(factors, order) for order in range(len(factors) + 1))


def _build_contrasts(level_count: int) -> Floats:
    """Return orthogonal columns of equal norm that sum to zero. For two levels, the column is (-0.5, 0.5)."""
    return np.asarray(-linalg.helmert(level_count).T / 2**0.5)


def _encode_within_term(term: tuple[str, ...], within: Levels) -> Floats:
    """Return (cells, degrees of freedom) weights that contrast the factors in `term` and average over the others."""
    weights = np.ones((1, 1))
    for name, levels in within.items():
        coding = 2 * _build_contrasts(len(levels)) if name in term else np.full((len(levels), 1), 1 / len(levels))
        weights = np.kron(weights, coding).astype(float)
    return weights


def _encode_between_term(participants: pd.DataFrame, term: tuple[str, ...], between: Levels) -> Floats:
    """Return the (participants, degrees of freedom) design columns of `term`. The empty term is the intercept."""
    columns = np.ones((len(participants), 1))
    for name in term:
        codes = _build_contrasts(len(between[name]))[pd.Index(between[name]).get_indexer(participants[name])]
        columns = (columns[:, :, None] * codes[:, None, :]).reshape(len(participants), -1)
    return columns
