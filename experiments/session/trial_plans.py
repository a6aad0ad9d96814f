"""Sampling of a run's test trials, practice trials and instruction examples."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from ...core.errors import UserError
from ...core.files import hash_record
from ...core.procedure import Procedure
from ...participants.design.schedule import ParallelForm, ScheduledRun
from ...participants.registry import Participant
from ...participants.store.sidecars import SessionSidecar, TrialOrder
from ...stimuli.banks.bank import Bank
from ...stimuli.banks.items import get_objects, identify_items
from ...stimuli.banks.parallel_forms import split_into_forms
from ...stimuli.banks.sampling import draw_trials, shuffle_trials
from ..session_config import SessionConfig

type BankTrials = tuple[Bank, pd.DataFrame]
type Example = tuple[Path | Image.Image, str]  # An image for the instructions, and its caption.


@dataclass(frozen=True)
class TaskForms:
    """The banks of one task, and the parallel forms of each, by bank name."""

    banks: dict[str, Bank]
    forms: dict[str, list[pd.DataFrame]]


def load_task_forms(config: SessionConfig, bank: Bank, sidecars: Sequence[SessionSidecar]) -> TaskForms:
    """Return the forms of `bank` and of its task's other built banks, consistent with the stored runs in `sidecars`."""
    banks = {}
    for name, run in config.schedule.banks.items():
        if run.key.task == bank.task.name:
            with suppress(UserError):  # A bank that is built later follows the runs that are stored by then.
                banks[name] = bank if name == bank.name else config.open_bank(run)
    banks.setdefault(bank.name, bank)
    form_count = len(config.schedule.list_form_sessions(bank.task.name)) or 1
    used_forms = {name: _find_used_forms(banks[name], form_count, sidecars) for name in banks}
    return TaskForms(banks, split_into_forms(list(banks.values()), form_count, used_forms))


def plan_trials(
    config: SessionConfig,
    bank: Bank,
    participant: Participant,
    scheduled: ScheduledRun,
    sidecars: Sequence[SessionSidecar],
) -> TrialOrder:
    """Return the trials of `participant` for `scheduled`. `sidecars` are those of all stored runs.

    Practice avoids the items of all their tests of this task, in every session and variant.
    """
    schedule = config.schedule
    task_forms = load_task_forms(config, bank, sidecars)
    stored_plans = {
        schedule.get_run_key(sidecar): sidecar.plan for sidecar in sidecars if sidecar.participant == participant.id
    }

    def get_pool(run: ScheduledRun) -> pd.DataFrame:
        form = schedule.get_form(run.key, participant.first_form)
        return task_forms.forms[run.bank][form.form_index]

    other_tests = []
    for run in schedule.list_runs(participant):
        if run.key == scheduled.key or run.bank not in task_forms.banks:
            continue
        run_bank = task_forms.banks[run.bank]
        if run.key in stored_plans:
            trials = run_bank.trials[run_bank.trials["trial_id"].isin(stored_plans[run.key].test)]
        else:
            trials = _draw_test(run_bank, get_pool(run), run, config.seed, participant.id)
        other_tests.append((run_bank, trials))
    test = _draw_test(bank, get_pool(scheduled), scheduled, config.seed, participant.id)
    return _add_practice(bank, scheduled, config.seed, participant.id, test, other_tests)


def list_examples(bank: Bank, procedure: Procedure, plan: TrialOrder) -> list[Example]:
    """Return the illustrations for the instructions.

    They reveal correct responses. If the bank's practice pool contains test items, they are therefore drawn anew from
    the practice trials of `plan`, unless those get no feedback either.
    """
    captions = procedure.displayed_captions
    if not captions or not bank.task.examples or plan.feedback_withheld:
        return []
    items = identify_items(bank, bank.trials)
    is_practice = bank.trials["practice"]
    if procedure.feedback_on_test_items or not items[is_practice].isin(items[~is_practice]).any():
        return [(path, captions[name]) for name, path in bank.render_examples().items() if name in captions]
    practice_ids = [trial_id for trial_ids in plan.practice for trial_id in trial_ids]
    practice_bank = replace(bank, trials=bank.trials[bank.trials["trial_id"].isin(practice_ids)])
    return [(image, captions[name]) for name, image in bank.task.examples(practice_bank) if name in captions]


def _find_used_forms(bank: Bank, form_count: int, sidecars: Sequence[SessionSidecar]) -> dict[str, int]:
    """Return the form index of each trial id that a participant's stored run drew from `bank`."""
    form_indices = {ParallelForm(index, form_count).name: index for index in range(form_count)}
    return {
        trial_id: form_indices[sidecar.form]
        for sidecar in sidecars
        if (sidecar.bank_hash, sidecar.forms) == (bank.hash, form_count)
        and sidecar.form in form_indices
        and sidecar.observer == "human"
        and not sidecar.pilot
        for trial_id in sidecar.plan.test
    }


def _spawn_rngs(seed: int, participant_id: str, *labels: str | None) -> list[np.random.Generator]:
    """Return two independent generators, determined by `seed`, `participant_id` and the non-empty `labels`."""
    entropy = hash_record([seed, participant_id, *filter(None, labels)])
    return np.random.default_rng(int(entropy, 16)).spawn(2)


def _draw_test(bank: Bank, pool: pd.DataFrame, run: ScheduledRun, seed: int, participant_id: str) -> pd.DataFrame:
    """Return the test trials. Variants share one draw from `pool`, and each has its own order."""
    key = run.key
    procedure = run.procedure
    _, draw_rng = _spawn_rngs(seed, participant_id, key.task, key.session)
    _, order_rng = _spawn_rngs(seed, participant_id, key.task, key.session, key.variant)
    test = draw_trials(pool, bank.task, procedure.test_trials, draw_rng, procedure.max_run)
    return shuffle_trials(test, order_rng, procedure.max_run) if key.variant else test


def _add_practice(
    bank: Bank,
    run: ScheduledRun,
    seed: int,
    participant_id: str,
    test: pd.DataFrame,
    other_tests: Sequence[BankTrials],
) -> TrialOrder:
    """Return `test` with practice that shows no item of `test` or `other_tests`, or else gets no feedback."""
    key = run.key
    procedure = run.procedure
    if not procedure.practice_trials:
        return TrialOrder([], list(test["trial_id"]))
    pool = _select_held_out_practice(bank, [(bank, test), *other_tests], procedure.practice_trials)
    feedback_withheld = pool.empty and not procedure.feedback_on_test_items
    if pool.empty:
        pool = bank.trials[bank.trials["practice"]]
    rng, _ = _spawn_rngs(seed, participant_id, key.task, key.session, key.variant)
    round_count = procedure.practice_tries if procedure.pass_mark else 1
    rounds = [
        draw_trials(pool, bank.task, procedure.practice_trials, rng, procedure.max_run) for _ in range(round_count)
    ]
    return TrialOrder([list(trials["trial_id"]) for trials in rounds], list(test["trial_id"]), feedback_withheld)


def _select_held_out_practice(bank: Bank, tests: Sequence[BankTrials], trial_count: int) -> pd.DataFrame:
    """Return the practice trials whose items are in none of `tests`, or none if they lack one of the responses.

    Their objects are in none of `tests` either, if that leaves enough for `trial_count` trials.
    """
    pool = bank.trials[bank.trials["practice"]]
    tested_items = pd.concat([identify_items(*test) for test in tests])
    new_items = pool[~identify_items(bank, pool).isin(tested_items)]
    candidates = [new_items]
    if (objects := get_objects(bank, new_items)) is not None:
        objects_by_test = [get_objects(*test) for test in tests]
        tested_objects = set().union(*(names for names in objects_by_test if names is not None))
        candidates.insert(0, new_items[~objects.isin(tested_objects)])
    responses = pool["answer"].unique()
    for trials in candidates:
        min_count = trials["answer"].value_counts().reindex(responses, fill_value=0).min()
        if len(trials) == len(pool) or min_count * len(responses) >= trial_count:
            return trials
    return new_items.groupby("answer").head(min_count)  # These will be repeated, so the responses must be balanced.
