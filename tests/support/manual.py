"""Reading the manual's pages, and running their commands."""

import re
import shlex

from tests.support.command_line import run_main
from tests.support.paths import ROOT

DOCS_DIRECTORY = ROOT / "docs"


def read_page(name):
    return (DOCS_DIRECTORY / name).read_text("utf-8")


def list_code_blocks(*page_names):
    """Return the (language, code) of each fenced block of the pages, in order."""
    text = "".join(map(read_page, page_names))
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def run_command_line(command_line):
    """Run a line that starts with `cubeturn`, assert that it succeeds, and return its stdout."""
    result = run_main(*shlex.split(command_line)[1:])
    assert result.returncode == 0, f"{command_line}\n{result.stderr}"
    return result.stdout
