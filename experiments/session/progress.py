"""A run's progress through its practice rounds and test blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ...core.procedure import Procedure
from ...participants.store.sidecars import TrialOrder

type Ending = Literal["complete", "failed practice"]


@dataclass(frozen=True)
class Block:
    """The remaining trials of a practice round or a test block, which run without a break."""

    is_practice: bool
    number: int
    trial_ids: list[str]
    completed_test_count: int = 0
    previous_accuracy: float | None = None  # Of the preceding practice round, which was below the pass mark.


def get_next_block(plan: TrialOrder, procedure: Procedure, is_correct: Sequence[bool]) -> Block | Ending:
    """Return the block that follows the completed trials, whose results are `is_correct`, or how the run ended.

    It depends only on stored responses, so a resumed run proceeds exactly as an uninterrupted one.
    """
    practice_count = 0
    accuracy = None
    for number, trial_ids in enumerate(plan.practice, 1):
        results = is_correct[practice_count : practice_count + len(trial_ids)]
        if len(results) < len(trial_ids):
            return Block(True, number, trial_ids[len(results) :], previous_accuracy=accuracy)
        practice_count += len(results)
        accuracy = sum(results) / len(results)
        if accuracy >= procedure.pass_mark:
            break
    if accuracy is not None and accuracy < procedure.pass_mark:
        return "failed practice"
    test_count = len(is_correct) - practice_count
    if test_count >= len(plan.test):
        return "complete"
    block_size = procedure.break_every or len(plan.test)
    number = test_count // block_size + 1
    return Block(False, number, plan.test[test_count : number * block_size], test_count)
