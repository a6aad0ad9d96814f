"""The trials that were read, as they would be stored: labelled rows, and a sidecar for each file and task."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.files import hash_file
from ..response_table import HUMAN_SOURCE
from ..store.scan import StoreSnapshot
from ..store.sidecars import ImportSidecar, SourceFile
from ..withdrawal.row_removal import remove_file_name
from .file_reader import ImportOptions, ReadResult
from .parsing.column_mapping import ColumnMapping
from .parsing.diagnostics import group_by_file

type SourceKey = tuple[str, str]  # a file's path, and a task


@dataclass(frozen=True)
class IncomingTrials:
    trials: pd.DataFrame  # indexed by (file, row); `origin` is the index of each row's entry in `sidecars`
    sidecars: dict[SourceKey, ImportSidecar]
    skipped: list[tuple[str, str, list[int]]]  # as in `ReadResult`
    resubmitted_ids: set[str]  # of the stored imports whose unchanged files were skipped

    def get_titles(self) -> list[str]:
        """Return each source's file name, with its directory if two files have the same name."""
        paths = [Path(file) for file, _ in self.sidecars]
        name_counts = Counter(path.name for path in set(paths))
        return [Path(*path.parts[-2:]).as_posix() if name_counts[path.name] > 1 else path.name for path in paths]


def create_sidecars(read_result: ReadResult, options: ImportOptions) -> dict[SourceKey, ImportSidecar]:
    """Return a sidecar, still without an id, for each task of each file that was read."""
    sidecars = {}
    for table in read_result.tables:
        for file, task in table.groupby(["file", "task"], sort=False).size().index:
            file_info = read_result.file_infos[file]
            sidecars[file, task] = ImportSidecar(
                task=task,
                id="",
                input=SourceFile.from_name(Path(file).name, hash_file(Path(file))),
                layout=asdict(file_info.mapping) if file_info.mapping else None,
                set=options.constants,
                prefix=options.prefix,
                bank=options.bank.name if options.bank else None,
                bank_hash=options.bank.hash if options.bank else None,
                factors=file_info.factors,
                unused_factors=file_info.unused_factors,
            )
    return sidecars


def prepare_trials(
    store: StoreSnapshot, read_result: ReadResult, options: ImportOptions, sidecars: Mapping[SourceKey, ImportSidecar]
) -> IncomingTrials:
    """Label the trials according to `sidecars`. Omit withdrawn ids, and a stored file that recurs without options."""
    trials = _add_standard_columns(pd.concat(read_result.tables))
    rows_by_source = trials.groupby(["file", "task"]).indices
    trials = _apply_sidecars(trials, {key: rows_by_source[key] for key in sidecars}, sidecars, options)
    withdrawn_ids = [name for name in trials["participant"].unique() if store.withdrawals.find(name)]
    is_withdrawn = trials["participant"].isin(withdrawn_ids).to_numpy()
    skipped = list(group_by_file(trials.index[is_withdrawn], "this participant has withdrawn"))
    anonymised_files = {file for file, _, _ in skipped}
    stored = {run.sidecar.id: _get_content_key(run.sidecar) for run in store.select_runs(ImportSidecar)}
    has_options = options != ImportOptions(ColumnMapping(options.mapping.task), {})
    resubmitted = set() if has_options else set(stored.values()) & set(map(_get_content_key, sidecars.values()))
    origin = np.full(len(trials), -1)
    run = trials["run"].to_numpy(object, copy=True)
    included: dict[SourceKey, ImportSidecar] = {}
    for (file, task), sidecar in sidecars.items():
        rows = rows_by_source[file, task]
        rows = rows[~is_withdrawn[rows]]
        if len(rows) and _get_content_key(sidecar) in resubmitted:
            skipped.append((file, "imported before", []))
        elif len(rows):
            unnamed_rows = rows[pd.isna(run[rows])]
            run_name = sidecar.unnamed_run or Path(file).stem
            named = replace(sidecar, unnamed_run=run_name if len(unnamed_rows) else None)
            origin[rows] = len(included)
            included[file, task] = remove_file_name(named) if file in anonymised_files else named
            run[unnamed_rows] = included[file, task].unnamed_run
    resubmitted_ids = {import_id for import_id, key in stored.items() if key in resubmitted}
    return IncomingTrials(trials.assign(origin=origin, run=run)[origin >= 0], included, skipped, resubmitted_ids)


def _get_content_key(sidecar: ImportSidecar) -> tuple[str, str, str]:
    return sidecar.input.name_hash, sidecar.input.sha256, sidecar.task


def _add_standard_columns(trials: pd.DataFrame) -> pd.DataFrame:
    flags = {name: trials[name].fillna(False) if name in trials else False for name in ("pilot", "practice")}
    input_row = trials.index.get_level_values("row")
    return trials.assign(observer="human", source=HUMAN_SOURCE, run=trials.get("run"), input_row=input_row, **flags)


def _apply_sidecars(
    trials: pd.DataFrame,
    rows_by_source: Mapping[SourceKey, np.ndarray],
    sidecars: Mapping[SourceKey, ImportSidecar],
    options: ImportOptions,
) -> pd.DataFrame:
    """Prefix and rename the ids, and fill in the inherited labels where a file has none."""
    participants = trials["participant"].to_numpy(object, copy=True)
    labels: dict[str, np.ndarray] = {}
    for key, rows in rows_by_source.items():
        sidecar = sidecars[key]
        participants[rows] = sidecar.prefix + participants[rows]
        if sidecar.original_ids:
            stored_ids = {original: stored for stored, original in sidecar.original_ids.items()}
            participants[rows] = [stored_ids.get(name, name) for name in participants[rows]]
        for name in (name for name, value in sidecar.set.items() if value and name not in options.constants):
            if name not in labels:
                labels[name] = trials.reindex(columns=[name])[name].to_numpy(object, copy=True)
            labels[name][rows[pd.isna(labels[name][rows])]] = sidecar.set[name]
    columns = {"participant": participants, **labels}
    return trials.assign(**{name: pd.array(values, dtype="str") for name, values in columns.items()})
