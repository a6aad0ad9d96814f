"""Each participant's headline scores in each cell of the within-participant factors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import pandas as pd

from ..statistics.cells import Values, list_observers
from ..statistics.measures import Measure
from ..tasks.specification import Scorers
from .factors import Factor, to_levels
from .timeouts import adjust_for_timeouts

type Cell = Mapping[str, str]  # factor name → level


def list_cells(factors: Sequence[Factor]) -> list[dict[str, str]]:
    """Return every cell of `factors`, the last factor changing fastest. Without factors, there is one empty cell."""
    names = [factor.name for factor in factors]
    return [dict(zip(names, levels, strict=True)) for levels in product(*(factor.levels for factor in factors))]


def format_cell(cell: Cell) -> str:
    return ",".join(f"{name}={level}" for name, level in cell.items())


def is_in_cell(table: pd.DataFrame, cell: Cell) -> pd.Series[bool]:
    """Return True for each row of `table` that matches `cell`. Factors that `table` has no column for are ignored."""
    is_match = pd.Series(True, table.index)
    for name, level in cell.items():
        if name in table:
            is_match &= to_levels(table[name]) == level
    return is_match


@dataclass(frozen=True)
class Scores:
    """The scores of a cohort's participants by one set of crossed factors."""

    factors: list[Factor]
    covariates: list[str]
    participants: pd.DataFrame  # one row per observer: between-participant levels and covariates
    trials: pd.DataFrame  # trial counts, observers × the indices of the within-participant cells
    values: dict[Measure, pd.DataFrame]  # scores, in the shape of `trials`
    notes: list[str] = field(default_factory=list)  # on the task's conditions that the scores omit

    @property
    def between(self) -> list[Factor]:
        return [factor for factor in self.factors if not factor.within]

    @property
    def within(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.within]

    @cached_property
    def _cells(self) -> pd.DataFrame:
        return pd.DataFrame(list_cells(self.within), dtype="str")

    def select_cell(self, table: pd.DataFrame, cell: Cell) -> pd.DataFrame:
        """Return the rows and columns in `cell` of `table`, which is `trials` or one of `values`."""
        return table.loc[is_in_cell(self.participants, cell), is_in_cell(self._cells, cell)]

    def average_cell(self, measure: Measure, cell: Cell) -> Values:
        """Return each participant's mean over the cells that `cell` contains, or NaN if one is missing."""
        return self.select_cell(self.values[measure], cell).mean(axis="columns", skipna=False)

    def count_trials(self, cell: Cell) -> pd.Series[int]:
        """Return each participant's number of trials in `cell`."""
        return self.select_cell(self.trials, cell).sum(axis="columns")

    def select_completers(self) -> Scores:
        """Return each measure's scores for the participants who have it in every cell: the sample of its tests."""
        values = {measure: table.dropna().reindex(table.index) for measure, table in self.values.items()}
        return replace(self, values=values)

    def to_rows(self) -> Iterator[pd.DataFrame]:
        """Yield a table for each within-participant cell, with a row for each participant who has trials in it."""
        for index, cell in enumerate(list_cells(self.within)):
            scores = {measure.name: table[index] for measure, table in self.values.items()}
            yield self.participants.assign(**cell, trials=self.trials[index], **scores).query("trials > 0")


def compute_scores(
    trials: pd.DataFrame,
    factors: Sequence[Factor],
    covariates: Sequence[str],
    scorers: Scorers,
    conditions: Sequence[str] = (),
) -> Scores:
    """Return each participant's scores in each within-participant cell. `conditions` are the task's factors.

    A participant who lacks a level of a between-participant factor is omitted, as is a score with no values.
    """
    is_included = pd.Series(True, trials.index)
    for factor in factors:
        is_included &= to_levels(trials[factor.name]).isin(factor.levels)
    between_levels = {factor.name: to_levels(trials[factor.name]) for factor in factors if not factor.within}
    attributes = pd.DataFrame(between_levels, trials.index)[is_included].reindex(trials.index)
    attributes = attributes.assign(**{name: trials[name] for name in covariates})
    participants = attributes.groupby(trials["participant"]).first().reindex(list_observers(trials))
    participants = participants.dropna(subset=list(between_levels)) if between_levels else participants

    factor_names = [factor.name for factor in factors]
    included = trials if is_included.all() else trials[is_included]
    included, scorers, notes = adjust_for_timeouts(included, factor_names, conditions, scorers)
    within_cells = list_cells([factor for factor in factors if factor.within])
    cell_trials = [included[is_in_cell(included, cell)] for cell in within_cells]

    def tabulate(scorer: Callable[[pd.DataFrame], Values]) -> pd.DataFrame:
        columns = {
            index: scorer(rows).reindex(participants.index) for index, rows in enumerate(cell_trials) if len(rows)
        }
        return pd.DataFrame(columns, participants.index, range(len(cell_trials)), float)

    tables = {measure: tabulate(scorer) for measure, scorer in scorers.items()}
    values = {measure: table for measure, table in tables.items() if table.notna().any(axis=None)}
    trial_counts = tabulate(lambda rows: rows["participant"].value_counts().rename(str)).fillna(0).astype(int)
    return Scores(list(factors), list(covariates), participants, trial_counts, values, notes)
