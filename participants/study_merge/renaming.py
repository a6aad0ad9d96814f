"""Changing or removing participant ids throughout a copy of a study."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..ids import normalise_id
from ..registry import Participant
from ..store.archive import StoredImport
from ..store.sidecars import ImportSidecar, SessionSidecar, Sidecar
from ..withdrawal.records import WithdrawalIndex, WithdrawalRecord, hash_id
from ..withdrawal.row_removal import remove_withdrawn_from_archive, remove_withdrawn_rows, rewrite_rows
from .copies import StudyCopy
from .tables import ImportTable, StoredTable


def rename_participants(copy: StudyCopy, new_ids: Mapping[str, str]) -> StudyCopy:
    """Return `copy` with each id in `new_ids` changed. Registrations and sidecars record the original ids."""
    if not new_ids:
        return copy
    sessions = [_rename_table(table, new_ids, {}) for table in copy.sessions]
    run_ids = {old.sidecar.id: new.sidecar.id for old, new in zip(copy.sessions, sessions, strict=True)}
    participants = [_rename_registration(participant, new_ids) for participant in copy.participants.values()]
    metadata = replace(
        copy.metadata,
        people=_rename_metadata(copy.metadata.people, new_ids),
        replaced=_rename_metadata(copy.metadata.replaced, new_ids),
    )
    return replace(
        copy,
        participants={participant.id: participant for participant in participants},
        sessions=sessions,
        imports=[_rename_table(table, new_ids, run_ids) for table in copy.imports],
        archived_imports=[_rename_table(table, new_ids, run_ids) for table in copy.archived_imports],
        archived_runs=[_rename_table(table, new_ids, run_ids) for table in copy.archived_runs],
        metadata=metadata,
        attachments={_rename_path(path, new_ids): source for path, source in copy.attachments.items()},
    )


def remove_participants(copy: StudyCopy, participant_ids: Collection[str]) -> StudyCopy:
    """Return `copy` without the data of `participant_ids`, as `withdraw` leaves it, and their attachments."""
    if not participant_ids:
        return copy
    withdrawn = WithdrawalIndex([WithdrawalRecord(name, hash_id(name), "") for name in participant_ids])
    imports = (remove_withdrawn_rows(StoredImport(table.content, table.sidecar), withdrawn) for table in copy.imports)
    archived = [StoredImport(table.content, table.sidecar) for table in copy.archived_imports]
    return replace(
        copy,
        participants={name: record for name, record in copy.participants.items() if name not in participant_ids},
        sessions=[table for table in copy.sessions if table.sidecar.participant not in participant_ids],
        imports=_update_imports(copy.imports, imports),
        archived_imports=_update_imports(copy.archived_imports, remove_withdrawn_from_archive(archived, withdrawn)),
        archived_runs=[table for table in copy.archived_runs if not any(map(withdrawn.find, table.participant_ids))],
        metadata=copy.metadata.remove_withdrawn(withdrawn),
        attachments={
            path: source
            for path, source in copy.attachments.items()
            if get_attachment_owner(path) not in participant_ids
        },
    )


def get_attachment_owner(path: Path) -> str | None:
    """Return the id in a `path` below participants/ID/, which may itself be under set-aside/NAME/."""
    parts = path.parts[:-1]
    return parts[parts.index("participants") + 1] if "participants" in parts[:-1] else None


def _update_imports(tables: list[ImportTable], remainders: Iterable[StoredImport | None]) -> list[ImportTable]:
    """Return the remainder of each of `tables` that has one. An unchanged table keeps the bytes of its sidecar."""
    return [
        table if remainder.content == table.content else StoredTable(remainder.sidecar, remainder.content)
        for table, remainder in zip(tables, remainders, strict=True)
        if remainder
    ]


def _rename_registration(participant: Participant, new_ids: Mapping[str, str]) -> Participant:
    new_id = new_ids.get(participant.id, participant.id)
    original_id = participant.original_id or participant.id
    return replace(participant, id=new_id, original_id=None if original_id == new_id else original_id)


def _rename_table[Kind: Sidecar](
    table: StoredTable[Kind], new_ids: Mapping[str, str], run_ids: Mapping[str, str]
) -> StoredTable[Kind]:
    sidecar = table.sidecar
    table_ids = {name: new_ids.get(name, name) for name in table.participant_ids}
    changed_ids = {old: new for old, new in table_ids.items() if old != new}
    content = rewrite_rows(table.content, participant=changed_ids) if changed_ids else table.content
    if isinstance(sidecar, SessionSidecar):
        new_id = new_ids.get(sidecar.participant, sidecar.participant)
        return table.update(content, participant=new_id)
    if isinstance(sidecar, ImportSidecar):
        original_ids = {new: (sidecar.original_ids or {}).get(old, old) for old, new in table_ids.items()}
        renamed = {new_ids.get(old, old): new_ids.get(new, new) for old, new in (sidecar.renamed or {}).items()}
        return table.update(
            content,
            original_ids={new: original for new, original in original_ids.items() if new != original} or None,
            renamed=renamed or None,
            beside=sidecar.beside and sorted(run_ids.get(run_id, run_id) for run_id in sidecar.beside),
        )
    return table


def _rename_metadata(rows: Mapping[str, Any], new_ids: Mapping[str, str]) -> dict[str, Any]:
    """Return `rows` under `new_ids`, which match in any spelling. A renamed row overrides one with its new id."""
    new_ids_by_key = {normalise_id(old): new for old, new in new_ids.items()}
    renamed_rows = {
        new_ids_by_key[normalise_id(name)]: row for name, row in rows.items() if normalise_id(name) in new_ids_by_key
    }
    used_keys = {*new_ids_by_key, *map(normalise_id, new_ids.values())}
    return {name: row for name, row in rows.items() if normalise_id(name) not in used_keys} | renamed_rows


def _rename_path(path: Path, new_ids: Mapping[str, str]) -> Path:
    owner = get_attachment_owner(path)
    if owner is None:
        return path
    index = path.parts.index("participants") + 1
    return Path(*path.parts[:index], new_ids.get(owner, owner), *path.parts[index + 1 :])
