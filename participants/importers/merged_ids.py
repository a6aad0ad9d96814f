"""Recognising a source file whose participants `merge` has stored under a prefix."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..store.scan import StoreSnapshot
from ..store.sidecars import ImportSidecar
from .file_reader import ReadResult
from .incoming_trials import SourceKey
from .replacement import Comparer, Comparison


def find_merged_ids(
    store: StoreSnapshot, read_result: ReadResult, sidecars: Mapping[SourceKey, ImportSidecar], compare: Comparer
) -> dict[SourceKey, ImportSidecar]:
    """Return, with `original_ids` set, the sidecar of each file that has the trials of a renamed participant.

    An id is not renamed if its trials also match those that are stored under that very id.
    """
    candidates = _list_candidates(store, read_result, sidecars)
    if not candidates:
        return {}
    unchanged = set(_iterate_matches(compare({})))
    verified = {}
    while attempts := {key: options.pop() for key, options in candidates.items() if options and key not in verified}:
        for key, participant_id in _iterate_matches(compare(attempts)):
            original_ids = (attempts[key].original_ids if key in attempts else None) or {}
            if participant_id in original_ids and (key, original_ids[participant_id]) not in unchanged:
                verified[key] = attempts[key]
    return verified


def _list_candidates(
    store: StoreSnapshot, read_result: ReadResult, sidecars: Mapping[SourceKey, ImportSidecar]
) -> dict[SourceKey, list[ImportSidecar]]:
    """Return for each file its sidecar with the `original_ids` of each stored import that renamed any of its ids."""
    imports_by_id = defaultdict(list)
    for run in store.select_runs(ImportSidecar):
        for original_id in (run.sidecar.original_ids or {}).values():
            imports_by_id[run.sidecar.task, run.sidecar.prefix, original_id].append(run.sidecar)
    candidates: dict[SourceKey, list[ImportSidecar]] = defaultdict(list)
    for table in read_result.tables if imports_by_id else ():
        for file, task, source_id in table.groupby(["file", "task", "participant"]).size().index:
            sidecar = sidecars[file, task]
            for stored in imports_by_id.get((task, sidecar.prefix, sidecar.prefix + source_id), []):
                candidate = replace(sidecar, original_ids=stored.original_ids)
                if not sidecar.id and candidate not in candidates[file, task]:  # A restored import keeps its ids.
                    candidates[file, task].append(candidate)
    return candidates


def _iterate_matches(comparison: Comparison) -> Iterator[tuple[SourceKey, str]]:
    """Yield each file and id whose trials repeat, or nearly repeat, stored ones with that id."""
    keys_by_origin = comparison.keys_by_origin
    for match in (*comparison.plan.repeats, *comparison.plan.conflicts):
        if match.kind == "duplicate" and match.new.key == match.old.key and match.old.source.is_stored_import:
            yield keys_by_origin[match.new.origin], match.new.participant
