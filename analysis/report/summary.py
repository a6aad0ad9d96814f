"""The summary that opens the report for each task: an example trial, the overview figure and the first findings."""

import io
from collections.abc import Mapping
from dataclasses import dataclass

from markupsafe import Markup

from ...core.errors import UserError
from ...stimuli.banks.bank import Bank
from ..cohorts import Cohort
from .banks import ITEM_KEY, DisplayedBank
from .figures.overview import draw_overview
from .figures.panels import RenderedFigure, render_figure
from .section import Section

MAX_FINDINGS = 2
THUMBNAIL_SIZE = (320, 320)  # pixels
EXAMPLE_QUANTILE = 0.8  # of the items sorted by condition, so that the example is neither the easiest nor the extreme
LEGEND_TEMPLATES = {"human": "participants", "simulated": "simulated from {}", "model": "model {}"}


@dataclass(frozen=True)
class ExampleTrial:
    thumbnails: dict[str, bytes]  # PNG, by the image's role in the trial
    answer: str


@dataclass(frozen=True)
class TaskSummary:
    findings: list[tuple[Section, list[Markup]]]  # of the participants, or else of the next kind of observer
    figure: RenderedFigure | None
    example: ExampleTrial | None


def summarise_task(banks: Mapping[str, DisplayedBank], sections: list[Section]) -> TaskSummary:
    """Summarise `sections`, which belong to one task and are in the report's order."""
    first_cohort = sections[0].cohort
    leading = [section for section in sections if section.cohort.observer == first_cohort.observer][:MAX_FINDINGS]
    findings = [(section, section.findings[: MAX_FINDINGS // len(leading)]) for section in leading]
    overview = _render_overview([section.cohort for section in sections])
    return TaskSummary(findings, overview, _choose_example(banks, first_cohort))


def _render_overview(cohorts: list[Cohort]) -> RenderedFigure | None:
    task = cohorts[0].task
    cohorts_by_label = {
        LEGEND_TEMPLATES[cohort.observer].format(cohort.source): cohort
        for cohort in cohorts
        if cohort.observer in LEGEND_TEMPLATES and len(cohort.included)
    }
    captioned_figure = draw_overview(cohorts_by_label, task.title) if cohorts_by_label else None
    if captioned_figure is None:
        return None
    figure, caption = captioned_figure
    return render_figure(figure, f"{task.name}_overview", caption)


def _choose_example(banks: Mapping[str, DisplayedBank], cohort: Cohort) -> ExampleTrial | None:
    """Return one of the trials of `cohort`, or None if its bank or its images are missing or altered."""
    items = cohort.trials[cohort.trials["bank"].isin(banks)].dropna(subset="trial_id").drop_duplicates(ITEM_KEY)
    if items.empty:
        return None
    trial = items.sort_values([*cohort.analysis.conditions, "trial_id"]).iloc[int(EXAMPLE_QUANTILE * len(items))]
    bank = banks[trial["bank"]].bank
    try:
        image_names = bank.get_trial_images(trial["trial_id"])
        bank.verify_images(image_names.values())
        thumbnails = {role: _encode_thumbnail(bank, name) for role, name in image_names.items()}
    except UserError:
        return None
    return ExampleTrial(thumbnails, trial["answer"])


def _encode_thumbnail(bank: Bank, image_name: str) -> bytes:
    image = bank.load_image(image_name)
    image.thumbnail(THUMBNAIL_SIZE)
    png = io.BytesIO()
    image.save(png, "png")
    return png.getvalue()
