"""The manifest of a report's output files. Users keep their own files in `report/` too."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ...core.errors import UserError
from ...core.json_records import encode_record, read_record

PAGE = "index.html"
WORKBOOK = "results.xlsx"
MANIFEST = "manifest.json"
OUTPUT_NAME = re.compile(r"(figures/)?\w[\w.-]*", re.ASCII)  # A manifest cannot name a path outside `report/`.

# The outputs of the releases that wrote no manifest.
LEGACY_TABLES = ("results.csv", "observers.csv", "observer_scores.csv", "inputs.csv", "trials.csv", WORKBOOK)
LEGACY_FIGURE_LINK = re.compile(rb'class="file">figures/([\w.-]+)\.pdf<')
LEGACY_FIGURE_NAME = re.compile(
    r"[a-z][\w-]*?_(overview|people(_axes|_actions|_blocks|_covariates|_by_\w*)?|(model|simulated)(_[\w.-]*)?)"
)
LEGACY_FIGURE_SIGNATURES = {".png": b"Software\0Matplotlib", ".pdf": b"Matplotlib pdf backend"}


@dataclass(frozen=True)
class ReportManifest:
    """The files that `report` wrote, as POSIX paths relative to `report/`."""

    FORMAT: ClassVar[int] = 1

    files: list[str]


def encode_manifest(file_names: Iterable[str]) -> bytes:
    """Return the content of the manifest that lists `file_names`."""
    return encode_record(ReportManifest(list(file_names)))


def list_report_files(study: Path) -> list[Path]:
    """Return the existing files that the last `report` of `study` wrote.

    The manifest is last, so that a deletion that is interrupted can be repeated.
    """
    report_directory = study / "report"
    paths = (report_directory / name for name in [*_list_output_names(report_directory), MANIFEST])
    return [path for path in paths if path.is_file()]


def _list_output_names(report_directory: Path) -> list[str]:
    with suppress(UserError, FileNotFoundError):
        manifest = read_record(report_directory / MANIFEST, ReportManifest)
        return [name for name in manifest.files if OUTPUT_NAME.fullmatch(name)]
    return [*_list_legacy_figure_names(report_directory), *LEGACY_TABLES, PAGE]


def _list_legacy_figure_names(report_directory: Path) -> list[str]:
    """Return the figures that the page links or, if it links none, those with a generated name and metadata."""
    page_path = report_directory / PAGE
    stems = LEGACY_FIGURE_LINK.findall(page_path.read_bytes()) if page_path.is_file() else []
    if stems:
        return [f"figures/{stem.decode()}{suffix}" for stem in stems for suffix in LEGACY_FIGURE_SIGNATURES]
    return [f"figures/{path.name}" for path in sorted(report_directory.glob("figures/*")) if _is_legacy_figure(path)]


def _is_legacy_figure(path: Path) -> bool:
    signature = LEGACY_FIGURE_SIGNATURES.get(path.suffix)
    if signature is None or not path.is_file() or not LEGACY_FIGURE_NAME.fullmatch(path.stem):
        return False
    return signature in path.read_bytes()
