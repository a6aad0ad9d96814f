"""The records of withdrawn participants. Each has its own file, so that merging two studies takes their union."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from ...core.files import hash_record
from ...core.json_records import read_fields, validate_record, write_record
from ..ids import normalise_id

WITHDRAWAL_DIRECTORY = Path("participants", "_withdrawn")
HIDDEN_ID = "(a file's name)"


@dataclass(frozen=True)
class Digest:
    """A hash that is truncated to fewer bits than its input holds, so that many inputs share it."""

    bit_count: int
    value: int
    design: int = 0  # a hash of the trials' conditions, which must be equal too


@dataclass(frozen=True)
class RunFingerprint:
    """What identifies one run of a withdrawn participant under another id. See `fingerprints.py`."""

    task: str
    trial_count: int
    source_id_hash: str  # of the id without the import's prefix
    rt_windows: tuple[int, ...]
    sorted_rts: Digest | None  # None for a run without RTs
    condition_columns: tuple[str, ...]
    item_hashes: tuple[int, ...]  # of `trial_id`, in the order of `sequence`; empty unless the ids are unique
    sequence: Digest  # of `correct`, in order
    cell_counts: Digest  # of `correct` by condition, in any order


@dataclass(frozen=True)
class WithdrawalRecord:
    """The record of one withdrawal."""

    FORMAT: ClassVar[int] = 3

    participant: str  # empty if the id was a file name, which may contain the participant's name
    id_hash: str
    withdrawn: str
    finished: bool = True
    stretches: list[int] = field(default_factory=list)  # format 2 only: short hashes of 6 consecutive RTs
    identity_keys: list[str] = field(default_factory=list)  # of their registration and imports; none before format 3
    fingerprints: list[RunFingerprint] = field(default_factory=list)

    @property
    def displayed_id(self) -> str:
        return self.participant or HIDDEN_ID


@dataclass(frozen=True)
class WithdrawalIndex:
    """The withdrawal records of a study, searchable by id."""

    records: list[WithdrawalRecord]

    @cached_property
    def _by_hash(self) -> dict[str, WithdrawalRecord]:
        return {record.id_hash: record for record in sorted(self.records, key=lambda record: not record.finished)}

    def find(self, participant: str) -> WithdrawalRecord | None:
        """Return the record for any spelling of the id `participant`, or None."""
        return self._by_hash.get(hash_id(participant)) if self.records else None

    def find_registered(self, participant: str) -> WithdrawalRecord | None:
        """Return the record for a registered `participant`. Format 1 could register A1 and A01 separately."""
        record = self.find(participant)
        if not record or participant.isdecimal() or not record.participant:
            return record
        matches = (record for record in self.records if record.participant.casefold() == participant.casefold())
        return next(matches, None)


def hash_id(participant: str) -> str:
    return hash_record(normalise_id(participant))[:16]


def read_withdrawals(study: Path) -> WithdrawalIndex:
    records = []
    for path in sorted((study / WITHDRAWAL_DIRECTORY).glob("[!.]*.json")):
        fields = read_fields(path, WithdrawalRecord.FORMAT)
        fields.setdefault("id_hash", hash_id(str(fields.get("participant"))))  # absent in format 1
        records.append(validate_record(WithdrawalRecord, fields, path))
    return WithdrawalIndex(records)


def merge_records(first: WithdrawalRecord, second: WithdrawalRecord) -> WithdrawalRecord:
    """Return the union of two records of one id. The result does not depend on their order."""
    return WithdrawalRecord(
        participant=min(first.participant, second.participant),
        id_hash=first.id_hash,
        withdrawn=min(first.withdrawn, second.withdrawn),
        finished=first.finished and second.finished,
        stretches=sorted({*first.stretches, *second.stretches}),
        identity_keys=sorted({*first.identity_keys, *second.identity_keys}),
        fingerprints=sorted({*first.fingerprints, *second.fingerprints}, key=repr),
    )


def get_record_path(record: WithdrawalRecord) -> Path:
    """Return the path of the record's file, relative to the study directory."""
    name = hash_record(record.participant)[:16] if record.participant else record.id_hash
    return WITHDRAWAL_DIRECTORY / f"{name}.json"


def write_withdrawal_record(study: Path, record: WithdrawalRecord) -> None:
    write_record(study / get_record_path(record), record)
