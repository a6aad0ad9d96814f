"""The figures of participants' scores by group, session and covariate."""

import pandas as pd
from matplotlib.axes import Axes

from ....core.messages import capitalise_first, format_label
from ...design.factors import format_factor_names
from ...design.scores import Scores, list_cells
from ...statistics.measures import PROPORTION, Measure
from .panels import (
    MEAN_CI_NOTE,
    WITHIN_CI_NOTE,
    CaptionedFigure,
    create_panels,
    draw_dots,
    draw_lines,
    draw_scatter,
    format_axis_label,
)

MAX_PANELS = 3


def draw_design_figure(scores: Scores, title: str) -> CaptionedFigure:
    """Draw a panel for each score, with the within-participant cells on the x axis and a colour for each group."""
    measures = list(scores.values)[:MAX_PANELS]
    if not scores.factors or not measures:
        return None
    scores = scores.select_completers()
    figure, panels = create_panels(title, len(measures))
    for panel, measure in zip(panels, measures, strict=True):
        _draw_score(panel, scores, measure, show_legend=panel is panels[-1])
    subject = f"Each participant's scores by {format_factor_names(scores.factors)}"
    if scores.within:
        return figure, f"{subject}, for the participants with every cell. {WITHIN_CI_NOTE}"
    return figure, f"{subject}. {MEAN_CI_NOTE}"


def _draw_score(panel: Axes, scores: Scores, measure: Measure, show_legend: bool) -> None:
    is_proportion = measure.unit == PROPORTION
    table = 100 * scores.values[measure] if is_proportion else scores.values[measure]
    y_label = format_axis_label(measure.noun, "%" if is_proportion else measure.unit)
    x_label = capitalise_first(format_factor_names(scores.within or scores.between))
    between_cells = list_cells(scores.between)
    if not scores.within:
        groups = {"\n".join(cell.values()): scores.select_cell(table, cell)[0] for cell in between_cells}
        draw_dots(panel, groups, x_label, y_label, reference=None)
        return
    tick_labels = pd.Index(["\n".join(cell.values()) for cell in list_cells(scores.within)], object)
    series = {
        ", ".join(cell.values()): scores.select_cell(table, cell).set_axis(tick_labels, axis="columns")
        for cell in between_cells
    }
    draw_lines(panel, series, x_label, y_label, show_legend=show_legend)


def draw_covariate_figure(scores: Scores, title: str) -> CaptionedFigure:
    """Draw each participant's mean of the first score against each covariate."""
    if not scores.covariates or not scores.values:
        return None
    measure = next(iter(scores.values))
    covariates = scores.covariates[:MAX_PANELS]
    groups = {", ".join(cell.values()): scores.average_cell(measure, cell) for cell in list_cells(scores.between)}
    y_label = format_axis_label(measure.noun, measure.unit)
    figure, panels = create_panels(title, len(covariates))
    for panel, covariate in zip(panels, covariates, strict=True):
        draw_scatter(panel, scores.participants[covariate], groups, capitalise_first(format_label(covariate)), y_label)
    return figure, f"Each participant's mean of {measure.noun}. The line is the least-squares fit to all participants."
