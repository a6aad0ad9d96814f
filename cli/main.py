"""The `cubeturn` program."""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from ..api.sessions import trust
from ..core.errors import UserError
from ..core.messages import use_shell_syntax
from ..core.trust import UntrustedStudyError
from .commands import analysis, models, reproduction, sessions, study

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command_module in (study, sessions, models, analysis, reproduction):
    app.add_typer(command_module.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"cubeturn {version('cubeturn')}")
        raise typer.Exit


@app.callback()
def apply_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Mental rotation and block-tower experiments for humans and models."""
    context.with_resource(use_shell_syntax())


def main() -> None:
    atexit.register(gc.freeze)  # Otherwise the final collections traverse all of torch, for half a second.
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, redirected output cannot encode every character.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run_with_trust_prompt(app)
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def _run_with_trust_prompt(run_command: Callable[[], object]) -> None:
    """Call `run_command`. If its study is untrusted and the user at a terminal agrees, trust it and call it again.

    Every command loads its study before it changes anything, so the first call has no side effects.
    """
    try:
        run_command()
    except UntrustedStudyError as error:
        if not _confirm_trust(error):
            raise
        trust(error.study_directory)
    else:
        return
    run_command()


def _confirm_trust(error: UntrustedStudyError) -> bool:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    try:
        return typer.confirm(f"{error.reason}\nTrust this study from now on?", default=False, err=True)
    except typer.Abort:
        return False
