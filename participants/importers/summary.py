"""The summary of an import, from which the user can check how the files were read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PurePath

import pandas as pd

from ...core.messages import format_count, format_option, join_truncated
from ...core.task import Task
from ..design.settings import StudyDesign
from ..metadata.column_types import find_unexpected_levels, is_measurement
from .file_reader import ReadResult

MAX_LISTED_LEVELS = 12
MAX_UNEXPECTED_LEVELS = 3
MAX_LISTED_FILES = 3
MAX_LISTED_RANGES = 12
MAX_NOTES = 40


@dataclass(frozen=True)
class ImportResult:
    """The trials that an import added, the rows that it skipped, and notes on how it read the files."""

    trials: pd.DataFrame
    skipped: pd.DataFrame  # file, reason, rows (a list; empty for an entire file)
    notes: list[str]
    changed: bool  # whether the import modified the study
    counts: list[str] = field(repr=False)

    def describe(self) -> str:
        """Return a summary whose length does not grow with the number of files. `skipped` lists every row."""
        lines = self.notes[:MAX_NOTES]
        if omitted_count := len(self.notes) - len(lines):
            lines.append(f"And {format_count(omitted_count, 'more note')}.")
        for reason, skipped_files in list(self.skipped.groupby("reason", sort=False))[:MAX_NOTES]:
            lines += [f"Skipped {location}: {reason}." for location in _list_locations(skipped_files)]
        lines += self.counts
        if not self.changed:
            lines.append("Nothing new: the study is unchanged.")
        return "\n".join(lines)


def summarise_import(
    trials: pd.DataFrame, read_result: ReadResult, tasks: Mapping[str, Task], changed: bool, metadata_notes: list[str]
) -> ImportResult:
    """Return the result of an import that added `trials`. `metadata_notes` follow the trial counts."""
    skipped = pd.DataFrame(read_result.skipped, columns=["file", "reason", "rows"])
    factor_names = dict.fromkeys(name for file_info in read_result.file_infos.values() for name in file_info.factors)
    factors = [name for name in factor_names if name in trials]
    counts: list[str] = []
    for task_name, task_trials in trials.groupby("task"):
        counts += _describe_task(tasks[str(task_name)], task_trials, factors)
    return ImportResult(trials, skipped, list(dict.fromkeys(read_result.notes)), changed, counts + metadata_notes)


def describe_unexpected_levels(factor_table: pd.DataFrame, design: StudyDesign) -> Iterator[str]:
    """Yield a note on each covariate, and on each level that may be a typing error.

    `factor_table` has the column `participant` and a column for each factor.
    """
    for name in factor_table.columns.drop("participant"):
        if is_measurement(factor_table, name):
            option = format_option("by", name)
            yield f"{name} is one number per participant: a covariate. To use it, pass {option} to the report."
            continue
        pairs = factor_table[["participant", name]].dropna().drop_duplicates()
        if pairs.empty:
            continue
        design_levels = {"group": design.groups, "session": design.sessions}.get(name, ())
        reason = f"is not among design.{name}s" if design_levels else "is far rarer than the others"
        for level in find_unexpected_levels(pairs[name].value_counts(), design_levels)[:MAX_UNEXPECTED_LEVELS]:
            participants = join_truncated(pairs.loc[pairs[name] == level, "participant"])
            yield (
                f"Check the {name} {level!r} of {participants}: it {reason}. "
                f"If it is a typing error, fix the file and import it again with {format_option('replace', True)}."
            )


def _describe_task(task: Task, trials: pd.DataFrame, factors: Iterable[str]) -> Iterator[str]:
    """Yield the lines that count the `trials` of `task` by participant and by level, with their accuracy and RT."""
    test_trials = trials[~trials["practice"]]
    participants = trials["participant"].unique()
    heading = f"Imported {task.name}: {format_count(len(participants), 'participant')}, {len(test_trials):,} trials"
    if practice_count := len(trials) - len(test_trials):
        heading += f", and {practice_count:,} practice trials, which are not analysed"
    yield heading
    yield f"  participants: {join_truncated(participants, MAX_LISTED_LEVELS)}"
    for name in ("group", "session", *factors, *task.crossed_factors, "outcome"):
        level_counts = test_trials[name].value_counts().sort_index()
        if len(level_counts):
            is_angle = name in task.columns and task.columns[name].unit == "deg"
            yield f"  {name}: {_describe_level_counts(level_counts, is_angle)}"
    if len(test_trials):
        rts = test_trials["rt"]
        rt_summary = f"median RT {rts.median():.3f} s" if rts.notna().any() else "no RTs"
        yield f"  {test_trials['correct'].mean():.2%} correct, {rt_summary}"


def _describe_level_counts(level_counts: pd.Series[int], is_angle: bool) -> str:
    """Return each level in the sorted `level_counts` with its count, or only the range if there are many."""
    labels = [f"{level:g}°" if is_angle else str(level) for level in level_counts.index]
    if len(labels) > MAX_LISTED_LEVELS:
        return f"{len(labels):,} values from {labels[0]} to {labels[-1]}"
    return ", ".join(f"{label} ({count:,})" for label, count in zip(labels, level_counts, strict=True))


def _list_locations(skipped_files: pd.DataFrame) -> list[str]:
    """Return the file name and the rows of each of `skipped_files`, or one total if there are many files."""
    examples = skipped_files.head(MAX_LISTED_FILES)
    locations = list(map(_format_location, examples["file"], examples["rows"], strict=True))
    if len(skipped_files) <= MAX_LISTED_FILES:
        return locations
    total = format_count(len(skipped_files), "file")
    if row_count := skipped_files["rows"].map(len).sum():
        total = f"{format_count(row_count, 'row')} in {total}"
    return [f"{total}, such as {locations[0]}"]


def _format_location(file: str, rows: list[int]) -> str:
    """Return the name of `file` with `rows` as ranges: 'lab.csv, rows 2-4, 9'."""
    if not rows:
        return PurePath(file).name
    ranges = []
    for _, indexed_rows in groupby(enumerate(rows), lambda pair: pair[1] - pair[0]):
        consecutive_rows = [row for _, row in indexed_rows]
        is_single = len(consecutive_rows) == 1
        ranges.append(str(consecutive_rows[0]) if is_single else f"{consecutive_rows[0]}-{consecutive_rows[-1]}")
    noun = "rows" if len(rows) > 1 else "row"
    return f"{PurePath(file).name}, {noun} {join_truncated(ranges, MAX_LISTED_RANGES)}"
