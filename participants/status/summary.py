"""The status of every participant of a study: registered, imported or withdrawn."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.messages import join_truncated
from ...core.task import Task
from ..design.schedule import RunKey, Schedule
from ..exclusion_rules import Exclusions
from ..ids import normalise_id
from ..registry import Participant
from ..store.integrity import IntegrityIssue
from ..store.runs import Run
from ..store.scan import StoreSnapshot
from ..store.sidecars import ImportSidecar, SessionSidecar
from .run_status import CriteriaGetter, TaskStatus, assess_imports, assess_session


@dataclass(frozen=True)
class StatusSummary:
    """Everything that `status` reports about a study."""

    statuses: list[TaskStatus]  # of runs and withdrawals, sorted by id
    integrity_issues: list[IntegrityIssue]
    unrecognised_files: list[Path]

    def to_records(self) -> list[TaskStatus]:
        """Return the list that `cubeturn.status` promises, in which a file is a record whose `verdict` names it."""
        issues = [
            TaskStatus(issue.participant or "", "", "problem", verdict=issue.message) for issue in self.integrity_issues
        ]
        files = [
            TaskStatus("", "", "not read", verdict=f"{path} was not written by cubeturn.")
            for path in self.unrecognised_files
        ]
        return [*self.statuses, *issues, *files]


def summarise_status(
    store: StoreSnapshot, tasks: Mapping[str, Task], schedule: Schedule, rules: Exclusions
) -> StatusSummary:
    """Return the status of each stored run, of each scheduled run that has not begun, and of each withdrawal."""
    criteria = {name: (rules.resolve_for_task(task), task.chance_level) for name, task in tasks.items()}

    def get_criteria(task: str) -> tuple[Exclusions, float]:
        return criteria.get(task, (rules.model_copy(update={"min_accuracy": 0}), 0))  # a task no longer in the study

    groups = _collect_groups(store, schedule)
    statuses = [
        *_assess_sessions(store, schedule, groups, get_criteria),
        *assess_imports(store.select_runs(ImportSidecar), groups, get_criteria),
        *_assess_withdrawals(store),
    ]
    return StatusSummary(
        sorted(statuses, key=lambda status: status.participant), store.issues, store.unrecognised_files
    )


def _collect_groups(store: StoreSnapshot, schedule: Schedule) -> dict[str, str]:
    """Return each participant's group by `normalise_id`: from the registration, the metadata or the trials."""
    assignments: list[tuple[object, ...]] = [(participant.id, participant.group) for participant in store.participants]
    assignments += [(participant_id, row.get("group")) for participant_id, row in store.metadata.people.items()]
    for run in store.select_runs(ImportSidecar):
        if "group" in run.table.schema.names:
            assignments += dict.fromkeys(run.iter_rows(["participant", "group"]))
    spellings = {normalise_id(group): group for group in schedule.design.groups}
    groups: dict[str, str] = {}
    for participant_id, group in assignments:
        if isinstance(group, str):
            groups.setdefault(normalise_id(str(participant_id)), spellings.setdefault(normalise_id(group), group))
    return groups


def _assess_sessions(
    store: StoreSnapshot, schedule: Schedule, groups: Mapping[str, str], get_criteria: CriteriaGetter
) -> Iterator[TaskStatus]:
    """Yield the status of each scheduled, invalid or stored run of the registered participants."""
    runs = {
        (run.sidecar.participant, schedule.get_run_key(run.sidecar)): run for run in store.select_runs(SessionSidecar)
    }
    statuses = {
        (participant.id, key): status
        for participant in store.participants
        for key, status in _list_scheduled_runs(participant, schedule, runs)
    }
    for _, sidecar in store.invalid_runs:
        if isinstance(sidecar, SessionSidecar):
            status = TaskStatus(sidecar.participant, sidecar.task, "in doubt", sidecar.observer, sidecar.pilot)
            statuses[sidecar.participant, schedule.get_run_key(sidecar)] = status
    statuses |= {key: assess_session(run, get_criteria) for key, run in runs.items()}
    ids_with_issues = {issue.participant for issue in store.issues}
    for (participant_id, key), status in statuses.items():
        verdict = "see the problem below" if participant_id in ids_with_issues else status.verdict
        group = groups.get(normalise_id(participant_id))
        yield replace(status, group=group, session=key.session, variant=key.variant, verdict=verdict)


def _list_scheduled_runs(
    participant: Participant, schedule: Schedule, runs: Mapping[tuple[str, RunKey], Run[SessionSidecar]]
) -> Iterator[tuple[RunKey, TaskStatus]]:
    """Yield each run of the design as not begun; in a study with sessions, those that come next are due."""
    scheduled_runs = schedule.list_runs(participant)
    started_runs = {
        scheduled_run.key: run
        for scheduled_run in scheduled_runs
        if (run := runs.get((participant.id, scheduled_run.key)))
    }
    ended_keys = [key for key, run in started_runs.items() if run.sidecar.ended]
    due_keys = {scheduled_run.key for scheduled_run in schedule.list_due_runs(participant, started_runs, ended_keys)}
    for scheduled_run in scheduled_runs:
        state = "due" if scheduled_run.key.session and scheduled_run.key in due_keys else "not begun"
        yield (
            scheduled_run.key,
            TaskStatus(participant.id, scheduled_run.key.task, state, participant.observer, participant.pilot),
        )


def _assess_withdrawals(store: StoreSnapshot) -> Iterator[TaskStatus]:
    hashes_with_data = {record.id_hash for record in map(store.withdrawals.find, store.pending_deletions) if record}
    for record in store.withdrawals.records:
        if not record.finished:
            yield TaskStatus(
                record.displayed_id, "", "withdrawal unfinished", verdict="files or rows are left: withdraw again"
            )
        elif record.id_hash in hashes_with_data:
            # Data that were copied in after the withdrawal may be the only data of another participant with this id.
            verdict = (
                "data with this id were copied in: if they are from another computer, move them out and use merge; "
                "if they are a backup of this participant, withdraw again"
            )
            yield TaskStatus(record.displayed_id, "", "withdrawal unfinished", verdict=verdict)
        else:
            yield TaskStatus(record.displayed_id, "", "withdrawn")


def describe_due_sessions(statuses: Sequence[TaskStatus]) -> Iterator[str]:
    """Yield a line for each session that a participant has still to begin or to finish."""
    latest_sessions = {
        status.participant: status.session for status in statuses if status.trials is not None and status.planned
    }
    waiting_ids: dict[str, dict[str, None]] = defaultdict(dict)
    for status in statuses:
        is_started = latest_sessions.get(status.participant) == status.session
        if status.session and (status.state == "due" or (status.state == "unfinished" and is_started)):
            verb = "To resume" if is_started else "Due for"
            waiting_ids[f"{verb} {status.session}"][status.participant] = None
    for label, participant_ids in waiting_ids.items():
        yield f"{label}: {join_truncated(participant_ids, 40)}."


def describe_totals(statuses: Sequence[TaskStatus]) -> Iterator[str]:
    """Yield the participant count, the group sizes, who is due, and a note for each run with several protocols."""
    runs = [status for status in statuses if status.task and status.observer == "human" and not status.pilot]
    groups = {status.participant: status.group for status in runs}
    unfinished_ids = {status.participant for status in runs if status.state not in ("complete", "imported")}
    flagged_ids = {status.participant for status in runs if status.verdict not in ("good", "")}
    complete_count = len(groups) - len(unfinished_ids)
    yield f"Participants, without pilots: {len(groups)}. Complete: {complete_count}. To review: {len(flagged_ids)}."
    yield from _describe_groups(Counter(groups.values()))
    yield from describe_due_sessions(runs)
    yield from _describe_protocols(runs)


def _describe_groups(group_sizes: Counter[str | None]) -> Iterator[str]:
    named_groups = sorted(group for group in group_sizes if group)
    if named_groups:
        sizes = ", ".join(f"{group} {group_sizes[group]}" for group in named_groups)
        ungrouped = f" Without a group: {group_sizes[None]}." if group_sizes[None] else ""
        yield f"Groups: {sizes}.{ungrouped}"


def _describe_protocols(runs: Sequence[TaskStatus]) -> Iterator[str]:
    runs_by_cell: dict[tuple[RunKey, str | None], list[TaskStatus]] = defaultdict(list)
    for run in runs:
        if run.protocol:
            runs_by_cell[RunKey(run.session, run.task, run.variant), run.group].append(run)
    for (key, _), cell_runs in runs_by_cell.items():
        # Earlier releases recorded no task code, so their runs are counted with the first that has a record.
        first_code_hash = next((run.code_hash for run in cell_runs if run.code_hash), "")
        ids_by_protocol = defaultdict(list)
        for run in cell_runs:
            ids_by_protocol[run.protocol, run.code_hash or first_code_hash].append(run.participant)
        if len(ids_by_protocol) > 1:
            counts = "; ".join(f"{len(ids)} as {ids[0]}" for ids in ids_by_protocol.values())
            yield f"Note: {key} was run under {len(ids_by_protocol)} different protocols or banks: {counts}."
