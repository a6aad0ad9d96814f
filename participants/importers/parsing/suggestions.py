"""Suggestion of a source column for a missing canonical column. It is certain only if its name and its cells fit."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import pandas as pd

from ....core.angles import is_in_radians, is_level_index
from ....core.columns import NO_COLUMN, Levels, normalise_name, translate_cell
from ....core.messages import format_option, join_words
from ....core.tables.numbers import parse_numbers
from ....core.tables.parser import is_blank
from ...response_table import CORRECTNESS_LEVELS
from .column_mapping import FILE_STEM
from .column_parsers import get_first_entries
from .mapped_table import MappedTable

SAMPLE_ROWS = 5000
MAX_LEVEL_COUNT = 12
MAX_LISTED_CANDIDATES = 4
RESPONSE_COLUMN_NAME = r".*(resp|key|choice|decision|answer|pressed|button).*"
# Columns of a trial phase other than the response, and columns that aggregate many trials.
UNRELATED_COLUMN_NAME = (
    r"(.*_)?(instr\w*|intro\w*|welcome|consent|prac\w*|fix\w*|feedback|break|"
    r"conf\w*|rating|avg|average|mean|total|prev\w*)(_.*)?"
)


@dataclass(frozen=True)
class NamePatterns:
    """Regular expressions for the snake_case name of a source column, and a predicate on its cells."""

    certain: str
    possible: str
    has_valid_cells: Callable[[pd.Series[str]], bool] = lambda _: True


@dataclass(frozen=True)
class ColumnSuggestion:
    """The option to show to the user, and the source column if exactly one is certain."""

    option: str
    source_name: str | None = None


def _parse_nonblank_numbers(cells: pd.Series[str]) -> pd.Series[float]:
    return parse_numbers(get_first_entries(cells[~is_blank(cells)]))


def _is_rt_column(cells: pd.Series[str]) -> bool:
    """Return True if `cells` are mostly numbers, and do not increase monotonically as a clock does."""
    numbers = _parse_nonblank_numbers(cells)
    is_clock = len(numbers) > 8 and numbers.is_monotonic_increasing
    return bool(numbers.notna().mean() > 0.5 and not is_clock)


def _is_correctness_column(cells: pd.Series[str]) -> bool:
    """Return True if over 80% of `cells` are valid codes, and over 40% of the nonblank ones mean correct."""
    levels = cells.map(
        {cell: translate_cell(cell, CORRECTNESS_LEVELS, {}) for cell in cells.unique()[:MAX_LEVEL_COUNT]}
    )
    return bool((levels == "correct").sum() > 2 * (levels != "").sum() / 5 and levels.notna().mean() > 0.8)


def _is_angle_column(cells: pd.Series[str]) -> bool:
    numbers = _parse_nonblank_numbers(cells)
    levels = numbers.dropna().unique()
    return bool(numbers.notna().all() and len(levels) > 1 and not is_level_index(levels) and not is_in_radians(levels))


def _is_participant_column(cells: pd.Series[str]) -> bool:
    return bool(cells.nunique() <= max(len(cells) / 2, 1))


GENERAL_PATTERNS = {
    "participant": NamePatterns(
        r"(subj(ect)?|participant|sub|pp|vp|ppt|prolific)_?(private_)?(p?id|nr|no|num|number|code)?",
        r".*(subj|particip|worker).*|id|pp|sub|vp",
        _is_participant_column,
    ),
    "rt": NamePatterns(
        r"(.*_)?(rt|re(sponse|action)_?time|latency)(_(m?s|m?sec))?",
        r".*(_rt_|time|duration|latency).*|rt_.*",
        _is_rt_column,
    ),
    "correct": NamePatterns(
        r"(.*_)?(corr|acc|accuracy)|is_?correct|correct_.*keyboard.*",
        r".*(corr|acc|score|hit).*",
        _is_correctness_column,
    ),
}
ANGLE_PATTERNS = NamePatterns(
    r"(.*_)?(deg(rees)?|disparity|angle_?diff(erence)?)|(rot(ation)?_?)?angle(_deg(rees)?)?|rotation",
    r".*(angle|deg|rot|dispar|ori).*",
    _is_angle_column,
)


def suggest_column(table: MappedTable, name: str, requested_source: str = "") -> ColumnSuggestion:
    """Suggest a source for the canonical column `name`. `requested_source` is the user's, which `table` lacks."""
    if name in table.vocabulary and name not in GENERAL_PATTERNS:
        certain, possible = _find_candidates_by_levels(table, name)
    else:
        certain, possible = _find_candidates_by_name(table, name)
    if requested_source:
        possible = difflib.get_close_matches(requested_source, table.header, 3) or possible
    elif len(certain) == 1:
        return ColumnSuggestion(format_option("columns", {name: certain[0]}), certain[0])
    option = format_option("columns", {name: "NAME"})
    hints = _list_hints(table, name, certain + possible)
    return ColumnSuggestion(f"{option} (NAME is {'; or '.join(hints)})" if hints else option)


def _list_hints(table: MappedTable, name: str, candidates: list[str]) -> list[str]:
    """Return the values that the user can pass as the source of `name`, starting with `candidates`."""
    column = table.task.columns.get(name)
    hints = []
    if candidates:
        hints.append(f"perhaps {join_words(map(repr, candidates[:MAX_LISTED_CANDIDATES]), 'or')}")
    if name == "participant":
        hints.append(f"{FILE_STEM} if each file is one participant")
    if column and column.disparity:
        hints.append("FIRST-SECOND for the difference of two columns")
    if column or name == "rt":
        hints.append(f"{NO_COLUMN} if it was not recorded")
    return hints


def has_rt_candidate(table: MappedTable) -> bool:
    """Return True if any column of `table` could hold the RTs of several trials."""
    sample = table.cells.head(SAMPLE_ROWS)
    candidates = [name for name in table.header if _match_name(GENERAL_PATTERNS["rt"].certain, name)]
    return any(_parse_nonblank_numbers(sample[name]).nunique() > 3 for name in candidates)


def to_snake_case(name: str) -> str:
    """Return `name` in snake_case: 'Stim.ACC' gives 'stim_acc', and 'PracList' gives 'prac_list'."""
    separated_name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", separated_name).strip("_").lower()


def _match_name(pattern: str, source_name: str) -> bool:
    return bool(re.fullmatch(pattern, to_snake_case(source_name)))


def _get_name_patterns(table: MappedTable, name: str) -> NamePatterns:
    column = table.task.columns.get(name)
    if column and column.disparity:
        return ANGLE_PATTERNS
    aliases = column.names if column else ()
    return GENERAL_PATTERNS.get(name, NamePatterns("|".join(aliases), f".*{name}.*"))


def _find_candidates_by_name(table: MappedTable, name: str) -> tuple[list[str], list[str]]:
    """Return the certain and the possible sources of `name`, among the unused columns whose names match."""
    sample = table.cells.head(SAMPLE_ROWS)
    patterns = _get_name_patterns(table, name)
    value_counts = {
        source: (~is_blank(sample[source])).sum()
        for source in table.list_nonblank_unused_columns()
        if _match_name(f"{patterns.certain}|{patterns.possible}", source)
    }
    sparse_count = min(max(value_counts.values(), default=0) / 4, 1)
    candidates = [source for source, count in value_counts.items() if count > sparse_count or len(sample) == 1]
    candidates = [source for source in candidates if not _match_name(UNRELATED_COLUMN_NAME, source)]
    valid_candidates = [source for source in candidates if patterns.has_valid_cells(sample[source])]
    if patterns is ANGLE_PATTERNS and len(valid_candidates) > 1:  # The disparity may be their difference.
        return [], valid_candidates
    certain = [source for source in valid_candidates if _match_name(patterns.certain, source)]
    return certain, [source for source in valid_candidates or candidates if source not in certain]


def _find_candidates_by_levels(table: MappedTable, name: str) -> tuple[list[str], list[str]]:
    """Return the certain and the possible sources of `name`.

    A column with exactly the levels of `name` is certain, unless it may hold the participant's responses.
    """
    sample = table.cells.head(SAMPLE_ROWS)
    levels = table.vocabulary[name]
    unused_columns = table.list_nonblank_unused_columns()
    level_matches = [source for source in unused_columns if _has_levels(sample[source], levels)]
    certain = level_matches
    if name == table.task.answer_column and not table.has_column("response"):
        certain = [source for source in level_matches if not _match_name(RESPONSE_COLUMN_NAME, source)]
    column = table.task.columns.get(name)  # None for response, answer and practice
    keywords = [name, *(column.names if column else ()), *levels, *chain.from_iterable(levels.values())]
    name_matches = [source for source in unused_columns if _contains_keyword(source, keywords)]
    return certain, [source for source in dict.fromkeys(level_matches + name_matches) if source not in certain]


def _has_levels(cells: pd.Series[str], levels: Levels) -> bool:
    """Return True if the nonblank `cells` translate to all of `levels`, and to nothing else."""
    values = cells.unique()
    if len(values) > MAX_LEVEL_COUNT:
        return False
    return {translate_cell(value, levels, {}) for value in values} - {""} == set(levels)


def _contains_keyword(source_name: str, keywords: list[str]) -> bool:
    """Return True if `source_name` contains one of `keywords`, and is not PsychoPy's record of the response."""
    if source_name.endswith((".keys", ".corr", ".rt")):
        return False
    return any(len(keyword) > 3 and keyword in normalise_name(source_name) for keyword in keywords)
