"""Sample size planning: the participants and trials that the report's two-sided paired or Welch's t test needs."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from ..core.confidence_intervals import compute_t_margin
from ..core.errors import UserError
from ..core.messages import format_option, join_words
from .cohorts import Cohort
from .design.factorial import score_design
from .design.factors import AnalysisFactors
from .design.scores import compute_scores
from .statistics.cells import Values
from .statistics.hypothesis_tests import compute_satterthwaite_df
from .statistics.measures import Measure
from .statistics.reliability import compute_slope_noise

MAX_GROUP_SIZE = 1_000_000
TRIAL_FACTORS = (0.5, 1, 2, 4)
MEDIAN_VARIANCE_RATIO = np.pi / 2  # of a median to a mean, for normal data
SAFEGUARD_CONFIDENCE = 0.8  # one-sided, for the lower confidence limit of the pilot's effect
WITHIN = "within"
GROUPS = "groups"
CHANGES = "group-by-session"
EFFECT_SIZE_COLUMNS = {WITHIN: "dz", GROUPS: "d", CHANGES: "d_of_change"}  # by design


@dataclass(frozen=True)
class PowerTarget:
    """The test to plan for. With two groups of one size, that of group × session is a t test of their changes."""

    design: str
    power: float
    alpha: float
    retest: float | None = None

    def __post_init__(self) -> None:
        if self.design not in EFFECT_SIZE_COLUMNS:
            designs = join_words(EFFECT_SIZE_COLUMNS, "or")
            raise UserError(f"{format_option('design')} must be {designs}, got {self.design!r}.")
        if self.retest is None:
            return
        if self.design != CHANGES:
            raise UserError(
                f"{format_option('retest')} requires {format_option('design', CHANGES)}, got {self.design!r}."
            )
        if not 0 <= self.retest < 1:
            raise UserError(f"{format_option('retest')} must be a correlation from 0 to below 1, got {self.retest:g}.")


@dataclass(frozen=True)
class Effect:
    """A mean effect, and the variance of a participant's score: true differences, plus trial noise at `trials`."""

    size: float
    true_variance: float
    noise_variance: float
    trials: int | None
    safeguard: float = np.nan  # the lower confidence limit of a pilot's `size`
    is_change: bool = False  # True if the variances are those of a change between sessions
    variance_fraction: float = 0.5  # One group's variance over the sum of both. The variances above are their means.

    def standardise(self, size: float, trial_factor: float) -> float:
        """Return the absolute `size` in SDs of a score that has `trial_factor` times as many trials."""
        return abs(size) / float(np.sqrt(self.true_variance + self.noise_variance / trial_factor))

    def to_change(self, retest: float | None) -> Effect:
        """Return the effect for the difference of two sessions whose scores correlate by `retest`.

        The sessions' covariance cancels in the difference, and the remaining variance doubles.
        """
        if retest is None:
            raise UserError(f"Pass the correlation of the two sessions' scores: {format_option('retest', 0.7)}")
        total_variance = self.true_variance + self.noise_variance
        covariance = retest * total_variance
        if covariance > self.true_variance + 1e-12:
            raise UserError(
                f"{format_option('retest')} cannot be above the reliability of one session, "
                f"{self.true_variance / total_variance:.2f}, got {retest:g}."
            )
        true_variance = 2 * max(self.true_variance - covariance, 0)
        return replace(self, true_variance=true_variance, noise_variance=2 * self.noise_variance, is_change=True)


@dataclass(frozen=True)
class _PilotSample:
    """The values that the planned test would compare, had it been run on the pilot."""

    values: Values  # one per participant
    groups: pd.Series[str]  # one per participant; a single level if the test has no groups
    sessions: list[pd.DataFrame]  # the included trials that `values` are computed from: two tables for a change
    uses_medians: bool = False


def _estimate_pilot_effect(cohort: Cohort, size: float | None, target: PowerTarget, sessions: Sequence[str]) -> Effect:
    """Return the variances of a pilot, with the effect `size` in the measure's unit, or the observed one if None."""
    measure = cohort.analysis.effect
    select_effect_trials = cohort.analysis.select_effect_trials
    if measure is None or select_effect_trials is None:
        raise UserError(
            f"The task {cohort.task.name} has no RT effect to plan for. Pass {format_option('effect_size')}."
        )
    sample = _select_pilot_sample(cohort, measure, target, sessions)
    summary = sample.values.groupby(sample.groups).agg(["mean", "var", "count"])
    participant_count = int(summary["count"].sum())
    is_usable = participant_count > 2 and summary["count"].min() > 1
    noise = 0.0
    if is_usable:
        noise = sum(compute_slope_noise(select_effect_trials(rows), "x").mean() for rows in sample.sessions)
    if not noise > 1e-12:
        raise UserError(
            f"The {cohort.task.name} pilot has {participant_count} usable participants. It needs three, and two in "
            "each group, with several correct trials in a condition. "
            f"Collect more, choose another {format_option('task')}, or pass {format_option('effect_size')}."
        )
    variances = summary["var"].nlargest(2)  # Of three or more groups, the pair that is hardest to distinguish.
    if sample.uses_medians:  # The ratio is too high for small cells of skewed RTs, so the observed variance caps it.
        noise = min(noise * MEDIAN_VARIANCE_RATIO, max(noise, variances.mean()))
    session_trials = cohort.trials[cohort.trials["session"].isin(sample.sessions[0]["session"].unique())]
    effect = Effect(
        size or np.nan,
        true_variance=max(variances.mean() - noise, 0),
        noise_variance=noise,
        trials=round(session_trials.groupby("participant").size().median()),
        is_change=len(sample.sessions) == 2,
        variance_fraction=variances.iloc[0] / variances.sum() if len(variances) == 2 else 0.5,
    )
    if size is not None:
        return effect
    if target.design != WITHIN and (len(summary) != 2 or (target.design == CHANGES and not effect.is_change)):
        raise UserError(f"Pass the difference between the groups to plan for, with {format_option('effect')}.")
    return _add_observed_size(effect, summary)


def _select_pilot_sample(
    cohort: Cohort, measure: Measure, target: PowerTarget, session_order: Sequence[str]
) -> _PilotSample:
    """Return the sample for `target.design`. With groups, it is the first session, or the change to the last."""
    scorer = cohort.analysis.scores[measure]
    if target.design == WITHIN or cohort.included.empty:
        values = scorer(cohort.included) if len(cohort.included) else pd.Series(dtype=float)
        return _PilotSample(values, pd.Series("", values.index), [cohort.included])
    trials = cohort.design_trials
    analysis_factors = AnalysisFactors(("group", "session"), orders={"session": session_order})
    score_sets, _ = score_design(trials, analysis_factors, {measure: scorer}, cohort.analysis.design)
    scores = score_sets[0] if score_sets else compute_scores(trials, [], [], {measure: scorer}, cohort.analysis.design)
    groups = scores.participants.get("group", pd.Series("", scores.participants.index))
    scored_measure = next((candidate for candidate in scores.values if candidate.name == measure.name), None)
    if scored_measure is None:
        return _PilotSample(pd.Series(np.nan, groups.index), groups, [cohort.included])
    uses_medians = bool(scored_measure.estimator)
    if not scores.within:
        return _PilotSample(scores.average_cell(scored_measure, {}), groups, [cohort.included], uses_medians)
    first, *_, last = scores.within[0].levels
    values = scores.average_cell(scored_measure, {"session": first})
    levels = [first]
    if target.design == CHANGES and target.retest is None:
        values = scores.average_cell(scored_measure, {"session": last}) - values
        levels.append(last)
    sessions = [cohort.included[cohort.included["session"] == level] for level in levels]
    return _PilotSample(values, groups, sessions, uses_medians)


def _add_observed_size(effect: Effect, summary: pd.DataFrame) -> Effect:
    """Add the pilot's effect and its safeguard. `summary` has the `mean`, `var` and `count` of one or two groups."""
    means = summary["mean"]
    size = means.iloc[0] if len(means) == 1 else abs(means.iloc[1] - means.iloc[0])
    squared_errors = summary["var"] / summary["count"]
    satterthwaite_df = compute_satterthwaite_df(squared_errors, summary["count"] - 1)
    lower_limit = abs(size) - compute_t_margin(
        squared_errors.sum() ** 0.5, satterthwaite_df, 2 * SAFEGUARD_CONFIDENCE - 1
    )
    return replace(effect, size=size, safeguard=lower_limit if lower_limit > 0 else np.nan)


def plan_from_pilot(
    cohorts: Sequence[Cohort], task: str | None, size: float | None, target: PowerTarget, sessions: Sequence[str]
) -> pd.DataFrame:
    """Return the plan for `task` of a pilot, or if it is None, for each task that has an RT effect."""
    candidates = [cohort for cohort in cohorts if task in (None, cohort.task.name)]
    candidates = [cohort for cohort in candidates if cohort.analysis.select_effect_trials] or candidates
    requires_one_task = size is not None or target.design != WITHIN
    if not candidates or (requires_one_task and len(candidates) > 1):
        tasks = ", ".join(cohort.task.name for cohort in cohorts) or "none"
        raise UserError(f"Choose a task with {format_option('task')}. Those with human test trials are: {tasks}.")
    plans = [plan_sample_size(_estimate_pilot_effect(cohort, size, target, sessions), target) for cohort in candidates]
    keys = [(cohort.task.name, cohort.analysis.effect and cohort.analysis.effect.name) for cohort in candidates]
    table = pd.concat(plans, keys=keys, names=["task", "measure"])
    return table.reset_index(["task", "measure"]).reset_index(drop=True)


def plan_sample_size(effect: Effect, target: PowerTarget) -> pd.DataFrame:
    """Return one row per trial count: the expected standardised effect, and the total sample size that it needs."""
    if target.design == CHANGES and not effect.is_change:
        effect = effect.to_change(target.retest)
    trial_factors = TRIAL_FACTORS if effect.noise_variance else (1,)
    table = pd.DataFrame([_plan_trial_count(effect, trial_factor, target) for trial_factor in trial_factors])
    table = table.astype(dict.fromkeys(["trials", "people", "people_per_group", "people_safeguard"], "Int64"))
    return table.drop(columns="people_per_group") if target.design == WITHIN else table


def _plan_trial_count(effect: Effect, trial_factor: float, target: PowerTarget) -> dict[str, float | None]:
    """Return the plan's row for `trial_factor` times `effect.trials`."""
    group_count = 1 if target.design == WITHIN else 2
    size = effect.standardise(effect.size, trial_factor)
    safeguard_size = effect.standardise(effect.safeguard, trial_factor)
    group_size = _find_group_size(size, effect.variance_fraction, target)
    safeguard_group_size = _find_group_size(safeguard_size, effect.variance_fraction, target)
    return {
        "effect": effect.size,
        "trials": effect.trials and round(effect.trials * trial_factor),
        EFFECT_SIZE_COLUMNS[target.design]: size,
        "people": group_size and group_size * group_count,
        "people_per_group": group_size,
        "power": _compute_power(size, group_size, effect.variance_fraction, target) if group_size else np.nan,
        "people_safeguard": safeguard_group_size and safeguard_group_size * group_count,
    }


def _compute_power(size: float, group_size: int, variance_fraction: float, target: PowerTarget) -> float:
    """Return the power in both tails of the noncentral t, as R's `power.t.test(strict = TRUE)`.

    Two groups of `group_size` have Satterthwaite's degrees of freedom, which pingouin's `power_ttest` lacks.
    """
    df = group_size - 1.0
    noncentrality = size * group_size**0.5
    if target.design != WITHIN:
        df /= variance_fraction**2 + (1 - variance_fraction) ** 2
        noncentrality /= 2**0.5
    critical_t = stats.t.isf(target.alpha / 2, df)
    return float(stats.nct.sf(critical_t, df, [noncentrality, -noncentrality]).sum())


def _find_group_size(size: float, variance_fraction: float, target: PowerTarget) -> int | None:
    """Return the smallest group size that reaches `target.power`, or None if none under `MAX_GROUP_SIZE` does."""
    if not size > 0:
        return None

    def has_enough_power(group_size: int) -> bool:
        return _compute_power(size, group_size, variance_fraction, target) >= target.power

    group_size = bisect_left(range(MAX_GROUP_SIZE), True, lo=2, key=has_enough_power)
    return group_size if group_size < MAX_GROUP_SIZE else None
