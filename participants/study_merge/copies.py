"""The data of one copy of a study in memory: reading it, and encoding it as files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import UserError
from ...core.files import encode_json, is_system_file
from ...core.json_records import RESTORE_HINT, encode_record
from ..importers.parsing.column_mapping import FILE_NAME as MAPPINGS_FILE
from ..importers.parsing.column_mapping import ColumnMapping, encode_mappings, load_mappings
from ..metadata.metadata_table import METADATA_PATH, MetadataTable
from ..registry import RECORD_FILE_NAME, Participant, get_participant_directory, get_stamp_name
from ..store.archive import ARCHIVE_DIRECTORY, ARCHIVED_IMPORT_DIRECTORY, get_archive_path, read_archived_imports
from ..store.scan import StoreSnapshot, is_cubeturn_file
from ..store.sidecars import ImportSidecar, ModelSidecar, SessionSidecar, Sidecar
from ..withdrawal.records import WITHDRAWAL_DIRECTORY, WithdrawalRecord, get_record_path
from .tables import ImportTable, SessionTable, StoredTable


@dataclass(frozen=True)
class StudyCopy:
    directory: Path
    participants: dict[str, Participant]  # the registrations, by id
    sessions: list[SessionTable]
    imports: list[ImportTable]
    models: list[StoredTable[ModelSidecar]]
    archived_imports: list[ImportTable]
    archived_runs: list[StoredTable[Sidecar]]  # pilots and scores on a set-aside bank, and runs that a merge rejected
    metadata: MetadataTable
    withdrawals: list[WithdrawalRecord]
    mappings: list[ColumnMapping]
    # Files that are copied without being read: the user's in participants/ID/, and set-aside banks.
    attachments: dict[Path, Path]  # from the path in the study to the file that has the content

    @property
    def participant_ids(self) -> set[str]:
        """The ids that have a registration or imported trials."""
        return {*self.participants, *(name for table in self.imports for name in table.participant_ids)}

    @property
    def replaced_import_ids(self) -> set[str]:
        imports = [*self.imports, *self.archived_imports]
        ancestor_ids = {import_id for table in imports for import_id in table.sidecar.replaces}
        archived_ids = {table.sidecar.id for table in self.archived_imports}
        return (ancestor_ids | archived_ids) - {table.sidecar.id for table in self.imports}

    def encode_files(self) -> dict[Path, bytes]:
        """Return the content of every file except the attachments, by its path in the study."""
        files = {get_record_path(record): encode_record(record) for record in self.withdrawals}
        for participant in self.participants.values():
            directory = get_participant_directory(Path(), participant.id)
            stamp = encode_json({"format": 1, "registered": participant.registered})
            files[directory / RECORD_FILE_NAME] = encode_record(participant)
            files[directory / get_stamp_name(participant.registered)] = stamp
        for tables in (self.sessions, self.imports, self.models, self.archived_runs):
            for table in tables:
                files |= table.encode_files()
        for archived in self.archived_imports:
            files |= archived.encode_files(get_archive_path(Path(), archived.sidecar.id))
        if self.metadata != MetadataTable():
            files[METADATA_PATH] = encode_record(self.metadata)
        if self.mappings:
            files[Path(MAPPINGS_FILE)] = encode_mappings(self.mappings)
        return files


def read_study_copy(store: StoreSnapshot) -> StudyCopy:
    """Read the files that `store` has verified. Imports are read in full, even if a withdrawal is unfinished."""
    study = store.study_directory
    for record in store.withdrawals.records:
        if not record.id_hash.isalnum():  # It may become a file name.
            directory = study / WITHDRAWAL_DIRECTORY
            raise UserError(f"A record in {directory} is damaged: id_hash is {record.id_hash!r}. {RESTORE_HINT}")
    import_paths = sorted({run.path for run in (*store.select_runs(ImportSidecar), *store.imports_to_erase)})
    archived_runs = list(_read_archived_runs(study))
    archived_paths = {path for table in archived_runs for path in table.encode_files()}
    attachments = [*_list_participant_files(store), *_list_archived_files(study)]
    return StudyCopy(
        directory=study,
        participants={participant.id: participant for participant in store.participants},
        sessions=[StoredTable.read(run.path) for run in store.select_runs(SessionSidecar)],
        imports=[StoredTable.read(path) for path in import_paths],
        models=[StoredTable.read(run.path) for run in store.select_runs(ModelSidecar)],
        archived_imports=[StoredTable(sidecar, content) for content, sidecar in read_archived_imports(study)],
        archived_runs=archived_runs,
        metadata=store.metadata,
        withdrawals=store.withdrawals.records,
        mappings=load_mappings(study),
        attachments={path: study / path for path in attachments if path not in archived_paths},
    )


def _list_files(study: Path, directory: Path) -> Iterator[Path]:
    """Yield the path, relative to `study`, of each file in `directory` or below it, except links and system files."""
    for path in sorted(directory.rglob("*")):
        relative_path = path.relative_to(study)
        if path.is_file() and not path.is_symlink() and not any(map(is_system_file, relative_path.parts)):
            yield relative_path


def _list_participant_files(store: StoreSnapshot) -> Iterator[Path]:
    for participant in store.participants:
        paths = _list_files(store.study_directory, get_participant_directory(store.study_directory, participant.id))
        yield from (path for path in paths if not is_cubeturn_file(store.study_directory / path))


def _list_archived_files(study: Path) -> Iterator[Path]:
    return (
        path
        for path in _list_files(study, study / ARCHIVE_DIRECTORY)
        if not path.is_relative_to(ARCHIVED_IMPORT_DIRECTORY)
    )


def _read_archived_runs(study: Path) -> Iterator[StoredTable[Sidecar]]:
    """Yield each table under set-aside/ that has a valid sidecar. Any other file there is an attachment."""
    for path in _list_archived_files(study):
        if path.suffix == ".csv" and (study / path).with_suffix(".json").is_file():
            try:
                table: StoredTable[Sidecar] = StoredTable.read(study / path, Path(*path.parts[:2]))
                if table.path == path and table.participant_ids:
                    yield table
            except UserError, ValueError:
                continue
