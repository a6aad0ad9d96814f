"""The factorial analysis of a cohort: which of its factors can be crossed, and the results for each score."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from ..statistics.results import Result
from ..tasks.specification import Scorers
from . import effects
from .effects import RetestReliability
from .factors import MAX_LEVELS, AnalysisFactors, Factor, find_factors, format_factor_names, to_levels
from .scores import Scores, compute_scores, is_in_cell, list_cells

MAX_CROSSED_FACTORS = 4
MAX_CELLS = 64
MIN_BLOCK_TRIALS = 8  # per participant, on average
MIN_SHARED_TRIAL_RATE = 0.5  # With fewer trials in conditions that all levels share, the comparisons use all trials.
MIN_BLOCK_SHARED_TRIAL_RATE = 0.9  # With fewer, the trial order is confounded with the conditions.


@dataclass(frozen=True)
class FactorialResult:
    """One set of scores and its results."""

    scores: Scores
    means: list[Result] = field(default_factory=list)
    effects: list[Result] = field(default_factory=list)  # of the factors and of the covariates
    follow_ups: list[Result] = field(default_factory=list)
    retest: list[RetestReliability] = field(default_factory=list)
    findings: list[Result] = field(default_factory=list)  # the effects that the report lists first

    @property
    def results(self) -> list[Result]:
        retest_results = [result for retest in self.retest for result in (retest.correlation, retest.icc)]
        return [*self.effects, *self.means, *self.follow_ups, *retest_results]

    @property
    def untested(self) -> list[Result]:
        """The effects that could not be estimated."""
        return [result for result in self.effects if pd.isna(result.estimate)]


def analyse_design(
    trials: pd.DataFrame, analysis_factors: AnalysisFactors, scorers: Scorers, conditions: Sequence[str] = ()
) -> tuple[list[FactorialResult], list[str]]:
    """Return the results for each set of scores from `score_design`, and its notes. The first scorer is primary."""
    score_sets, notes = score_design(trials, analysis_factors, scorers, conditions)
    return [_analyse_scores(scores, analysis_factors.randomized_ids) for scores in score_sets], notes


def score_design(
    trials: pd.DataFrame, analysis_factors: AnalysisFactors, scorers: Scorers, conditions: Sequence[str] = ()
) -> tuple[list[Scores], list[str]]:
    """Return the scores by the crossed factors, the scores by each other factor, and notes on what they omit.

    `conditions` are the task's factors, such as the angle.
    """
    factors, notes = find_factors(trials, analysis_factors)
    covariates = [name for name in analysis_factors.covariates if trials[name].notna().any()]
    if not factors and not covariates:
        return [], notes
    for factor in factors:
        if factor.ambiguous_ids:
            levels = to_levels(trials[factor.name]).mask(trials["participant"].isin(factor.ambiguous_ids))
            trials = trials.assign(**{factor.name: levels})
    between = [factor for factor in factors if not factor.within]
    factors = [_select_shared_levels(trials, factor, between, notes) for factor in factors]
    trials = _select_shared_conditions(trials, factors, conditions, notes)
    crossed_factors = _select_crossed(trials, factors, analysis_factors.factors, notes)
    score_sets = [compute_scores(trials, crossed_factors, covariates, scorers, conditions)]
    for factor in factors:
        if factor not in crossed_factors:
            score_sets.append(compute_scores(trials, [factor], [], scorers, conditions))
    notes += dict.fromkeys(note for scores in score_sets for note in scores.notes)
    return score_sets, notes


def analyse_blocks(trials: pd.DataFrame, scorers: Scorers, conditions: Sequence[str]) -> FactorialResult | None:
    """Return the change over a run: by block, or by halves if there is one block or the blocks are many or short.

    Return None if the order is confounded with `conditions`, as in a file that was sorted and then numbered.
    """
    if trials["participant"].nunique() < 2:
        return None
    factor = _find_block_factor(trials)
    if factor is None:
        positions = _compute_run_positions(trials)
        if positions.nunique() < 2:
            return None
        trials = trials.assign(half=_label_halves(trials, positions))
        factor = Factor("half", ("first", "second"), within=True, ordered=True)
    if _is_shared_condition(trials, [factor], conditions).mean() < MIN_BLOCK_SHARED_TRIAL_RATE:
        return None
    scores = compute_scores(trials, [factor], [], scorers, conditions)
    factorial_result = FactorialResult(scores)
    for measure in scores.values:
        factorial_result.means.extend(effects.estimate_means(scores, measure))
        factorial_result.effects.extend(effects.compute_factor_effects(scores, measure))
    return factorial_result


def _find_block_factor(trials: pd.DataFrame) -> Factor | None:
    """Return the factor of the blocks that most participants have, or None if those cannot be compared."""
    participant_count = trials["participant"].nunique()
    counts_by_block = trials.groupby("block")["participant"].nunique()
    blocks = counts_by_block.index[counts_by_block > participant_count / 2]
    if 2 <= len(blocks) <= MAX_LEVELS and len(trials) >= MIN_BLOCK_TRIALS * participant_count * len(blocks):
        return Factor("block", tuple(map(str, blocks)), within=True, ordered=True)
    return None


def _compute_run_positions(trials: pd.DataFrame) -> pd.Series[float]:
    """Return a number that increases over a run, even if the trial numbers restart in each block."""
    block = trials["block"].astype(float)
    trial = trials["trial"].astype(float)
    block_stride = trial.fillna(0).max() + 1
    return (block * block_stride).add(trial, fill_value=0)


def _label_halves(trials: pd.DataFrame, positions: pd.Series[float]) -> pd.Series[str]:
    """Return "first" or "second" for each trial, by the rank of its `positions` in its run."""
    runs = positions.groupby([trials[name] for name in ("participant", "run", "stratum")], dropna=False)
    is_second_half = runs.rank() > (runs.transform("count") + 1) / 2
    return is_second_half.map({False: "first", True: "second"}).where(positions.notna())


def _select_shared_levels(trials: pd.DataFrame, factor: Factor, between: list[Factor], notes: list[str]) -> Factor:
    """Drop the levels of a within-participant `factor` that some group lacks, such as a training session."""
    if not factor.within or not between:
        return factor
    columns = [*(group_factor.name for group_factor in between), factor.name]
    combinations = trials[columns].drop_duplicates().apply(to_levels)
    shared_levels = factor.levels
    for group in list_cells(between):
        if group_levels := set(combinations.loc[is_in_cell(combinations, group), factor.name]):
            shared_levels = tuple(level for level in shared_levels if level in group_levels)
    if not 2 <= len(shared_levels) < len(factor.levels):
        return factor
    omitted_levels = ", ".join(f"“{level}”" for level in factor.levels if level not in shared_levels)
    notes.append(f"Not every group has the {factor.name} {omitted_levels}, so it is omitted from the comparisons.")
    return replace(factor, levels=shared_levels)


def _select_shared_conditions(
    trials: pd.DataFrame, factors: list[Factor], conditions: Sequence[str], notes: list[str]
) -> pd.DataFrame:
    """Drop the `conditions` that some level lacks: a post-test with larger angles would seem slower for that alone."""
    is_shared = _is_shared_condition(trials, factors, conditions)
    if is_shared.all():
        return trials
    problem = f"The task's conditions are not the same at every level of {format_factor_names(factors)}"
    if is_shared.mean() < MIN_SHARED_TRIAL_RATE:
        notes.append(f"{problem}, and few or none are shared. A difference between those levels may be due to that.")
        return trials
    notes.append(f"{problem}, so the comparisons use those that all have: {is_shared.mean():.0%} of the trials.")
    return trials[is_shared]


def _is_shared_condition(trials: pd.DataFrame, factors: list[Factor], conditions: Sequence[str]) -> pd.Series[bool]:
    """Return True for each trial whose combination of `conditions` occurs at every level of every factor."""
    is_shared = pd.Series(True, trials.index)
    factor_names = {factor.name for factor in factors}
    columns = [name for name in conditions if name not in factor_names]
    if not columns or not factors:
        return is_shared
    condition_indices = trials.groupby(columns, dropna=False).ngroup()
    for factor in factors:
        levels = to_levels(trials[factor.name])
        level_counts = levels.where(levels.isin(factor.levels)).groupby(condition_indices).transform("nunique")
        is_shared &= level_counts == len(factor.levels)
    return is_shared


def _select_crossed(
    trials: pd.DataFrame, factors: list[Factor], priority: Sequence[str], notes: list[str]
) -> list[Factor]:
    """Return the `factors` that enter one ANOVA, preferring those whose names come first in `priority`."""
    crossed_factors: list[Factor] = []
    for factor in sorted(factors, key=lambda factor: priority.index(factor.name)):
        if not crossed_factors or _can_cross(trials, [*crossed_factors, factor]):
            crossed_factors.append(factor)
    if separate_factors := [factor for factor in factors if factor not in crossed_factors]:
        verb = "is" if len(separate_factors) == 1 else "are each"
        notes.append(
            f"Too few participants are in every combination of {format_factor_names(factors)}. So "
            f"{format_factor_names(separate_factors)} {verb} analysed alone, and may be confounded with the others."
        )
    return [factor for factor in factors if factor in crossed_factors]


def _can_cross(trials: pd.DataFrame, factors: Sequence[Factor]) -> bool:
    """Return True if every between-participant cell has two participants with every within-participant cell."""
    if len(factors) > MAX_CROSSED_FACTORS or len(list_cells(factors)) > MAX_CELLS:
        return False
    memberships = trials[["participant", *(factor.name for factor in factors)]].drop_duplicates()
    for factor in factors:
        memberships = memberships.assign(**{factor.name: to_levels(memberships[factor.name])})
        memberships = memberships[memberships[factor.name].isin(factor.levels)]
    within_cells = list_cells([factor for factor in factors if factor.within])
    groups = list_cells([factor for factor in factors if not factor.within])
    cell_counts = memberships.groupby("participant")["participant"].transform("size")
    completers = memberships[cell_counts == len(within_cells)].drop_duplicates("participant")
    return all(is_in_cell(completers, group).sum() > 1 for group in groups)


def _analyse_scores(scores: Scores, randomized_ids: Collection[str]) -> FactorialResult:
    """Run every test of `scores`. The baseline ANCOVA requires all participants to be in `randomized_ids`."""
    factorial_result = FactorialResult(scores)
    is_randomized = all(participant_id in randomized_ids for participant_id in scores.participants.index)
    for index, measure in enumerate(scores.values):
        factor_effects = effects.compute_factor_effects(scores, measure)
        baseline_effects = list(effects.compute_baseline_ancova(scores, measure)) if is_randomized else []
        covariate_effects = list(effects.compute_covariate_effects(scores, measure))
        correlations = list(effects.correlate_covariates(scores, measure))
        factorial_result.means.extend(effects.estimate_means(scores, measure))
        factorial_result.effects.extend([*factor_effects, *baseline_effects, *covariate_effects, *correlations])
        factorial_result.follow_ups.extend(effects.compute_follow_ups(scores, measure))
        factorial_result.retest.extend(effects.compute_retest_reliability(scores, measure))
        factorial_result.findings.extend(factor_effects[:1])
        if index == 0:
            main_effects = [result for result in factor_effects[1:] if len(result.terms) == 1]
            overall_correlations = [result for result in correlations if not result.levels]
            factorial_result.findings.extend(
                [*main_effects, *baseline_effects[:1], *covariate_effects[:1], *overall_correlations]
            )
    return factorial_result
