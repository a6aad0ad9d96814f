"""Writing a study's `report/` directory: the page, its figures and its tables."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd

from ...core.errors import UserError
from ...core.progress import track_progress
from ...core.tables.writers import encode_csv, encode_workbook
from ...core.task import Task
from ...core.transaction import open_transaction
from ...participants.response_table import HUMAN_SOURCE, collect_columns
from ..cohorts import (
    Cohort,
    analyse_cohort,
    build_cohorts,
    build_observers_table,
    build_results_table,
    build_scores_table,
    build_trials_table,
)
from ..design.factors import AnalysisFactors
from .banks import open_displayed_banks, read_item_covariates
from .figures.panels import use_figure_style
from .files import MANIFEST, PAGE, WORKBOOK, encode_manifest, list_report_files
from .inputs import ReportInputs
from .page import group_by_task, render_page
from .section import Section, make_section
from .summary import TaskSummary, summarise_task

MAX_WORKBOOK_TRIALS = 20_000
MAX_CELL_LENGTH = 1000  # characters. A trajectory can exceed the limit of a workbook's cell.
MAX_FILE_STEM_LENGTH = 80

type OutputFile = tuple[str, bytes]  # a path relative to `report/`, and the content


@dataclass(frozen=True)
class Report:
    """The path of the page, its findings as plain text, and the tables that were written beside it."""

    path: Path
    findings: list[str]
    results: pd.DataFrame
    trials: pd.DataFrame
    observers: pd.DataFrame
    scores: pd.DataFrame


def write_report(
    inputs: ReportInputs, tasks: Mapping[str, Task], factors: AnalysisFactors, equivalence_bound: float | None
) -> Report:
    """Analyse `inputs` and replace the study's report in one transaction. The caller holds the study's lock."""
    dataset = inputs.dataset
    banks = open_displayed_banks(inputs.study, dataset.responses, tasks)
    covariates = read_item_covariates(dataset.responses, banks)
    extra_columns = [*dataset.traits, *factors.factors, *covariates]
    cohorts = build_cohorts(dataset.responses.assign(**covariates), tasks, inputs.rules, dataset.factors, extra_columns)
    if not cohorts:
        raise UserError(inputs.explain_missing_trials())
    sections = []
    with use_figure_style():
        for cohort, file_stem in track_progress(
            list(zip(cohorts, _make_file_stems(cohorts), strict=True)), "Analysing"
        ):
            analyse_cohort(cohort, cohorts, equivalence_bound, factors)
            sections.append(make_section(cohort, inputs.sidecars[cohort.key], dataset, banks, file_stem))
        summaries = {title: summarise_task(banks, members) for title, members in group_by_task(sections).items()}
    report = Report(
        path=inputs.study / "report" / PAGE,
        findings=[*inputs.notes, *(line for section in sections for line in section.format_plain_findings())],
        results=build_results_table(cohorts),
        trials=build_trials_table(dataset.responses, cohorts, tasks),
        observers=build_observers_table(cohorts),
        scores=build_scores_table(cohorts),
    )
    page = render_page(inputs, sections, summaries, not report.scores.empty, _can_fit_workbook(report.trials))
    tables = _encode_tables(report, inputs.table, _build_dictionary(cohorts, tasks, report.trials))
    replace_outputs(inputs.study, chain(tables, _encode_figures(sections, summaries), [(PAGE, page.encode())]))
    return report


def _make_file_stems(cohorts: list[Cohort]) -> list[str]:
    """Return a unique stem for the figures of each of `cohorts`, such as `towers_model_pixels`."""
    stems: list[str] = []
    for cohort in cohorts:
        observer = HUMAN_SOURCE if cohort.observer == "human" else cohort.observer
        parts = [cohort.task.name, *dict.fromkeys([observer, cohort.source])]
        stem = re.sub(r"[^\w.-]+", "-", "_".join(parts), flags=re.ASCII).lower()
        stem = stem[:MAX_FILE_STEM_LENGTH].rstrip("-")
        stems.append(f"{stem}_{len(stems)}" if stem in stems else stem)
    return stems


def _encode_figures(sections: list[Section], summaries: Mapping[str, TaskSummary]) -> Iterator[OutputFile]:
    overviews = [summary.figure for summary in summaries.values() if summary.figure]
    for figure in chain(overviews, *(section.figures for section in sections)):
        yield f"figures/{figure.name}.png", figure.png
        yield f"figures/{figure.name}.pdf", figure.pdf


def _encode_tables(report: Report, input_table: pd.DataFrame, dictionary: pd.DataFrame) -> Iterator[OutputFile]:
    """Yield a CSV file for each table, and the workbook, which also holds `dictionary`."""
    tables = {"results": report.results, "observers": report.observers, "inputs": input_table, "trials": report.trials}
    if not report.scores.empty:
        tables["observer_scores"] = report.scores
    for name, table in tables.items():
        yield f"{name}.csv", encode_csv(table)
    if _can_fit_workbook(report.trials):
        tables["trials"] = _drop_long_text_columns(report.trials)
    else:
        del tables["trials"]
    yield WORKBOOK, encode_workbook(tables | {"dictionary": dictionary})


def _can_fit_workbook(trials: pd.DataFrame) -> bool:
    return len(trials) <= MAX_WORKBOOK_TRIALS


def _drop_long_text_columns(table: pd.DataFrame) -> pd.DataFrame:
    text_columns = table.select_dtypes("str")
    return table.drop(columns=[name for name, cells in text_columns.items() if cells.str.len().max() > MAX_CELL_LENGTH])


def _build_dictionary(cohorts: list[Cohort], tasks: Mapping[str, Task], trials: pd.DataFrame) -> pd.DataFrame:
    """Return the meaning and the unit of each measure of `cohorts` and of each column of `trials`."""
    # Reversed, so that a measure has the label of its first result in a cohort.
    measures = {result.measure.name: result.measure for cohort in cohorts for result in reversed(cohort.results)}
    entries = [("results", name, measure.label, measure.unit) for name, measure in sorted(measures.items())]
    for name, column in collect_columns(tasks.values()).items():
        if name in trials:
            entries.append(("trials", name, column.meaning, column.unit))
    return pd.DataFrame(entries, columns=["table", "name", "meaning", "unit"])


def replace_outputs(study: Path, outputs: Iterable[OutputFile]) -> None:
    """Remove the previous report's files, and write `outputs` and their manifest."""
    report_directory = study / "report"
    file_names = []
    with open_transaction(study) as transaction:
        for path in list_report_files(study):
            transaction.remove(path)
        for name, content in outputs:
            file_names.append(name)
            if name == PAGE:  # The page is written last, so it exists only in a complete report.
                transaction.write(report_directory / MANIFEST, encode_manifest(file_names))
            transaction.write(report_directory / name, content)
