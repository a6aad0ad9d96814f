"""Parallel forms: parts of a bank's pool with the same design, and no object or item in common.

A unit is an object, or an item where a bank names no objects. Each unit belongs to one form in all banks of a task.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ...core.errors import UserError
from .bank import Bank
from .items import get_objects, identify_items

type Allocation = dict[str, int]  # The form index of each unit.
type UsedForms = Mapping[str, Mapping[str, int]]  # By bank name: the form index of each trial id in a stored run.


def split_into_forms(banks: Sequence[Bank], form_count: int, used_forms: UsedForms) -> dict[str, list[pd.DataFrame]]:
    """Return the test trials of one task's `banks` by bank name, in `form_count` forms of equal size in each cell.

    Trials in `used_forms` stay in the form in which participants got them.
    """
    if form_count == 1:
        return {bank.name: [bank.test_trials] for bank in banks}
    tables = {bank.name: _tabulate_units(bank, used_forms.get(bank.name, {})) for bank in banks}
    allocation = _allocate_units(list(tables.values()), form_count, {})
    form_indices = {name: table["unit"].map(allocation) for name, table in tables.items()}
    if not all(_matches_used_forms(table, form_indices[name]) for name, table in tables.items()):
        form_indices = _preserve_used_forms(tables, form_count)
    return {bank.name: _equalise_forms(bank, tables[bank.name], form_indices[bank.name], form_count) for bank in banks}


def _tabulate_units(bank: Bank, used_forms: Mapping[str, int]) -> pd.DataFrame:
    """Return the unit and cell of each test trial, and its `used_form`, which is NaN if no stored run has the trial."""
    trials = bank.test_trials
    objects = get_objects(bank, trials)
    return pd.DataFrame(
        {
            "unit": identify_items(bank, trials) if objects is None else objects,
            "is_object": objects is not None,
            "cell": trials.groupby(bank.factors, dropna=False).ngroup(),
            "used_form": trials["trial_id"].map(used_forms).astype(float),
        }
    )


def _matches_used_forms(table: pd.DataFrame, form_indices: pd.Series[int]) -> bool:
    """Return False if `form_indices`, which may have missing values, move a trial out of its `used_form`."""
    return not ((table["used_form"] - form_indices).abs() > 0).any()


def _preserve_used_forms(tables: Mapping[str, pd.DataFrame], form_count: int) -> dict[str, pd.Series[int]]:
    """Return form indices by bank name that agree with the stored runs. Unused banks follow the used ones.

    The runs may predate one of the banks, or come from a study of format 2, which split each bank separately.
    """
    fixed: Allocation = {}
    separate_indices = {}
    for name, table in tables.items():
        used_rows = table.dropna(subset=["unit", "used_form"])
        if used_rows.empty:
            continue
        form_indices = _split_separately(table, form_count)
        if not _matches_used_forms(table, form_indices):
            fixed = dict(zip(used_rows["unit"], used_rows["used_form"].astype(int), strict=True)) | fixed
        elif not fixed or not _matches_used_forms(table, table["unit"].map(fixed)):
            separate_indices[name] = form_indices
            fixed = dict(zip(table["unit"], form_indices, strict=True)) | fixed
    allocation = _allocate_units(list(tables.values()), form_count, fixed)
    return {name: table["unit"].map(allocation) for name, table in tables.items()} | separate_indices


def _split_separately(table: pd.DataFrame, form_count: int) -> pd.Series[int]:
    """Return the form index of each trial in `table`, regardless of the task's other banks and of duplicate items."""
    if table["is_object"].all():
        return table["unit"].map(_allocate_objects([table], form_count, {}))
    return table.groupby("cell").cumcount() % form_count


def _allocate_units(tables: Sequence[pd.DataFrame], form_count: int, fixed: Allocation) -> Allocation:
    """Return `fixed`, extended to every unit in `tables`."""
    object_tables = [table for table in tables if table["is_object"].all()]
    item_tables = [table for table in tables if not table["is_object"].all()]
    allocation = _allocate_objects(object_tables, form_count, fixed) if object_tables else fixed
    for table in item_tables:
        allocation = _allocate_items(table, form_count, allocation)
    return allocation


def _allocate_objects(tables: Sequence[pd.DataFrame], form_count: int, fixed: Allocation) -> Allocation:
    """Give each object that is not in `fixed`, most frequent first, to the form with the fewest trials in its cells."""
    trial_counts = pd.concat([pd.crosstab(table["unit"], table["cell"]) for table in tables], axis="columns").fillna(0)
    by_frequency = trial_counts.sum(axis="columns").sort_values(ascending=False, kind="stable").index
    form_sizes = np.zeros((form_count, trial_counts.shape[1]))  # (form, cell)
    allocation = dict(fixed)
    for name in sorted(by_frequency, key=lambda name: name not in fixed):
        cell_counts = trial_counts.loc[name].to_numpy()
        ranking = np.lexsort([form_sizes.sum(axis=1), form_sizes @ cell_counts])  # The last key is the primary one.
        form_index = allocation.setdefault(name, int(ranking[0]))
        form_sizes[form_index] += cell_counts
    return allocation


def _allocate_items(table: pd.DataFrame, form_count: int, fixed: Allocation) -> Allocation:
    """Give each cell's items that are not in `fixed` to the forms in rotation, which keeps matched towers together."""
    allocation = dict(fixed)
    for _, items in table.groupby("cell")["unit"]:
        form_sizes = [0] * form_count
        for item in sorted(items, key=lambda item: item not in fixed):
            form_index = allocation.setdefault(item, form_sizes.index(min(form_sizes)))
            form_sizes[form_index] += 1
    return allocation


def _equalise_forms(
    bank: Bank, table: pd.DataFrame, form_indices: pd.Series[int], form_count: int
) -> list[pd.DataFrame]:
    """Return the trials of each form, with every cell cut to its size in the form where it is smallest."""
    cells = table["cell"]
    form_sizes = pd.crosstab(cells, form_indices).reindex(columns=range(form_count), fill_value=0)
    cell_sizes = form_sizes.min(axis="columns")
    if not cell_sizes.all():
        raise UserError(
            f"The {bank.name} bank is too small to give {form_count} sessions each their own objects in every "
            f"condition. Give [{bank.task.name}.bank] a larger pool and more objects, or set "
            "design.parallel_forms = false."
        )
    is_included = cells.groupby([cells, form_indices]).cumcount() < cells.map(cell_sizes)
    return [bank.test_trials[is_included & (form_indices == index)] for index in range(form_count)]
