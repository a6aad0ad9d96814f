"""Adjustment of scores for levels that differ in their timeout rate.

A deadline removes the slowest responses. A slower group loses more of them, so its mean RTs, its slope and its
accuracy all fall, though nothing but its overall speed differs.
"""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ...core.messages import format_count
from ..statistics.cells import MIN_NOTABLE_TIMEOUT_RATE, compute_means, stratify
from ..statistics.censoring import estimate_cell_medians
from ..statistics.measures import ACCURACY, TIMEOUT_RATE, Measure
from ..tasks.specification import Scorers

CELL_MEDIANS = "cell medians"
ANSWERED_TRIALS = "answered trials"
MAX_TIMEOUT_RATE = 0.5  # Above this, most of a condition's medians would be extrapolated.


def adjust_for_timeouts(
    trials: pd.DataFrame, factor_names: Sequence[str], conditions: Sequence[str], scorers: Scorers
) -> tuple[pd.DataFrame, Scorers, list[str]]:
    """Return the trials and the scorers to compare the levels of `factor_names` with, and notes.

    If any trial timed out, each trial's `ms` becomes the median of its cell and a timeout's `correct` becomes
    missing. A scorer that averages cells then gives a score of cell medians, or the accuracy of answered trials.
    `conditions` are the task's factors.
    """
    if not trials["timed_out"].any():
        return trials, scorers, []
    design_cell = _index_cells(trials, ["stratum", *factor_names])
    condition = _index_cells(trials, conditions)
    indexed_trials = trials.assign(design_cell=design_cell, task_condition=condition)
    participant_cell = _index_cells(indexed_trials, ["participant", "design_cell", "task_condition"])
    # Imported data do not state their deadline, and the slowest response lies just below it.
    deadline_ms = 1000 * trials["rt"].mask(trials["timed_out"]).groupby(design_cell).transform("max")
    medians = estimate_cell_medians(trials, participant_cell, deadline_ms)

    levels = _index_cells(trials, factor_names)
    timeout_rates = trials["timed_out"].groupby([condition, levels]).mean()
    highest_rates = timeout_rates.groupby(level=0).max()
    omitted_conditions = highest_rates.index[highest_rates > MAX_TIMEOUT_RATE]
    adjusted_trials = trials.assign(
        ms=medians.mask(condition.isin(omitted_conditions)),
        correct=trials["correct"].astype("boolean").mask(trials["timed_out"]),
    )

    adjusted_scorers = {_label_estimator(measure): scorer for measure, scorer in scorers.items()}
    if trials["timed_out"].groupby(levels).mean().max() >= MIN_NOTABLE_TIMEOUT_RATE:
        adjusted_scorers[TIMEOUT_RATE] = lambda rows: compute_means(stratify(rows, *conditions), "timed_out")
    notes = []
    if len(omitted_conditions):
        condition_count = format_count(len(highest_rates), "condition")
        notes.append(
            f"Comparisons of RT omit {len(omitted_conditions):,} of the task's {condition_count}, in which over half "
            "of the trials timed out at some level of the design."
        )
    return adjusted_trials, adjusted_scorers, notes


def _index_cells(trials: pd.DataFrame, columns: Sequence[str]) -> pd.Series[int]:
    """Return an index for each combination of `columns`. Without columns, all trials are in one cell."""
    if not columns:
        return pd.Series(0, trials.index)
    return trials.groupby(list(dict.fromkeys(columns)), dropna=False).ngroup()


def _label_estimator(measure: Measure) -> Measure:
    """Return `measure` labelled with the estimator that `adjust_for_timeouts` gives it, if any."""
    if measure.is_rt_based:
        return replace(measure, estimator=CELL_MEDIANS, short_label=f"{measure.noun} from {CELL_MEDIANS}")
    if measure == ACCURACY:
        return replace(measure, estimator=ANSWERED_TRIALS, short_label=f"{measure.noun} on {ANSWERED_TRIALS}")
    return measure
