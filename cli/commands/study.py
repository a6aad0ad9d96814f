"""The commands demo, init, trust, build and export-bank."""

from pathlib import Path
from typing import Annotated

import typer

from ...api import banks, sessions
from ...api import demo as demo_api
from ...core.messages import format_command
from ..output import print_notes
from .arguments import CURRENT_DIRECTORY, OptionalStudyArgument, StudyDirectory, get_defaults, parse_study_and_directory

app = typer.Typer()
TaskOption = Annotated[str | None, typer.Option(help="Only this task.", show_default=False)]
INIT_DEFAULTS = get_defaults(sessions.init)


@app.command()
def demo(
    folder: Annotated[
        Path | None, typer.Argument(help="A new or empty directory.", show_default="cubeturn-demo")
    ] = None,
) -> None:
    """Run everything unattended, with a robot and models instead of participants, and write a report."""
    report_path = demo_api.demo(folder, announce=lambda step: print(f"{step}...", flush=True))
    print(f"\nNo human took part: every row is a robot's, a model's or simulated.\nReport: {report_path.resolve()}")


@app.command()
def init(
    study: StudyDirectory = CURRENT_DIRECTORY,
    preset: Annotated[
        str,
        typer.Option(
            help="default (both rotation tasks, and towers), 1971 (0 to 180° in 20° steps), letters or polygons (pairs "
            "of those), parity (single letters), stability (will it fall?), stability-changes (under five changes), "
            "training (two groups, tested before and after) or inversion (towers upright and inverted)."
        ),
    ] = INIT_DEFAULTS["preset"],
    task: Annotated[
        list[str] | None, typer.Option(help="A task of the study: a name, or a custom .py file, which is copied in.")
    ] = None,
) -> None:
    """Write a commented study.toml into a new directory."""
    config_path = sessions.init(study, preset, tasks=task or ())
    print(f"Wrote {config_path}. Enter your screen's width in it, then run: {format_command('build', study)}")


@app.command()
def trust(study: StudyDirectory = CURRENT_DIRECTORY) -> None:
    """Allow this study's task files, which are Python programs, to run for this user."""
    record_path = sessions.trust(study)
    print(f"Trusted {study.resolve()}. To revoke this, delete {record_path}")


@app.command()
def build(
    study: StudyDirectory = CURRENT_DIRECTORY,
    task: TaskOption = None,
    set_aside: Annotated[
        bool,
        typer.Option("--set-aside", help="Move a changed bank, with its pilots' and models' responses, to set-aside/."),
    ] = False,
) -> None:
    """Render the banks, and write the trial lists and contact sheets."""
    for built_bank in banks.build(study, task, set_aside):
        _print_bank(built_bank)


def _print_bank(built_bank: banks.BuiltBank) -> None:
    bank = built_bank.bank
    is_practice = bank.trials["practice"]
    print(
        f"\n{bank.name}: {(~is_practice).sum()} test and {is_practice.sum()} practice trials, "
        f"{len(bank.manifest.pictures)} images, bank {bank.hash[:12]}"
    )
    print(built_bank.balance.to_string(index=False, float_format="{:.4g}".format))
    for confound in built_bank.confounds:
        print(f"Confound: {confound}")
    if not built_bank.confounds:
        print("No confound found.")
    print_notes(built_bank.notes)
    print(f"Contact sheet: {built_bank.contact_sheet}")


@app.command()
def export_bank(
    study: OptionalStudyArgument = ".",
    out: Annotated[Path | None, typer.Argument(metavar="DIR", help="Receives a subdirectory for each bank.")] = None,
    task: TaskOption = None,
) -> None:
    """Write the banks as conditions files for PsychoPy Builder and Pavlovia, and as meshes."""
    for directory in banks.export_bank(*parse_study_and_directory(study, out), task):
        print(f"Wrote {directory}")
