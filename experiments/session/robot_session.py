"""A short session in which a robot presses the keys."""

from dataclasses import replace

import numpy as np

from ...core.errors import UserError
from ...participants.registry import lock_participant
from ..rig.robot_keyboard import RobotKeyboard
from ..session_config import SessionConfig
from ..settings import Markers
from .preparation import SessionRequest, prepare_session
from .runner import run_session


def run_robot_session(config: SessionConfig, participant_id: str, trial_count: int) -> None:
    """Run `trial_count` test trials of each task as the robot `participant_id`."""
    config = _make_robot_config(config, trial_count)
    with lock_participant(config.study_directory, participant_id):
        session = prepare_session(config, SessionRequest(participant_id, observer="robot"))
        is_finished, _ = run_session(config, session, _make_robot_keyboard(config))
    if not is_finished:
        raise UserError("it was stopped.")


def _make_robot_config(config: SessionConfig, trial_count: int) -> SessionConfig:
    """Return `config` with `trial_count` keyboard trials on the first screen, and with no practice or markers."""
    overrides = {
        "practice_trials": 0,
        "pass_mark": 0,
        "test_trials": trial_count,
        "respond_with": "keys",
        "teach": False,
    }
    runs_by_group = {}
    for group, runs in config.schedule.runs_by_group.items():
        runs_by_group[group] = tuple(replace(run, procedure=run.procedure.model_copy(update=overrides)) for run in runs)
    return replace(
        config,
        schedule=replace(config.schedule, runs_by_group=runs_by_group),
        screen=config.screen.model_copy(update={"number": 0}),
        markers=Markers(),
    )


def _make_robot_keyboard(config: SessionConfig) -> RobotKeyboard:
    task_keys: set[str] = set()
    response_keys: set[str] = set()
    for run in config.schedule.runs:
        task_keys.update(run.procedure.get_keys().values())
        response_keys.update(config.tasks[run.key.task].get_answer_keys(run.procedure))
    return RobotKeyboard(
        page_keys=[config.session.continue_key, config.session.agree_key],
        rotation_keys=sorted(task_keys - response_keys),
        response_keys=sorted(response_keys),
        rng=np.random.default_rng(config.seed),
    )
