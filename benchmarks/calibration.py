"""Calibration of the bundled models on images from another renderer (Linux), and the fit of `rotation-human`.

    python benchmarks/calibration.py [--seed N] [--model NAME]... [--people mr_vr_action.csv]

The rotation model's temperature and the tower model's fine-tuning were chosen on seed 1. The docs report seed 2.
"""

import argparse
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from other_renderer import generate_chain_pairs, generate_towers
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from cubeturn.model.protocol import StabilityModel
from cubeturn.model.registry import load_observer
from cubeturn.model.reproduction import replay
from cubeturn.model.reproduction.protocol_trials import generate_protocol_trials, score_protocol_trials
from cubeturn.model.scoring.batching import score_shuffled
from cubeturn.model.scoring.image_pairs import PAIR_BATCH_SIZE, score_pairs
from cubeturn.participants.importers.khazoum import read_khazoum
from cubeturn.stimuli.cubes.shapes import VALIDATION_PAIRS
from cubeturn.tasks.registry import BUNDLED_TASKS

TRIAL_COUNT = 2000
NOISE_SCALES = (1.2, 1.3, 1.4, 1.5, 1.6)
DEFAULT_MODELS = ("towers", "rotation", "rotation-human")


@cache
def render_stimuli(generate_trials, seed):
    """Return the stimuli and the labels of `TRIAL_COUNT` trials."""
    stimuli, labels = zip(*generate_trials(TRIAL_COUNT, np.random.default_rng(seed)), strict=True)
    return list(stimuli), list(labels)


def score_towers(observer, seed):
    images, falls = render_stimuli(generate_towers, seed)
    p_fall = score_shuffled(observer, observer.model.p_fall, images)["p_fall"]
    return pd.DataFrame({"confidence": np.maximum(p_fall, 1 - p_fall), "correct": (p_fall > 0.5) == falls})


def score_chain_pairs(observer, seed):
    pairs, is_mirror = render_stimuli(generate_chain_pairs, seed)
    responses = score_shuffled(observer, partial(score_pairs, observer), pairs, PAIR_BATCH_SIZE)
    correct = responses["response"].eq("mirror") == is_mirror
    return pd.DataFrame({"confidence": responses["confidence"], "correct": correct})


def print_calibration(model_name, trials):
    """Print the calibration error of `trials`: the mean of |confidence − accuracy| over ten bins of equal size."""
    decided = trials.dropna().astype(float)
    bin_means = decided.groupby(pd.qcut(decided["confidence"].rank(method="first"), 10)).mean()
    calibration_error = (bin_means["confidence"] - bin_means["correct"]).abs().mean()
    log_odds = logit(decided[["confidence"]].clip(upper=1 - 1e-5))
    slope = LogisticRegression(alpha=1e-6, fit_intercept=False).fit(log_odds, decided["correct"]).coef_[0, 0]
    print(
        f"{model_name}: no response to {len(trials) - len(decided)} of {len(trials)}; "
        f"accuracy {decided['correct'].mean():.3f}, mean confidence {decided['confidence'].mean():.3f}, "
        f"calibration error {calibration_error:.3f}; the best temperature is {1 / slope:.2f} times the current one"
    )


def print_human_comparison(name, trials):
    """Print the accuracy and action counts of `trials`, and return the mean action count at each angle."""
    same_trials = trials[trials["pair"] == "same"]
    action_counts = same_trials[same_trials["correct"]].groupby("angle")["actions"].mean().to_numpy(float)
    accuracies = same_trials.groupby("angle")["correct"].mean().to_numpy(float).round(3)
    print(f"{name}: accuracy {trials['correct'].mean():.3f}; same {accuracies}; actions {action_counts.round(2)}")
    return action_counts


def fit_noise_scale(data_path):
    """Find the noise scale at which the model's accuracy on the validation objects is that of `data_path`.

    For cross-validation, each participant's trials are then replayed at the scale that fits the other participants.
    """
    human_trials = read_khazoum(data_path, BUNDLED_TASKS)
    observer = load_observer("rotation-human")
    trials = generate_protocol_trials(VALIDATION_PAIRS, "depth", np.random.default_rng(0), repeat_count=1)
    accuracies = {}
    for noise_scale in NOISE_SCALES:
        observer.model.noise_scale = noise_scale
        accuracies[noise_scale] = score_protocol_trials(observer, trials)["response"].eq(trials["pair"]).mean()
    print(pd.Series(accuracies).round(3).to_dict())

    def select_scale(rows):
        human_accuracy = human_trials["correct"][rows].mean()
        return min(accuracies, key=lambda noise_scale: abs(accuracies[noise_scale] - human_accuracy))

    @cache
    def replay_trials(noise_scale):
        observer.model.noise_scale = noise_scale
        items = replay.replay_items(observer, BUNDLED_TASKS["rotation"], replay.find_items(human_trials))
        rows = items.set_index("trial_id").loc[human_trials["trial_id"], ["pair", "angle", "correct", "actions"]]
        return rows.set_index(human_trials.index)

    folds = [human_trials["participant"] == participant for participant in human_trials["participant"].unique()]
    model_trials = pd.concat([replay_trials(select_scale(~fold))[fold] for fold in folds])
    fold_scales = sorted(select_scale(~fold) for fold in folds)
    print(f"noise scale: {select_scale(human_trials.index)} for all; leave-one-out, {fold_scales}")
    human_actions = print_human_comparison("humans", human_trials)
    model_actions = print_human_comparison("model, cross-validated", model_trials)
    print(f"root mean square error of actions: {np.sqrt(((human_actions - model_actions) ** 2).mean()):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--model", action="append")
    parser.add_argument("--people", type=Path)
    options = parser.parse_args()
    default_models = () if options.people else DEFAULT_MODELS
    for model_name in options.model or default_models:
        observer = load_observer(model_name)
        score = score_towers if isinstance(observer.model, StabilityModel) else score_chain_pairs
        print_calibration(model_name, score(observer, options.seed))
    if options.people:
        fit_noise_scale(options.people)


if __name__ == "__main__":
    main()
