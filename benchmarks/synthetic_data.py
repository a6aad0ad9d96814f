"""Synthetic data of any size for the benchmarks. The values are random."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import trimesh
from PIL import Image, ImageDraw

import cubeturn
from cubeturn.api.study.loader import open_study
from cubeturn.core.transaction import open_transaction
from cubeturn.participants.registry import Participant, register_participant
from cubeturn.participants.store.runs import encode_table, store_run
from cubeturn.participants.store.sidecars import SessionSidecar, TrialOrder
from cubeturn.tasks.registry import BUNDLED_TASKS

POSE_COLUMNS = ["azimuth_left", "azimuth_right"]
ACTION_COLUMNS = ["actions", "final_disparity"]
TOWER_COLUMNS = ["distractor", "sample_stable", "picture_distance"]
TIMING_COLUMNS = ["onset", "duration", "fixation_onset", "fixation_duration"]
FLOAT_COLUMNS = [*TIMING_COLUMNS, "final_disparity", "picture_distance", *POSE_COLUMNS]
UNUSED_COLUMNS_BY_TASK = {
    "rotation": ACTION_COLUMNS + TOWER_COLUMNS,
    "rotation-action": TOWER_COLUMNS,
    "towers": ["angle", "pair", "axis", "object", *POSE_COLUMNS, *ACTION_COLUMNS],
}
TASKS = list(UNUSED_COLUMNS_BY_TASK)
FACTOR_LEVELS = {"angle": [0, 60, 120, 180], "pair": ["same", "mirror"], "axis": ["depth", "plane"]}
TRIALS_PER_PARTICIPANT = 200
TRIALS_PER_RUN = 112
TIMESTAMP = "2027-01-04T09:00:00+00:00"


def write_trials(directory: Path, participant_count: int) -> None:
    """Write the same trials as merged.csv, design.csv (with factors), raw/ (by participant) and a study."""
    rng = np.random.default_rng()
    row_count = participant_count * TRIALS_PER_PARTICIPANT
    participant_ids = [f"s{number:05d}" for number in range(participant_count)]
    trials = pd.DataFrame({"participant": np.repeat(participant_ids, TRIALS_PER_PARTICIPANT)})
    for factor, levels in FACTOR_LEVELS.items():
        trials[factor] = rng.choice(levels, row_count)
    trials["correct"] = (rng.random(row_count) < 0.9).astype(int)
    trials["rt"] = ((1.5 + 0.012 * trials["angle"]) * rng.lognormal(0, 0.3, row_count)).round(5)
    trials.to_csv(directory / "merged.csv", index=False)

    participant_index, trial_index = np.divmod(trials.index, TRIALS_PER_PARTICIPANT)
    group = np.where(participant_index % 2, "trained", "control")
    session = np.where(trial_index < TRIALS_PER_PARTICIPANT // 2, "pre", "post")
    trials.assign(group=group, session=session).to_csv(directory / "design.csv", index=False)
    metadata = pd.DataFrame({"participant": participant_ids, "score": rng.normal(50, 10, participant_count).round(1)})
    metadata.to_csv(directory / "people.csv", index=False)

    (directory / "raw").mkdir()
    for participant_id, rows in trials.groupby("participant"):
        rows.to_csv(directory / "raw" / f"{participant_id}.csv", index=False)
    write_sessions(directory / "three-tasks", add_session_columns(trials, rng))


def write_objects(directory: Path, object_count: int) -> None:
    """Write deformed spheres of 5,120 triangles to meshes/, and as many images of letters to pictures/."""
    rng = np.random.default_rng()
    sphere = trimesh.creation.icosphere(4)
    mean_directions = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, -1, 0]])
    (directory / "meshes").mkdir()
    (directory / "pictures").mkdir()
    for index in range(object_count):
        bump_directions = trimesh.unitize(mean_directions + rng.normal(0, 0.1, (4, 3)))
        heights = np.exp(14 * (sphere.vertices @ bump_directions.T - 1)) @ np.array([0.6, 1.2, 1.8, 0.9])
        mesh = trimesh.Trimesh(sphere.vertices * (1 + heights[:, None]), sphere.faces)
        mesh.export(directory / "meshes" / f"{index}.stl")
        image = Image.new("RGB", (800, 800), "white")
        colour = tuple(rng.integers(150, size=3))
        ImageDraw.Draw(image).text((200, 50), "FGJR"[index % 4], colour, font_size=600)
        image.save(directory / "pictures" / f"{index}.png")


def add_session_columns(trials: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Distribute `trials` over the three default tasks, and add the columns that sessions store."""
    row_count = len(trials)
    return trials.assign(
        observer="human",
        source="people",
        **dict.fromkeys(["run", "block", "early_presses", "dropped_frames"], 1),
        **dict.fromkeys(["pilot", "practice"], False),
        **dict.fromkeys(["answer", "response"], trials["pair"]),
        **{name: rng.random(row_count).round(6) for name in FLOAT_COLUMNS},
        correct=trials["correct"] == 1,
        bank="0123456789ab",
        outcome="answered",
        key="q",
        object="UUURRFFDD",
        task=np.resize(TASKS, row_count),
        trial=trials.index % TRIALS_PER_PARTICIPANT + 1,
        trial_id=[f"item-{number:04d}" for number in rng.integers(464, size=row_count)],
        actions=rng.poisson(1, row_count),
        distractor=rng.choice(["same", "different"], row_count),
        sample_stable=rng.random(row_count) < 0.5,
    )


def write_sessions(study: Path, trials: pd.DataFrame) -> None:
    """Create `study`, and store `trials` in it as one session run per participant and task."""
    cubeturn.init(study)
    for participant_id in trials["participant"].unique():
        register_participant(study, Participant(participant_id, "human", False, TASKS, False, TIMESTAMP))
    procedures = {task: BUNDLED_TASKS[task].settings() for task in TASKS}
    with open_transaction(study) as transaction:
        for (participant_id, task), rows in trials.groupby(["participant", "task"]):
            sidecar = SessionSidecar(
                participant=participant_id,
                task=task,
                registered=TIMESTAMP,
                started=TIMESTAMP,
                pilot=False,
                rig={},
                seed=1,
                protocol=procedures[task].to_protocol(),
                design=procedures[task].bank.model_dump(mode="json"),
                keys=BUNDLED_TASKS[task].get_answer_keys(procedures[task]),
                planned_trials=len(rows),
                plan=TrialOrder([], list(rows["trial_id"])),
            )
            store_run(transaction, study, encode_table(rows.drop(columns=UNUSED_COLUMNS_BY_TASK[task])), sidecar)


def copy_session(study: Path, participant_count: int) -> None:
    """Copy the study's only session to new ids, up to `participant_count`, repeating its rows to a realistic length."""
    store = open_study(study).scan_store()
    participant_ids = [f"p{number}" for number in range(1, participant_count)]
    for participant_id in participant_ids:
        register_participant(study, replace(store.participants[0], id=participant_id))
    with open_transaction(study) as transaction:
        for run in store.runs:
            rows = pd.concat([pd.read_csv(run.path)] * (TRIALS_PER_RUN // len(run.table)))
            plan = TrialOrder([], list(rows["trial_id"]))
            for participant_id in participant_ids:
                content = encode_table(rows.assign(participant=participant_id, trial=range(1, len(rows) + 1)))
                store_run(transaction, study, content, replace(run.sidecar, participant=participant_id, plan=plan))
