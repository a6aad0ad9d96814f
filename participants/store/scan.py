"""Classification of each file under `participants/` and `models/` as a valid run, an issue or unrecognised."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pyarrow as pa

from ...core.errors import UserError
from ...core.files import is_system_file
from ...core.json_records import read_record
from ...core.messages import format_count, format_option
from ...core.transaction import recover_transaction
from ..ids import ID_PATTERN
from ..metadata.metadata_table import METADATA_PATH, MetadataTable
from ..registry import RECORD_FILE_NAME, STAMP_PREFIX, Participant, get_stamp_name
from ..response_table import Columns
from ..withdrawal.records import WITHDRAWAL_DIRECTORY, WithdrawalIndex, read_withdrawals
from . import integrity
from .integrity import IntegrityIssue
from .runs import Run, StoredTableParser, read_responses
from .sidecars import IMPORT_DIRECTORY, ImportSidecar, SessionSidecar, Sidecar, read_sidecar

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".numbers", ".zip")
STORED_NAME_PATTERN = re.compile(
    rf"[a-z]_run1\b|_[0-9a-f]{{12}}\b|^participant\b.*\.json|^{STAMP_PREFIX}", re.IGNORECASE
)
STAMP_NAME_PATTERN = re.compile(rf"{STAMP_PREFIX}\w+\.json")
MAX_DISPLAYED_ISSUES = 3


@dataclass
class StoreSnapshot:
    """The stored data of a study at the time of a scan. `runs` has no row of a withdrawn participant."""

    study_directory: Path
    withdrawals: WithdrawalIndex
    participants: list[Participant] = field(default_factory=list)  # the registrations, sorted by id
    metadata: MetadataTable = field(default_factory=MetadataTable)
    metadata_needs_erasure: bool = False
    runs: list[Run[Sidecar]] = field(default_factory=list)
    issues: list[IntegrityIssue] = field(default_factory=list)
    invalid_runs: list[tuple[Path, Sidecar]] = field(default_factory=list)  # runs with an integrity issue
    unrecognised_files: list[Path] = field(default_factory=list)  # tables that cubeturn neither wrote nor reads
    imports_to_erase: list[Run[ImportSidecar]] = field(default_factory=list)  # with their withdrawn participants' rows
    pending_deletions: set[str] = field(default_factory=set)  # withdrawn ids that still have files or rows
    ids: set[str] = field(default_factory=set)  # every id that is or was in use

    def select_runs[SidecarT: Sidecar](self, sidecar_type: type[SidecarT]) -> list[Run[SidecarT]]:
        return [run for run in self.runs if isinstance(run.sidecar, sidecar_type)]  # type: ignore[misc]

    @property
    def factors(self) -> list[str]:
        """The custom factors that the imports have columns for."""
        imports = self.select_runs(ImportSidecar)
        names = [name for run in imports for name in run.sidecar.factors if name in run.table.schema.names]
        return list(dict.fromkeys(names))

    def take_responses(self, columns: Columns) -> pd.DataFrame:
        """Return all rows as one table, and empty `runs`, so that a large study is not in memory twice."""
        self.runs.reverse()
        return read_responses((self.runs.pop() for _ in range(len(self.runs))), columns)

    def check_integrity(self, participant_id: str | None = None) -> Self:
        """Raise `UserError` if `issues` is not empty. With `participant_id`, check only that participant's files."""
        messages = [issue.message for issue in self.issues if participant_id in (None, issue.participant)]
        if not messages:
            return self
        omitted_count = len(messages) - MAX_DISPLAYED_ISSUES
        if omitted_count > 0:
            messages[MAX_DISPLAYED_ISSUES:] = [f"Status lists {format_count(omitted_count, 'more such problem')}."]
        raise UserError(" ".join(messages))


def recover_and_scan_store(study_directory: Path, columns: Columns, include_models: bool = False) -> StoreSnapshot:
    """Roll back any interrupted transaction in `study_directory`, and then return `scan_store` of it."""
    recover_transaction(study_directory)
    return scan_store(study_directory, columns, include_models)


def scan_store(study_directory: Path, columns: Columns, include_models: bool = False) -> StoreSnapshot:
    """Read the participants' runs, and if `include_models` is set those of models too. No file is changed."""
    store = StoreSnapshot(study_directory, read_withdrawals(study_directory))
    scanner = _StoreScanner(store, StoredTableParser(columns))
    root_names = ["models", "participants"] if include_models else ["participants"]
    for root_name in root_names:
        for directory, subdirectory_names, file_names in (study_directory / root_name).walk(follow_symlinks=True):
            subdirectory_names[:] = sorted(filterfalse(is_system_file, subdirectory_names))
            scanner.scan_directory(directory, sorted(filterfalse(is_system_file, file_names)))
    store.issues = list(dict.fromkeys([*store.issues, *integrity.find_cross_run_issues(store.runs)]))
    store.ids |= {record.participant for record in store.withdrawals.records if record.participant}
    return store


def is_cubeturn_file(path: Path) -> bool:
    """Return True if the name or the header of `path` is that of a stored file, or of a copy of one."""
    if path.suffix.lower() in (*TABLE_SUFFIXES, ".json", ".bak") and STORED_NAME_PATTERN.search(path.name):
        return True
    with path.open("rb") as file:
        header = file.readline(2000).replace(b"\0", b"")
    return all(name in header for name in (b"participant", b"observer", b"task", b"correct"))


@dataclass
class _StoreScanner:
    """Classifies the files of one directory at a time, and adds the results to `store`."""

    store: StoreSnapshot
    parser: StoredTableParser

    def scan_directory(self, directory: Path, file_names: list[str]) -> None:
        """Add the files `file_names` of `directory` to the snapshot, according to the directory's role."""
        relative_path = directory.relative_to(self.store.study_directory)
        if relative_path == WITHDRAWAL_DIRECTORY or not file_names:
            return
        participant_id = _get_participant_id(relative_path)
        if relative_path == METADATA_PATH.parent:
            self._scan_metadata_directory(directory, file_names)
        elif participant_id and self.store.withdrawals.find_registered(participant_id):
            self._scan_withdrawn_directory(directory, participant_id)
        elif len(relative_path.parts) != 2:
            self._scan_misplaced_directory(directory, file_names)
        else:
            self._scan_run_directory(directory, file_names, participant_id)

    def _scan_withdrawn_directory(self, directory: Path, participant_id: str) -> None:
        """Mark `directory` for deletion, unless its registration differs from the one that was withdrawn."""
        record = self.store.withdrawals.find_registered(participant_id)
        with suppress(UserError, FileNotFoundError):
            participant = read_record(directory / RECORD_FILE_NAME, Participant)
            if record and record.identity_keys and participant.identity_key not in record.identity_keys:
                message = integrity.explain_reused_id(self.store.study_directory, directory)
                self._add_issue(directory, message, participant_id)
                return
        self.store.pending_deletions.add(participant_id)

    def _scan_metadata_directory(self, directory: Path, file_names: list[str]) -> None:
        """Read `people.json` without its withdrawn participants. Any other file in `directory` is an issue."""
        store = self.store
        hint = f"Move it out of the study, and import its participants again with {format_option('people', 'FILE')}."
        for name in file_names:
            if name != METADATA_PATH.name:
                path = directory / name
                self._add_issue(path, f"{path} is a copy of {METADATA_PATH.name}, or was added manually. {hint}")
        if METADATA_PATH.name not in file_names:
            return
        metadata_path = directory / METADATA_PATH.name
        try:
            stored_metadata = read_record(metadata_path, MetadataTable, hint)
        except UserError as error:
            self._add_issue(metadata_path, str(error))
            return
        store.metadata = stored_metadata.remove_withdrawn(store.withdrawals)
        store.metadata_needs_erasure = store.metadata != stored_metadata
        store.pending_deletions |= stored_metadata.people.keys() - store.metadata.people.keys()

    def _scan_misplaced_directory(self, directory: Path, file_names: list[str]) -> None:
        """Report cubeturn's files at the wrong depth, as after copying one `participants/` into another."""
        study_directory = self.store.study_directory
        holds_records = directory.name in (WITHDRAWAL_DIRECTORY.name, METADATA_PATH.parent.name)
        recognised_names = [name for name in file_names if holds_records or is_cubeturn_file(directory / name)]
        self._add_unrecognised_files(directory / name for name in file_names if name not in recognised_names)
        if not recognised_names:
            return
        if directory.parent == study_directory:
            hint = f"Move it into the directory that it belongs to, or out of {directory}."
        else:
            hint = integrity.explain_nested_directory(study_directory, directory.parent)
            self.store.ids.add(directory.name)
            if self.store.withdrawals.find_registered(directory.name):
                self.store.pending_deletions.add(directory.name)
        path = directory / min(recognised_names, key=lambda name: not name.endswith(".csv"))
        self._add_issue(path, f"{path} is in a directory where it is not read. {hint}")

    def _scan_run_directory(self, directory: Path, file_names: list[str], participant_id: str | None) -> None:
        """Read the runs in the directory of a participant, of a model or of the imports."""
        if participant_id:
            self.store.ids.add(participant_id)
        remaining_names = set(file_names)
        participant = None
        if RECORD_FILE_NAME in remaining_names:
            stamp_names = set(filter(STAMP_NAME_PATTERN.fullmatch, file_names))
            remaining_names -= {RECORD_FILE_NAME, *stamp_names}
            participant = self._read_participant(directory, stamp_names, participant_id)
        for table_path in _find_table_paths(directory, remaining_names):
            remaining_names -= {table_path.name, table_path.with_suffix(".json").name}
            self._read_run(table_path, participant, participant_id)
        for name in sorted(remaining_names):
            self._classify_orphan_file(directory / name, participant_id)

    def _classify_orphan_file(self, path: Path, participant_id: str | None) -> None:
        """Add a file that belongs to no run as an issue if it resembles a stored file, or else as unrecognised."""
        study_directory = self.store.study_directory
        is_imported_table = path.parent == study_directory / IMPORT_DIRECTORY and path.suffix in TABLE_SUFFIXES
        if is_imported_table or is_cubeturn_file(path):
            self._add_issue(path, integrity.explain_orphan_file(study_directory, path), participant_id)
        else:
            self._add_unrecognised_files([path])

    def _read_participant(
        self, directory: Path, stamp_names: set[str], participant_id: str | None
    ) -> Participant | None:
        """Add and return the registration in `directory`. If it is invalid, add an issue and return None."""
        record_path = directory / RECORD_FILE_NAME
        try:
            participant = read_record(record_path, Participant)
        except UserError as error:
            self._add_issue(record_path, str(error), participant_id)
            return None
        if participant.id != directory.name:
            message = f"{directory} holds the data of {participant.id}. Give it that name, or move it out of the study."
            self._add_issue(record_path, message, participant_id)
            return None
        self.store.participants.append(participant)
        if stamp_names - {get_stamp_name(participant.registered)}:
            message = integrity.explain_id_collision(self.store.study_directory, directory)
            self._add_issue(directory, message, participant_id)
        return participant

    def _read_run(self, path: Path, participant: Participant | None, participant_id: str | None) -> None:
        """Add the run whose table is at `path`, or an issue if it is invalid."""
        study_directory = self.store.study_directory
        sidecar_path = path.with_suffix(".json")
        if re.match(rf"participant\b|{STAMP_PREFIX}", path.name):  # a renamed copy of a record or of a stamp
            self._add_issue(path, integrity.explain_orphan_file(study_directory, sidecar_path), participant_id)
            return
        sidecar = None
        try:
            sidecar = read_sidecar(sidecar_path)
            run = integrity.read_run(study_directory, path, sidecar, participant, self.parser)
        except UserError as error:
            self._add_issue(path, str(error), participant_id)
            if sidecar:
                self._add_invalid_run(path, sidecar)
            return
        if run and isinstance(sidecar, ImportSidecar):
            self._add_import(Run(path, sidecar, run.ipc_buffer))
        elif run:
            self.store.runs.append(run)

    def _add_invalid_run(self, path: Path, sidecar: Sidecar) -> None:
        self.store.invalid_runs.append((path, sidecar))
        if isinstance(sidecar, SessionSidecar) and self.store.withdrawals.find_registered(sidecar.participant):
            self.store.pending_deletions.add(sidecar.participant)

    def _add_import(self, run: Run[ImportSidecar]) -> None:
        """Add `run` without the rows of withdrawn participants. If it has any such rows, schedule it for erasure."""
        participant_ids = set(run.list_participants())
        withdrawn_ids = set(filter(self.store.withdrawals.find, participant_ids))
        self.store.ids |= participant_ids - withdrawn_ids
        self.store.pending_deletions |= withdrawn_ids
        if withdrawn_ids or not participant_ids:
            self.store.imports_to_erase.append(run)
            is_retained = pa.array(
                [row_id not in withdrawn_ids for row_id in run.get_column("participant")], pa.bool_()
            )
            run = Run.from_table(run.path, run.sidecar, run.table.filter(is_retained))
        if len(run.table):
            self.store.runs.append(run)

    def _add_issue(self, path: Path, message: str, participant_id: str | None = None) -> None:
        self.store.issues.append(IntegrityIssue(path, message, participant_id))

    def _add_unrecognised_files(self, paths: Iterable[Path]) -> None:
        """Record those of `paths` that are tables. Other files, such as consent forms, are ignored."""
        self.store.unrecognised_files += [path for path in paths if path.name.lower().endswith(TABLE_SUFFIXES)]


def _get_participant_id(relative_path: Path) -> str | None:
    """Return ID if `relative_path` is in `participants/ID`, or else None."""
    match relative_path.parts:
        case ("participants", name, *_) if ID_PATTERN.fullmatch(name):
            return name
        case _:
            return None


def _find_table_paths(directory: Path, file_names: set[str]) -> list[Path]:
    """Return the sorted table paths of the sidecars among `file_names`. A returned table may not exist."""
    table_names = sorted(f"{Path(name).stem}.csv" for name in file_names if Path(name).suffix == ".json")
    is_model_directory = directory.parent.name == "models"
    table_paths = []
    for name in table_names:
        path = directory / name
        has_table = name in file_names
        if is_cubeturn_file(path.with_suffix(".json")) or (
            has_table and (is_model_directory or is_cubeturn_file(path))
        ):
            table_paths.append(path)
    return table_paths
