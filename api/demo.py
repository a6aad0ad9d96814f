"""The unattended demo: build, a robot's session, scoring and the report."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count
from pathlib import Path

from ..core.errors import UserError
from ..experiments.psychopy_install import INSTALL_COMMAND, is_psychopy_installed
from . import analysis, banks, models, sessions

TASKS = ("rotation", "rotation-action", "towers", "stability")
# Each model, with the one task that it is restricted to, if any. `pixels` shows the effect of image similarity alone.
MODELS = {"rotation": None, "towers": None, "pixels": "towers"}
SIMULATED_OBSERVER_COUNT = 20
ROBOT_TRIAL_COUNT = 4  # per task


def demo(folder: str | Path | None = None, announce: Callable[[str], object] = lambda step: None) -> Path:
    """Create a study, run a robot and the bundled models on it, and return the report's path.

    Parameters
    ----------
    folder
        A new or empty directory. By default, `cubeturn-demo`.
    announce
        Called with a description of each step as it starts.
    """
    from .. import model as _  # noqa: F401 (Without torch, this raises before anything is created.)
    from .robot import run_robot

    study = Path(folder) if folder else _find_unused_path("cubeturn-demo")
    if study.exists() and (study.is_file() or any(study.iterdir())):
        raise UserError(f"{study} is not empty. Pass a new or empty directory for the demo.")
    announce(f"Creating a study in {study}, and rendering its banks")
    sessions.init(study, tasks=TASKS)
    banks.build(study)
    with ThreadPoolExecutor() as executor:  # The robot mostly waits, so the models run concurrently.
        robot = None
        if is_psychopy_installed():
            announce(f"A robot responds to {ROBOT_TRIAL_COUNT} trials of each task in a PsychoPy window")
            robot = executor.submit(run_robot, study, ROBOT_TRIAL_COUNT)
        else:
            announce(f"Skipping the robot's session, because PsychoPy is not installed (to add it: {INSTALL_COMMAND})")
        for model, task in MODELS.items():
            announce(f"Scoring the {model} model, and simulating {SIMULATED_OBSERVER_COUNT} observers from it")
            models.score(study, model, simulate=SIMULATED_OBSERVER_COUNT, task=task)
        if robot:
            robot.result()
    announce("Writing the report")
    return analysis.report(study).path


def _find_unused_path(stem: str) -> Path:
    """Return the first of `stem`, `stem-2`, `stem-3` and so on that does not exist."""
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(path for path in map(Path, names) if not path.exists())
