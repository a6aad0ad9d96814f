"""Merging registrations with their corrections, and participant metadata."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from datetime import datetime

from ...core.json_records import get_timestamp
from ..ids import normalise_id
from ..metadata.metadata_table import MetadataTable
from ..registry import Correction, Participant
from .options import MergeOptions


def merge_registrations(
    study: dict[str, Participant], other: dict[str, Participant], options: MergeOptions
) -> dict[str, Participant]:
    """Return the union of the registrations by id. Those in both copies get the corrections of both."""
    pairs = [(study[name], other[name]) for name in sorted(study.keys() & other.keys()) if study[name] != other[name]]
    options.check_preference([conflict for pair in pairs for conflict in _list_correction_conflicts(*pair)])
    return other | study | {first.id: _merge_corrections(first, second, options) for first, second in pairs}


def _get_values(participant: Participant) -> dict[str, str]:
    return participant.demographics | ({"group": participant.group} if participant.group else {})


def _has_later_corrections(first: Participant, second: Participant, name: str) -> bool:
    """Return True if `first` has every correction of the field `name` that `second` has, and more."""
    first_corrections, second_corrections = (
        {correction for correction in participant.corrections if correction.name == name}
        for participant in (first, second)
    )
    return first_corrections > second_corrections


def _list_differing_fields(study: Participant, other: Participant) -> list[str]:
    study_values = _get_values(study)
    other_values = _get_values(other)
    return [name for name in study_values | other_values if study_values.get(name, "") != other_values.get(name, "")]


def _list_correction_conflicts(study: Participant, other: Participant) -> Iterator[str]:
    for name in _list_differing_fields(study, other):
        if not _has_later_corrections(study, other, name) and not _has_later_corrections(other, study, name):
            yield _describe_conflict(study.id, name, _get_values(study).get(name, ""), _get_values(other).get(name, ""))


def _merge_corrections(study: Participant, other: Participant, options: MergeOptions) -> Participant:
    corrections = sorted(
        {*study.corrections, *other.corrections},
        key=lambda correction: (datetime.fromisoformat(correction.time), astuple(correction)),
    )
    values = _get_values(other) | _get_values(study)
    for name in _list_differing_fields(study, other):
        if _has_later_corrections(other, study, name):
            values[name] = _get_values(other).get(name, "")
        elif not _has_later_corrections(study, other, name):
            preferred, rejected = (_get_values(record).get(name, "") for record in options.choose(study, other))
            corrections.append(Correction(get_timestamp(), name, rejected, preferred, "preferred in a merge"))
            values[name] = preferred
    if set(corrections) == set(study.corrections):
        return study
    group = values.pop("group", None) or None
    assigned = study.assigned or other.assigned
    return replace(study, demographics=values, group=group, assigned=assigned, corrections=corrections)


def merge_metadata(study: MetadataTable, other: MetadataTable, options: MergeOptions) -> MetadataTable:
    """Return the union of two metadata tables. A replacement in one table supersedes the earlier value."""
    study_ids = {normalise_id(name): name for name in (*study.replaced, *study.people)}
    people = {name: dict(row) for name, row in study.people.items()}
    replaced = {name: dict(row) for name, row in study.replaced.items()}
    conflicts = []
    for other_id in other.replaced | other.people:
        name = study_ids.get(normalise_id(other_id), other_id)
        row = people.setdefault(name, {})
        for column in other.people.get(other_id, {}) | other.replaced.get(other_id, {}):
            histories = study.get_history(name, column), other.get_history(other_id, column)
            history = _merge_histories(*histories)
            if history is None:
                conflicts.append(_describe_conflict(name, column, histories[0][-1], histories[1][-1]))
                preferred, rejected = options.choose(*histories)
                history = [*rejected, *preferred]
            row[column] = history[-1]
            if len(history) > 1:
                replaced.setdefault(name, {})[column] = history[:-1]
    options.check_preference(conflicts)
    people = {name: {column: value for column, value in row.items() if value} for name, row in people.items()}
    return MetadataTable(people, list(dict.fromkeys([*study.factors, *other.factors])), replaced)


def _merge_histories(study: list[str], other: list[str]) -> list[str] | None:
    """Return the history of values that contains both, or None if they diverged and end in different values."""
    if _is_subsequence(other, study):
        return study
    if _is_subsequence(study, other):
        return other
    if normalise_id(study[-1]) == normalise_id(other[-1]):
        first, second = sorted([study, other])
        return [*first[:-1], *second]
    return None


def _is_subsequence(subsequence: Sequence[str], values: Sequence[str]) -> bool:
    remaining_keys = map(normalise_id, values)
    return all(normalise_id(value) in remaining_keys for value in subsequence)


def _describe_conflict(participant_id: str, name: str, study_value: str, other_value: str) -> str:
    return f"the {name} of {participant_id} is {study_value!r} in the study and {other_value!r} in the other copy"
