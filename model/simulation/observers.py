"""The interface of an RT model, and the statistics of a study's participants to which it can be fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MIN_PARTICIPANT_COUNT = 3
MIN_CORRECT_TRIAL_COUNT = 20
# Outside this range, accuracy does not identify the parameters of a diffusion process.
MIN_ACCURACY = 0.55
MAX_ACCURACY = 0.99

type RowIndices = NDArray[np.intp]  # (observers, trials): the row of the model's table for each simulated trial.


@dataclass(frozen=True)
class RtStatistics:
    """Medians over participants. RTs are those of correct trials, in seconds; quartiles are robust to lapses."""

    participant_count: int
    accuracy: float
    median_rt: float
    interquartile_range: float

    @classmethod
    def from_trials(cls, trials: pd.DataFrame) -> Self | None:
        """Summarise the human test `trials` of one task. Return None if too few participants have enough of them."""
        is_test_trial = ~(trials["pilot"].fillna(False) | trials["practice"].fillna(False))
        has_rt = trials["outcome"].eq("answered") & trials["rt"].notna()
        included = trials[trials["observer"].eq("human") & is_test_trial & has_rt]
        correct_counts = included.groupby("participant")["correct"].transform("sum")
        included = included[correct_counts >= MIN_CORRECT_TRIAL_COUNT]
        participant_count = included["participant"].nunique()
        if participant_count < MIN_PARTICIPANT_COUNT:
            return None
        accuracy = included.groupby("participant")["correct"].mean().median()
        rts = included[included["correct"]].groupby("participant")["rt"]
        return cls(
            participant_count,
            accuracy=min(max(accuracy, MIN_ACCURACY), MAX_ACCURACY),
            median_rt=rts.median().median(),
            interquartile_range=(rts.quantile(0.75) - rts.quantile(0.25)).median(),
        )


@dataclass(frozen=True)
class Simulation:
    """An RT model. `simulate(model_trials, row_indices, rng)` returns a `response` and an `rt` for each index."""

    simulate: Callable[[pd.DataFrame, RowIndices, np.random.Generator], pd.DataFrame]
    input_columns: list[str]  # The only columns that `model_trials` has.
    method: str
    fit: Callable[[RtStatistics], Simulation] | None = None  # Returns a copy fitted to a study's participants.
