"""The results for one score: means, effects of the design, follow-ups, covariates and test-retest reliability."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, combinations, pairwise, product

import pandas as pd

from ...core.confidence_intervals import compute_t_margin
from ...core.messages import format_label, join_words
from ..statistics.comparisons import (
    adjust_holm,
    compute_agreement_icc,
    correlate_across_groups,
    run_welch_anova,
    run_welch_test,
)
from ..statistics.hypothesis_tests import NO_VARIANCE, compute_correlation, estimate_mean, run_t_test
from ..statistics.linear_model import Effect, run_type_three_tests
from ..statistics.measures import Measure
from ..statistics.results import Result
from . import labels
from .factors import Factor
from .scores import Cell, Scores, format_cell, is_in_cell, list_cells

MAX_SIMPLE_EFFECTS = 60  # for one score and factor. With more, only the marginal comparisons are run.
UNTESTABLE = "It needs two participants in each group with a score in every cell, and scores that vary."
COMPLETERS = "completers"


@dataclass(frozen=True)
class RetestReliability:
    """The reliability of one score between two sessions, in one group."""

    label: str
    correlation: Result
    icc: Result


def estimate_means(scores: Scores, measure: Measure) -> Iterator[Result]:
    """Yield the mean at each level and in each cell, over every participant who has a score there.

    If some participants lack a cell, the means of the completers follow, because the tests use that sample.
    """
    cells = [cell for factor in scores.factors for cell in list_cells([factor])]
    if len(scores.factors) > 1:
        cells += list_cells(scores.factors)
    samples = {"": scores}
    completers = scores.select_completers()
    if not completers.values[measure].equals(scores.values[measure]):
        samples[COMPLETERS] = completers
    table_measure = labels.make_table_measure(measure)
    for (sample_name, sample), cell in product(samples.items(), cells):
        values = sample.average_cell(measure, cell)
        mean = estimate_mean(table_measure, values, format_mean_subset(cell, sample_name))
        yield replace(mean, trials=sample.count_trials(cell)[values.notna()].mean())


def format_mean_subset(cell: Cell, sample_name: str = "") -> str:
    """Return the `subset` of a mean, such as "session=pre" or "session=pre,completers"."""
    return ",".join(filter(None, [format_cell(cell), sample_name]))


def compute_factor_effects(scores: Scores, measure: Measure) -> list[Result]:
    """Return the test of each interaction and each factor, from the highest order down."""
    if not scores.factors:
        return []
    if len(scores.factors) == 1:
        [factor] = scores.factors
        if len(factor.levels) == 2:
            result = _compare_levels(scores, measure, factor, factor.levels, {})
            return [replace(result, subset=factor.name, terms=(factor.name,))]
        if not factor.within:
            return [_run_one_way_anova(scores, measure, factor)]
    results = _fit_model(scores, measure, scores.values[measure], scores.within, scores.participants[[]])
    return results or [_make_untested_result(scores, measure, (), UNTESTABLE)]


def compute_follow_ups(scores: Scores, measure: Measure) -> Iterator[Result]:
    """Yield the pairwise comparisons of each factor, overall and in each cell of the others, among the completers."""
    completers = scores.select_completers()
    for factor in scores.factors:
        level_pairs = list(combinations(factor.levels, 2))
        other_factors = [other for other in scores.factors if other != factor]
        # With two levels, the marginal comparison is the main effect.
        cells: list[Cell] = [{}] if len(level_pairs) > 1 else []
        other_cells = list_cells(other_factors)
        if other_factors and len(level_pairs) * len(other_cells) <= MAX_SIMPLE_EFFECTS:
            cells += other_cells
        family = [_compare_levels(completers, measure, factor, pair, cell) for cell in cells for pair in level_pairs]
        yield from adjust_holm(family)


def compute_baseline_ancova(scores: Scores, measure: Measure) -> Iterator[Result]:
    """Yield each later session's effects of `group`, adjusted for the first session's score.

    This is valid only under random assignment: natural groups regress to different means, and so seem to diverge.
    """
    session = next((factor for factor in scores.within if factor.name == "session" and factor.ordered), None)
    if session is None:
        return
    first_level, *later_levels = session.levels
    baseline = scores.average_cell(measure, {"session": first_level}).to_frame(f"session={first_level}")
    for level in later_levels:
        outcome = scores.average_cell(measure, {"session": level}).to_frame()
        for result in _fit_model(scores, measure, outcome, [], baseline):
            if "group" in result.terms:
                subset = _format_effect_subset(result.terms, result.adjusted_for, {"session": level})
                yield replace(result, subset=subset, lead=f"In the session “{level}”, adjusted for “{first_level}”")


def compute_covariate_effects(scores: Scores, measure: Measure) -> Iterator[Result]:
    """Yield the adjusted between-participant effects, and each covariate's interactions with within-participant ones.

    All covariates enter one model. If that cannot be fitted, those that can be fitted alone enter one model, or else
    one each. Each remaining covariate gets a result that says why it has no test.
    """
    if not scores.covariates or not scores.factors:
        return
    if joint_results := _fit_ancova(scores, measure, scores.covariates):
        yield from joint_results
        return
    separate_results = {name: _fit_ancova(scores, measure, [name]) for name in scores.covariates}
    usable_names = [name for name, results in separate_results.items() if results]
    if usable_names:
        yield from _fit_ancova(scores, measure, usable_names) or chain.from_iterable(separate_results.values())
    for name in scores.covariates:
        if name not in usable_names:
            yield _make_untested_result(scores, measure, (name,), _describe_unusable_covariate(scores, name))


def correlate_covariates(scores: Scores, measure: Measure) -> Iterator[Result]:
    """Yield each covariate's correlation over all groups: with the mean score, and in each within-participant cell."""
    correlate = correlate_across_groups if scores.between else partial(compute_correlation, n_of="observers")
    cells: list[Cell] = [{}]
    if scores.within:
        cells += list_cells(scores.within)
    for name, cell in product(scores.covariates, cells):
        correlation_measure = labels.make_correlation_measure(measure, name)
        result = correlate(correlation_measure, scores.average_cell(measure, cell), scores.participants[name])
        yield _assign_cell(result, name, cell)


def compute_retest_reliability(scores: Scores, measure: Measure) -> Iterator[RetestReliability]:
    """Yield the reliability between consecutive sessions in each group: pooling would add a treatment's variance."""
    session = next((factor for factor in scores.within if factor.name == "session"), None)
    if session is None:
        return
    for pair, cell in product(pairwise(session.levels), list_cells(scores.between)):
        first, second = (scores.average_cell(measure, cell | {"session": level}) for level in pair)
        r_measure = labels.make_retest_measure(measure, "test-retest r", *pair)
        icc_measure = labels.make_retest_measure(measure, "test-retest ICC", *pair)
        sessions = f"session={pair[1]} vs {pair[0]}"
        yield RetestReliability(
            labels.make_retest_measure(measure, "test-retest", *pair).label,
            _assign_cell(compute_correlation(r_measure, first, second, "observers"), f"retest r,{sessions}", cell),
            _assign_cell(compute_agreement_icc(icc_measure, first, second), f"retest ICC,{sessions}", cell),
        )


def _compare_levels(scores: Scores, measure: Measure, factor: Factor, pair: Sequence[str], cell: Cell) -> Result:
    """Test `pair[1]` minus `pair[0]` within `cell`, by a paired or Welch's t test."""
    first, second = (scores.average_cell(measure, {**cell, factor.name: level}) for level in pair)
    difference_measure = labels.make_difference_measure(measure, factor.name, *pair)
    if factor.within:
        result = run_t_test(difference_measure, second - first)
    else:
        values = pd.concat([first, second])
        result = replace(run_welch_test(difference_measure, first, second), left_out=tuple(values.index[values.isna()]))
    result = replace(result, contrast=f"{pair[1]} - {pair[0]}")
    return _assign_cell(result, f"{factor.name}={pair[1]} vs {pair[0]}", cell)


def _run_one_way_anova(scores: Scores, measure: Measure, factor: Factor) -> Result:
    values = scores.average_cell(measure, {})
    effect_measure = labels.make_effect_measure(measure, [factor.name], is_contrast=False)
    result = run_welch_anova(effect_measure, values, scores.participants[factor.name])
    return replace(result, subset=factor.name, terms=(factor.name,), left_out=tuple(values.index[values.isna()]))


def _fit_ancova(scores: Scores, measure: Measure, covariates: list[str]) -> list[Result]:
    results = _fit_model(scores, measure, scores.values[measure], scores.within, scores.participants[covariates])
    return [replace(result, lead=_describe_adjustment(result.adjusted_for)) for result in results]


def _fit_model(
    scores: Scores, measure: Measure, outcomes: pd.DataFrame, within: list[Factor], covariates: pd.DataFrame
) -> list[Result]:
    """Return the effects of an ANOVA; or with `covariates`, those of an ANCOVA that they add or can change."""
    between_levels = {factor.name: factor.levels for factor in scores.between}
    within_levels = {factor.name: factor.levels for factor in within}
    predictors = scores.participants[list(between_levels)].join(covariates)
    is_complete = outcomes.notna().all(axis="columns") & predictors.notna().all(axis="columns")
    if not is_complete.any():
        return []
    covariate_names = tuple(covariates)
    effects = run_type_three_tests(
        outcomes[is_complete].to_numpy(), predictors[is_complete], between_levels, within_levels, covariate_names
    )
    results = []
    for effect in sorted(effects, key=lambda effect: -len(effect.terms)):
        terms = set(effect.terms)
        adjusted_for = covariate_names if terms & between_levels.keys() else ()
        is_covariate_interaction = bool(terms & within_levels.keys() and terms & set(covariate_names))
        if not covariate_names or adjusted_for or is_covariate_interaction:
            result = _convert_effect(scores, measure, effect)
            subset = _format_effect_subset(effect.terms, adjusted_for, {})
            result = replace(result, subset=subset, adjusted_for=adjusted_for)
            results.append(replace(result, n=int(is_complete.sum()), left_out=tuple(outcomes.index[~is_complete])))
    return results


def _convert_effect(scores: Scores, measure: Measure, effect: Effect) -> Result:
    """Return `effect` as a result. The estimate is the contrast of two-level factors, or else partial eta squared."""
    factors = [factor for factor in scores.factors if factor.name in effect.terms]
    has_covariate = len(factors) < len(effect.terms)
    is_contrast = effect.df1 == 1 and not has_covariate
    effect_measure = labels.make_effect_measure(measure, effect.terms, is_contrast)
    result = Result(effect_measure, estimate=effect.partial_eta_squared, terms=effect.terms)
    if pd.isna(effect.f):
        return result.add_note(NO_VARIANCE)
    result = replace(result, test="Welch F" if scores.between or has_covariate else "F", statistic=effect.f, p=effect.p)
    result = replace(result, df1=effect.df1, df2=effect.df2, effect_size=effect.partial_eta_squared)
    if not is_contrast:
        return replace(result, epsilon=effect.epsilon)
    result = replace(result, estimate=effect.contrast, contrast=labels.format_contrast(factors))
    result = result.add_interval(compute_t_margin(effect.standard_error, effect.df2))
    if len(factors) > 1:
        return result.add_note(labels.describe_interaction(factors))
    [factor] = factors
    return replace(result, measure=labels.make_difference_measure(measure, factor.name, *factor.levels))


def _make_untested_result(scores: Scores, measure: Measure, adjusted_for: tuple[str, ...], reason: str) -> Result:
    """Return a result with no estimate, which replaces the highest-order effect of a model that cannot be fitted."""
    terms = tuple(factor.name for factor in scores.factors)
    is_complete = scores.values[measure].join(scores.participants[list(adjusted_for)]).notna().all(axis="columns")
    return Result(
        labels.make_effect_measure(measure, terms, is_contrast=False),
        _format_effect_subset(terms, adjusted_for, {}),
        n=int(is_complete.sum()),
        note=reason,
        left_out=tuple(is_complete.index[~is_complete]),
        lead=_describe_adjustment(adjusted_for),
        terms=terms,
        adjusted_for=adjusted_for,
    )


def _describe_unusable_covariate(scores: Scores, name: str) -> str:
    """Return the reason why no ANCOVA can be fitted with the covariate `name`."""
    label = format_label(name)
    groups = list_cells(scores.between) if scores.between else []
    for group in groups:
        if scores.participants.loc[is_in_cell(scores.participants, group), name].count() < 2:
            return f"{labels.format_cell_lead(group)}, fewer than two participants have a value of {label}."
    return f"It needs enough participants with every score, and both the scores and {label} must vary."


def _describe_adjustment(covariates: Sequence[str]) -> str:
    return f"Adjusted for {join_words(map(format_label, covariates))}" if covariates else ""


def _assign_cell(result: Result, name: str, cell: Cell) -> Result:
    """Return `result` labelled as the statistic `name` within `cell`, which is empty for the entire sample."""
    subset = _format_cell_subset(name, cell)
    return replace(result, subset=subset, lead=labels.format_cell_lead(cell), levels=tuple(cell.values()))


def _format_effect_subset(terms: Sequence[str], adjusted_for: Sequence[str], cell: Cell) -> str:
    """Return the `subset` of an effect, such as "group*session" or "group,session=post|session=pre"."""
    subset = _format_cell_subset("*".join(terms), cell)
    return f"{subset}|{'+'.join(adjusted_for)}" if adjusted_for else subset


def _format_cell_subset(name: str, cell: Cell) -> str:
    return f"{name},{format_cell(cell)}" if cell else name
