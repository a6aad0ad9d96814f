"""Finding and deleting the files of a withdrawn participant. Only files that cubeturn wrote are deleted."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from ...core.errors import UserError
from ...core.files import is_system_file
from ...core.json_records import read_record
from ...core.tables.readers import read_table
from ..ids import normalise_id
from ..registry import RECORD_FILE_NAME, Participant
from ..store.scan import StoreSnapshot, is_cubeturn_file
from .records import WithdrawalRecord, hash_id

TEMPORARY_FILE_PATTERN = re.compile(r"\..+\.\d+\.part")  # of an interrupted atomic write


def list_participant_files(store: StoreSnapshot, participant_id: str) -> Iterator[Path]:
    """Yield what cubeturn wrote in the participant's directories, copies of that, and any temporary file."""
    for directory in _list_directories(store, participant_id):
        for path in directory.iterdir():
            is_temporary = TEMPORARY_FILE_PATTERN.fullmatch(path.name) or is_system_file(path.name)
            is_data = path.is_file() and path.suffix in (".csv", ".json") and is_cubeturn_file(path)
            if is_temporary or (is_data and _read_ids(path) <= {normalise_id(participant_id)}):
                yield path
    for name in ("participants/_imported", "report"):
        paths = (store.study_directory / name).rglob(".*.part")
        yield from (path for path in paths if TEMPORARY_FILE_PATTERN.fullmatch(path.name))


def delete_files(paths: Collection[Path]) -> Iterator[str]:
    """Delete `paths` and the directories that become empty. Yield a message for each failure."""
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            yield f"{path} could not be deleted ({error.strerror}): close the program that has it open."
    remove_empty_parents(paths)


def remove_empty_parents(paths: Collection[Path]) -> None:
    """Remove the parent directory of each of `paths` if it is empty."""
    for directory in sorted({path.parent for path in paths}, reverse=True):
        with suppress(OSError):
            directory.rmdir()


def find_remaining_copies(store: StoreSnapshot, participant_id: str, valid_paths: Collection[Path]) -> Iterator[Path]:
    """Yield each table outside `valid_paths` that has rows of `participant_id`: a copy, or a damaged table."""
    record = store.withdrawals.find(participant_id)
    for name in ("participants", "set-aside", "report"):
        for path in (store.study_directory / name).rglob("[!.]*"):
            is_copy = path.is_file() and path not in valid_paths and is_cubeturn_file(path)
            has_rows = is_copy and normalise_id(participant_id) in _read_ids(path)
            if has_rows and not _is_of_other_participant(path.parent, record):
                yield path


def list_user_files(store: StoreSnapshot, participant_id: str) -> list[Path]:
    """Return the files that remain in the participant's directories and in report/."""
    directories = [*_list_directories(store, participant_id), store.study_directory / "report"]
    paths = (path for directory in directories for path in sorted(directory.rglob("[!.]*")))
    return [path for path in paths if path.is_file() and not is_system_file(path.name)]


def _list_directories(store: StoreSnapshot, participant_id: str) -> Iterator[Path]:
    """Yield the participant's directory, and any nested, renamed or set-aside copy of it."""
    study = store.study_directory
    copies = {
        path.parent for path, sidecar in store.invalid_runs if getattr(sidecar, "participant", None) == participant_id
    }
    for directory in [*study.glob("participants/**/"), *study.glob("set-aside/*/participants/*/")]:
        if directory.name.startswith(participant_id) and directory in copies and directory.name not in store.ids:
            yield directory
        elif normalise_id(directory.name) == normalise_id(participant_id):
            record = store.withdrawals.find_registered(directory.name)
            if record and not _is_of_other_participant(directory, record):
                yield directory


def _is_of_other_participant(directory: Path, record: WithdrawalRecord | None) -> bool:
    """Return True if `directory` is of another participant with the id of `record`, as from another computer."""
    if record and record.identity_keys:
        with suppress(UserError, FileNotFoundError):
            participant = read_record(directory / RECORD_FILE_NAME, Participant)
            return hash_id(participant.id) == record.id_hash and participant.identity_key not in record.identity_keys
    return False


def _read_ids(path: Path) -> set[str]:
    """Return the normalised participant ids in the table at `path`; none for a sidecar or an unreadable table."""
    if path.suffix != ".json":
        with suppress(UserError, KeyError):
            return set(map(normalise_id, read_table(path)["participant"].unique()))
    return set()
