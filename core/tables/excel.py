"""Reading of Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..columns import normalise_name
from ..errors import UserError
from .header_detection import ParsedTable, Row, tabulate_rows
from .limits import MAX_OBJECT_CELLS, check_cell_count, check_size

MIN_SHARED_NAMES = 4  # A table of participants or items shares fewer column names with the trials.
MIN_SHARED_LEVEL_SETS = 3
MAX_LEVELS = 24


def read_workbook(path: Path) -> ParsedTable:
    """Return the largest worksheet of `path`. Raises `UserError` if another one may hold more of its rows."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path.name, sum(member.file_size for member in archive.infolist()))
        workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        reader = _WorksheetReader(path.name)
        sheets = {
            worksheet.title: tabulate_rows(reader.read_rows(worksheet), path.name, is_ragged=True)
            for worksheet in workbook.worksheets
        }
    except zipfile.BadZipFile, KeyError, ValueError, SyntaxError:
        raise UserError(f"{path.name} is not a readable workbook. Save it again as xlsx or CSV.") from None
    if not sheets:
        raise UserError(f"{path.name} has no worksheet that can be read. Save it as an Excel Workbook (xlsx) or CSV.")
    main_title = max(sheets, key=lambda title: (sheets[title].table.size, sheets[title].table.shape[1]))
    main_sheet = sheets.pop(main_title)
    other_tables = {title: sheet.table for title, sheet in sheets.items() if len(sheet.table.columns)}
    for title, table in other_tables.items():
        if len(table) and _has_same_schema(main_sheet.table, table):
            raise UserError(
                f"{path.name} seems to have parts of the same table on sheets '{main_title}' and '{title}'. "
                "Save each sheet that you want to import as a separate file."
            )
    return replace(main_sheet, unread_tables=other_tables)


class _WorksheetReader:
    """Reads the worksheets of one workbook, and applies the limits to their total.

    The file's size is no bound: a workbook stores repeated text once, and omits empty cells.
    """

    def __init__(self, file_name: str) -> None:
        self.file_name = file_name
        self.cell_count = 0
        self.character_count = 0

    def read_rows(self, worksheet: Any) -> Iterator[Row]:
        """Yield the rows of `worksheet` as text. Raises `UserError` when the workbook exceeds a limit."""
        worksheet.reset_dimensions()  # Some programs store a wrong size, which would truncate the table.
        for cells in worksheet.iter_rows():
            row = ["" if cell.value is None else _format_cell(cell.value, cell.number_format) for cell in cells]
            self.cell_count += len(row)
            self.character_count += sum(map(len, row))
            check_cell_count(self.file_name, self.cell_count, MAX_OBJECT_CELLS)
            check_size(self.file_name, self.character_count)
            yield row


def _has_same_schema(main: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Return True if `other` has most column names of `main`, or has its levels under other names."""
    shared_names = set(map(normalise_name, main.columns)) & set(map(normalise_name, other.columns))
    if len(shared_names) >= MIN_SHARED_NAMES or len(shared_names) > 2 / 3 * main.shape[1]:
        return True
    main_levels = _list_level_sets(main)
    other_levels = _list_level_sets(other)
    main_match_count = sum(levels in other_levels for levels in main_levels)
    other_match_count = sum(levels in main_levels for levels in other_levels)
    return min(main_match_count, other_match_count) >= MIN_SHARED_LEVEL_SETS


def _list_level_sets(table: pd.DataFrame) -> list[set[str]]:
    """Return the distinct values of each column of `table` that repeats a few levels."""
    value_sets = (set(column.str.lower().unique()) - {""} for _, column in table.items())
    return [values for values in value_sets if 1 < len(values) <= min(MAX_LEVELS, len(table) / 2)]


def _format_cell(value: object, number_format: str | None) -> str:
    """Return `value` as text, with the leading zeros that a `number_format` such as 000 gives to an id."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("00+", number_format or ""):
        return str(value).zfill(len(number_format or ""))
    return str(value)
