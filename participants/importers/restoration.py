"""Importing a table from `set-aside/imports/` as the file that it came from, with the options that it had."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..response_table import Columns
from ..store.archive import get_archive_path, list_archived_ids, read_archived_import
from ..store.runs import Run, StoredTableParser, read_responses
from ..store.sidecars import ImportSidecar
from .file_reader import ReadResult
from .incoming_trials import SourceKey


def restore_archived_imports(
    study: Path, read_result: ReadResult, sidecars: dict[SourceKey, ImportSidecar], columns: Columns
) -> tuple[ReadResult, dict[SourceKey, ImportSidecar]]:
    """Return `read_result` and `sidecars`, with the archived trials and sidecar of each file that `study` archived.

    Unlike any other incoming sidecar, an archived one has an id.
    """
    archived_ids = set(list_archived_ids(study))
    tables = {}
    restored = {}
    for file, task in sidecars:
        path = Path(file)
        if path.stem in archived_ids and path.samefile(get_archive_path(study, path.stem)):
            content, sidecar = read_archived_import(study, path.stem)
            run = Run.from_table(path, sidecar, StoredTableParser(columns).parse(content))
            tables[file] = _to_source_table(read_responses([run], columns), sidecar, file)
            restored[file, task] = replace(sidecar, replaces=[], renamed=None)
    if not restored:
        return read_result, sidecars
    other_tables = [table[~table.index.isin(list(tables), level="file")] for table in read_result.tables]
    all_tables = [table for table in (*other_tables, *tables.values()) if len(table)]
    notes = read_result.notes if len(restored) < len(sidecars) else []
    return replace(read_result, tables=all_tables, notes=notes), sidecars | restored


def _to_source_table(trials: pd.DataFrame, sidecar: ImportSidecar, file: str) -> pd.DataFrame:
    """Return the stored `trials` as the reader gave them: by (file, row), with the source's ids and run names."""
    trials = trials.dropna(axis="columns", how="all")
    participants = trials["participant"].replace(sidecar.original_ids or {}).str.removeprefix(sidecar.prefix)
    runs = trials["run"].mask(trials["run"] == sidecar.unnamed_run)
    rows = trials.get("input_row", trials.index + 2)  # Row 1 is the header.
    index = pd.MultiIndex.from_product([[file], list(rows)], names=["file", "row"])
    return trials.assign(participant=participants, run=runs).set_axis(index)
