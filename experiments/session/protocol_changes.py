"""Detection of differences between the study's design and protocol and those of its stored runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ...core.errors import UserError
from ...core.messages import format_option, join_words
from ...core.settings import list_differences
from ...participants.design.schedule import RunKey, Schedule, ScheduledRun
from ...participants.registry import Participant
from ...participants.store.sidecars import SessionSidecar
from ..session_config import SessionConfig
from .history import SessionRun, get_start_time
from .planned_run import PlannedRun


def check_design_names(
    schedule: Schedule, participants: Sequence[Participant], sidecars: Sequence[SessionSidecar], participant_id: str
) -> None:
    """Raise `UserError` if a group, session or variant that non-pilot data refer to has changed in `schedule`.

    Otherwise participants would be due for runs that they have finished, and the groups would lose their balance.
    `participant_id` is the participant who is about to be run.
    """
    design = schedule.design
    sidecars = [sidecar for sidecar in sidecars if not sidecar.pilot]
    for participant in participants:
        if not participant.pilot:
            _check_name_is_listed(participant.id, "group", participant.group, design.groups)
    for sidecar in sidecars:
        _check_name_is_listed(sidecar.participant, "session", sidecar.session, design.sessions)
    _check_variants(schedule, participants, sidecars, participant_id)


def check_protocol(
    config: SessionConfig,
    run: PlannedRun,
    participant: Participant,
    stored_runs: Sequence[SessionRun],
    accept_change: bool,
) -> list[str]:
    """Raise `UserError` if `run` differs from the run that it resumes, or from the latest equivalent run.

    If `run` is new and `accept_change` is true, return the difference as a note instead.
    """
    reference = run.stored or _find_latest_equivalent(config.schedule, run, participant, stored_runs)
    if reference is None:
        return []
    changes = _list_changes(config, run, reference.sidecar)
    if not changes:
        return []
    summary = f"[{run.key.task}] has changed since {reference.sidecar.participant} began it: {', '.join(changes)}."
    restore_hint = f"what has changed ({reference.path.with_suffix('.json')} lists the earlier settings)"
    if run.stored:
        raise UserError(f"{summary} One run cannot mix the two. To resume, restore {restore_hint}.")
    if not accept_change:
        raise UserError(f"{summary} Restore {restore_hint}, or add {format_option('accept_change', True)}.")
    return [summary]


def list_variants(schedule: Schedule, group: str | None, key: RunKey) -> list[str | None]:
    """Return the variants of `key.task` in `key.session` for `group`: [None] if it has none, [] if it is not run."""
    runs = schedule.runs_by_group.get(group if schedule.design.groups else None, ())
    return [run.key.variant for run in runs if (run.key.session, run.key.task) == (key.session, key.task)]


def _check_name_is_listed(participant_id: str | None, kind: str, name: str | None, listed_names: Sequence[str]) -> None:
    if name and name not in listed_names:
        raise UserError(f"{participant_id} has the {kind} {name}, which design.{kind}s no longer lists. Restore it.")


def _check_variants(
    schedule: Schedule, participants: Sequence[Participant], sidecars: Sequence[SessionSidecar], participant_id: str
) -> None:
    """Raise `UserError` if a task had other variants in a group and session than `schedule` gives it.

    After a merge with `accept_change`, its stored runs can differ, so that no study file matches them all. If one of
    them matches `schedule`, only the runs of `participant_id` must also match.
    """
    participants_by_id = {participant.id: participant for participant in participants}
    unchanged_cells = set()
    changes = []
    for sidecar in sidecars:
        participant = participants_by_id.get(sidecar.participant)
        if participant and sidecar.observer == "human":
            cell = (sidecar.group or participant.group, schedule.get_run_key(sidecar)._replace(variant=None))
            if message := _describe_variant_change(schedule, participant, sidecar):
                changes.append((participant.id, cell, message))
            else:
                unchanged_cells.add(cell)
    for affected_id, cell, message in changes:
        if affected_id == participant_id or cell not in unchanged_cells:
            raise UserError(message)


def _describe_variant_change(schedule: Schedule, participant: Participant, sidecar: SessionSidecar) -> str | None:
    """Return an error message if the task of `sidecar` had other variants in its session than `schedule` gives it."""
    key = schedule.get_run_key(sidecar)
    variants = list_variants(schedule, sidecar.group or participant.group, key)
    if not variants:
        return None
    if sidecar.variant is None or sidecar.variants is not None:
        stored_variants = sidecar.variants or []
        is_unchanged = set(stored_variants) == set(filter(None, variants))
    else:  # An earlier release recorded only the task's variants in all sessions and groups, at enrolment.
        stored_variants = participant.variant_orders.get(key.task, [])
        has_same_names = set(variants) <= set(stored_variants) <= set(schedule.variants.get(key.task, ()))
        was_added_after_enrolment = sidecar.variant not in stored_variants
        is_unchanged = sidecar.variant in variants and (has_same_names or was_added_after_enrolment)
    if is_unchanged:
        return None
    return (
        f"{participant.id} began {key._replace(variant=None)} with {_format_variants(stored_variants)}, and "
        f"study.toml now gives it {_format_variants(variants)}. Restore [{key.task}.variants], or run the new "
        "design as a new study."
    )


def _format_variants(variants: Collection[str | None]) -> str:
    names = sorted(filter(None, variants))
    return f"the variants {join_words(names)}" if names else "no variants"


def _find_latest_equivalent(
    schedule: Schedule, planned: PlannedRun, participant: Participant, stored_runs: Sequence[SessionRun]
) -> SessionRun | None:
    """Return the latest non-pilot human run to which `schedule` gives the task, variant and settings of `planned`."""
    equivalent_cells = {
        (group, scheduled.key)
        for group, scheduled_runs in schedule.runs_by_group.items()
        for scheduled in scheduled_runs
        if _is_equivalent(scheduled, planned)
    }
    human_runs = [run for run in stored_runs if run.sidecar.observer == "human" and not run.sidecar.pilot]
    equivalent_runs = [
        run
        for run in human_runs
        if (run.sidecar.group or participant.group, schedule.get_run_key(run.sidecar)) in equivalent_cells
    ]
    # A run in the same group and session has priority, or a change to that cell alone would not be detected.
    cell = (participant.group, planned.key)
    same_cell_runs = [run for run in equivalent_runs if (run.sidecar.group, schedule.get_run_key(run.sidecar)) == cell]
    return max(same_cell_runs or equivalent_runs, key=get_start_time, default=None)


def _is_equivalent(scheduled: ScheduledRun, planned: PlannedRun) -> bool:
    if (scheduled.key.task, scheduled.key.variant) != (planned.key.task, planned.key.variant):
        return False
    return scheduled.procedure.model_dump() == planned.procedure.model_dump()


def _list_changes(config: SessionConfig, run: PlannedRun, sidecar: SessionSidecar) -> list[str]:
    """Return a description of each difference between `run` and the run that `sidecar` describes."""
    changes = list_differences(sidecar.protocol, run.protocol)
    changes += _list_code_changes(sidecar, config.code_hashes.get(run.key.task))
    if sidecar.bank_hash != run.bank.hash:
        changes.append("the bank")
    if sidecar.forms not in (None, run.form.form_count) and not run.stored:
        changes.append("the number of its sessions, and so the objects of each")
    return changes


def _list_code_changes(sidecar: SessionSidecar, code_hashes: Mapping[str, str] | None) -> Iterator[str]:
    """Yield a description of each source file whose hash in `code_hashes` differs from the one in `sidecar`.

    For a run that began without a record of its code, the record of its latest resumption is used, if there is one.
    """
    stored_hashes = sidecar.code_hashes or (sidecar.resumed or [{}])[-1].get("code_hashes")
    if not stored_hashes or not code_hashes:
        return
    for file in sorted({*stored_hashes, *code_hashes}):
        if stored_hashes.get(file) != code_hashes.get(file):
            yield f"the code of {file}"
