"""A run with its bank, protocol and trial order resolved and verified."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...core.procedure import Procedure
from ...participants.design.schedule import ParallelForm, RunKey, ScheduledRun
from ...participants.store.journal import open_to_append
from ...participants.store.sidecars import SessionSidecar, TrialOrder
from ...stimuli.banks.bank import Bank
from ..session_config import SessionConfig
from .history import RunHistory, SessionRun
from .trial_plans import plan_trials


@dataclass(frozen=True)
class PlannedRun:
    """A run to start; or, if `stored` is set, to resume."""

    key: RunKey
    form: ParallelForm
    bank: Bank
    procedure: Procedure
    protocol: dict[str, Any]
    plan: TrialOrder
    stored: SessionRun | None
    part: tuple[int, int] = (1, 1)  # Its number in the session, from 1, and the session's run count.


def plan_run(
    config: SessionConfig, history: RunHistory, scheduled: ScheduledRun, sidecars: Sequence[SessionSidecar]
) -> PlannedRun:
    """Return the plan for `scheduled`, after verifying its images. `sidecars` are those of all stored runs."""
    key = scheduled.key
    bank = config.open_bank(scheduled)
    stored = history.runs.get(key)
    plan = stored.sidecar.plan if stored else plan_trials(config, bank, history.participant, scheduled, sidecars)
    trial_ids = set(plan.test).union(*plan.practice)
    bank.verify_images(bank.list_required_images(bank.trials[bank.trials["trial_id"].isin(trial_ids)]))
    if stored:
        open_to_append(stored.path).close()  # If a spreadsheet program locks the file, fail before the window opens.
    session_keys = [run.key for run in history.scheduled_runs if run.key.session == key.session]
    return PlannedRun(
        key=key,
        form=config.schedule.get_form(key, history.participant.first_form),
        bank=bank,
        procedure=scheduled.procedure,
        protocol=config.get_protocol(scheduled.procedure),
        plan=plan,
        stored=stored,
        part=(session_keys.index(key) + 1, len(session_keys)),
    )
