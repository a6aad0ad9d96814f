"""Wide tables, which have a row for each item and a column for each participant."""

import pandas as pd

from ...core.columns import NO_COLUMN, find_column, match_cell
from ...core.errors import UserError
from ...core.messages import format_count, format_option, join_truncated
from ...core.tables.limits import check_cell_count, check_row_count
from ...core.tables.parser import is_blank
from ...core.task import Task
from .parsing.column_mapping import ColumnMapping

MIN_PARTICIPANT_COUNT = 4  # for a table to be detected as wide
SAMPLE_ROWS = 200


def is_wide(table: pd.DataFrame, task: Task) -> bool:
    """Return True if most columns of `table` share one small set of values, as responses to `task` would."""
    sample = table.iloc[1:SAMPLE_ROWS]  # The first row may be a header of numeric ids.
    value_sets = [frozenset(cells[~is_blank(cells)]) for _, cells in sample.items()]
    column_counts = pd.Series(value_sets).value_counts()
    return bool(
        len(sample) > MIN_PARTICIPANT_COUNT
        and 1 < len(column_counts.index[0]) <= len(task.answers)
        and column_counts.iloc[0] >= max(MIN_PARTICIPANT_COUNT, table.shape[1] / 2)
    )


def restore_participant_header(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its first row as the header, if that row has numeric ids and so was read as data.

    R and pandas write an unnamed first column. It becomes `trial_id`, or is dropped if it only numbers the rows.
    """
    header = list(table.columns)
    has_positional_names = header == [str(position) for position in range(1, len(header) + 1)]
    if has_positional_names:
        if not len(table) or not table.iloc[0].is_unique or len(header) < MIN_PARTICIPANT_COUNT:
            return table
        header = table.iloc[0].tolist()
        table = table.iloc[1:]
    elif header[0] == "1":
        header[0] = ""
    if header[0] == "" and ("trial_id" in header or _is_row_counter(table.iloc[:, 0])):
        header = header[1:]
        table = table.iloc[:, 1:]
    return table.set_axis([name or "trial_id" for name in header], axis="columns")


def _is_row_counter(cells: pd.Series[str]) -> bool:
    """Return True if `cells` count up from 0 or from 1."""
    numbers = [str(number) for number in range(len(cells) + 1)]
    return cells.tolist() in (numbers[:-1], numbers[1:])


def select_participant_columns(header: list[str], pattern: str, mapping: ColumnMapping) -> list[str]:
    """Return the columns of `header` that match `pattern`, except those that `mapping` reads or filters on."""
    filter_columns = [find_column(row_filter.column, header) for row_filter in mapping.row_filters]
    item_columns = {*mapping.sources.values(), *filter_columns} - {NO_COLUMN}
    participant_columns = [name for name in header if match_cell(name, pattern) and name not in item_columns]
    if not participant_columns:
        raise UserError(
            f"No unused column matches {format_option('wide', pattern)}. The file has: {join_truncated(header)}."
        )
    return participant_columns


def unstack_participants(table: pd.DataFrame, participant_columns: list[str], notes: list[str]) -> pd.DataFrame:
    """Return a row for each response in `participant_columns`, with the index of its item's row in `table`.

    A blank cell means that the participant was not shown the item.
    """
    item_table = table.drop(columns=participant_columns)
    for name in ("participant", "response"):
        if find_column(name, list(item_table)):
            raise UserError(
                f"The table has a column {name}, so it has a row for each trial. Omit {format_option('wide')}."
            )
    has_response = {name: ~is_blank(table[name]) for name in participant_columns}
    response_count = sum(int(mask.sum()) for mask in has_response.values())
    check_row_count("With a row for each response, this import", response_count)
    check_cell_count("With a row for each response, this import", response_count * (item_table.shape[1] + 2))
    if blank_count := len(table) * len(participant_columns) - response_count:
        notes.append(f"{format_count(blank_count, 'empty cell')}: read as items that the participant was not shown.")
    if empty_columns := [name for name in participant_columns if not has_response[name].any()]:
        notes.append(f"These participants have no responses, and are not imported: {join_truncated(empty_columns)}.")
    return pd.concat(
        item_table.assign(participant=name, response=table[name])[has_response[name].array]
        for name in participant_columns
    )
