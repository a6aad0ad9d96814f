"""Creating a study, checking the rig, and running sessions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import UserError
from ..core.messages import format_option
from ..experiments.psychopy_install import require_psychopy
from .participants import status

if TYPE_CHECKING:
    from ..experiments.session.enrolment import EnrolmentField
    from ..experiments.session.preparation import NextSession
    from ..experiments.session.rig_check import CheckResult
    from ..participants.status.run_status import TaskStatus


@dataclass(frozen=True)
class SessionResult:
    """The outcome of `run`."""

    participant: str
    finished: bool  # False if the session was stopped early
    status: list[TaskStatus]  # of this participant; empty if they did not consent
    notes: list[str]
    session: str | None = None
    due: str | None = None  # the next session, if this one is finished


def init(
    study: str | Path, preset: str = "default", settings: dict[str, Any] | None = None, tasks: Sequence[str | Path] = ()
) -> Path:
    """Write a commented `study.toml`, and a launcher for the desk. Return the path of `study.toml`.

    Parameters
    ----------
    study
        The study directory, which is created if it does not exist.
    preset
        "default" for both rotation tasks and tower matching; "1971" for Shepard and Metzler's angles; "training" for
        two groups tested before and after it; "inversion" for towers upright and inverted; "stability", or
        "stability-changes" with the paper's five changes; "parity" for single letters; "letters" or "polygons" for
        pairs of those.
    settings
        Nested like the study file. They override the preset.
    tasks
        The study's tasks, instead of the preset's: names, or .py files, which are copied into the study.
        Naming a .py file trusts the study directory.

    Examples
    --------
    >>> cubeturn.init("small", settings={"towers": {"test_trials": 8, "bank": {"pool": 16}}}, tasks=["towers"])
    """
    from ..core.files import write_atomically
    from ..core.settings import merge_settings
    from ..core.trust import record_trust
    from .study.config import FILE_NAME, get_study_directory
    from .study.launcher import write_launcher
    from .study.loader import list_task_entries, make_study
    from .study.presets import PRESETS, get_new_study_overrides
    from .study.template import render_config

    study_directory = get_study_directory(study)
    config_path = study_directory / FILE_NAME
    if config_path.exists():
        raise UserError(f"{config_path} exists already. Edit it, or choose another directory.")
    if preset not in PRESETS:
        raise UserError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}")
    requested_settings = merge_settings(PRESETS[preset], settings or {})
    if tasks:
        task_entries = [_add_task_entry(str(task), study_directory) for task in tasks]
        requested_settings = requested_settings | {"tasks": task_entries}
    if any(entry.endswith(".py") for entry in list_task_entries(requested_settings)):
        record_trust(study_directory)
    overrides = get_new_study_overrides(make_study(study_directory, requested_settings, "settings"))
    new_study = make_study(study_directory, merge_settings(overrides, requested_settings), "settings")
    write_atomically(config_path, render_config(new_study.settings).encode())
    write_launcher(study_directory)
    return config_path


def _add_task_entry(task: str, study_directory: Path) -> str:
    """Return the entry for `task` in `study.toml`. If `task` is a .py file, copy it into `study_directory`."""
    from ..core.files import write_atomically

    source = Path(task)
    if source.suffix != ".py" or not source.is_file():
        return task
    destination = study_directory / source.name
    if not destination.exists():
        write_atomically(destination, source.read_bytes())
    elif destination.read_bytes() != source.read_bytes():
        raise UserError(f"{destination} exists already, and differs from {source}. Rename one of them.")
    return source.name


def trust(study: str | Path) -> Path:
    """Allow this study's task files to run, for this user. Return the trust record, whose deletion revokes that.

    The record is in the user's configuration directory, so a copied or moved study must be trusted again.

    Parameters
    ----------
    study
        The study directory.
    """
    from ..core.trust import record_trust
    from .study.config import get_study_directory, read_settings

    study_directory = get_study_directory(study)
    read_settings(study_directory)  # raises unless it is a study
    return record_trust(study_directory)


def check(study: str | Path, attended: bool = True) -> list[CheckResult]:
    """Test the banks, the screen and the keyboard. Return a result for each test, with `name`, `ok` and `detail`.

    Parameters
    ----------
    study
        The study directory.
    attended
        Whether to include the tests that need an experimenter: key presses, and measuring the screen with a ruler.
    """
    require_psychopy()
    from ..experiments.session.rig_check import check_rig
    from .study.loader import open_study

    return check_rig(open_study(study).get_session_config(), attended)


def next_participant(study: str | Path, pilot: bool = False) -> str:
    """Return the next id to offer: `session.id_prefix`, or else a code of this computer, and the next number.

    Parameters
    ----------
    study
        The study directory.
    pilot
        Whether the id is for a pilot. Pilots are numbered separately.
    """
    from ..participants.ids import get_offered_id
    from .study.loader import open_study

    loaded_study = open_study(study)
    return get_offered_id(loaded_study.scan_store().ids, loaded_study.settings.session.id_prefix, pilot)


def questions(study: str | Path) -> list[EnrolmentField]:
    """Return the enrolment fields of a new participant, each with `name`, `choices`, `limits` and `needed`.

    Pass their values to `run` as `demographics`, except that of a field with `is_group`, which is `group`.

    Parameters
    ----------
    study
        The study directory.
    """
    from ..experiments.session.enrolment import list_enrolment_fields
    from .study.loader import open_study

    return list_enrolment_fields(open_study(study).get_session_config())


def next_session(study: str | Path, participant: str) -> NextSession:
    """Return what `run` would do with this id: its `state`, the `session`, and whether it is a `pilot`.

    The state is "new", "due", "begun" (so that `run` needs `resume`), or "finished".

    Parameters
    ----------
    study
        The study directory.
    participant
        An id, registered or new.
    """
    from ..experiments.session.preparation import find_next_session
    from .study.loader import open_study

    return find_next_session(open_study(study).get_session_config(), participant)


def run(
    study: str | Path,
    participant: str,
    task: str | None = None,
    *,
    pilot: bool = False,
    resume: bool = False,
    accept_change: bool = False,
    demographics: Mapping[str, str] | None = None,
    ask: Callable[[str], str] | None = None,
    session: str | None = None,
    group: str | None = None,
    confirm: Callable[[str], bool] = lambda question: True,
    on_start: Callable[[], object] = lambda: None,
) -> SessionResult:
    """Run a participant's session on this computer's screen. Return whether it `finished`, and their `status`.

    Parameters
    ----------
    study
        The study directory.
    participant
        A pseudonymous id.
    task
        Run only this task.
    pilot
        Run on any screen. The data are marked, and excluded from reports.
    resume
        Resume this participant's unfinished session.
    accept_change
        Run although the protocol or the bank differs from the previous participant's.
    demographics
        A new participant's values for `session.demographics`, by field name.
    ask
        Called with each of the study's demographics that `demographics` lacks, and again after an invalid value;
        returns the value.
    session
        One of `design.sessions`. By default, the participant's next session.
    group
        A new participant's group, where `design.assign` is "entered", or for a pilot.
    confirm
        Called with a question before a later session that `session` did not name; returns whether to run it.
    on_start
        Called after all questions and checks, just before the participant's window opens.
    """
    require_psychopy()
    from ..experiments.session.preparation import SessionRequest, prepare_session
    from ..experiments.session.runner import run_session
    from ..participants.registry import lock_participant
    from .study.loader import open_study

    config = open_study(study).get_session_config()
    request = SessionRequest(
        participant, task, pilot, resume, accept_change, "human", session, group, demographics or {}, ask
    )
    with lock_participant(config.study_directory, participant):
        plan = prepare_session(config, request)
        if plan.confirmation_prompt and not confirm(plan.confirmation_prompt):
            raise UserError("Nothing was run. For a new participant, choose another id.")
        on_start()
        try:
            finished, session_warnings = run_session(config, plan)
        except OSError as error:
            raise UserError(
                f"The session was aborted: {error}. Earlier trials are saved. "
                f"Fix the cause, and use {format_option('resume', True)}."
            ) from error
    statuses = status(study, participant)
    due_sessions = (record.session for record in statuses if record.state == "due" and record.session != plan.name)
    notes = [*plan.notes, *session_warnings]
    return SessionResult(participant, finished, statuses, notes, plan.name, next(due_sessions, None))
