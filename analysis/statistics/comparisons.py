"""Comparisons between samples of participants' scores. A test that cannot be run returns a result with the reason."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...core.confidence_intervals import compute_t_margin
from .cells import Values
from .hypothesis_tests import NO_VARIANCE, compute_correlation, has_variance, import_pingouin
from .linear_model import run_type_three_tests
from .measures import Measure
from .results import Result

TOO_FEW_PARTICIPANTS = "It needs two participants at each level."


def run_welch_test(measure: Measure, first: Values, second: Values) -> Result:
    """Test the mean of `second` minus that of `first`. The effect size is the signed Cohen's d."""
    first = first.dropna()
    second = second.dropna()
    result = Result(measure, estimate=second.mean() - first.mean(), n=len(first) + len(second))
    if min(len(first), len(second)) < 2:
        return result.add_note(TOO_FEW_PARTICIPANTS)
    if not (has_variance(first) or has_variance(second)):
        return result.add_note(NO_VARIANCE)
    with import_pingouin() as pg:
        row = pg.ttest(second, first, correction=True).iloc[0]
    result = result.add_interval(compute_t_margin(np.hypot(first.sem(), second.sem()), row["dof"]))
    cohens_d = np.copysign(row["cohen_d"], result.estimate)
    return replace(result, test="Welch", statistic=row["T"], df1=row["dof"], p=row["p_val"], effect_size=cohens_d)


def run_welch_anova(measure: Measure, values: Values, levels: pd.Series[str]) -> Result:
    """Test whether the mean of `values` differs between `levels`. The estimate is eta squared."""
    table = pd.DataFrame({"value": values, "level": levels}).dropna()
    result = Result(measure, n=len(table))
    samples = [sample for _, sample in table.groupby("level")["value"]]
    if len(samples) < 2 or min(map(len, samples)) < 2:
        return result.add_note(TOO_FEW_PARTICIPANTS)
    if not all(map(has_variance, samples)):
        return result.add_note(NO_VARIANCE)
    with import_pingouin() as pg:
        row = pg.welch_anova(table, "value", "level").iloc[0]
    result = replace(result, estimate=row["np2"], effect_size=row["np2"], test="Welch F", statistic=row["F"])
    return replace(result, df1=row["ddof1"], df2=row["ddof2"], p=row["p_unc"])


def correlate_across_groups(measure: Measure, scores: Values, covariate: Values) -> Result:
    """Return Pearson's r, with a test and an interval that allow the variance of `scores` to change with `covariate`.

    Groups that differ in both would invalidate the standard test of r. This is the HC2 test of the regression slope.
    """
    result = compute_correlation(measure, scores, covariate, "observers")
    if result.verdict is None:
        return result
    pairs = pd.DataFrame({"score": scores, "covariate": covariate}).dropna().astype(float)
    effects = run_type_three_tests(pairs[["score"]].to_numpy(), pairs, {}, {}, ["covariate"])
    if not effects:
        untested = Result(measure, estimate=result.estimate, n=result.n)
        return untested.add_note("The fit is exact or rests on one participant, so there is no test.")
    [slope] = effects
    # The slope over the residual SD, per SD of the covariate, is sinh(Fisher's z). So the interval agrees with p.
    residual_sd = pairs["score"].std() * np.sqrt(1 - result.estimate**2)
    slope_margin = compute_t_margin(slope.standard_error, slope.df2)
    z_margin = np.arcsinh(slope_margin * pairs["covariate"].std() / residual_sd)
    ci_low, ci_high = np.tanh(np.arctanh(result.estimate) + np.array([-z_margin, z_margin]))
    t = slope.contrast / slope.standard_error
    return replace(result, ci_low=ci_low, ci_high=ci_high, test="robust r", statistic=t, df1=slope.df2, p=slope.p)


def adjust_holm(results: Sequence[Result]) -> list[Result]:
    """Apply Holm's correction to the p values of `results` as one family. The intervals are not corrected."""
    if all(result.verdict is None for result in results):
        return list(results)
    with import_pingouin() as pg:
        _, p_values = pg.multicomp([result.p for result in results], method="holm")
    return [replace(result, p=p, p_uncorrected=result.p) for result, p in zip(results, p_values, strict=True)]


def compute_agreement_icc(measure: Measure, first: Values, second: Values) -> Result:
    """Return ICC(A,1), the absolute agreement of single measures. A shift of all scores lowers it."""
    pairs = pd.DataFrame({0: first, 1: second}).dropna()
    result = Result(measure, n=len(pairs))
    if len(pairs) < 4 or not (has_variance(pairs[0]) and has_variance(pairs[1])):
        return result.add_note("It needs four participants whose scores vary.")
    long_table = pairs.reset_index(drop=True).stack().rename_axis(["participant", "session"]).reset_index(name="score")
    with import_pingouin() as pg:
        row = pg.intraclass_corr(long_table, "participant", "session", "score").set_index("Type").loc["ICC(A,1)"]
    return replace(result, estimate=row["ICC"], ci_low=row["CI95"][0], ci_high=row["CI95"][1])
