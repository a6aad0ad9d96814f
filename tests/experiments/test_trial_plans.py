"""Test sampling, held-out practice, and parallel forms across the banks of a task."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cubeturn
from cubeturn.api.study.loader import open_study
from cubeturn.experiments.scripts.rotation import RotationProcedure
from cubeturn.experiments.session.trial_plans import list_examples, load_task_forms, plan_trials
from cubeturn.participants.design.schedule import ParallelForm
from cubeturn.participants.registry import Participant
from cubeturn.participants.store.sidecars import SessionSidecar, TrialOrder
from cubeturn.stimuli.banks.items import describe_repeats, identify_items
from cubeturn.stimuli.banks.parallel_forms import split_into_forms

SESSIONS = {"sessions": ["pre", "post"]}
PHOTOGRAPHS = {"pictures": ".", "conditions": "list.csv"}


def build_study(study_directory, task, section, **settings):
    cubeturn.init(study_directory, settings={"tasks": [task], task: section, **settings})
    return cubeturn.build(study_directory), open_study(study_directory).get_session_config()


def write_photographs(study_directory, count):
    rows = []
    for index in range(count):
        pixels = np.random.default_rng(index).integers(256, size=(8, 8), dtype=np.uint8)
        Image.fromarray(pixels).save(study_directory / f"{index}.png")
        rows.append((f"{index}.png", ("stable", "unstable")[index % 2]))
    pd.DataFrame(rows, columns=["image", "stability"]).to_csv(study_directory / "list.csv", index=False)


def plan_runs(config, participant_id="001", first_form=0, sidecars=()):
    participant = Participant(participant_id, "human", False, [], False, first_form=first_form)
    runs = [(config.open_bank(run), run) for run in config.schedule.list_runs(participant)]
    return [(bank, plan_trials(config, bank, participant, run, sidecars)) for bank, run in runs]


def select_trials(bank, trial_ids):
    return bank.trials[bank.trials["trial_id"].isin(trial_ids)]


def get_items(bank, trial_ids):
    return set(identify_items(bank, select_trials(bank, trial_ids)))


def get_test_objects(bank, plan):
    return set(select_trials(bank, plan.test)["object"])


def make_separate_run(config, run, form):
    """Return the sidecar of a run that had all of `form`, split from its own bank alone as in format 2."""
    bank = config.open_bank(run)
    trials = split_into_forms([bank], form.form_count, {})[bank.name][form.form_index]
    plan = TrialOrder([], list(trials["trial_id"]))
    fields = {"started": "", "rig": {}, "seed": config.seed, "protocol": {}, "keys": {}, "planned_trials": 0}
    labels = {"task": bank.task.name, "session": run.key.session, "form": form.name, "forms": form.form_count}
    return SessionSidecar(participant="001", pilot=False, bank_hash=bank.hash, plan=plan, **labels, **fields)


def test_plan_is_balanced_and_determined_by_seed_and_id(built_study):
    config = open_study(built_study).get_session_config()
    bank = config.open_bank(config.schedule.banks["rotation"])
    run = replace(config.schedule.banks["rotation"], procedure=RotationProcedure(test_trials=16, practice_trials=4))

    def make_plan(seed, participant_id):
        participant = Participant(participant_id, "human", False, [], False)
        return plan_trials(replace(config, seed=seed), bank, participant, run, [])

    plan = make_plan(1, "007")
    assert plan == make_plan(1, "007")
    assert plan.test != make_plan(1, "008").test
    assert plan.test != make_plan(2, "007").test
    pool = bank.trials.set_index("trial_id")
    assert pool.loc[plan.practice[0], "practice"].tolist() == [True] * 4
    test_trials = pool.loc[plan.test]
    assert not test_trials["practice"].any()
    assert test_trials.groupby(["pair", "angle", "axis"]).size().tolist() == [1] * 16
    assert max(len(list(repeats)) for _, repeats in groupby(test_trials["answer"])) <= 3


def test_practice_on_test_items_gets_no_feedback_and_no_examples(tmp_path):
    write_photographs(tmp_path, 20)
    [built], config = build_study(tmp_path, "stability", {"bank": PHOTOGRAPHS, "test_trials": 100, "teach": True})
    [(bank, plan)] = plan_runs(config)
    assert plan.feedback_withheld
    assert list_examples(bank, config.schedule.runs[0].procedure, plan) == []
    assert "100 test trials show 20 distinct items, each up to 5 times" in built.notes[1]
    assert built.notes[2].startswith("Practice gets no feedback")
    assert list(describe_repeats(bank, [plan])) == [
        "A run's 100 test trials showed 20 distinct items, each up to 5 times.",
        "Practice showed the items of 80 of the test trials, so it gave no feedback.",
    ]
    stored_plan = replace(plan, feedback_withheld=False)
    assert "Practice showed the items of 80 of the test trials in 1 of the 2 runs." in describe_repeats(
        bank, [plan, stored_plan]
    )


def test_feedback_on_test_items_is_given_on_request_and_stated(tmp_path):
    write_photographs(tmp_path, 20)
    section = {"bank": PHOTOGRAPHS, "test_trials": 20, "feedback_on_test_items": True}
    [built], config = build_study(tmp_path, "stability", section)
    [(_, plan)] = plan_runs(config)
    assert not plan.feedback_withheld
    assert built.notes[1:] == ["In a sample run, practice shows the items of 16 of the test trials."]


@pytest.mark.parametrize("design", [{}, SESSIONS, SESSIONS | {"parallel_forms": False}])
def test_practice_avoids_the_test_items_of_every_session(tmp_path, design):
    write_photographs(tmp_path, 20)
    section = {"bank": PHOTOGRAPHS, "test_trials": 8, "teach": True}
    _, config = build_study(tmp_path, "stability", section, design=design)
    for participant_id in "abc":
        runs = plan_runs(config, participant_id)
        tested_items = set().union(*(get_items(bank, plan.test) for bank, plan in runs))
        for bank, plan in runs:
            assert not plan.feedback_withheld
            assert len(plan.practice[0]) == 16
            assert not get_items(bank, plan.practice[0]) & tested_items
            assert list(describe_repeats(bank, [plan])) == []
    examples = list_examples(bank, config.schedule.runs[-1].procedure, plan)
    assert [type(image) for image, _ in examples] == [Image.Image] * 2


@pytest.mark.slow
def test_towers_of_a_larger_bank_are_not_practised_or_repeated(tmp_path):
    """Banks share a seed, so the larger pool contains the smaller bank's test and practice towers."""
    change = {"session": "post", "towers": {"bank": {"pool": 48}, "test_trials": 24}}
    section = {"bank": {"size": 64, "pool": 16, "practice_pool": 32}, "test_trials": 8, "practice_trials": 8}
    _, config = build_study(tmp_path, "towers", section, design=SESSIONS | {"changes": [change]})
    (pre_bank, pre_plan), (post_bank, post_plan) = plan_runs(config)
    post_items = get_items(post_bank, post_plan.test)
    assert get_items(pre_bank, pre_bank.trials.query("practice")["trial_id"]) & post_items
    assert not get_items(pre_bank, pre_plan.practice[0] + pre_plan.test) & post_items


@pytest.fixture(scope="module")
def two_banks(tmp_path_factory):
    change = {"session": "post", "rotation": {"bank": {"angles": [30, 90, 150]}}}
    bank = {"family": "polygons", "polygons": 10, "size": 64, "pool": 56, "practice_pool": 2}
    section = {"bank": bank, "test_trials": 24, "practice_trials": 2}
    study = tmp_path_factory.mktemp("study")
    _, config = build_study(study, "rotation", section, design=SESSIONS | {"changes": [change]})
    return config


@pytest.mark.parametrize("first_form", [0, 1])
def test_sessions_with_different_banks_share_no_object(two_banks, first_form):
    pre_run, post_run = plan_runs(two_banks, first_form=first_form)
    assert pre_run[0].hash != post_run[0].hash
    assert not get_test_objects(*pre_run) & get_test_objects(*post_run)


def test_used_bank_keeps_its_forms_and_the_unused_bank_follows_it(two_banks):
    stored = make_separate_run(two_banks, two_banks.schedule.runs[0], ParallelForm(0, 2))
    pre_run, post_run = plan_runs(two_banks, sidecars=[stored])
    forms = load_task_forms(two_banks, pre_run[0], [stored]).forms
    assert forms["rotation"][0]["trial_id"].tolist() == stored.plan.test
    assert not get_test_objects(*pre_run) & get_test_objects(*post_run)


def test_study_that_used_both_banks_separately_keeps_its_forms(two_banks):
    stored = [
        make_separate_run(two_banks, run, ParallelForm(index, 2)) for index, run in enumerate(two_banks.schedule.runs)
    ]
    pre_run, post_run = plan_runs(two_banks, sidecars=stored)
    assert get_test_objects(*pre_run) & get_test_objects(*post_run)
    forms = load_task_forms(two_banks, pre_run[0], stored).forms
    assert forms["rotation"][0]["trial_id"].tolist() == stored[0].plan.test
    assert forms["rotation.post"][1]["trial_id"].tolist() == stored[1].plan.test


def test_duplicate_rows_of_one_image_are_in_one_form(tmp_path):
    write_photographs(tmp_path, 8)
    conditions = pd.read_csv(tmp_path / "list.csv")
    conditions.loc[conditions.index.repeat(2)].to_csv(tmp_path / "list.csv", index=False)
    [built], config = build_study(tmp_path, "stability", {"bank": PHOTOGRAPHS}, design=SESSIONS)
    first_form, second_form = load_task_forms(config, built.bank, []).forms["stability"]
    assert len(first_form) == len(second_form) == 8
    assert not set(first_form["image"]) & set(second_form["image"])
