"""Encoding of tables for spreadsheet programs. Text is never written so that it would run as a formula."""

import codecs
import io
import math

import pandas as pd
import xlsxwriter
from xlsxwriter.worksheet import Worksheet

from ..columns import NUMBER

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
MAX_COLUMN_WIDTH_PIXELS = 400


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with an apostrophe before any text that a spreadsheet would run. '-60' is unchanged."""
    escaped_columns = {}
    for name, cells in table.select_dtypes("str").items():
        has_prefix = cells.str.startswith(FORMULA_PREFIXES)
        if has_prefix.any():
            is_formula = has_prefix & ~cells.str.fullmatch(NUMBER)
            escaped_columns[str(name)] = cells.mask(is_formula, "'" + cells)
    escaped_names = {name: f"'{name}" for name in table if str(name).startswith(FORMULA_PREFIXES)}
    return table.assign(**escaped_columns).rename(columns=escaped_names)


def encode_csv(table: pd.DataFrame) -> bytes:
    """Return `table` as UTF-8 CSV. Unless it is all ASCII, it gets the byte order mark that Excel requires."""
    file = io.BytesIO()
    escape_formulas(table).to_csv(file, index=False, lineterminator="\n")
    content = file.getvalue()
    return content if content.isascii() else codecs.BOM_UTF8 + content


def encode_workbook(sheets: dict[str, pd.DataFrame]) -> bytes:
    """Return an xlsx file with a worksheet for each table in `sheets`, whose keys are the titles."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        header_format = workbook.add_format({"bold": True})
        for title, table in sheets.items():
            worksheet = workbook.add_worksheet(title)
            worksheet.freeze_panes(1, 0)
            for column_index, (name, cells) in enumerate(table.reset_index(drop=True).items()):
                worksheet.write_string(0, column_index, name, header_format)
                for row_index, value in cells.dropna().to_dict().items():
                    _write_cell(worksheet, row_index + 1, column_index, value)
            worksheet.autofit(MAX_COLUMN_WIDTH_PIXELS)
    return content.getvalue()


def _write_cell(worksheet: Worksheet, row_index: int, column_index: int, value: object) -> None:
    """Write `value` by its type, because xlsxwriter's `write` treats '{=A1}' as a formula whatever its options."""
    if isinstance(value, bool):
        worksheet.write_boolean(row_index, column_index, value)
    elif isinstance(value, int | float) and math.isfinite(value):
        worksheet.write_number(row_index, column_index, value)
    elif value != "":
        worksheet.write_string(row_index, column_index, str(value))
