"""Merging the runs that cubeturn recorded in sessions."""

from collections.abc import Sequence
from dataclasses import replace

from ..store.sidecars import SessionSidecar, Sidecar
from .copies import StudyCopy
from .options import MergeOptions
from .tables import SessionTable, StoredTable


def merge_sessions(study: StudyCopy, other: StudyCopy, options: MergeOptions) -> StudyCopy:
    """Return `study` with the runs of `other`. Of two copies of one run, it keeps the longer."""
    tables = {table.path: table for table in _drop_archived_pilots(study.sessions, other)}
    rejected_tables: list[StoredTable[Sidecar]] = []
    conflicts = []
    for other_table in _drop_archived_pilots(other.sessions, study):
        study_table = tables.setdefault(other_table.path, other_table)
        if study_table == other_table:
            continue
        if _is_prefix(study_table, other_table) or _is_prefix(other_table, study_table):
            tables[other_table.path] = max(study_table, other_table, key=_measure_progress)
            continue
        study_is_rejected = _is_archived(study_table, other)
        if study_is_rejected == _is_archived(other_table, study):
            conflicts.append(_describe_divergence(study_table, other_table))
            tables[other_table.path], rejected = options.choose(study_table, other_table)
            rejected_tables.append(rejected.to_archived())
        elif study_is_rejected:
            tables[other_table.path] = other_table
    options.check_preference(conflicts)
    return replace(study, sessions=list(tables.values()), archived_runs=[*study.archived_runs, *rejected_tables])


def _is_prefix(shorter: SessionTable, longer: StoredTable[Sidecar]) -> bool:
    """Return True if `longer` is the same run as `shorter`, and begins with all of its rows."""
    if not isinstance(longer.sidecar, SessionSidecar) or longer.sidecar.id != shorter.sidecar.id:
        return False
    rows = shorter.list_rows()
    return longer.list_rows()[: len(rows)] == rows


def _is_archived(table: SessionTable, copy: StudyCopy) -> bool:
    return any(_is_prefix(table, archived) for archived in copy.archived_runs)


def _drop_archived_pilots(tables: Sequence[SessionTable], copy: StudyCopy) -> list[SessionTable]:
    """Return `tables` without the pilot and robot runs that `copy` has set aside with their bank."""
    current_paths = {table.path for table in copy.sessions}
    return [
        table
        for table in tables
        if (table.sidecar.observer == "human" and not table.sidecar.pilot)
        or table.path in current_paths
        or not _is_archived(table, copy)
    ]


def _measure_progress(table: SessionTable) -> tuple[int, int, bool, bool, int]:
    """Return a key by which a later copy of a run sorts after an earlier one."""
    sidecar = table.sidecar
    resume_count = len(sidecar.resumed or [])
    return len(table.arrow_table), resume_count, bool(sidecar.ended), bool(sidecar.sha256), len(table.content)


def _describe_divergence(study_table: SessionTable, other_table: SessionTable) -> str:
    return (
        f"{study_table.path.as_posix()} has different trials in the study ({len(study_table.arrow_table)} rows) and "
        f"in the other copy ({len(other_table.arrow_table)} rows)"
    )
