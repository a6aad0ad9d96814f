"""Which study directories this user allows to run code. The records are stored outside the study."""

import os
from pathlib import Path

from .errors import UserError
from .files import get_config_directory, hash_record, write_json
from .messages import format_command


class UntrustedStudyError(UserError):
    """`study_directory` names the task file `task_file`, and this user has not trusted that directory."""

    def __init__(self, study_directory: Path, task_file: str) -> None:
        self.study_directory = study_directory
        self.reason = (
            f"The study {study_directory.resolve()} is not trusted. Its task {task_file!r} is a Python program, "
            "which would run with your permissions, as would the modules that it imports."
        )
        super().__init__(f"{self.reason} If you trust its authors, run: {format_command('trust', study_directory)}")


def record_trust(study_directory: Path) -> Path:
    """Trust `study_directory`, but not its subdirectories or copies. Return the path of the trust record."""
    record_path = _get_record_path(study_directory)
    write_json(record_path, {"format": 1, "directory": study_directory.resolve().as_uri()})
    return record_path


def require_trust(study_directory: Path, task_file: str) -> None:
    """Raise `UntrustedStudyError`, naming `task_file`, unless this user has trusted `study_directory`."""
    if not _get_record_path(study_directory).is_file():
        raise UntrustedStudyError(study_directory, task_file)


def _get_record_path(study_directory: Path) -> Path:
    canonical_path = os.path.normcase(study_directory.resolve())
    return get_config_directory() / "trusted" / f"{hash_record(canonical_path)[:32]}.json"
