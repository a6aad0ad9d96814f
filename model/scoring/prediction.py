"""Computes a model's responses to a user's table of image paths."""

from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from ...core.columns import find_any_column
from ...core.errors import UserError
from ...core.files import parse_portable_path
from ...core.messages import format_command
from ...core.tables.readers import read_table
from ...core.task import Task
from ...stimuli.image_io import ImageReadError, load_opaque_image
from ..protocol import ImageModel, Observer
from .abstention import insert_declined_rows
from .interface import Layout, ScoringInput
from .output_validation import validate_responses
from .scorer import get_scorer

UNREADABLE_REASON = "a picture that cannot be read"


def predict_table(observer: Observer, tasks: Iterable[Task], table_path: Path, cache_path: Path | None) -> pd.DataFrame:
    """Return the table at `table_path`, as text, with the model's columns added. Its columns select one of `tasks`."""
    if not isinstance(observer.model, ImageModel):
        raise UserError(
            f"{observer.name} does not take images. Use it on a rendered bank: {format_command('score', 'STUDY')}"
        )
    table = read_table(table_path)
    task, source_names = _select_task(observer, tasks, list(table.columns), table_path)
    if table.empty:
        raise UserError(f"{table_path.name} has a header but no rows.")

    def score_paths(paths: pd.DataFrame) -> pd.DataFrame:
        responses = get_scorer(task).score(observer, ScoringInput(paths, cache_path))
        validate_responses(observer, task, responses)
        return responses

    paths = pd.DataFrame({name: _resolve_paths(table[source], table_path) for name, source in source_names.items()})
    responses = _score_readable_rows(score_paths, paths)
    new_names = {name: f"{name}_in_table" for name in responses if name in table}  # For example, human responses.
    if conflicts := set(new_names.values()) & set(table):
        raise UserError(
            f"{table_path.name} already has a model's responses and a column {min(conflicts)}. Use the original table."
        )
    return table.rename(columns=new_names).reset_index(drop=True).join(responses)


def _map_layouts(observer: Observer, tasks: Iterable[Task]) -> dict[Layout, Task | None]:
    """Map each layout of `tasks`, longest first, to the last task with it that `observer` supports, or to None.

    So the layout `image` selects the stability task for a stability model, and the rotation task otherwise.
    """
    tasks_by_layout: dict[Layout, Task | None] = {}
    for task in tasks:
        scorer = get_scorer(task)
        for layout in scorer.layouts:
            tasks_by_layout[layout] = task if scorer.is_supported(observer) else tasks_by_layout.get(layout)
    return dict(sorted(tasks_by_layout.items(), key=lambda item: -len(item[0])))


def _select_task(
    observer: Observer, tasks: Iterable[Task], header: list[str], table_path: Path
) -> tuple[Task, dict[str, str]]:
    """Return the task of the longest layout that `header` contains, and the header's name for each of its columns."""
    tasks_by_layout = _map_layouts(observer, tasks)
    source_names = {
        name: source_name
        for layout in tasks_by_layout
        for name in layout
        if (source_name := find_any_column([name, _get_exported_name(name)], header))
    }
    layout = next((layout for layout in tasks_by_layout if set(layout) <= source_names.keys()), ())
    task = tasks_by_layout.get(layout)
    if task is None:
        expected = "; or ".join(", ".join(names) for names, supported_task in tasks_by_layout.items() if supported_task)
        raise UserError(
            f"For {observer.name}, {table_path.name} needs the columns {expected}. It has: {', '.join(header)}"
        )
    return task, {name: source_names[name] for name in layout}


def _get_exported_name(name: str) -> str:
    """Return the name that `export-bank` writes for the image column `name`."""
    return "pair_image" if name == "image" else f"{name}_image"


def _score_readable_rows(score_paths: Callable[[pd.DataFrame], pd.DataFrame], paths: pd.DataFrame) -> pd.DataFrame:
    """Score `paths`, and decline the rows that have an unreadable image. Raise `ImageReadError` if all have one."""
    try:
        return score_paths(paths)
    except ImageReadError:
        unreadable = {path for path in set(paths.to_numpy().flat) if not _is_readable(path)}
        is_readable_row = [unreadable.isdisjoint(row) for row in paths.to_numpy()]
        if not any(is_readable_row):
            raise
    responses = score_paths(paths[is_readable_row].reset_index(drop=True))
    reasons = [None if is_readable else UNREADABLE_REASON for is_readable in is_readable_row]
    return insert_declined_rows(responses, reasons)


def _is_readable(path: Path) -> bool:
    try:
        load_opaque_image(path)
    except ImageReadError:
        return False
    return True


def _resolve_paths(cells: pd.Series, table_path: Path) -> list[Path]:
    """Resolve `cells` relative to the directory of `table_path`. Raise `UserError` for a missing file."""
    paths = [table_path.parent / parse_portable_path(cell) for cell in cells]
    for row_number, cell, path in zip(cells.index, cells, paths, strict=True):
        if not path.is_file():
            raise UserError(
                f"{table_path.name}, row {row_number}: there is no image {cell!r}. "
                "Write its path relative to the table's directory."
            )
    return paths
