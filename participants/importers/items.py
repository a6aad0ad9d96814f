"""Joining of imported trials with the properties of their items, from an item table or from a bank."""

from pathlib import Path, PurePath

import pandas as pd

from ...core.columns import find_column
from ...core.errors import UserError
from ...core.messages import format_count, format_option, join_truncated
from ...core.tables.limits import check_cell_count
from ...core.tables.readers import read_parsed_table
from ...stimuli.banks.bank import Bank
from ..ids import normalise_id, normalise_ids
from .parsing.column_mapping import ColumnMapping, list_design_columns

MAX_LISTED_IDS = 4


def add_items(table: pd.DataFrame, path: Path, mapping: ColumnMapping, notes: list[str]) -> pd.DataFrame:
    """Return `table` with the columns of the item table in `path`, joined by `trial_id` or else by position."""
    parsed = read_parsed_table(path)
    notes += parsed.describe_unread(path.name)
    items = parsed.table
    check_cell_count(f"The table with the columns of {path.name}", len(table) * (table.shape[1] + items.shape[1]))
    for row_filter in mapping.row_filters:
        if filter_column := find_column(row_filter.column, list(items)):
            items = items[row_filter.select_rows(items[filter_column])]
    item_id_column = _find_id_column(items, mapping)
    trial_id_column = _find_id_column(table, mapping)
    if not (item_id_column and trial_id_column):
        notes.append(f"The files share no id column, so {path.name} was assumed to list the items in the same order.")
        return _join_by_position(table, items, path.name)
    item_ids = items[item_id_column].map(normalise_id)
    if item_ids.duplicated().any():
        duplicate_id = items[item_id_column][item_ids.duplicated()].iloc[0]
        raise UserError(
            f"{path.name} lists the item {duplicate_id!r} twice. "
            f"Keep one, or select rows with {format_option('where')}."
        )
    return _join_by_id(table, trial_id_column, items.set_axis(item_ids), path.name)


def add_bank_items(table: pd.DataFrame, bank: Bank, mapping: ColumnMapping) -> pd.DataFrame:
    """Return `table` with the conditions that `bank` has for each trial's item, as text."""
    id_column = _find_id_column(table, mapping)
    if not id_column:
        raise UserError(_describe_missing_ids(bank))
    names = dict.fromkeys([bank.task.answer_column, *list_design_columns(bank.task)])
    conditions = _index_items(bank).filter(list(names)).astype("str").fillna("")
    return _join_by_id(table, id_column, conditions, f"the {bank.name} bank")


def _find_id_column(table: pd.DataFrame, mapping: ColumnMapping) -> str | None:
    return find_column(mapping.columns.get("trial_id", "trial_id"), list(table))


def _join_by_position(table: pd.DataFrame, items: pd.DataFrame, source_name: str) -> pd.DataFrame:
    """Join the nth row of each file in `table` with the nth row of `items`, from the file `source_name`."""
    row_counts = table.groupby("file").size()
    mismatched_counts = row_counts[row_counts != len(items)]
    if len(mismatched_counts):
        raise UserError(
            f"{source_name} has {format_count(len(items), 'item')}, and {PurePath(mismatched_counts.index[0]).name} "
            f"has {format_count(mismatched_counts.iloc[0], 'row')}, so they cannot be joined by position. Select the "
            f"items with {format_option('where', ['COLUMN=VALUE'])}, or name a column that both have with "
            f"{format_option('columns', {'trial_id': 'NAME'})}."
        )
    return _append_new_columns(table, items.iloc[table.groupby("file").cumcount()])


def _join_by_id(table: pd.DataFrame, id_column: str, items: pd.DataFrame, source_name: str) -> pd.DataFrame:
    """Join `table` with `items`, which are indexed by normalised id. Raises `UserError` for an unknown id."""
    ids = normalise_ids(table[id_column])
    is_unknown = ~ids.isin(items.index) & (table[id_column] != "")
    if is_unknown.any():
        unknown_ids = join_truncated(map(repr, table[id_column][is_unknown].unique()), MAX_LISTED_IDS)
        raise UserError(f"{source_name} has no item {unknown_ids}. Check the ids.")
    return _append_new_columns(table, items.reindex(ids).fillna(""))


def _append_new_columns(table: pd.DataFrame, items: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the columns of `items` that it lacks. Their rows correspond by position."""
    new_columns = items[[name for name in items if not find_column(name, list(table))]]
    return pd.concat([table, new_columns.set_axis(table.index)], axis="columns")


def link_to_bank(trials: pd.DataFrame, bank: Bank, notes: list[str]) -> pd.DataFrame:
    """Return `trials` with the ids and the hash of `bank`, in the rows whose items it has.

    Missing conditions are filled in only if it has every item. A condition that only some items had would make a
    design cell of those few, and give them as much weight as the rest.
    """
    if "trial_id" not in trials:
        raise UserError(_describe_missing_ids(bank))
    items = _index_items(bank).reindex(normalise_ids(trials["trial_id"])).set_axis(trials.index)
    is_linked = items["trial_id"].notna()
    if not is_linked.any():
        raise UserError(
            f"No item is in the {bank.name} bank: {join_truncated(trials['trial_id'].unique(), 3)} are not like "
            f"{join_truncated(bank.trials['trial_id'], 3)}. Check {format_option('columns', {'trial_id': 'NAME'})}."
        )
    condition_names = [name for name in dict.fromkeys(["answer", *bank.task.columns]) if name in items]
    for name in ("answer", *bank.task.crossed_factors):
        if name in condition_names and name in trials:
            _check_condition(trials[is_linked], items[is_linked], name, bank)
    notes.append(
        f"Of {format_count(trials['trial_id'].nunique(), 'item')}, {items['trial_id'].nunique():,} are in the "
        f"{bank.name} bank, and will be compared with its models."
    )
    if is_linked.all():
        trials = trials.assign(**{name: _fill_condition(trials, items, name) for name in condition_names})
    return trials.assign(
        trial_id=items["trial_id"].where(is_linked, trials["trial_id"]),
        bank=pd.Series(bank.hash[:12], trials.index).where(is_linked),
    )


def _check_condition(trials: pd.DataFrame, items: pd.DataFrame, name: str, bank: Bank) -> None:
    """Raise `UserError` if the column `name` differs between `trials` and their `items` from `bank`."""
    is_conflict = (trials[name].notna() & (trials[name] != items[name])).fillna(False)
    if is_conflict.any():
        trial = trials[is_conflict].iloc[0]
        bank_value = items[name][is_conflict].iloc[0]
        raise UserError(
            f"The item {trial['trial_id']!r} has {name} {trial[name]} here, and {bank_value} in the {bank.name} bank. "
            "So these are other items, or a value mapping is reversed."
        )


def _fill_condition(trials: pd.DataFrame, items: pd.DataFrame, name: str) -> pd.Series:
    """Return the column `name` of `trials`, with its missing values taken from `items`."""
    return trials[name].where(trials[name].notna(), items[name]) if name in trials else items[name]


def _index_items(bank: Bank) -> pd.DataFrame:
    """Return the trials of `bank`, indexed by every normalised name that an imported file may use for them.

    That is `trial_id` and, for a test trial with one custom image, the image's path, file name or stem if unique.
    """
    indexed_tables = [bank.trials.set_axis(bank.trials["trial_id"])]
    test_trials = bank.test_trials
    if "image" in test_trials and bank.manifest.has_custom_images:
        files = [PurePath(bank.manifest.pictures[name]["source"]) for name in test_trials["image"]]
        paths = [file.as_posix() for file in files]
        file_names = [file.name for file in files]
        stems = [file.stem for file in files]
        for names in (paths, file_names, stems):
            is_unique = ~pd.Index(names).duplicated(keep=False)
            indexed_tables.append(test_trials.set_axis(names)[is_unique])
    items = pd.concat(indexed_tables).rename(index=normalise_id)
    return items[~items.index.duplicated()]


def _describe_missing_ids(bank: Bank) -> str:
    option = format_option("columns", {"trial_id": "NAME"})
    return f"To be linked to the {bank.name} bank, each trial needs its item's id. Add {option}."
