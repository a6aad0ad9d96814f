"""Measures of the similarity of a trial's two towers that are unrelated to stability."""

import numpy as np
import pandas as pd

from ..banks.bank import Bank
from .geometry import Floats, compute_width


def compute_outline_differences(pairs: Floats) -> dict[str, Floats]:
    """Return the differences in width, centroid and spread of `pairs`, (..., 2, blocks, 3), in cube sides."""
    x_positions = pairs[..., 0]
    measures = {
        "width": compute_width(pairs),
        "centroid": x_positions.mean(axis=-1),
        "spread": x_positions.std(axis=-1),
    }
    return {f"{name}_difference": np.abs(values[..., 0] - values[..., 1]) for name, values in measures.items()}


def measure_nuisances(bank: Bank) -> tuple[str, pd.DataFrame]:
    """Return the name of the factor, and each test trial's similarity measures, which can confound it."""
    trials = bank.test_trials
    if bank.manifest.has_custom_images:
        return "distractor", trials[["picture_distance"]]
    differences = []
    for image_names in trials[["left", "right"]].to_numpy():
        centres = np.array([bank.manifest.pictures[name]["centres"] for name in image_names])
        differences.append(compute_outline_differences(centres))
    outlines = pd.DataFrame(differences, trials.index, dtype=float)
    return "distractor", trials[["picture_distance"]].join(outlines)
