"""Reading a canonical column of an imported table: the user's mapping is applied, then `core.tables.parser`.

Each function records invalid cells in `diagnostics`, and returns missing values for them.
"""

import re

import pandas as pd

from ....core.angles import is_in_radians, is_level_index, wrap_degrees
from ....core.columns import NO_COLUMN, NUMBER, Column, get_unfolded_name, normalise_cell, translate_cell
from ....core.messages import format_option, join_truncated, join_words
from ....core.tables.parser import is_fractional, parse_label_column, parse_level_column, parse_number_column
from ....core.task import Task
from .diagnostics import Diagnostics, describe_first_row, to_option_value
from .mapped_table import MappedTable
from .rt_checks import UNITS_PER_SECOND, check_rts

MIN_RT_MS = 50  # In milliseconds, '2,429' cannot mean 2.429.
MAX_COUNT = 2**31
MAX_EXAMPLE_COUNT = 6
MAX_EXAMPLE_LENGTH = 40
MAX_LISTED_TRANSLATIONS = 8
MAX_LISTED_ANGLE_CODES = 12


def read_text(table: MappedTable, name: str, diagnostics: Diagnostics, is_label: bool = False) -> pd.Series[str]:
    """Return the column `name` without PsychoPy's list brackets, and reduced to the match of the user's pattern.

    If `is_label`, an interval such as [8, 11] is a level's name, not a list.
    """
    cells = table.get_raw_cells(name)
    if cells.str.startswith("[").any():
        is_interval = cells.str.fullmatch(rf"\[{NUMBER}, ?{NUMBER}\]") & is_label
        has_several_values = cells.str.fullmatch(r"\[.*, .*\]") & ~is_interval
        if list_count := has_several_values.sum():
            diagnostics.notes.append(
                f"{list_count} cells of {table.describe_column(name)} list several values: the first was used."
            )
        cells = cells.where(is_interval, get_first_entries(cells).array)
    pattern = table.mapping.patterns.get(name)
    if not pattern:
        return cells
    groups = cells.str.extract(f"({pattern})")
    matches = groups[min(1, groups.shape[1] - 1)]  # the pattern's first group, or else the entire match
    is_unmatched = matches.isna() & ~table.find_blank_cells(name)
    diagnostics.reject_cells(table, name, is_unmatched, f"does not match {format_option('patterns', {name: pattern})}")
    return matches.fillna("")


def get_first_entries(cells: pd.Series[str]) -> pd.Series[str]:
    """Return `cells` with each list replaced by its first entry. PsychoPy writes lists if it may store several keys."""
    if not cells.str.startswith("[").any():
        return cells
    return cells.str.replace(r"""^\[['"]?(.*?)['"]?(?:, .*)?\]$""", r"\1", regex=True)


def read_labels(table: MappedTable, name: str, diagnostics: Diagnostics) -> pd.Series[str]:
    """Return the column `name` as free-form labels, such as the levels of a factor."""
    return parse_label_column(read_text(table, name, diagnostics, is_label=True))


def read_numbers(
    table: MappedTable,
    name: str,
    diagnostics: Diagnostics,
    hint: str = "Fix the file",
    unit_pattern: str = "",
    min_value: float = 0,
) -> pd.Series[float]:
    """Return the column `name` as numbers. A value that the user mapped to a level, such as `timeout`, is NaN.

    `hint` ends the error for an invalid cell. `unit_pattern` and `min_value` are passed to `parse_number_column`.
    """
    cells = read_text(table, name, diagnostics)
    if value_mapping := table.mapping.get_value_mapping(name):
        mapped_values = {cell: translate_cell(cell, {}, value_mapping) for cell in cells.unique()}
        cells = cells.replace(
            {cell: value if re.fullmatch(NUMBER, value) else "" for cell, value in mapped_values.items() if value}
        )
    parsed = parse_number_column(cells, unit_pattern, min_value)
    diagnostics.reject_cells(table, name, parsed.is_invalid, "is not a number", hint)
    operands = table.get_difference_operands(name)
    if not operands:
        return parsed.values
    subtrahend = parse_number_column(table.cells[operands[1]], min_value=min_value)
    is_incomplete = ~parsed.is_missing & subtrahend.is_missing
    diagnostics.reject_cells(table, name, is_incomplete, f"has no number in {operands[1]!r} to subtract")
    return parsed.values - subtrahend.values


def read_levels(
    table: MappedTable,
    name: str,
    diagnostics: Diagnostics,
    is_required: bool = True,
    is_checked: pd.Series[bool] | None = None,
) -> pd.Series[str]:
    """Return the column `name` as canonical levels, with NaN for a blank cell.

    An unknown value is an error if `is_required`. Otherwise the entire column is ignored, with a note.
    In a row where `is_checked` is False, an unknown value counts as blank.
    """
    cells = read_text(table, name, diagnostics)
    parsed = parse_level_column(cells, table.vocabulary[name], table.mapping.get_value_mapping(name))
    is_unknown = parsed.is_invalid if is_checked is None else parsed.is_invalid & is_checked
    if not is_unknown.any():
        diagnostics.notes += _describe_translations(table.describe_column(name), cells, parsed.values)
        return parsed.values
    message = _describe_unknown_values(table, name, list(cells[is_unknown].unique()), describe_first_row(is_unknown))
    if is_required:
        diagnostics.errors.append(message)
        return parsed.values
    diagnostics.notes.append(f"Not used: {message}.")
    return pd.Series(index=cells.index, dtype="str")


def _describe_translations(column_description: str, cells: pd.Series[str], levels: pd.Series[str]) -> list[str]:
    """Return a note that lists the distinct `cells` that differ from their parsed `levels`; [] if none does."""
    is_translated = ~cells.duplicated() & levels.notna() & (cells != levels)
    pairs = zip(cells[is_translated], levels[is_translated], strict=True)
    translations = sorted(f"{cell[:MAX_EXAMPLE_LENGTH]!r} = {level}" for cell, level in pairs)
    return [f"In {column_description}: {join_truncated(translations, MAX_LISTED_TRANSLATIONS)}"] if translations else []


def _describe_unknown_values(table: MappedTable, name: str, unknown_values: list[str], location: str) -> str:
    """Return the error for `unknown_values`. Only the user knows the coding, so MEANING is a placeholder."""
    examples = join_truncated((repr(value[:MAX_EXAMPLE_LENGTH]) for value in unknown_values), MAX_EXAMPLE_COUNT)
    if len(unknown_values) > MAX_EXAMPLE_COUNT:
        assignments = ["MEANING=VALUE"]
        wildcard_hint = ", and * in a VALUE matches any text"
    else:
        codes = dict.fromkeys(map(_normalise_number, unknown_values))
        assignments = [f"MEANING={to_option_value(code)}" for code in codes]
        wildcard_hint = ""
    return (
        f"{table.describe_column(name)} has unknown values ({examples}; first in {location}). "
        f"Add {format_option('values', assignments)}, where MEANING is {join_words(table.vocabulary[name], 'or')}"
        f"{wildcard_hint}"
    )


def _normalise_number(cell: str) -> str:
    return normalise_cell(cell) if re.fullmatch(NUMBER, cell) else cell


def read_column(
    table: MappedTable, name: str, column: Column, trials: pd.DataFrame, diagnostics: Diagnostics
) -> pd.Series:
    """Return the column `name`, which is not a disparity, with the type of `column`.

    `trials` has the columns that were read before it.
    """
    if column.dtype == "boolean":
        return _read_booleans(table, name, diagnostics)
    if column.levels:
        return read_levels(table, name, diagnostics, is_checked=_select_checked_rows(table.task, name, column, trials))
    if column.dtype == "str":
        return read_labels(table, name, diagnostics)
    hint = f"Fix it, or omit the column with {format_option('columns', {name: NO_COLUMN})}"
    numbers = read_numbers(table, name, diagnostics, hint)
    if column.dtype == "Int64":
        is_invalid = is_fractional(numbers) | (numbers < 0) | (numbers > MAX_COUNT)
        diagnostics.reject_cells(table, name, is_invalid, "is not a non-negative integer")
    return numbers


def _select_checked_rows(task: Task, name: str, column: Column, trials: pd.DataFrame) -> pd.Series[bool] | None:
    """Return the rows where `column` must hold a valid level, or None for all rows.

    Nothing is rotated at 0°, so files hold arbitrary values there in optional columns such as the axis.
    """
    disparities = [key for key, task_column in task.columns.items() if task_column.disparity and key in trials]
    if disparities and column.imported == "optional" and name != task.answer_column:
        return trials[disparities[0]] != 0
    return None


def _read_booleans(table: MappedTable, name: str, diagnostics: Diagnostics) -> pd.Series[bool]:
    """Return the two-level column `name` as booleans, where its first level is True."""
    levels = read_levels(table, name, diagnostics)
    true_level, false_level = table.vocabulary[name]
    # If only the practice trials are labelled, a blank cell is a test trial.
    if name == "practice" and (levels == false_level).any():
        is_unlabelled = table.find_blank_cells(name) & levels.isna()
        hint = f"Add {format_option('values', ['MEANING='])}, where MEANING is {true_level} or {false_level}"
        diagnostics.reject_cells(table, name, is_unlabelled, "is empty, and so neither practice nor test", hint)
    return (levels == true_level).astype("boolean").mask(levels.isna())


def read_rts(table: MappedTable, diagnostics: Diagnostics) -> pd.Series[float]:
    """Return the RTs in seconds. A value of 0 or less, which programs write for no response, becomes NaN."""
    unit = table.mapping.rt_unit or "s"
    timeout_option = format_option("values", ["rt.timeout=VALUE"])
    hint = f"Check {format_option('rt_unit')}, or if it means no response, add {timeout_option}"
    if unit == "ms":
        values = read_numbers(table, "rt", diagnostics, hint, unit_pattern="ms|msec", min_value=MIN_RT_MS)
    else:
        values = read_numbers(table, "rt", diagnostics, hint, unit_pattern="s|sec")
    if missing_count := (values <= 0).sum():
        diagnostics.notes.append(f"{missing_count} RTs of 0 or less were read as no RT.")
    unit = check_rts(table, values, unit, diagnostics)  # The later checks need seconds, even if rt_unit was wrong.
    return (values.where(values > 0) / UNITS_PER_SECOND[unit]).round(9)


def read_disparity(table: MappedTable, name: str, diagnostics: Diagnostics) -> dict[str, pd.Series[float]]:
    """Return the column `name`, folded into 0 to 180°, and also its unfolded column if folding changed any angle."""
    pattern_option = format_option("patterns", {name: "PATTERN"})
    hint = (
        f"Fix it, or extract it from an image's name with {pattern_option}, "
        r"where the PATTERN _(\d+) extracts 50 from 01_50.jpg"
    )
    angles = read_numbers(table, name, diagnostics, hint, unit_pattern="deg|degrees")
    diagnostics.reject_cells(table, name, angles.abs() > 360, "is not an angle in degrees")
    _check_angles_are_degrees(table, name, angles, diagnostics)
    folded_angles = wrap_degrees(angles).abs()
    changed_angles = sorted(angles[(folded_angles - angles).abs() > 1e-5].unique())
    if not changed_angles:
        return {name: folded_angles}
    examples = join_truncated(f"{angle:g}" for angle in changed_angles)
    diagnostics.notes.append(f"Angles were folded into 0 to 180°: {examples}.")
    return {name: folded_angles, get_unfolded_name(name): angles}


def _check_angles_are_degrees(
    table: MappedTable, name: str, angles: pd.Series[float], diagnostics: Diagnostics
) -> None:
    """Record an error if `angles` look like radians or level indices, or if the user mapped only some of them."""
    value_mapping = table.mapping.get_value_mapping(name)
    codes = sorted(set(map(_normalise_number, read_text(table, name, diagnostics).unique())))
    unmapped_codes = [code for code in codes if code and translate_cell(code, {}, value_mapping) is None]
    levels = angles.dropna().unique()
    if unmapped_codes and (value_mapping or is_in_radians(levels) or is_level_index(levels)):
        assignments = [f"{name}.DEGREES={code}" for code in unmapped_codes[:MAX_LISTED_ANGLE_CODES]]
        diagnostics.errors.append(
            f"{table.describe_column(name)} seems to hold radians or level indices. "
            f"Convert it to degrees, or add {format_option('values', assignments)}"
        )
