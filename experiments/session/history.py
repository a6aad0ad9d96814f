"""A participant's stored runs, compared with their schedule."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from ...participants.design.schedule import RunKey, Schedule, ScheduledRun
from ...participants.registry import Participant
from ...participants.store.runs import Run
from ...participants.store.scan import StoreSnapshot
from ...participants.store.sidecars import SessionSidecar

SessionRun = Run[SessionSidecar]


@dataclass(frozen=True)
class RunHistory:
    """The stored `runs` of `participant`, and the `schedule` that applies to them."""

    participant: Participant
    runs: Mapping[RunKey, SessionRun]
    schedule: Schedule

    @classmethod
    def from_store(cls, store: StoreSnapshot, participant: Participant, schedule: Schedule) -> Self:
        runs = {
            schedule.get_run_key(run.sidecar): run
            for run in store.select_runs(SessionSidecar)
            if run.sidecar.participant == participant.id
        }
        return cls(participant, runs, _restore_unfinished_runs(schedule, participant, runs))

    @property
    def scheduled_runs(self) -> list[ScheduledRun]:
        return self.schedule.list_runs(self.participant)

    @property
    def ended_keys(self) -> list[RunKey]:
        return [key for key, run in self.runs.items() if run.sidecar.ended]

    @property
    def due_runs(self) -> list[ScheduledRun]:
        """The rest of the latest session that the participant began, or else all of their next session."""
        return self.schedule.list_due_runs(self.participant, self.runs, self.ended_keys)

    def is_returning(self, session: str | None) -> bool:
        """Return True if the participant has stored runs, but none in `session`."""
        return bool(self.runs) and all(key.session != session for key in self.runs)

    def list_skipped_runs(self, next_key: RunKey) -> list[RunKey]:
        """Return the keys of the unfinished runs in the sessions before that of `next_key`."""
        keys = [run.key for run in self.scheduled_runs]
        earlier_keys = keys[: keys.index(next_key)]
        return [key for key in earlier_keys if key.session != next_key.session and key not in self.ended_keys]


def get_start_time(run: SessionRun) -> datetime:
    return datetime.fromisoformat(run.sidecar.started)


def _restore_unfinished_runs(
    schedule: Schedule, participant: Participant, runs: Mapping[RunKey, SessionRun]
) -> Schedule:
    """Return `schedule` for `participant`, with each unfinished run as scheduled for the group in which it began.

    It differs from `schedule` only after a correction of `participant.group`.
    """
    if participant.group not in schedule.runs_by_group:
        return schedule
    scheduled_runs = {scheduled.key: scheduled for scheduled in schedule.runs_by_group[participant.group]}
    for key, run in runs.items():
        if not run.sidecar.ended:
            original_runs = schedule.runs_by_group.get(run.sidecar.group, ())
            scheduled_runs |= {original.key: original for original in original_runs if original.key == key}
    return replace(
        schedule, runs_by_group={**schedule.runs_by_group, participant.group: tuple(scheduled_runs.values())}
    )
