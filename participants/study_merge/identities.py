"""Deciding which ids of two copies of a study denote the same participant."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, count

from ...core.errors import UserError
from ...core.files import hash_record
from ...core.messages import format_option, join_truncated
from ..ids import check_id, normalise_id
from ..store.archive import StoredImport
from ..withdrawal.records import WithdrawalIndex, hash_id
from ..withdrawal.row_removal import compose_renames
from .copies import StudyCopy
from .options import MergeOptions, abort_merge
from .tables import ImportTable

SIGNATURE_RT_COUNT = 8  # A participant's first RTs identify them, if at least half of these are distinct.


@dataclass(frozen=True)
class IdMatching:
    new_ids: dict[str, str]  # from an id of the other copy to its id in the study, where the two differ
    prefixed_ids: dict[str, str]  # the part of `new_ids` that this merge assigns


def collect_identity_keys(copy: StudyCopy, follow_corrections: bool) -> dict[str, set[str]]:
    """Return, by id, the keys of each participant's registration and of the imports that hold them.

    Where a corrected import changed an id, the replaced import counts for the new id only if `follow_corrections`.
    """
    keys: dict[str, set[str]] = defaultdict(set)
    for participant in copy.participants.values():
        keys[participant.id].add(participant.identity_key)
    archived = [StoredImport(table.content, table.sidecar) for table in copy.archived_imports]
    archived_ids = {stored.sidecar.id for stored in archived}
    for table in (*copy.imports, *copy.archived_imports):
        renames = compose_renames(table.sidecar, archived)
        import_ids = (table.sidecar.id, *table.sidecar.replaces)
        for name in table.participant_ids:
            if follow_corrections or name not in renames:
                # An archived ancestor adds its own keys, and only for the participants that it really holds.
                import_key, *ancestor_keys = table.sidecar.get_identity_keys(name)
                pairs = zip(import_ids[1:], ancestor_keys, strict=True)
                keys[renames.get(name, name)] |= {import_key, *(key for id_, key in pairs if id_ not in archived_ids)}
    return keys


def match_ids(study: StudyCopy, other: StudyCopy, obsolete_ids: Collection[str], options: MergeOptions) -> IdMatching:
    """Return the id in `study` of each participant of `other`. Raise `UserError` if two participants share an id.

    `obsolete_ids` are the imports that one of the copies has replaced, whose participants occupy no id.
    """
    matches = _match_by_keys(study, other)
    study_ids = {normalise_id(name): name for name in _list_occupied_ids(study, obsolete_ids)}
    study_withdrawn = WithdrawalIndex(study.withdrawals)
    other_withdrawn = WithdrawalIndex(other.withdrawals)
    colliding_ids = [name for name in study_ids.values() if other_withdrawn.find(name)]
    for name in sorted(_list_occupied_ids(other, obsolete_ids) - matches.keys()):
        study_id = study_ids.get(normalise_id(name))
        if study_id and is_listed(name, options.same_ids):
            _check_single_registration(study, other, study_id, name)
            matches[name] = study_id
        elif study_id or study_withdrawn.find(name):
            colliding_ids.append(name)
    prefixed_ids = _assign_prefixed_ids(colliding_ids, study, other, options)
    new_ids = {name: study_id for name, study_id in matches.items() if name != study_id}
    return IdMatching(new_ids | prefixed_ids, prefixed_ids)


def check_same_ids(study: StudyCopy, other: StudyCopy, options: MergeOptions) -> None:
    """Raise `UserError` if `options.same_ids` has an id whose participant has another id in one of the copies."""
    renamed_ids = _list_renamed_ids(study, other) if options.same_ids else []
    if ids := [name for name in options.same_ids if is_listed(name, renamed_ids)]:
        raise UserError(
            f"the participant {join_truncated(ids)} of one copy is stored under another id in the other. Omit "
            f"{format_option('same', ids)}."
        )


def _list_renamed_ids(study: StudyCopy, other: StudyCopy) -> list[str]:
    """Return both ids of each participant who has different ids in the two copies."""
    pairs = _match_by_keys(study, other).items()
    return [name for pair in pairs if normalise_id(pair[0]) != normalise_id(pair[1]) for name in pair]


def is_listed(participant_id: str, participant_ids: Collection[str]) -> bool:
    """Return True if `participant_ids` has `participant_id` in any spelling."""
    return normalise_id(participant_id) in map(normalise_id, participant_ids)


def _list_occupied_ids(copy: StudyCopy, obsolete_ids: Collection[str]) -> set[str]:
    imports = [table for table in copy.imports if table.sidecar.id not in obsolete_ids]
    return {*copy.participants, *(name for table in imports for name in table.participant_ids)}


def _match_by_keys(study: StudyCopy, other: StudyCopy) -> dict[str, str]:
    study_ids_by_key = defaultdict(set)
    for name, key in _iterate_keys(study):
        study_ids_by_key[key].add(name)
    candidates: dict[str, set[str]] = defaultdict(set)
    for name, key in _iterate_keys(other):
        candidates[name] |= study_ids_by_key.get(key, set())
    return {name: name if name in matches else min(matches) for name, matches in candidates.items() if matches}


def _iterate_keys(copy: StudyCopy) -> Iterator[tuple[str, str]]:
    for name, keys in collect_identity_keys(copy, follow_corrections=False).items():
        yield from ((name, key) for key in keys)
    for table in copy.imports:
        yield from _hash_first_rts(table).items()


def _hash_first_rts(table: ImportTable) -> dict[str, str]:
    """Return a key from each participant's id and first RTs, which matches their rows in a renamed or longer file."""
    if "rt" not in table.arrow_table.schema.names:
        return {}
    grouped = table.arrow_table.group_by("participant", use_threads=False).aggregate([("rt", "list")])
    keys = {}
    for name, rts in zip(grouped["participant"].to_pylist(), grouped["rt_list"], strict=True):
        first_rts = rts.values[:SIGNATURE_RT_COUNT].to_pylist()
        if 2 * len(set(first_rts)) >= SIGNATURE_RT_COUNT:
            original_id = (table.sidecar.original_ids or {}).get(name, name)
            keys[name] = hash_record([normalise_id(original_id), first_rts])
    return keys


def _check_single_registration(study: StudyCopy, other: StudyCopy, study_id: str, other_id: str) -> None:
    if study_id in study.participants and other_id in other.participants:
        raise UserError(
            f"{other_id} was registered separately in each copy, and two registrations cannot be combined. Omit "
            f"{format_option('same', [other_id])}, and pass {format_option('prefix', 'B-')} to keep both."
        )


def _assign_prefixed_ids(
    colliding_ids: list[str], study: StudyCopy, other: StudyCopy, options: MergeOptions
) -> dict[str, str]:
    """Return each of `colliding_ids` with `options.prefix`. Raise `UserError` if that is not set, or is in use too."""
    used_hashes = {hash_id(name) for copy in (study, other) for name in copy.participant_ids}
    used_hashes |= {record.id_hash for copy in (study, other) for record in copy.withdrawals}
    if colliding_ids and not options.prefix:
        prefixes = chain(["B-"], (f"B{number}-" for number in count(2)))
        prefix = next(text for text in prefixes if used_hashes.isdisjoint(hash_id(text + id_) for id_ in colliding_ids))
        abort_merge(
            [f"each copy has its own participant with the id {join_truncated(colliding_ids)}"],
            _describe_collision(colliding_ids, prefix, study, other),
        )
    prefixed_ids = {name: options.prefix + name for name in colliding_ids}
    for name, new_id in prefixed_ids.items():
        if hash_id(new_id) in used_hashes:
            raise UserError(f"the id {new_id} is in use too. Pass a different {format_option('prefix')}.")
        if name in other.participants:
            check_id(new_id, [])
    return prefixed_ids


def _describe_collision(colliding_ids: list[str], prefix: str, study: StudyCopy, other: StudyCopy) -> str:
    """Return the hint for `prefix`, and for `same` where the records allow it."""
    hint = (
        f"To keep both, merge this copy alone with {format_option('prefix', prefix)}, which stores its "
        f"{colliding_ids[0]} as {prefix}{colliding_ids[0]}."
    )
    uncertain_ids = [name for name in colliding_ids if not (name in study.participants and name in other.participants)]
    renamed_ids = _list_renamed_ids(study, other)
    uncertain_ids = [name for name in uncertain_ids if not is_listed(name, renamed_ids)]
    if uncertain_ids:
        hint += f" If an id denotes the same participant in both, pass {format_option('same', uncertain_ids)}."
    withdrawn = WithdrawalIndex([*study.withdrawals, *other.withdrawals])
    if withdrawn_ids := [name for name in uncertain_ids if withdrawn.find(name)]:
        hint += f" That deletes the data of {join_truncated(withdrawn_ids)}, who withdrew in one copy."
    return hint
