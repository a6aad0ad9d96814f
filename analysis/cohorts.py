"""The partition of a study's observers into cohorts that are never pooled, and each cohort's results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan, nan

import pandas as pd

from ..core.errors import UserError
from ..core.task import Task
from ..participants.exclusion_rules import Exclusions
from ..participants.metadata.dataset import PLANNED_TRIALS_COLUMN
from ..participants.response_table import DESIGN_FACTORS, HUMAN_SOURCE, MODEL_COLUMNS, PINNED_COLUMNS
from .design.factorial import FactorialResult, analyse_blocks, analyse_design
from .design.factors import AnalysisFactors
from .exclusions import DECLINED, PARTICIPANT_RULES, PRACTICE, find_exclusions
from .statistics.agreement import Comparison, compare_with_humans
from .statistics.cells import compute_pooled_means, list_observers, prepare_trials
from .statistics.results import ALL, Result, find_result
from .tasks import generic
from .tasks.specification import AnalysisSpec, compare_accuracy_with_chance, compute_model_accuracy

OBSERVER_ORDER = ("human", "simulated", "model", "robot")
OBSERVERS_WITH_RTS = ("human", "simulated")
UNFILTERED = "no exclusions"
NO_FACTORS = AnalysisFactors()
KEY_COLUMNS = ("task", "observer", "source")  # the columns of `Cohort.key`
ANALYSED_COLUMNS = (
    *("participant", "group", "session", "variant", "form", "run", "bank", "pilot", "block", "trial", "trial_id"),
    *("answer", "response", "outcome", "correct", "rt", "dropped_frames", "shown_again", "display_lag"),
)


@dataclass
class Cohort:
    """The trials and results of one task for the humans, one model, one model's simulated observers, or the robot."""

    task: Task
    analysis: AnalysisSpec
    observer: str
    source: str
    rules: Exclusions
    factors: list[str]  # those that the trials record, of group, session, variant and the custom factors
    trials: pd.DataFrame  # prepared test trials; `excluded` names the rule that excludes each, or is ""
    included: pd.DataFrame
    headline: list[Result] = field(default_factory=list)
    details: list[Result] = field(default_factory=list)
    factorial_results: list[FactorialResult] = field(default_factory=list)  # by the study's factors and covariates
    blocks: FactorialResult | None = None
    notes: list[str] = field(default_factory=list)  # on what `factorial_results` omit
    unfiltered: list[Result] = field(default_factory=list)  # the findings without exclusions, if any trial was excluded
    comparison: Comparison | None = None  # of a model with the humans

    @property
    def key(self) -> tuple[str, str, str]:
        return self.task.name, self.observer, self.source

    @property
    def has_rts(self) -> bool:
        return self.observer in OBSERVERS_WITH_RTS

    @property
    def design_trials(self) -> pd.DataFrame:
        """The included trials, and as timeouts those that `max_rt` excluded: it censors RTs as a deadline does."""
        is_included_observer = self.trials["participant"].isin(list_observers(self.included))
        is_lapse = (self.trials["excluded"] == "max_rt") & is_included_observer
        if not is_lapse.any():
            return self.included
        trials = self.trials.assign(
            timed_out=self.trials["timed_out"] | is_lapse,
            correct=self.trials["correct"] & ~is_lapse,
            ms=self.trials["ms"].mask(is_lapse),
            response=self.trials["response"].mask(is_lapse),
        )
        return _select_trials(trials, is_lapse | (trials["excluded"] == ""))

    @property
    def agreement(self) -> list[Result]:
        return self.comparison.results if self.comparison else []

    @property
    def results(self) -> list[Result]:
        """All results, in the order of `results.csv`."""
        results = [*self.headline, *self.details]
        for factorial_result in self.factorial_results:
            results += factorial_result.results
        if self.blocks:
            results += self.blocks.results
        return [*results, *self.agreement, *self.unfiltered]

    def list_unfiltered_pairs(self) -> list[tuple[Result, Result]]:
        """Return each finding that was repeated without exclusions, paired with that repetition."""
        pairs = []
        for finding in self.findings:
            if unfiltered := find_result(self.unfiltered, finding.measure, _format_unfiltered_subset(finding.subset)):
                pairs.append((finding, unfiltered))
        return pairs

    @property
    def overturned(self) -> list[Result]:
        """The results without exclusions whose verdict differs from that of the finding."""
        pairs = self.list_unfiltered_pairs()
        return [unfiltered for finding, unfiltered in pairs if finding.has_different_verdict(unfiltered)]

    @property
    def findings(self) -> list[Result]:
        """The results that open the report, starting with the effects of the study's design."""
        return [*list_design_findings(self.factorial_results), *self.headline, *filter(_is_finding, self.details)]


def _format_unfiltered_subset(subset: str) -> str:
    return UNFILTERED if subset == ALL else f"{subset}, {UNFILTERED}"


def list_design_findings(factorial_results: list[FactorialResult]) -> list[Result]:
    return [finding for factorial_result in factorial_results for finding in factorial_result.findings]


def _is_finding(result: Result) -> bool:
    """Return True for an estimate of a key measure over all trials, or over all trials of a variant."""
    is_overall = not result.lead or bool(result.variant)
    return result.measure.is_key and is_overall and not isnan(result.estimate)


def build_cohorts(
    responses: pd.DataFrame,
    tasks: Mapping[str, Task],
    rules: Exclusions,
    factors: Sequence[str] = (),
    extra_columns: Sequence[str] = (),
) -> list[Cohort]:
    """Split the test trials by task, kind of observer and source, and apply `rules`. Humans come first in each task.

    `factors` subdivide the cells of the design. `extra_columns` are passed through to the factorial analysis.
    """
    if unknown_tasks := sorted(set(responses["task"].dropna().unique()) - set(tasks)):
        raise UserError(
            f"The study has trials of the task {unknown_tasks[0]}, which study.toml does not list. Add it to tasks."
        )
    is_test = ~responses["practice"].fillna(False)
    sources = responses["source"].fillna(responses["observer"]).mask(responses["observer"] == "human", HUMAN_SOURCE)
    keys = responses[["observer"]].assign(task=responses["task"].where(is_test), source=sources)
    cohorts = []
    for (task_name, observer, source), positions in keys.groupby(list(KEY_COLUMNS)).indices.items():
        task = tasks[task_name]
        task_columns = [name for name, column in {**MODEL_COLUMNS, **task.columns}.items() if column.analysed]
        rows = responses[list(dict.fromkeys([*ANALYSED_COLUMNS, *task_columns, *factors, *extra_columns]))].take(
            positions
        )
        rows[PLANNED_TRIALS_COLUMN] = responses.get(PLANNED_TRIALS_COLUMN, nan)
        cohorts.append(_build_cohort(rows, task, observer, source, rules.resolve_for_task(task), factors))
    task_order = list(tasks)
    return sorted(
        cohorts,
        key=lambda cohort: (task_order.index(cohort.task.name), OBSERVER_ORDER.index(cohort.observer), cohort.source),
    )


def _build_cohort(
    rows: pd.DataFrame, task: Task, observer: str, source: str, rules: Exclusions, factors: Sequence[str]
) -> Cohort:
    make_analysis = task.analysis or generic.make_analysis
    analysis: AnalysisSpec = make_analysis(task)
    recorded_factors = [name for name in dict.fromkeys([*DESIGN_FACTORS, *factors]) if rows[name].notna().any()]
    trials = prepare_trials(rows, task, [name for name in recorded_factors if name != "group"])
    trials["excluded"] = find_exclusions(trials, rules, analysis.conditions) if observer in OBSERVERS_WITH_RTS else ""
    trials["excluded"] = trials["excluded"].mask(trials["declined"].notna(), DECLINED)
    included = _select_trials(trials, trials["excluded"] == "")
    return Cohort(task, analysis, observer, source, rules, recorded_factors, trials, included)


def _select_trials(trials: pd.DataFrame, is_selected: pd.Series[bool]) -> pd.DataFrame:
    """Return the selected `trials`, and drop the observers who have none from the `participant` categories."""
    selection = trials[is_selected]
    return selection.assign(participant=selection["participant"].cat.remove_unused_categories())


def analyse_cohort(
    cohort: Cohort,
    cohorts: list[Cohort],
    equivalence_bound: float | None,
    analysis_factors: AnalysisFactors = NO_FACTORS,
) -> None:
    """Store the results in `cohort`. A model is compared with the humans in `cohorts`.

    `equivalence_bound` is the equivalence bound for a difference in slope, in ms/deg.
    """
    if cohort.has_rts:
        _analyse_participants(cohort, equivalence_bound, analysis_factors)
        return
    cohort.headline = [compute_model_accuracy(cohort.trials)]
    if cohort.observer == "model":
        _analyse_model(cohort, cohorts)


def _analyse_participants(cohort: Cohort, equivalence_bound: float | None, analysis_factors: AnalysisFactors) -> None:
    """Store the results of human or simulated participants in `cohort`."""
    analysis = cohort.analysis
    trials = cohort.trials
    included = cohort.included
    has_low_accuracy = trials["excluded"] == "min_accuracy"
    unselected = None
    if has_low_accuracy.any():
        unselected = _select_trials(trials, has_low_accuracy | (trials["excluded"] == ""))
    cohort.headline = [
        *analysis.compute_headline(included),
        *compare_accuracy_with_chance(cohort.task, included, unselected),
    ]
    cohort.details = analysis.compute_details(included, equivalence_bound) if len(included) else []
    design_trials = cohort.design_trials
    cohort.factorial_results, cohort.notes = analyse_design(
        design_trials, analysis_factors, analysis.select_headline_scores(), analysis.design
    )
    if cohort.observer == "human" and "block" not in analysis_factors.factors:
        cohort.blocks = analyse_blocks(design_trials, analysis.select_headline_scores(1), analysis.design)
    if len(included) < len(trials):
        cohort.unfiltered = _compute_unfiltered_findings(cohort, analysis_factors)


def _compute_unfiltered_findings(cohort: Cohort, analysis_factors: AnalysisFactors) -> list[Result]:
    """Return the findings on all of the cohort's trials, including the excluded ones."""
    analysis = cohort.analysis
    trials = cohort.trials
    factorial_results, _ = analyse_design(trials, analysis_factors, analysis.select_headline_scores(), analysis.design)
    findings = [
        *analysis.compute_headline(trials),
        *compare_accuracy_with_chance(cohort.task, trials),
        *filter(_is_finding, analysis.compute_key_details(trials)),
        *list_design_findings(factorial_results),
    ]
    return [replace(result, subset=_format_unfiltered_subset(result.subset), is_unfiltered=True) for result in findings]


def _analyse_model(cohort: Cohort, cohorts: list[Cohort]) -> None:
    """Store a model's detailed results in `cohort`, and its comparison with the humans in `cohorts`."""
    analysis = cohort.analysis
    if cohort.trials["variant"].nunique() > 1:
        cohort.details = _analyse_variants(cohort.trials, analysis)
    else:
        cohort.details = analysis.analyse_model(cohort.included)
    humans = next((other for other in cohorts if other.task == cohort.task and other.observer == "human"), None)
    if humans:
        cohort.comparison = compare_with_humans(
            humans.included, cohort.included, analysis.efforts, analysis.conditions, analysis.design, analysis.judgement
        )


def _analyse_variants(trials: pd.DataFrame, analysis: AnalysisSpec) -> list[Result]:
    """Return a model's results for each variant. The variants share their items, which pooling would count twice."""
    results = []
    for variant, variant_trials in trials.groupby("variant"):
        scored_trials = variant_trials[variant_trials["declined"].isna()]
        for result in [compute_model_accuracy(variant_trials), *analysis.analyse_model(scored_trials)]:
            subset = f"variant={variant}" if result.subset == ALL else f"variant={variant},{result.subset}"
            prefix = f"{result.lead}, for" if result.lead else "For"
            lead = f"{prefix} the variant “{variant}”"
            measure = replace(result.measure, is_key=result.measure.is_key and not result.lead)
            results.append(replace(result, measure=measure, subset=subset, variant=variant, lead=lead))
    return results


def mark_exclusions(responses: pd.DataFrame, cohorts: list[Cohort]) -> pd.DataFrame:
    """Return `responses` with the column `excluded`: "practice", "declined", the name of a rule, or ""."""
    reasons = pd.concat([pd.Series(dtype="str"), *(cohort.trials["excluded"] for cohort in cohorts)])
    responses = responses.drop(columns=PLANNED_TRIALS_COLUMN, errors="ignore")
    return responses.assign(excluded=reasons.reindex(responses.index, fill_value=PRACTICE))


def build_trials_table(responses: pd.DataFrame, cohorts: list[Cohort], tasks: Mapping[str, Task]) -> pd.DataFrame:
    """Return `responses` with `excluded`. Empty columns are dropped, except those that a script may rely on."""
    required_columns = set(PINNED_COLUMNS)
    for task in tasks.values():
        required_columns.update(name for name, column in task.columns.items() if column.imported != "never")
    columns = [name for name in responses if name in required_columns or responses[name].notna().any()]
    return mark_exclusions(responses[columns], cohorts)


def build_observers_table(cohorts: list[Cohort]) -> pd.DataFrame:
    """Return one row per observer and task. The columns from `accuracy` on are computed from the included trials."""
    return pd.concat(map(_summarise_observers, cohorts), ignore_index=True)


def _summarise_observers(cohort: Cohort) -> pd.DataFrame:
    trials = cohort.trials
    participant_ids = trials["participant"]
    reasons = trials["excluded"]
    participant_reasons = reasons.where(reasons.isin(PARTICIPANT_RULES)).groupby(participant_ids).last()
    table = pd.DataFrame(_get_key_columns(cohort), participant_reasons.index)
    table["trials"] = trials.groupby(participant_ids).size()
    table["trials_kept"] = (reasons == "").groupby(participant_ids).sum()
    table["excluded"] = participant_reasons.where(table["trials_kept"] == 0)
    table["accuracy_all_trials"] = compute_pooled_means(trials, "correct")
    table["median_rt_all_trials"] = trials["rt"].groupby(participant_ids).median()
    table["accuracy"] = compute_pooled_means(cohort.included, "correct")
    table["mean_rt_ms"] = compute_pooled_means(cohort.included, "ms")
    if cohort.has_rts:
        for measure, scorer in cohort.analysis.scores.items():
            table[measure.name] = scorer(cohort.included)
    return table.reset_index().astype({"participant": "str"})


def build_scores_table(cohorts: list[Cohort]) -> pd.DataFrame:
    """Return one row per observer and within-participant cell, with the groups, covariates and scores."""
    tables = {}
    for cohort in cohorts:
        if cell_tables := [table for result in cohort.factorial_results for table in result.scores.to_rows()]:
            tables[cohort.key] = pd.concat(cell_tables).sort_index(kind="stable")
    if not tables:
        return pd.DataFrame(columns=[*KEY_COLUMNS, "participant"])
    return pd.concat(tables, names=list(KEY_COLUMNS)).reset_index()


def build_results_table(cohorts: list[Cohort]) -> pd.DataFrame:
    """Return one row per result: the contents of `results.csv`."""
    first_columns = [*KEY_COLUMNS, "subset", "measure", "estimate", "ci_low", "ci_high", "p", "n"]
    table = pd.DataFrame(_get_key_columns(cohort) | result.to_row() for cohort in cohorts for result in cohort.results)
    return table.reindex(columns=list(dict.fromkeys([*first_columns, *table.columns])))


def _get_key_columns(cohort: Cohort) -> dict[str, object]:
    return dict(zip(KEY_COLUMNS, cohort.key, strict=True))
