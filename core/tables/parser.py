"""The column parser for trial files, conditions files and participant metadata: text cells to typed values.

No function raises for an invalid cell. Each returns a mask, because the caller knows the file and the options to name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..columns import BLANK_VALUES, FALSE_VALUES, TRUE_VALUES, Levels, translate_cell
from .numbers import parse_numbers

EMPTY_LIST = "[]"  # PsychoPy writes this if no key was pressed.
MISSING_LABELS = ("", "NA", "NaN", "nan", "null", "#N/A", "undefined")


@dataclass(frozen=True)
class ParsedColumn:
    """The typed `values` of a column, which are missing where a cell is blank or `is_invalid`."""

    values: pd.Series[Any]
    is_invalid: pd.Series[bool]

    @property
    def is_missing(self) -> pd.Series[bool]:
        """Which cells have no value, because they are blank or invalid."""
        return self.values.isna()


def is_blank(cells: pd.Series[str]) -> pd.Series[bool]:
    """Return which `cells` are empty, or hold a program's placeholder for a missing value."""
    return cells.str.lower().isin([*BLANK_VALUES, EMPTY_LIST])


def drop_blanks(cells: pd.Series[str]) -> pd.Series[str]:
    """Return the `cells` of a metadata column that hold a value. 'none' is a valid level there."""
    return cells[~cells.str.lower().isin(set(BLANK_VALUES) - {"none"})].dropna()


def parse_label_column(cells: pd.Series[str]) -> pd.Series[str]:
    """Return `cells` with NaN for `MISSING_LABELS`. Other `BLANK_VALUES`, such as 'none', are valid factor levels."""
    return cells.mask(cells.isin(MISSING_LABELS))


def parse_number_column(cells: pd.Series[str], unit_pattern: str = "", min_value: float = 0) -> ParsedColumn:
    """Parse `cells` as numbers, after removing a suffix that matches `unit_pattern`.

    `min_value` is passed to `parse_numbers`, which uses it to detect thousands separators.
    """
    unitless_cells = cells.str.replace(rf"(?i)\s*(?:{unit_pattern})$", "", regex=True) if unit_pattern else cells
    numbers = parse_numbers(unitless_cells, min_value)
    return ParsedColumn(numbers, numbers.isna() & ~is_blank(cells))


def is_fractional(numbers: pd.Series[float]) -> pd.Series[bool]:
    """Return which `numbers` are not integers. NaN is not fractional."""
    return numbers % 1 > 0


def parse_level_column(cells: pd.Series[str], levels: Levels, value_mapping: Mapping[str, str]) -> ParsedColumn:
    """Parse `cells` as the canonical names of `levels`. `value_mapping` maps source values to canonical names."""
    translations = {cell: translate_cell(cell, levels, value_mapping) for cell in cells.unique()}
    valid_translations = {cell: level for cell, level in translations.items() if level}
    unknown_cells = [cell for cell, level in translations.items() if level is None]
    return ParsedColumn(cells.map(valid_translations).astype("str"), cells.isin(unknown_cells))


def parse_boolean_column(cells: pd.Series[str]) -> ParsedColumn:
    """Parse `cells` as `TRUE_VALUES` and `FALSE_VALUES`, ignoring case."""
    booleans = dict.fromkeys(TRUE_VALUES, True) | dict.fromkeys(FALSE_VALUES, False)
    values = cells.str.lower().map(booleans).astype("boolean")
    return ParsedColumn(values, values.isna() & ~is_blank(cells))
