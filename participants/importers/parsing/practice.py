"""Detection of practice trials that the user has not declared, from file names, column names and cell values."""

import re
from collections.abc import Iterator
from pathlib import PurePath

import pandas as pd

from ....core.columns import NO_COLUMN, PRACTICE, translate_cell
from ....core.messages import format_option
from ....core.tables.parser import is_blank
from .diagnostics import Diagnostics, to_option_value
from .mapped_table import MappedTable
from .suggestions import to_snake_case

PRACTICE_WORDS = (
    r"prac|pract\w*|práctic\w*|pratique|warm_?up|[uü]e?bung\w*|oefen\w*|entra[iî]nement|övning\w*|harjoit\w*"
)
# These may also name a group, a session or a stimulus.
AMBIGUOUS_WORDS = r"train(ing)?|examples?|demo|tutorial|familiari[sz]\w*|probe?durchgang"
CANDIDATE_WORDS = f"{PRACTICE_WORDS}|{AMBIGUOUS_WORDS}"
LOOP_COUNTER = r".*\.this(N|TrialN)"
MAX_SCANNED_VALUES = 2000
MAX_LABEL_LENGTH = 120
MAX_SUGGESTED_LABELS = 4


def check_practice(table: MappedTable, diagnostics: Diagnostics) -> None:
    """Record an error if `table` seems to include practice trials, and has no `practice` column."""
    if table.is_resolved("practice") or table.cells.empty:
        return
    if evidence := next(_find_evidence(table), None):
        diagnostics.errors.append(f"{evidence}. (To count every row as a test trial, map practice to {NO_COLUMN})")


def _find_evidence(table: MappedTable) -> Iterator[str]:
    """Yield a message with a hint for each indication of practice in `table`, the most specific first."""
    participants = table.get_participant_indices()
    sources = table.mapping.sources
    label_columns = [sources[name] for name in ("session", "run", "block", *table.mapping.factors) if name in sources]
    source_names = [name for name in [*table.list_unused_columns(), *label_columns] if name in table.cells]
    for source_name in source_names:
        yield from _find_evidence_in_values(source_name, table.cells[source_name], participants)
    for source_name in source_names:
        if _contains_word(source_name, CANDIDATE_WORDS) or re.fullmatch(LOOP_COUNTER, source_name):
            yield from _find_evidence_in_name(source_name, table.cells[source_name], participants)
    for file in table.cells.index.unique("file"):
        if _contains_word(PurePath(file).stem, PRACTICE_WORDS):
            yield (
                f"{PurePath(file).name} seems to be practice, by its name. Omit it, or import it separately with "
                f"{format_option('constants', {'practice': 'MEANING'})}, where MEANING is practice or test"
            )


def _contains_word(text: str, word_pattern: str) -> bool:
    """Return True if `text` is short enough to be a label, and one of its words matches `word_pattern`."""
    return len(text) < MAX_LABEL_LENGTH and bool(re.search(rf"(^|_)({word_pattern})\d*(_|$)", to_snake_case(text)))


def _find_evidence_in_values(source_name: str, column: pd.Series[str], participants: pd.Series[int]) -> Iterator[str]:
    """Yield a message if values of `column` label some trials as practice."""
    values = column.unique()[:MAX_SCANNED_VALUES]
    certain_labels = [value for value in values if _contains_word(value, PRACTICE_WORDS)]
    labels = certain_labels or [
        value for value in values if "." not in value and _contains_word(value, AMBIGUOUS_WORDS)
    ]
    if not labels:
        return
    is_practice = column.isin(labels)
    # A short, certain label counts even if it is constant, as in a file that has only practice trials.
    are_labels_short = all(len(to_snake_case(label).split("_")) <= 2 for label in labels)
    if not ((certain_labels and are_labels_short) or _has_within_participant_variance(is_practice, participants)):
        return
    message = (
        f"{source_name!r} seems to label practice trials, with {labels[0][:40]!r}. "
        f"Add {format_option('columns', {'practice': source_name})}"
    )
    if certain_labels and all(translate_cell(value, PRACTICE.levels, {}) for value in values):
        yield message
    elif (
        0 < len(certain_labels) <= MAX_SUGGESTED_LABELS
        and _is_at_start(is_practice, participants)
        and not is_blank(column).any()
    ):
        assignments = [f"practice={to_option_value(label)}" for label in certain_labels]
        yield f"{message} {format_option('values', [*assignments, 'test=*'])}"
    else:
        yield f"{message} {format_option('values', ['practice=VALUE', 'test=VALUE'])}"


def _find_evidence_in_name(source_name: str, column: pd.Series[str], participants: pd.Series[int]) -> Iterator[str]:
    """Yield a message if `column` is a flag such as is_practice, or a loop's column that is empty outside the loop."""
    has_value = ~is_blank(column)
    levels = column.map({value: translate_cell(value, PRACTICE.levels, {}) for value in column.unique()[:8]})
    is_flag = levels.notna().all() and {"practice", "test"} <= set(levels) and has_value.all()
    is_practice = levels == "practice" if is_flag else has_value
    if not _has_within_participant_variance(is_practice, participants):
        return
    is_leading_minority = _is_at_start(is_practice, participants) and is_practice.mean() < 0.5
    if is_leading_minority and _contains_word(source_name, PRACTICE_WORDS):
        message = (
            f"{source_name!r} seems to label practice trials. Add {format_option('columns', {'practice': source_name})}"
        )
        yield message if is_flag else f"{message} {format_option('values', ['practice=*'])}"
    elif _contains_word(source_name, CANDIDATE_WORDS) or (is_leading_minority and is_practice.mean() < 0.25):
        yield (
            f"{source_name!r} distinguishes some trials, which may be practice. If so, add "
            f"{format_option('columns', {'practice': 'NAME'})} {format_option('values', ['practice=VALUE'])}, "
            "where * is any value"
        )


def _has_within_participant_variance(mask: pd.Series[bool], participants: pd.Series[int]) -> bool:
    return bool((mask.groupby(participants).nunique() > 1).any())


def _is_at_start(mask: pd.Series[bool], participants: pd.Series[int]) -> bool:
    """Return True if `mask` is True in the first row of every participant for whom it is True in any row."""
    by_participant = mask.groupby(participants)
    return bool((by_participant.first() == by_participant.any()).all())
