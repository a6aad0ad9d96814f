"""Withdrawing a participant: deleting all data that cubeturn stored for them, and nothing else."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from ...core.errors import UserError
from ...core.json_records import encode_record, get_timestamp
from ...core.messages import format_command, join_truncated, join_words
from ...core.transaction import lock_study, open_transaction
from ..ids import normalise_id
from ..metadata.metadata_table import METADATA_PATH
from ..registry import lock_participant
from ..response_table import GENERAL_COLUMNS
from ..store.archive import (
    ARCHIVED_IMPORT_DIRECTORY,
    StoredImport,
    archive_import,
    get_archive_path,
    list_archived_ids,
    read_archived_import,
)
from ..store.runs import Run, remove_run, store_run
from ..store.scan import StoreSnapshot, recover_and_scan_store
from ..store.sidecars import ImportSidecar, Sidecar
from .file_removal import delete_files, find_remaining_copies, list_participant_files, list_user_files
from .fingerprints import create_fingerprints
from .records import WithdrawalRecord, hash_id, merge_records, write_withdrawal_record
from .row_removal import compose_renames, parse_as_text, remove_withdrawn_from_archive, remove_withdrawn_rows

PSEUDONYM_PATTERN = re.compile(r"[A-Za-z]{0,4}[-_]?\d+")  # an id that cannot be a personal name
MAX_LISTED_FAILURES = 5


def erase_participant(
    study: Path,
    participant: str,
    confirm: Callable[[], bool],
    announce: Callable[[str], object],
    list_report_files: Callable[[], Sequence[Path]],
) -> bool:
    """Delete the report and all data of `participant` except the withdrawal record. Return False if not confirmed.

    The record is written first: from then on no reader returns their rows, and a second call completes the deletion.
    """
    scan = partial(recover_and_scan_store, study, GENERAL_COLUMNS)
    with lock_participant(study, participant):
        stored_id = _find_stored_id(scan(), participant)
        if stored_id != participant:
            announce(f"{participant} is stored as {stored_id}.")
        if not confirm():
            return False
        with lock_study(study):
            record = _create_record(scan(), stored_id)
            write_withdrawal_record(study, record)
            store = scan()
            failures = list(_erase_stored_rows(store))
            failures += delete_files([*list_participant_files(store, stored_id), *list_report_files()])
            failures += _check_remaining_copies(scan(), stored_id)
            if failures:
                causes = " ".join(failures[:MAX_LISTED_FAILURES])
                command = format_command("withdraw", study, participant=participant)
                raise UserError(f"The withdrawal is NOT complete. {causes} Then run: {command}")
            write_withdrawal_record(study, replace(record, finished=True))
            if user_files := join_truncated(list_user_files(store, stored_id)):
                announce(
                    f"cubeturn did not write these files, and left them. Remove the data of {stored_id} from them "
                    f"yourself: {user_files}."
                )
    return True


def _check_remaining_copies(store: StoreSnapshot, participant_id: str) -> Iterator[str]:
    """Yield a message for each copied or damaged table that still has rows of `participant_id`."""
    study = store.study_directory
    valid_paths = {run.path for run in store.runs}
    valid_paths.update(get_archive_path(study, stored.sidecar.id) for stored in _read_valid_archive(study))
    for path in find_remaining_copies(store, participant_id, valid_paths):
        yield f"{path} still holds their rows: delete it."


def _select_spellings(participant_id: str, candidates: Collection[str]) -> list[str]:
    """Return those `candidates` that are spellings of `participant_id`, sorted."""
    return sorted(name for name in candidates if normalise_id(name) == normalise_id(participant_id))


def _read_valid_archive(study: Path) -> list[StoredImport]:
    """Return the archived imports except damaged ones, which `_check_remaining_copies` reports."""
    archived = []
    for import_id in list_archived_ids(study):
        with suppress(UserError):
            archived.append(read_archived_import(study, import_id))
    return archived


def _iterate_archived_tables(study: Path) -> Iterator[tuple[ImportSidecar, pd.DataFrame]]:
    """Yield each archived import, with the current ids in the column `current_id`."""
    archived = _read_valid_archive(study)
    for content, sidecar in archived:
        table = parse_as_text(content)
        yield sidecar, table.assign(current_id=table["participant"].replace(compose_renames(sidecar, archived)))


def _find_stored_id(store: StoreSnapshot, participant: str) -> str:
    """Return `participant` as the study spells it. Raise `UserError` if it is unknown or ambiguous."""
    matches = _select_spellings(participant, store.ids | store.pending_deletions)
    matches = matches or _select_spellings(participant, store.metadata.people)
    if not matches:
        tables = _iterate_archived_tables(store.study_directory)
        matches = _select_spellings(participant, {name for _, table in tables for name in table["current_id"]})[:1]
    if not matches and not store.withdrawals.find(participant):
        command = format_command("status", store.study_directory)
        raise UserError(f"There is no participant {participant!r}. To see the ids, run: {command}")
    if participant in matches or not matches:
        return participant
    if len(matches) > 1:
        raise UserError(f"{participant} could be {join_words(matches, 'or')}. Pass one of these exactly.")
    return matches[0]


def _iterate_participant_rows(store: StoreSnapshot, participant_id: str) -> Iterator[tuple[Sidecar, pd.DataFrame]]:
    """Yield the participant's rows in each table that has any, archived imports included."""
    for run in store.runs:
        if spellings := _select_spellings(participant_id, run.list_participants()):
            table = run.table.to_pandas()
            yield run.sidecar, table[table["participant"].isin(spellings)]
    for sidecar, table in _iterate_archived_tables(store.study_directory):
        if spellings := _select_spellings(participant_id, table["current_id"].unique()):
            yield sidecar, table[table.pop("current_id").isin(spellings)]


def _create_record(store: StoreSnapshot, participant_id: str) -> WithdrawalRecord:
    """Return an unfinished withdrawal record, with the participant's identity keys and fingerprints."""
    if earlier := store.withdrawals.find_registered(participant_id):
        return replace(earlier, finished=False)
    tables = list(_iterate_participant_rows(store, participant_id))
    imports = [sidecar for sidecar, _ in tables if isinstance(sidecar, ImportSidecar)]
    is_file_name = any(sidecar.input.name and Path(sidecar.input.name).stem in participant_id for sidecar in imports)
    identity_keys = [participant.identity_key for participant in store.participants if participant.id == participant_id]
    for sidecar, rows in tables:
        if isinstance(sidecar, ImportSidecar):
            identity_keys += sidecar.get_identity_keys(rows["participant"].iloc[0])
    record = WithdrawalRecord(
        participant="" if is_file_name and not PSEUDONYM_PATTERN.fullmatch(participant_id) else participant_id,
        id_hash=hash_id(participant_id),
        withdrawn=get_timestamp(),
        finished=False,
        identity_keys=identity_keys,
        fingerprints=[fingerprint for sidecar, rows in tables for fingerprint in create_fingerprints(rows, sidecar)],
    )
    return merge_records(record, record)  # sorts the lists, and drops duplicates


def _erase_stored_rows(store: StoreSnapshot) -> Iterator[str]:
    """Rewrite each file that withdrawn participants share with others. Yield a message for each failure."""
    steps: list[tuple[Path, Callable[[], None]]] = [
        *((run.path, partial(_erase_import, store, run)) for run in store.imports_to_erase),
        (store.study_directory / METADATA_PATH, partial(_erase_metadata, store)),
        (store.study_directory / ARCHIVED_IMPORT_DIRECTORY, partial(_erase_archived_imports, store)),
    ]
    for path, erase_rows in steps:
        try:
            erase_rows()
        except (UserError, OSError) as error:
            yield f"{path} could not be rewritten: {error}"
    for issue in store.issues:
        if issue.path.parent.name == METADATA_PATH.parent.name:
            yield f"{issue.path} may also hold their data. {issue.message}"


def _erase_import(store: StoreSnapshot, run: Run[ImportSidecar]) -> None:
    remainder = remove_withdrawn_rows(StoredImport(run.path.read_bytes(), run.sidecar), store.withdrawals)
    with open_transaction(store.study_directory) as transaction:
        remove_run(transaction, run)
        if remainder:
            store_run(transaction, store.study_directory, *remainder)


def _erase_metadata(store: StoreSnapshot) -> None:
    if store.metadata_needs_erasure:
        with open_transaction(store.study_directory) as transaction:
            transaction.write(store.study_directory / METADATA_PATH, encode_record(store.metadata))


def _erase_archived_imports(store: StoreSnapshot) -> None:
    archived = _read_valid_archive(store.study_directory)
    remainders = remove_withdrawn_from_archive(archived, store.withdrawals)
    with open_transaction(store.study_directory) as transaction:
        for stored, remainder in zip(archived, remainders, strict=True):
            if remainder is None:
                path = get_archive_path(store.study_directory, stored.sidecar.id)
                transaction.remove(path)
                transaction.remove(path.with_suffix(".json"))
            elif remainder != stored:
                archive_import(transaction, store.study_directory, *remainder)
