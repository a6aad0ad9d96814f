"""Loading a study: its directory, validated settings, tasks and schedule."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import UserError
from ...core.messages import join_words
from ...core.procedure import Procedure
from ...core.task import Task
from ...core.trust import UntrustedStudyError
from ...participants.design.schedule import RunKey, Schedule, ScheduledRun
from ...participants.response_table import Columns, collect_columns
from ...tasks.registry import BUNDLED_TASKS, DEFAULT_TASKS, load_tasks
from .config import FILE_NAME, StudyConfig, check_settings, get_study_directory, read_settings
from .schedule_builder import ScheduleBuilder

if TYPE_CHECKING:
    from ...experiments.session_config import SessionConfig
    from ...participants.metadata.dataset import Dataset
    from ...participants.store.scan import StoreSnapshot
    from ...stimuli.banks.bank import Bank


@dataclass(frozen=True)
class Study:
    directory: Path
    settings: StudyConfig
    tasks: dict[str, Task]  # those whose data it may store: all bundled tasks, and its custom tasks
    schedule: Schedule
    code_hashes: dict[str, dict[str, str]]  # of each custom task: SHA-256 by source file

    @property
    def columns(self) -> Columns:
        return collect_columns(self.tasks.values())

    def get_task(self, name: str) -> Task:
        if name not in self.tasks:
            raise UserError(f"There is no task {name!r}. Choose from: {', '.join(self.tasks)}")
        return self.tasks[name]

    def get_procedure(self, task: str) -> Procedure:
        return self.settings.get_procedure(self.get_task(task).name)

    def list_bank_runs(self, task: str | None = None) -> list[ScheduledRun]:
        """Return the first run of each bank of `task`, which may also be a bank's name; by default, of every bank."""
        run_by_bank = self.schedule.banks
        if task is None:
            return list(run_by_bank.values())
        if task in run_by_bank and task not in self.tasks:
            return [run_by_bank[task]]
        if runs := [run for run in run_by_bank.values() if run.key.task == task]:
            return runs
        return [ScheduledRun(RunKey(None, task, None), self.get_procedure(task), task)]  # an unscheduled task

    def open_bank(self, name: str) -> Bank:
        """Open the bank called `name`, or the only bank of the task called `name`."""
        from ...stimuli.banks.bank import Bank

        runs = self.list_bank_runs(name)
        run_by_bank = {run.bank: run for run in runs}
        run = runs[0] if len(runs) == 1 else run_by_bank.get(name)
        if run is None:
            raise UserError(f"{name} has several banks. Name one: {join_words(run_by_bank, 'or')}.")
        task = self.get_task(run.key.task)
        return Bank.open_current(self.directory, task, run.procedure.bank, self.settings.seed, run.bank)

    def build_dataset(self, store: StoreSnapshot) -> Dataset:
        from ...participants.metadata.dataset import build_dataset

        categorical_fields = [*self.settings.session.choices, *self.settings.design.stratify]
        return build_dataset(store, self.columns, self.schedule, categorical_fields)

    def scan_store(self, models: bool = False) -> StoreSnapshot:
        """Scan the stored runs, including those of models if `models` is True."""
        from ...participants.store.scan import recover_and_scan_store

        return recover_and_scan_store(self.directory, self.columns, models)

    def get_session_config(self) -> SessionConfig:
        from ...experiments.session_config import SessionConfig

        settings = self.settings
        return SessionConfig(
            self.directory,
            settings.seed,
            settings.screen,
            settings.session,
            settings.markers,
            self.tasks,
            self.schedule,
            self.code_hashes,
        )


def open_study(path: str | Path) -> Study:
    """Load the study whose directory or study file is `path`."""
    study_directory = get_study_directory(path)
    return make_study(study_directory, read_settings(study_directory), study_directory / FILE_NAME)


def list_task_entries(settings: dict[str, Any]) -> list[str]:
    """Return the distinct strings in `settings["tasks"]`. Validation reports any other value later."""
    entries = settings.get("tasks", DEFAULT_TASKS)
    if not isinstance(entries, list | tuple):
        return []
    return list(dict.fromkeys(entry for entry in entries if isinstance(entry, str)))


def make_study(study_directory: Path, settings: dict[str, Any], source: str | Path) -> Study:
    """Load the tasks of the nested `settings`, and validate them. `source` prefixes any error message."""
    try:
        loaded_tasks = load_tasks(list_task_entries(settings), study_directory)
    except UntrustedStudyError:
        raise
    except UserError as error:
        raise UserError(f"{source}: in tasks: {error}") from None
    listed_tasks = {loaded.task.name: loaded.task for loaded in loaded_tasks}
    tasks = _add_bundled_tasks(listed_tasks)
    config = check_settings(settings, tasks, source)
    for name, task in tasks.items():
        if task.adapt:
            tasks[name] = task.adapt(task, config.get_procedure(name))
    try:
        schedule = ScheduleBuilder(config, settings, tasks, list(listed_tasks)).build()
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    code_hashes = {loaded.task.name: loaded.code_hashes for loaded in loaded_tasks if loaded.code_hashes}
    study = Study(study_directory, config, tasks, schedule, code_hashes)
    if message := next(_find_cross_section_errors(study), None):
        raise UserError(f"{source}: {message}")
    return study


def _add_bundled_tasks(listed_tasks: dict[str, Task]) -> dict[str, Task]:
    """Return `listed_tasks` and the bundled tasks, in the order in which an import tries them."""
    if listed_tasks.keys().isdisjoint(BUNDLED_TASKS):
        return {**listed_tasks, **BUNDLED_TASKS}
    return {**BUNDLED_TASKS, **listed_tasks}


def _find_cross_section_errors(study: Study) -> Iterator[str]:
    """Yield a message for each error that involves several sections, or a section and its `Task`."""
    session = study.settings.session
    for run in study.schedule.runs:
        yield from _find_run_errors(run, study.get_task(run.key.task), session.continue_key)
    responses = set(session.get_keys())
    for task in study.tasks.values():
        responses.update(task.answers)
    for name in session.texts.button_labels.keys() - responses:
        yield f"session.texts.button_labels names {name}, which is not among: {', '.join(sorted(responses))}."
    for name in study.settings.exclusions.min_accuracy_by_task.keys() - study.tasks.keys():
        yield f"exclusions.min_accuracy_by_task names {name}, which is not among: {', '.join(study.tasks)}."


def _find_run_errors(run: ScheduledRun, task: Task, continue_key: str) -> Iterator[str]:
    key_by_response = run.procedure.get_keys()
    if run.procedure.variants:
        yield f"the variant {run.key.variant} of {task.name} cannot have variants of its own."
    if not set(task.answers) <= set(key_by_response):
        yield f"a variant, group or session cannot give {task.name} other responses, as they are analysed together."
        return
    if continue_key in key_by_response.values():
        yield (
            f'session.continue_key, "{continue_key}", is also a key of [{task.name}], so a late response would skip '
            "a page. Choose another."
        )
    if task.has_misleading_key_text(run.procedure):
        placeholders = join_words(f"{{{response}}}" for response in task.answers)
        yield (
            f"in [{task.name}], the keys are swapped for half of the participants, so instructions and reminder must "
            f"write them as {placeholders}. Or set counterbalance_keys = false."
        )
