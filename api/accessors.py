"""Read-only access to a study's tables and stimuli."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.messages import format_option

if TYPE_CHECKING:
    import pandas as pd
    from PIL.Image import Image
    from trimesh import Trimesh

    from ..stimuli.banks.bank import Bank


def responses(study: str | Path, keep_all: bool = False) -> pd.DataFrame:
    """Return every stored response, of participants and of models, under its stored id.

    The column `excluded` is empty for a trial that the report analyses. Unlike a report's `trials.csv`, the table
    includes pilot runs, and ids and run names that were taken from file names.

    Parameters
    ----------
    study
        The study directory.
    keep_all
        Disable every exclusion rule.

    Examples
    --------
    >>> cubeturn.responses("study").query("observer == 'human' and excluded == ''")
    """
    from ..analysis.cohorts import build_cohorts, build_trials_table
    from ..participants.exclusion_rules import KEEP_ALL
    from .study.loader import open_study

    loaded_study = open_study(study)
    store = loaded_study.scan_store(models=True).check_integrity()
    rules = KEEP_ALL if keep_all else loaded_study.settings.exclusions
    dataset = loaded_study.build_dataset(store)
    cohorts = build_cohorts(dataset.responses, loaded_study.tasks, rules, dataset.factors)
    return build_trials_table(dataset.responses, cohorts, loaded_study.tasks)


def trial_list(study: str | Path, task: str) -> pd.DataFrame:
    """Return a bank's pool, with one row per trial.

    Parameters
    ----------
    study
        The study directory.
    task
        The task's name, or the bank's name if the task has several banks.
    """
    from .study.loader import open_study

    return open_study(study).open_bank(task).trials


def picture(study: str | Path, task: str, trial: str, which: str | None = None) -> Image:
    """Return one of a trial's images, as a Pillow image.

    Parameters
    ----------
    study
        The study directory.
    task, trial
        The task, and a `trial_id` of its bank.
    which
        The image's column, such as "sample" or "right". By default, the trial's first.

    Examples
    --------
    >>> cubeturn.picture("study", "rotation", "t0001", "right")
    """
    bank, image_name = _find_image(study, task, trial, which)
    return bank.load_image(image_name)


def mesh(study: str | Path, task: str, trial: str, which: str | None = None) -> Trimesh:
    """Return the object in one of a trial's images, as a trimesh: upright, with y up and a cube's side as the unit.

    Parameters
    ----------
    study
        The study directory.
    task, trial
        The task, and a `trial_id` of its bank.
    which
        The image's column, such as "sample" or "right". By default, the trial's first.
    """
    bank, image_name = _find_image(study, task, trial, which)
    named_factory = bank.get_mesh_factory(image_name)
    if not named_factory:
        raise UserError(f"The {task} bank has only images, and no geometry from which to build a mesh.")
    _, create_mesh = named_factory
    object_mesh: Trimesh = create_mesh()
    return object_mesh


def _find_image(study: str | Path, task: str, trial_id: str, column: str | None) -> tuple[Bank, str]:
    """Return the bank, and the name of the trial's image in `column` (by default, its first image)."""
    from .study.loader import open_study

    bank = open_study(study).open_bank(task)
    image_names = bank.get_trial_images(trial_id)
    if column not in (None, *image_names):
        raise UserError(f"{format_option('which')} must be one of {', '.join(image_names)}, got {column!r}.")
    return bank, image_names[column or next(iter(image_names))]
