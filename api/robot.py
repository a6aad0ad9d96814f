"""The robot's session. It runs in a subprocess, because pyglet binds a process to the first display that it opens."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd

from ..core.errors import UserError
from ..experiments.session.robot_session import run_robot_session
from ..participants.ids import get_next_id
from ..participants.store.runs import read_responses
from .study.loader import open_study


def run_robot(study_directory: str | Path, trials: int = 4) -> pd.DataFrame:
    """Run a robot that responds at random to `trials` trials of each task in a real window, and return its rows."""
    study = open_study(study_directory)
    if trials < 1:
        raise UserError(f"trials must be at least 1, got {trials}.")
    robot_id = get_next_id(study.scan_store().ids, "robot-")
    command = [sys.executable, "-P", "-m", __name__, str(study.directory), robot_id, str(trials)]
    with _open_display() as environment:
        process = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if process.returncode:
        last_error_line = process.stderr.strip().rpartition("\n")[2]
        reason = last_error_line or f"exit status {process.returncode}"
        raise UserError(f"The robot's session failed: {reason}")
    robot_runs = [run for run in study.scan_store().runs if run.path.parent.name == robot_id]
    return read_responses(robot_runs, study.columns)


@contextmanager
def _open_display() -> Iterator[dict[str, str]]:
    """Yield the environment variables for a process that opens a window. On Linux without DISPLAY, start Xvfb."""
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        yield dict(os.environ)
        return
    if not shutil.which("Xvfb"):
        raise UserError("There is no display, and Xvfb is not installed. Run: sudo apt install xvfb")
    from pyvirtualdisplay.abstractdisplay import XStartError, XStartTimeoutError
    from pyvirtualdisplay.display import Display

    display = Display(size=(1280, 800), manage_global_env=False, extra_args=["-nolisten", "tcp"])
    with ExitStack() as stack:
        try:
            stack.enter_context(display)
        except (XStartError, XStartTimeoutError) as error:
            raise UserError(f"Xvfb did not start: {error!r}. Fix that, or run this at a desktop.") from None
        yield display.env()


def main() -> None:
    study_directory, robot_id, trial_count = sys.argv[1:]
    try:
        run_robot_session(open_study(study_directory).get_session_config(), robot_id, int(trial_count))
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
