"""Running the `cubeturn` program in the test's process, which avoids the cost of importing its libraries again."""

import io
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess

import pytest

from cubeturn.cli.main import main

PROGRAM = [sys.executable, "-m", "cubeturn.cli"]  # for tests that need a new process


def run_main(*arguments, cwd="."):
    """Call the program's entry point with `arguments` in `cwd`, and return its exit status and output."""
    argv = ["cubeturn", *map(str, arguments)]
    with (
        pytest.MonkeyPatch.context() as patch,
        chdir(cwd),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
    ):
        patch.setattr(sys, "argv", argv)
        patch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it.
        with pytest.raises(SystemExit) as exit_info:
            main()
    return CompletedProcess(argv, exit_info.value.code, stdout.getvalue(), stderr.getvalue())
