"""Detection of rows that are not trials. Experiment programs also log instructions, fixation crosses and feedback."""

import re

import pandas as pd

from ....core.columns import find_column
from ....core.messages import format_option, join_words
from .column_mapping import RowFilter, list_required_columns
from .diagnostics import Diagnostics, to_option_value
from .mapped_table import MappedTable
from .rt_checks import FRAME_SECONDS
from .suggestions import to_snake_case

SUMMARY_ROW_LABELS = ("total", "sum", "mean", "average", "median", "sd")
SCREEN_NAME = (
    r"(.*_)?(fix(ation)?(_?cross)?|feedback|blank|iti|isi|instructions?|mask|break|pause|continue_button)(_.*|\d*)"
)
ROW_TYPE_COLUMN_NAME = (
    r".*(zone|screen|sender|display|event|routine|procedure|task|part|phase|stage|type|code|kind|name).*"
)
MAX_ROW_TYPE_COUNT = 12
MIN_SCREEN_ROW_COUNT = 4
MIN_SCREEN_ROW_SHARE = 0.4  # A screen that occurs in every trial has as many rows as the responses have.


def skip_non_trial_rows(table: MappedTable, diagnostics: Diagnostics) -> MappedTable:
    """Return `table` without filtered rows, summary rows, and rows that lack a condition or any response."""
    for row_filter in table.mapping.row_filters:
        column = table.cells[str(find_column(row_filter.column, table.header))]
        table = diagnostics.skip_rows(table, ~row_filter.select_rows(column), _describe_filtered_rows(row_filter))
    participants = table.get_raw_cells("participant")
    is_summary = participants.str.lower().isin(SUMMARY_ROW_LABELS) & ~participants.duplicated(keep=False)
    table = diagnostics.skip_rows(table, is_summary, "a spreadsheet's summary row")
    for name in list_required_columns(table.task):
        if table.has_column(name):
            table = _skip_rows_without_condition(table, name, diagnostics)
    return _skip_unscored_rows(table, diagnostics)


def _describe_filtered_rows(row_filter: RowFilter) -> str:
    values = join_words((value or "empty" for value in row_filter.values), "or")
    return f"{row_filter.column} is {values}" if row_filter.is_exclusion else f"{row_filter.column} is not {values}"


def _format_blank_filter(table: MappedTable, name: str) -> str:
    """Return the option that skips the rows where the column `name` is empty."""
    return format_option("where", [f"{table.mapping.columns.get(name)}!="])


def _skip_rows_without_condition(table: MappedTable, name: str, diagnostics: Diagnostics) -> MappedTable:
    """Return `table` without the rows where `name` is blank. Such a row is an error if it resembles a trial."""
    is_missing = table.find_blank_cells(name)
    is_answered = ~table.find_blank_cells("rt") & ~table.find_blank_cells("correct")
    resembles_trial = is_missing & is_answered & _find_similar_rows(table, ~is_missing)
    hint = f"Fill it in, or skip such rows with {_format_blank_filter(table, name)}"
    diagnostics.reject_cells(table, name, resembles_trial, "is empty, though the row has a response and an RT", hint)
    return diagnostics.skip_rows(table, is_missing, f"no {name}, so not a trial")


def _skip_unscored_rows(table: MappedTable, diagnostics: Diagnostics) -> MappedTable:
    """Return `table` without the rows that have neither `response` nor `correct`, unless they may be timeouts."""
    is_mapped = table.get_raw_cells("correct").isin(table.mapping.get_value_mapping("correct"))
    is_unscored = table.find_blank_cells("correct") & table.find_blank_cells("response") & ~is_mapped
    resembles_trial = _find_similar_rows(table, ~is_unscored)
    are_frequent = bool(is_unscored.mean() > MIN_SCREEN_ROW_SHARE)
    if not table.has_column("correct"):  # Without this column, an empty response is a timeout.
        is_unscored = is_unscored & table.find_blank_cells("rt") & ~resembles_trial & are_frequent
    elif not are_frequent:
        hint = (
            f"If they are timeouts, add {format_option('values', ['timeout='])}; "
            f"if they are not trials, {_format_blank_filter(table, 'correct')}"
        )
        reason = "is empty in a row that looks like a trial"
        diagnostics.reject_cells(table, "correct", is_unscored & resembles_trial, reason, hint)
    return diagnostics.skip_rows(table, is_unscored, "neither a response nor its correctness")


def _find_similar_rows(table: MappedTable, is_trial: pd.Series[bool]) -> pd.Series[bool]:
    """Return which rows match the `is_trial` rows in every unused column that is constant over those."""
    is_similar = pd.Series(is_trial.any(), is_trial.index)
    if is_trial.all() or not is_trial.any():
        return is_similar
    for source_name in table.list_unused_columns():
        column = table.cells[source_name]
        trial_values = column[is_trial]
        if (trial_values == trial_values.iloc[0]).all():
            is_similar &= (column == trial_values.iloc[0]) | column.str.contains("(?i)time.?d?.?out")
    return is_similar


def check_row_types(table: MappedTable, rts: pd.Series[float], diagnostics: Diagnostics) -> None:
    """Record an error if rows of `table` belong to another screen, judged by their label or their constant `rts`."""
    row_filters = table.mapping.row_filters
    if rts.empty or any(row_filter.values == ["*"] for row_filter in row_filters):  # * confirms that all are trials.
        return
    screens_by_column = {name: _find_screen_labels(table.cells[name], rts) for name in table.list_unused_columns()}
    candidates = [name for name, screens in screens_by_column.items() if screens]
    if not candidates:
        hint = (
            f"Skip them with {format_option('where', ['COLUMN!=VALUE'])}. "
            f"({table.mapping.columns.get('rt')}=* there keeps every row)"
        )
        reason = "is the same in too many rows: they seem to be a screen of fixed length"
        diagnostics.reject_cells(table, "rt", _find_fixed_duration_rows(rts), reason, hint)
        return
    filtered_columns = {find_column(row_filter.column, table.header) for row_filter in row_filters}
    source_name = max(
        candidates, key=lambda name: (_is_screen_name(screens_by_column[name][0]), name not in filtered_columns)
    )
    screens = screens_by_column[source_name]
    # Exclusions, not inclusions: the option is saved, and a later file may have another trial label, as for a timeout.
    exclusions = [f"{source_name}!={to_option_value(screen)}" for screen in screens]
    diagnostics.errors.append(
        f"Rows whose {source_name!r} is {join_words(map(repr, screens), 'or')} are not trials, by their name or their "
        f"RTs. Skip them with {format_option('where', exclusions)}. (A * for the value keeps every row)"
    )


def _find_screen_labels(column: pd.Series[str], rts: pd.Series[float]) -> list[str]:
    """Return the values of `column` that label another screen, provided that some other value labels trials."""
    if column.iloc[:1000].nunique() > MAX_ROW_TYPE_COUNT or not 1 < column.nunique() <= MAX_ROW_TYPE_COUNT:
        return []
    by_label = rts.groupby(column.to_numpy())
    row_counts = by_label.size()
    rt_spreads = by_label.quantile(0.9) - by_label.quantile(0.1)
    max_trial_count = row_counts[rt_spreads > 5 * FRAME_SECONDS].max()
    # Timeouts have a constant RT too, but are fewer than the trials.
    is_frequent = (row_counts >= MIN_SCREEN_ROW_COUNT) & (row_counts >= 0.8 * max_trial_count)
    has_fixed_duration = is_frequent & ((rt_spreads <= 2 * FRAME_SECONDS) | (by_label.count() == 0))
    # A condition may be called "feedback" or "mask" too, so the label counts only in a column of row types.
    is_type_column = bool(re.fullmatch(ROW_TYPE_COLUMN_NAME, to_snake_case(str(column.name))))
    screens = [
        str(label)
        for label in row_counts.index
        if has_fixed_duration[label] or (is_type_column and _is_screen_name(str(label)))
    ]
    return screens if len(screens) < len(row_counts) else []


def _is_screen_name(label: str) -> bool:
    return bool(re.fullmatch(SCREEN_NAME, to_snake_case(label)))


def _find_fixed_duration_rows(rts: pd.Series[float]) -> pd.Series[bool]:
    """Return which `rts` equal their mode, if at least 30% do and the others vary as human RTs do."""
    frame_counts = (rts / FRAME_SECONDS).round()
    modal_frame_count = frame_counts.mode().iloc[0] if frame_counts.notna().any() else 0
    is_modal = (frame_counts - modal_frame_count).abs() <= 1
    other_rts = rts[~is_modal]
    is_cluster = is_modal.mean() >= 0.3 and other_rts.nunique() > 2 * MIN_SCREEN_ROW_COUNT
    interquartile_range = other_rts.quantile(0.75) - other_rts.quantile(0.25)
    return is_modal & (is_cluster and interquartile_range > 10 * FRAME_SECONDS)
