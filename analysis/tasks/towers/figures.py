"""The figures of the match-to-sample task."""

from collections.abc import Mapping

from ...report.figures.panels import WITHIN_CI_NOTE, CaptionedFigure, create_panels, draw_dots, draw_lines
from ...statistics.cells import compute_cell_means, compute_means, stratify
from ..specification import TaskFigures, Trials
from .estimates import DISTRACTORS, OTHER_FACTORS, compute_stability_effect, split_by_stability


def draw_effects(trials: Trials, title: str) -> CaptionedFigure:
    """Draw RT and accuracy by distractor, and each observer's stability effect."""
    if trials["distractor"].isna().all():
        return None
    figure, (rt_panel, effect_panel, accuracy_panel) = create_panels(title, 3)
    trials = stratify(trials, *OTHER_FACTORS)
    mean_rts = compute_cell_means(trials, "ms", ["distractor"]).sort_index(axis="columns", ascending=False)
    draw_lines(rt_panel, {"all": mean_rts}, "Distractor's stability", "RT (ms)")
    subsets = {"all": trials} | split_by_stability(trials)
    effects = {name: compute_stability_effect(rows) for name, rows in subsets.items()}
    draw_dots(effect_panel, effects, "Sample", "Same − different (ms)")
    accuracies = {name: 100 * compute_means(rows, "correct") for name, rows in _split_by_distractor(trials).items()}
    draw_dots(accuracy_panel, accuracies, "Distractor's stability", "Correct (%)", reference=50)
    return figure, f"(A) RT of correct trials. (B) The stability effect. (C) Accuracy against chance. {WITHIN_CI_NOTE}"


def draw_model(trials: Trials, title: str, effort_labels: Mapping[str, str]) -> CaptionedFigure:
    """Draw a model's feature distance for each item, by distractor and by the sample's stability."""
    if trials["feature_distance"].isna().all() or trials["distractor"].isna().all():
        return None
    subsets = {"all": trials} | split_by_stability(trials)
    figure, panels = create_panels(title, len(subsets))
    for panel, (name, rows) in zip(panels, subsets.items(), strict=True):
        distances = {distractor: cell["feature_distance"] for distractor, cell in _split_by_distractor(rows).items()}
        draw_dots(panel, distances, f"Distractor ({name} samples)", effort_labels["feature_distance"], reference=None)
        if panel is not panels[0]:
            panel.sharey(panels[0])
    return figure, (
        "The distance between target and distractor in the model's features. Closer pairs are harder to "
        "discriminate. Dots are items; bars are 95% confidence intervals of the mean."
    )


def _split_by_distractor(trials: Trials) -> dict[str, Trials]:
    return {distractor: trials[trials["distractor"] == distractor] for distractor in DISTRACTORS}


FIGURES = TaskFigures({"": draw_effects}, draw_model)
