"""The archive in `set-aside/`: replaced imports, and piloted banks."""

from dataclasses import replace
from itertools import count, filterfalse
from pathlib import Path
from typing import NamedTuple

from ...core.errors import UserError
from ...core.json_records import RESTORE_HINT, encode_record
from ...core.transaction import FileTransaction, lock_study, open_transaction
from .runs import hash_table
from .scan import StoreSnapshot
from .sidecars import ImportSidecar, SessionSidecar, Sidecar, read_sidecar

ARCHIVE_DIRECTORY = Path("set-aside")
ARCHIVED_IMPORT_DIRECTORY = ARCHIVE_DIRECTORY / "imports"

type StoredRuns = list[tuple[Path, Sidecar]]


class StoredImport(NamedTuple):
    """An import's CSV bytes and its sidecar."""

    content: bytes
    sidecar: ImportSidecar


def get_archive_path(study_directory: Path, import_id: str) -> Path:
    """Return the path of an archived import's CSV. Its sidecar has the same stem."""
    return study_directory / ARCHIVED_IMPORT_DIRECTORY / f"{import_id}.csv"


def list_archived_ids(study_directory: Path) -> list[str]:
    """Return the ids of the archived imports, sorted."""
    return sorted(path.stem for path in (study_directory / ARCHIVED_IMPORT_DIRECTORY).glob("[0-9a-f]" * 12 + ".csv"))


def read_archived_import(study_directory: Path, import_id: str) -> StoredImport:
    """Return one archived import. Raise `UserError` if its sidecar is missing or its checksum differs."""
    path = get_archive_path(study_directory, import_id)
    sidecar_path = path.with_suffix(".json")
    sidecar = read_sidecar(sidecar_path) if sidecar_path.exists() else None
    content = path.read_bytes()
    if not isinstance(sidecar, ImportSidecar) or (sidecar.id, sidecar.sha256) != (import_id, hash_table(content)):
        raise UserError(f"{path} or its sidecar is damaged. {RESTORE_HINT} If there is none, delete both files.")
    return StoredImport(content, sidecar)


def read_archived_imports(study_directory: Path) -> list[StoredImport]:
    """Return every archived import, sorted by id."""
    return [read_archived_import(study_directory, import_id) for import_id in list_archived_ids(study_directory)]


def archive_import(transaction: FileTransaction, study_directory: Path, content: bytes, sidecar: ImportSidecar) -> None:
    """Write an import to the archive as part of `transaction`. The caller removes it from `participants/`."""
    path = get_archive_path(study_directory, sidecar.id)
    transaction.write(path, content)
    transaction.write(path.with_suffix(".json"), encode_record(replace(sidecar, sha256=hash_table(content))))


def list_runs_on_bank(store: StoreSnapshot, task: str) -> StoredRuns:
    """Return each run, valid or not, that refers to a bank of `task`."""
    runs = [*((run.path, run.sidecar) for run in store.runs), *store.invalid_runs]
    return [(path, sidecar) for path, sidecar in runs if sidecar.task == task and sidecar.bank_hash]


def archive_bank(study_directory: Path, task: str, runs: StoredRuns) -> None:
    """Move the banks of `task` and `runs` atomically into a new directory of `set-aside/`, at their relative paths.

    Raises `UserError` if any of `runs` is a participant's, other than a pilot.
    """
    for path, sidecar in runs:
        is_pilot = isinstance(sidecar, SessionSidecar) and sidecar.pilot
        if sidecar.observer == "human" and not is_pilot:
            raise UserError(f"{path} is a participant's run, so the {task} bank must stay. Start a new study.")
    with lock_study(study_directory), open_transaction(study_directory) as transaction:
        candidates = (study_directory / ARCHIVE_DIRECTORY / f"{task}-{number}" for number in count(1))
        archive_directory = next(filterfalse(_contains_files, candidates))
        paths = [path.with_suffix(suffix) for path, _ in runs for suffix in (".csv", ".json")]
        for pattern in (f"banks/{task}", f"banks/{task}.*", f"trials/{task}.*"):
            paths += study_directory.glob(pattern)
        for path in filter(Path.exists, paths):
            transaction.move(path, archive_directory / path.relative_to(study_directory))


def _contains_files(directory: Path) -> bool:
    """Return True if any file is under `directory`. A transaction that was rolled back leaves empty directories."""
    return any(path.is_file() for path in directory.rglob("*"))
