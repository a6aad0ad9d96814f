"""The mapping of an imported table's columns and values to canonical ones, its options, and its storage."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

import pandas as pd

from ....core.columns import NO_COLUMN, NUMBER, Levels, find_column, match_cell, normalise_name
from ....core.errors import UserError
from ....core.json_records import encode_record, read_fields, validate_record
from ....core.messages import format_option
from ....core.task import IDENTIFIER_PATTERN, Task
from ...response_table import CORRECTNESS_LEVELS, GENERAL_COLUMNS, NO_RESPONSE_LEVELS, RESERVED_COLUMNS, collect_columns

FILE_NAME = "imports.json"
FILE_STEM = "@file"  # As a source column name: the stem of each row's file name.
EXCLUSION_SUFFIX = "!"
LABEL_COLUMNS = ("session", "group", "run")
COMMON_COLUMNS = (
    *("participant", "rt", "correct", "response", "answer", "practice"),
    *LABEL_COLUMNS,
    *("block", "trial", "trial_id"),
)
EXPLICIT_ONLY_COLUMNS = ("answer",)  # A column of this name holds the response as often as the correct answer.
FACTOR_COLUMNS = ("variant", "form")  # canonical columns that an import may fill with a factor

type Pairs = Mapping[str, str] | Sequence[str]
type Vocabulary = dict[str, Levels]


def list_design_columns(task: Task) -> list[str]:
    """Return the columns of `task` that can be imported."""
    return [name for name, column in task.columns.items() if column.imported != "never"]


def list_required_columns(task: Task) -> list[str]:
    """Return the columns of `task` that an imported table must have."""
    return [name for name, column in task.columns.items() if column.imported == "needed"]


def list_mappable_columns(tasks: Mapping[str, Task]) -> list[str]:
    """Return every canonical column that an import of any of `tasks` can map."""
    design_columns = [name for task in tasks.values() for name in list_design_columns(task)]
    return list(dict.fromkeys([*COMMON_COLUMNS, *design_columns]))


def build_vocabulary(task: Task) -> Vocabulary:
    """Return the canonical levels, with their aliases, of each categorical column in an import of `task`."""
    task_levels = {name: task.columns[name].levels for name in list_design_columns(task) if task.columns[name].levels}
    answer_levels = task_levels.get(task.answer_column) or dict.fromkeys(task.answers, ())
    return {
        "practice": GENERAL_COLUMNS["practice"].levels,
        "correct": CORRECTNESS_LEVELS,
        "rt": {"timeout": ()},
        "answer": answer_levels,
        "response": {**answer_levels, **NO_RESPONSE_LEVELS},
        **task_levels,
    }


@dataclass(frozen=True)
class RowFilter:
    """A `where` condition: the source `column` matches one of `values` or, if `is_exclusion`, none of them."""

    column: str
    values: list[str]
    is_exclusion: bool

    def select_rows(self, cells: pd.Series[str]) -> pd.Series[bool]:
        """Return which `cells`, those of `column`, pass the filter."""
        matches = [cell for cell in cells.unique() if any(match_cell(cell, value) for value in self.values)]
        return cells.isin(matches) != self.is_exclusion


@dataclass(frozen=True)
class ColumnMapping:
    """The import options that describe a file format. The field names are JSON keys in imports.json and sidecars."""

    task: str | None = None
    columns: dict[str, str] = field(default_factory=dict)  # canonical name → source name
    values: dict[str, str] = field(default_factory=dict)  # 'canonical column.source value' → canonical value
    patterns: dict[str, str] = field(default_factory=dict)
    where: dict[str, list[str]] = field(default_factory=dict)  # the stored form of `row_filters`
    rt_unit: str | None = None
    factors: dict[str, str] = field(default_factory=dict)  # stored name → source name

    @classmethod
    def from_options(
        cls,
        tasks: Mapping[str, Task],
        task: str | None = None,
        columns: Pairs = (),
        values: Pairs = (),
        patterns: Pairs = (),
        where: Pairs = (),
        rt_unit: str | None = None,
        factors: Pairs = (),
    ) -> Self:
        """Validate the options of `import_data` against the study's `tasks`, and return their mapping."""
        if task is not None:
            _check_choice("task", task, tasks)
        if rt_unit is not None:
            _check_choice("rt_unit", rt_unit, ("s", "ms"))
        mappable_columns = list_mappable_columns(tasks)
        custom_factors, canonical_factors = _parse_factors(factors, tasks)
        filter_values: dict[str, list[str]] = {}
        for source_name, value in _parse_pairs("where", where):
            filter_values.setdefault(source_name, []).append(value)
        mapping = cls(
            task=task,
            columns=canonical_factors | parse_column_options("columns", columns, mappable_columns),
            values=_parse_values(_parse_pairs("values", values), tasks),
            patterns=parse_column_options("patterns", patterns, [*mappable_columns, *custom_factors]),
            where=filter_values,
            rt_unit=rt_unit,
            factors=custom_factors,
        )
        _check_patterns(mapping.patterns)
        return mapping

    @property
    def sources(self) -> dict[str, str]:
        """The source name of each column and factor that is read."""
        return self.columns | self.factors

    @property
    def row_filters(self) -> list[RowFilter]:
        return [
            RowFilter(key.removesuffix(EXCLUSION_SUFFIX), values, key.endswith(EXCLUSION_SUFFIX))
            for key, values in self.where.items()
        ]

    def get_value_mapping(self, column: str) -> dict[str, str]:
        """Return the canonical value for each source value that the user mapped in the canonical `column`."""
        prefix = f"{column}."
        return {key.removeprefix(prefix): value for key, value in self.values.items() if key.startswith(prefix)}

    def fill_from(self, saved: ColumnMapping) -> ColumnMapping:
        """Return this mapping, with the options of the `saved` mapping as defaults."""
        saved_factors = {name: source_name for name, source_name in saved.factors.items() if source_name != NO_COLUMN}
        return ColumnMapping(
            task=self.task or saved.task,
            columns=saved.columns | self.columns,
            values=saved.values | self.values,
            patterns=saved.patterns | self.patterns,
            where=self.where or saved.where,
            rt_unit=self.rt_unit or saved.rt_unit,
            factors=saved_factors | self.factors,
        )

    def is_applicable(self, header: Sequence[str], task: Task) -> bool:
        """Return True if `header` has every source that is required by `task`, renamed, a factor or filtered on."""
        required_names = ("participant", "rt", "correct", *list_required_columns(task))
        required_sources = [
            source_name
            for name, source_name in self.columns.items()
            if name in required_names or normalise_name(name) != normalise_name(source_name)
        ]
        required_sources += self.factors.values()
        required_sources += [row_filter.column for row_filter in self.row_filters]
        return all(has_source(source_name, header) for source_name in required_sources)

    def resolve(self, header: Sequence[str], constants: Mapping[str, str], tasks: Mapping[str, Task]) -> ColumnMapping:
        """Return the mapping with its task determined, and with each source that `header` has, spelled as there."""
        requested_columns = {name: _resolve_source(source_name, header) for name, source_name in self.columns.items()}
        factors = self._resolve_factors(header, constants)
        default_columns = _match_default_columns(header, tasks, {*requested_columns.values(), *factors.values()})
        columns = {
            name: source_name
            for name, source_name in (default_columns | requested_columns).items()
            if source_name and name not in constants
        }
        task = tasks[self.task] if self.task else _infer_task(tasks, {*columns, *constants})
        task_columns = {
            name: columns[name] for name in (*COMMON_COLUMNS, *list_design_columns(task)) if name in columns
        }
        return replace(self, task=task.name, columns=task_columns, factors=factors)

    def _resolve_factors(self, header: Sequence[str], constants: Mapping[str, str]) -> dict[str, str]:
        """Return the factors that `header` has, and those in `constants`, whose source is `NO_COLUMN`."""
        factors = {}
        for name, source_name in self.factors.items():
            if name in constants:
                factors[name] = NO_COLUMN
            elif source_name != NO_COLUMN and (resolved_source := _resolve_source(source_name, header)):
                factors[name] = resolved_source
        return factors


def has_source(source_name: str, header: Sequence[str]) -> bool:
    """Return True if `source_name` is a column of `header`, a difference of two, `FILE_STEM` or `NO_COLUMN`."""
    return source_name in (FILE_STEM, NO_COLUMN, *header) or bool(parse_difference(source_name, header))


def parse_difference(source_name: str, header: Sequence[str]) -> tuple[str, str] | None:
    """Return the two columns of `header` if `source_name` is their difference, such as `RotationB-RotationA`."""
    for minus in re.finditer("[-−]", source_name):
        minuend = find_column(source_name[: minus.start()].strip(), header)
        subtrahend = find_column(source_name[minus.end() :].strip(), header)
        if minuend and subtrahend:
            return minuend, subtrahend
    return None


def _resolve_source(source_name: str, header: Sequence[str]) -> str | None:
    """Return `source_name` as `header` spells it, or None if `header` lacks it."""
    if source_name in (FILE_STEM, NO_COLUMN):
        return source_name
    return find_column(source_name, header) or (source_name if parse_difference(source_name, header) else None)


def _match_default_columns(
    header: Sequence[str], tasks: Mapping[str, Task], used_sources: Collection[str | None]
) -> dict[str, str | None]:
    """Return the column of `header` that has each canonical name. A label cannot reuse one of `used_sources`."""
    names = [name for name in list_mappable_columns(tasks) if name not in EXPLICIT_ONLY_COLUMNS]
    matches = {name: find_column(name, header) for name in names}
    return {name: source for name, source in matches.items() if not (name in LABEL_COLUMNS and source in used_sources)}


def _infer_task(tasks: Mapping[str, Task], column_names: set[str]) -> Task:
    """Return the first of `tasks` with the highest count of required columns among `column_names`."""
    return max(tasks.values(), key=lambda task: len(column_names.intersection(list_required_columns(task))))


def _parse_pairs(parameter: str, pairs: Pairs) -> list[tuple[str, str]]:
    """Return `pairs`, the value of the option `parameter`, as tuples. Each string must have the form NAME=VALUE."""
    if isinstance(pairs, Mapping):
        return [(str(key), str(value)) for key, value in pairs.items()]
    parsed_pairs = []
    for text in [pairs] if isinstance(pairs, str) else pairs:
        key, separator, value = text.partition("=")
        if not separator:
            example = format_option(parameter, ["NAME=VALUE"])
            raise UserError(f"{format_option(parameter, [text])} has no '='. Write it as {example}.")
        parsed_pairs.append((key.strip(), value.strip()))
    return parsed_pairs


def parse_column_options(parameter: str, pairs: Pairs, choices: Sequence[str]) -> dict[str, str]:
    """Return `pairs`, the value of the option `parameter`, as a dict whose keys must be among `choices`."""
    values: dict[str, str] = {}
    for name, value in _parse_pairs(parameter, pairs):
        _check_choice(parameter, name, choices)
        if values.setdefault(name, value) != value:
            raise UserError(
                f"{format_option(parameter)} gives {name} two meanings, {values[name]!r} and {value!r}. Pass only one."
            )
    return values


def _check_patterns(patterns: Mapping[str, str]) -> None:
    for name, pattern in patterns.items():
        try:
            re.compile(pattern)
        except re.PatternError as error:
            option = format_option("patterns", {name: pattern})
            raise UserError(f"{option} is not a regular expression: {error}.") from None


def _parse_factors(factors: Pairs, tasks: Mapping[str, Task]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the custom `factors`, and those that are canonical columns. A bare NAME means NAME=NAME."""
    if not isinstance(factors, Mapping):
        texts = [factors] if isinstance(factors, str) else factors
        factors = [text if "=" in text else f"{text}={text}" for text in texts]
    sources = {
        re.sub(r"\W+", "_", name.lower()).strip("_"): source for name, source in _parse_pairs("factors", factors)
    }
    mappable_columns = list_mappable_columns(tasks)
    canonical_factors = {name: source for name, source in sources.items() if name in mappable_columns}
    custom_factors = {name: source for name, source in sources.items() if name not in mappable_columns}
    reserved_names = {*collect_columns(tasks.values()), *RESERVED_COLUMNS} - set(FACTOR_COLUMNS)
    for name, source in custom_factors.items():
        if not IDENTIFIER_PATTERN.fullmatch(name) or name in reserved_names:
            raise UserError(
                f"A factor cannot be called {name!r}. Name it: {format_option('factors', {'NAME': source})}."
            )
    return custom_factors, canonical_factors


def _parse_values(pairs: list[tuple[str, str]], tasks: Mapping[str, Task]) -> dict[str, str]:
    """Return the `values` field for `pairs` of a canonical and a source value.

    `same=s` applies to every column with the level 'same'. `pair.same=s` applies to one, and takes precedence there.
    """
    unscoped_values: dict[str, str] = {}
    scoped_values: dict[str, str] = {}
    for key, source_value in pairs:
        scope, value = _split_scope(key)
        values = scoped_values if scope else unscoped_values
        for name in _list_columns_with_value(scope, value, tasks):
            if values.setdefault(f"{name}.{source_value}", value) != value:
                raise UserError(
                    f"{format_option('values')} gives {source_value!r} two meanings in the column {name}. "
                    f"Specify the column of each, as in {format_option('values', [f'COLUMN.{value}={source_value}'])}."
                )
    return unscoped_values | scoped_values


def _split_scope(key: str) -> tuple[str, str]:
    """Split `key`, such as 'pair.same', into a column and a value. The column is '' for 'same' and for '22.5'."""
    if "." not in key or re.fullmatch(NUMBER, key):
        return "", key
    scope, _, value = key.partition(".")
    return scope, value


def _list_columns_with_value(scope: str, value: str, tasks: Mapping[str, Task]) -> list[str]:
    """Return the columns that can hold the canonical `value`: only `scope`, if set. Raises `UserError` if none can."""
    disparities = sorted({name for task in tasks.values() for name, column in task.columns.items() if column.disparity})
    if re.fullmatch(NUMBER, value) and (not scope or scope in disparities):
        return [scope] if scope else disparities
    levels_by_column: dict[str, set[str]] = defaultdict(set)
    for task in tasks.values():
        for name, levels in build_vocabulary(task).items():
            levels_by_column[name].update(levels)
    if scope:
        _check_choice("values", scope, levels_by_column)
        levels_by_column = {scope: levels_by_column[scope]}
    _check_choice("values", value, sorted(set().union(*levels_by_column.values())))
    return [name for name, levels in levels_by_column.items() if value in levels]


def _check_choice(parameter: str, value: str, choices: Collection[str]) -> None:
    """Raise `UserError` unless `value`, from the option `parameter`, is one of `choices`."""
    if value not in choices:
        order_hint = " cubeturn's name comes first, then the file's." if parameter in ("columns", "values") else ""
        raise UserError(
            f"{format_option(parameter)} does not take {value!r}.{order_hint} Choose from: {', '.join(choices)}."
        )


@dataclass(frozen=True)
class SavedMappings:
    """The content of imports.json: the mappings of a study's earlier imports, the latest first."""

    FORMAT: ClassVar[int] = 2

    layouts: list[ColumnMapping]


def load_mappings(study: Path) -> list[ColumnMapping]:
    """Return the saved mappings of the directory `study`, the latest first."""
    path = study / FILE_NAME
    if not path.exists():
        return []
    hint = "Delete it, and pass the import's options again."
    fields = read_fields(path, SavedMappings.FORMAT, hint)
    if fields["format"] == 1:  # In format 1, a filter has a single value.
        for mapping in fields.get("layouts", []):
            mapping["where"] = {name: [value] for name, value in mapping.get("where", {}).items()}
    return validate_record(SavedMappings, fields, path, hint).layouts


def encode_mappings(mappings: list[ColumnMapping]) -> bytes:
    """Return the content of imports.json for `mappings`, without duplicates."""
    unique_mappings = [mapping for index, mapping in enumerate(mappings) if mapping not in mappings[:index]]
    return encode_record(SavedMappings(unique_mappings))
