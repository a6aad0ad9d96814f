"""The style, the kinds of panel and the rendering that all figures share."""

import io
import textwrap
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ....core.confidence_intervals import compute_t_margin
from ....core.messages import capitalise_first
from ....core.output_files import write_output
from ...statistics.cells import Values
from ...statistics.hypothesis_tests import estimate_mean, estimate_proportion
from ...statistics.measures import CELL_ACCURACY
from ...statistics.reliability import SEED

# The Okabe-Ito palette is distinguishable with every colour vision deficiency. Markers are redundant with it.
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
GREY = "#666666"
PALETTE = (BLUE, ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>"  # one for each colour of `PALETTE`
PALETTE_INDEX_BY_SERIES = {"all": 0, "same": 0, "mirror": 1, "different": 1}  # the same in every figure
MAX_INDIVIDUALS = 200  # in one series of a panel
MAX_TICKS = 7
WIDTH_INCHES = 7.2  # a journal's page width
HEIGHT_INCHES = 2.75
DPI = 250
STYLE = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper", font_scale=0.9),
    "font.sans-serif": ["DejaVu Sans"],  # bundled with matplotlib, so figures are identical on every platform
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals reject Type 3 fonts.
    "text.parse_math": False,  # A $ in a user's name is literal text.
}
LEGEND_STYLE: dict[str, Any] = {
    "loc": "lower right",
    "bbox_to_anchor": (1.015, 0.97),
    "ncols": 2,
    "columnspacing": 0.8,
    "handletextpad": 0.3,
}
REFERENCE_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "linestyle": ":"}
MEAN_CI_NOTE = "Thin lines and dots are individuals; bars are 95% confidence intervals of the mean."
WITHIN_CI_NOTE = (
    "Thin lines and dots are individuals. Bars are 95% confidence intervals: on lines, within participants "
    "(Cousineau-Morey), so they compare a line's points and not two lines; elsewhere, of the mean."
)

type CaptionedFigure = tuple[Figure, str] | None  # None if the data leave nothing to draw


class PanelFigure(Figure):
    """A figure that records whether one of its panels shows only a sample of the individuals."""

    is_subsampled = False


@dataclass(frozen=True)
class RenderedFigure:
    name: str  # the stem of its files
    caption: str
    png: bytes
    pdf: bytes


def use_figure_style() -> AbstractContextManager[None]:
    """Return a context manager in which matplotlib uses `STYLE`."""
    return rc_context(STYLE)


def create_panels(title: str, panel_count: int) -> tuple[Figure, list[Axes]]:
    """Create a row of lettered panels. The margins are fixed, as a layout engine draws each figure twice more."""
    figure = PanelFigure((WIDTH_INCHES, HEIGHT_INCHES))
    margins = {"left": 0.1, "right": 0.985, "bottom": 0.17, "top": 0.82, "wspace": 0.14 * panel_count + 0.02}
    panels = list(figure.subplots(1, panel_count, squeeze=False, gridspec_kw=margins)[0])
    # The title is not bold, as embedding a second font takes 0.1 s a PDF.
    figure.text(0.01, 0.975, textwrap.shorten(title, 100), va="top", size=9.5)
    for letter, panel in zip("ABCDEF", panels, strict=False):
        panel.set_title(letter, loc="left", size=11, y=1)
        panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    return figure, panels


def sample_individuals(panel: Axes, individuals: pd.DataFrame) -> pd.DataFrame:
    """Return at most `MAX_INDIVIDUALS` rows of `individuals`, at random, to draw in a panel of `create_panels`."""
    if len(individuals) <= MAX_INDIVIDUALS:
        return individuals
    cast(PanelFigure, panel.figure).is_subsampled = True
    return individuals.sample(MAX_INDIVIDUALS, random_state=SEED)


def format_axis_label(noun: str, unit: str) -> str:
    """Return `noun`, capitalised unless it is a symbol such as d′, with `unit` in parentheses."""
    label = noun.removeprefix("the ")
    if label[:2].isalpha():
        label = capitalise_first(label)
    return f"{label} ({unit.replace('deg', '°')})" if unit else label


def render_figure(figure: Figure, name: str, caption: str) -> RenderedFigure:
    """Encode `figure` as PNG and PDF. If it shows a sample of the individuals, add that to `caption`."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI)
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    if isinstance(figure, PanelFigure) and figure.is_subsampled:
        caption += f" A series shows at most {MAX_INDIVIDUALS} individuals or items, at random; its means use all."
    return RenderedFigure(name, caption, png.getvalue(), pdf.getvalue())


def write_figure(figure: Figure, stem: Path) -> None:
    """Write `figure` to `stem` with the suffixes .png and .pdf."""
    rendered = render_figure(figure, stem.name, "")
    write_output(stem.with_suffix(".png"), rendered.png)
    write_output(stem.with_suffix(".pdf"), rendered.pdf)


def draw_lines(
    panel: Axes,
    series: Mapping[str, pd.DataFrame],
    x_label: str,
    y_label: str,
    show_individuals: bool = True,
    show_legend: bool = True,
) -> None:
    """Draw the mean and its 95% interval for each table of `series`, which is observers × levels.

    If `show_individuals`, also draw a thin line for each observer, and use within-observer intervals.
    """
    # Empty series get a style too, so that a series has the same colour in every panel.
    styles = {name: _get_series_style(PALETTE_INDEX_BY_SERIES.get(name, index)) for index, name in enumerate(series)}
    series = {name: cells for name, cells in series.items() if cells.notna().any(axis=None)}
    levels = list(dict.fromkeys(level for cells in series.values() for level in cells.columns))
    is_numeric = all(isinstance(level, float) for level in levels)
    positions = {level: level if is_numeric else float(index) for index, level in enumerate(levels)}
    x_range = max(positions.values(), default=0) - min(positions.values(), default=0) or 1
    for index, (name, cells) in enumerate(series.items()):
        dodge = 0.025 * x_range * (index - (len(series) - 1) / 2)
        x = np.array([positions[level] for level in cells.columns]) + dodge
        margins = None
        if show_individuals:
            individuals = sample_individuals(panel, cells)
            alpha = _compute_alpha(len(individuals)) / 2
            panel.plot(x, individuals.to_numpy().T, color=styles[name]["color"], alpha=alpha, linewidth=0.5)
            margins = compute_within_margins(cells)
        _draw_means(panel, x, [values for _, values in cells.items()], margins, label=name, **styles[name])
    ticks = levels if len(levels) <= MAX_TICKS else levels[:: len(levels) // 3]
    tick_labels = [f"{level:g}" if is_numeric else str(level) for level in ticks]
    panel.set_xticks([positions[level] for level in ticks], tick_labels)
    panel.margins(x=0.07 if is_numeric else 0.25)
    _label_axes(panel, x_label, y_label, has_data=bool(series))
    if show_legend and len(series) > 1:
        panel.legend(**LEGEND_STYLE)


def compute_within_margins(cells: pd.DataFrame) -> np.ndarray | None:
    """Return the half-widths of Cousineau-Morey intervals, from the rows of `cells` that have every level."""
    complete_cases = cells.dropna()
    level_count = cells.shape[1]
    if level_count < 2 or len(complete_cases) < 2:
        return None
    centred = complete_cases.sub(complete_cases.mean(axis="columns"), axis="index")
    morey_factor = (level_count / (level_count - 1)) ** 0.5
    return np.asarray(compute_t_margin(centred.sem(), len(complete_cases) - 1) * morey_factor)


def draw_scatter(panel: Axes, x: Values, groups: Mapping[str, Values], x_label: str, y_label: str) -> None:
    """Draw each observer's value in `groups` against `x`, and one regression line through all groups."""
    tables = {name: pd.DataFrame({"x": x, "y": y}).dropna() for name, y in groups.items()}
    for index, (name, table) in enumerate(tables.items()):
        points = sample_individuals(panel, table)
        panel.scatter(points["x"], points["y"], s=14, linewidth=0, alpha=0.7, label=name, **_get_series_style(index))
    pooled = pd.concat(tables)
    if pooled["x"].nunique() > 1:
        sns.regplot(pooled, x="x", y="y", scatter=False, ci=None, color="black", line_kws={"linewidth": 1}, ax=panel)
    _label_axes(panel, x_label, y_label, has_data=not pooled.empty)
    if len(groups) > 1:
        panel.legend(**LEGEND_STYLE)


def draw_dots(
    panel: Axes, groups: Mapping[str, Values], x_label: str, y_label: str, reference: float | None = 0
) -> None:
    """Draw the values of each of `groups` beside their mean and its 95% interval, and a line at `reference`."""
    groups = {name: values.dropna() for name, values in groups.items() if values.notna().any()}
    rng = np.random.default_rng(SEED)
    for index, (name, values) in enumerate(groups.items()):
        y = sample_individuals(panel, values.to_frame()).iloc[:, 0].to_numpy(float)
        x = index - 0.1 + rng.uniform(-0.12, 0.12, len(y))
        colour = PALETTE[PALETTE_INDEX_BY_SERIES.get(name, 0)]
        sns.scatterplot(x=x, y=y, color=colour, alpha=_compute_alpha(len(y)) + 0.15, s=11, linewidth=0, ax=panel)
    _draw_means(panel, np.arange(len(groups)) + 0.2, list(groups.values()), color="black", marker="o", linestyle="")
    if reference is not None:
        panel.axhline(reference, **REFERENCE_LINE)
    panel.set_xticks(range(len(groups)), list(groups))
    panel.set_xlim(-0.6, max(len(groups), 1) - 0.4)
    _label_axes(panel, x_label, y_label, has_data=bool(groups))


def _draw_means(
    panel: Axes, x: np.ndarray, samples: list[Values], margins: np.ndarray | None = None, **style: Any
) -> None:
    """Draw the mean of each of `samples` ± `margins`, by default its 95% interval. Booleans become percentages."""
    is_binary = any(values.dtype == "boolean" for values in samples)
    if is_binary:
        results = [estimate_proportion(CELL_ACCURACY, values.dropna()) for values in samples]
    else:
        results = [estimate_mean(CELL_ACCURACY, values) for values in samples]
    scale = 100 if is_binary else 1
    intervals = np.array([[result.estimate, result.ci_low, result.ci_high] for result in results]).reshape(-1, 3)
    means, lows, highs = scale * intervals.T
    if margins is None:
        margins = np.nan_to_num(np.abs([means - lows, highs - means]))
    panel.errorbar(x, means, margins, markersize=3.5, linewidth=1.4, elinewidth=1, zorder=3, **style)


def _get_series_style(index: int) -> dict[str, Any]:
    return {"color": PALETTE[index % len(PALETTE)], "marker": MARKERS[index % len(MARKERS)]}


def _label_axes(panel: Axes, x_label: str, y_label: str, has_data: bool) -> None:
    panel.set(xlabel=x_label, ylabel=y_label)
    if not has_data:
        panel.set_yticks([])
        panel.text(0.5, 0.5, "no usable trials", ha="center", color=GREY, transform=panel.transAxes)


def _compute_alpha(individual_count: int) -> float:
    return float(np.clip(2 / np.sqrt(max(individual_count, 1)), 0.15, 0.6))
