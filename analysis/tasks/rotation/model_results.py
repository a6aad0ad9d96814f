"""A model's results in the rotation tasks. A model is one observer, so its intervals are over trials."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...statistics.cells import compute_slope_weights, stratify
from ...statistics.hypothesis_tests import estimate_mean, estimate_proportion, run_cell_contrast
from ...statistics.measures import CELL_ACCURACY, MEAN_ACTIONS, MEAN_ROTATION, Measure
from ...statistics.results import ALL, Result, assign_levels
from ..specification import Trials, compute_model_accuracy
from . import measures
from .estimates import CONDITIONS, select_same_trials, split_by_axis
from .wording import add_axis_lead

EFFORTS = {"degrees_turned": "Model's rotation (°)", "actions": "Model's actions", "effort": "Model's effort"}


def analyse_model(trials: Trials) -> list[Result]:
    """Return accuracy by axis, the effort on correct same trials, and the means of each condition."""
    trials_by_axis = split_by_axis(trials)
    topic = measures.AXIS if len(trials_by_axis) > 1 else ""
    results = [add_axis_lead(compute_model_accuracy(rows, axis), topic) for axis, rows in trials_by_axis.items()]
    correct_same_trials = select_same_trials(trials[trials["correct"]])
    if correct_same_trials["degrees_turned"].notna().any():
        results.append(_test_rotation_slope(correct_same_trials))
    if correct_same_trials["actions"].notna().any():
        results.append(_estimate_trial_mean(measures.POOLED_ACTIONS, correct_same_trials["actions"], "same"))
    for levels, cell in trials.groupby(list(CONDITIONS)):
        results += [assign_levels(result, levels) for result in _summarise_cell(cell)]
    return results


def _summarise_cell(cell: Trials) -> list[Result]:
    results = [estimate_proportion(CELL_ACCURACY, cell["correct"])]
    for measure, column in [(MEAN_ACTIONS, "actions"), (MEAN_ROTATION, "degrees_turned")]:
        if cell[column].notna().any():
            results.append(_estimate_trial_mean(measure, cell.loc[cell["correct"], column]))
    return results


def _test_rotation_slope(trials: Trials) -> Result:
    """Test the slope of `degrees_turned` over angle, as a contrast of cell means."""
    items = stratify(trials.dropna(subset=["degrees_turned", "level"]), "axis")
    cells = items.groupby(["participant", "stratum", "level"])
    weights = compute_slope_weights(cells.size().index).reset_index(drop=True).dropna()
    result = run_cell_contrast(measures.ROTATION_SLOPE, items["degrees_turned"], cells.ngroup(), weights)
    return replace(result, effect_size=np.nan)


def _estimate_trial_mean(measure: Measure, values: pd.Series, subset: str = ALL) -> Result:
    return replace(estimate_mean(measure, values.dropna(), subset), n_of="trials")
