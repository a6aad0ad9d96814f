"""The decisions and checks that precede the window: who the participant is, and which runs they may do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from ...core.errors import UserError
from ...core.messages import format_command, format_option, join_words
from ...participants.design.schedule import Schedule, ScheduledRun
from ...participants.ids import check_id
from ...participants.registry import Participant, get_participant_directory
from ...participants.response_table import GENERAL_COLUMNS
from ...participants.store.scan import StoreSnapshot, recover_and_scan_store
from ...participants.store.sidecars import SessionSidecar
from ..session_config import SessionConfig
from .enrolment import Prompter, enrol_participant
from .history import RunHistory, get_start_time
from .planned_run import PlannedRun, plan_run
from .protocol_changes import check_design_names, check_protocol

MAX_ISSUE_NOTES = 3


@dataclass(frozen=True)
class SessionRequest:
    """The experimenter's arguments for a session."""

    participant: str
    task: str | None = None
    pilot: bool = False
    resume: bool = False
    accept_change: bool = False
    observer: str = "human"
    session: str | None = None
    group: str | None = None
    demographics: Mapping[str, str] = field(default_factory=dict)
    ask: Prompter | None = None

    @property
    def is_real(self) -> bool:
        """True for a human participant who is not a pilot."""
        return self.observer == "human" and not self.pilot


@dataclass(frozen=True)
class PlannedSession:
    """The runs of a session, in order, and the notes to show to the experimenter afterwards."""

    participant: Participant
    runs: list[PlannedRun]
    notes: list[str]
    confirmation_prompt: str = (
        ""  # A question for the experimenter, if this is a later session that the request did not name.
    )

    @property
    def name(self) -> str | None:
        return self.runs[0].key.session


@dataclass(frozen=True)
class NextSession:
    """What `run` would do for a participant id."""

    state: Literal["new", "due", "begun", "finished"]
    session: str | None = None
    pilot: bool = False


def find_next_session(config: SessionConfig, participant_id: str) -> NextSession:
    store = recover_and_scan_store(config.study_directory, GENERAL_COLUMNS)
    participant = _find_participant(store, participant_id)
    if not participant:
        return NextSession("new", next(iter(config.schedule.design.sessions), None))
    history = RunHistory.from_store(store, participant, config.schedule)
    if not history.due_runs:
        return NextSession("finished" if history.scheduled_runs else "due", pilot=participant.pilot)
    session = history.due_runs[0].key.session
    return NextSession("due" if history.is_returning(session) else "begun", session, participant.pilot)


def prepare_session(config: SessionConfig, request: SessionRequest) -> PlannedSession:
    """Plan the session for `request`, without writing anything. The caller must hold the participant's lock."""
    _check_requested_names(config.schedule, request)
    config.check_disk()
    # An integrity issue in another participant's files must not block this session.
    store = recover_and_scan_store(config.study_directory, GENERAL_COLUMNS).check_integrity(request.participant)
    stored_runs = store.select_runs(SessionSidecar)
    sidecars = [run.sidecar for run in stored_runs]
    if request.is_real:
        check_design_names(config.schedule, store.participants, sidecars, request.participant)

    participant = _resolve_participant(config, request, store)
    history = RunHistory.from_store(store, participant, config.schedule)
    participant_config = replace(config, schedule=history.schedule)
    runs = [plan_run(participant_config, history, run, sidecars) for run in _select_runs(request, history)]
    if request.task:  # The other tasks are not parts of this visit.
        runs = [replace(run, part=(number, len(runs))) for number, run in enumerate(runs, 1)]

    notes = []
    for run in runs:
        notes += check_protocol(config, run, participant, stored_runs, request.accept_change or not request.is_real)
    if skipped_keys := history.list_skipped_runs(runs[0].key):
        notes.append(f"{participant.id} did not finish {join_words(skipped_keys)}.")
    notes += [issue.message for issue in store.issues[:MAX_ISSUE_NOTES]]
    confirmation_prompt = "" if request.session else _format_confirmation_prompt(history, runs[0].key.session)
    return PlannedSession(participant, runs, notes, confirmation_prompt)


def _check_requested_names(schedule: Schedule, request: SessionRequest) -> None:
    sessions = schedule.design.sessions
    if request.task and request.task not in schedule.tasks:
        raise UserError(f"{request.task!r} is not among this study's tasks: {', '.join(schedule.tasks)}.")
    if request.session and request.session not in sessions:
        raise UserError(f"{request.session!r} is not among design.sessions: {', '.join(sessions) or 'it lists none'}.")


def _find_participant(store: StoreSnapshot, participant_id: str) -> Participant | None:
    return next((participant for participant in store.participants if participant.id == participant_id), None)


def _resolve_participant(config: SessionConfig, request: SessionRequest, store: StoreSnapshot) -> Participant:
    """Return the registered participant that `request` names, or else enrol a new one."""
    participant_id = request.participant
    used_ids = store.ids
    check_id(participant_id, used_ids)
    is_used = participant_id in used_ids
    if store.withdrawals.find_registered(participant_id) or (not is_used and store.withdrawals.find(participant_id)):
        raise UserError(f"{participant_id} has withdrawn, and that id is not used again. Choose another.")
    if participant := _find_participant(store, participant_id):
        _check_registered_participant(config, request, participant)
        return participant
    _check_new_participant(config, request, is_used)
    participant = Participant(
        participant_id,
        request.observer,
        request.pilot,
        task_order=[],
        keys_swapped=False,
        demographics=dict(request.demographics),
        group=request.group,
    )
    return enrol_participant(config, participant, store.participants, request.ask)


def _check_new_participant(config: SessionConfig, request: SessionRequest, is_id_used: bool) -> None:
    participant_id = request.participant
    directory = get_participant_directory(config.study_directory, participant_id)
    # A crash during registration leaves a directory that contains only a hidden temporary file.
    if is_id_used and (not directory.exists() or any(directory.glob("[!.]*"))):
        raise UserError(f"{participant_id} is taken by data that were imported or copied in. Choose another id.")
    if request.resume:
        raise UserError(
            f"{participant_id} has not begun, so there is nothing to resume. Check the id, or omit "
            f"{format_option('resume', True)}."
        )
    if request.session not in (None, *config.schedule.design.sessions[:1]) and not request.pilot:
        raise UserError(
            f"{participant_id} is new here, and so cannot begin with the session {request.session}. Check the id; if "
            f"they were tested on another computer, first run: "
            f"{format_command('merge', config.study_directory, 'OTHER_COPY')}"
        )


def _check_registered_participant(config: SessionConfig, request: SessionRequest, participant: Participant) -> None:
    if participant.pilot != request.pilot:
        role = "a pilot" if participant.pilot else "a real participant"
        action = "Add" if participant.pilot else "Omit"
        raise UserError(
            f"{participant.id} is {role}, and one id cannot have both pilot and real runs. "
            f"{action} {format_option('pilot', True)}, or choose another id."
        )
    correct_command = format_command("correct", config.study_directory, participant=participant.id)
    if request.demographics or request.group not in (None, participant.group):
        raise UserError(
            f"{participant.id}'s group and demographics were stored when they began. Omit them, or use: "
            f"{correct_command}"
        )
    if not config.schedule.list_runs(participant):
        raise UserError(
            f"{participant.id} is in none of design.groups. Enter one: "
            f"{correct_command} {format_option('group', 'NAME')}"
        )


def _select_runs(request: SessionRequest, history: RunHistory) -> list[ScheduledRun]:
    """Return the unfinished runs of the requested session and task. The default session is the one that is due."""
    participant_id = history.participant.id
    due_runs = history.due_runs
    default_run = due_runs[0] if due_runs else history.scheduled_runs[-1]
    session = request.session or default_run.key.session
    requested_runs = [
        run for run in history.scheduled_runs if run.key.session == session and request.task in (None, run.key.task)
    ]
    if not requested_runs:
        raise UserError(f"The design gives {participant_id} no {request.task or 'task'} in {session or 'their group'}.")
    remaining_runs = [run for run in requested_runs if run.key not in history.ended_keys]
    if not remaining_runs:
        has_finished_all = session and not due_runs and not request.session
        finished = "every session" if has_finished_all else join_words(run.key for run in requested_runs)
        raise UserError(f"{participant_id} has finished {finished}. For a new participant, choose another id.")
    _check_session_order(history, session)
    has_begun = any(run.key in history.runs for run in requested_runs) or (not request.task and not history.runs)
    if history.participant.registered and has_begun and not request.resume:
        raise UserError(_format_resume_error(history, session))
    return remaining_runs


def _list_later_sessions(schedule: Schedule, session: str | None) -> list[str | None]:
    sessions = [None, *schedule.design.sessions]
    return sessions[sessions.index(session) + 1 :]


def _check_session_order(history: RunHistory, session: str | None) -> None:
    """Raise `UserError` if a participant who is not a pilot has begun a later session than `session`."""
    later_sessions = _list_later_sessions(history.schedule, session)
    begun_sessions = [key.session for key in history.runs if key.session in later_sessions]
    if begun_sessions and not history.participant.pilot:
        raise UserError(f"{history.participant.id} has begun {begun_sessions[0]}, so it is too late for {session}.")


def _format_resume_error(history: RunHistory, session: str | None) -> str:
    hints = [f"To continue where they stopped, add {format_option('resume', True)}"]
    if _list_later_sessions(history.schedule, session):
        hints.append(f"for a later session, {format_option('session', 'NAME')}")
    hints.append("for a new participant, choose another id")
    return f"{history.participant.id} has begun {session or 'already'}. {'; '.join(hints)}."


def _format_confirmation_prompt(history: RunHistory, session: str | None) -> str:
    """Return the question to ask before a returning participant starts `session`, or "" for anyone else."""
    if not history.is_returning(session):
        return ""
    latest_key = max(history.runs, key=lambda key: get_start_time(history.runs[key]))
    date = get_start_time(history.runs[latest_key]).date()
    return f"{history.participant.id} did {latest_key.session} on {date}. Run their session {session} now?"
