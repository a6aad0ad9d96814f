"""The default figure of a task."""

from collections.abc import Mapping

from ....core.messages import format_label
from ....core.task import Task
from ...statistics.cells import compute_cell_means, compute_pooled_means, stratify
from ...tasks.specification import Trials
from .panels import (
    REFERENCE_LINE,
    WITHIN_CI_NOTE,
    CaptionedFigure,
    create_panels,
    draw_dots,
    draw_lines,
    format_axis_label,
)


def draw_first_factor(task: Task, level_columns: Mapping[str, str], trials: Trials, title: str) -> CaptionedFigure:
    """Draw RT and accuracy over the first recorded factor. `level_columns` has the column of each factor."""
    figure, (rt_panel, accuracy_panel) = create_panels(title, 2)
    trials = trials.assign(percent=100.0 * trials["correct"])
    factor = next((name for name in level_columns if trials[name].notna().any()), None)
    for panel, column, y_label in [(rt_panel, "ms", "RT (ms)"), (accuracy_panel, "percent", "Correct (%)")]:
        if factor is None:
            draw_dots(panel, {"": compute_pooled_means(trials, column)}, "", y_label, reference=None)
            continue
        level_means = compute_cell_means(stratify(trials, *level_columns.values()), column, [level_columns[factor]])
        x_label = format_axis_label(format_label(factor), task.columns[factor].unit)
        draw_lines(panel, {"all": level_means}, x_label, y_label)
    accuracy_panel.axhline(100 * task.chance_level, **REFERENCE_LINE)
    return figure, f"(A) RT of correct trials. (B) Accuracy; the dotted line is chance. {WITHIN_CI_NOTE}"
