"""Putting stored runs and incoming trials into one table for comparison, for an import or a merge of two studies."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.task import Task
from ..response_table import Columns, collect_columns, conform_table
from ..store.runs import Run, read_responses
from ..store.sidecars import ImportSidecar, SessionSidecar
from .merging.conflict_detection import plan_merge
from .merging.sequence_matching import TrialMatcher, TrialSource
from .parsing.column_mapping import list_design_columns, list_required_columns

type ParticipantRun = Run[SessionSidecar | ImportSidecar]


class Duplicate(NamedTuple):
    """Two runs, each with a participant, that have the same trials."""

    run_id: str
    participant: str
    other_run_id: str
    other_participant: str


def read_runs(runs: Sequence[ParticipantRun], columns: Columns) -> pd.DataFrame:
    """Return the rows of `runs`, with the index of each row's run in the column `origin`."""
    row_counts = [len(run.table) for run in runs]
    return read_responses(runs, columns).assign(origin=np.repeat(np.arange(len(runs)), row_counts))


def describe_run(run: ParticipantRun, is_incoming: bool = False) -> TrialSource:
    """Return the source for a stored run, with the title that messages use."""
    if isinstance(run.sidecar, SessionSidecar):
        return TrialSource(f"the run {run.sidecar.relative_path.as_posix()}", run.sidecar, is_incoming)
    file_name = f" ({run.sidecar.input.name})" if run.sidecar.input.name else ""
    return TrialSource(f"import {run.sidecar.id}{file_name}", run.sidecar, is_incoming)


def create_matcher(
    stored: pd.DataFrame, incoming: pd.DataFrame, sources: Sequence[TrialSource], tasks: Mapping[str, Task]
) -> TrialMatcher:
    """Return a matcher for both tables. Each numbers its `origin` from 0; `sources` lists stored ones first."""
    stored_count = sum(not source.is_incoming for source in sources)
    incoming = conform_table(incoming.assign(origin=incoming["origin"] + stored_count), collect_columns(tasks.values()))
    parts = (stored, incoming)
    names = [name for name in dict.fromkeys([*stored, *incoming]) if _is_compared(name, parts)]
    table = pd.concat([part.filter(names) for part in parts], ignore_index=True)
    sidecars = [source.sidecar for source in sources]
    default_runs = [
        item.unnamed_run if isinstance(item, ImportSidecar) else item.relative_path.stem for item in sidecars
    ]
    is_default_run = table["run"] == pd.Series(default_runs, dtype="str").take(table["origin"]).set_axis(table.index)
    factors = [name for sidecar in sidecars if isinstance(sidecar, ImportSidecar) for name in sidecar.factors]
    traits = [name for task in tasks.values() for name in list_design_columns(task)]
    conditions = [name for task in tasks.values() for name in list_required_columns(task)]

    def select_present(names: list[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name in table]

    return TrialMatcher(
        table.assign(named_run=table["run"].mask(is_default_run)),
        sources,
        traits=select_present(["correct", "practice", *traits]),
        conditions=select_present(["answer", *conditions]),
        factors=select_present([*factors, "variant"]),
    )


def _is_compared(name: str, tables: Sequence[pd.DataFrame]) -> bool:
    """Return True if the matcher needs the column `name`, or any of `tables` has a value in it."""
    is_required = name in ("rt", "session", "group", "run")
    return is_required or any(name in table and table[name].notna().any() for table in tables)


def find_duplicates(
    runs: Sequence[ParticipantRun], other_runs: Sequence[ParticipantRun], tasks: Mapping[str, Task]
) -> list[Duplicate]:
    """Return the participants of `other_runs` whose trials are also in `runs`, under any id and in any order."""
    columns = collect_columns(tasks.values())
    sources = [*map(describe_run, runs), *(describe_run(run, is_incoming=True) for run in other_runs)]
    plan = plan_merge(create_matcher(read_runs(runs, columns), read_runs(other_runs, columns), sources, tasks))
    pairs = [(item.old, item.new) for item in [*plan.repeats, *plan.conflicts] if item.kind == "duplicate"]
    duplicates = (
        Duplicate(old.source.sidecar.id, old.participant, new.source.sidecar.id, new.participant)
        for old, new in pairs
        if not old.source.is_incoming
    )
    return list(dict.fromkeys(duplicates))
