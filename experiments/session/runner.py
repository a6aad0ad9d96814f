"""Execution of a session: consent, then each task's instructions, practice and test."""

from contextlib import closing, suppress
from dataclasses import replace

import pandas as pd

from ...core.errors import UserError
from ...core.json_records import get_timestamp
from ...core.messages import format_option
from ...participants.registry import Participant, register_participant
from ...participants.store.journal import Journal
from ..rig.events import FocusLost, Keyboard, SessionAborted
from ..rig.startup import open_rig
from ..rig.timing import Rig
from ..rig.validation import check_layout
from ..scripts.stage import Result, Stage, Trial
from ..session_config import SessionConfig
from .feedback import Feedback
from .planned_run import PlannedRun
from .preparation import PlannedSession
from .progress import Block, get_next_block
from .recording import (
    compute_time_origin,
    describe_environment,
    get_response_columns,
    get_run_columns,
    get_timing_columns,
    get_trial_columns,
    open_journal,
)
from .text_screens import TextScreens
from .trial_plans import list_examples


def run_session(
    config: SessionConfig, session: PlannedSession, robot: Keyboard | None = None
) -> tuple[bool, list[str]]:
    """Run `session`. Return whether it finished, and the rig's errors, which only a pilot or a robot tolerates."""
    is_real = not (session.participant.pilot or robot)
    with open_rig(config, high_priority=is_real, robot=robot) as (rig, errors_by_check):
        errors = list(errors_by_check.values())
        if errors and is_real:
            raise UserError(f"{' '.join(errors)} To try the study out regardless, use {format_option('pilot', True)}.")
        check_layout(config, rig.display, [(run.key.task, run.procedure) for run in session.runs])
        try:
            _run_tasks(rig, config, session)
        except SessionAborted:
            return False, errors
        with suppress(SessionAborted):
            TextScreens(rig, config, {}, session.runs[-1].procedure.respond_with).show_goodbye()
        return True, errors


def _run_tasks(rig: Rig, config: SessionConfig, session: PlannedSession) -> None:
    """Request consent from a new participant and register them, then execute each run."""
    environment = describe_environment(rig)
    participant = session.participant
    if not participant.registered:
        first_run = session.runs[0]
        _configure_rig(rig, first_run)
        participant = _request_consent(TextScreens(rig, config, {}, first_run.procedure.respond_with), participant)
        register_participant(config.study_directory, participant)
    for run in session.runs:
        with closing(open_journal(config, participant, run, environment)) as journal:
            _configure_rig(rig, run)
            TaskRunner(rig, config, participant, run, journal).run_task()


def _configure_rig(rig: Rig, run: PlannedRun) -> None:
    rig.display.set_background(run.bank.background)
    rig.display.window.mouseVisible = run.procedure.uses_mouse
    rig.markers.codes = run.bank.task.marker_codes


def _request_consent(screens: TextScreens, participant: Participant) -> Participant:
    """Return `participant` with their consent and registration time. Raise `SessionAborted` if they decline."""
    text = screens.request_consent()
    consent = {"given": "on screen", "text": text} if text.strip() else {"given": "elsewhere"}
    return replace(participant, registered=get_timestamp(), consent={**consent, "time": get_timestamp()})


class TaskRunner:
    """Presents the remaining trials of `run`, and appends them to `journal`."""

    def __init__(
        self, rig: Rig, config: SessionConfig, participant: Participant, run: PlannedRun, journal: Journal
    ) -> None:
        self._rig = rig
        self._run = run
        self._journal = journal
        self._task = run.bank.task
        responses_by_key = self._task.get_answer_keys(run.procedure, participant.keys_swapped)
        self._stage = Stage(rig, run.bank, run.procedure, responses_by_key)
        keys = self._task.get_keys(run.procedure, participant.keys_swapped)
        self._screens = TextScreens(rig, config, keys, run.procedure.respond_with)
        self._feedback = Feedback(self._screens, self._task, run.procedure, run.plan.feedback_withheld)
        self._pool = run.bank.trials.set_index("trial_id", drop=False)
        self._is_correct = list(map(bool, run.stored.get_column("correct"))) if run.stored else []
        self._time_origin = compute_time_origin(journal.sidecar)

    def run_task(self) -> None:
        """Show the instructions, run each remaining block, and record how the run ended."""
        plan = self._run.plan
        procedure = self._run.procedure
        if isinstance(get_next_block(plan, procedure, self._is_correct), Block):
            examples = list_examples(self._run.bank, procedure, plan)
            part = self._run.part if procedure.teach else (1, 1)
            self._screens.show_instructions(procedure.displayed_pages, examples, part)
        while isinstance(block_or_ending := get_next_block(plan, procedure, self._is_correct), Block):
            self._run_block(block_or_ending)
        self._journal.end(ended=block_or_ending, finished=get_timestamp())
        if block_or_ending == "failed practice":
            self._screens.show_instructions([self._screens.texts.practice_failed])

    def _run_block(self, block: Block) -> None:
        self._screens.show_block_start(block, self._run.procedure, len(self._run.plan.test), self._feedback.is_enabled)
        self._screens.show_response_buttons()
        self._feedback.configure_rig(block.is_practice)
        for trial_id in block.trial_ids:
            self._run_trial(block, trial_id)
        self._rig.start_interval(0)
        self._feedback.configure_rig(is_practice=False)
        if self._rig.is_pause_requested:
            self._screens.show_pause()

    def _run_trial(self, block: Block, trial_id: str) -> None:
        trial: Trial = {str(name): value for name, value in self._pool.loc[trial_id].items()}
        response, task_columns = self._present_trial({name: value for name, value in trial.items() if pd.notna(value)})
        self._is_correct.append(response.response == trial["answer"])
        self._journal.append(
            {
                **get_run_columns(self._journal),
                "trial": len(self._is_correct),
                "block": block.number,
                **get_trial_columns(self._task, trial),
                **get_response_columns(response, trial["answer"], self._run.procedure.respond_with),
                **task_columns,
                **get_timing_columns(self._rig, self._time_origin),
            }
        )
        self._feedback.show(block.is_practice, response, trial["answer"])

    def _present_trial(self, trial: Trial) -> Result:
        """Present `trial` after any requested pause. If the window loses the keyboard focus, pause and repeat it."""
        rig = self._rig
        is_repeat = False
        while True:
            rig.start_interval(self._run.procedure.interval)
            if rig.is_pause_requested or not rig.display.has_focus:
                self._screens.show_pause()
                continue
            rig.display.release_images()
            try:
                response, task_columns = self._task.present(self._stage, trial)
            except FocusLost:
                is_repeat |= any(phase != "fixation" for phase in rig.timeline.onsets)
                continue
            if is_repeat:
                task_columns = {**task_columns, "shown_again": True}
            return response, task_columns
