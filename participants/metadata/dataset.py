"""A study's responses, joined with the participant metadata."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from ...core.columns import EXTRA_PREFIX, to_column_name
from ...core.errors import UserError
from ...core.messages import format_option, join_truncated, join_words
from ...core.tables.parser import drop_blanks, parse_number_column
from ..design.schedule import RunKey, Schedule
from ..ids import normalise_id
from ..registry import Participant
from ..response_table import DESIGN_FACTORS, RESERVED_COLUMNS, Columns
from ..store.scan import StoreSnapshot
from ..store.sidecars import SessionSidecar
from .column_types import (
    find_identifying_columns,
    is_measurement,
    normalise_levels,
    parse_metadata_column,
    remove_identifying_demographics,
)
from .metadata_table import MetadataTable

PLANNED_TRIALS_COLUMN = "_planned_trials"  # A column that is present if any run has a sidecar with that count.


class AttributeValue(NamedTuple):
    """The value of one participant attribute according to one source."""

    participant_id: str
    name: str
    value: str
    source: str  # a phrase for error messages


@dataclass(frozen=True)
class Dataset:
    """The input of the analysis: `responses` has a column for each participant attribute."""

    responses: pd.DataFrame
    factors: list[str] = field(default_factory=list)  # the custom factors
    traits: list[str] = field(default_factory=list)  # the other participant attributes: covariates and possible factors
    unusable_columns: dict[str, str] = field(
        default_factory=dict
    )  # by name, why an attribute is omitted from `responses`
    participants: list[Participant] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def find_column(self, requested_name: str, parameter: str) -> str:
        """Return the non-empty column that `requested_name` refers to, or raise `UserError` naming `parameter`."""
        name = to_column_name(requested_name)
        if name in self.unusable_columns:
            raise UserError(f"{requested_name} cannot be used. {self.unusable_columns[name]}.")
        for candidate in (f"person_{name}", f"{EXTRA_PREFIX}{name}", name):
            if self._has_values(candidate):
                return candidate
        sentences = [f"The study has no {requested_name!r} to pass to {format_option(parameter)}."]
        if available_names := list(filter(self._has_values, (*DESIGN_FACTORS, *self.factors, *self.traits))):
            sentences.append(f"It has: {', '.join(available_names)}.")
        sentences.append(
            f"Import more columns with {format_option('factors', ['NAME'])} or {format_option('people', 'FILE')}."
        )
        raise UserError(" ".join(sentences))

    def _has_values(self, column: str) -> bool:
        return column in self.responses and bool(self.responses[column].notna().any())


def build_dataset(
    store: StoreSnapshot, columns: Columns, schedule: Schedule, categorical_demographics: Collection[str] = ()
) -> Dataset:
    """Return the responses in `store` with a column for each participant attribute. This empties `store.runs`."""
    notes = [*_describe_skipped_runs(store, schedule), *_describe_protocol_mismatches(store, schedule)]
    sidecars = [run.sidecar for run in store.select_runs(SessionSidecar)]
    trial_factors = list(store.factors)
    factors = list(dict.fromkeys([*trial_factors, *store.metadata.factors]))
    table = _strip_extra_prefixes(store.take_responses(columns), factors)

    identifying_names = find_identifying_columns(table, [*trial_factors, "group"])
    unusable = {name: f"{name} could identify participants" for name in identifying_names}
    table = table.drop(columns=identifying_names)
    if "group" in identifying_names:
        table["group"] = pd.Series(index=table.index, dtype="str")
    factors = [name for name in factors if name not in identifying_names]

    trial_columns = [name for name in ("group", *factors) if name in table]
    covariates = [name for name in trial_columns if name not in store.metadata.factors and is_measurement(table, name)]
    factors = [name for name in factors if name not in covariates]
    for name in covariates:
        table[name] = _average_per_participant(table, name, notes)

    human_ids = table["participant"].where(table["observer"] == "human")
    attributes = _collect_attributes(store, table, human_ids.dropna().unique(), trial_columns, covariates)
    categorical_names = {"group", *factors, *map(to_column_name, categorical_demographics)}
    traits = []
    for name, cells in attributes.items():
        try:
            values = parse_metadata_column(name, drop_blanks(pd.Series(cells, dtype="str")), name in categorical_names)
        except UserError as error:
            unusable[name] = str(error).rstrip(".")
            continue
        has_name_conflict = name not in trial_columns and (name in table or name in RESERVED_COLUMNS)
        column = f"person_{name}" if has_name_conflict else name
        table[column] = human_ids.map(values).astype(values.dtype)
        if column not in ("group", *factors) and not values.empty:
            traits.append(column)

    _normalise_design_levels(table, schedule)
    if sidecars:
        table[PLANNED_TRIALS_COLUMN] = _look_up_planned_counts(table, sidecars)
    participants = remove_identifying_demographics(store.participants)
    return Dataset(table, [name for name in factors if name in table], traits, unusable, participants, notes)


def _collect_attributes(
    store: StoreSnapshot,
    table: pd.DataFrame,
    participant_ids: Iterable[str],
    trial_columns: Sequence[str],
    covariates: Collection[str],
) -> Mapping[str, Mapping[str, str]]:
    """Return `reconcile_values` of the registrations, the metadata, and those `trial_columns` that are attributes."""
    stored_values = [
        *iter_registration_values(store.participants),
        *iter_metadata_values(store.metadata, participant_ids),
    ]
    attribute_names = {"group", *covariates, *(value.name for value in stored_values)}
    trial_values = iter_trial_values(table, [name for name in trial_columns if name in attribute_names])
    return reconcile_values([*trial_values, *stored_values])


def _strip_extra_prefixes(table: pd.DataFrame, factors: Collection[str]) -> pd.DataFrame:
    """Return `table` with the custom columns unprefixed, where no other column has that name."""
    unprefixed_names = {name: name.removeprefix(EXTRA_PREFIX) for name in table if name.startswith(EXTRA_PREFIX)}
    reserved_names = {*table, *RESERVED_COLUMNS, *factors}
    return table.rename(
        columns={
            stored: unprefixed for stored, unprefixed in unprefixed_names.items() if unprefixed not in reserved_names
        }
    )


def _average_per_participant(table: pd.DataFrame, name: str, notes: list[str]) -> pd.Series[str]:
    """Return the column `name`, with the mean of a participant's values where they differ, as an age may."""
    pairs = table[["participant", name]].drop_duplicates()
    numbers = parse_number_column(drop_blanks(pairs[name])).values.groupby(pairs["participant"])
    means = numbers.mean()[numbers.nunique() > 1]
    if means.empty:
        return table[name]
    notes.append(
        f"The {name} of these participants has several values, and their mean is used: {join_truncated(means.index)}."
    )
    return table["participant"].map(means.astype("str")).fillna(table[name]).astype("str")


def _normalise_design_levels(table: pd.DataFrame, schedule: Schedule) -> None:
    """Give each group and session of `table` one spelling, in place."""
    design = schedule.design
    if design.sessions:  # a run from before the study had sessions belongs to the first
        is_recorded = (table["observer"] == "human") & table["input_row"].isna()
        table["session"] = table["session"].mask(is_recorded & table["session"].isna(), design.sessions[0])
    for name, design_levels in {"group": design.groups, "session": design.sessions}.items():
        table[name] = normalise_levels(table[name], design_levels)


def _look_up_planned_counts(table: pd.DataFrame, sidecars: Sequence[SessionSidecar]) -> pd.Series[float]:
    """Return the planned test trial count of each row's run, or NaN for a row that no session recorded."""
    counts = {(sidecar.participant, sidecar.relative_path.stem): sidecar.planned_trials for sidecar in sidecars}
    run_keys = pd.MultiIndex.from_frame(table[["participant", "run"]])
    planned_counts = pd.Series(counts, dtype=float).reindex(run_keys).set_axis(table.index)
    return planned_counts.where(table["input_row"].isna())


def _describe_protocol_mismatches(store: StoreSnapshot, schedule: Schedule) -> Iterator[str]:
    """Name each participant whose group was corrected after a run that the corrected group does not share."""
    groups = {participant.id: participant.group for participant in store.participants if not participant.pilot}
    mismatches: dict[tuple[str, str], list[str]] = {}
    for run in store.select_runs(SessionSidecar):
        sidecar = run.sidecar
        current_group = groups.get(sidecar.participant)
        if not sidecar.group or not current_group or sidecar.group == current_group:
            continue
        key = schedule.get_run_key(sidecar)
        scheduled_runs = [
            scheduled_run for scheduled_run in schedule.runs_by_group.get(sidecar.group, ()) if scheduled_run.key == key
        ]
        if not any(scheduled_run in schedule.runs_by_group.get(current_group, ()) for scheduled_run in scheduled_runs):
            mismatches.setdefault((sidecar.participant, sidecar.group), []).append(str(key))
    for (participant_id, recorded_group), run_names in mismatches.items():
        yield (
            f"Participant {participant_id} ran {join_words(run_names)} under the protocol of the group "
            f"“{recorded_group}”, and has since been corrected to the group “{groups[participant_id]}”."
        )


def _describe_skipped_runs(store: StoreSnapshot, schedule: Schedule) -> Iterator[str]:
    """Yield a note for each run that participants did not complete before a later session.

    A participant who missed the training remains in its group, which affects the interpretation of a post-test.
    """
    if not schedule.design.sessions:
        return
    sidecars: dict[str, dict[RunKey, SessionSidecar]] = defaultdict(dict)
    for run in store.select_runs(SessionSidecar):
        sidecars[run.sidecar.participant][schedule.get_run_key(run.sidecar)] = run.sidecar
    ids_by_run: dict[RunKey, list[str]] = defaultdict(list)
    for participant in store.participants:
        if not participant.pilot:
            keys = [run.key for run in schedule.list_runs(participant)]
            for key in _find_skipped_runs(keys, sidecars[participant.id]):
                ids_by_run[key].append(participant.id)
    for key, participant_ids in ids_by_run.items():
        yield (
            f"These participants did not complete {key}, and their later sessions are analysed: "
            f"{join_truncated(participant_ids, 40)}."
        )


def _find_skipped_runs(keys: Sequence[RunKey], sidecars: Mapping[RunKey, SessionSidecar]) -> Iterator[RunKey]:
    """Yield those of one participant's scheduled `keys` that are incomplete and precede their latest session."""
    last_index = max((index for index, key in enumerate(keys) if key in sidecars), default=0)
    for key in keys[:last_index]:
        is_complete = key in sidecars and sidecars[key].ended == "complete"
        if key.session != keys[last_index].session and not is_complete:
            yield key


def iter_registration_values(participants: Iterable[Participant]) -> Iterator[AttributeValue]:
    """Yield the non-empty demographics and the group of each of `participants`."""
    for participant in participants:
        values = {to_column_name(name): value for name, value in participant.demographics.items() if value}
        if participant.group:
            values["group"] = participant.group
        for name, value in values.items():
            yield AttributeValue(participant.id, name, value, "their registration")


def iter_metadata_values(metadata: MetadataTable, participant_ids: Iterable[str]) -> Iterator[AttributeValue]:
    """Yield the values in `metadata` for each of `participant_ids`, matched by `normalise_id`."""
    rows = {normalise_id(participant_id): row for participant_id, row in metadata.people.items()}
    if not rows:
        return
    for participant_id in participant_ids:
        for name, value in rows.get(normalise_id(participant_id), {}).items():
            yield AttributeValue(participant_id, name, value, "the participant spreadsheet")


def iter_trial_values(trials: pd.DataFrame, names: Sequence[str]) -> Iterator[AttributeValue]:
    """Yield each participant's distinct values in those of the columns `names` that `trials` has."""
    for name in names:
        if name in trials:
            pairs = trials.loc[trials[name].notna(), ["participant", name]].drop_duplicates()
            for participant_id, value in pairs.itertuples(index=False):
                yield AttributeValue(participant_id, name, value, "their trials")


def reconcile_values(values: Iterable[tuple[str, str, str, str]]) -> Mapping[str, Mapping[str, str]]:
    """Return `values` by attribute name and participant id. Raise `UserError` if two sources disagree."""
    attributes: dict[str, dict[str, str]] = {}
    first_sources: dict[tuple[str, str], str] = {}
    for participant_id, name, value, source in values:
        first_value = attributes.setdefault(name, {}).setdefault(participant_id, value)
        first_source = first_sources.setdefault((participant_id, name), source)
        if first_value != value and normalise_id(first_value) != normalise_id(value):
            raise UserError(
                f"The {name} of {participant_id} is {first_value!r} in {first_source}, and {value!r} in {source}. "
                "Correct the wrong one."
            )
    return attributes
