"""Atomic creation of a bank, which never replaces one that stored responses refer to."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...core.errors import UserError
from ...core.messages import format_option
from ...core.procedure import Design
from ...core.task import Task
from ...core.transaction import acquire_lock, open_transaction
from .bank import Bank
from .manifest import read_manifest
from .plan import BankPlan
from .repair import restore_bank
from .writer import write_bank


class BankInUseError(UserError):
    """The bank would change, and responses refer to it."""


def build_bank(
    study: Path, task: Task, design: Design, seed: int, in_use: Mapping[str, str] | None = None, name: str = ""
) -> Bank:
    """Write `banks/NAME` and `trials/NAME.csv` under `study`, unless they are already intact and up to date.

    `in_use` maps the hash of each bank that must not be replaced to what refers to it. The `name` is the task's
    unless one is given. It does not enter the seed, so designs that differ only in appearance get the same items.
    """
    name = name or task.name
    banks_directory = study / "banks"
    busy_message = f"Another process is building the {name} bank. Wait for it to end."
    with (
        acquire_lock(banks_directory / f".{name}.lock", busy_message),
        open_transaction(study, f"banks/.{name}.draft") as transaction,
    ):
        if _is_deterministic(task, design) and (bank := restore_bank(study, task, design, seed, name)):
            return bank
        plan = _validate_plan(_plan_bank(study, task, design, seed), task)
        draft = transaction.create_draft_directory()
        manifest = write_bank(plan, task, draft, design, seed)
        _check_not_in_use(study, name, manifest.hash, in_use or {})
        trial_list_path = study / "trials" / f"{name}.csv"
        trial_list = plan.encode_trial_list()
        if not trial_list_path.exists() or trial_list_path.read_bytes() != trial_list:
            transaction.write(trial_list_path, trial_list)
        transaction.move(draft, banks_directory / name)
    return Bank.open(study, task, name)


def _is_deterministic(task: Task, design: Design) -> bool:
    """Return True if `design` and the seed determine the bank, so that a stored one need not be planned again."""
    if design.has_custom_images and task.own_pictures:
        return False
    family = task.get_family(dict(design))
    # A custom task has no named family, and its code may have changed.
    return bool(family.name) and not family.reads_files


def _plan_bank(study: Path, task: Task, design: Design, seed: int) -> object:
    """Return the result of the applicable planner, which may be custom code."""
    family = task.get_family(dict(design))
    rng = np.random.default_rng([seed, *task.name.encode()])
    if design.has_custom_images and task.own_pictures:
        return task.own_pictures(task, design, study)
    if family.shapes and task.plan_shapes:
        return task.plan_shapes(design, rng, family.shapes(design, study, rng))
    return task.plan(design, rng)


def _validate_plan(plan: object, task: Task) -> BankPlan:
    """Return `plan`. Raise `UserError` if it is invalid for `task`, so that the error surfaces before a session."""
    subject = f"The plan of the task {task.name}"
    if not isinstance(plan, BankPlan) or all(trial["practice"] for trial in plan.trials):
        raise UserError(f"{subject} has no test trials. It must return a BankPlan that has some.")
    for trial in plan.trials:
        image_names = [trial[column] for column in task.pictures if column in trial]
        if trial["answer"] not in task.answers:
            raise UserError(f"{subject} has the answer {trial['answer']!r}, which is not among {task.answers}.")
        if not image_names or not all(isinstance(name, str) and name in plan.makers for name in image_names):
            raise UserError(f"{subject} has a trial whose {task.pictures} are not names from add_picture.")
    known_columns = {"trial_id", "practice", "answer", *task.pictures, *task.columns, *task.unstored, *plan.extras}
    if unknown_columns := sorted({name for trial in plan.trials for name in trial} - known_columns):
        raise UserError(f"{subject} has the column {unknown_columns[0]!r}. Describe it among the task's columns.")
    return plan


def _check_not_in_use(study: Path, name: str, new_hash: str, in_use: Mapping[str, str]) -> None:
    """Raise `BankInUseError` if the stored bank `name` is in `in_use` and its hash differs from `new_hash`."""
    old_hash: str | None
    try:
        old_hash = read_manifest(study, name).hash
    except UserError:  # Without its manifest, the bank may be any of those in use.
        old_hash = new_hash if new_hash in in_use else next(iter(in_use), None)
    if old_hash and old_hash != new_hash and old_hash in in_use:
        raise BankInUseError(
            f"The {name} bank would change, but the responses in {in_use[old_hash]} refer to it as it is. "
            f"Undo the change to seed, its settings or your files, copy back what the bank has lost, or start a new "
            f"study. If only pilots and models have responded, build with {format_option('set_aside', True)}."
        )
