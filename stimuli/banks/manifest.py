"""The manifest of a bank: its settings, checksums and image labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from ...core.errors import UserError
from ...core.json_records import read_record
from ...core.messages import format_command

FILE_NAME = "manifest.json"


@dataclass(frozen=True)
class Manifest:
    FORMAT: ClassVar[int] = 1

    task: str
    hash: str  # Of the pixels and the trials.
    seed: int
    design: dict[str, Any]
    background: tuple[int, int, int]
    trials_sha256: str
    notes: list[str]
    pictures: dict[str, dict[str, Any]]  # The SHA-256 and the labels of each image.
    turntables: dict[str, list[str]]
    sources: dict[str, str] = field(default_factory=dict)  # The SHA-256 of each source file, by relative path.
    extras: list[str] = field(default_factory=list)  # Custom columns of the trial list, which `hash` excludes.

    @property
    def has_custom_images(self) -> bool:
        return has_custom_images(self.design)


def has_custom_images(design: Mapping[str, Any]) -> bool:
    """Return True if the recorded `design` uses custom images."""
    return bool(design.get("pictures") or design.get("conditions"))


def read_manifest(study: Path, bank: str) -> Manifest:
    """Return the manifest of `bank` in `study`. Raise `UserError` if it is missing or damaged."""
    path = study / "banks" / bank / FILE_NAME
    if not path.exists():
        raise UserError(f"The {bank} bank is not built. Run: {format_command('build', study)}")
    return read_record(path, Manifest, f"To restore it, run: {format_command('build', study)}")
