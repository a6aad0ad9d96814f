"""The figures of the stability task."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import expit

from ...report.figures.panels import (
    BLUE,
    GREEN,
    REFERENCE_LINE,
    CaptionedFigure,
    create_panels,
    draw_dots,
    sample_individuals,
)
from ...statistics.cells import compute_means
from ..specification import TaskFigures, Trials
from .estimates import (
    UNSTABLE,
    compute_sensitivity,
    encode_unstable_responses,
    fit_psychometric_curves,
    score_width_baseline,
)

QUANTILE_COUNT = 10
MARGIN_LABEL = "Stability margin (cube sides)"


def draw_judgements(trials: Trials, title: str) -> CaptionedFigure:
    """Draw the psychometric curves if margins are recorded, then d′ and c, then accuracy."""
    has_margins = trials["margin"].notna().any()
    figure, panels = create_panels(title, 3 if has_margins else 2)
    captions = [_draw_curves(panels[0], trials)] if has_margins else []
    captions.append(_draw_sensitivity(panels[-2], trials))
    captions.append(_draw_accuracy(panels[-1], trials))
    caption = " ".join(f"({letter}) {text}" for letter, text in zip("ABC", captions, strict=False))
    return figure, f"{caption} Dots are individuals, and bars 95% confidence intervals of the mean."


def _draw_curves(panel: Axes, trials: Trials) -> str:
    """Draw each observer's curve and the pooled responses, and return the panel's caption."""
    fits = sample_individuals(panel, fit_psychometric_curves(trials).dropna(subset="slope"))
    margins = trials["margin"]
    x = np.linspace(margins.min(), margins.max(), 100)
    probabilities = expit(fits["intercept"].to_numpy() + np.outer(x, fits["slope"]))
    alpha = float(np.clip(1.5 / np.sqrt(max(len(fits), 1)), 0.1, 0.8))
    panel.plot(x, 100 * probabilities, color=BLUE, alpha=alpha, linewidth=0.6)
    deciles = (margins.rank(pct=True) * QUANTILE_COUNT - 1e-9) // 1
    responses = pd.DataFrame({"x": margins, "y": 100 * encode_unstable_responses(trials)})
    decile_means = responses.groupby(deciles).mean()
    panel.plot(decile_means["x"], decile_means["y"], "o", color="black", markersize=3.5, zorder=3)
    panel.axvline(0, **REFERENCE_LINE)
    panel.set(xlabel=MARGIN_LABEL, ylabel="Judged to fall (%)", ylim=(-4, 104))
    return "Each observer's fitted curve, and the pooled responses in deciles of the margin."


def _draw_sensitivity(panel: Axes, trials: Trials) -> str:
    """Draw d′ and c, and return the panel's caption."""
    scores = compute_sensitivity(trials)
    draw_dots(panel, {"d′": scores["d_prime"], "c": scores["criterion"]}, "Sensitivity and bias", "z units")
    return "Sensitivity (d′) and the criterion (c), which is negative for a bias towards “falls”."


def _draw_accuracy(panel: Axes, trials: Trials) -> str:
    """Draw accuracy by stability with the width baseline, and return the panel's caption."""
    accuracies = {str(level): 100 * compute_means(rows, "correct") for level, rows in trials.groupby("stability")}
    draw_dots(panel, accuracies, "Tower", "Correct (%)", reference=50)
    baseline = score_width_baseline(trials)
    if baseline.empty:
        return "Accuracy."
    panel.axhline(100 * baseline.mean(), color=GREEN, linewidth=0.9, linestyle="--")
    return "Accuracy; the dashed line is that of a rule that uses only the width, over all towers."


def draw_model(trials: Trials, title: str, _effort_labels: Mapping[str, str]) -> CaptionedFigure:
    """Draw a model's `p_fall` over the margin, or by stability if no margin is recorded."""
    if trials["p_fall"].isna().all():
        return None
    figure, [panel] = create_panels(title, 1)
    y_label = "Probability of a fall"
    if trials["margin"].isna().all():
        probabilities = {level: trials.loc[trials["stability"] == level, "p_fall"] for level in ("stable", UNSTABLE)}
        draw_dots(panel, probabilities, "Tower", y_label, reference=0.5)
        return figure, "The model's probability for each tower; bars are 95% confidence intervals of the mean."
    panel.scatter(trials["margin"], trials["p_fall"], 11, GREEN, alpha=0.5, linewidth=0, rasterized=True)
    panel.axvline(0, **REFERENCE_LINE)
    panel.set(xlabel=MARGIN_LABEL, ylabel=y_label, ylim=(-0.04, 1.04))
    return figure, "The model's probability for each tower. Those left of the dotted line fall."


FIGURES = TaskFigures({"": draw_judgements}, draw_model)
