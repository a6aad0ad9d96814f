"""The errors, notes and skipped rows that are collected while a table is parsed."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass, field
from pathlib import PurePath

import pandas as pd

from ....core.errors import UserError
from .mapped_table import MappedTable

MAX_QUOTED_LENGTH = 60  # of a cell in a message, in characters

type SkippedRows = tuple[str, str, list[int]]  # file, reason, row numbers (empty for the entire file)


@dataclass
class Diagnostics:
    """Errors are collected and raised together, so that the user can fix all of them before the next attempt."""

    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: list[SkippedRows] = field(default_factory=list)

    def reject_cells(
        self, table: MappedTable, name: str, is_invalid: pd.Series[bool], reason: str, hint: str = "Fix the file"
    ) -> None:
        """Record an error that quotes the first cell of the column `name` where `is_invalid` is True, if any."""
        if is_invalid.any():
            cell = table.get_raw_cells(name)[is_invalid].iloc[0][:MAX_QUOTED_LENGTH]
            self.errors.append(
                f"{describe_rows(is_invalid)}: {cell!r} in {table.describe_column(name)} {reason}. {hint}"
            )

    def skip_rows(self, table: MappedTable, is_skipped: pd.Series[bool], reason: str) -> MappedTable:
        """Return `table` without the rows where `is_skipped` is True, and record them under `reason`."""
        if not is_skipped.any():
            return table
        self.skipped.extend(group_by_file(table.cells.index[is_skipped], reason))
        return replace(table, cells=table.cells[~is_skipped])

    def raise_errors(self) -> None:
        """Raise one `UserError` with all distinct errors, if there are any."""
        if self.errors:
            raise UserError(". ".join(dict.fromkeys(self.errors)) + ".")


def describe_first_row(mask: pd.Series[bool]) -> str:
    """Return the file name and the number of the first row where `mask` is True."""
    file, row = mask.index[mask][0]
    return f"{PurePath(file).name}, row {row}"


def describe_rows(mask: pd.Series[bool]) -> str:
    """Return the first row where `mask` is True, and the count of the others."""
    other_count = mask.sum() - 1
    return f"{describe_first_row(mask)} (and {other_count:,} more)" if other_count else describe_first_row(mask)


def to_option_value(cell: str) -> str:
    """Return a pattern for `cell` that can be typed in an option: * replaces unprintable and excess characters."""
    pattern = "".join(character if character.isprintable() else "*" for character in cell[:MAX_QUOTED_LENGTH])
    return f"{pattern}*" if len(cell) > MAX_QUOTED_LENGTH else pattern


def group_by_file(index: pd.Index, reason: str) -> Iterator[SkippedRows]:
    """Yield the row numbers of each file in the (file, row) `index`, as skipped for `reason`."""
    for file, rows in index.to_frame(index=False).groupby("file", sort=False)["row"]:
        yield str(file), reason, rows.unique().tolist()
