"""Custom image files: resolving the names in a conditions file, and rotating the images as PsychoPy does."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from ...core.columns import NO_COLUMN
from ...core.errors import UserError
from ...core.files import hash_file, parse_portable_path
from ..banks.plan import Pixels
from ..image_io import load_opaque_image
from .conditions import Conditions
from .design import CustomImageDesign

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")


@dataclass(frozen=True)
class Source:
    """An image as a trial displays it. Equality depends on `content` and `ori`, and not on `path`."""

    content: str
    ori: float | None = None  # In degrees clockwise, or None if the conditions file rotates no image.
    path: Path = field(default=Path(), compare=False)

    def load_pixels(self) -> Pixels:
        image = load_opaque_image(self.path).convert("RGB")
        if self.ori is None:
            return np.asarray(image)
        # Every image is padded to its diagonal, so that none is cropped and all keep one scale.
        background = image.getpixel((0, 0))
        diagonal = math.ceil(math.hypot(*image.size))
        left, top = (math.ceil((diagonal - side) / 2) for side in image.size)
        canvas = Image.new("RGB", (image.width + 2 * left, image.height + 2 * top), background)
        canvas.paste(image, (left, top))
        return np.asarray(canvas.rotate(-self.ori, Image.Resampling.BICUBIC, fillcolor=background))


def find_directory(design: CustomImageDesign, study: Path) -> Path:
    """Return the directory of the images of `design`, which defaults to that of its conditions file."""
    _check_not_generated(study / parse_portable_path(design.conditions), study)
    return check_directory(study, design.pictures or parse_portable_path(design.conditions).parent.as_posix())


def check_directory(study: Path, name: str) -> Path:
    """Return the directory `name` under `study`. Raise `UserError` if it is missing or `build` overwrites it."""
    directory = study / parse_portable_path(name)
    if not directory.is_dir():
        raise UserError(f"There is no directory {directory}. Give its path from the study directory.")
    _check_not_generated(directory, study)
    return directory


def _check_not_generated(source: Path, study: Path) -> None:
    if any(source.resolve().is_relative_to((study / name).resolve()) for name in ("banks", "trials")):
        raise UserError(f"{source} is in a directory that build overwrites. Move it elsewhere in the study.")


def list_files(directory: Path, suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    files = (path for path in directory.rglob("*") if path.suffix.lower() in suffixes and not path.name.startswith("."))
    return sorted(files, key=Path.as_posix)


def _find_files(file: Conditions, columns: tuple[str, ...], directory: Path) -> pd.DataFrame:
    """Return the files in `directory` that `columns` name. A cell's path may start at any ancestor of it."""

    def normalise_path(path: Path) -> str:
        return unicodedata.normalize("NFC", path.as_posix())

    by_exact_name = {normalise_path(path.relative_to(directory)): path for path in list_files(directory)}
    by_folded_name = {name.casefold(): path for name, path in by_exact_name.items()}

    directory_name = directory.resolve().name.casefold()

    def find_file(cell: str) -> Path | None:
        parts = parse_portable_path(cell).parts
        starts = [0, *(index + 1 for index, part in enumerate(parts) if part.casefold() == directory_name)]
        names = (normalise_path(Path(*parts[start:])) for start in starts)
        return next(
            filter(None, (by_exact_name.get(name) or by_folded_name.get(name.casefold()) for name in names)), None
        )

    paths = pd.DataFrame({column: file.read_text(column).map(find_file) for column in columns})
    for column in columns:
        file.reject_invalid(
            column, paths[column].isna(), f"is not an image in {directory}. Fix the name, or add the file."
        )
    return paths


def find_sources(file: Conditions, columns: tuple[str, ...], directory: Path, apply_ori: bool = True) -> pd.DataFrame:
    """Return a `Source` for each cell of `columns`. If `apply_ori`, the file's `ori` columns apply."""
    paths = _find_files(file, columns, directory)
    hash_cached = cache(hash_file)
    orientations = _read_orientations(file, paths) if apply_ori else None

    def make_source(column: str, row: int) -> Source:
        path = paths.at[row, column]
        return Source(hash_cached(path), None if orientations is None else float(orientations.at[row, column]), path)

    return pd.DataFrame({column: [make_source(column, row) for row in paths.index] for column in columns}, paths.index)


def _read_orientations(file: Conditions, paths: pd.DataFrame) -> pd.DataFrame | None:
    """Return the angle by which PsychoPy rotated each of `paths` at run time, or None if it rotated none."""
    rotated_columns = [column for column in paths if f"{column}_ori" in file]
    requested_headers = [
        header for canonical_name, header in file.design.columns.items() if canonical_name.endswith("_ori")
    ]
    example = f"{(rotated_columns or list(paths))[-1]}_ori"
    unmapped_headers = [
        name for name in file.table if name not in file.headers.values() and _is_orientation_header(name)
    ]
    if unmapped_headers and not requested_headers:
        raise UserError(
            f"{file.path.name} has a column {unmapped_headers[0]}, which in PsychoPy rotates an image. Name it: "
            f'columns = {{ {example} = "{unmapped_headers[0]}" }}; or "{NO_COLUMN}" there if the files are '
            "rotated already."
        )
    orientations = pd.DataFrame(
        {column: file.read_numbers(f"{column}_ori") % 360 if column in rotated_columns else 0.0 for column in paths},
        paths.index,
    )
    if not orientations.any(axis=None):
        return None
    if not requested_headers and orientations.stack().groupby(paths.stack().map(str)).nunique().max() == 1:
        raise UserError(
            f"In {file.path.name}, each image always has the same ori, so it may be rotated already. Say "
            f'columns = {{ {example} = "{file.headers[example]}" }} to rotate them, or else "{NO_COLUMN}" for each ori.'
        )
    return orientations


def _is_orientation_header(name: str) -> bool:
    """Return True if `name` is like 'ori', 'stim_ori', 'targetOri' or 'stimori', but not 'origin' or 'category'."""
    return bool(re.search(r"(?i:ori)[\W_]?\d?$|^(?i:ori)(?![a-z])", name))
