"""Checks that an imported table has the columns that its task and the user's options require."""

from collections.abc import Collection
from copy import replace
from pathlib import PurePath

from ....core.columns import NO_COLUMN, find_column
from ....core.errors import UserError
from ....core.messages import format_option, join_truncated, join_words
from .column_mapping import ColumnMapping, list_required_columns
from .diagnostics import Diagnostics
from .mapped_table import MappedTable
from .suggestions import has_rt_candidate, suggest_column

MAX_LISTED_COLUMNS = 60


class NoResponsesError(UserError):
    """A file has no response columns: the run ended during its instructions, or the file does not hold trials."""


def check_required_columns(table: MappedTable, requested: ColumnMapping, diagnostics: Diagnostics) -> MappedTable:
    """Record one error that names all missing columns. Raises `NoResponsesError` if `table` also has no responses.

    Returns `table` with each certain suggestion mapped, so that parsing can continue and report any other errors.
    """
    unresolved_sources = _find_unresolved_sources(table, requested)
    has_responses = any(map(table.has_column, ("rt", "correct", "response"))) or has_rt_candidate(table)
    descriptions = []
    options = []
    for name in dict.fromkeys([*_list_required_names(table), *unresolved_sources]):
        if name not in unresolved_sources and (table.has_column(name) or _is_optional(table, name)):
            continue
        suggestion = suggest_column(table, name, unresolved_sources.get(name, ""))
        descriptions.append(repr(unresolved_sources[name]) if name in unresolved_sources else f"for {name}")
        options.append(format_option("factors", {name: "NAME"}) if name in requested.factors else suggestion.option)
        if suggestion.source_name:
            table = table.replace_columns(table.mapping.columns | {name: suggestion.source_name})
    filter_columns = [row_filter.column for row_filter in table.mapping.row_filters]
    if missing_filter_columns := [name for name in filter_columns if not find_column(name, table.header)]:
        descriptions += map(repr, missing_filter_columns)
        options.append(format_option("where", ["NAME=VALUE"]))
        table = replace(table, mapping=replace(table.mapping, where={}))
    if descriptions:
        message = _describe_missing_columns(table, requested, descriptions, options)
        if not has_responses:
            raise NoResponsesError(f"{message}.")
        diagnostics.errors.append(message)
    return table


def _find_unresolved_sources(table: MappedTable, requested: ColumnMapping) -> dict[str, str]:
    """Return the `requested` sources that `table` lacks. Raises `UserError` for a column of another task."""
    unresolved_sources = {
        name: source_name
        for name, source_name in requested.sources.items()
        if source_name != NO_COLUMN and not table.is_resolved(name)
    }
    for name, source_name in unresolved_sources.items():
        if find_column(source_name, table.header):
            raise UserError(
                f"The task {table.task.name} has no column {name}. Omit it, or pass another {format_option('task')}."
            )
    return unresolved_sources


def _list_required_names(table: MappedTable) -> list[str]:
    names = [*list_required_columns(table.task), "participant", "rt", "correct"]
    if table.has_column("answer") and table.task.answer_column in names:
        names.remove(table.task.answer_column)
    return names


def _is_optional(table: MappedTable, name: str) -> bool:
    """Return True if the column `name` can be derived, or may be declared as not recorded and was."""
    if name == "correct":
        has_answers = table.has_column("answer") or table.has_column(table.task.answer_column)
        return has_answers and table.has_column("response")
    return name in ("rt", *table.task.columns) and table.is_resolved(name)


def _describe_missing_columns(
    table: MappedTable, requested: ColumnMapping, descriptions: list[str], options: list[str]
) -> str:
    """Return the error for the missing columns in `descriptions`, with the `options` that supply them."""
    file_name = PurePath(table.cells.index[0][0]).name
    sentences = [f"{file_name} has no column {join_words(descriptions, 'or')}", f"Add {' '.join(options)}"]
    if not requested.task and not any(map(table.has_column, list_required_columns(table.task))):
        sentences.append(f"That is for the task {table.task.name}; for another, pass {format_option('task', 'TASK')}")
    column_names = join_truncated((name[:40] for name in table.header), MAX_LISTED_COLUMNS)
    return ". ".join([*sentences, f"Its columns: {column_names}"])


def check_duplicate_columns(table: MappedTable, requested: ColumnMapping, diagnostics: Diagnostics) -> None:
    """Record an error for each automatically matched column that the header has twice, with different cells."""
    for name, source_name in table.mapping.columns.items():
        duplicate_name = f"{source_name} (2)"
        if name in requested.columns or duplicate_name not in table.cells:
            continue
        if not table.cells[duplicate_name].equals(table.cells[source_name]):
            diagnostics.errors.append(
                f"Two columns are named {source_name!r}. Choose with {format_option('columns', {name: 'NAME'})}, "
                f"where NAME is {source_name!r} or {duplicate_name!r}"
            )


def check_single_task(table: MappedTable, task_names: Collection[str], diagnostics: Diagnostics) -> None:
    """Record an error for each unused column that holds several of `task_names`."""
    for source_name in table.list_unused_columns():
        if table.cells[source_name].drop_duplicates().str.lower().isin(task_names).sum() > 1:
            diagnostics.errors.append(
                f"{source_name!r} names several tasks. Import one at a time, with "
                f"{format_option('where', [f'{source_name}=TASK'])} {format_option('task', 'TASK')}"
            )
