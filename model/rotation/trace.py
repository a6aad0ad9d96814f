"""A figure of the rotation model's inference steps on one trial."""

from pathlib import Path

import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...core.errors import UserError
from ...core.messages import join_words
from ...participants.response_table import get_decline_reasons
from ..protocol import Observer
from ..scoring.image_pairs import load_pair, score_path_batch
from .inference import Solver
from .modules.code_decoder import decode_strings

AXIS_LABELS = {"depth": "depth", "plane": "the plane"}


@torch.no_grad()
def draw_trace(observer: Observer, paths: list[Path]) -> Figure:
    """Draw the images at `paths` above the model's decoded view and code at each step."""
    solver = observer.model
    if not isinstance(solver, Solver) or solver.network.imagine is None or not solver.has_code_decoder:
        raise UserError(f"{observer.name} has no imagined views and codes to draw. Use the rotation model.")
    decline_reasons = get_decline_reasons(score_path_batch(observer, [paths]))
    if decline_reasons.notna().any():
        raise UserError(f"{observer.name} declines {join_words(path.name for path in paths)}: {decline_reasons[0]}.")
    left, right = load_pair(paths)
    inputs = solver.preprocess_pairs([left], [right])
    steps = solver.run_inference(inputs)
    left_volume, right_volume = solver.network.encode(inputs)
    rotated_volumes = [solver.network.rotate(right_volume, step.rotations) for step in steps]
    views = solver.network.imagine(torch.cat([left_volume, *rotated_volumes])).numpy(force=True)
    codes = decode_strings(torch.cat([steps[0].left_descriptions, *(step.right_descriptions for step in steps)]))
    [actions] = solver.list_actions(steps)
    titles = ["left, imagined", "right, imagined"]
    titles += [f"after {action.degrees:+d}° in {AXIS_LABELS[action.axis]}" for action in actions]

    column_count = max(len(views), 3)
    figure = Figure(figsize=(1.9 * column_count, 4.6), layout="constrained")
    top_row, bottom_row = figure.subplots(2, column_count)
    for axes in figure.axes:
        axes.set_axis_off()
    for axes, image, title in zip(top_row, (left, right), ("left image", "right image"), strict=False):
        axes.imshow(image.convert("RGB"))
        axes.set_title(title, size=9)
    for axes, view, title, code in zip(bottom_row, views, titles, codes, strict=False):
        axes.imshow(view, cmap="gray", vmin=0, vmax=1, interpolation="bicubic")
        axes.set_title(title, size=9)
        axes.text(0.5, -0.04, code, ha="center", va="top", family="monospace", transform=axes.transAxes)
    _draw_response(top_row[-1], solver.tabulate_steps(steps).iloc[0])
    return figure


def _draw_response(axes: Axes, trial: pd.Series) -> None:
    label = "no decision" if pd.isna(trial["response"]) else f"{trial['response']}\np = {trial['confidence']:.3f}"
    axes.text(0.5, 0.5, f"Model:\n{label}", ha="center", va="center", size=12, transform=axes.transAxes)
