"""The figures of the rotation, rotation-action and parity tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from ....core.angles import wrap_degrees
from ...design.factors import Factor, format_factor_names
from ...design.scores import is_in_cell, list_cells
from ...report.figures.panels import BLUE, GREY, WITHIN_CI_NOTE, CaptionedFigure, create_panels, draw_dots, draw_lines
from ...statistics.cells import ANGLE_BIN, MAX_ANGLES, compute_cell_means, fit_lines, stratify
from ..specification import TaskFigures, Trials, list_recorded_columns
from .estimates import (
    ALIGNMENT_TOLERANCE_DEGREES,
    add_error_column,
    fit_angle_lines,
    has_pairs,
    select_same_trials,
    split_by_axis,
    stratify_by_axis,
    to_unpaired_trials,
)

ANGLE_LABEL = "Angular disparity (°)"
MAX_PANELS = 3
MAX_LINES = 4


def draw_rts_and_errors(trials: Trials, title: str) -> CaptionedFigure:
    """Draw RT over angle, each observer's slope, and errors over angle."""
    if trials["angle"].isna().all():
        return None
    figure, (rt_panel, slope_panel, error_panel) = create_panels(title, 3)
    draw_lines(rt_panel, _compute_pair_means(trials, "ms"), ANGLE_LABEL, "RT (ms)")
    same_trials = stratify_by_axis(select_same_trials(trials))
    trials_label = _describe_slope_trials(trials)
    trials_by_axis = split_by_axis(same_trials)
    has_both_axes = len(trials_by_axis) > 1
    subsets = {"all": same_trials, **trials_by_axis} if has_both_axes else {"": same_trials}
    slopes = {name: fit_lines(rows, "ms")["slope"] for name, rows in subsets.items()}
    draw_dots(slope_panel, slopes, "Axis" if has_both_axes else trials_label.capitalize(), "Slope (ms/°)")
    draw_lines(error_panel, _compute_pair_means(add_error_column(trials), "error"), ANGLE_LABEL, "Errors (%)")
    return figure, f"(A) RT of correct trials. (B) Slopes on {trials_label}. (C) Errors. {WITHIN_CI_NOTE}"


def draw_rts_by_axis(trials: Trials, title: str) -> CaptionedFigure:
    """Draw a panel for each kind of pair, with a line for each axis."""
    if trials["axis"].nunique() < 2 or trials["angle"].isna().all():
        return None
    subsets = {"": trials}
    if has_pairs(trials):
        subsets = {f"{pair.capitalize()} pairs": rows for pair, rows in _split_by_pair(trials).items()}
    curves = {name: split_by_axis(stratify_by_axis(rows)) for name, rows in subsets.items()}
    return _draw_curves(curves, title), f"RT of correct trials, by angle and axis. {WITHIN_CI_NOTE}"


def draw_rts_by_cell(trials: Trials, between: list[Factor], within: list[Factor], title: str) -> CaptionedFigure:
    """Draw a panel for each group and a line for each within cell; with no within factor, a line for each group."""
    panel_cells = list_cells(between if within else [])
    line_cells = list_cells(within or between)
    if trials["angle"].isna().all() or len(panel_cells) > MAX_PANELS or len(line_cells) > MAX_LINES:
        return None
    same_trials = stratify_by_axis(select_same_trials(trials))
    curves = {}
    for panel_cell in panel_cells:
        lines = {
            ", ".join(cell.values()): same_trials[is_in_cell(same_trials, panel_cell | cell)] for cell in line_cells
        }
        curves[", ".join(panel_cell.values())] = lines
    caption = f"RT of {_describe_slope_trials(trials)}, by angle and by {format_factor_names([*between, *within])}."
    return _draw_curves(curves, title), f"{caption} {WITHIN_CI_NOTE}"


def _draw_curves(curves: Mapping[str, Mapping[str, Trials]], title: str) -> Figure:
    """Draw RT over angle for `curves`, which holds trials by panel and line, on a shared y scale."""
    figure, panels = create_panels(title, len(curves))
    for panel, (name, lines) in zip(panels, curves.items(), strict=True):
        series = {
            label: compute_cell_means(rows, "ms", ["level"])
            for label, rows in lines.items()
            if rows["ms"].notna().any()
        }
        x_label = f"{name}: {ANGLE_LABEL.lower()}" if name else ANGLE_LABEL
        draw_lines(panel, series, x_label, "RT (ms)", show_legend=panel is panels[-1])
    limits = [limit for panel in panels if panel.has_data() for limit in panel.get_ylim()]
    if limits:
        for panel in panels:
            panel.set_ylim(min(limits), max(limits))
    return figure


def draw_actions(trials: Trials, title: str) -> CaptionedFigure:
    """Draw the number of actions over angle, and a histogram of the final disparity if it is recorded."""
    if trials["actions"].isna().all() or trials["angle"].isna().all():
        return None
    correct_trials = trials[trials["correct"]]
    disparities = wrap_degrees(select_same_trials(correct_trials)["final_disparity"].dropna())
    figure, (action_panel, disparity_panel) = create_panels(title, 2)
    draw_lines(action_panel, _compute_pair_means(correct_trials, "actions"), ANGLE_LABEL, "Actions")
    if disparities.empty:
        disparity_panel.remove()
        return figure, f"Actions on correct trials. {WITHIN_CI_NOTE}"
    tolerance = ALIGNMENT_TOLERANCE_DEGREES
    disparity_panel.axvspan(-tolerance, tolerance, color=GREY, alpha=0.15, linewidth=0)
    sns.histplot(
        x=disparities, bins=range(-180, 181, 15), stat="percent", element="step", color=BLUE, ax=disparity_panel
    )
    disparity_panel.set(xlabel="Final disparity (°)", ylabel="Trials (%)", xticks=range(-180, 181, 90))
    return figure, (
        "(A) Actions on correct trials. (B) The disparity that remained at the response, "
        f"on {_describe_slope_trials(trials)}; the band is ±{tolerance}°. {WITHIN_CI_NOTE}"
    )


def draw_model(trials: Trials, title: str, effort_labels: Mapping[str, str]) -> CaptionedFigure:
    """Draw a model's accuracy and each of its recorded efforts over angle."""
    efforts = list_recorded_columns(trials, tuple(effort_labels))
    figure, (accuracy_panel, *effort_panels) = create_panels(title, 1 + len(efforts))
    items = trials.assign(participant=pd.Categorical(trials.index))  # The intervals are over trials.
    is_correct = {pair: cells.astype("boolean") for pair, cells in _compute_pair_means(items, "correct").items()}
    draw_lines(accuracy_panel, is_correct, ANGLE_LABEL, "Correct (%)", show_individuals=False)
    accuracy_panel.set_ylim(0, 104)
    for panel, effort in zip(effort_panels, efforts, strict=True):
        series = _compute_pair_means(items[items["correct"]], effort)
        draw_lines(panel, series, ANGLE_LABEL, effort_labels[effort], show_individuals=False)
    effort_note = ", and its effort on correct trials, which is not a time" if efforts else ""
    return figure, f"The model's accuracy{effort_note}. Bars are 95% confidence intervals over trials."


def draw_parity(answers: Sequence[str], trials: Trials, title: str) -> CaptionedFigure:
    """Draw RT and errors over the signed rotation, and each observer's slope, for each of `answers`."""
    if trials["angle"].isna().all():
        return None
    figure, (rt_panel, slope_panel, error_panel) = create_panels(title, 3)
    rotations = _round_signed_angles(trials)
    trials = add_error_column(trials).assign(rotation=rotations)
    recorded_answers = [answer for answer in answers if (trials["parity"] == answer).any()]
    subsets = {answer: trials[trials["parity"] == answer] for answer in recorded_answers} or {"all": trials}
    is_signed = rotations.min() < 0
    x_label = "Clockwise rotation (°)" if is_signed else "Rotation from upright (°)"
    draw_lines(rt_panel, _compute_subset_means(subsets, "ms", "rotation"), x_label, "RT (ms)", show_legend=False)
    slopes = {name: fit_angle_lines(to_unpaired_trials(rows))["slope"] for name, rows in subsets.items()}
    draw_dots(slope_panel, slopes, "Answer", "Slope (ms/°)")
    draw_lines(error_panel, _compute_subset_means(subsets, "error", "rotation"), x_label, "Errors (%)")
    if is_signed:
        for panel in (rt_panel, error_panel):
            panel.set_xticks([-90, 0, 90, 180], ["−90", "0", "90", "180"])
    return figure, f"(A) RT of correct trials. (B) Slopes over the absolute rotation. (C) Errors. {WITHIN_CI_NOTE}"


def _round_signed_angles(trials: Trials) -> pd.Series[float]:
    angles = trials["signed_angle"].fillna(trials["angle"])
    if angles.nunique() >= 2 * MAX_ANGLES:
        angles = (angles / ANGLE_BIN).round() * ANGLE_BIN
    return angles + 0.0  # normalises −0.0


def _describe_slope_trials(trials: Trials) -> str:
    return "correct same trials" if has_pairs(trials) else "correct trials"


def _split_by_pair(trials: Trials) -> dict[str, Trials]:
    if not has_pairs(trials):
        return {"all": trials}
    return {pair: trials[trials["pair"] == pair] for pair in ("same", "mirror")}


def _compute_pair_means(trials: Trials, column: str) -> dict[str, pd.DataFrame]:
    return _compute_subset_means(_split_by_pair(trials), column, "level")


def _compute_subset_means(subsets: Mapping[str, Trials], column: str, x_column: str) -> dict[str, pd.DataFrame]:
    """Return the means of `column` in each of `subsets`, as observers × levels of `x_column`."""
    return {name: compute_cell_means(stratify(rows, "axis"), column, [x_column]) for name, rows in subsets.items()}


FIGURES = TaskFigures({"": draw_rts_and_errors, "_axes": draw_rts_by_axis}, draw_model, draw_rts_by_cell)
ACTION_FIGURES = replace(FIGURES, by_suffix={**FIGURES.by_suffix, "_actions": draw_actions})
