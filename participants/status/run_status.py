"""The progress and data quality of a run, and the verdict that the experimenter reads.

This module avoids pandas, whose import takes longer than all the rest of `status`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from statistics import fmean, median
from typing import Any, NamedTuple

from ...core.files import hash_record
from ..exclusion_rules import Exclusions, ImportedRun, estimate_planned_counts
from ..ids import normalise_id
from ..store.runs import Run
from ..store.sidecars import ImportSidecar, SessionSidecar

MAX_FLAGGED_TRIAL_RATE = 0.1
MIN_REVERSAL_TRIAL_COUNT = 16  # With fewer trials, guessing too often scores far below chance.
GET_RUN_KEY = attrgetter("participant", "task", "session", "variant", "pilot")
type CriteriaGetter = Callable[[str], tuple[Exclusions, float]]  # from a task name to its rules and chance level


@dataclass(frozen=True)
class TaskStatus:
    """The status of one participant in one task. The statistics are computed over test trials."""

    participant: str
    task: str
    # Of a run: not begun, due, unfinished, complete, failed practice, imported or in doubt. Of an id: withdrawn, or
    # withdrawal unfinished. Of a file, which the verdict names: problem, or not read.
    state: str
    observer: str = "human"
    pilot: bool = False
    trials: int | None = None
    planned: int | None = None
    accuracy: float | None = None
    median_rt: float | None = None  # s
    too_fast: int | None = None
    timeouts: int | None = None
    dropped_frames: int | None = None
    verdict: str = ""
    protocol: str = ""  # the same for runs with the same procedure and bank
    group: str | None = None
    session: str | None = None
    variant: str | None = None
    code_hash: str = ""  # of a custom task's code; empty if none was recorded
    import_ids: tuple[str, ...] = ()  # of the imports that hold these trials


class Response(NamedTuple):
    """The columns of a trial that a status is computed from."""

    participant: str
    task: str
    session: str | None
    variant: str | None
    pilot: bool | None
    practice: bool | None
    correct: bool | None
    rt: float | None
    outcome: str | None
    dropped_frames: float | None


def assess_session(run: Run[SessionSidecar], get_criteria: CriteriaGetter) -> TaskStatus:
    """Return the status of `run`, which a session recorded."""
    sidecar = run.sidecar
    status = TaskStatus(sidecar.participant, sidecar.task, "", sidecar.observer, sidecar.pilot)
    status = _assess_responses(status, _read_test_responses(run), sidecar.planned_trials, get_criteria)
    return replace(
        status,
        state="complete" if status.trials == sidecar.planned_trials else sidecar.ended or "unfinished",
        planned=sidecar.planned_trials,
        variant=sidecar.variant,
        protocol=hash_record([sidecar.protocol, sidecar.bank_hash])[:8],
        code_hash=hash_record(sidecar.code_hashes)[:8] if sidecar.code_hashes else "",
    )


def assess_imports(
    runs: Sequence[Run[ImportSidecar]], groups: Mapping[str, str], get_criteria: CriteriaGetter
) -> Iterator[TaskStatus]:
    """Yield a status for each participant, task, session and variant in `runs`. `groups` is keyed by `normalise_id`."""
    responses: dict[tuple[Any, ...], list[Response]] = defaultdict(list)
    import_ids: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for run in runs:
        for key, rows in groupby(map(Response._make, run.iter_rows(Response._fields)), GET_RUN_KEY):
            responses[key] += [response for response in rows if not response.practice]
            import_ids[key].append(run.sidecar.id)
    statuses = [
        TaskStatus(
            participant,
            task,
            "imported",
            pilot=bool(pilot),
            trials=len(responses[participant, task, session, variant, pilot]),
            group=groups.get(normalise_id(participant)),
            session=session,
            variant=variant,
            import_ids=tuple(dict.fromkeys(ids)),
        )
        for (participant, task, session, variant, pilot), ids in import_ids.items()
    ]
    planned_counts = _estimate_planned_counts(statuses)
    for status, key in zip(statuses, import_ids, strict=True):
        yield _assess_responses(status, responses[key], planned_counts.get(status, 0), get_criteria)


def _read_test_responses(run: Run[SessionSidecar]) -> list[Response]:
    return [response for response in map(Response._make, run.iter_rows(Response._fields)) if not response.practice]


def _estimate_planned_counts(statuses: Sequence[TaskStatus]) -> dict[TaskStatus, float]:
    """Return the planned test trial count of each imported run that is not a pilot, as the report estimates it."""
    runs_by_task: dict[str, dict[ImportedRun, TaskStatus]] = defaultdict(dict)
    for status in statuses:
        if status.trials and not status.pilot:
            run = ImportedRun(status.participant, status.group, status.session, status.variant)
            runs_by_task[status.task][run] = status
    planned_counts: dict[TaskStatus, float] = {}
    for runs in runs_by_task.values():
        estimates = estimate_planned_counts({run: status.trials or 0 for run, status in runs.items()})
        planned_counts |= {runs[run]: planned_count for run, planned_count in estimates.items()}
    return planned_counts


def _assess_responses(
    status: TaskStatus, responses: list[Response], planned_count: float, get_criteria: CriteriaGetter
) -> TaskStatus:
    """Return `status` with the statistics and the verdict for `responses`, which are test trials."""
    if not responses:
        return replace(status, trials=0, verdict="no test trials")
    rules, chance_level = get_criteria(status.task)
    trial_count = len(responses)
    max_count = MAX_FLAGGED_TRIAL_RATE * trial_count
    rts = [response.rt for response in responses if response.rt is not None]
    dropped_frames = [int(response.dropped_frames or 0) for response in responses]
    accuracy = fmean([bool(response.correct) for response in responses])
    median_rt = median(rts) if rts else None
    too_fast_count = sum(rt < rules.min_rt for rt in rts)
    timeout_count = sum(response.outcome == "timeout" for response in responses)
    dropping_trial_count = sum(count >= (rules.dropped_frames or 1) for count in dropped_frames)
    is_far_below_chance = trial_count >= MIN_REVERSAL_TRIAL_COUNT and accuracy < chance_level / 2
    violations = rules.evaluate(
        trial_count, math.inf if median_rt is None else median_rt, accuracy, timeout_count / trial_count
    )
    warnings = {
        f"under {rules.min_completion:.0%} complete": rules.is_incomplete(trial_count, planned_count),
        f"accuracy below {rules.min_accuracy:.0%}": violations["min_accuracy"],
        "keys reversed?": is_far_below_chance and timeout_count <= max_count,
        "answers too fast": too_fast_count > max_count or violations["min_median_rt"],
        "many time-outs": timeout_count > max_count,
        "screen drops frames": dropping_trial_count > max_count,
    }
    return replace(
        status,
        trials=trial_count,
        accuracy=accuracy,
        median_rt=median_rt,
        too_fast=too_fast_count,
        timeouts=timeout_count,
        dropped_frames=sum(dropped_frames),
        verdict="; ".join(warning for warning, applies in warnings.items() if applies) or "good",
    )
