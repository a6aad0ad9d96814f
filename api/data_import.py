"""Importing the data of other programs and labs."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.gc_tuning import raise_gc_threshold
from ..core.messages import format_command, format_option

if TYPE_CHECKING:
    from ..participants.importers.file_reader import ImportOptions, ReadResult
    from ..participants.importers.import_plan import ImportPlan
    from ..participants.importers.metadata import MetadataPlan
    from ..participants.importers.summary import ImportResult
    from ..participants.store.scan import StoreSnapshot
    from ..stimuli.banks.bank import Bank
    from .study.loader import Study

Pairs = Mapping[str, str] | Sequence[str]


@raise_gc_threshold()
def import_data(
    study: str | Path,
    files: str | Path | Sequence[str | Path] = (),
    task: str | None = None,
    columns: Pairs = (),
    values: Pairs = (),
    rt_unit: str | None = None,
    *,
    patterns: Pairs = (),
    where: Pairs = (),
    constants: Pairs = (),
    factors: Pairs = (),
    people: str | Path | None = None,
    wide: str = "",
    items: str | Path | None = None,
    bank: str | None = None,
    prefix: str = "",
    replace: bool = False,
    add: bool = False,
    replace_import: str | Sequence[str] = (),
    distinct: str | Sequence[str] = (),
) -> ImportResult:
    """Add trials to a study: all of them, or none. Return the new `trials`, what was `skipped`, and `describe()`.

    Each mapping is `{cubeturn's name: the file's name}`, or a list of `"name=source"`. The study saves the options
    for later files with the same columns.

    Parameters
    ----------
    study
        The study directory. It is created if it does not exist.
    files
        Paths of files or directories, or http(s) URLs.
    task
        The trials' task. By default, the one whose required columns the file has.
    columns
        The file's name for each column. "@file" is the file's name, "@none" no column, and "B-A" a difference.
    values
        The file's spelling of each value, in which * matches any text.
    rt_unit
        "s", the default, or "ms".
    patterns
        For a column, a regular expression whose first group is extracted from each cell.
    where
        Include only the rows with `"column=value"`, or exclude those with `"column!=value"`.
    constants
        One value for every row, such as `{"session": "post"}`.
    factors
        Further columns to store and to analyse by: `"name"`, or `"name=source"`.
    people
        A spreadsheet with one row per participant: their `group`, and any scores or other columns.
    wide
        For a table with a row per item and a column per participant: a pattern for those columns, such as "P*".
        "*" selects all that are not used otherwise.
    items
        A table with a row per item, whose columns are joined: by `trial_id`, or else by position.
    bank
        The study's bank that these trials showed, so that they are compared with its models item by item.
    prefix
        Put before each id, to distinguish two labs' participants.
    replace
        Each file corrects one earlier import, which moves to `set-aside/`.
    add
        The files hold more trials of participants, or under a file name, that the study has already.
    replace_import
        The id of the import that the files replace in full, as `status` shows it, or several ids.
    distinct
        Participant ids whose trials are new, although their responses match stored or withdrawn ones.

    Examples
    --------
    >>> print(cubeturn.import_data("study", "lab.csv", columns={"rt": "Latency"}, rt_unit="ms").describe())
    """
    from ..participants.importers.file_reader import ImportOptions
    from ..participants.importers.import_plan import plan_import
    from ..participants.importers.metadata import plan_metadata
    from ..participants.importers.parsing.column_mapping import (
        ColumnMapping,
        list_mappable_columns,
        parse_column_options,
    )
    from .study.config import get_study_directory

    directory = get_study_directory(study)
    sources = _to_list(files)
    replaced_ids = _to_list(replace_import)
    _check_arguments(directory, bool(sources), bool(people), replace and add, bool(replaced_ids))
    loaded_study = _load_study(directory, task)
    tasks = loaded_study.tasks
    displayed_bank = _open_bank(loaded_study, bank, task)
    task = displayed_bank.task.name if displayed_bank else task
    mapping = ColumnMapping.from_options(tasks, task, columns, values, patterns, where, rt_unit, factors)
    constant_values = parse_column_options("constants", constants, [*list_mappable_columns(tasks), *mapping.factors])
    items_path = Path(items) if items else None
    metadata_path = Path(people) if people else None
    is_replacement = replace or bool(replaced_ids)
    options = ImportOptions(mapping, constant_values, prefix, is_replacement, add, wide, items_path, displayed_bank)
    with tempfile.TemporaryDirectory() as download_directory:
        read_result = _read_sources(loaded_study, sources, Path(download_directory), options, metadata_path)

        def create_plans(store: StoreSnapshot) -> tuple[ImportPlan, MetadataPlan]:
            plan = plan_import(store, read_result, options, tasks, replaced_ids, _to_list(distinct))
            return plan, plan_metadata(store, plan, metadata_path, dataclasses.replace(options, prefix=plan.prefix))

        import_plan, metadata_plan = _apply_plans(loaded_study, create_plans)
    return _summarise_plans(loaded_study, import_plan, metadata_plan)


def _load_study(directory: Path, task: str | None) -> Study:
    """Return the study in `directory` or, if there is none, an unsaved one for `task`."""
    from .study.config import FILE_NAME
    from .study.loader import make_study, open_study

    if (directory / FILE_NAME).exists():
        return open_study(directory)
    return make_study(directory, {"tasks": [task]} if task else {}, format_option("task"))


def _open_bank(study: Study, bank_name: str | None, task: str | None) -> Bank | None:
    """Return the bank `bank_name`, if given. Raise `UserError` if it is not of `task`."""
    bank = study.open_bank(bank_name) if bank_name else None
    if bank and task not in (None, bank.task.name):
        raise UserError(f"The {bank.name} bank is of the task {bank.task.name}. Omit {format_option('task')}.")
    return bank


def _read_sources(
    study: Study,
    sources: Sequence[str | Path],
    download_directory: Path,
    options: ImportOptions,
    metadata_path: Path | None,
) -> ReadResult:
    """Read the trials in `sources`, except the tables of participant metadata and of items."""
    from ..participants.importers.file_reader import ReadResult, read_files
    from ..participants.importers.metadata import get_trial_options
    from ..participants.importers.parsing.column_mapping import load_mappings
    from ..participants.importers.sources import list_files

    excluded_paths = [path.resolve() for path in (metadata_path, options.items) if path]
    paths = list_files(sources, download_directory, study.directory)
    paths = [path for path in paths if path.resolve() not in excluded_paths]
    saved_mappings = load_mappings(study.directory)
    if not paths:
        return ReadResult()
    trial_options = get_trial_options(options, metadata_path)
    return read_files(paths, set(map(Path, sources)), trial_options, saved_mappings, study.tasks)


def _apply_plans(
    study: Study, create_plans: Callable[[StoreSnapshot], tuple[ImportPlan, MetadataPlan]]
) -> tuple[ImportPlan, MetadataPlan]:
    """Create the plans under the study's lock, write them in one transaction, and return them."""
    from ..core.transaction import lock_study, open_transaction
    from ..participants.importers.parsing.column_mapping import FILE_NAME as MAPPINGS_FILE_NAME
    from ..participants.importers.parsing.column_mapping import encode_mappings, load_mappings
    from .study.config import FILE_NAME
    from .study.loader import make_study
    from .study.template import render_config

    directory = study.directory
    # Taking the lock creates the directory, which a rejected first import must not leave behind.
    plans = None if directory.exists() else create_plans(study.scan_store())
    with lock_study(directory), open_transaction(directory) as transaction:
        store = study.scan_store().check_integrity()
        if not plans or store.runs or store.metadata.people:
            plans = create_plans(store)
        import_plan, metadata_plan = plans
        import_plan.write(transaction, directory)
        metadata_plan.write(transaction, directory)
        if import_plan.mappings:
            mappings = [*import_plan.mappings, *load_mappings(directory)]
            transaction.write(directory / MAPPINGS_FILE_NAME, encode_mappings(mappings))
        if (import_plan.tables or metadata_plan.metadata) and not (directory / FILE_NAME).exists():
            if task_names := list(import_plan.added["task"].unique()):
                study = make_study(directory, {"tasks": task_names}, "settings")
            transaction.write(directory / FILE_NAME, render_config(study.settings).encode())
    return plans


def _summarise_plans(study: Study, import_plan: ImportPlan, metadata_plan: MetadataPlan) -> ImportResult:
    from ..participants.importers.summary import describe_unexpected_levels, summarise_import

    notes = list(metadata_plan.notes)
    for levels in metadata_plan.factor_tables:
        notes += describe_unexpected_levels(levels, study.settings.design)
    changed = bool(import_plan.tables or import_plan.outdated or metadata_plan.metadata)
    return summarise_import(import_plan.added, import_plan.read_result, study.tasks, changed, notes)


def _to_list[Item: (str, str | Path)](items: Item | Sequence[Item]) -> list[Item]:
    return [items] if isinstance(items, str | Path) else list(items)


def _check_arguments(
    study_directory: Path, has_files: bool, has_metadata: bool, has_replace_and_add: bool, has_replace_import: bool
) -> None:
    if study_directory.is_file():
        usage = format_command("import_data", "STUDY", "FILE")
        raise UserError(f"{study_directory} is a file. The study directory comes first: {usage}")
    if has_replace_import and not has_files:
        raise UserError(f"{format_option('replace_import')} needs a file of trials. Name one, or omit the option.")
    if not has_files and not has_metadata:
        raise UserError(f"Name a file of trials to import, or pass {format_option('people', 'FILE')}.")
    if has_replace_and_add:
        raise UserError(f"Pass {format_option('replace')} or {format_option('add')}, not both.")
