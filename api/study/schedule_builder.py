"""Expanding the design's groups, sessions and changes, and the tasks' variants, into a schedule of runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...core.errors import UserError
from ...core.messages import join_words
from ...core.procedure import Design, Procedure
from ...core.settings import merge_settings
from ...core.task import Task
from ...participants.design.schedule import RunKey, Schedule, ScheduledRun
from ...participants.design.settings import StudyDesign
from .config import StudyConfig, check_settings

SELECTOR_KEYS = ("group", "session", "tasks")


@dataclass(frozen=True)
class ScheduleOverride:
    """One `[[design.changes]]` entry. Empty `groups` or `sessions` match all of them."""

    groups: list[str]
    sessions: list[str]
    tasks: list[str] | None
    settings: dict[str, dict[str, Any]]  # by task

    def is_applicable(self, group: str | None, session: str | None) -> bool:
        return (not self.groups or group in self.groups) and (not self.sessions or session in self.sessions)


@dataclass(frozen=True)
class _BankSpec:
    task: str
    design: Design
    label: str | None = None  # None for the task's `[TASK.bank]`

    @property
    def name(self) -> str:
        return f"{self.task}.{self.label}" if self.label else self.task


class ScheduleBuilder:
    """Applies each override to `raw_settings`, the parsed study file, and validates the result like the file itself."""

    def __init__(
        self, config: StudyConfig, raw_settings: dict[str, Any], tasks: Mapping[str, Task], listed_tasks: Sequence[str]
    ) -> None:
        self._config = config
        self._raw_settings = raw_settings
        self._tasks = tasks
        self._listed_tasks = listed_tasks
        self._banks = [_BankSpec(task, config.get_procedure(task).bank) for task in listed_tasks]

    def build(self) -> Schedule:
        design = self._config.design
        overrides = [
            _parse_override(entry, f"in change {number} of design.changes,", design, self._listed_tasks)
            for number, entry in enumerate(design.changes, 1)
        ]
        runs_by_group = {group: self._list_group_runs(group, overrides) for group in design.groups or [None]}
        return Schedule(design, tuple(self._listed_tasks), runs_by_group)

    def _list_group_runs(self, group: str | None, overrides: list[ScheduleOverride]) -> tuple[ScheduledRun, ...]:
        runs: list[ScheduledRun] = []
        for session in self._config.design.sessions or [None]:
            session_overrides = [override for override in overrides if override.is_applicable(group, session)]
            task_lists = [override.tasks for override in session_overrides if override.tasks is not None]
            for task in task_lists[-1] if task_lists else self._listed_tasks:
                task_overrides = [override for override in session_overrides if task in override.settings]
                runs += self._iter_task_runs(RunKey(session, task, None), group, task_overrides)
        if not runs:
            subject = f"the group {group}" if group else "participants"
            raise UserError(f"design.changes leave {subject} no task to do.")
        return tuple(runs)

    def _iter_task_runs(
        self, task_key: RunKey, group: str | None, overrides: list[ScheduleOverride]
    ) -> Iterator[ScheduledRun]:
        for key, procedure in self._iter_procedures(task_key, group, overrides):
            bank = self._register_bank(_BankSpec(key.task, procedure.bank, _format_bank_label(key, group, overrides)))
            yield ScheduledRun(key, procedure, bank.name, bank.label)

    def _iter_procedures(
        self, key: RunKey, group: str | None, overrides: list[ScheduleOverride]
    ) -> Iterator[tuple[RunKey, Procedure]]:
        """Yield the task's settings after `overrides`, or those of each variant if it has variants."""
        section = self._raw_settings.get(key.task, {})
        procedure = self._config.get_procedure(key.task)
        for override in overrides:
            section = merge_settings(section, override.settings[key.task])
        if overrides:
            scopes = [f"the {kind} {name}" for kind, name in (("group", group), ("session", key.session)) if name]
            procedure = self._validate_section(key.task, section, f"for {join_words(scopes)}")
        if not procedure.variants:
            yield key, procedure
        base_section = {name: value for name, value in section.items() if name != "variants"}
        for variant, variant_settings in procedure.variants.items():
            variant_section = merge_settings(base_section, variant_settings)
            variant_procedure = self._validate_section(key.task, variant_section, f"in the variant {variant}")
            yield key._replace(variant=variant), variant_procedure

    def _validate_section(self, task: str, section: dict[str, Any], source: str) -> Procedure:
        return check_settings({task: section}, self._tasks, source).get_procedure(task)

    def _register_bank(self, candidate: _BankSpec) -> _BankSpec:
        """Return the first registered bank with the task and design of `candidate`, or else register `candidate`."""
        for bank in self._banks:
            if bank.task == candidate.task and bank.design.model_dump() == candidate.design.model_dump():
                return bank
        if any(bank.name.casefold() == candidate.name.casefold() for bank in self._banks):
            raise UserError(
                f"two different banks would be called {candidate.name}. Rename a group, session or variant."
            )
        self._banks.append(candidate)
        return candidate


def _format_bank_label(key: RunKey, group: str | None, overrides: list[ScheduleOverride]) -> str | None:
    """Join the group and the session, if `overrides` make the bank depend on them, and the variant."""
    bank_overrides = [override for override in overrides if override.settings[key.task].keys() & {"bank", "variants"}]
    parts = []
    if any(override.groups for override in bank_overrides):
        parts.append(group)
    if any(override.sessions for override in bank_overrides):
        parts.append(key.session)
    parts.append(key.variant)
    return ".".join(filter(None, parts)) or None


def _parse_override(
    entry: dict[str, Any], location: str, design: StudyDesign, tasks: Sequence[str]
) -> ScheduleOverride:
    """Validate one `entry` of `design.changes`. `location` prefixes any error message."""

    def parse_selector(key: str, valid_names: Sequence[str], source: str) -> list[str]:
        value = entry.get(key, [])
        names = value if isinstance(value, list | tuple) else [value]
        for name in names:
            if name not in valid_names:
                raise UserError(
                    f"{location} {key} has {name!r}, but {source} lists {join_words(valid_names) or 'none'}."
                )
        return list(dict.fromkeys(names))

    groups = parse_selector("group", design.groups, "design.groups")
    sessions = parse_selector("session", design.sessions, "design.sessions")
    sections = {key: value for key, value in entry.items() if key not in SELECTOR_KEYS}
    for key, section in sections.items():
        if key not in tasks or not isinstance(section, dict):
            raise UserError(
                f"{location} {key} is not group, session, tasks, or the settings of one of the study's tasks, as in "
                f"{tasks[0]}.test_trials = 48."
            )
    if not groups and not sessions:
        raise UserError(f"{location} specify which group or session it applies to.")
    selected_tasks = parse_selector("tasks", tasks, "the study") if "tasks" in entry else None
    return ScheduleOverride(groups, sessions, selected_tasks, sections)
