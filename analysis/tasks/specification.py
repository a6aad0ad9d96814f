"""The specification of a task's analysis, and the results that all tasks share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import pandas as pd

from ...core.messages import format_count
from ...core.task import Task
from ..statistics import measures
from ..statistics.agreement import Judgement
from ..statistics.cells import (
    MEDIAN,
    Values,
    compute_cell_means,
    compute_means,
    compute_pooled_means,
    compute_timeout_rate,
    stratify,
)
from ..statistics.hypothesis_tests import (
    compute_correlation,
    estimate_cell_means,
    estimate_mean,
    estimate_proportion,
    run_t_test,
)
from ..statistics.measures import Measure
from ..statistics.results import ALL, Result, assign_levels

if TYPE_CHECKING:
    from ..design.factors import Factor
    from ..report.figures.panels import CaptionedFigure

type Trials = pd.DataFrame  # the trials of one cohort, from `prepare_trials`
type Scorers = Mapping[Measure, Callable[[Trials], Values]]
UNSELECTED = "before min_accuracy"


@dataclass(frozen=True)
class PublishedStudy:
    """The results of a published study of humans, which the report tabulates beside the lab's."""

    citation: str
    provenance: str  # the apparatus, and how the values were obtained
    results: tuple[Result, ...]


@dataclass(frozen=True)
class Overview:
    """What the task's first figure plots for each kind of observer."""

    select_trials: Callable[[Trials], Trials]  # returns stratified trials with a column `x`
    x_label: str
    trials_label: str = "All trials"
    rate_column: str = "correct"  # plotted as a percentage, beside RT
    rate_label: str = "Correct (%)"


@dataclass(frozen=True)
class TaskFigures:
    """The functions that draw a task's figures. Each takes the cohort's trials first, and a title."""

    by_suffix: Mapping[str, Callable[[Trials, str], CaptionedFigure]]  # by the suffix of the file's stem
    draw_model: Callable[[Trials, str, Mapping[str, str]], CaptionedFigure] | None = None  # also takes `efforts`
    # Also takes the study's between-participant and within-participant factors.
    draw_cells: Callable[[Trials, list[Factor], list[Factor], str], CaptionedFigure] | None = None


@dataclass(frozen=True)
class AnalysisSpec:
    """Everything about the analysis that differs between tasks."""

    conditions: tuple[str, ...]  # the columns by which means are tabulated
    design: tuple[str, ...]  # the columns that the design fixes for an item
    compute_headline: Callable[[Trials], list[Result]]  # for observers with RTs; accuracy is appended
    compute_details: Callable[[Trials, float | None], list[Result]]  # likewise; also takes the equivalence bound
    analyse_model: Callable[[Trials], list[Result]]  # a model's results other than its accuracy
    load_figures: Callable[[], TaskFigures]  # imports matplotlib, which only `report` needs
    overview: Overview
    compute_key_details: Callable[[Trials], list[Result]] = lambda trials: []  # the details that are also findings
    efforts: Mapping[str, str] = field(default_factory=dict)  # labels of a model's columns that may predict RT
    judgement: Judgement | None = None  # set if models are also compared with participants' responses
    scores: Scorers = field(default_factory=dict)  # each observer's scores, for the factorial analysis
    select_effect_trials: Callable[[Trials], Trials] | None = None  # the first score is their slope of `ms` over `x`
    describe_conditions: Callable[[Trials], str] = lambda trials: ""  # for the Methods
    # Takes the trials, and whether all come from rendered banks. Returns the studies with comparable stimuli.
    select_published: Callable[[Trials, bool], tuple[PublishedStudy, ...]] = lambda trials, is_rendered: ()

    @property
    def effect(self) -> Measure | None:
        """The task's primary measure."""
        return next(iter(self.scores)) if self.select_effect_trials else None

    def select_headline_scores(self, max_count: int | None = None) -> Scorers:
        """Return at most `max_count` of `scores`, then mean RT if that is fewer than two, then accuracy."""
        scorers = dict(islice(self.scores.items(), max_count))
        if len(scorers) < 2:
            scorers[measures.MEAN_RT] = partial(self._compute_stratified_means, "ms")
        scorers[measures.ACCURACY] = partial(self._compute_stratified_means, "correct")
        return scorers

    def _compute_stratified_means(self, column: str, trials: Trials) -> Values:
        return compute_means(stratify(trials, *self.design), column)


def compare_accuracy_with_chance(task: Task, trials: Trials, unselected: Trials | None = None) -> list[Result]:
    """Return the mean accuracy of `trials`, tested against chance.

    `unselected` also holds the trials that `min_accuracy` excluded. A test after that selection could not fail, so
    the mean of `trials` then has no test, and a second result has the mean and the test of `unselected`.
    """
    if unselected is None:
        return [_test_accuracy(task, trials)]
    selected_mean = estimate_mean(measures.ACCURACY, compute_pooled_means(trials, "correct"))
    return [
        replace(selected_mean, null=task.chance_level),
        replace(_test_accuracy(task, unselected), subset=UNSELECTED, lead="Before the exclusions for low accuracy"),
    ]


def _test_accuracy(task: Task, trials: Trials) -> Result:
    accuracies = compute_pooled_means(trials, "correct")
    mean = estimate_mean(measures.ACCURACY, accuracies)
    if not mean.n:
        return replace(mean, null=task.chance_level)
    chance_levels = _compute_chance_levels(task, trials)
    test = run_t_test(measures.ACCURACY, accuracies - chance_levels)
    return replace(test, estimate=mean.estimate, ci_low=mean.ci_low, ci_high=mean.ci_high, null=chance_levels.mean())


def _compute_chance_levels(task: Task, trials: Trials) -> Values:
    """Return each observer's expected accuracy if the correct answers were permuted over `trials`.

    That equals `task.chance_level` if the answers are equally frequent and every trial has a response.
    """

    def compute_rate(is_match: pd.Series[bool]) -> Values:
        return compute_pooled_means(trials.assign(is_match=is_match), "is_match")

    has_response = trials["outcome"].fillna("answered") == "answered"
    nominal_levels = task.chance_level * compute_rate(has_response)
    is_unlabelled = trials["answer"].isna() | (has_response & trials["response"].isna())
    if task.chance is not None or is_unlabelled.any():
        return nominal_levels
    chance_levels = 0 * nominal_levels
    for level in task.answers:
        chance_levels += compute_rate(trials["answer"] == level) * compute_rate(trials["response"] == level)
    return chance_levels


def compute_model_accuracy(trials: Trials, subset: str = ALL) -> Result:
    """Return a model's accuracy over the trials that it did not decline."""
    result = _estimate_accuracy(trials[trials["declined"].isna()], subset)
    reason_counts = trials["declined"].value_counts()
    if reason_counts.empty:
        return result
    reasons = "; ".join(f"{count:,}: {reason}" for reason, count in reason_counts.items())
    return result.add_note(
        f"It declined {reason_counts.sum():,} of {format_count(len(trials), 'trial')} ({reasons}), which are excluded."
    )


def _estimate_accuracy(trials: Trials, subset: str) -> Result:
    """Return the proportion correct, in which an undecided trial is an error."""
    is_undecided = trials["outcome"] == "undecided"
    if is_undecided.all():
        note = f"All {format_count(len(trials), 'trial')} were undecided."
        return Result(measures.ACCURACY, subset, n=len(trials), n_of="trials", note=note)
    result = estimate_proportion(measures.ACCURACY, trials["correct"], subset)
    if not is_undecided.any():
        return result
    return result.add_note(
        f"Of these trials, {is_undecided.sum():,} were undecided, and count as errors; "
        f"of the others, {trials.loc[~is_undecided, 'correct'].mean():.2%} were correct."
    )


def compute_cell_accuracies(trials: Trials, conditions: tuple[str, ...]) -> list[Result]:
    """Return a model's accuracy in each combination of the levels of `conditions`."""
    if not conditions:
        return []
    return [
        assign_levels(estimate_proportion(measures.CELL_ACCURACY, is_correct), levels)
        for levels, is_correct in trials.groupby(list(conditions))["correct"]
    ]


def correlate_speed_and_accuracy(trials: Trials, design: tuple[str, ...]) -> Result:
    """Correlate observers' mean RT with their accuracy, weighting the cells of `design` equally."""
    stratified = stratify(trials, *design)
    mean_rts = compute_means(stratified, "ms")
    accuracies = compute_means(stratified, "correct")
    return compute_correlation(measures.SPEED_ACCURACY, mean_rts, accuracies, "observers")


def list_recorded_columns(trials: Trials, columns: tuple[str, ...]) -> list[str]:
    """Return those of `columns` that have a value in `trials`."""
    return [column for column in columns if trials[column].notna().any()]


def compute_condition_means(trials: Trials, conditions: tuple[str, ...], design: tuple[str, ...]) -> list[Result]:
    """Return RT and accuracy in each cell of the recorded `conditions`, or over all trials if none is recorded."""
    recorded = list_recorded_columns(trials, conditions)
    stratified = stratify(trials, *design)
    columns = {measures.MEAN_RT: "ms", measures.CELL_ACCURACY: "correct"}
    if not recorded:
        return [estimate_mean(measure, compute_means(stratified, column)) for measure, column in columns.items()]
    results = []
    for measure, column in columns.items():
        cell_means = compute_cell_means(stratified, column, recorded)
        trial_counts = trials.groupby(recorded)[column].count()
        for levels, result in zip(cell_means, estimate_cell_means(measure, cell_means), strict=True):
            results.append(replace(result, trials=trial_counts[levels] / result.n))
    return results


def add_median_result(
    trials: Trials, result: Result, median_measure: Measure, compute_effects: Callable[[str], Values]
) -> dict[str, Result]:
    """Return `result`, a test on mean RTs, and the same test on cell medians if time-outs censor `trials`.

    The keys are the RT columns, `"ms"` and `MEDIAN`. `compute_effects` takes such a column.
    """
    timeout_rate = compute_timeout_rate(trials)
    if not timeout_rate or not result.n:
        return {"ms": result}
    note = f"Time-outs cut off the slowest {timeout_rate:.0%} of the trials, which shrinks any effect on mean RT."
    return {"ms": result.add_note(note), MEDIAN: run_t_test(median_measure, compute_effects(MEDIAN))}
