"""Parsing of any table of trials, by its column mapping."""

from collections.abc import Collection

import pandas as pd

from ....core.angles import to_signed_degrees
from ....core.columns import NO_COLUMN, get_unfolded_name
from ....core.messages import format_option, join_truncated, join_words
from ....core.tables.parser import is_blank
from ...ids import normalise_ids
from ...metadata.column_types import identifies_participants
from ...response_table import GENERAL_COLUMNS
from .column_checks import check_duplicate_columns, check_required_columns, check_single_task
from .column_mapping import LABEL_COLUMNS, ColumnMapping, list_design_columns, list_required_columns
from .column_parsers import read_column, read_disparity, read_labels, read_rts, read_text
from .consistency import check_consistency
from .diagnostics import Diagnostics
from .mapped_table import MappedTable, ParsedTrials
from .practice import check_practice
from .response_scoring import score_responses
from .row_filters import check_row_types, skip_non_trial_rows

MAX_FACTOR_LEVELS = 8


def parse_trials(
    table: MappedTable, requested: ColumnMapping, task_names: Collection[str], diagnostics: Diagnostics
) -> ParsedTrials:
    """Parse `table`, whose mapping was resolved from `requested`. Raises one `UserError` that lists every error."""
    table = check_required_columns(table, requested, diagnostics)
    check_duplicate_columns(table, requested, diagnostics)
    table = skip_non_trial_rows(table, diagnostics)
    participants = read_text(table, "participant", diagnostics)
    trials = pd.DataFrame({"participant": participants, "rt": read_rts(table, diagnostics)})
    if table.has_column("participant"):
        hint = "Fill in the id on every trial's row"
        diagnostics.reject_cells(table, "participant", participants == "", "is not a participant id", hint)
    check_row_types(table, trials["rt"], diagnostics)
    check_practice(table, diagnostics)
    check_single_task(table, task_names, diagnostics)
    table = _drop_named_blocks(table, requested)
    trials = _add_design_columns(table, trials, diagnostics)
    trials = score_responses(table, trials, diagnostics)
    _check_groups(table, trials, diagnostics)
    check_consistency(table, trials, diagnostics)
    diagnostics.raise_errors()
    trials = _drop_invalid_trial_ids(table, trials, diagnostics)
    return ParsedTrials(table, trials, _report_unused_columns(table, trials, diagnostics))


def _drop_named_blocks(table: MappedTable, requested: ColumnMapping) -> MappedTable:
    """Return `table` without an automatically matched `block` column that holds names instead of numbers."""
    if not table.has_column("block") or "block" in requested.columns or "block" in table.constants:
        return table
    blocks = table.get_raw_cells("block")
    if (blocks.str.fullmatch(r"\d{1,6}([.,]0+)?") | is_blank(blocks)).all():
        return table
    return table.replace_columns({name: source for name, source in table.mapping.columns.items() if name != "block"})


def _add_design_columns(table: MappedTable, trials: pd.DataFrame, diagnostics: Diagnostics) -> pd.DataFrame:
    """Return `trials` with the task's conditions, the labels and counters, and the user's factors."""
    columns = GENERAL_COLUMNS | dict(table.task.columns)
    names = [*list_design_columns(table.task), "practice", *LABEL_COLUMNS, "block", "trial", "trial_id"]
    # Disparities are read first, because other columns are validated only where the disparity is not 0.
    for name in sorted(filter(table.has_column, names), key=lambda name: not columns[name].disparity):
        if columns[name].disparity:
            trials = trials.assign(**read_disparity(table, name, diagnostics))
        else:
            trials[name] = read_column(table, name, columns[name], trials, diagnostics)
    for name in table.mapping.factors:
        trials[name] = read_labels(table, name, diagnostics)
    for name, column in table.task.columns.items():
        if column.signs in trials:
            trials[name] = to_signed_degrees(trials.get(get_unfolded_name(column.signs), trials[column.signs]))
    return trials


def _check_groups(table: MappedTable, trials: pd.DataFrame, diagnostics: Diagnostics) -> None:
    """Record an error if a participant has more than one group within a file."""
    if "group" not in trials or not table.has_column("participant"):
        return
    group_counts = normalise_ids(trials["group"]).groupby(table.get_participant_indices()).transform("nunique")
    hint = (
        f"If the groups reuse the same ids, import one at a time, with {format_option('where', ['COLUMN=GROUP'])} "
        f"{format_option('prefix', 'TEXT')}. If it is not a group of participants, keep it with "
        f"{format_option('factors', ['NAME=COLUMN'])}, or map group to {NO_COLUMN}"
    )
    diagnostics.reject_cells(table, "group", group_counts > 1, "is one of two groups of one id", hint)


def _drop_invalid_trial_ids(table: MappedTable, trials: pd.DataFrame, diagnostics: Diagnostics) -> pd.DataFrame:
    """Return `trials` without `trial_id` if one id occurs in several conditions, and so cannot identify an item."""
    conditions = [name for name in list_required_columns(table.task) if name in trials]
    if "trial_id" not in trials or not (trials.groupby("trial_id")[conditions].nunique() > 1).any(axis=None):
        return trials
    diagnostics.notes.append(
        f"Not used: {table.describe_column('trial_id')}, as one value covers several conditions: not an item."
    )
    return trials.drop(columns="trial_id")


def _report_unused_columns(table: MappedTable, trials: pd.DataFrame, diagnostics: Diagnostics) -> list[str]:
    """Add notes on the unused columns of `table`, and return those that vary as a factor would."""
    unused_columns = table.list_nonblank_unused_columns()
    if unused_columns:
        diagnostics.notes.append(f"Omitted the columns {join_truncated(name[:40] for name in unused_columns)}.")
    is_test = ~trials["practice"].fillna(False) if "practice" in trials else pd.Series(True, trials.index)
    test_trials = trials[is_test]
    unused_factors = []
    for name in unused_columns:
        column = table.cells[name]
        if not _is_possible_factor(column[is_test], test_trials, table) or identifies_participants(
            name, column, trials
        ):
            continue
        unused_factors.append(name)
        levels = join_words(repr(level[:20]) for level in column[is_test].unique())
        factor_option = format_option("factors", [name if name.isascii() and name[0].isalpha() else f"NAME={name}"])
        diagnostics.notes.append(
            f"{name!r} splits the trials as a factor would, into {levels}, and they are pooled. "
            f"To keep it, import again with {factor_option} {format_option('replace', True)}."
        )
    return unused_factors


def _is_possible_factor(column: pd.Series[str], trials: pd.DataFrame, table: MappedTable) -> bool:
    """Return True if `column` has a few frequent levels that the design, the response or the id does not determine."""
    if column.iloc[:1000].nunique() > MAX_FACTOR_LEVELS:
        return False
    shares = column.value_counts(normalize=True)
    if not 1 < len(shares) <= MAX_FACTOR_LEVELS or shares.min() < 0.3 / len(shares) or "" in shares:
        return False

    def is_determined_by(*names: str) -> bool:
        keys = [trials[name] for name in names if name in trials]
        return bool(keys) and column.groupby(keys, dropna=False).nunique().max() == 1

    if is_determined_by("participant"):
        return bool(len(shares) <= trials["participant"].nunique() / 2)
    return not (
        is_determined_by(*table.task.crossed_factors, *LABEL_COLUMNS, "block", *table.mapping.factors)
        or is_determined_by("participant", "answer", "outcome", "correct")
        or is_determined_by("trial")
    )
