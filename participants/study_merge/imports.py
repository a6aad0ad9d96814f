"""Merging imports. One that either copy has replaced moves to set-aside/, and so does a duplicate."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from ...core.files import hash_record
from ...core.messages import format_option
from ...core.task import Task
from ..importers.comparison import Duplicate, find_duplicates
from ..response_table import collect_columns
from ..store.integrity import find_uncompared_runs
from ..store.runs import StoredTableParser, hash_table
from ..store.sidecars import ImportSidecar
from ..withdrawal.row_removal import rewrite_rows
from .copies import StudyCopy
from .identities import is_listed
from .options import MergeOptions
from .tables import ImportTable, Row, StoredTable

SOURCE_COLUMNS = ("run", "input_row")  # They describe the source file, not the trial.


@dataclass(frozen=True)
class ImportConflict:
    """Two tables, one from each copy, that cannot both be analysed. At most one is a session's."""

    study_table: StoredTable[Any]
    other_table: StoredTable[Any]
    message: str
    participant_ids: tuple[str, str] | None = None  # in each table; None if both tables correct one import


def find_obsolete_imports(study: StudyCopy, other: StudyCopy, options: MergeOptions) -> set[str]:
    """Return the ids of the imports that either copy has replaced."""
    study_sidecars = [table.sidecar for table in study.imports if table.sidecar.replaces]
    other_sidecars = [table.sidecar for table in other.imports if table.sidecar.replaces]
    cycles = [
        (first.id, second.id)
        for first, second in product(study_sidecars, other_sidecars)
        if first.id in second.replaces and second.id in first.replaces
    ]
    options.check_preference(
        [f"each copy replaced one of the imports {first} and {second} by the other" for first, second in cycles]
    )
    preferred_ids = {options.choose(*cycle)[0] for cycle in cycles}
    return (study.replaced_import_ids | other.replaced_import_ids) - preferred_ids


def merge_imports(
    study: StudyCopy, other: StudyCopy, obsolete_ids: Collection[str], tasks: Mapping[str, Task], options: MergeOptions
) -> tuple[list[ImportTable], list[ImportTable]]:
    """Return the current and the archived imports of both copies, whose participant ids are already matched."""
    archived = {
        table.sidecar.id: table
        for table in (*other.imports, *study.imports, *other.archived_imports, *study.archived_imports)
        if table.sidecar.id in obsolete_ids
    }
    current = {table.sidecar.id: table for table in study.imports if table.sidecar.id not in obsolete_ids}
    for table in other.imports:
        if table.sidecar.id not in obsolete_ids:
            current[table.sidecar.id] = _merge_copies(current.get(table.sidecar.id, table), table)
    conflicts = list(_find_conflicts(study, other, obsolete_ids, tasks, options))
    for rejected_id, supersessions in _resolve_conflicts(conflicts, archived, options).items():
        _archive_import(rejected_id, supersessions, current, archived)
    tables = [
        table.update(replaces=[import_id for import_id in table.sidecar.replaces if import_id not in current])
        for table in current.values()
    ]
    return tables, list(archived.values())


def _merge_copies(study_table: ImportTable, other_table: ImportTable) -> ImportTable:
    """Return the later of two copies of one import. In format 2, a partial replacement shortened an import."""
    table = min(study_table, other_table, key=lambda table: len(table.arrow_table))
    return _add_ancestors(table, [*study_table.sidecar.replaces, *other_table.sidecar.replaces])


def _add_ancestors(table: ImportTable, import_ids: Sequence[str]) -> ImportTable:
    return table.update(replaces=list(dict.fromkeys([*table.sidecar.replaces, *import_ids])))


def _list_unshared_tables(
    copy: StudyCopy, reference: StudyCopy, obsolete_ids: Collection[str]
) -> list[StoredTable[Any]]:
    tables: list[StoredTable[Any]] = [*copy.sessions, *copy.imports]
    reference_tables: list[StoredTable[Any]] = [*reference.sessions, *reference.imports]
    skipped_ids = {*obsolete_ids, *(table.sidecar.id for table in reference_tables)}
    return [table for table in tables if table.sidecar.observer == "human" and table.sidecar.id not in skipped_ids]


def _find_conflicts(
    study: StudyCopy, other: StudyCopy, obsolete_ids: Collection[str], tasks: Mapping[str, Task], options: MergeOptions
) -> Iterator[ImportConflict]:
    """Yield the conflicts between the tables that only `study` has and those that only `other` has."""
    study_tables = {table.sidecar.id: table for table in _list_unshared_tables(study, other, obsolete_ids)}
    other_tables = {table.sidecar.id: table for table in _list_unshared_tables(other, study, obsolete_ids)}
    if not study_tables or not other_tables or not (study.imports or other.imports):
        return
    study_successors = filter(_get_ancestor_ids, study_tables.values())
    other_successors = filter(_get_ancestor_ids, other_tables.values())
    for first, second in product(study_successors, other_successors):
        if not _get_ancestor_ids(first).isdisjoint(_get_ancestor_ids(second)):
            yield ImportConflict(first, second, f"{_describe_pair(first, second)} replace the same import")
    parser = StoredTableParser(collect_columns(tasks.values()))
    study_runs = [table.to_run(parser) for table in study_tables.values()]
    other_runs = [table.to_run(parser) for table in other_tables.values()]
    for study_run, other_run, name in find_uncompared_runs([*study_runs, *other_runs]):
        if study_run.sidecar.id in study_tables and other_run.sidecar.id in other_tables:
            first = study_tables[study_run.sidecar.id]
            second = other_tables[other_run.sidecar.id]
            message = f"{_describe_pair(first, second)} both hold trials of {name}"
            yield ImportConflict(first, second, message, (name, name))
    for duplicate in find_duplicates(study_runs, other_runs, tasks):
        first = study_tables[duplicate.run_id]
        second = other_tables[duplicate.other_run_id]
        yield from _check_duplicate(first, second, duplicate, options)


def _check_duplicate(
    study_table: StoredTable[Any], other_table: StoredTable[Any], duplicate: Duplicate, options: MergeOptions
) -> Iterator[ImportConflict]:
    """Yield the conflict of two tables with the same responses, unless both are sessions or the match is chance."""
    study_id = duplicate.participant
    other_id = duplicate.other_participant
    has_import = any(isinstance(table.sidecar, ImportSidecar) for table in (study_table, other_table))
    source_id = other_id.removeprefix(options.prefix)
    if has_import and not any(is_listed(name, options.distinct_ids) for name in (study_id, other_id, source_id)):
        message = (
            f"{_describe_pair(study_table, other_table)} hold the same responses, as {study_id} and {other_id} "
            f"(if that is chance, pass {format_option('distinct', [other_id])})"
        )
        yield ImportConflict(study_table, other_table, message, (study_id, other_id))


def _get_ancestor_ids(table: StoredTable[Any]) -> set[str]:
    return set(table.sidecar.replaces) if isinstance(table.sidecar, ImportSidecar) else set()


def _describe_pair(study_table: StoredTable[Any], other_table: StoredTable[Any]) -> str:
    study_name, other_name = (
        f"import {table.sidecar.id}" if isinstance(table.sidecar, ImportSidecar) else table.path.as_posix()
        for table in (study_table, other_table)
    )
    return f"the study's {study_name} and the other copy's {other_name}"


@dataclass(frozen=True)
class Supersession:
    """The part of an import that the table `preferred` supersedes."""

    preferred: StoredTable[Any]
    new_ids: dict[str, str]  # from each superseded id to that participant's id in `preferred`


def _resolve_conflicts(
    conflicts: Sequence[ImportConflict], archived: Mapping[str, ImportTable], options: MergeOptions
) -> dict[str, list[Supersession]]:
    """Return the supersessions by import id. A table that only repeats the other's rows needs no preference."""
    conflicts_by_pair = defaultdict(list)
    for conflict in conflicts:
        conflicts_by_pair[conflict.study_table.sidecar.id, conflict.other_table.sidecar.id].append(conflict)
    supersessions = defaultdict(list)
    messages = []
    for pair_conflicts in conflicts_by_pair.values():
        tables = pair_conflicts[0].study_table, pair_conflicts[0].other_table
        rejected = _find_redundant_table(tables, archived)
        if rejected is None:
            messages.append(pair_conflicts[0].message)
            rejected_first = reversed(options.choose(*tables))
            rejected = next(table for table in rejected_first if isinstance(table.sidecar, ImportSidecar))
        supersessions[rejected.sidecar.id].append(_create_supersession(rejected, pair_conflicts, archived))
    alternative = (
        " A run that cubeturn recorded always takes precedence over an import. If both hold valid trials, "
        f"first import the other copy's source file into the study with {format_option('add', True)}."
    )
    options.check_preference(messages, alternative)
    return supersessions


def _create_supersession(
    rejected: ImportTable, conflicts: Sequence[ImportConflict], archived: Mapping[str, ImportTable]
) -> Supersession:
    is_study_rejected = rejected is conflicts[0].study_table
    preferred = conflicts[0].other_table if is_study_rejected else conflicts[0].study_table
    # Of two corrections of one import, the preferred one decides about every participant of that import.
    shared_ancestor_ids = _get_ancestor_ids(rejected) & _get_ancestor_ids(preferred) & archived.keys()
    new_ids = {name: name for import_id in shared_ancestor_ids for name in archived[import_id].participant_ids}
    for study_id, other_id in filter(None, (conflict.participant_ids for conflict in conflicts)):
        new_ids |= {study_id: other_id} if is_study_rejected else {other_id: study_id}
    return Supersession(preferred, new_ids)


def _find_redundant_table(
    tables: Sequence[StoredTable[Any]], archived: Mapping[str, ImportTable]
) -> ImportTable | None:
    """Return one of two imports if the other has all of its rows, and that undoes no correction."""
    if not all(isinstance(table.sidecar, ImportSidecar) for table in tables):
        return None
    shorter, longer = sorted(tables, key=lambda table: (len(table.arrow_table), table.sidecar.id))
    if not _is_extension(longer, shorter):
        return None
    ancestor_ids = _get_ancestor_ids(shorter)
    is_uncorrected = all(
        import_id in archived and _is_extension(shorter, archived[import_id]) for import_id in ancestor_ids
    )
    return shorter if is_uncorrected or len(shorter.arrow_table) == len(longer.arrow_table) else None


def _is_extension(longer: ImportTable, shorter: ImportTable) -> bool:
    """Return True if each participant's rows in `shorter` are the first of their rows in `longer`."""
    longer_rows = _group_rows(longer)
    return all(longer_rows[name][: len(rows)] == rows for name, rows in _group_rows(shorter).items())


def _group_rows(table: ImportTable) -> dict[str, list[Row]]:
    rows = defaultdict(list)
    for row in table.list_rows(SOURCE_COLUMNS if table.sidecar.unnamed_run else ["input_row"]):
        rows[row["participant"]].append(row)
    return rows


def _archive_import(
    rejected_id: str,
    supersessions: Sequence[Supersession],
    current: dict[str, ImportTable],
    archived: dict[str, ImportTable],
) -> None:
    """Move an import from `current` to `archived`. Its participants without a conflict stay, as a new import."""
    rejected = current.pop(rejected_id)
    lineage = [*rejected.sidecar.replaces, rejected_id]
    new_ids = {old: new for supersession in supersessions for old, new in supersession.new_ids.items()}
    archived[rejected_id] = rejected.update(renamed={old: new for old, new in new_ids.items() if old != new} or None)
    for preferred_id in {supersession.preferred.sidecar.id for supersession in supersessions} & current.keys():
        current[preferred_id] = _add_ancestors(current[preferred_id], lineage)
    if any(name not in new_ids for name in rejected.participant_ids):
        content = rewrite_rows(rejected.content, new_ids.keys())
        remainder_id = hash_record([rejected_id, hash_table(content)])[:12]
        current[remainder_id] = rejected.update(content, id=remainder_id, replaces=lineage)
