"""The bundled tasks, and the loading of the custom tasks that a study file names."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from ..core.errors import UserError
from ..core.files import parse_portable_path
from ..core.source_hashes import hash_source_files
from ..core.task import Task
from ..core.trust import require_trust
from ..core.user_modules import list_imported_files, run_file
from ..participants.response_table import collect_columns
from . import action, parity, rotation, stability, towers

BUNDLED_TASKS = {task.name: task for task in (rotation.TASK, action.TASK, towers.TASK, stability.TASK, parity.TASK)}
DEFAULT_TASKS = (rotation.TASK.name, action.TASK.name, towers.TASK.name)  # For a study that names none.
ENTRY_POINT_GROUP = "cubeturn.tasks"


@dataclass(frozen=True)
class LoadedTask:
    task: Task
    code_hashes: dict[str, str] | None = None  # SHA-256 by source file; None for a bundled task


def load_tasks(entries: Iterable[str], study_directory: Path) -> list[LoadedTask]:
    """Return the task for each entry of a study's `tasks`. Only the files and packages in `entries` are run.

    Raises `UntrustedStudyError` instead of running code from `study_directory`, unless the user has trusted it.
    """
    loaded_tasks: list[LoadedTask] = []
    existing_tasks = dict(BUNDLED_TASKS)
    for entry in entries:
        if entry in BUNDLED_TASKS:
            loaded_tasks.append(LoadedTask(BUNDLED_TASKS[entry]))
            continue
        load_entry = _load_file if entry.endswith(".py") else _load_entry_point
        loaded = load_entry(entry, study_directory)
        _check_conflicts(entry, loaded.task, existing_tasks)
        existing_tasks[loaded.task.name] = loaded.task
        loaded_tasks.append(loaded)
    return loaded_tasks


def _check_conflicts(entry: str, task: Task, existing_tasks: dict[str, Task]) -> None:
    if task.name in existing_tasks:
        raise UserError(f"{entry} names its task {task.name!r}, and there is one already. Give it another name.")
    for name, column in collect_columns(existing_tasks.values()).items():
        if task.columns.get(name, column).dtype != column.dtype:
            raise UserError(f"{entry} has a column {name}, which is of type {column.dtype} elsewhere. Rename it.")


def _load_file(entry: str, study_directory: Path) -> LoadedTask:
    relative_path = parse_portable_path(entry)
    if relative_path.anchor or ".." in relative_path.parts:
        raise UserError(f"The task file {entry} must be inside the study directory. Copy it there.")
    require_trust(study_directory, entry)
    path = study_directory / relative_path
    task = _require_task(getattr(run_file(path), "TASK", None), f"{entry} must define TASK")
    path = path.resolve()
    return LoadedTask(task, hash_source_files([path, *list_imported_files()], path.parent))


def _load_entry_point(name: str, study_directory: Path) -> LoadedTask:
    from importlib.metadata import entry_points

    available = {entry_point.name: entry_point for entry_point in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in available:
        matches = get_close_matches(name.lower(), [*BUNDLED_TASKS, *available], n=1)
        choices = f"Choose from {', '.join([*BUNDLED_TASKS, *available])}, or name a .py file beside study.toml."
        raise UserError(f'There is no task "{name}". ' + (f'Did you mean "{matches[0]}"?' if matches else choices))
    entry_point = available[name]
    # The study directory is on sys.path if it is the working directory of an interactive interpreter.
    if entry_point.dist and Path(str(entry_point.dist.locate_file(""))).resolve() == study_directory.resolve():
        require_trust(study_directory, name)
    task = _require_task(entry_point.load(), f"The entry point {name} must lead to a Task")
    if task.name != name:
        raise UserError(f"The entry point {name} leads to a task named {task.name!r}. Give both one name.")
    return LoadedTask(task, _hash_installed_module(entry_point.module))


def _hash_installed_module(module_name: str) -> dict[str, str]:
    """Return the hashes of the imported module `module_name`, and of what it imports from its top-level package."""
    file = Path(str(sys.modules[module_name].__file__))
    package_depth = module_name.count(".") + (file.stem == "__init__")
    return hash_source_files([file], file.parents[package_depth], package=module_name.partition(".")[0])


def _require_task(value: object, requirement: str) -> Task:
    if not isinstance(value, Task):
        raise UserError(f"{requirement}, as in TASK = cubeturn.Task(...).")
    return value
