"""Conversion of text rows to a table: header detection, and skipping of titles and repeated headers."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import pandas as pd

from ..columns import NUMBER
from ..errors import UserError
from ..messages import format_count
from .limits import MAX_OBJECT_CELLS, check_shape, check_size

SAMPLE_ROWS = 100
CHUNK_CELLS = 2_000_000  # in memory as Python strings at one time

type Row = Sequence[str]
type NumberedRow = tuple[int, list[str]]


@dataclass(frozen=True)
class ParsedTable:
    """A table of text, indexed by row number as a spreadsheet shows it, and the parts of its file that were skipped."""

    table: pd.DataFrame
    skipped: dict[str, list[int]]  # row numbers, by reason
    unread_tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # a workbook's other worksheets, by title
    delimiter: str = ""  # of separated values

    def describe_unread(self, file_name: str) -> list[str]:
        """Return a note on each worksheet of `file_name` that was not read."""
        return [
            f"{file_name}: the smaller sheet {title!r} ({format_count(len(table), 'row')}) was not read."
            for title, table in self.unread_tables.items()
        ]


def from_records(records: Sequence[Mapping[str, object]], name: str) -> ParsedTable:
    """Return the table of the file `name`, with a row for each of `records`."""
    return from_columns(list_record_columns(records, name), name)


def list_record_columns(records: Sequence[Mapping[str, object]], name: str) -> dict[str, list[object]]:
    """Return a column for each key of `records`, with None where a record lacks the key."""
    keys = dict.fromkeys(key for record in records for key in record)
    check_shape(name, len(records), len(keys), MAX_OBJECT_CELLS)
    return {key: [record.get(key) for record in records] for key in keys}


def from_columns(columns: Mapping[str, Collection[object]], name: str) -> ParsedTable:
    """Return the table of the file `name`, with `columns` as text and rows numbered from 1."""
    row_count = max(map(len, columns.values()), default=0)
    check_shape(name, row_count, len(columns), MAX_OBJECT_CELLS)
    character_count = 0
    text_columns = {}
    for position, values in enumerate(columns.values()):
        texts = list(map(_to_text, values))
        character_count += sum(map(len, texts))
        check_size(name, character_count)  # A value that the file holds once may fill every row.
        text_columns[position] = pd.array(texts, dtype="str")
    table = pd.DataFrame(text_columns, index=range(1, row_count + 1))
    return ParsedTable(_assign_column_names(table, list(columns)), {})


def _to_text(value: object) -> str:
    """Return `value` as cell text: '' for None and NaN, and no decimals for an integral float."""
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


@dataclass(frozen=True)
class _Header:
    """A detected header, and the title rows above it."""

    cells: list[str]  # all empty if the file has no header
    title_rows: list[list[str]]


def tabulate_rows(rows: Iterable[Row], name: str, is_ragged: bool = False) -> ParsedTable:
    """Detect the header among the `rows` of the file `name`, and return the table below it.

    If `is_ragged`, as in a worksheet, rows omit their trailing empty cells, so a row may be longer than the header.
    """
    numbered_rows = ((number, [cell.strip() for cell in row]) for number, row in enumerate(rows, 1))
    nonempty_rows = ((number, row) for number, row in numbered_rows if any(row))
    sample = list(islice(nonempty_rows, SAMPLE_ROWS))
    if not sample:
        return ParsedTable(pd.DataFrame(), {})
    sample_rows = [row for _, row in sample]
    max_width = max(map(len, sample_rows))
    check_shape(name, len(sample), max_width)
    header_index = _find_header_index(sample_rows)
    width = max_width if is_ragged else len(sample_rows[header_index])
    first_row = _resize_row(sample_rows[header_index], width)
    has_header = not _is_data_row(first_row)
    header = _Header(first_row if has_header else [""] * width, sample_rows[:header_index])
    body_index = header_index + 1 if has_header else header_index
    repeated_row_numbers: list[int] = []
    body = _filter_body(chain(sample[body_index:], nonempty_rows), header, name, is_ragged, repeated_row_numbers)
    table = _assign_column_names(_collect_rows(body, width, name), header.cells)
    skipped = {
        "above the header": [number for number, _ in sample[:header_index]],
        "a repeated header": repeated_row_numbers,
    }
    return ParsedTable(table, {reason: numbers for reason, numbers in skipped.items() if numbers})


def _is_data_row(row: list[str]) -> bool:
    """Return True if more than a third of the nonempty cells of `row` are numbers."""
    number_count = sum(bool(re.fullmatch(NUMBER, cell)) for cell in row)
    return 3 * number_count > sum(map(bool, row))


def _resize_row(row: list[str], width: int) -> list[str]:
    """Return `row` padded or truncated to `width` cells."""
    return (row + [""] * width)[:width]


def _filter_body(
    rows: Iterable[NumberedRow], header: _Header, name: str, is_ragged: bool, repeated_row_numbers: list[int]
) -> Iterator[NumberedRow]:
    """Yield the data `rows` at the width of `header`. Repeated headers and titles go into `repeated_row_numbers`."""
    width = len(header.cells)
    column_names = set(header.cells) - {""}
    for number, row in rows:
        if len(row) > width and any(row[width:]) and not is_ragged:
            raise UserError(
                f"{name}, row {number} has {len(row)} cells, but the header has {width}. "
                "Name every column, and put quotes around a cell that contains the delimiter."
            )
        cells = row if len(row) == width else _resize_row(row, width)
        if (column_names and cells == header.cells) or row in header.title_rows:
            repeated_row_numbers.append(number)
            continue
        may_be_header = row[0] in column_names or row[-1] in column_names  # This is faster than the intersection.
        if may_be_header and 2 * len(column_names.intersection(row)) > len(column_names) > 2:
            raise UserError(f"{name}, row {number} is a second, different header. Move its rows to a separate file.")
        yield number, cells


def _collect_rows(rows: Iterator[NumberedRow], width: int, name: str) -> pd.DataFrame:
    """Return `rows`, each a row number with `width` cells, as a table. The limits are checked after each chunk."""
    chunks = []
    row_count = 0
    while chunk := dict(islice(rows, CHUNK_CELLS // width)):
        row_count += len(chunk)
        check_shape(name, row_count, width)
        chunks.append(pd.DataFrame(list(chunk.values()), index=list(chunk), dtype="str"))
    return pd.concat(chunks) if chunks else pd.DataFrame(columns=range(width), dtype="str")


def _find_header_index(rows: list[list[str]]) -> int:
    """Return the index of the first of `rows` with about as many nonempty cells as a typical complete row."""
    cell_counts = [sum(map(bool, row)) for row in rows]
    complete_count = sorted(cell_counts)[int(0.75 * len(cell_counts))]

    def is_complete(row: list[str], cell_count: int) -> bool:
        has_unnamed_index = cell_count > 1 and not row[0]  # R and pandas write row names under an empty header cell.
        return cell_count + has_unnamed_index >= complete_count or cell_count >= max(4, 0.75 * complete_count)

    return list(map(is_complete, rows, cell_counts, strict=True)).index(True)


def _assign_column_names(table: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Return `table` with the unique column names from `header`: a second 'rt' becomes 'rt (2)'.

    An unnamed column is named by its position from 1, or dropped if it is empty.
    """
    name_counts: Counter[str] = Counter()
    names = {}
    for position, title in enumerate(header):
        if title or (table[position] != "").any():
            name = " ".join(title.split()) or str(position + 1)
            name_counts[name] += 1
            names[position] = name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"
    included_columns = table if len(names) == len(header) else table[list(names)]
    return included_columns.set_axis(list(names.values()), axis="columns")
