"""The files of Khazoum, Fernandes, Krylov, Li and Deny (2025): mental rotation in VR, with and without actions."""

import ast
import json
from collections.abc import Mapping
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.angles import wrap_degrees
from ...core.errors import UserError
from ...core.tables.readers import read_table
from ...core.task import Task
from ..response_table import HUMAN_SOURCE, collect_columns, conform_table
from .parsing.column_mapping import ColumnMapping
from .parsing.diagnostics import Diagnostics
from .parsing.fixed_format import FixedFormat
from .parsing.generic_format import parse_trials
from .parsing.mapped_table import MappedTable, ParsedTrials

MAPPING = ColumnMapping(
    columns={
        "participant": "subject_ID",
        "run": "session_ID",
        "trial": "trial_ID",
        "rt": "response_time_sec",
        "response": "response_decision",
        "pair": "trial_condition",
        "angle": "angular_disparity",
    },
    rt_unit="s",
)
HEADER = frozenset({*MAPPING.columns.values(), "shape_description", "object_angles", "vr_setup"})


def read_khazoum(path: Path, tasks: Mapping[str, Task]) -> pd.DataFrame:
    """Return the published file `path` as a response table."""
    table = pd.concat({str(path): read_table(path)}, names=["file", "row"])
    if not set(table) >= HEADER:
        raise UserError(f"{path.name} is not one of the khazoum2025 files mr_vr_action.csv and mr_vr_no_action.csv.")
    trials = _parse_cells(table, None, tasks, Diagnostics()).trials.reset_index(drop=True)
    return conform_table(
        trials.assign(observer="human", source=HUMAN_SOURCE, pilot=False, practice=False),
        collect_columns(tasks.values()),
    )


def _parse_cells(
    cells: pd.DataFrame, _rt_unit: str | None, tasks: Mapping[str, Task], diagnostics: Diagnostics
) -> ParsedTrials:
    """Return the trials in `cells`. The RTs of this format are always in seconds."""
    tasks_by_alias = {alias: task for task in tasks.values() for alias in task.aliases}
    mapped_table = MappedTable(cells[list(MAPPING.columns.values())], tasks_by_alias["No-Action"], MAPPING)
    parsed = parse_trials(mapped_table, MAPPING, [], diagnostics)
    cells = cells.loc[parsed.trials.index]
    details = []
    for (file, row), record in zip(cells.index, cells.to_dict("records"), strict=True):
        try:
            details.append({"task": tasks_by_alias[record["vr_setup"]].name, **_parse_details(record)})
        except (ValueError, SyntaxError, KeyError, TypeError) as error:
            raise UserError(f"{Path(file).name}, row {row} is damaged ({error!r}). Download the file again.") from None
    trials = pd.concat([parsed.trials, pd.DataFrame(details, cells.index)], axis="columns")
    if "final_disparity" in trials:
        trials["final_disparity"] = wrap_degrees(trials["final_disparity"])
    azimuths = trials[["azimuth_left", "azimuth_right"]].map("{:.2f}".format)
    trial_ids = trials["object"].str.cat([trials["pair"], azimuths["azimuth_left"], azimuths["azimuth_right"]], sep="_")
    trials = trials.assign(trial=trials["trial"] + 1, axis="depth", trial_id=trial_ids)
    return ParsedTrials(replace(parsed.table, cells=cells), trials)


def _parse_details(record: dict[Any, str]) -> dict[str, object]:
    """Return the object and the azimuths of the trial `record` and, in the Action condition, its rotations."""
    azimuths = ast.literal_eval(record["object_angles"])
    left_azimuth = float(azimuths["1"])
    right_azimuth = float(azimuths["2"])
    stimulus = {
        "object": record["shape_description"].upper(),
        "azimuth_left": left_azimuth,
        "azimuth_right": right_azimuth,
    }
    if record["vr_setup"] != "Action":
        return stimulus
    # The thumbstick's angle is stored modulo 360, and `action_angles` holds changes in that angle folded at 180.
    # So the size of each rotation is taken from the unwrapped trajectory, between the authors' start and end times.
    seconds = json.loads(record["thumbstick_time_sec"])
    angles = np.unwrap([0, *json.loads(record["thumbstick_angle"])], period=360)[1:].round(2).tolist()
    actions = ast.literal_eval(record["action_time_intervals"]).values()
    intervals = [(action["start"], action["end"]) for action in actions]
    endpoint_angles = [np.interp(interval, seconds, angles) for interval in intervals]
    rotations = [round(float(end - start), 2) for start, end in endpoint_angles]
    final_angle = angles[-1] if angles else 0
    return stimulus | {
        "actions": int(float(record["action_count"])),
        "degrees_turned": round(sum(map(abs, rotations)), 2),
        "action_angles": json.dumps(rotations),
        "first_action_onset": intervals[0][0] if intervals else np.nan,
        "final_disparity": right_azimuth + final_angle - left_azimuth,
        "trajectory": json.dumps(list(zip(seconds, angles, strict=True)), separators=(",", ":")),
    }


FORMAT = FixedFormat("a khazoum2025 file", HEADER, _parse_cells)
