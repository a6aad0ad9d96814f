"""The interface between a stimulus family and the planners: shapes that can be drawn in any pose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ...core.errors import UserError
from ...core.files import hash_file
from ...core.messages import join_words
from ...core.progress import track_progress
from ..banks.plan import Pixels
from ..custom.sources import check_directory, list_files

BACKGROUNDS = {"light": 255, "dark": 0}
SHAPE_RADIUS = 0.4  # The radius of a shape, as a fraction of the image width. The remainder is a margin for jitter.
MAX_FILES = 200
PRACTICE_DIRECTORY = "practice"


class Shape(Protocol):
    """A chiral object."""

    @property
    def name(self) -> str: ...

    @property
    def azimuths(self) -> Sequence[float]:
        """The azimuths at which a trial may start."""

    def draw(self, azimuth: float, roll: float) -> Pixels:
        """Return the image after rotation by `azimuth` about the vertical, then by `roll` anticlockwise, in degrees."""

    def is_decidable(self, axis: str, azimuth: float) -> bool:
        """Return True if the view at `azimuth` distinguishes the object from its mirror image."""

    def get_symmetries(self, axis: str) -> Sequence[float]:
        """Return the angles about `axis` under which the object is invariant."""


@dataclass
class Shapes:
    test: Sequence[Shape]
    practice: Sequence[Shape]  # May be empty.
    background: tuple[int, ...]
    notes: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)


def read_directory(study: Path, name: str, suffixes: Sequence[str], read: Callable[[Path], Shape]) -> Shapes:
    """Return `read` of each file with `suffixes` in the directory `name`. One error names all rejected files."""
    directory = check_directory(study, name)
    files = list_files(directory, suffixes)
    practice_files = [path for path in files if path.relative_to(directory).parts[0].casefold() == PRACTICE_DIRECTORY]
    if len(files) == len(practice_files):
        raise UserError(f"{directory} has no {join_words(suffixes, 'or')} file for the test. Check the bank's folder.")
    if len(files) > MAX_FILES:
        raise UserError(f"{directory} has {len(files):,} objects, which is over the limit of {MAX_FILES}. Use fewer.")
    _check_names(files)
    shapes = {}
    messages = []
    for path in track_progress(files, "Checking objects"):
        try:
            shapes[path] = read(path)
        except UserError as error:
            messages.append(str(error))
    if messages:
        raise UserError(" ".join(messages))
    return Shapes(
        [shape for path, shape in shapes.items() if path not in practice_files],
        [shapes[path] for path in practice_files],
        background=(),
        sources={path.relative_to(study).as_posix(): hash_file(path) for path in files if path.is_relative_to(study)},
    )


def _check_names(files: list[Path]) -> None:
    """Raise `UserError` unless the stems of `files`, which name the objects, are distinct and safe in spreadsheets."""
    paths_by_stem: dict[str, Path] = {}
    for path in files:
        if not path.stem[0].isalnum():
            raise UserError(f"The name of {path} must start with a letter or a digit. Rename it.")
        if (other := paths_by_stem.setdefault(path.stem.casefold(), path)) != path:
            raise UserError(f"{other} and {path} would be objects of one name. Remove or rename one.")
