"""The format of cubeturn's response tables: a run's file from another study, or a report's trials.csv."""

from collections.abc import Mapping

import pandas as pd

from ...core.columns import Column
from ...core.tables.parser import is_fractional, parse_boolean_column
from ...core.task import Task
from ..response_table import collect_columns
from .parsing.column_mapping import ColumnMapping
from .parsing.column_parsers import read_disparity, read_numbers, read_rts
from .parsing.diagnostics import Diagnostics
from .parsing.fixed_format import FixedFormat
from .parsing.mapped_table import MappedTable, ParsedTrials

DERIVED_COLUMNS = ("excluded",)  # A report adds these to trials.csv, and computes them again after an import.


def _parse_cells(
    cells: pd.DataFrame, rt_unit: str | None, tasks: Mapping[str, Task], diagnostics: Diagnostics
) -> ParsedTrials:
    """Return the trials of the human observers in `cells`."""
    columns = {name: column for name, column in collect_columns(tasks.values()).items() if name in cells}
    mapping = ColumnMapping(columns={name: name for name in columns}, rt_unit=rt_unit)
    table = MappedTable(cells, next(iter(tasks.values())), mapping)  # The task is not used: each row names its own.
    reason = "a model, a simulation or a robot, which is never imported as a participant"
    table = diagnostics.skip_rows(table, cells["observer"] != "human", reason)
    diagnostics.reject_cells(table, "task", ~table.cells["task"].isin(list(tasks)), "is not a task of this study")
    diagnostics.reject_cells(table, "participant", table.cells["participant"] == "", "is not a participant id")
    diagnostics.reject_cells(table, "correct", table.find_blank_cells("correct"), "leaves the trial unscored")
    trials = pd.DataFrame({name: _read_column(table, name, column, diagnostics) for name, column in columns.items()})
    trials["rt"] = read_rts(table, diagnostics)
    for task in tasks.values():
        for name in trials.columns.intersection(["answer", "response"]):
            is_invalid = (trials["task"] == task.name) & trials[name].notna() & ~trials[name].isin(task.answers)
            diagnostics.reject_cells(table, name, is_invalid, f"is not one of {', '.join(task.answers)}")
    diagnostics.raise_errors()
    unread_columns = [name for name in table.header if name not in {*columns, *DERIVED_COLUMNS}]
    return ParsedTrials(table, trials, unread_columns=unread_columns)


def _read_column(table: MappedTable, name: str, column: Column, diagnostics: Diagnostics) -> pd.Series:
    """Return the column `name` with the type of `column`. A level must have its canonical spelling."""
    cells = table.cells[name]
    if column.disparity:
        return read_disparity(table, name, diagnostics)[name]
    if column.dtype == "boolean":
        parsed = parse_boolean_column(cells)
        diagnostics.reject_cells(table, name, parsed.is_invalid, "is neither true nor false")
        return parsed.values
    if column.dtype != "str":
        numbers = read_numbers(table, name, diagnostics)
        if column.dtype == "Int64":
            diagnostics.reject_cells(table, name, is_fractional(numbers), "is not an integer")
        return numbers
    if column.levels:
        is_invalid = ~cells.isin(["", *column.levels])
        diagnostics.reject_cells(table, name, is_invalid, f"is not one of {', '.join(column.levels)}")
    return cells.where(cells != "")


FORMAT = FixedFormat("a cubeturn table", frozenset({"participant", "observer", "task", "correct"}), _parse_cells)
