"""Checking that the runs that a merge adds followed the study's protocols."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...core.messages import format_option, join_words
from ...core.settings import list_differences
from ..design.schedule import RunKey, Schedule
from ..store.sidecars import SessionSidecar
from .copies import StudyCopy
from .options import abort_merge

type DesignCell = tuple[str | None, RunKey]  # a group, and one of its runs


@dataclass(frozen=True)
class RunProtocol:
    settings: dict[str, Any]
    bank_hash: str | None  # None if the bank is not built
    code_hashes: dict[str, str] | None = None  # None for a bundled task, or if none was recorded

    def list_differences(self, other: RunProtocol) -> list[str]:
        changes = list_differences(self.settings, other.settings)
        if self.bank_hash and other.bank_hash and self.bank_hash != other.bank_hash:
            changes.append("the bank")
        if self.code_hashes and other.code_hashes and self.code_hashes != other.code_hashes:
            changes.append("the task's code")
        return changes


@dataclass(frozen=True)
class StudySettings:
    """What the study file and the built banks of the study prescribe now."""

    schedule: Schedule
    protocols: Mapping[DesignCell, RunProtocol]
    bank_hashes: Mapping[str, str]  # by the name of each bank that is built


def check_protocols(study: StudyCopy, other: StudyCopy, settings: StudySettings, task_names: Collection[str]) -> None:
    """Raise `UserError` if `other` adds a run with a protocol that `study` has not used for that run and group.

    Where `study` has no such run, its `settings` are the reference. Pilots and robots are not checked.
    """
    import_ids = {table.sidecar.id for table in study.imports}
    conflicts = [
        f"the import {table.sidecar.id} is of the task {table.sidecar.task}, which the study does not list"
        for table in other.imports
        if table.sidecar.task not in task_names and table.sidecar.id not in import_ids
    ]
    conflicts += _list_protocol_conflicts(study, other, settings)
    if conflicts:
        abort_merge(
            conflicts,
            f"To analyse these runs together anyway, pass {format_option('accept_change', True)}; status then shows "
            "who had which protocol. Otherwise keep the two copies as separate studies.",
        )


def _list_protocol_conflicts(study: StudyCopy, other: StudyCopy, settings: StudySettings) -> Iterator[str]:
    used_protocols: dict[DesignCell, list[RunProtocol]] = defaultdict(list)
    for _, cell, protocol in _iterate_runs(study, settings.schedule):
        if protocol not in used_protocols[cell]:
            used_protocols[cell].append(protocol)
    reported = []
    for sidecar, cell, protocol in _iterate_runs(other, settings.schedule):
        references = used_protocols.get(cell) or ([settings.protocols[cell]] if cell in settings.protocols else [])
        changes = min((reference.list_differences(protocol) for reference in references), key=len, default=None)
        if changes != [] and (cell[1], changes) not in reported:
            reported.append((cell[1], changes))
            group = f" in the group {sidecar.group}" if sidecar.group else ""
            cause = f"with other settings ({join_words(changes)})" if changes else "outside the study's design"
            yield f"{sidecar.participant} ran {cell[1]}{group} {cause}"


def _iterate_runs(copy: StudyCopy, schedule: Schedule) -> Iterator[tuple[SessionSidecar, DesignCell, RunProtocol]]:
    for table in copy.sessions:
        sidecar = table.sidecar
        if sidecar.observer == "human" and not sidecar.pilot:
            group = sidecar.group or copy.participants[sidecar.participant].group
            cell = group, schedule.get_run_key(sidecar)
            yield sidecar, cell, RunProtocol(sidecar.protocol, sidecar.bank_hash, sidecar.code_hashes)
