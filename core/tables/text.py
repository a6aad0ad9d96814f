"""Reading of text files: format detection, and delimiter-separated values."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ftfy import guess_bytes

from ..columns import NUMBER
from ..errors import UserError
from .experiment_logs import EPRIME_HEADER, parse_eprime_log, parse_json_trials
from .header_detection import SAMPLE_ROWS, ParsedTable, Row, from_records, tabulate_rows
from .limits import MAX_BYTES, MAX_OBJECT_CELLS, check_cell_count, check_shape

MAX_SAMPLED_CHARACTERS = 5_000_000  # of a line
QUOTE_HINT = "Remove the quotation marks from these cells, or double each one inside a quoted cell"


def read_text(path: Path) -> ParsedTable:
    """Return the table of `path`: an E-Prime log, JSON, or separated values."""
    text = guess_bytes(path.read_bytes())[0].lstrip("\ufeff")
    if "\0" in text:
        raise UserError(f"{path.name} is not a text table. Save it as CSV (UTF-8) or xlsx.")
    if text.startswith(EPRIME_HEADER):
        check_cell_count(path.name, text.count("\n"), MAX_OBJECT_CELLS)
        return from_records(parse_eprime_log(text), path.name)
    if path.suffix.lower() in (".json", ".jsonl") or re.match(r'\s*\[?\s*\{\s*"', text):
        # In memory, an object or an array takes the space of several values.
        container_count = text.count("{") + text.count("[")
        check_cell_count(path.name, text.count(",") + 3 * container_count, MAX_OBJECT_CELLS)
        return from_records(parse_json_trials(text, path.name), path.name)
    content = text.encode()  # A StringIO would take four bytes a character.
    del text
    csv.field_size_limit(MAX_BYTES)
    delimiter, width = _detect_delimiter(content, allow_spaces=path.suffix.lower() != ".csv")
    _check_line_count(content, delimiter, width, path.name)
    parsed_table = tabulate_rows(_read_rows(content, delimiter, path.name), path.name)
    return replace(parsed_table, delimiter=delimiter)


def _read_lines(content: bytes) -> Iterator[str]:
    """Return an iterator over the lines of the UTF-8 `content`, with their line endings."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    return (line.lstrip("\ufeff") for line in lines)  # Concatenated files have a byte order mark each.


def _detect_delimiter(content: bytes, allow_spaces: bool) -> tuple[str, int]:
    """Return the delimiter that gives the most rows of `content` one width, and that width."""

    def count_regular_rows(delimiter: str) -> tuple[int, int]:
        lines = (line[:MAX_SAMPLED_CHARACTERS] for line in _read_lines(content))
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in islice(rows, SAMPLE_ROWS) if len(row) > 1)
        return max(((row_count, width) for width, row_count in widths.items()), default=(0, 1))

    scores = {delimiter: count_regular_rows(delimiter) for delimiter in "\t;,|"}
    best_delimiter = max(scores, key=scores.__getitem__)
    row_count, width = scores[best_delimiter]
    if allow_spaces and count_regular_rows(" ")[0] > 2 * row_count:
        return " ", count_regular_rows(" ")[1]
    return best_delimiter if row_count else ",", width


def _check_line_count(content: bytes, delimiter: str, width: int, name: str) -> None:
    """Apply the limits before `content` is parsed. Quoted cells and empty rows can inflate either estimate."""
    line_count = content.count(b"\n") - 1
    separator_count = content.count(delimiter.encode())
    check_shape(name, min(line_count, separator_count // max(width - 1, 1)), width)


def _read_rows(content: bytes, delimiter: str, name: str) -> Iterator[Row]:
    """Yield the rows of `content`. Raises `UserError` if a stray quotation mark joins several rows into one."""
    row_lines: list[str] = []

    def record_lines() -> Iterator[str]:
        for line in _read_lines(content):
            row_lines.append(line)
            yield line

    reader = csv.reader(record_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if len(row_lines) > 1 and _has_complete_rows(row_lines, delimiter, len(row)):
                raise csv.Error("a quoted cell spans several complete rows")
            row_lines.clear()
            yield row
    except csv.Error as error:
        first_line = reader.line_num - len(row_lines) + 1
        rows = f"rows {first_line} to {reader.line_num}" if len(row_lines) > 1 else f"row {first_line}"
        raise UserError(f"{name} has a broken quotation in {rows} ({error}). {QUOTE_HINT}.") from None


def _has_complete_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Return True if `lines`, which quoting joins into one row of `width` cells, are complete rows themselves.

    PsychoPy does not escape a quotation mark that a participant types.
    """
    rows = [line.split(delimiter) for line in lines]
    if len(rows) > 2 and width > 3 and all(len(row) == width for row in rows):
        return True
    complete_rows = [row for row in rows if len(row) >= width > 1]
    return sum(_has_number_cell(row, width) for row in complete_rows) >= 2


def _has_number_cell(row: list[str], width: int) -> bool:
    """Return True if `row` has a numeric cell. A row longer than `width` needs two, as one may be part of a text."""
    number_count = sum(bool(re.fullmatch(NUMBER, cell.strip().replace(",", "."))) for cell in row)
    return number_count >= (2 if len(row) > width else 1)
