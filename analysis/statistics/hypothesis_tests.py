"""Estimates and tests for one sample. A test that cannot be run returns a result whose `note` gives the reason.

The tests are pingouin's. The t intervals are scipy's, because a tabulated mean needs one without the cost of a test.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType

import numpy as np
import pandas as pd
from scipy import stats

from ...core.confidence_intervals import compute_t_margin, estimate_proportion_correct
from .cells import Values
from .linear_model import TOLERANCE, run_type_three_tests
from .measures import Measure, make_sphericity_measure
from .results import ALL, ALPHA, Result, assign_levels

NO_VARIANCE = "The values do not vary, so there is no test."
NO_TRIALS = "No trials qualify."


def estimate_mean(measure: Measure, values: Values, subset: str = ALL, confidence_level: float = 1 - ALPHA) -> Result:
    """Return the mean of one value per observer, with its t interval. `left_out` lists the observers with NaN."""
    sample = values.dropna().astype(float)
    missing_ids = tuple(map(str, values.index[values.isna()]))
    result = Result(
        measure, subset, sample.mean(), n=len(sample), ci_level=confidence_level, left_out=missing_ids, sd=sample.std()
    )
    if len(sample) < 2:
        return result.add_note("One observer gives no interval or test." if len(sample) else NO_TRIALS)
    return result.add_interval(compute_t_margin(sample.sem(), len(sample) - 1, confidence_level))


def estimate_cell_means(measure: Measure, cells: pd.DataFrame) -> list[Result]:
    """Return the mean of each column of `cells`, which is observers × levels."""
    return [assign_levels(estimate_mean(measure, values), key) for key, values in cells.items()]


def run_t_test(measure: Measure, values: Values, subset: str = ALL, null: float = 0) -> Result:
    """Run a two-sided t test of the mean of `values` against `null`. On differences, this is the paired test.

    The effect size is the signed dz = (mean - null) / SD, and the Bayes factor has the JZS prior (r = 0.707).
    """
    result = replace(estimate_mean(measure, values, subset), null=null)
    sample = values.dropna().astype(float)
    if result.n < 2:
        return result
    if not has_variance(sample):
        return result.add_note(NO_VARIANCE)
    with import_pingouin() as pg:
        row = pg.ttest(sample, null).iloc[0]
        bf10 = float(pg.bayesfactor_ttest(row["T"], result.n))
    dz = (result.estimate - null) / sample.std()
    return replace(result, test="t", statistic=row["T"], df1=row["dof"], p=row["p_val"], effect_size=dz, bf10=bf10)


def run_equivalence_test(measure: Measure, differences: Values, bound: float) -> Result:
    """Run two one-sided tests (Schuirmann) that the mean lies within ±`bound`, with the matching 90% interval."""
    result = estimate_mean(measure, differences, confidence_level=1 - 2 * ALPHA)
    result = result.add_note(f"These were two one-sided tests against ±{bound:g} {measure.unit}.")
    sample = differences.dropna()
    if result.n < 2:
        return result
    if not has_variance(sample):
        return result.add_note(NO_VARIANCE)
    with import_pingouin() as pg:
        p = pg.tost(sample, sample * 0, bound, paired=True)["pval"].iloc[0]
    t = (bound - abs(result.estimate)) / sample.sem()
    return replace(result, test="TOST", statistic=t, df1=result.n - 1, p=p)


def run_cell_contrast(measure: Measure, values: Values, cell: pd.Series, weights: Values, subset: str = ALL) -> Result:
    """Run the Welch-Satterthwaite test of a weighted sum of cell means over items. `weights` is indexed by `cell`.

    pingouin has this test for two cells only. The effect size is Cohen's d, on the pooled SD within cells.
    """
    cells = values.astype(float).groupby(cell).agg(["mean", "var", "count"]).reindex(weights.index)
    estimate = float((weights * cells["mean"]).sum(min_count=1))
    result = Result(measure, subset, estimate, n=int(cells["count"].sum()), n_of="items")
    cell_dfs = cells["count"] - 1
    pooled_df = cell_dfs.sum()
    if not pooled_df >= max(len(cells) / 2, 1):
        return result.add_note("It needs two items of each kind." if len(cells) else NO_TRIALS)
    pooled_variance = float((cells["var"] * cell_dfs).sum() / pooled_df)
    pooled_sd = pooled_variance**0.5
    if not pooled_sd > TOLERANCE * max(cells["mean"].abs().max(), 1):
        return result.add_note(NO_VARIANCE)
    # A cell with one item takes the pooled variance and its degrees of freedom.
    variance_terms = weights**2 * cells["var"].fillna(pooled_variance) / cells["count"]
    standard_error = variance_terms.sum() ** 0.5
    df = compute_satterthwaite_df(variance_terms, cell_dfs.where(cell_dfs > 0, pooled_df))
    t = estimate / standard_error
    result = result.add_interval(compute_t_margin(standard_error, df))
    return replace(result, test="Welch", statistic=t, df1=df, p=_compute_t_p(t, df), effect_size=estimate / pooled_sd)


def compute_satterthwaite_df(variance_terms: Values, term_dfs: Values) -> float:
    """Return the degrees of freedom of a sum of independent `variance_terms`, which have `term_dfs`."""
    return float(variance_terms.sum() ** 2 / (variance_terms**2 / term_dfs).sum())


def run_regression_test(measure: Measure, outcome: Values, predictors: pd.DataFrame, subset: str = ALL) -> Result:
    """Test the coefficient of the first column of `predictors` in a linear regression of `outcome` over items."""
    is_complete = outcome.notna() & predictors.notna().all(axis="columns")
    y = outcome[is_complete].astype(float)
    x = predictors[is_complete].astype(float)
    result = Result(measure, subset, n=len(y), n_of="items")
    df = len(y) - x.shape[1] - 1
    if df < 1 or np.linalg.matrix_rank((x - x.mean()).to_numpy()) < x.shape[1]:
        return result.add_note("The items are too few, or their conditions do not vary independently.")
    with import_pingouin() as pg:
        fit = pg.linear_regression(x, y, as_dataframe=False)
    estimate = fit["coef"][1]
    standard_error = fit["se"][1]
    if not np.std(fit["residuals"]) > TOLERANCE * y.abs().max():
        return replace(result, estimate=round(estimate, 12)).add_note("The fit is exact, so there is no test.")
    result = replace(result, estimate=estimate).add_interval(compute_t_margin(standard_error, df))
    return replace(result, test="regression", statistic=estimate / standard_error, df1=df, p=fit["pval"][1])


def compute_correlation(measure: Measure, x: Values, y: Values, n_of: str, controlled_count: int = 0) -> Result:
    """Return Pearson's r with Fisher's interval. `controlled_count` predictors were partialled out of `x` and `y`."""
    pairs = pd.DataFrame({"x": x, "y": y}).dropna().astype(float)
    result = Result(measure, n=len(pairs), n_of=n_of)
    effective_n = len(pairs) - controlled_count
    df = effective_n - 2
    if df < 2:
        return result.add_note(f"There are too few {n_of} for a correlation.")
    if not (has_variance(pairs["x"]) and has_variance(pairs["y"])):
        return result.add_note("One of the two measures does not vary, so there is no correlation.")
    with import_pingouin() as pg:
        r = float(np.clip(pg.corr(pairs["x"], pairs["y"])["r"].iloc[0], -1 + 1e-12, 1 - 1e-12))
        ci_low, ci_high = pg.compute_esci(r, effective_n, eftype="r", confidence=1 - ALPHA, decimals=15)
    t = r * np.sqrt(df / (1 - r**2))
    p = _compute_t_p(t, df)  # pingouin's p value ignores `controlled_count`.
    return replace(result, estimate=r, ci_low=ci_low, ci_high=ci_high, test="r", statistic=t, df1=df, p=p)


def _compute_t_p(t: float, df: float) -> float:
    """Return the two-sided p value of `t`."""
    return float(2 * stats.t.sf(abs(t), df))


def estimate_proportion(measure: Measure, hits: pd.Series[bool], subset: str = ALL) -> Result:
    """Return the proportion of True in `hits`, with Wilson's interval."""
    result = Result(measure, subset, n=len(hits), n_of="trials")
    if hits.empty:
        return result.add_note(NO_TRIALS)
    proportion = estimate_proportion_correct(hits)
    return replace(result, estimate=proportion["estimate"], ci_low=proportion["ci_low"], ci_high=proportion["ci_high"])


def run_repeated_anova(measure: Measure, cells: pd.DataFrame) -> list[Result]:
    """Run a one-way repeated-measures ANOVA on `cells`, observers × levels, and Mauchly's test where it is defined.

    The estimate is partial eta squared, and p always has the Greenhouse-Geisser correction.
    """
    complete_cases = cells.dropna()
    observer_count, level_count = complete_cases.shape
    incomplete_ids = tuple(map(str, cells.index.difference(complete_cases.index)))
    result = Result(measure, n=observer_count, left_out=incomplete_ids)
    if level_count < 2:
        return [result.add_note("It needs two levels.")]
    if observer_count < 2:
        return [result.add_note("It needs two observers with a correct trial in every cell.")]
    centred = complete_cases.sub(complete_cases.mean(axis="columns"), axis="index")
    residuals = (centred - centred.mean()).to_numpy()
    scores = complete_cases.to_numpy()
    if not np.abs(residuals).max() > TOLERANCE * np.abs(scores).max():
        return [result.add_note(NO_VARIANCE)]
    if observer_count < level_count:  # Mauchly's test is undefined, and pingouin's ANOVA can divide by zero in it.
        [effect] = run_type_three_tests(scores, complete_cases[[]], {}, {"level": list(complete_cases)})
        result = replace(result, estimate=effect.partial_eta_squared, test="F", statistic=effect.f, p=effect.p)
        return [replace(result, df1=effect.df1, df2=effect.df2, epsilon=effect.epsilon)]

    # pingouin rejects a wide table with two observers, so it gets the long format.
    observer_indices, level_indices = np.indices(scores.shape).reshape(2, -1)
    long_table = pd.DataFrame({"observer": observer_indices, "level": level_indices, "score": scores.ravel()})
    with import_pingouin() as pg:
        row = pg.rm_anova(long_table, "score", "level", "observer", correction=True, effsize="np2").iloc[0]
    p = row.get("p_GG_corr", row["p_unc"])  # Two levels need no correction, and pingouin returns none.
    result = replace(result, estimate=row["np2"], test="F", statistic=row["F"], p=p)
    result = replace(result, df1=row["ddof1"], df2=row["ddof2"], epsilon=row["eps"])
    if level_count < 3:
        return [result]
    sphericity = Result(make_sphericity_measure(measure), ALL, row["W_spher"], n=observer_count)
    return [result, replace(sphericity, test="Mauchly", null=1, p=row["p_spher"])]


def has_variance(values: Values) -> bool:
    """Return True if `values` differ by more than rounding error."""
    return bool(values.std() > TOLERANCE * max(values.abs().max(), 1))


@contextmanager
def import_pingouin() -> Iterator[ModuleType]:
    """Yield pingouin with unrounded intervals, and with warnings suppressed: its power overflows for a very large t.

    The import is deferred because `export` and `power` run no test.
    """
    import pingouin

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        saved_options = dict(pingouin.options)
        pingouin.options["round.column.CI95"] = None
        try:
            yield pingouin
        finally:
            pingouin.options.update(saved_options)
