"""The report's tables of results and exclusions, as rows of text."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ...core.messages import capitalise_first, format_label, join_truncated, lowercase_first
from ..cohorts import Cohort
from ..exclusions import PARTICIPANT_RULES, list_applied_rules
from ..statistics import measures
from ..statistics.agreement import has_unknown_pose
from ..statistics.results import Result, find_result
from ..tasks.specification import PublishedStudy
from . import apa

CONDITION_HEADERS = {
    measures.MEAN_RT: "RT (ms)",
    measures.CELL_ACCURACY: "Accuracy",
    measures.MEAN_ACTIONS: "Actions",
    measures.MEAN_ROTATION: "Rotation (°)",
    measures.SHARED_MODEL: "Model's accuracy",
    measures.SHARED_HUMAN: "Participants' accuracy",
}
MEANS_NOTE = "M (SD) [95% confidence interval]."
OBSERVER_MEANS_NOTE = (
    "Each mean is over the observers with a value in that condition, so a test that needs every condition "
    "can have a smaller N. Trials are the mean per observer."
)
CEILING_NOTE = (
    "The ceiling for κ is the mean κ of two participants. That for a correlation is the square root of the "
    "reliability of participants' item means. N counts participants for κ, and items for a correlation."
)
# By measure of agreement: the template of its row's label, and the measure of its ceiling.
AGREEMENT_ROWS = {
    measures.KAPPA: ("Error consistency, κ", measures.KAPPA_HUMAN),
    measures.ITEM_R: ("Item RT against {}, r", measures.ITEM_CEILING),
    measures.PARTIAL_R: ("Item RT against {}, design partialled out, r", measures.PARTIAL_CEILING),
    measures.CHOICE_R: ("Participants' responses against {}, r", measures.CHOICE_CEILING),
    measures.PARTIAL_CHOICE_R: (
        "Participants' responses against {}, design partialled out, r",
        measures.PARTIAL_CHOICE_CEILING,
    ),
}


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]  # The page omits a table with no rows.
    note: str = ""


def format_brief(result: Result | None, include_n: bool = True) -> str:
    """Return the estimate and the interval of `result`, and N if `include_n`; or a dash if it has no estimate."""
    if result is None or pd.isna(result.estimate):
        return "–"
    text = f"{apa.format_estimate(result)} {apa.format_interval(result)}".strip()
    return f"{text}, N\u00a0=\u00a0{result.n:,}" if include_n else text


def format_mean_and_sd(result: Result | None) -> str:
    """Return `result` as M (SD) [interval], or a dash if it has no estimate."""
    if result is None or pd.isna(result.estimate):
        return "–"
    sd = f"({apa.format_value(result, result.sd)})" if pd.notna(result.sd) else ""
    return " ".join(filter(None, [apa.format_value(result, result.estimate), sd, apa.format_interval(result)]))


def format_participant_counts(counts: pd.Series[int]) -> str:
    """Return the first participant ids of `counts`, each with its count in parentheses."""
    return join_truncated(f"{participant_id} ({count})" for participant_id, count in counts.items())


def tabulate_conditions(caption: str, cohort: Cohort, results: list[Result]) -> Table:
    """Return a row for each condition that has an accuracy among `results`, and a column for each measure."""
    cells = {(result.measure, result.subset): result for result in results if result.measure in CONDITION_HEADERS}
    accuracies = {result.subset: result for result in cells.values() if result.measure.unit == measures.PROPORTION}
    conditions = _sort_conditions(list(accuracies.values()), cohort)
    columns = [measure for measure in CONDITION_HEADERS if any((measure, subset) in cells for subset in accuracies)]
    has_trial_counts = any(pd.notna(result.trials) for result in cells.values())
    rows = []
    for condition in conditions:
        row_results = [cells.get((measure, condition.subset)) for measure in columns]
        rows.append([_format_condition(condition, cohort), *_format_condition_cells(row_results, has_trial_counts)])
    header = ["Condition", *(CONDITION_HEADERS[measure] for measure in columns)]
    if has_trial_counts:
        header.append("Trials (correct / all)")
    header.append(f"N ({conditions[0].n_of})" if conditions else "N")
    return Table(caption, header, rows, f"{MEANS_NOTE} {OBSERVER_MEANS_NOTE}" if has_trial_counts else MEANS_NOTE)


def _sort_conditions(results: list[Result], cohort: Cohort) -> list[Result]:
    """Sort `results` so that, in each variant, the first declared level of the first condition leads."""
    column = cohort.task.columns.get(next(iter(cohort.analysis.conditions), ""))
    if column is None or not column.levels:
        return results
    first_level = next(iter(column.levels))
    return sorted(results, key=lambda result: (result.variant, result.levels[:1] != (first_level,)))


def _format_condition(result: Result, cohort: Cohort) -> str:
    has_angle = cohort.analysis.conditions[-1:] == ("level",) and result.levels and isinstance(result.levels[-1], float)
    return f"{result.subset}°" if has_angle else result.subset


def _format_condition_cells(results: list[Result | None], has_trial_counts: bool) -> list[str]:
    """Return the mean of each of `results`, their trial counts if `has_trial_counts`, and the range of their N."""
    cells = [format_mean_and_sd(result) for result in results]
    present = [result for result in results if result]
    if has_trial_counts:
        cells.append(" / ".join(f"{result.trials:,.1f}" for result in present if pd.notna(result.trials)))
    min_n = min(result.n for result in present)
    max_n = max(result.n for result in present)
    cells.append(f"{min_n:,}" if min_n == max_n else f"{min_n:,} to {max_n:,}")
    return cells


def tabulate_agreement(cohort: Cohort) -> Table:
    """Return each measure of a model's agreement with the participants, beside its human ceiling."""
    rows = []
    notes = [CEILING_NOTE]
    for result in cohort.agreement:
        if result.measure not in AGREEMENT_ROWS:
            continue
        template, ceiling_measure = AGREEMENT_ROWS[result.measure]
        ceiling = find_result(cohort.agreement, ceiling_measure)
        rows.append([template.format(format_label(result.subset)), format_brief(result), format_brief(ceiling)])
        notes += [f"{cell.measure.label}: {cell.note}" for cell in (result, ceiling) if cell and cell.note]
    if unknown_pose_count := has_unknown_pose(cohort.included).sum():
        notes.append(f"Mirror items (n = {unknown_pose_count:,}) are excluded, as their pose was not recorded.")
    caption = f"The model “{cohort.source}” against participants, on identical trials"
    header = ["Measure", "Model or baseline" if cohort.analysis.judgement else "Model", "Human ceiling"]
    return Table(caption, header, rows, " ".join(dict.fromkeys(notes)))


def tabulate_published(cohort: Cohort, studies: Sequence[PublishedStudy]) -> Table:
    """Return a row for each result of `studies`, beside that of `cohort`."""
    rows = []
    published_results = [result for study in studies for result in study.results]
    for measure, subset in dict.fromkeys((result.measure, result.subset) for result in published_results):
        result = find_result(cohort.results, measure, subset)
        is_over_observers = result is not None and result.n_of == "observers"
        published = [format_brief(find_result(study.results, measure, subset), include_n=False) for study in studies]
        rows.append([measure.label, format_brief(result, include_n=is_over_observers), *published])
    header = ["Measure", "This study", *(f"{study.citation}, N\u00a0=\u00a0{study.results[0].n}" for study in studies)]
    note = " ".join(f"{study.citation}: {study.provenance}." for study in studies)
    return Table("Participants in this study and in published ones", header, rows, note)


def tabulate_exclusion_rules(cohort: Cohort, caption: str) -> Table:
    """Return the trials and the observers that each rule excluded, and those that remain."""
    rows = []
    unused_reasons = []
    for rule, reason in list_applied_rules(cohort.rules).items():
        excluded = cohort.trials.loc[cohort.trials["excluded"] == rule, ["participant", "session"]]
        if excluded.empty:
            unused_reasons.append(reason)
            continue
        trial_counts = excluded.groupby("participant", observed=True).size()
        ids = _format_sessions(excluded) if rule in PARTICIPANT_RULES else format_participant_counts(trial_counts)
        rows.append([capitalise_first(reason), f"{len(excluded):,}", f"{len(trial_counts):,}", ids])
    rows.append(["Included", f"{len(cohort.included):,}", f"{cohort.included['participant'].nunique():,}", ""])
    note = f"These rules excluded nothing: {'; '.join(unused_reasons)}." if unused_reasons else ""
    return Table(caption, ["Rule, in the order applied", "Trials", "Observers", "Ids (trials or session)"], rows, note)


def _format_sessions(trials: pd.DataFrame) -> str:
    """Return each participant id of `trials`, with its session if it has one."""
    sessions = trials[["participant", "session"]].drop_duplicates().to_numpy()
    return ", ".join(
        f"{participant_id} ({session})" if pd.notna(session) else participant_id for participant_id, session in sessions
    )


def tabulate_robustness(cohort: Cohort, title: str) -> Table:
    """Return each finding of `cohort` with and without the exclusion rules."""
    rows = []
    for filtered, unfiltered in cohort.list_unfiltered_pairs():
        label = filtered.measure.label
        if filtered.lead:
            label += f" ({lowercase_first(filtered.lead)})"
        conclusion = _compare_conclusions(filtered, unfiltered)
        rows.append([label, _format_with_p(filtered), _format_with_p(unfiltered), conclusion])
    header = ["Finding", "With the rules", "With no exclusions", "Same conclusion"]
    return Table(f"{title}, with and without exclusions", header, rows)


def _format_with_p(result: Result) -> str:
    if result.verdict is None:
        return format_brief(result)
    return f"{result.measure.symbol}\u00a0=\u00a0{format_brief(result)}, p\u00a0{apa.format_p_value(result.p)}"


def _compare_conclusions(filtered: Result, unfiltered: Result) -> str:
    if filtered.verdict is None or unfiltered.verdict is None:
        return "–"
    return "yes" if filtered.verdict == unfiltered.verdict else "no"
