"""Exporting participants' trials as a BIDS behavioural data set, under new pseudonyms and with no dates or times."""

import csv
import random
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ..core.columns import Column
from ..core.files import write_json
from ..core.messages import format_count
from ..core.progress import track_progress
from ..core.tables.writers import escape_formulas
from ..core.task import Task
from ..participants.exclusion_rules import Exclusions
from ..participants.response_table import DESIGN_FACTORS, GENERAL_COLUMNS, UNFOLDED_ANGLE_COLUMN, collect_columns
from .exclusions import PRACTICE, describe_active_rules
from .redaction import DATE_PATTERN

BIDS_VERSION = "1.10.0"
# BIDS reserves `onset` and `duration` for events files, and defines a name for the RT.
BIDS_COLUMN_NAMES = {"rt": "response_time", "onset": "choice_onset", "duration": "choice_duration"}
# These are encoded in the file name, or could identify a participant.
OMITTED_COLUMNS = ("participant", "observer", "source", "task", "group", "session", "run", "input_row")
REQUIRED_COLUMNS = ("run", "session", "input_row")  # read by `_write_task`, even if they are empty
# BIDS restricts the values of these columns of participants.tsv.
RESERVED_PARTICIPANT_COLUMNS = ("age", "sex", "handedness", "species", "strain", "strain_rrid", "participant_id")
BIDS_UNITS = {"deg": "°"}
README_TEMPLATE = """\
# {name}

Behavioural data from {participants}, exported by cubeturn {version}. Tasks: {tasks}.

Each run is one table, with one row a trial. `task-*_beh.json` describes every column.
Pilot runs are omitted. `excluded` marks practice trials, and the trials that the study's rules exclude.
The participant labels were drawn at random for this export. The files hold no dates or times of day.
"""


@dataclass(frozen=True)
class ExportColumns:
    """The study-specific data to export, besides the columns that cubeturn defines."""

    factors: Sequence[str]
    requested: Sequence[str]  # covariates and other columns, which are exported unredacted
    demographics: dict[str, dict[str, str]]  # by participant id


def write_dataset(
    directory: Path,
    name: str,
    trials: pd.DataFrame,
    tasks: Mapping[str, Task],
    rules: Exclusions,
    export_columns: ExportColumns,
) -> pd.DataFrame:
    """Write `trials`, which are human and have the column `excluded`. Return the key from ids to pseudonyms."""
    pseudonyms = _draw_pseudonyms(trials["participant"])
    trials = trials.assign(participant=trials["participant"].map(pseudonyms))
    factors = [
        factor for factor in (*DESIGN_FACTORS, *export_columns.factors) if factor not in export_columns.requested
    ]
    trials = trials.assign(**{factor: _redact_factor(trials, factor) for factor in factors})
    participant_columns, trial_columns = _partition_columns(trials, export_columns)
    trials["session"] = _make_session_labels(trials["session"]) if trials["session"].notna().any() else ""
    exported_tasks = [tasks[task_name] for task_name in trials["task"].unique()]
    for task in exported_tasks:
        _write_task(directory, task, _select_task_trials(trials, task), rules, trial_columns)
    demographics = {
        pseudonym: export_columns.demographics.get(participant_id, {})
        for participant_id, pseudonym in pseudonyms.items()
    }
    _write_participants(directory, demographics, trials.groupby("participant")[["group", *participant_columns]].first())
    _write_description(directory, name, len(pseudonyms), exported_tasks)
    return pd.DataFrame({"participant": list(pseudonyms), "participant_id": list(pseudonyms.values())})


def _draw_numbers(values: Iterable[str]) -> dict[str, int]:
    """Return a number from 1 for each of the distinct `values`, in an order that no seed reproduces."""
    shuffled = list(values)
    random.SystemRandom().shuffle(shuffled)
    return {value: number for number, value in enumerate(shuffled, 1)}


def _draw_pseudonyms(participant_ids: pd.Series[str]) -> dict[str, str]:
    numbers = _draw_numbers(participant_ids.unique())
    digit_count = max(2, len(str(len(numbers))))
    return {participant_id: f"sub-{number:0{digit_count}d}" for participant_id, number in numbers.items()}


def _replace_with_numbers(values: pd.Series[str], prefix: str) -> pd.Series[str]:
    """Replace each distinct value by `prefix` and a random number."""
    numbers = _draw_numbers(values.dropna().unique())
    return values.map({value: f"{prefix}-{number}" for value, number in numbers.items()}).astype("str")


def _redact_factor(trials: pd.DataFrame, factor: str) -> pd.Series[str]:
    """Return the levels of `factor`, as numbers if one is a date or if most belong to a single participant."""
    levels = trials[factor]
    participant_counts = trials.groupby(factor)["participant"].nunique()
    is_identifying = trials["participant"].nunique() > 2 and (participant_counts == 1).mean() > 0.5
    if not is_identifying and not participant_counts.index.str.contains(DATE_PATTERN).any():
        return levels
    if factor != "session":
        return _replace_with_numbers(levels, factor)
    session_numbers = levels.groupby(trials["participant"]).transform(lambda sessions: pd.factorize(sessions)[0] + 1)
    return session_numbers.astype("str").where(levels.notna())


def _redact_free_text(trials: pd.DataFrame, columns: Mapping[str, Column]) -> pd.DataFrame:
    """Replace the imported values of each text column by numbers, unless all match its `shareable` pattern.

    Imported text can hold a name or a date.
    """
    is_imported = trials["input_row"].notna()
    redacted = {}
    for name, column in columns.items():
        if column.dtype != "str" or column.levels:
            continue
        imported_values = trials[name].where(is_imported)
        if not imported_values.drop_duplicates().dropna().str.fullmatch(f"(?:{column.shareable})").all():
            prefix = "item" if name == "trial_id" else name
            redacted[name] = trials[name].mask(is_imported, _replace_with_numbers(imported_values, prefix))
    return trials.assign(**redacted)


def _partition_columns(trials: pd.DataFrame, export_columns: ExportColumns) -> tuple[list[str], list[str]]:
    """Return the study-specific columns that are constant within each participant, and the others."""
    participant_columns: list[str] = []
    trial_columns: list[str] = []
    for name in dict.fromkeys([*export_columns.factors, *export_columns.requested]):
        if name in OMITTED_COLUMNS:
            continue
        is_constant = name not in GENERAL_COLUMNS and trials.groupby("participant")[name].nunique().max() == 1
        (participant_columns if is_constant else trial_columns).append(name)
    return participant_columns, trial_columns


def _select_task_trials(trials: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Return the trials of `task`, without the columns that are empty in them."""
    is_task = trials["task"] == task.name
    columns = [name for name in trials if name in REQUIRED_COLUMNS or (trials[name].notna() & is_task).any()]
    return trials.loc[is_task, columns]


def _write_description(directory: Path, name: str, participant_count: int, tasks: Sequence[Task]) -> None:
    generator = {"Name": "cubeturn", "Version": version("cubeturn")}
    description = {"Name": name, "BIDSVersion": BIDS_VERSION, "DatasetType": "raw", "GeneratedBy": [generator]}
    write_json(directory / "dataset_description.json", description)
    readme = README_TEMPLATE.format(
        name=name,
        participants=format_count(participant_count, "participant"),
        version=version("cubeturn"),
        tasks=", ".join(task.title.lower() for task in tasks),
    )
    _write_lines(directory / "README", readme.splitlines())


def _write_participants(directory: Path, demographics: dict[str, dict[str, str]], traits: pd.DataFrame) -> None:
    """Write participants.tsv and its sidecar. `demographics` are free text, so their columns have a prefix."""
    pseudonyms = list(demographics)
    table = pd.DataFrame(list(demographics.values()), dtype="str")
    questions = {"reported_" + re.sub(r"\W+", "_", question): question for question in table}
    table = table.rename(columns={question: column for column, question in questions.items()})
    table.insert(0, "participant_id", pseudonyms)
    sidecar = {column: {"Description": f"As it was entered: {question}"} for column, question in questions.items()}
    for name, values in traits.dropna(axis="columns", how="all").items():
        column = f"reported_{name}" if name in RESERVED_PARTICIPANT_COLUMNS else str(name)
        table[column] = values[pseudonyms].reset_index(drop=True)
        sidecar[column] = {"Description": f"The participant's {name}"}
    _write_lines(directory / "participants.tsv", _to_tsv_lines(table))
    if sidecar:
        write_json(directory / "participants.json", sidecar)


def _write_task(
    directory: Path, task: Task, trials: pd.DataFrame, rules: Exclusions, study_columns: Sequence[str]
) -> None:
    """Write the sidecar of `task` and a table for each of its runs. `study_columns` are not redacted again."""
    definitions = collect_columns([task])
    answer_levels = dict.fromkeys(task.answers, ())
    definitions |= {name: replace(definitions[name], levels=answer_levels) for name in ("answer", "response")}
    columns = {
        name: column
        for name, column in definitions.items()
        if name not in OMITTED_COLUMNS and name in trials and column is not UNFOLDED_ANGLE_COLUMN
    }
    redactable = {name: column for name, column in columns.items() if name not in (*study_columns, "variant")}
    trials = _redact_free_text(trials, redactable)
    default_definition = Column("str", "A column that the study defines")
    columns |= {name: definitions.get(name, default_definition) for name in study_columns if name in trials}
    task_label = task.name.replace("-", "")
    write_json(directory / f"task-{task_label}_beh.json", _build_task_sidecar(task, task_label, columns, rules))
    _write_runs(directory, task_label, trials, [*columns, "excluded"])


def _build_task_sidecar(
    task: Task, task_label: str, columns: Mapping[str, Column], rules: Exclusions
) -> dict[str, Any]:
    entries = {BIDS_COLUMN_NAMES.get(name, name): _describe_column(column) for name, column in columns.items()}
    reasons = {PRACTICE: "practice trial", **describe_active_rules(rules.resolve_for_task(task))}
    entries["excluded"] = {"Description": "Why the trial is not analysed", "Levels": reasons}
    return {"TaskName": task_label, "TaskDescription": task.title, **entries}


def _write_runs(directory: Path, task_label: str, trials: pd.DataFrame, columns: list[str]) -> None:
    """Write `columns` of each run in `trials`. Runs are numbered, as a run's name can hold an id or a date."""
    header, *lines = _to_tsv_lines(trials[columns].rename(columns=BIDS_COLUMN_NAMES))
    groups = trials.groupby([trials["participant"], trials["session"], trials["run"].fillna("")], sort=False)
    runs = [(pseudonym, session, row_indices) for (pseudonym, session, _), row_indices in groups.indices.items()]
    # Sorted by pseudonym, so that the files' modification times do not reveal the order of enrolment.
    runs.sort(key=lambda run: (run[0], run[2][0]))
    run_counts: Counter[tuple[str, str]] = Counter()
    for pseudonym, session, row_indices in track_progress(runs, f"Exporting {task_label}"):
        run_counts[pseudonym, session] += 1
        entities = [pseudonym, session, f"task-{task_label}", f"run-{run_counts[pseudonym, session]}"]
        path = directory / pseudonym / session / "beh" / f"{'_'.join(filter(None, entities))}_beh.tsv"
        _write_lines(path, [header, *(lines[index] for index in row_indices)])


def _make_session_labels(sessions: pd.Series[str]) -> pd.Series[str]:
    """Return `sessions` as BIDS labels, which are alphanumeric. If a label is empty or collides, all are numbered."""
    names = sessions.fillna("unnamed")
    labels = {name: re.sub(r"[^A-Za-z0-9]", "", name) for name in names.unique()}
    if len({label.lower() for label in labels.values()} - {""}) < len(labels):
        labels = {name: f"{label}n{number}" for number, (name, label) in enumerate(sorted(labels.items()), 1)}
    return "ses-" + names.map(labels)


def _describe_column(column: Column) -> dict[str, Any]:
    """Return the entry of `column` in a BIDS sidecar."""
    levels = {"1": "yes", "0": "no"} if column.dtype == "boolean" else {level: level for level in column.levels}
    unit = "" if column.dtype == "str" else BIDS_UNITS.get(column.unit, column.unit)
    entry = {"Description": column.meaning, "Levels": levels, "Units": unit}
    return {key: value for key, value in entry.items() if value}


def _to_tsv_lines(table: pd.DataFrame) -> list[str]:
    """Return the header and the rows of `table` as unquoted TSV, with booleans as 0 or 1 and `n/a` for missing."""
    text_columns = {
        str(name): cells.str.replace(r"\s+", " ", regex=True).where(cells != "")
        for name, cells in table.select_dtypes("str").items()
    }
    integer_dtypes = dict.fromkeys(table.select_dtypes("boolean").columns, "Int64")
    table = escape_formulas(table.assign(**text_columns)).astype(integer_dtypes)
    content = table.to_csv(sep="\t", index=False, na_rep="n/a", quoting=csv.QUOTE_NONE, lineterminator="\n")
    return str(content).split("\n")[:-1]


def _write_lines(path: Path, lines: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
