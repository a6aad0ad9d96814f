"""The benchmark's figure: a row of panels for each data set, and a column for each measure."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .panels import BLUE, GREEN, GREY, ORANGE, REFERENCE_LINE, WIDTH_INCHES, use_figure_style, write_figure

MEASURE_LABELS = {
    "accuracy": "Accuracy",
    "condition_r": "r with humans,\nby condition",
    "item_r": "r with humans,\nby item",
}
HUMAN_KIND = "people"  # a value of the column `kind`
KIND_STYLES = {"model": (BLUE, "o"), "published": (GREY, "s"), "baseline": (ORANGE, "D"), HUMAN_KIND: (GREEN, "^")}
OBSERVER_HEIGHT_INCHES = 0.17


def draw_benchmark(table: pd.DataFrame, stem: Path) -> None:
    """Draw the estimates of `table` with 95% intervals, and write the figure to `stem` as PNG and PDF."""
    data_sets = dict(list(table.dropna(subset="estimate").groupby("data", sort=False)))
    heights = [rows["observer"].nunique() + 1 for rows in data_sets.values()]
    figure_height = OBSERVER_HEIGHT_INCHES * sum(heights) + 0.25 * len(data_sets) + 0.7
    with use_figure_style():
        figure = Figure((WIDTH_INCHES, figure_height), layout="constrained")
        grid = figure.subplots(len(data_sets), 3, sharex="col", sharey="row", squeeze=False, height_ratios=heights)
        for panels, (name, rows) in zip(grid, data_sets.items(), strict=True):
            _draw_data_set(panels, str(name), rows)
        for panel, label in zip(grid[-1], MEASURE_LABELS.values(), strict=True):
            panel.set_xlabel(label)
        _add_legend(figure)
        write_figure(figure, stem)


def _draw_data_set(panels: Sequence[Axes], title: str, rows: pd.DataFrame) -> None:
    observers = list(rows["observer"].unique())
    panels[0].set_yticks(range(len(observers)), [observer.removeprefix("timm/") for observer in observers])
    panels[0].set_ylim(len(observers) - 0.3, -0.7)
    panels[0].set_title(title, loc="left", weight="bold")
    for panel, measure in zip(panels, MEASURE_LABELS, strict=True):
        panel.axvline(0.5 if measure == "accuracy" else 0, **REFERENCE_LINE)
        for kind, kind_rows in rows[rows["measure"] == measure].groupby("kind"):
            _draw_estimates(panel, str(kind), kind_rows, observers)


def _draw_estimates(panel: Axes, kind: str, rows: pd.DataFrame, observers: list[str]) -> None:
    """Draw the estimates of `rows`. The human accuracy or noise ceiling also gets a vertical line."""
    colour, marker = KIND_STYLES[kind]
    estimates = rows["estimate"].to_numpy()
    margins = np.abs(rows[["ci_low", "ci_high"]].to_numpy().T - estimates)
    y = rows["observer"].map(observers.index)
    label = "humans (for r, their ceiling)" if kind == HUMAN_KIND else kind
    panel.errorbar(
        estimates, y, xerr=margins, label=label, color=colour, marker=marker, markersize=3.5, linewidth=0.8, ls=""
    )
    if kind == HUMAN_KIND:
        panel.axvline(estimates[0], color=colour, linewidth=0.6, zorder=0)


def _add_legend(figure: Figure) -> None:
    """Add one legend with each label of the panels once."""
    handles_by_label: dict[str, Artist] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        handles_by_label.update(zip(labels, handles, strict=True))
    figure.legend(handles=handles_by_label.values(), loc="outside upper right", ncols=len(handles_by_label))
