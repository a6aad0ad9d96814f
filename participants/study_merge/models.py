"""Merging the tables of models and of the observers that were simulated from them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..store.sidecars import ModelSidecar, Sidecar
from .copies import StudyCopy
from .options import MergeOptions
from .tables import StoredTable

type Scores = dict[Path, StoredTable[ModelSidecar]]  # one model's tables on one bank


def merge_models(
    study: StudyCopy, other: StudyCopy, bank_hashes: Mapping[str, str], options: MergeOptions
) -> tuple[StudyCopy, list[str]]:
    """Return `study` with the model tables of `other`, and a note for each table that is not on the study's bank.

    Where both copies have different scores, the rejected ones move to set-aside/, which decides later merges.
    """
    other_tables = [table for table in other.models if _is_on_bank(table.sidecar, bank_hashes)]
    skipped_paths = sorted({table.path for table in other.models} - {table.path for table in other_tables})
    scores = _group_by_model(study.models)
    rejected_tables: list[StoredTable[Sidecar]] = []
    conflicts = []
    for key, other_scores in _group_by_model(other_tables).items():
        study_scores = scores[key]
        paths = [path for path, table in study_scores.items() if other_scores.get(path, table).content != table.content]
        if not paths:
            scores[key] = other_scores | study_scores
            continue
        study_table = study_scores[paths[0]]
        is_study_stale = _is_archived(study_table, other) or not _is_on_bank(study_table.sidecar, bank_hashes)
        if is_study_stale == _is_archived(other_scores[paths[0]], study):
            conflicts.append(f"{paths[0].as_posix()} has different scores in the study and in the other copy")
            scores[key], rejected = options.choose(study_scores, other_scores)
            rejected_tables += [table.to_archived() for table in rejected.values()]
        elif is_study_stale:
            scores[key] = other_scores
            rejected_tables += [table.to_archived() for table in study_scores.values()]
    options.check_preference(conflicts)
    models = [table for tables in scores.values() for table in tables.values()]
    notes = [f"Skipped {other.directory / path}, which was scored on another bank." for path in skipped_paths]
    return replace(study, models=models, archived_runs=[*study.archived_runs, *rejected_tables]), notes


def _is_on_bank(sidecar: ModelSidecar, bank_hashes: Mapping[str, str]) -> bool:
    """Return False if the study has built the bank of `sidecar` with another hash."""
    return bank_hashes.get(sidecar.bank or sidecar.task, sidecar.bank_hash) == sidecar.bank_hash


def _is_archived(table: StoredTable[ModelSidecar], copy: StudyCopy) -> bool:
    return any(archived.content == table.content for archived in copy.archived_runs)


def _group_by_model(tables: Sequence[StoredTable[ModelSidecar]]) -> dict[Path, Scores]:
    """Group `tables` by the path of the model's responses, since simulated observers depend on those."""
    groups: dict[Path, Scores] = defaultdict(dict)
    for table in sorted(tables, key=lambda table: table.sidecar.observer):
        groups[replace(table.sidecar, observer="model").relative_path][table.path] = table
    return groups
