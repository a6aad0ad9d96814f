"""Rendering the report's page from the template `page.html`."""

import base64
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import jinja2

from ...core.files import hash_record
from ..exclusions import list_applied_rules
from .inputs import ReportInputs
from .section import Section
from .summary import TaskSummary
from .tables import Table
from .timing import TIMING_COLUMN_PATTERN, CohortTiming, tabulate_timing

MAX_LISTED_INPUTS = 40
LIBRARIES = ("cubeturn", "pingouin", "scipy", "pandas", "numpy", "seaborn", "matplotlib")


def render_page(
    inputs: ReportInputs,
    sections: list[Section],
    summaries: Mapping[str, TaskSummary],
    has_scores: bool,
    has_workbook_trials: bool,
) -> str:
    """Return the HTML of the report. `summaries` are by task title, and the flags state which tables are written."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    responses = inputs.dataset.responses
    results = [result for section in sections for result in section.cohort.results]
    return environment.get_template("page.html").render(
        study_name=inputs.study.resolve().name,
        notes=inputs.notes,
        sections=sections,
        sections_by_task=group_by_task(sections),
        summaries=summaries,
        has_analysed_participants=any(section.cohort.observer == "human" for section in sections),
        has_participants=bool(inputs.pilot_count or (responses["observer"] == "human").any()),
        test_names={result.test for result in results if result.test and not result.is_unfiltered},
        has_exclusion_rules=bool(list_applied_rules(inputs.rules)),
        practice_count=int(responses["practice"].sum()),
        timing_table=_build_timing_table(inputs, sections),
        input_rows=inputs.table.head(MAX_LISTED_INPUTS).to_dict("records"),
        input_count=len(inputs.table),
        input_hash=hash_record(sorted(inputs.table["sha256"])),
        has_scores=has_scores,
        has_workbook_trials=has_workbook_trials,
        versions={"Python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
    )


def group_by_task(sections: list[Section]) -> dict[str, list[Section]]:
    """Return `sections` by the title of their task."""
    sections_by_task: dict[str, list[Section]] = {}
    for section in sections:
        sections_by_task.setdefault(section.cohort.task.title, []).append(section)
    return sections_by_task


def _build_timing_table(inputs: ReportInputs, sections: list[Section]) -> Table:
    timing = inputs.dataset.responses.filter(regex=TIMING_COLUMN_PATTERN)
    cohorts = [
        CohortTiming(section.title, timing.loc[section.cohort.trials.index], inputs.sidecars[section.cohort.key])
        for section in sections
    ]
    return tabulate_timing(cohorts)
