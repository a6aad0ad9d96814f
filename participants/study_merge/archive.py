"""Merging set-aside banks with their runs, and the user's files in participants' directories."""

import filecmp
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ...core.files import hash_file, hash_record
from ..store.archive import ARCHIVE_DIRECTORY
from .copies import StudyCopy


def merge_archives(study: StudyCopy, other: StudyCopy) -> StudyCopy:
    """Return `study` with the set-aside runs and the attachments of `other`. No file is overwritten."""
    roots = _assign_archive_directories(study, other)
    tables = {table.path: table for table in study.archived_runs}
    for table in other.archived_runs:
        if not any(
            (existing.sidecar, existing.content) == (table.sidecar, table.content) for existing in tables.values()
        ):
            moved = replace(table, root=roots.get(table.root, table.root))
            moved = table.to_archived() if moved.path in tables else moved
            tables.setdefault(moved.path, moved)
    attachments = dict(study.attachments)
    for path, source in other.attachments.items():
        root = Path(*path.parts[:2])
        destination = roots.get(root, root) / path.relative_to(root)
        if destination in attachments and not filecmp.cmp(attachments[destination], source, shallow=False):
            destination = destination.with_stem(f"{destination.stem}.{hash_file(source)[:8]}")
        attachments.setdefault(destination, source)
    return replace(study, archived_runs=list(tables.values()), attachments=attachments)


def _assign_archive_directories(study: StudyCopy, other: StudyCopy) -> dict[Path, Path]:
    """Return a destination for each set-aside bank of `other`. Each copy numbers them from 1."""
    study_hashes = _hash_archived_banks(study)
    roots_by_hash = {bank_hash: root for root, bank_hash in study_hashes.items()}
    destinations = {}
    for root, bank_hash in _hash_archived_banks(other).items():
        if study_hashes.get(root, bank_hash) != bank_hash:
            destinations[root] = roots_by_hash.get(bank_hash, root.with_name(f"{root.name}-{bank_hash}"))
    return destinations


def _hash_archived_banks(copy: StudyCopy) -> dict[Path, str]:
    """Return a hash of the manifests in each directory under set-aside/ that has any."""
    manifest_hashes = defaultdict(list)
    for path, source in sorted(copy.attachments.items()):
        if path.full_match(ARCHIVE_DIRECTORY / "*/banks/*/manifest.json"):
            manifest_hashes[Path(*path.parts[:2])].append(hash_file(source))
    return {root: hash_record(hashes)[:8] for root, hashes in manifest_hashes.items()}
