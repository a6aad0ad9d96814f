"""The records that a session stores: each run's sidecar, and a row for each trial."""

import platform
import time
from dataclasses import replace
from datetime import datetime
from importlib.metadata import version
from typing import Any

import pandas as pd

from ...core.json_records import get_timestamp
from ...core.task import Task
from ...participants.registry import Participant
from ...participants.response_table import HUMAN_SOURCE
from ...participants.store.journal import Journal
from ...participants.store.sidecars import SessionSidecar
from ..rig.events import read_clock
from ..rig.robot_keyboard import METHOD
from ..rig.timing import Response, Rig
from ..scripts.stage import Trial
from ..session_config import SessionConfig
from .planned_run import PlannedRun
from .protocol_changes import list_variants

LIBRARIES = ("cubeturn", "psychopy", "psychtoolbox", "pyglet", "numpy", "pandas", "pillow")
POINTER_TIMING = "Presses are stamped when the window's events are read, so RTs are less exact than those of keys."


def describe_environment(rig: Rig) -> dict[str, Any]:
    """Return the `rig` and `versions` fields of a sidecar."""
    library_versions = {name: version(name) for name in LIBRARIES}
    versions = {"python": platform.python_version(), "system": platform.platform(), **library_versions}
    return {"rig": rig.describe(), "versions": versions}


def open_journal(
    config: SessionConfig, participant: Participant, run: PlannedRun, environment: dict[str, Any]
) -> Journal:
    """Start or resume the journal of `run`. `environment` is the result of `describe_environment`."""
    start_record = {"started": get_timestamp(), **environment}
    if run.procedure.respond_with != "keys":
        start_record["rig"] = {**start_record["rig"], "pointer": POINTER_TIMING}
    task = run.bank.task
    code_hashes = config.code_hashes.get(task.name)
    if run.stored:
        if code_hashes:
            start_record["code_hashes"] = code_hashes
        start_record["first_trial"] = len(run.stored.table) + 1
        sidecar = replace(run.stored.sidecar, registered=participant.registered)
        return Journal.resume(run.stored.path, sidecar, start_record)
    is_human = participant.observer == "human"
    sidecar = SessionSidecar(
        task=task.name,
        observer=participant.observer,
        source=HUMAN_SOURCE if is_human else participant.observer,
        method=None if is_human else METHOD,
        participant=participant.id,
        registered=participant.registered,
        pilot=participant.pilot,
        group=participant.group,
        session=run.key.session,
        variant=run.key.variant,
        form=run.form.name,
        forms=run.form.form_count,
        variants=list(filter(None, list_variants(config.schedule, participant.group, run.key))) or None,
        code_hashes=code_hashes,
        bank=run.bank.name,
        seed=config.seed,
        bank_hash=run.bank.hash,
        design=run.bank.manifest.design,
        protocol=run.protocol,
        keys=task.get_answer_keys(run.procedure, participant.keys_swapped),
        planned_trials=len(run.plan.test),
        plan=run.plan,
        **start_record,
    )
    return Journal.start(config.study_directory / sidecar.relative_path, sidecar)


def compute_time_origin(sidecar: SessionSidecar) -> float:
    """Return the value of `read_clock` at the run's first start, from which its stored onsets are measured."""
    return read_clock() - (time.time() - datetime.fromisoformat(sidecar.started).timestamp())


def get_run_columns(journal: Journal) -> dict[str, Any]:
    """Return the columns that identify the run of `journal`."""
    sidecar = journal.sidecar
    return {
        **{name: getattr(sidecar, name) for name in ("participant", "observer", "source", "task", "pilot")},
        **{name: label for name in ("session", "variant", "form") if (label := getattr(sidecar, name))},
        "run": journal.path.stem,
        "bank": str(sidecar.bank_hash)[:12],
    }


def get_trial_columns(task: Task, trial: Trial) -> dict[str, Any]:
    """Return the stored columns of the pool row `trial`, with None for an empty cell."""
    omitted_names = {*task.pictures, *task.unstored}
    return {name: None if pd.isna(value) else value for name, value in trial.items() if name not in omitted_names}


def get_response_columns(response: Response, correct_response: str, respond_with: str) -> dict[str, Any]:
    device_column = {} if respond_with == "keys" else {"device": respond_with}
    return {
        **device_column,
        "key": response.key,
        "response": response.response,
        "outcome": _get_outcome(response),
        "correct": response.response == correct_response,
        "rt": None if response.rt is None else round(response.rt, 6),
        "early_presses": response.early_presses,
    }


def get_timing_columns(rig: Rig, time_origin: float) -> dict[str, Any]:
    """Return the onset and duration of each phase in `rig.timeline`, in seconds, with onsets from `time_origin`."""
    timeline = rig.timeline
    columns: dict[str, Any] = {}
    if lag_ms := rig.display.screen.lag_ms:
        columns["display_lag"] = round(lag_ms / 1000, 6)
    for name, onset in timeline.onsets.items():
        prefix = "" if name == "stimulus" else f"{name}_"
        columns[f"{prefix}onset"] = round(onset - time_origin, 6)
        columns[f"{prefix}duration"] = round(timeline.offsets[name] - onset, 6)
    columns["dropped_frames"] = timeline.dropped_frames
    return columns


def _get_outcome(response: Response) -> str:
    if not response.key:
        return "timeout"
    return "invalid" if response.rt is None else "answered"
