"""One API call in a subprocess: a session must not share a process with Qt, or with an earlier session.

The job's name and arguments arrive as JSON on stdin. The last line of stdout is a `JobResult`, as JSON.
"""

import json
import sys
import webbrowser
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from threading import Event
from typing import Any

from ...api import analysis, banks, sessions
from ...core.errors import UserError
from ...core.messages import use_shell_syntax
from ..output import has_warning

BUTTON_LABELS = {
    "build": "Build the stimuli",
    "check": "Check the rig",
    "pilot": "Pilot",
    "run": "Start",
    "resume": "Resume",
    "report": "Open the report",
}

_session_started = Event()


@dataclass(frozen=True)
class JobResult:
    succeeded: bool
    lines: list[str]  # the message for the experimenter
    session_started: bool  # whether a participant's window was opened


def _build_banks(study: str) -> Iterator[str]:
    for built_bank in banks.build(study):
        yield f"The {built_bank.bank.name} bank is ready."
        yield from built_bank.confounds


def _check_rig(study: str) -> Iterator[str]:
    failures = [result for result in sessions.check(study) if not result.ok]
    yield "The rig is NOT ready." if failures else "The rig is ready."
    for failure in failures:
        yield f"{failure.name.capitalize()}: {failure.detail}"


def _run_session(**arguments: Any) -> Iterator[str]:
    result = sessions.run(**arguments, on_start=_session_started.set)
    yield _describe_outcome(result)
    for status in result.status:
        if has_warning(status) and status.session == result.session:
            yield f"In {status.task}: {status.verdict}."
    yield from result.notes


def _describe_outcome(result: sessions.SessionResult) -> str:
    if not result.status:
        return f"{result.participant} stopped before consent. Nothing was stored."
    if not result.finished:
        button = BUTTON_LABELS["resume"]
        return f"{result.participant} stopped early. Every finished trial is saved. To continue, use “{button}”."
    if result.due:
        return f"{result.participant} has finished. Next time they are due for {result.due}."
    return f"{result.participant} has finished."


def _open_report(study: str) -> Iterator[str]:
    path = analysis.report(study).path
    if webbrowser.open(path.as_uri()):
        yield f"The report is {path}."
    else:
        yield f"No browser was found. Open {path} yourself."


JOBS: dict[str, Callable[..., Iterator[str]]] = {
    "build": _build_banks,
    "check": _check_rig,
    "run": _run_session,
    "report": _open_report,
}


def _run_job(name: str, arguments: dict[str, Any]) -> JobResult:
    try:
        with use_shell_syntax(BUTTON_LABELS):
            lines = list(JOBS[name](**arguments))
    except (UserError, OSError) as error:
        return JobResult(False, [str(error)], _session_started.is_set())
    return JobResult(True, lines, _session_started.is_set())


if __name__ == "__main__":
    job_result = _run_job(*json.load(sys.stdin))
    print("\n" + json.dumps(asdict(job_result)))
