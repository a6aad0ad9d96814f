import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.experiments.scripts.rotation import RotationProcedure
from cubeturn.experiments.session.progress import Block, get_next_block
from cubeturn.participants.store.sidecars import TrialOrder

PLAN = TrialOrder(practice=[["a", "b"], ["c", "d"]], test=["1", "2", "3", "4", "5"])
PROCEDURE = RotationProcedure(pass_mark=0.75, break_every=2)


@pytest.mark.parametrize(
    ("is_correct", "expected"),
    [
        ([], Block(True, 1, ["a", "b"])),
        ([1, 1], Block(False, 1, ["1", "2"])),
        ([1, 0], Block(True, 2, ["c", "d"], previous_accuracy=0.5)),
        ([1, 0, 0, 1], "failed practice"),
        ([0, 0, 1, 1, 0, 0, 0], Block(False, 2, ["4"], 3)),
        ([1, 1, 0, 0, 0, 0], Block(False, 3, ["5"], 4)),
        ([1, 1, 0, 0, 0, 0, 0], "complete"),
    ],
)
def test_next_block_repeats_practice_below_pass_mark_and_splits_the_test(is_correct, expected):
    assert get_next_block(PLAN, PROCEDURE, is_correct) == expected


def test_accuracy_equal_to_pass_mark_passes_practice():
    assert get_next_block(PLAN, RotationProcedure(pass_mark=0.5), [True, False]) == Block(False, 1, PLAN.test)


@given(st.lists(st.booleans(), min_size=9, max_size=9))
def test_resuming_after_every_trial_gives_the_order_of_an_uninterrupted_run(is_correct):
    def simulate_run(trials_per_resume):
        trials = []
        while isinstance(block := get_next_block(PLAN, PROCEDURE, is_correct[: len(trials)]), Block):
            trials += [(block.is_practice, block.number, trial_id) for trial_id in block.trial_ids[:trials_per_resume]]
        return trials, block

    assert simulate_run(1) == simulate_run(99)
