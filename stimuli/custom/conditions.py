"""Reading a PsychoPy conditions file, with its columns and values mapped to canonical names."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

from ...core.columns import FALSE_VALUES, NO_COLUMN, PRACTICE, TRUE_VALUES, Column, find_any_column, translate_cell
from ...core.errors import UserError
from ...core.messages import join_truncated
from ...core.tables.parser import is_fractional, parse_level_column, parse_number_column
from ...core.tables.readers import read_table
from ...core.task import Task
from .design import CustomImageDesign

MAX_LISTED_COLUMNS = 60
IMAGE_WORDS = ("image", "img", "im", "stim", "stimulus", "picture", "pic", "file")
POSITION_NAMES = {"left": ("left", "l", "1"), "right": ("right", "r", "2")}
SINGLE_IMAGE_NAMES = ("pairimage", "img", "stim", "stimulus", "picture", "imagefile", "stimfile", "file", "filename")


def _list_supported_columns(task: Task) -> dict[str, Column]:
    """Return the columns that a conditions file may have: those of `task`, and each image with its `ori`."""
    columns = {"trial_id": Column("str", "The trial's name"), "practice": PRACTICE}
    for image_column in task.pictures:
        positions = POSITION_NAMES.get(image_column, (image_column,))
        names = SINGLE_IMAGE_NAMES if image_column == "image" else _join_in_both_orders(positions, IMAGE_WORDS)
        columns[image_column] = Column("str", "An image's file", names=names)
        is_single_image = image_column == "image" and "left" not in task.pictures
        orientation_names = (
            *_join_in_both_orders(positions, ["ori"]),
            *(("ori", *_join_in_both_orders(IMAGE_WORDS, ["ori"])) if is_single_image else ()),
        )
        columns[f"{image_column}_ori"] = Column(
            "float64", "The image's rotation, clockwise", "deg", names=orientation_names
        )
    return columns | dict(task.columns)


def _join_in_both_orders(positions: Iterable[str], words: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for position in positions for word in words for name in (position + word, word + position))


def _check_names(setting: str, names: Iterable[str], valid_names: list[str]) -> None:
    """Raise `UserError` unless all `names`, the keys of the bank's `setting`, are among `valid_names`."""
    if unknown_names := sorted(set(names) - set(valid_names)):
        raise UserError(f"'{unknown_names[0]}' in {setting} is not a known name. Choose from: {', '.join(valid_names)}")


class Conditions:
    """A conditions file. Each accessor takes a canonical column name, and returns a series indexed by row number."""

    def __init__(self, path: Path, design: CustomImageDesign, task: Task) -> None:
        self.path = path
        self.table = read_table(path)
        self.design = design
        self._columns = _list_supported_columns(task)
        if self.table.empty:
            raise UserError(f"{path.name} lists no trials. Add a header, and a row for each trial.")
        level_names = {level for column in self._columns.values() for level in column.levels}
        _check_names("columns", design.columns, list(self._columns))
        _check_names("values", design.values, sorted({"true", "false", *level_names}))
        self.headers = self._match_headers()
        self._used_headers: set[str] = set()

    def _match_headers(self) -> dict[str, str]:
        """Return the file's header for each canonical column that it has."""
        headers = {}
        for canonical_name, column in self._columns.items():
            requested_header = self.design.columns.get(canonical_name)
            if requested_header == NO_COLUMN:
                continue
            candidates = [requested_header] if requested_header else [canonical_name, *column.names]
            if header := find_any_column(candidates, list(self.table.columns)):
                headers[canonical_name] = header
            elif requested_header:
                self._raise_missing_column(canonical_name, requested_header)
        return headers

    def __contains__(self, column: str) -> bool:
        return column in self.headers

    def read_text(self, column: str) -> pd.Series[str]:
        """Return the cells of `column`, and record it as used. Raises `UserError` if the file lacks it."""
        if column not in self:
            self._raise_missing_column(column, column)
        self._used_headers.add(self.headers[column])
        return self.table[self.headers[column]]

    def read_labels(self, column: str) -> pd.Series[str]:
        """Return `column` as labels. A spreadsheet would execute one that starts with =, and PsychoPy one with [."""
        labels = self.read_text(column)
        self.reject_invalid(column, ~labels.str[:1].str.isalnum(), "must start with a letter or a digit.")
        return labels

    def read_levels(self, column: str) -> pd.Series[Any]:
        """Return `column` as canonical levels. The first level of a boolean is True, and may be called 'true'."""
        specification = self._columns[column]
        first, second = specification.levels
        parsed = parse_level_column(self.read_text(column), specification.levels, self._build_value_mapping(column))
        is_invalid = parsed.is_invalid if column == "practice" else parsed.is_missing  # Blank means a test trial.
        hint = f'Map your values in the bank\'s settings: values = {{ {first} = "...", {second} = "..." }}'
        self.reject_invalid(column, is_invalid, f"is neither {first} nor {second}. {hint}")
        return parsed.values == first if specification.dtype == "boolean" else parsed.values

    def _build_value_mapping(self, column: str) -> dict[str, str]:
        """Return the canonical level of `column` for each source value that the settings or the header define."""
        levels = self._columns[column].levels
        is_boolean = self._columns[column].dtype == "boolean"
        first, second = levels
        boolean_aliases = {"true": first, "false": second} if is_boolean else {}
        value_mapping = {
            source_value: boolean_aliases.get(level, level)
            for level, source_value in self.design.values.items()
            if level in {*levels, *boolean_aliases}
        }
        header_level = translate_cell(self.headers[column], levels, {})
        if value_mapping or is_boolean or not header_level:
            return value_mapping
        # In a column that is named after a level, such as `falls`, 1 can only mean that level.
        other_level = second if header_level == first else first
        return dict.fromkeys(TRUE_VALUES, header_level) | dict.fromkeys(FALSE_VALUES, other_level)

    def read_numbers(self, column: str) -> pd.Series[float]:
        """Return `column` as numbers. Raises `UserError` for a blank cell, and for a fraction in an integer column."""
        parsed = parse_number_column(self.read_text(column))
        self.reject_invalid(column, parsed.is_missing, "is not a number. Fix that cell.")
        if self._columns[column].dtype != "Int64":
            return parsed.values
        self.reject_invalid(column, is_fractional(parsed.values), "is not an integer. Fix that cell.")
        return parsed.values.astype(int)

    def reject_invalid(self, column: str, is_invalid: pd.Series[bool], reason: str) -> None:
        """Raise `UserError` with `reason` for the first cell of `column` where `is_invalid` is True."""
        if is_invalid.any():
            row = is_invalid.idxmax()
            cell = " ".join(self.read_text(column)[row].split())
            raise UserError(f"{self.path.name}, row {row}, column {self.headers[column]}: '{cell}' {reason}")

    def list_unused_columns(self) -> list[str]:
        """Return the headers of the columns that no accessor has read."""
        return [name for name in self.table.columns if name not in self._used_headers]

    def _raise_missing_column(self, canonical_name: str, name: str) -> NoReturn:
        column_names = join_truncated(self.table.columns, MAX_LISTED_COLUMNS)
        raise UserError(
            f"{self.path.name} has no column '{name}', only {column_names}. "
            f'Add it, or map your column in the bank\'s settings: columns = {{ {canonical_name} = "..." }}'
        )
