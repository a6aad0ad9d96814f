"""The commands check, run, desk, status, correct and withdraw."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ...api import participants, sessions
from ...core.errors import UserError
from ...core.messages import format_command
from ...experiments.psychopy_install import require_psychopy
from ..desk import application
from ..output import print_columns, print_notes, print_statuses
from .arguments import CURRENT_DIRECTORY, StudyDirectory

app = typer.Typer()
DemographicsOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="The value of a field in session.demographics.")
]


@app.command()
def check(
    study: StudyDirectory = CURRENT_DIRECTORY,
    unattended: Annotated[bool, typer.Option("--unattended", help="Skip the key presses and the ruler.")] = False,
) -> None:
    """Test this screen and keyboard, and the banks. Exits with 1 if anything fails."""
    results = sessions.check(study, attended=not unattended)
    print_columns([("ok" if result.ok else "FAILED", result.name, result.detail) for result in results])
    if failure_count := sum(not result.ok for result in results):
        print(f"\nNot ready: {failure_count} of {len(results)} tests failed.")
        raise typer.Exit(1)
    print("\nThe keys and the ruler were not tested. The rest is ready." if unattended else "\nReady.")


@app.command()
def run(
    study: StudyDirectory = CURRENT_DIRECTORY,
    participant: Annotated[str | None, typer.Option(help="A pseudonymous id. If omitted, it is prompted for.")] = None,
    task: Annotated[str | None, typer.Option(help="Run only this task.")] = None,
    pilot: Annotated[
        bool, typer.Option("--pilot", help="Run on any screen. The data are marked, and excluded from reports.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Resume this participant's unfinished session.")] = False,
    accept_change: Annotated[
        bool, typer.Option("--accept-change", help="Run although the protocol or bank has changed since the last run.")
    ] = False,
    demographic: DemographicsOption = None,
    session: Annotated[str | None, typer.Option(help="By default, the participant's next session.")] = None,
    group: Annotated[str | None, typer.Option(help="A new participant's natural group, or a pilot's.")] = None,
) -> None:
    """Run a session. Space advances text screens, q and p respond, Escape pauses, and Escape again stops."""
    require_psychopy()
    if participant is None:
        participant = _prompt_for_participant(study, pilot, resume)
    result = sessions.run(
        study,
        participant,
        task,
        pilot=pilot,
        resume=resume,
        accept_change=accept_change,
        demographics=_parse_demographics(demographic),
        ask=_prompt_for_field if sys.stdin.isatty() else None,
        session=session,
        group=group,
        confirm=lambda question: not sys.stdin.isatty() or typer.confirm(question, default=True),
        on_start=_clear_terminal,
    )
    print_notes(result.notes)
    if not result.status:
        print("Stopped before consent. Nothing was stored.")
        return
    if _has_terminal_output():  # The participant may still be at the screen.
        print(f"The session of {participant} has ended. For the experimenter: {format_command('status', study)}")
    else:
        print_statuses(result.status)
    if result.finished and result.due:
        print(f"\nNext time, {participant} is due for {result.due}.")
    if not result.finished:
        options = {"participant": participant, "session": session, "task": task, "pilot": pilot, "resume": True}
        resume_options: dict[str, Any] = {name: value for name, value in options.items() if value}
        print("\nStopped. Every finished trial is saved. To resume:")
        print(format_command("run", study, **resume_options))


def _prompt_for_participant(study: Path, pilot: bool, resume: bool) -> str:
    """Print who is due, and prompt for an id. Unless `resume` is set, the default is the next new id."""
    from ...participants.status.summary import describe_due_sessions

    statuses = [record for record in participants.status(study) if record.pilot == pilot]
    for line in describe_due_sessions(statuses):
        print(line)
    default_id = None if resume else sessions.next_participant(study, pilot)
    return str(typer.prompt("Participant id", default=default_id)).strip()


def _prompt_for_field(name: str) -> str:
    return str(typer.prompt(name, default="", show_default=False))


@app.command()
def desk(study: StudyDirectory = CURRENT_DIRECTORY) -> None:
    """Open a window in which to run the study without a terminal."""
    application.desk(study)


@app.command()
def status(study: StudyDirectory = CURRENT_DIRECTORY) -> None:
    """Show each participant's progress and data quality."""
    from ...participants.status.summary import describe_totals

    if not (statuses := participants.status(study)):
        print("Nobody has taken part yet.")
        return
    print_statuses(statuses)
    print("", *describe_totals(statuses), sep="\n")


@app.command()
def correct(
    participant: Annotated[str, typer.Option(help="The id whose record to correct.", show_default=False)],
    study: StudyDirectory = CURRENT_DIRECTORY,
    demographic: DemographicsOption = None,
    group: Annotated[str | None, typer.Option(help="The correct group, unless it was assigned at random.")] = None,
    reason: Annotated[str, typer.Option(help="Stored with the correction.")] = "",
) -> None:
    """Correct a participant's demographics or group. The old value is logged."""
    corrections = participants.correct(study, participant, _parse_demographics(demographic), group, reason)
    for correction in corrections:
        print(f"{participant}'s {correction.name} was {correction.was!r}, and is now {correction.now!r}.")
    if not corrections:
        print("These values are already stored. Nothing changed.")


@app.command()
def withdraw(
    participant: Annotated[str, typer.Option(help="The id whose data to delete.", show_default=False)],
    study: StudyDirectory = CURRENT_DIRECTORY,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Permanently delete a participant's data."""
    question = f"Delete all data of {participant}, and the report, which holds a copy? This cannot be undone"
    if not participants.withdraw(study, participant, lambda: yes or typer.confirm(question), print):
        print("Nothing was deleted.")
        raise typer.Exit(1)
    print(f"{participant} is withdrawn. Exports, backups and files that you imported from are yours to clear.")


def _has_terminal_output() -> bool:
    """Return True if stdout may reach a terminal. With `| tee`, only stderr is one."""
    return sys.stdout.isatty() or sys.stderr.isatty()


def _clear_terminal() -> None:
    """Clear the screen of earlier output, such as the entered group or a table of `status`."""
    from rich.console import Console

    Console(stderr=not sys.stdout.isatty()).clear()  # does nothing if the stream is not a terminal


def _parse_demographics(assignments: list[str] | None) -> dict[str, str]:
    demographics = {}
    for assignment in assignments or []:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise UserError(f"--demographic must be NAME=VALUE, as in age=23, got {assignment!r}.")
        demographics[name] = value
    return demographics
