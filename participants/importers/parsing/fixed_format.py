"""Parsing of file formats that define their own task, columns and values, and so need no column mapping."""

from collections.abc import Callable, Mapping
from copy import replace
from dataclasses import dataclass

import pandas as pd

from ....core.columns import NO_COLUMN, find_column
from ....core.errors import UserError
from ....core.messages import format_option, join_truncated
from ....core.task import Task
from .column_mapping import ColumnMapping
from .column_parsers import read_labels
from .diagnostics import Diagnostics
from .mapped_table import ParsedTrials


@dataclass(frozen=True)
class FixedFormat:
    """A format that is recognised by the column names in `header`."""

    description: str
    header: frozenset[str]
    parse: Callable[[pd.DataFrame, str | None, Mapping[str, Task], Diagnostics], ParsedTrials]  # of cells and rt_unit


def parse_fixed_format(
    fixed_format: FixedFormat,
    cells: pd.DataFrame,
    requested: ColumnMapping,
    constants: Mapping[str, str],
    tasks: Mapping[str, Task],
    diagnostics: Diagnostics,
) -> ParsedTrials:
    """Parse `cells` as `fixed_format`, and apply `constants` and the `requested` factors, task and RT unit."""
    factors = _resolve_factors(fixed_format, list(cells.columns), requested, constants)
    parsed = fixed_format.parse(cells, requested.rt_unit, tasks, diagnostics)
    table = replace(parsed.table, mapping=ColumnMapping(factors=factors), constants=constants)
    trials = parsed.trials.assign(**{name: read_labels(table, name, diagnostics) for name in [*factors, *constants]})
    diagnostics.notes.insert(0, f"Read as {fixed_format.description}, which names its own task, columns and values.")
    if omitted_columns := [name for name in parsed.unread_columns if name not in {*trials, *factors.values()}]:
        diagnostics.notes.append(
            f"Omitted the columns {join_truncated(omitted_columns)}. "
            f"To keep one, add {format_option('factors', ['NAME'])}."
        )
    if not requested.task or trials.empty:
        return ParsedTrials(table, trials)
    is_selected = _select_task_rows(trials["task"], requested.task)
    return ParsedTrials(
        diagnostics.skip_rows(table, ~is_selected, f"not the task {requested.task}"), trials[is_selected]
    )


def _resolve_factors(
    fixed_format: FixedFormat, header: list[str], requested: ColumnMapping, constants: Mapping[str, str]
) -> dict[str, str]:
    """Return the column of `header` for each `requested` factor, or '' for one that only `constants` has."""
    factors = {}
    for name, requested_source in requested.factors.items():
        if requested_source == NO_COLUMN:
            continue
        factors[name] = find_column(requested_source, header) or ""
        if not factors[name] and name not in constants:
            raise UserError(
                f"This is {fixed_format.description}, and has no column {requested_source!r}. "
                f"Check {format_option('factors')}."
            )
    return factors


def _select_task_rows(task_names: pd.Series[str], requested_task: str) -> pd.Series[bool]:
    """Return which `task_names` are `requested_task`, or all if they only start with it, as rotation-action does."""
    if not task_names.str.startswith(requested_task).any():
        raise UserError(
            f"The file holds the task {task_names.iloc[0]}, not {requested_task}. Omit {format_option('task')}."
        )
    is_requested = task_names == requested_task
    return is_requested if is_requested.any() else pd.Series(True, task_names.index)
