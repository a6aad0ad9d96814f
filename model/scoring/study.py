"""Scores a model on a study, and stores its responses and simulated observers as response tables."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import chain, count
from pathlib import Path

import pandas as pd

from ...core.errors import UserError
from ...core.files import hash_record, make_slug
from ...core.messages import join_words
from ...core.task import Task
from ...core.transaction import lock_study, open_transaction
from ...participants.design.schedule import ScheduledRun
from ...participants.response_table import Columns, get_decline_reasons
from ...participants.store.runs import Run, encode_table, read_responses, remove_run, store_run
from ...participants.store.scan import StoreSnapshot, recover_and_scan_store
from ...participants.store.sidecars import ImportSidecar, ModelSidecar
from ...stimuli.banks.bank import Bank
from ..protocol import Observer
from ..simulation.observers import RtStatistics, Simulation
from .bank_scoring import score_bank, simulate_observers
from .scorer import get_scorer

REPLAY_SUFFIX = " (replay)"


@dataclass(frozen=True)
class ScoredRun:
    """A table to store. Until it is stored, `sidecar.source` holds only the suffix of the model's name."""

    table: pd.DataFrame
    sidecar: ModelSidecar


def score_study(
    study_directory: Path,
    observer: Observer,
    task_runs: Sequence[tuple[Task, ScheduledRun]],
    columns: Columns,
    observer_count: int,
    seed: int,
) -> tuple[pd.DataFrame, list[str]]:
    """Score `observer` on the bank of each of `task_runs`, and simulate `observer_count` observers on each.

    Return the stored rows and notes. All tables are stored in one transaction.
    """
    supported = _select_supported(observer, task_runs)
    banks, skip_notes = _open_banks(study_directory, observer, supported, seed)
    store = recover_and_scan_store(study_directory, columns)
    tasks = list({task.name: task for task, _ in supported}.values())
    runs = list(_replay_imports(store, observer, tasks, columns))
    notes: list[str] = []
    for bank, scheduled_run in banks:
        model_run = _score_model(study_directory, observer, bank, skip_notes)
        if model_run is None:
            continue
        bank_runs = [model_run]
        if observer_count and (simulation := _select_simulation(bank.task, model_run.table, store, columns, notes)):
            trial_count = scheduled_run.procedure.test_trials
            bank_runs.append(_simulate_run(model_run, bank, simulation, observer_count, trial_count, seed))
        if sum(task == bank.task for task, _ in supported) > 1:
            variant = scheduled_run.bank_label or scheduled_run.key.variant or "usual"
            bank_runs = [replace(run, table=run.table.assign(variant=variant)) for run in bank_runs]
        runs += bank_runs
    if not runs:
        raise UserError(skip_notes[0])
    stored_rows = _store_runs(study_directory, observer, runs, columns, notes)
    return stored_rows, notes + skip_notes


def _select_supported(
    observer: Observer, task_runs: Sequence[tuple[Task, ScheduledRun]]
) -> list[tuple[Task, ScheduledRun]]:
    """Return the `task_runs` whose task `observer` supports. Raise `UserError` if there are none."""
    supported = [(task, scheduled_run) for task, scheduled_run in task_runs if get_scorer(task).is_supported(observer)]
    if not supported:
        task_names = join_words(dict.fromkeys(task.name for task, _ in task_runs), "or")
        hint = f"It is made for {observer.family}." if observer.family else "See the manual for what each task needs."
        raise UserError(f"{observer.name} does not support the task {task_names}. {hint}")
    return supported


def _open_banks(
    study_directory: Path, observer: Observer, task_runs: list[tuple[Task, ScheduledRun]], seed: int
) -> tuple[list[tuple[Bank, ScheduledRun]], list[str]]:
    """Return the banks of `task_runs`, and a note for each that is not built or has an unsupported family."""
    banks = []
    skip_notes = []
    for task, scheduled_run in task_runs:
        family = task.get_family(dict(scheduled_run.procedure.bank))
        if not observer.can_process(family):
            skip_notes.append(
                f"{observer.name} is made for {observer.family}, and the {scheduled_run.bank} bank has {family.name}."
            )
            continue
        try:
            bank = Bank.open_current(study_directory, task, scheduled_run.procedure.bank, seed, scheduled_run.bank)
            banks.append((bank, scheduled_run))
        except UserError as error:
            if (study_directory / "banks" / scheduled_run.bank).exists():
                raise
            skip_notes.append(str(error))
    return banks, skip_notes


def _score_model(study_directory: Path, observer: Observer, bank: Bank, skip_notes: list[str]) -> ScoredRun | None:
    """Return the model's run on `bank`, or None if it has no responses. Appends to `skip_notes` what it skipped."""
    scorer = get_scorer(bank.task)
    if missing := [name for name in scorer.required_images if name not in bank.image_columns]:
        skip_notes.append(f"A model needs the image column {missing[0]}. Add it to the {bank.name} bank's trials.")
        return None
    table = score_bank(observer, bank, study_directory / "cache" / "features.sqlite")
    reasons = get_decline_reasons(table).dropna()
    is_fully_declined = len(reasons) == len(table)
    if len(reasons):
        amount = "all" if is_fully_declined else f"{len(reasons):,} of the {len(table):,}"
        skip_notes.append(
            f"{observer.name} declined {amount} trials of the {bank.name} bank: {join_words(reasons.unique(), 'or')}."
        )
    if is_fully_declined:
        return None
    sidecar = ModelSidecar(
        task=bank.task.name,
        observer="model",
        source="",
        method=f"{observer.method} {scorer.describe_method(observer)}".strip(),
        bank=bank.name,
        bank_hash=bank.hash,
        design=bank.manifest.design,
        answers_hash=hash_record(table.to_csv()),
    )
    return ScoredRun(table, sidecar)


def _select_simulation(
    task: Task, model_trials: pd.DataFrame, store: StoreSnapshot, columns: Columns, notes: list[str]
) -> Simulation | None:
    """Return the simulation of `task`, fitted to the participants in `store` if possible.

    If there is none for `model_trials`, append the reason to `notes` and return None.
    """
    simulation = get_scorer(task).simulation
    if simulation is None:
        notes.append(f"No {task.name} observers were simulated: that task has no model of RT.")
        return None
    if missing := [name for name in simulation.input_columns if name not in model_trials]:
        notes.append(f"No {task.name} observers were simulated: their RT needs the model's {join_words(missing)}.")
        return None
    if simulation.fit is None:
        return simulation
    stored_runs = [run for run in store.runs if run.sidecar.task == task.name]
    statistics = RtStatistics.from_trials(read_responses(stored_runs, columns))
    return simulation.fit(statistics) if statistics else simulation


def _simulate_run(
    model_run: ScoredRun, bank: Bank, simulation: Simulation, observer_count: int, trial_count: int, seed: int
) -> ScoredRun:
    """Simulate observers from the trials of `model_run` that were not declined."""
    model_trials = model_run.table[get_decline_reasons(model_run.table).isna()].reset_index(drop=True)
    name_suffix = bank.name.removeprefix(bank.task.name)
    table = simulate_observers(model_trials, bank.task, simulation, observer_count, trial_count, seed, name_suffix)
    method = f"{model_run.sidecar.method} {simulation.method}"
    return ScoredRun(table, replace(model_run.sidecar, observer="simulated", seed=seed, method=method))


def _replay_imports(
    store: StoreSnapshot, observer: Observer, tasks: list[Task], columns: Columns
) -> Iterator[ScoredRun]:
    """Yield the model's responses to the imported trials in `store`, for each of `tasks` that can render them."""
    imports = store.select_runs(ImportSidecar)
    for task in tasks:
        runs = [run for run in imports if run.sidecar.task == task.name]
        scorer = get_scorer(task)
        if not runs or scorer.replay is None:
            continue
        table, replay_method = scorer.replay(observer, read_responses(runs, columns))
        method = " ".join(filter(None, [observer.method, scorer.describe_method(observer), replay_method]))
        if get_decline_reasons(table).isna().any():
            yield ScoredRun(table, ModelSidecar(task=task.name, observer="model", source=REPLAY_SUFFIX, method=method))


def _store_runs(
    study_directory: Path, observer: Observer, runs: list[ScoredRun], columns: Columns, notes: list[str]
) -> pd.DataFrame:
    """Store `runs`, replacing outdated runs of the same model, and return their rows. Appends to `notes`."""
    origin = hash_record(_get_relative_path(observer.file, study_directory))[:12] if observer.file else None
    versions = {package: version(package) for package in ("cubeturn", "torch", "numpy")}
    response_hashes = {run.sidecar.answers_hash for run in runs} - {None}
    tables = []
    with lock_study(study_directory), open_transaction(study_directory) as transaction:
        stored_runs = recover_and_scan_store(study_directory, columns, include_models=True).select_runs(ModelSidecar)
        name = _find_available_name(observer, origin, response_hashes, stored_runs)
        if name != observer.name:
            notes.append(f"Another model is stored as {observer.name}, so this one is stored as {name}.")
        for run in runs:
            sidecar = replace(run.sidecar, source=name + run.sidecar.source, origin=origin, versions=versions)
            # This also removes observers that were simulated from earlier responses, as before retraining.
            outdated_runs = [stored for stored in stored_runs if _is_outdated(stored.sidecar, sidecar)]
            for outdated in outdated_runs:
                remove_run(transaction, outdated)
            if outdated_runs and sidecar.observer == "model":
                notes.append(
                    f"The stored {sidecar.relative_path.stem} rows of {name} had other responses, and were replaced."
                )
            table = _add_run_columns(run.table, sidecar, columns)
            store_run(transaction, study_directory, encode_table(table), sidecar)
            tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _get_relative_path(file: Path, study_directory: Path) -> str:
    """Return `file` relative to `study_directory` if they share a drive, so that moving both leaves it unchanged."""
    directory = study_directory.resolve()
    return Path(os.path.relpath(file, directory) if file.anchor == directory.anchor else file).as_posix()


def _find_available_name(
    observer: Observer, origin: str | None, response_hashes: set[str | None], stored_runs: list[Run[ModelSidecar]]
) -> str:
    """Return the name of `observer`, or a longer one if another model in `stored_runs` uses that directory."""
    stored = [(run.sidecar.source.removesuffix(REPLAY_SUFFIX), run.sidecar) for run in stored_runs]

    def is_available(name: str) -> bool:
        is_directory_used = any(make_slug(stored_name).lower() == make_slug(name).lower() for stored_name, _ in stored)
        return not is_directory_used or any(
            stored_name == name and (sidecar.origin == origin or sidecar.answers_hash in response_hashes)
            for stored_name, sidecar in stored
        )

    qualified_names = [f"{observer.file.parent.name}/{observer.name}"] if observer.file else []
    numbered_names = (f"{observer.name} {number}" for number in count(2))
    return next(filter(is_available, chain([observer.name], qualified_names, numbered_names)))


def _is_outdated(old: ModelSidecar, new: ModelSidecar) -> bool:
    is_same_table = (old.bank or old.task, old.source) == (new.bank or new.task, new.source)
    return is_same_table and old.answers_hash != new.answers_hash


def _add_run_columns(table: pd.DataFrame, sidecar: ModelSidecar, columns: Columns) -> pd.DataFrame:
    """Add the columns that identify the run of `sidecar`, and order `table` by `columns`."""
    rows = table.assign(
        participant=table.get("participant", sidecar.source),
        observer=sidecar.observer,
        source=sidecar.source,
        task=sidecar.task,
        run=sidecar.relative_path.stem,
        bank=sidecar.bank_hash and sidecar.bank_hash[:12],
        pilot=False,
        practice=False,
        rt=table.get("rt", float("nan")),
    )
    standard_names = [name for name in columns if name in rows]
    extra_names = [name for name in rows if name not in columns]
    return rows[standard_names + extra_names]
