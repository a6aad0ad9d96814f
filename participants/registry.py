"""The registration record of each participant, and the lock that prevents concurrent sessions of one id."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from ..core.errors import UserError
from ..core.files import hash_record, write_json
from ..core.json_records import get_timestamp, write_record
from ..core.transaction import LOCK_DIRECTORY, acquire_lock
from .ids import normalise_id

RECORD_FILE_NAME = "participant.json"
STAMP_PREFIX = "registered-"


@dataclass(frozen=True)
class Correction:
    """A change of one registered value, from `was` to `now`."""

    time: str
    name: str  # of a demographic, or 'group'
    was: str
    now: str
    reason: str


@dataclass(frozen=True)
class Participant:
    """A participant (or the demo's robot) and their assigned conditions."""

    FORMAT: ClassVar[int] = 3

    id: str
    observer: str
    pilot: bool
    task_order: list[str]
    keys_swapped: bool
    registered: str = ""
    consent: dict[str, Any] = field(default_factory=dict)
    demographics: dict[str, str] = field(default_factory=dict)
    group: str | None = None
    assigned: str | None = None  # the assignment method of `group`: "random" or "entered"
    strata: list[str] = field(default_factory=list)  # the demographics that a random group was balanced within
    block_sizes: list[int] = field(default_factory=list)  # of the permuted blocks behind the group; since format 3
    first_form: int = 0
    variant_orders: dict[str, list[str]] = field(default_factory=dict)  # by task
    corrections: list[Correction] = field(default_factory=list)
    original_id: str | None = None  # the id at registration, if a merge stored the participant under another

    @property
    def identity_key(self) -> str:
        """A hash that is equal in every copy of this registration, whatever its id is there."""
        return hash_record(["registration", self.original_id or self.id, self.registered])[:16]

    def order_tasks(self, tasks: Sequence[str]) -> list[str]:
        """Return `tasks` in this participant's order, with tasks that were added after the registration last."""
        return [task for task in dict.fromkeys([*self.task_order, *tasks]) if task in tasks]


def get_participant_directory(study_directory: Path, participant_id: str) -> Path:
    return study_directory / "participants" / participant_id


def get_stamp_name(registered: str) -> str:
    """Return the name of the stamp file, which is unique to the registration at the time `registered`."""
    return f"{STAMP_PREFIX}{hash_record(registered)[:12]}.json"


def register_participant(study_directory: Path, participant: Participant) -> None:
    """Write the record of `participant` and its stamp file.

    The stamp remains if another participant's directory is copied over this one, which reveals the collision.
    """
    directory = get_participant_directory(study_directory, participant.id)
    write_record(directory / RECORD_FILE_NAME, participant)
    write_json(directory / get_stamp_name(participant.registered), {"format": 1, "registered": participant.registered})


def lock_participant(study_directory: Path, participant_id: str) -> AbstractContextManager[None]:
    """Return an inter-process lock on all spellings of `participant_id`, which raises `UserError` if it is held."""
    lock_path = study_directory / LOCK_DIRECTORY / f"{hash_record(normalise_id(participant_id))[:16]}.lock"
    return acquire_lock(lock_path, f"Another session of {participant_id} is running. End that one first.")


def apply_corrections(
    participant: Participant, demographics: Mapping[str, str], group: str | None, reason: str
) -> Participant:
    """Return `participant` with `demographics` and `group` applied, and a `Correction` for each changed value."""
    if group and participant.assigned == "random" and group != participant.group:
        raise UserError(
            f"{participant.id} was assigned to {participant.group} at random, which cannot be changed. If they did the "
            "wrong group's tasks, list them under exclusions.participants."
        )
    old_values = {"group": participant.group or "", **participant.demographics}
    new_values = dict(demographics)
    if group:
        new_values["group"] = group
        participant = replace(participant, group=group, assigned=participant.assigned or "entered")
    corrections = [
        Correction(get_timestamp(), name, old_values.get(name, ""), value, reason)
        for name, value in new_values.items()
        if value != old_values.get(name, "")
    ]
    return replace(
        participant,
        demographics=participant.demographics | dict(demographics),
        corrections=[*participant.corrections, *corrections],
    )
