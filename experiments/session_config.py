"""The study's session settings, bound to the files in the study directory."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.files import hash_file
from ..core.procedure import Procedure
from ..core.task import Task
from ..participants.design.schedule import Schedule, ScheduledRun
from ..stimuli.banks.bank import Bank
from ..stimuli.image_io import load_image
from .settings import Markers, Screen, Session

MIN_FREE_BYTES = 20_000_000
SLIDE_SUFFIXES = (".png", ".jpg", ".jpeg")


@dataclass(frozen=True)
class SessionConfig:
    """Everything that a session needs from the study."""

    study_directory: Path
    seed: int
    screen: Screen
    session: Session
    markers: Markers
    tasks: Mapping[str, Task]
    schedule: Schedule
    code_hashes: Mapping[str, dict[str, str]]  # For each custom task, the SHA-256 of each source file.

    @property
    def uses_keys(self) -> bool:
        """True if any run depends on the keyboard's timing."""
        return any(run.procedure.uses_keys for run in self.schedule.runs)

    def find_slide(self, page: str) -> Path | None:
        """Return the path of the image that the instruction `page` names, or None if `page` is text."""
        if "\n" in page or not page.lower().endswith(SLIDE_SUFFIXES):
            return None
        path = self.study_directory / page
        load_image(path)  # Raises UserError if it is unreadable.
        return path

    def get_protocol(self, procedure: Procedure) -> dict[str, Any]:
        """Return a sidecar's `protocol`: the settings of `procedure`, and the hashes of its instruction images."""
        slides = filter(None, map(self.find_slide, procedure.displayed_pages))
        return {**procedure.to_protocol(), "instruction_pictures": [hash_file(slide) for slide in slides]}

    def open_bank(self, run: ScheduledRun) -> Bank:
        """Return the bank of `run`. Raise `UserError` if it does not match the study file."""
        task = self.tasks[run.key.task]
        bank = Bank.open_current(self.study_directory, task, run.procedure.bank, self.seed, run.bank)
        bank.check_procedure(run.procedure)
        return bank

    def check_disk(self) -> int:
        """Return the free bytes on the study's disk. Raise `UserError` below `MIN_FREE_BYTES`."""
        free_bytes = shutil.disk_usage(self.study_directory).free
        if free_bytes < MIN_FREE_BYTES:
            raise UserError(
                f"The disk that holds {self.study_directory} has only {free_bytes / 1e6:.0f} MB free. "
                f"Free at least {MIN_FREE_BYTES / 1e6:.0f} MB."
            )
        return free_bytes
