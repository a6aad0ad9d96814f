"""Import of participant metadata: a spreadsheet with a row for each participant, with groups and scores."""

from collections.abc import Collection, Iterator
from copy import replace
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...core.columns import NO_COLUMN, find_any_column, find_column, to_column_name
from ...core.errors import UserError
from ...core.json_records import encode_record
from ...core.messages import format_count, format_option, join_truncated
from ...core.tables.header_detection import ParsedTable
from ...core.tables.numbers import detect_decimal_commas, find_ambiguous_number
from ...core.tables.parser import drop_blanks
from ...core.tables.readers import read_parsed_table, read_table
from ...core.transaction import FileTransaction
from ..ids import normalise_id
from ..metadata.column_types import IdentifyingDataError, parse_metadata_column
from ..metadata.dataset import iter_metadata_values, iter_registration_values, iter_trial_values, reconcile_values
from ..metadata.identifiers import is_identifying
from ..metadata.metadata_table import METADATA_PATH, MetadataTable, record_replaced_values
from ..store.scan import StoreSnapshot
from ..withdrawal.records import WithdrawalIndex
from .file_reader import ImportOptions
from .import_plan import ImportPlan
from .parsing.row_filters import SUMMARY_ROW_LABELS

MAX_CODE_COUNT = 6  # A numeric column with more distinct values is not suggested as a factor.
MAX_LISTED_IDS = 3


@dataclass(frozen=True)
class MetadataFile:
    """The parsed content of a metadata file."""

    file_name: str
    table: pd.DataFrame  # text, indexed by participant id; NaN where empty
    declared_factors: list[str]
    categorical_columns: list[str]
    notes: list[str]


@dataclass(frozen=True)
class MetadataPlan:
    """The change that an import makes to the study's participant metadata."""

    metadata: MetadataTable | None  # None if it is unchanged
    notes: list[str]
    factor_tables: list[pd.DataFrame]  # tables of `participant` and factors, to be checked for unexpected levels

    def write(self, transaction: FileTransaction, study: Path) -> None:
        if self.metadata:
            transaction.write(study / METADATA_PATH, encode_record(self.metadata))


def plan_metadata(
    store: StoreSnapshot, import_plan: ImportPlan, path: Path | None, options: ImportOptions
) -> MetadataPlan:
    """Plan the import of the metadata file `path`, if any, after the trials of `import_plan`.

    Raises `UserError` if the trials, the registrations and the metadata would disagree about a participant.
    """
    trial_levels = import_plan.levels
    participant_ids = {*trial_levels["participant"], *(participant.id for participant in store.participants)}
    level_tables = [trial_levels] if import_plan.tables else []
    metadata = store.metadata
    notes = []
    if path:
        metadata_file = _read_metadata_file(path, options, participant_ids)
        notes = [*metadata_file.notes, *_compare_ids(metadata_file, participant_ids, store.withdrawals)]
        metadata = _merge_metadata(metadata, metadata_file, store.withdrawals, options.replace)
        level_tables.append(metadata_file.table[metadata_file.categorical_columns].reset_index(names="participant"))
    declared_values = [*iter_registration_values(store.participants), *iter_metadata_values(metadata, participant_ids)]
    column_names = {"group", *(name for _, name, _, _ in declared_values)} - {"session"}
    try:
        reconcile_values([*iter_trial_values(trial_levels, list(column_names)), *declared_values])
    except UserError as error:
        raise UserError(f"Nothing was imported. {error}") from None
    return MetadataPlan(metadata if metadata != store.metadata else None, notes, level_tables)


def get_trial_options(options: ImportOptions, path: Path | None) -> ImportOptions:
    """Return `options` without the factors and the group whose source is a column of the metadata file `path`."""
    header = list(read_table(path).columns) if path else []
    mapping = options.mapping
    factors = {name: source for name, source in mapping.factors.items() if not find_column(source, header)}
    columns = dict(mapping.columns)
    if "group" in columns and find_column(columns["group"], header):
        del columns["group"]
    return replace(options, mapping=replace(mapping, factors=factors, columns=columns))


def _read_metadata_file(path: Path, options: ImportOptions, study_ids: Collection[str]) -> MetadataFile:
    """Return the participant metadata in `path`, without its identifying columns."""
    sheet = read_parsed_table(path)
    table, notes = _select_participant_rows(sheet, path, options, study_ids)
    has_decimal_commas = detect_decimal_commas(table, sheet.delimiter)
    requested = {"group": options.mapping.columns.get("group", "group"), **options.mapping.factors}
    factors = {source: name for name, title in requested.items() if (source := find_column(title, list(table)))}
    columns: dict[str, pd.Series] = {}
    identifying_columns = []
    for name, source in _map_stored_names(table, factors, requested["group"] == NO_COLUMN, path.name).items():
        try:
            columns[name] = _parse_column(table[source], name, source in factors, has_decimal_commas)
        except IdentifyingDataError:
            identifying_columns.append(source)
        except UserError as error:
            raise UserError(f"{path.name}: {error}") from None
    if not columns:
        message = f"{path.name} has no groups or scores to import."
        if identifying_columns:
            message += (
                f" These could identify participants, and are never stored: {join_truncated(identifying_columns)}."
            )
        raise UserError(message)
    notes += [f"  {name}: {_describe_values(values)}" for name, values in columns.items()]
    if identifying_columns:
        notes.append(f"  Omitted, as they could identify participants: {join_truncated(identifying_columns)}.")
    categorical_columns = [name for name, values in columns.items() if values.dtype == "str"]
    text_columns = {
        name: values if name in categorical_columns else values.map("{:.15g}".format)
        for name, values in columns.items()
    }
    metadata = pd.DataFrame(text_columns, table.index).dropna(how="all")
    declared_factors = [name for name in factors.values() if name in columns and name != "group"]
    heading = f"Read {path.name}: {format_count(len(metadata), 'participant')}"
    return MetadataFile(path.name, metadata, declared_factors, categorical_columns, [heading, *notes])


def _select_participant_rows(
    sheet: ParsedTable, path: Path, options: ImportOptions, study_ids: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table of `sheet`, from `path`, indexed by participant id, and notes on what was skipped."""
    table = sheet.table
    if table.empty:
        raise UserError(f"{path.name} lists no participants. Add a header, and a row for each participant.")
    id_column = find_any_column([options.mapping.columns.get("participant", ""), "participant"], list(table))
    if not id_column:
        raise UserError(
            f"{path.name} has no column participant. {_suggest_id_column(table, options.prefix, study_ids)}"
        )
    for title, other_table in sheet.unread_tables.items():
        if find_column(id_column, list(other_table)) and _has_unique_ids(other_table, id_column):
            raise UserError(
                f"{path.name} also lists participants on sheet '{title}'. Save each sheet as a separate file."
            )
    if (table[id_column] == "").any():
        row = (table[id_column] == "").idxmax()
        raise UserError(f"{path.name}, row {row}, has no participant id. Fill in the id, or delete the row.")
    # "SD" is a spreadsheet's summary row, unless it is a participant's id.
    is_study_id = (options.prefix + table[id_column]).map(normalise_id).isin(set(map(normalise_id, study_ids)))
    is_summary = table[id_column].str.lower().isin(SUMMARY_ROW_LABELS) & ~is_study_id
    notes = [f"  {note}" for note in sheet.describe_unread(path.name)]
    if is_summary.any():
        notes.append(f"  Skipped the summary rows {join_truncated(table[id_column][is_summary])}.")
    table = table[~is_summary].drop_duplicates()
    ids = options.prefix + table[id_column]
    is_repeated = ids.map(normalise_id).duplicated()
    if is_repeated.any():
        raise UserError(f"{path.name} has several rows for {ids[is_repeated].iloc[0]}. Keep one row per participant.")
    return table.drop(columns=id_column).set_axis(ids), notes


def _has_unique_ids(table: pd.DataFrame, id_column: str) -> bool:
    ids = table[str(find_column(id_column, list(table)))]
    return len(ids) > 0 and ids.is_unique


def _map_stored_names(table: pd.DataFrame, factors: dict[str, str], omit_group: bool, file_name: str) -> dict[str, str]:
    """Return the source of each column to store, by its stored name. `factors` maps sources to declared names."""
    sources: dict[str, str] = {}
    for source in table.columns:
        name = factors.get(source) or to_column_name(source)
        is_other_group = name == "group" and source not in factors and (omit_group or name in sources)
        if is_other_group or drop_blanks(table[source]).empty:
            continue
        if name in sources or (name in factors.values() and source not in factors):
            raise UserError(f"{file_name} has two columns that would both be {name}. Rename one.")
        sources[name] = source
    return sources


def _parse_column(column: pd.Series[str], name: str, is_factor: bool, has_decimal_commas: bool) -> pd.Series:
    """Return `column`, to be stored as `name`, as numbers or as levels."""
    source = str(column.name)
    cells = drop_blanks(column)
    if name != to_column_name(source) and is_identifying(name, cells):
        raise IdentifyingDataError(name)
    values = parse_metadata_column(source, cells, is_factor)
    if values.dtype != "str" and (ambiguous := find_ambiguous_number(cells, has_decimal_commas)):
        raise UserError(
            f"{ambiguous!r} in {source} could have a decimal mark or a thousands separator. "
            "Write the file's numbers with decimal points and no thousands separators, or save it as xlsx."
        )
    return values


def _merge_metadata(
    stored: MetadataTable, metadata_file: MetadataFile, withdrawn: WithdrawalIndex, is_correction: bool
) -> MetadataTable:
    """Return `stored` with the participants and columns of `metadata_file`, except the `withdrawn` participants.

    A stored value is replaced or cleared only if `is_correction`. Otherwise a different value raises `UserError`.
    """
    rows = {normalise_id(participant): (participant, dict(row)) for participant, row in stored.people.items()}
    for index, cells in metadata_file.table.iterrows():
        participant = str(index)
        if withdrawn.find(participant):
            continue
        _, row = rows.setdefault(normalise_id(participant), (participant, {}))
        for name, value in cells.items():
            stored_value = row.get(str(name), "")
            new_value = "" if pd.isna(value) else value
            if is_correction or not stored_value:
                row[str(name)] = new_value
            elif new_value and normalise_id(stored_value) != normalise_id(new_value):
                raise UserError(
                    f"Nothing was imported: the {name} of {participant} is {new_value!r} in {metadata_file.file_name}, "
                    f"and {stored_value!r} in the study. If the file corrects an earlier one, pass "
                    f"{format_option('replace', True)}; if these ids belong to other participants, "
                    f"{format_option('prefix', 'TEXT')}."
                )
    merged_rows = {participant: _drop_empty_values(row) for participant, row in rows.values()}
    factors = list(dict.fromkeys([*stored.factors, *metadata_file.declared_factors]))
    return record_replaced_values(stored, MetadataTable(merged_rows, factors))


def _drop_empty_values(row: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in row.items() if value}


def _compare_ids(metadata_file: MetadataFile, study_ids: Collection[str], withdrawn: WithdrawalIndex) -> Iterator[str]:
    """Yield notes on ids in only one of `metadata_file` and `study_ids`. Raises `UserError` if they share none."""
    file_ids = metadata_file.table.index
    normalised_study_ids = set(map(normalise_id, study_ids))
    normalised_file_ids = set(map(normalise_id, file_ids))
    if normalised_study_ids and normalised_study_ids.isdisjoint(normalised_file_ids):
        raise UserError(
            f"None of the ids in {metadata_file.file_name} ({join_truncated(file_ids, MAX_LISTED_IDS)}) is in the "
            f"study ({join_truncated(sorted(study_ids), MAX_LISTED_IDS)}). Import their trials first, or pass the same "
            f"{format_option('prefix')}."
        )
    new_ids = [
        participant
        for participant in file_ids
        if normalise_id(participant) not in normalised_study_ids and not withdrawn.find(participant)
    ]
    if new_ids:
        yield f"  No trials yet: {join_truncated(new_ids)}."
    missing_ids = [participant for participant in study_ids if normalise_id(participant) not in normalised_file_ids]
    if missing_ids:
        yield f"  Not in {metadata_file.file_name}: {join_truncated(sorted(missing_ids))}."


def _suggest_id_column(table: pd.DataFrame, prefix: str, study_ids: Collection[str]) -> str:
    """Return a hint that names the id column of `table`, if exactly one column mostly matches `study_ids`."""
    normalised_ids = set(map(normalise_id, study_ids))
    min_match_count = min(len(normalised_ids), len(table)) / 2
    candidates = [
        str(name)
        for name, cells in table.items()
        if cells.is_unique and (prefix + cells).map(normalise_id).isin(normalised_ids).sum() > min_match_count
    ]
    option = format_option("columns", {"participant": candidates[0] if len(candidates) == 1 else "NAME"})
    return f"Import it separately, with {option}. Its columns: {join_truncated(table.columns)}."


def _describe_values(values: pd.Series) -> str:
    """Return the level counts or the numeric range of `values`, with a hint if the numbers may be level codes."""
    if values.dtype == "str":
        return join_truncated(f"{level} ({count:,})" for level, count in values.value_counts().sort_index().items())
    description = f"numbers from {values.min():g} to {values.max():g}, for {format_count(len(values), 'participant')}"
    if values.nunique() <= min(MAX_CODE_COUNT, len(values) / 3):
        description += f". If they stand for levels, import it again with {format_option('factors', ['NAME'])}"
    return description
