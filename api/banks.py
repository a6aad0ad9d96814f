"""Building a study's banks, and exporting them to other programs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.gc_tuning import raise_gc_threshold
from ..core.messages import join_words

if TYPE_CHECKING:
    import pandas as pd

    from ..participants.design.schedule import ScheduledRun
    from ..participants.store.archive import StoredRuns
    from ..participants.store.sidecars import SessionSidecar
    from ..stimuli.banks.bank import Bank
    from .study.loader import Study


@dataclass(frozen=True)
class BuiltBank:
    """A bank, with the balance table, confounds and notes that describe its design."""

    bank: Bank
    contact_sheet: Path
    balance: pd.DataFrame
    confounds: list[str]
    notes: list[str]


@raise_gc_threshold()
def build(study: str | Path, task: str | None = None, set_aside: bool = False) -> list[BuiltBank]:
    """Build each task's bank and trial list. An intact, current bank is kept, as is any that responses refer to.

    Returns a record for each bank: `bank`, `contact_sheet`, `balance`, `confounds` and `notes`.

    Parameters
    ----------
    study
        The study directory.
    task
        Build only this task's banks.
    set_aside
        Move a bank that would change into `set-aside/`, with its responses, unless any are a participant's.
    """
    from ..participants.store.archive import archive_bank, list_runs_on_bank
    from ..stimuli.banks.build import BankInUseError
    from .study.loader import open_study

    loaded_study = open_study(study)
    store = loaded_study.scan_store(models=True)
    built_banks = []
    for task_name in dict.fromkeys(run.key.task for run in loaded_study.list_bank_runs(task)):
        stored_runs = list_runs_on_bank(store, task_name)
        scheduled_runs = loaded_study.list_bank_runs(task_name)
        requested_runs = [run for run in scheduled_runs if task in (None, task_name, run.bank)]
        try:
            banks = [_build_bank(loaded_study, run, stored_runs) for run in requested_runs]
        except BankInUseError:
            if not set_aside:
                raise
            archive_bank(loaded_study.directory, task_name, stored_runs)
            stored_runs = []
            banks = [_build_bank(loaded_study, run, stored_runs) for run in scheduled_runs]
        built_banks += [_describe_bank(loaded_study, bank, stored_runs) for bank in banks]
    return built_banks


def _build_bank(study: Study, run: ScheduledRun, stored_runs: StoredRuns) -> Bank:
    """Build the bank of `run`, unless that would replace one that any of `stored_runs` refers to."""
    from ..stimuli.banks.build import build_bank

    path_by_bank_hash = {
        str(sidecar.bank_hash): str(path)
        for path, sidecar in reversed(stored_runs)
        if (sidecar.bank or sidecar.task) == run.bank
    }
    task = study.get_task(run.key.task)
    bank = build_bank(study.directory, task, run.procedure.bank, study.settings.seed, path_by_bank_hash, run.bank)
    for scheduled_run in study.schedule.runs:
        if scheduled_run.bank == run.bank:
            bank.check_procedure(scheduled_run.procedure)
    return bank


def _describe_bank(study: Study, bank: Bank, stored_runs: StoredRuns) -> BuiltBank:
    from ..participants.store.sidecars import SessionSidecar
    from ..stimuli.banks.balance import find_confounds, tabulate_balance
    from ..stimuli.banks.writer import CONTACT_SHEET

    sidecars = [sidecar for _, sidecar in stored_runs if isinstance(sidecar, SessionSidecar)]
    notes = [
        *bank.manifest.notes,
        *_describe_forms(study, bank, sidecars),
        *dict.fromkeys(_describe_repeats(study, bank, sidecars)),
    ]
    return BuiltBank(bank, bank.directory / CONTACT_SHEET, tabulate_balance(bank), find_confounds(bank), notes)


def _describe_forms(study: Study, bank: Bank, sidecars: list[SessionSidecar]) -> Iterator[str]:
    from ..experiments.session.trial_plans import load_task_forms

    sessions = study.schedule.list_form_sessions(bank.task.name)
    if len(sessions) > 1:
        first_form = load_task_forms(study.get_session_config(), bank, sidecars).forms[bank.name][0]
        yield f"The sessions {join_words(sessions)} each draw on their own form of {len(first_form)} trials."


def _describe_repeats(study: Study, bank: Bank, sidecars: list[SessionSidecar]) -> Iterator[str]:
    """Yield notes on repeated items in the runs on `bank` of an example participant from each group."""
    from ..experiments.session.trial_plans import plan_trials
    from ..participants.registry import Participant
    from ..stimuli.banks.items import count_repeats

    plans = []
    for group, runs in study.schedule.runs_by_group.items():
        participant = Participant("", "human", False, [], False, group=group)
        for run in runs:
            if run.bank == bank.name:
                with suppress(UserError):  # A bank that cannot be run can still be scored. `check` reports the cause.
                    plans.append(plan_trials(study.get_session_config(), bank, participant, run, sidecars))
    for plan, repeats in zip(plans, count_repeats(bank, plans), strict=True):
        if repeats.max_presentation_count > 1:
            yield (
                f"Items repeat: in a sample run, {repeats.trial_count} test trials show {repeats.item_count} distinct "
                f"items, each up to {repeats.max_presentation_count} times."
            )
        if plan.feedback_withheld:
            yield (
                "Practice gets no feedback, because it must show items of the test. For feedback, add stimuli for "
                f"practice alone, lower test_trials, or set feedback_on_test_items = true under [{bank.task.name}]."
            )
        elif repeats.practised_trial_count:
            yield f"In a sample run, practice shows the items of {repeats.practised_trial_count} of the test trials."


def export_bank(study: str | Path, out: str | Path, task: str | None = None) -> list[Path]:
    """Write conditions files for PsychoPy Builder and Pavlovia, with images and meshes. Return the new directories.

    Parameters
    ----------
    study
        The study directory.
    out
        The directory in which a subdirectory is created for each bank.
    task
        Export only this task's bank.
    """
    from ..stimuli.banks.export import export_conditions, export_meshes
    from .study.loader import open_study

    loaded_study = open_study(study)
    runs = loaded_study.list_bank_runs(task)
    banks = [loaded_study.open_bank(run.bank) for run in runs]
    directories = [Path(out) / run.bank for run in runs]
    if existing_directory := next(filter(Path.exists, directories), None):
        raise UserError(f"{existing_directory} exists already. Remove it, or choose another directory.")
    for run, bank, directory in zip(runs, banks, directories, strict=True):
        export_conditions(bank, directory, run.procedure.get_keys())
        export_meshes(bank, directory / "meshes")
    return directories
