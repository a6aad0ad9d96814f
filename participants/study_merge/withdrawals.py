"""Applying each copy's withdrawals to the same participants in the other copy."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...core.messages import format_option, join_truncated
from ..response_table import Columns
from ..store.runs import StoredTableParser, read_responses
from ..store.sidecars import ImportSidecar
from ..withdrawal.fingerprints import WithdrawalMatch, WithdrawalMatcher
from ..withdrawal.records import WithdrawalIndex, WithdrawalRecord, get_record_path, hash_id, merge_records
from ..withdrawal.rt_fingerprints import hash_windows
from .copies import StudyCopy
from .identities import collect_identity_keys, is_listed
from .options import MergeOptions, abort_merge
from .renaming import remove_participants
from .tables import StoredTable

MIN_MATCH_BITS = 16  # for responses without RTs to count as a withdrawn participant's, under any id
MIN_SAME_ID_MATCH_BITS = 8  # the same, if the source files give both the same id


@dataclass(frozen=True)
class AppliedWithdrawals:
    study: StudyCopy  # with every withdrawal whose participant it held or had withdrawn already
    other: StudyCopy  # with only the withdrawals of participants that are new to `study`
    removed_ids: list[str]  # of the study


def apply_withdrawals(
    study: StudyCopy, other: StudyCopy, columns: Columns, options: MergeOptions
) -> AppliedWithdrawals:
    """Remove from each copy the participants who withdrew in the other. An equal id alone removes nobody."""
    unfinished = WithdrawalIndex(other.withdrawals)
    other = remove_participants(other, [name for name in other.participant_ids if unfinished.find(name)])
    incoming_records = [replace(record, finished=True) for record in other.withdrawals]
    new_records = [
        record
        for record in incoming_records
        if not any(_is_same_participant(record, existing) for existing in study.withdrawals)
    ]
    removed_from_study = _find_participants(incoming_records, new_records, study, other, columns, options)
    removed_from_other = _find_participants(study.withdrawals, study.withdrawals, other, study, columns, options)
    records = [*study.withdrawals]
    records += [_rename_record(record, name) for name, record in removed_from_study]
    records += [
        replace(record, identity_keys=match.identity_keys)
        for _, match in removed_from_other
        for record in study.withdrawals
        if match.id_hash == record.id_hash
    ]
    for existing in study.withdrawals:
        records += [
            replace(record, participant=existing.participant, id_hash=existing.id_hash)
            for record in incoming_records
            if _is_same_participant(record, existing)
        ]
    applied_hashes = {record.id_hash for _, record in removed_from_study}
    removed_ids = sorted({name for name, _ in removed_from_study})
    study = replace(remove_participants(study, removed_ids), withdrawals=combine_records(records))
    other = remove_participants(other, {name for name, _ in removed_from_other})
    other = replace(other, withdrawals=[record for record in new_records if record.id_hash not in applied_hashes])
    return AppliedWithdrawals(study, other, removed_ids)


def combine_records(records: Iterable[WithdrawalRecord]) -> list[WithdrawalRecord]:
    """Return one record for each id in `records`. A record that gains nothing is returned as it is."""
    records_by_path: dict[Path, WithdrawalRecord] = {}
    for record in records:
        existing = records_by_path.setdefault(get_record_path(record), record)
        if (combined := merge_records(existing, record)) != merge_records(existing, existing):
            records_by_path[get_record_path(record)] = combined
    return list(records_by_path.values())


def rename_records(records: Iterable[WithdrawalRecord], new_ids: Mapping[str, str]) -> list[WithdrawalRecord]:
    """Return `records`, each under its new id if `new_ids` has one for it."""
    new_ids_by_hash = {hash_id(old): new for old, new in new_ids.items()}
    return [
        _rename_record(record, new_ids_by_hash[record.id_hash]) if record.id_hash in new_ids_by_hash else record
        for record in records
    ]


def _rename_record(record: WithdrawalRecord, participant_id: str) -> WithdrawalRecord:
    """Return `record` for `participant_id`. An id that was hidden, because it was a file name, stays hidden."""
    return replace(record, participant=record.participant and participant_id, id_hash=hash_id(participant_id))


def _is_same_participant(first: WithdrawalRecord, second: WithdrawalRecord) -> bool:
    """Return True if two records are of the same participant. Before format 3, only the time shows that."""
    if first.identity_keys and second.identity_keys:
        return not set(first.identity_keys).isdisjoint(second.identity_keys)
    return first.withdrawn == second.withdrawn


def _find_participants(
    records: list[WithdrawalRecord],
    unseen_records: list[WithdrawalRecord],
    copy: StudyCopy,
    records_copy: StudyCopy,
    columns: Columns,
    options: MergeOptions,
) -> list[tuple[str, WithdrawalRecord]]:
    """Return each id of `copy` that one of `records` is of, with that record and the id's identity keys added to it.

    `records_copy` holds the records. Only `unseen_records` are compared by content, with the tables that it lacks.
    """
    keys = collect_identity_keys(copy, follow_corrections=True)
    matches = [(name, record) for record in records for name in keys if not keys[name].isdisjoint(record.identity_keys)]
    undecided_ids = keys.keys() - {name for name, _ in matches}
    same_ids = [name for name in sorted(undecided_ids) if is_listed(name, options.same_ids)]
    matches += [(name, record) for name in same_ids for record in unseen_records if record.id_hash == hash_id(name)]
    uncertain_ids = []
    for name, record, match in _match_content(unseen_records, _list_unshared_tables(copy, records_copy), columns):
        if name in same_ids or (match.is_by_rt and record.id_hash == hash_id(name)):
            matches.append((name, record))
        elif name in undecided_ids and not is_listed(name, options.distinct_ids):
            uncertain_ids.append(name)
    _check_uncertain_ids(sorted(set(uncertain_ids)), copy)
    return [
        (name, replace(record, identity_keys=sorted({*record.identity_keys, *keys[name]}))) for name, record in matches
    ]


def _check_uncertain_ids(participant_ids: list[str], copy: StudyCopy) -> None:
    if participant_ids:
        abort_merge(
            [f"{join_truncated(participant_ids)} in {copy.directory} has the responses of a participant who withdrew"],
            f"If that is the same participant, pass {format_option('same', participant_ids)}, which deletes their "
            f"data; if the match is chance, pass {format_option('distinct', participant_ids)}.",
        )


def _list_unshared_tables(copy: StudyCopy, reference: StudyCopy) -> list[StoredTable[Any]]:
    shared_ids = {table.sidecar.id for table in reference.imports} | reference.replaced_import_ids
    shared_keys = {participant.identity_key for participant in reference.participants.values()}
    sessions = [
        table
        for table in copy.sessions
        if table.sidecar.observer == "human"
        and copy.participants[table.sidecar.participant].identity_key not in shared_keys
    ]
    return [*sessions, *(table for table in copy.imports if table.sidecar.id not in shared_ids)]


def _match_content(
    records: list[WithdrawalRecord], tables: list[StoredTable[Any]], columns: Columns
) -> Iterator[tuple[str, WithdrawalRecord, WithdrawalMatch]]:
    """Yield each id in `tables` whose responses match the fingerprints in one of `records` too well for chance."""
    parser = StoredTableParser(columns)
    for table in tables if records else ():
        responses = read_responses([table.to_run(parser)], columns).sort_values("participant", kind="stable")
        grouped = responses.groupby("participant")
        rt_hashes = hash_windows(responses["rt"].to_numpy(float), grouped.ngroup().to_numpy())
        prefix = table.sidecar.prefix if isinstance(table.sidecar, ImportSidecar) else ""
        for record in records:
            matcher = WithdrawalMatcher([record], responses, rt_hashes)
            for name, rows in grouped.indices.items():
                matches = matcher.find_matches(rows, table.sidecar.task, name.removeprefix(prefix))
                yield from ((name, record, match) for match in matches if _is_significant(match))


def _is_significant(match: WithdrawalMatch) -> bool:
    return match.bit_count >= (MIN_SAME_ID_MATCH_BITS if match.has_same_source_id else MIN_MATCH_BITS)
