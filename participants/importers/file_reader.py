"""Reading of import files into trials. Files that share a header are parsed together."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ...core.columns import NO_COLUMN
from ...core.errors import UserError
from ...core.messages import format_option, join_words
from ...core.progress import track_progress
from ...core.tables.limits import check_cell_count, check_row_count
from ...core.tables.readers import read_parsed_table
from ...core.task import Task
from ...stimuli.banks.bank import Bank
from ..metadata.column_types import identifies_participants
from . import items, khazoum, native_format, wide_format
from .parsing.column_checks import NoResponsesError
from .parsing.column_mapping import ColumnMapping, has_source
from .parsing.diagnostics import Diagnostics, SkippedRows
from .parsing.fixed_format import FixedFormat, parse_fixed_format
from .parsing.generic_format import parse_trials
from .parsing.mapped_table import MappedTable, ParsedTrials

# An import above either threshold shows a progress bar.
PROGRESS_MIN_FILE_COUNT = 200
PROGRESS_MIN_BYTES = 5_000_000
FIXED_FORMATS = (khazoum.FORMAT, native_format.FORMAT)
AMBIGUOUS_SUFFIXES = (".json", ".mat")  # In a data directory, these may hold settings instead of trials.
MAX_REPORTED_ERRORS = 3
RESHAPING_OPTIONS = ("where", "patterns", "wide", "items")


@dataclass(frozen=True)
class ImportOptions:
    """The validated options of `import_data`."""

    mapping: ColumnMapping
    constants: dict[str, str]
    prefix: str = ""
    replace: bool = False
    add: bool = False
    wide: str = ""  # the pattern of the participant columns, in a table with a row for each item
    items: Path | None = None
    bank: Bank | None = None  # whose items the trials showed


@dataclass(frozen=True)
class FileReadInfo:
    """How one file was read."""

    mapping: ColumnMapping | None  # None for a fixed format
    factors: list[str]
    unused_factors: list[str]
    is_reusable: bool = True  # `mapping` is all that is needed to read such a file, so it can be saved for reuse.


@dataclass
class ReadResult:
    """The trials of an import, indexed by (file, row), with the skipped rows and the notes for the user."""

    tables: list[pd.DataFrame] = field(default_factory=list)
    file_infos: dict[str, FileReadInfo] = field(default_factory=dict)  # by file
    skipped: list[SkippedRows] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_files(
    files: list[Path],
    explicit_files: Collection[Path],
    options: ImportOptions,
    saved_mappings: list[ColumnMapping],
    tasks: Mapping[str, Task],
) -> ReadResult:
    """Return the trials in `files`. Raises `UserError` if any file is invalid, or if none has trials.

    `explicit_files` are those that the user named individually, not through a directory or a wildcard.
    """
    result = ReadResult()
    no_response_errors = []
    error_messages = []
    for tables in _group_by_header(files, explicit_files, bool(options.wide), result).values():
        try:
            _add_trials(tables, options, saved_mappings, tasks, result)
        except NoResponsesError as error:
            no_response_errors.append(error)
            result.skipped += [(file, "no column of responses", []) for file in tables]
        except UserError as error:
            error_messages.append(str(error))
    if error_messages:
        raise UserError(_join_errors(error_messages))
    if result.tables:
        return result
    if no_response_errors:
        raise no_response_errors[0]
    reasons = "; ".join(f"{Path(file).name}: {reason}" for file, reason, _ in result.skipped[-MAX_REPORTED_ERRORS:])
    raise UserError(f"There are no trials to import ({reasons}).")


def _join_errors(messages: list[str]) -> str:
    """Join the first of `messages`, which are complete sentences about one header each, and count the others."""
    sentences = messages[:MAX_REPORTED_ERRORS]
    if omitted_count := len(messages) - len(sentences):
        sentences.append(f"{omitted_count} more kinds of file have errors too.")
    return " ".join(sentences)


def _group_by_header(
    files: list[Path], explicit_files: Collection[Path], is_wide: bool, result: ReadResult
) -> dict[tuple[str, ...], dict[str, pd.DataFrame]]:
    """Return the nonempty tables of `files` by header and by path. Skipped rows and files are added to `result`."""
    groups: dict[tuple[str, ...], dict[str, pd.DataFrame]] = defaultdict(dict)
    row_count = 0
    cell_count = 0
    is_slow = len(files) > PROGRESS_MIN_FILE_COUNT or sum(path.stat().st_size for path in files) > PROGRESS_MIN_BYTES
    for path in track_progress(files, "Reading files") if is_slow else files:
        try:
            parsed = read_parsed_table(path)
        except UserError as error:
            if path in explicit_files or path.suffix.lower() not in AMBIGUOUS_SUFFIXES:
                raise
            result.skipped.append((str(path), str(error).replace(path.name, "it").rstrip("."), []))
            continue
        row_count += len(parsed.table)
        cell_count += parsed.table.size
        check_row_count("This import", row_count)
        check_cell_count("This import", cell_count)
        result.skipped += [(str(path), reason, numbers) for reason, numbers in parsed.skipped.items()]
        result.notes += parsed.describe_unread(path.name)
        table = parsed.table
        if is_wide and len(table):
            table = wide_format.restore_participant_header(table)
        if len(table):
            groups[tuple(table.columns)][str(path)] = table
        else:
            result.skipped.append((str(path), "a header and no trials" if parsed.table.shape[1] else "empty", []))
    return groups


def _add_trials(
    tables: dict[str, pd.DataFrame],
    options: ImportOptions,
    saved_mappings: list[ColumnMapping],
    tasks: Mapping[str, Task],
    result: ReadResult,
) -> None:
    """Parse `tables`, which are keyed by path and share a header, and add their trials to `result`."""
    cells = pd.concat(tables, names=["file", "row"])
    diagnostics = Diagnostics()
    fixed_format = next((candidate for candidate in FIXED_FORMATS if candidate.header <= set(cells.columns)), None)
    if fixed_format:
        _check_fixed_format_options(fixed_format, options)
        parsed = parse_fixed_format(fixed_format, cells, options.mapping, options.constants, tasks, diagnostics)
    else:
        parsed = _parse_generic_format(cells, options, saved_mappings, tasks, diagnostics)
    mapping = parsed.table.mapping
    trials = parsed.trials
    _check_not_identifying(mapping, trials)
    if len(trials):
        result.tables.append(items.link_to_bank(trials, options.bank, diagnostics.notes) if options.bank else trials)
    file_info = FileReadInfo(
        None if fixed_format else mapping,
        list(mapping.factors),
        parsed.unused_factors,
        not (options.wide or options.items or options.bank),
    )
    result.file_infos |= dict.fromkeys(tables, file_info)
    result.skipped += diagnostics.skipped
    result.notes += diagnostics.notes


def _check_not_identifying(mapping: ColumnMapping, trials: pd.DataFrame) -> None:
    """Raise `UserError` if a factor or the group of `trials` is identifying, under its stored or its source name."""
    for name in ("group", *mapping.factors):
        source = mapping.sources.get(name, name)
        if name in trials and any(identifies_participants(title, trials[name], trials) for title in {name, source}):
            option = format_option("columns" if name == "group" else "factors", {name: NO_COLUMN})
            raise UserError(
                f"The column {source!r} could identify participants, by its name or its values, so it is never stored. "
                f"Omit it with {option}, or recode it, as an age for a date of birth."
            )


def _check_fixed_format_options(fixed_format: FixedFormat, options: ImportOptions) -> None:
    """Raise `UserError` if `options` would filter, reshape or overwrite the data of a file in `fixed_format`."""
    mapping = options.mapping
    has_data_constants = options.constants.keys() - {"session", "group", *mapping.factors}
    if mapping.where or mapping.patterns or options.wide or options.items or has_data_constants:
        raise UserError(
            f"This is {fixed_format.description}, which is read as it is. "
            f"Omit {join_words(map(format_option, RESHAPING_OPTIONS))}, "
            f"and use {format_option('constants')} only for session, group and factors."
        )


def _parse_generic_format(
    cells: pd.DataFrame,
    options: ImportOptions,
    saved_mappings: list[ColumnMapping],
    tasks: Mapping[str, Task],
    diagnostics: Diagnostics,
) -> ParsedTrials:
    """Parse `cells` by `options`, with the first of `saved_mappings` that matches the header as their defaults."""
    cells, requested = _reshape_to_trials(cells, options, tasks, diagnostics.notes)
    header = list(cells.columns)
    saved_mapping = None if options.wide else _find_saved_mapping(saved_mappings, requested, header, tasks)
    if saved_mapping:
        requested = requested.fill_from(saved_mapping)
        diagnostics.notes.append("Used the options of an earlier import of such a file.")
    mapping = requested.resolve(header, options.constants, tasks)
    task = tasks[str(mapping.task)]
    if "participant" not in {*mapping.columns, *options.constants} and wide_format.is_wide(cells, task):
        raise UserError(
            f"{Path(cells.index[0][0]).name} seems to have a row for each item, and a column for each participant. "
            f"If so, add {format_option('wide', '*')} and {format_option('task', 'TASK')}; "
            f"if not, {format_option('columns', {'participant': 'NAME'})}."
        )
    parsed = parse_trials(MappedTable(cells, task, mapping, options.constants), requested, list(tasks), diagnostics)
    diagnostics.notes.insert(0, _describe_mapping(parsed.table))
    return replace(parsed, trials=parsed.trials.assign(task=task.name))


def _find_saved_mapping(
    saved_mappings: list[ColumnMapping], requested: ColumnMapping, header: list[str], tasks: Mapping[str, Task]
) -> ColumnMapping | None:
    """Return the first of `saved_mappings` that matches `header` and the `requested` task, without unusable columns."""
    for mapping in saved_mappings:
        task = tasks.get(str(mapping.task))
        if task and requested.task in (None, mapping.task) and mapping.is_applicable(header, task):
            columns = {
                name: source_name
                for name, source_name in mapping.columns.items()
                if has_source(source_name, header) and source_name not in requested.factors.values()
            }
            if columns.get("rt") == NO_COLUMN:  # This file may have RTs, which must not be lost.
                del columns["rt"]
            return replace(mapping, columns=columns)
    return None


def _describe_mapping(table: MappedTable) -> str:
    sources = {**table.mapping.sources, **table.constants}
    description = f"Columns: {', '.join(f'{name} = {source}' for name, source in sources.items())}."
    return f"{description} RT is in {table.mapping.rt_unit or 's'}." if table.has_column("rt") else description


def _reshape_to_trials(
    cells: pd.DataFrame, options: ImportOptions, tasks: Mapping[str, Task], notes: list[str]
) -> tuple[pd.DataFrame, ColumnMapping]:
    """Return `cells` with a row for each trial and with the columns of its items, and the mapping to request."""
    requested = options.mapping
    if not (options.wide or options.items or options.bank):
        return cells, requested
    original_header = list(cells.columns)
    if options.items:
        cells = items.add_items(cells, options.items, requested, notes)
    resolved = requested.resolve(list(cells.columns), options.constants, tasks)
    if options.bank and not {options.bank.task.answer_column, "answer"} & {*resolved.columns, *options.constants}:
        cells = items.add_bank_items(cells, options.bank, requested)
    if not options.wide:
        return cells, requested
    participant_columns = wide_format.select_participant_columns(original_header, options.wide, resolved)
    if "trial_id" not in resolved.columns:
        cells = cells.assign(trial_id=[f"{Path(file).stem} row {row}" for file, row in cells.index])
    cells = wide_format.unstack_participants(cells, participant_columns, notes)
    return cells, replace(requested, columns={"rt": NO_COLUMN} | requested.columns)
