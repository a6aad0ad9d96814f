"""The runs that a study's design requires, and which of them are due for a participant."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...core.procedure import Procedure
from ..registry import Participant
from ..store.sidecars import SessionSidecar
from .settings import StudyDesign


class RunKey(NamedTuple):
    """The identifier of a run. A participant has at most one run for each key."""

    session: str | None
    task: str
    variant: str | None

    def __str__(self) -> str:
        labels = ", ".join(filter(None, [self.session, self.variant]))
        return f"{self.task} ({labels})" if labels else self.task


@dataclass(frozen=True)
class ScheduledRun:
    """One run of the design, with its settings after all `design.changes` are applied."""

    key: RunKey
    procedure: Procedure
    bank: str  # the bank's name: the task's name, and "." and `bank_label` if that is set
    bank_label: str | None = None  # the group, session and variant that distinguish `bank` from the default bank


class ParallelForm(NamedTuple):
    """One of `form_count` disjoint subsets of a bank."""

    form_index: int = 0
    form_count: int = 1

    @property
    def name(self) -> str | None:
        return chr(ord("A") + self.form_index) if self.form_count > 1 else None


@dataclass(frozen=True)
class Schedule:
    """The scheduled runs of each group."""

    design: StudyDesign
    tasks: tuple[str, ...]
    runs_by_group: Mapping[str | None, tuple[ScheduledRun, ...]]  # The key is None if the design has no groups.

    @property
    def runs(self) -> list[ScheduledRun]:
        return [run for runs in self.runs_by_group.values() for run in runs]

    @property
    def banks(self) -> dict[str, ScheduledRun]:
        """The first run that uses each bank, by bank name."""
        first_runs: dict[str, ScheduledRun] = {}
        for run in sorted(self.runs, key=lambda run: self.tasks.index(run.key.task)):
            first_runs.setdefault(run.bank, run)
        return first_runs

    @property
    def variants(self) -> dict[str, list[str]]:
        """The variant names of each task that has variants."""
        variants = {}
        for task in self.tasks:
            names = [run.key.variant for run in self.runs if run.key.task == task and run.key.variant]
            if names:
                variants[task] = list(dict.fromkeys(names))
        return variants

    def list_runs(self, participant: Participant) -> list[ScheduledRun]:
        """Return the runs of `participant` in their assigned order, or [] if their group is not in the design."""
        sessions = [None, *self.design.sessions]
        tasks = participant.order_tasks(self.tasks)

        def get_sort_key(run: ScheduledRun) -> tuple[int, int, int]:
            session, task, variant = run.key
            variants = participant.variant_orders.get(task, [])
            variant_index = variants.index(variant) if variant in variants else len(variants)
            return sessions.index(session), tasks.index(task), variant_index

        group = participant.group if self.design.groups else None
        return sorted(self.runs_by_group.get(group, ()), key=get_sort_key)

    def get_run_key(self, sidecar: SessionSidecar) -> RunKey:
        """Return the key of the run of `sidecar`. A run recorded without a session belongs to the first."""
        return RunKey(sidecar.session or next(iter(self.design.sessions), None), sidecar.task, sidecar.variant)

    def list_form_sessions(self, task: str) -> list[str]:
        """Return the sessions that each need a parallel form of the bank of `task`."""
        task_sessions = {run.key.session for run in self.runs if run.key.task == task}
        return [name for name in self.design.sessions if name in task_sessions and self.design.parallel_forms]

    def get_form(self, key: RunKey, first_form: int) -> ParallelForm:
        """Return the form of the run `key`. Cycling through the forms from `first_form` yields a Latin square."""
        sessions = self.list_form_sessions(key.task)
        if key.session not in sessions:
            return ParallelForm()
        return ParallelForm((sessions.index(key.session) + first_form) % len(sessions), len(sessions))

    def list_due_runs(
        self, participant: Participant, started_keys: Collection[RunKey], ended_keys: Collection[RunKey]
    ) -> list[ScheduledRun]:
        """Return the remaining runs of the latest started session, or if there are none, those of the next session."""
        runs = self.list_runs(participant)
        sessions = list(dict.fromkeys(run.key.session for run in runs))
        latest_index = max((sessions.index(key.session) for key in started_keys if key.session in sessions), default=0)
        remaining_runs = [
            run for run in runs if run.key not in ended_keys and run.key.session in sessions[latest_index:]
        ]
        return [run for run in remaining_runs if run.key.session == remaining_runs[0].key.session]
