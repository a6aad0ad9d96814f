"""Planning and writing an import: each trial is stored once, and a replaced import moves to `set-aside/`."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.errors import UserError
from ...core.files import hash_record
from ...core.messages import format_command, format_count, format_option, join_truncated
from ...core.progress import track_progress
from ...core.task import Task
from ...core.transaction import FileTransaction
from ..ids import normalise_id
from ..response_table import Columns, collect_columns, conform_table
from ..store.archive import StoredImport, archive_import, get_archive_path, list_archived_ids
from ..store.runs import Run, encode_table, hash_table, remove_run, store_run
from ..store.scan import StoreSnapshot
from ..store.sidecars import ImportSidecar, SessionSidecar
from ..withdrawal.row_removal import ANONYMOUS_RUN, remove_file_name
from ..withdrawal.rt_fingerprints import has_rts
from .comparison import ParticipantRun, create_matcher, describe_run, read_runs
from .file_reader import PROGRESS_MIN_FILE_COUNT, ImportOptions, ReadResult
from .incoming_trials import IncomingTrials, SourceKey, create_sidecars, prepare_trials
from .merged_ids import find_merged_ids
from .merging.conflict_detection import MergePlan, plan_merge
from .merging.conflict_resolution import AmbiguousReplacementError, describe_conflicts
from .merging.sequence_matching import Mask, Rows, TrialMatcher, TrialSource
from .parsing.column_mapping import ColumnMapping
from .parsing.diagnostics import group_by_file
from .replacement import (
    Comparer,
    Comparison,
    describe_failed_replacement,
    plan_replacement,
    suggest_prefix,
    suggest_replace,
)
from .restoration import restore_archived_imports

REPEATED_REASON = "these trials are in the study, or in these files, already"
WITHDRAWN_REASON = "these are the trials of a withdrawn participant"


@dataclass(frozen=True)
class ImportPlan:
    """What an import will do, computed before anything is written."""

    added: pd.DataFrame  # the trials that are new to the study
    tables: list[StoredImport]  # to store
    outdated: list[Run[ImportSidecar]]  # to archive, each with the sidecar that it gets there
    mappings: list[ColumnMapping]
    read_result: ReadResult  # with the notes and skipped rows of the comparison
    levels: pd.DataFrame  # each combination of a participant, group, session and factor levels that the study will hold
    prefix: str  # as passed, or as inherited from the replaced imports

    def write(self, transaction: FileTransaction, study: Path) -> None:
        for run in self.outdated:
            archive_import(transaction, study, run.path.read_bytes(), run.sidecar)
            remove_run(transaction, run)
        tables = track_progress(self.tables, "Storing") if len(self.tables) > PROGRESS_MIN_FILE_COUNT else self.tables
        for content, sidecar in tables:
            store_run(transaction, study, content, sidecar)


def plan_import(
    store: StoreSnapshot,
    read_result: ReadResult,
    options: ImportOptions,
    tasks: Mapping[str, Task],
    replaced_ids: Sequence[str] = (),
    distinct: Collection[str] = (),
) -> ImportPlan:
    """Compare `read_result` with the study. Raise `UserError` for any conflict that the options do not resolve.

    `replaced_ids` are the imports to replace. The ids in `distinct` have new trials even if their responses match.
    """
    columns = collect_columns(tasks.values())
    sessions = [run for run in store.select_runs(SessionSidecar) if run.sidecar.observer == "human"]
    runs: list[ParticipantRun] = [*sessions, *store.select_runs(ImportSidecar)]
    targets = [_find_import(store, runs, import_id) for import_id in dict.fromkeys(replaced_ids)]
    sidecars = create_sidecars(read_result, options)
    if options == ImportOptions(ColumnMapping(options.mapping.task), {}, replace=options.replace, add=options.add):
        read_result, sidecars = restore_archived_imports(store.study_directory, read_result, sidecars, columns)

    def compare(incoming: IncomingTrials) -> Comparison:
        titled = zip(incoming.get_titles(), incoming.sidecars.values(), strict=True)
        sources = [
            replace(describe_run(run), is_resubmitted=run.sidecar.id in incoming.resubmitted_ids) for run in runs
        ]
        sources += [TrialSource(title, sidecar, is_incoming=True) for title, sidecar in titled]
        matcher = create_matcher(read_runs(runs, columns), incoming.trials, sources, tasks)
        plan = plan_merge(matcher, store.withdrawals.records, distinct, compare_details=options.replace)
        return Comparison(incoming, plan)

    def compare_again(changed: dict[SourceKey, ImportSidecar]) -> Comparison:
        return compare(prepare_trials(store, read_result, options, sidecars | changed))

    sidecars |= find_merged_ids(store, read_result, sidecars, compare_again)
    incoming = prepare_trials(store, read_result, options, sidecars) if sidecars else None
    if not (incoming and incoming.sidecars):
        read_result = replace(read_result, skipped=[*read_result.skipped, *(incoming.skipped if incoming else [])])
        levels = _get_levels(read_runs(runs, columns), store.factors)
        return ImportPlan(conform_table(pd.DataFrame(), columns), [], [], [], read_result, levels, options.prefix)
    comparison = _resolve_conflicts(store, compare(incoming), compare_again, options, targets, distinct)
    return _create_plan(store, runs, read_result, comparison, columns)


def _resolve_conflicts(
    store: StoreSnapshot,
    comparison: Comparison,
    compare: Comparer,
    options: ImportOptions,
    targets: Sequence[int],
    distinct: Collection[str],
) -> Comparison:
    """Return the comparison after any replacement. Raise `UserError` if `options` do not resolve every conflict."""
    plan_correction = partial(plan_replacement, store, targets=targets, distinct=distinct, compare=compare)
    try:
        comparison = plan_correction(comparison) if options.replace else comparison
    except AmbiguousReplacementError as error:
        raise UserError(f"Nothing was imported: {error}") from None
    plan = comparison.plan
    if not all(options.add and conflict.allows_add for conflict in plan.conflicts):
        if options.replace:
            hints = [describe_failed_replacement(comparison)]
        else:
            hints = [suggest_prefix(comparison, compare), suggest_replace(comparison, plan_correction, options.add)]
        raise UserError(describe_conflicts(plan.conflicts, hints))
    skipped_rts = plan.matcher.rt[plan.repeated >= 0]
    if options.add and len(skipped_rts) and not has_rts(skipped_rts):
        flags = f"{format_option('distinct', ['ID'])} and {format_option('constants', {'run': 'NAME'})}"
        comparison.notes.append(f"If skipped trials are new, and their responses equal by chance, pass {flags}.")
    return comparison


def _find_import(store: StoreSnapshot, runs: Sequence[ParticipantRun], import_id: str) -> int:
    """Return the index in `runs` of the import `import_id`."""
    for index, run in enumerate(runs):
        if isinstance(run.sidecar, ImportSidecar) and run.sidecar.id == import_id:
            return index
    is_archived = import_id in list_archived_ids(store.study_directory)
    cause = f"Import {import_id} was already replaced" if is_archived else f"There is no import {import_id!r}"
    raise UserError(
        f"Nothing was imported: {cause}. To see the ids, run: {format_command('status', store.study_directory)}"
    )


def _create_plan(
    store: StoreSnapshot,
    runs: Sequence[ParticipantRun],
    read_result: ReadResult,
    comparison: Comparison,
    columns: Columns,
) -> ImportPlan:
    """Return the plan for a `comparison` whose conflicts are resolved."""
    plan = comparison.plan
    matcher = plan.matcher
    factors = matcher.label_names[2:]
    # The row that stores each trial: its first occurrence, or else the last one that absorbs it.
    storing_rows = np.arange(len(matcher.table))
    storing_rows[plan.repeated[plan.is_absorbed]] = np.flatnonzero(plan.is_absorbed)
    is_stored = np.zeros(len(storing_rows), bool)
    is_stored[storing_rows[plan.is_kept]] = True
    table = _restore_absorbed_values(plan, np.flatnonzero(is_stored & plan.is_absorbed))
    table, spelling_notes = _normalise_spellings(table, plan, factors, store)
    table, sidecars = _remove_file_names(table, comparison)
    table = table.drop(columns=["origin", "named_run"])
    predecessors = _find_predecessors(comparison, sidecars, is_stored, storing_rows)
    outdated_origins = np.unique(matcher.origin[~is_stored & ~matcher.is_incoming]).tolist()
    is_written = is_stored & (matcher.is_incoming | np.isin(matcher.origin, outdated_origins))
    tables = _encode_imports(store, table[is_written], matcher, sidecars, predecessors)
    outdated = [
        Run(
            runs[origin].path,
            replace(sidecars[origin], renamed=comparison.renamed_ids.get(origin)),
            runs[origin].ipc_buffer,
        )
        for origin in outdated_origins
    ]
    positions = comparison.incoming.trials.index
    file_infos = [read_result.file_infos[file] for file in positions[is_stored[matcher.is_incoming]].unique("file")]
    mappings = {id(info.mapping): info.mapping for info in file_infos if info.mapping and info.is_reusable}
    skipped = [
        *read_result.skipped,
        *comparison.incoming.skipped,
        *group_by_file(positions[plan.repeated[matcher.is_incoming] >= 0], REPEATED_REASON),
        *group_by_file(positions[plan.is_withdrawn[matcher.is_incoming]], WITHDRAWN_REASON),
    ]
    notes = [*read_result.notes, *comparison.notes, *_describe_replaced(store, plan), *spelling_notes]
    added = table.take(np.sort(storing_rows[plan.is_kept & matcher.is_incoming])).reset_index(drop=True)
    prefixes = {sidecar.prefix for sidecar in comparison.incoming.sidecars.values()}
    return ImportPlan(
        conform_table(added, columns),
        _add_compared_ids(tables, matcher, is_stored),
        outdated,
        list(mappings.values()),
        replace(read_result, skipped=skipped, notes=notes),
        _get_levels(table[is_stored], factors),
        prefixes.pop() if len(prefixes) == 1 else "",
    )


def _get_levels(table: pd.DataFrame, factors: list[str]) -> pd.DataFrame:
    return table[["participant", "group", "session", *factors]].drop_duplicates()


def _describe_replaced(store: StoreSnapshot, plan: MergePlan) -> Iterator[str]:
    """Yield a note for each import of which rows are replaced."""
    matcher = plan.matcher
    removed = matcher.table.loc[~matcher.is_incoming & ~plan.is_kept, ["origin", "participant"]]
    for origin, participants in removed.groupby("origin")["participant"]:
        source = matcher.sources[origin]
        trials = f"{format_count(len(participants), 'trial')} of {join_truncated(participants.unique())}"
        path = get_archive_path(store.study_directory, source.sidecar.id)
        yield f"Replaced: {trials} in {source.title}, now in {path}."


def _restore_absorbed_values(plan: MergePlan, absorbed: Rows) -> pd.DataFrame:
    """Return the table with the earlier values in the `absorbed` rows, which a longer file may round or omit."""
    table = plan.matcher.table
    if not len(absorbed):
        return table
    earlier = table.take(plan.repeated[absorbed]).set_axis(absorbed)
    earlier["run"] = earlier["named_run"]
    table = table.copy()
    for name in table.columns.difference(["origin", "input_row"]):
        table.loc[absorbed, name] = earlier[name].where(earlier[name].notna(), table.loc[absorbed, name])
    return table


def _normalise_spellings(
    table: pd.DataFrame, plan: MergePlan, factors: list[str], store: StoreSnapshot
) -> tuple[pd.DataFrame, list[str]]:
    """Give ids and levels that differ only in case, spaces or zeros the stored spelling, or else the longest."""
    matcher = plan.matcher
    unified = {}
    notes = []
    for name in ("participant", "group", "session", *factors):
        stored = list(table.loc[plan.is_kept & ~matcher.is_incoming, name].dropna().unique())
        if name == "participant":
            stored += [participant.id for participant in store.participants]
        incoming = table.loc[matcher.is_incoming, name].value_counts(ascending=True).index
        by_length = sorted(incoming, key=lambda value: len(value.replace(" ", "")))
        spellings = {normalise_id(value): value for value in [*by_length, *stored]}
        changes = {value: spellings[normalise_id(value)] for value in sorted(set(incoming) - set(stored))}
        changes = {old: new for old, new in changes.items() if old != new}
        if changes:
            unified[name] = table[name].replace(changes)
            pairs = join_truncated(f"{old!r} and {new!r}" for old, new in changes.items())
            notes.append(f"Under {name}, taken as one: {pairs}.")
    return table.assign(**unified), notes


def _remove_file_names(table: pd.DataFrame, comparison: Comparison) -> tuple[pd.DataFrame, dict[int, ImportSidecar]]:
    """Return `table` and each import's sidecar by origin, without the name of any file with withdrawn trials."""
    matcher = comparison.plan.matcher
    sidecars = {origin: source.imported for origin, source in enumerate(matcher.sources) if source.imported}
    files = {origin: file for origin, (file, _) in comparison.keys_by_origin.items()}
    anonymised_files = {files[origin] for origin in np.unique(matcher.origin[comparison.plan.is_withdrawn])}
    for origin, file in files.items():
        if file in anonymised_files:
            is_unnamed = (matcher.origin == origin) & (table["run"] == sidecars[origin].unnamed_run)
            table = table.assign(run=table["run"].mask(is_unnamed, ANONYMOUS_RUN))
            sidecars[origin] = remove_file_name(sidecars[origin])
    return table, sidecars


def _find_predecessors(
    comparison: Comparison, sidecars: Mapping[int, ImportSidecar], is_stored: Mask, storing_rows: Rows
) -> dict[int, set[str]]:
    """Return by origin the ids of the imports that it supersedes. What remains of an import supersedes that import."""
    matcher = comparison.plan.matcher
    moved_rows = np.flatnonzero(~is_stored & ~matcher.is_incoming)
    old_origins = matcher.origin[moved_rows].tolist()
    successions = {(replacement.origin, replacement.target) for replacement in comparison.replacements}
    successions.update(zip(matcher.origin[storing_rows[moved_rows]].tolist(), old_origins, strict=True))
    successions.update((origin, origin) for origin in set(old_origins))
    predecessors: dict[int, set[str]] = defaultdict(set)
    for successor, origin in successions:
        predecessors[successor] |= {sidecars[origin].id, *sidecars[origin].replaces}
    return predecessors


def _encode_imports(
    store: StoreSnapshot,
    table: pd.DataFrame,
    matcher: TrialMatcher,
    sidecars: Mapping[int, ImportSidecar],
    predecessors: Mapping[int, set[str]],
) -> dict[int, StoredImport]:
    """Return by origin the import to store for the rows of `matcher.table` that are in `table`, each with a new id."""
    used_ids = set(list_archived_ids(store.study_directory))
    used_ids.update(import_id for sidecar in sidecars.values() for import_id in (sidecar.id, *sidecar.replaces))
    imports = {}
    for origin, rows in table.groupby(matcher.origin[table.index]):
        filled = rows.dropna(axis="columns", how="all")
        content = encode_table(filled)
        import_id = _create_id(hash_table(content) + sidecars[origin].input.sha256, used_ids)
        used_ids.add(import_id)
        factors = [name for name in matcher.label_names[2:] if name in filled]
        sidecar = replace(sidecars[origin], id=import_id, factors=factors, replaces=sorted(predecessors[origin]))
        imports[origin] = StoredImport(content, sidecar)
    return imports


def _create_id(content_hash: str, used_ids: Collection[str]) -> str:
    """Return an id that is the same on any computer, so that merging two that imported one file leaves one table."""
    import_id = hash_record(content_hash)[:12]
    while import_id in used_ids:
        import_id = hash_record(import_id)[:12]
    return import_id


def _add_compared_ids(imports: dict[int, StoredImport], matcher: TrialMatcher, is_stored: Mask) -> list[StoredImport]:
    """Return `imports`, each with `beside` set to the other runs that will have any of its participants in its task."""
    ids = [source.sidecar.id for source in matcher.sources]
    for origin, stored in imports.items():
        ids[origin] = stored.sidecar.id
    origins_by_key = defaultdict(set)
    for sequence in matcher.sequences:
        if is_stored[sequence.rows].any():
            origins_by_key[sequence.key].add(sequence.origin)
    compared_ids: dict[int, set[str]] = defaultdict(set)
    for origins in origins_by_key.values():
        for origin in origins:
            compared_ids[origin].update(ids[other] for other in origins - {origin})
    return [
        StoredImport(content, replace(sidecar, beside=sorted(compared_ids[origin])))
        for origin, (content, sidecar) in imports.items()
    ]
