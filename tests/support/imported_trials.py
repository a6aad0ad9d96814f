"""Reference statistics for the importer's tests, computed without the analysis package."""

import numpy as np


def compute_slope(trials):
    """Return the mean of the participants' slopes through the cell means of correct `same` test trials, in ms/deg."""
    included_trials = trials.query("correct and pair == 'same' and not practice")
    cell_means = included_trials.groupby(["participant", "angle"])["rt"].mean().unstack()
    return 1000 * np.polyfit(cell_means.columns, cell_means.T, 1)[0].mean()


def compute_accuracy(trials):
    """Return the mean of the participants' accuracies in the test trials."""
    return trials.query("not practice").groupby("participant")["correct"].mean().mean()
