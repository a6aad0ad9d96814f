"""The figures that compare a model with participants, item by item."""

from collections.abc import Mapping

import pandas as pd
import seaborn as sns

from ....core.messages import capitalise_first, format_label
from ...statistics.agreement import TRUTH, Judgement
from .panels import BLUE, GREEN, LEGEND_STYLE, ORANGE, CaptionedFigure, create_panels

MIN_ITEMS = 4


def draw_item_agreement(items: pd.DataFrame | None, title: str, effort_labels: Mapping[str, str]) -> CaptionedFigure:
    """Draw participants' RT for each of `items` against each of the model's efforts."""
    if items is None or len(items) < MIN_ITEMS:
        return None
    efforts = [name for name in effort_labels if name in items]
    if not efforts:
        return None
    figure, panels = create_panels(title, len(efforts))
    for panel, effort in zip(panels, efforts, strict=True):
        x = items[effort].astype(float)
        sns.scatterplot(x=x, y=items["ms"], color=GREEN, alpha=0.4, s=11, linewidth=0, rasterized=True, ax=panel)
        panel.set(xlabel=effort_labels[effort], ylabel="Participants' RT, centred (ms)")
    return figure, (
        "Each dot is an item with correct responses from two or more participants. RT is relative to each "
        "participant's mean."
    )


def draw_choice_agreement(items: pd.DataFrame, title: str, judgement: Judgement) -> CaptionedFigure:
    """Draw the rate of `judgement.response` for each of `items` against the model's probability and the baselines."""
    labels = {judgement.probability: f"Model's probability of “{judgement.response}”"}
    labels |= {name: capitalise_first(format_label(name)) for name in judgement.baselines}
    predictors = [name for name in labels if name in items]
    if len(items) < MIN_ITEMS or not predictors:
        return None
    figure, panels = create_panels(title, len(predictors))
    series = [(1, f"truly {judgement.response}", ORANGE, "s"), (0, "other", BLUE, "o")]
    for panel, predictor in zip(panels, predictors, strict=True):
        for truth, label, colour, marker in series:
            rows = items[items[TRUTH] == truth]
            panel.scatter(rows[predictor], 100 * rows["chose"], 12, colour, marker=marker, alpha=0.6, lw=0, label=label)
        panel.set(xlabel=labels[predictor], ylabel=f"“{judgement.response}” responses (%)", ylim=(-4, 104))
    panels[-1].legend(**LEGEND_STYLE)
    return figure, "Each dot is an item with responses from two or more participants, coloured by the correct answer."
