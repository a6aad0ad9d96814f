from dataclasses import replace
from itertools import groupby, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.core.errors import UserError
from cubeturn.stimuli.banks.sampling import draw_trials
from cubeturn.tasks.registry import BUNDLED_TASKS

ROTATION_POOL = pd.DataFrame(
    product(["same", "mirror"], [0, 60, 120, 180], ["depth", "plane"], "abcdefghijkl"),
    columns=["pair", "angle", "axis", "object"],
).assign(answer=lambda pool: pool["pair"], trial_id=lambda pool: pool.index)
TOWER_POOL = pd.DataFrame(
    product(["left", "right"], ["same", "different"], [True, False], range(20)),
    columns=["target_side", "distractor", "sample_stable", "copy"],
).assign(answer=lambda pool: pool["target_side"], trial_id=lambda pool: pool.index)
POOLS = {"rotation": ROTATION_POOL, "towers": TOWER_POOL}


def compute_count_range(sample, pool, columns):
    counts = sample.value_counts(columns).reindex(pool.value_counts(columns).index, fill_value=0)
    return counts.max() - counts.min()


@given(st.sampled_from(list(POOLS)), st.integers(1, 500), st.integers(1, 4), st.integers(0, 1000))
def test_sample_is_as_balanced_as_its_size_allows(task, trial_count, max_run, seed):
    pool = POOLS[task]
    sample = draw_trials(pool, BUNDLED_TASKS[task], trial_count, np.random.default_rng(seed), max_run)
    assert len(sample) == trial_count
    assert max(len(list(run)) for _, run in groupby(sample["answer"])) <= max_run
    for columns in (list(BUNDLED_TASKS[task].crossed_factors), ["answer"], ["trial_id"]):
        assert compute_count_range(sample, pool, columns) <= 1
    for factor in BUNDLED_TASKS[task].crossed_factors:
        assert compute_count_range(sample, pool, [factor]) <= 2


def test_seed_determines_sample_and_objects_are_balanced():
    first, repeated, other = (
        draw_trials(ROTATION_POOL, BUNDLED_TASKS["rotation"], 96, np.random.default_rng(seed), 3) for seed in (1, 1, 2)
    )
    assert first.equals(repeated)
    assert set(first["trial_id"]) != set(other["trial_id"])
    assert compute_count_range(first, ROTATION_POOL, ["object"]) <= 2


def test_no_position_favours_a_response_or_an_angle():
    rng = np.random.default_rng(0)
    samples = [draw_trials(ROTATION_POOL, BUNDLED_TASKS["rotation"], 16, rng, 3) for _ in range(300)]
    assert np.abs(np.mean([sample["answer"] == "same" for sample in samples], axis=0) - 0.5).max() < 0.11
    assert np.abs(np.mean([sample["angle"] for sample in samples], axis=0) - 90).max() < 15


def test_list_with_an_empty_cell_still_gives_each_response_half_the_time():
    pool = ROTATION_POOL.query("pair == 'same' or angle > 0")
    assert (
        draw_trials(pool, BUNDLED_TASKS["rotation"], 48, np.random.default_rng(0), 3)["answer"] == "same"
    ).sum() == 24


def test_impossible_sample_raises_with_cause():
    rng = np.random.default_rng(0)
    with pytest.raises(UserError, match="96 same and 4 mirror trials cannot be ordered"):
        draw_trials(ROTATION_POOL.head(100), BUNDLED_TASKS["rotation"], 100, rng, 3)
    with pytest.raises(UserError, match="practice_pool"):
        draw_trials(ROTATION_POOL.head(0), BUNDLED_TASKS["rotation"], 4, rng, 3)
    assert draw_trials(ROTATION_POOL.head(0), BUNDLED_TASKS["rotation"], 0, rng, 3).empty


@given(st.integers(2, 5), st.integers(1, 120), st.integers(1, 3), st.integers(0, 1000))
def test_any_number_of_responses_is_balanced_and_respects_max_run(answer_count, trial_count, max_run, seed):
    pool = pd.DataFrame(product("abcde"[:answer_count], range(10)), columns=["answer", "copy"])
    task = replace(BUNDLED_TASKS["towers"], answer_column="answer", factors=())
    sample = draw_trials(pool, task, trial_count, np.random.default_rng(seed), max_run)
    assert compute_count_range(sample, pool, ["answer"]) <= 1
    assert max(len(list(run)) for _, run in groupby(sample["answer"])) <= max_run
