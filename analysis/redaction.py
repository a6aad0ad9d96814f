"""Removing imported file names from the responses, as a file name can hold a participant's name or a date."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from ..participants.importers.parsing.column_mapping import FILE_STEM
from ..participants.metadata.dataset import Dataset
from ..participants.store.runs import Run
from ..participants.store.sidecars import ImportSidecar, Sidecar

# An id such as 001, P12 or sub-07. It has too few letters for a name, and too few digits for a date.
PLAIN_CODE = re.compile(r"(?:sub|subj|subject|participant|[a-z]{1,2})?[-_ ]?\d{1,5}", re.IGNORECASE)
DATE_PATTERN = r"\d{4}[-_./]?\d\d[-_./]?\d\d|\d{1,2}[-./]\d{1,2}[-./]\d{2,4}|\d:\d\d|(?:19|20)\d\d\W?[A-Za-z]{3}"
WIDE_TRIAL_ID = r"^(.+) (row \d+)$"  # `import --wide` names an item without an id by its file and row


@dataclass(frozen=True)
class ImportedRows:
    """The rows of the response table that came from one import."""

    sidecar: ImportSidecar
    rows: range

    @property
    def file_name_columns(self) -> list[str]:
        """The columns whose values were taken from the file name."""
        column_mapping = self.sidecar.layout or {}
        sources = column_mapping.get("columns", {}) | column_mapping.get("factors", {})
        return [column for column, source in sources.items() if source == FILE_STEM]


def locate_imported_rows(runs: Sequence[Run[Sidecar]]) -> list[ImportedRows]:
    """Return the rows of each import in the response table that concatenates `runs`, sorted by import id."""
    imports = []
    start = 0
    for run in runs:
        rows = range(start, start + run.table.num_rows)
        start = rows.stop
        if isinstance(run.sidecar, ImportSidecar):
            imports.append(ImportedRows(run.sidecar, rows))
    return sorted(imports, key=lambda imported: imported.sidecar.id)


def redact_labels(dataset: Dataset, imports: Sequence[ImportedRows]) -> Dataset:
    """Return `dataset` with an import id in place of each file name in `run`, `trial_id` and the factors."""
    if not imports:
        return dataset
    responses = dataset.responses
    import_ids = np.full(len(responses), None, dtype=object)
    for imported in imports:
        import_ids[imported.rows.start : imported.rows.stop] = imported.sidecar.id
    row_import_ids = pd.Series(import_ids, responses.index, dtype="str")
    responses = responses.assign(
        run=_redact_runs(responses["run"], row_import_ids, imports),
        trial_id=_redact_wide_trial_ids(responses["trial_id"], row_import_ids),
    )
    columns = {column for imported in imports for column in imported.file_name_columns} - {"participant", "run"}
    for column in columns & set(responses.select_dtypes("str")):
        responses[column] = responses[column].replace(_make_level_aliases(responses, column, imports))
    return replace(dataset, responses=responses)


def make_participant_aliases(dataset: Dataset, imports: Sequence[ImportedRows]) -> dict[str, str]:
    """Return an alias for each participant id that was taken from a file name and is not a plain code."""
    aliases: dict[str, str] = {}
    alias_counts: Counter[str] = Counter()
    for participant_id, sidecar in _list_file_name_values(dataset.responses, "participant", imports):
        if participant_id not in aliases and not PLAIN_CODE.fullmatch(participant_id.removeprefix(sidecar.prefix)):
            alias_counts[sidecar.id] += 1
            suffix = f"-{alias_counts[sidecar.id]}" if alias_counts[sidecar.id] > 1 else ""
            aliases[participant_id] = f"import-{sidecar.id}{suffix}"
    return aliases


def redact_participants(dataset: Dataset, aliases: Mapping[str, str]) -> Dataset:
    """Return `dataset` with `aliases` in place of the participant ids, in its responses and its messages."""
    if not aliases:
        return dataset
    pattern = re.compile("|".join(rf"(?<!\w){re.escape(name)}(?!\w)" for name in sorted(aliases, key=len)[::-1]))

    def redact_text(text: str) -> str:
        return pattern.sub(lambda match: aliases[match[0]], text)

    participant_ids = dataset.responses["participant"]
    is_human = dataset.responses["observer"] == "human"
    redacted_ids = participant_ids.where(is_human).map(aliases).fillna(participant_ids).astype("str")
    return replace(
        dataset,
        responses=dataset.responses.assign(participant=redacted_ids),
        participants=[
            replace(participant, id=aliases.get(participant.id, participant.id)) for participant in dataset.participants
        ],
        notes=[redact_text(note) for note in dataset.notes],
        unusable_columns={column: redact_text(reason) for column, reason in dataset.unusable_columns.items()},
    )


def _list_file_name_values(
    responses: pd.DataFrame, column: str, imports: Sequence[ImportedRows]
) -> Iterator[tuple[str, ImportSidecar]]:
    """Yield each value of `column` that was taken from a file name, with the sidecar of that file."""
    values = responses[column]
    for imported in imports:
        if column in imported.file_name_columns:
            for value in values.iloc[imported.rows.start : imported.rows.stop].dropna().unique():
                yield value, imported.sidecar


def _redact_runs(
    runs: pd.Series[str], row_import_ids: pd.Series[str], imports: Sequence[ImportedRows]
) -> pd.Series[str]:
    """Replace each run name that is a file's stem by the import id. Other run names came from a column."""
    sidecars = [imported.sidecar for imported in imports]
    stems = {sidecar.id: sidecar.unnamed_run or PurePath(sidecar.input.name).stem for sidecar in sidecars}
    named_by_file = [imported.sidecar.id for imported in imports if "run" in imported.file_name_columns]
    is_file_name = (runs == row_import_ids.map(stems).astype("str")) | row_import_ids.isin(named_by_file)
    return runs.mask(is_file_name, row_import_ids)


def _redact_wide_trial_ids(trial_ids: pd.Series[str], row_import_ids: pd.Series[str]) -> pd.Series[str]:
    """Replace the stem in `STEM row N`. Files with one stem share their items, and so get one import id."""
    is_wide = row_import_ids.notna() & trial_ids.str.contains(" row ", regex=False)
    if not is_wide.any():
        return trial_ids
    parts = trial_ids[is_wide].str.extract(WIDE_TRIAL_ID).dropna()
    first_import_ids = row_import_ids[parts.index].groupby(parts[0]).transform("first")
    return (first_import_ids + " " + parts[1]).reindex(trial_ids.index).fillna(trial_ids)


def _make_level_aliases(responses: pd.DataFrame, column: str, imports: Sequence[ImportedRows]) -> dict[str, str]:
    """Return numbered aliases, in alphabetical order, for the levels of `column` that came from file names.

    A level is kept if it is a plain code, or a condition's name: one with no date that several participants share.
    """
    participant_counts = responses.groupby(column)["participant"].nunique()
    levels = {level for level, _ in _list_file_name_values(responses, column, imports)}
    private_levels = [
        level
        for level in sorted(levels)
        if not PLAIN_CODE.fullmatch(level) and (participant_counts[level] < 2 or re.search(DATE_PATTERN, level))
    ]
    return {level: f"{column}-{number}" for number, level in enumerate(private_levels, 1)}
