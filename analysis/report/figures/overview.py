"""A task's first figure: participants, simulated observers and models on the same axes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...cohorts import Cohort
from ...statistics.cells import compute_cell_means
from .panels import HEIGHT_INCHES, PALETTE, CaptionedFigure, create_panels, draw_lines

MAX_CELLS = 4  # A cohort with more cells in its design gets one pooled line.
LEGEND_ROW_INCHES = 0.17
LEGEND_COLUMN_COUNT = 3


@dataclass(frozen=True)
class _Series:
    """The trials of one line."""

    label: str
    trials: pd.DataFrame
    has_rts: bool

    def compute_rts(self) -> pd.DataFrame:
        return compute_cell_means(self.trials, "ms", ["x"]) if self.has_rts else pd.DataFrame()

    def compute_rates(self, column: str) -> pd.DataFrame:
        """Return each observer's percentage of `column` by `x`; for a model, each trial's value."""
        if self.has_rts:
            return 100 * compute_cell_means(self.trials, column, ["x"])
        return self.trials.pivot(columns="x", values=column).astype("boolean")


def draw_overview(cohorts: Mapping[str, Cohort], title: str) -> CaptionedFigure:
    """Draw the task's effect for `cohorts`, which are keyed by legend label, in order of priority."""
    overview = next(iter(cohorts.values())).analysis.overview
    all_series = [series for label, cohort in cohorts.items() for series in _split_into_series(label, cohort)]
    if not all_series:
        return None
    displayed_series = all_series[: len(PALETTE)]
    rts = {series.label: series.compute_rts() for series in displayed_series}
    rates = {series.label: series.compute_rates(overview.rate_column) for series in displayed_series}
    has_rts = any(cells.notna().any(axis=None) for cells in rts.values())
    figure, panels = create_panels(title, 2 if has_rts else 1)
    options = {"show_individuals": False, "show_legend": False}
    draw_lines(panels[-1], rates, overview.x_label, overview.rate_label, **options)
    if has_rts:
        draw_lines(panels[0], rts, overview.x_label, "RT of correct trials (ms)", **options)
    _add_legend_below(figure, panels, len(rates))
    has_model = not all(cohort.has_rts for cohort in cohorts.values())
    model_clause = "; for a model, which has no RT, over trials" if has_model else ""
    caption = f"{overview.trials_label}. Bars are 95% confidence intervals, over observers{model_clause}."
    if omitted_count := len(all_series) - len(displayed_series):
        caption += f" There is no room here for {omitted_count} more."
    return figure, caption


def _add_legend_below(figure: Figure, panels: list[Axes], entry_count: int) -> None:
    """Extend `figure` downwards for the legend of its last panel, keeping the size of `panels`."""
    figure_height = HEIGHT_INCHES + LEGEND_ROW_INCHES * math.ceil(entry_count / LEGEND_COLUMN_COUNT)
    figure.set_figheight(figure_height)
    scale = HEIGHT_INCHES / figure_height
    for panel in panels:
        left, bottom, width, height = panel.get_position().bounds
        panel.set_position((left, 1 - (1 - bottom) * scale, width, height * scale))
    handles, labels = panels[-1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="lower center", ncols=LEGEND_COLUMN_COUNT, borderaxespad=0)


def _split_into_series(label: str, cohort: Cohort) -> Iterator[_Series]:
    """Yield a series for each cell of the study's design, or one pooled series if there are over `MAX_CELLS`."""
    trials = cohort.analysis.overview.select_trials(cohort.included).dropna(subset="x")
    factors = [factor for factor in cohort.factors if trials[factor].nunique() > 1]
    if factors and trials.groupby(factors).ngroups <= MAX_CELLS:
        for levels, rows in trials.groupby(factors):
            yield _Series(f"{label}: {', '.join(map(str, levels))}", rows, cohort.has_rts)
    elif len(trials):
        yield _Series(label, trials, cohort.has_rts)
