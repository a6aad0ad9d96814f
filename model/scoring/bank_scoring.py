"""Scores a model on a bank's test trials, and simulates observers from its responses."""

from pathlib import Path

import numpy as np
import pandas as pd

from ...core.task import Task
from ...stimuli.banks.bank import Bank
from ...stimuli.banks.sampling import draw_trials
from ..protocol import Observer
from ..simulation.observers import Simulation
from .interface import ScoringInput
from .output_validation import validate_responses
from .scorer import get_scorer


def score_bank(observer: Observer, bank: Bank, cache_path: Path | None) -> pd.DataFrame:
    """Return the model's response to each test trial of `bank`. It receives the images and no other column."""
    trials = bank.test_trials.reset_index(drop=True)
    bank.verify_images(bank.list_images(trials))
    paths = trials[bank.image_columns].map(bank.get_image_path, na_action="ignore")
    labels = {bank.get_image_path(name): image_labels for name, image_labels in bank.manifest.pictures.items()}
    responses = get_scorer(bank.task).score(observer, ScoringInput(paths, cache_path, labels))
    return join_responses(observer, bank.task, trials, responses)


def join_responses(observer: Observer, task: Task, trials: pd.DataFrame, responses: pd.DataFrame) -> pd.DataFrame:
    """Validate `responses`, and return them with the conditions of `trials`, `correct` and `outcome`."""
    validate_responses(observer, task, responses, *trials.columns)
    conditions = trials.drop(columns=[*task.pictures, *task.unstored], errors="ignore")
    return _add_outcomes(conditions.join(responses))


def _add_outcomes(table: pd.DataFrame) -> pd.DataFrame:
    has_response = table["response"].notna()
    return table.assign(
        correct=has_response & (table["response"] == table["answer"]),
        outcome=np.where(has_response, "answered", "undecided"),
    )


def simulate_observers(
    model_trials: pd.DataFrame,
    task: Task,
    simulation: Simulation,
    observer_count: int,
    trial_count: int,
    seed: int,
    name_suffix: str = "",
) -> pd.DataFrame:
    """Simulate `observer_count` observers, each on a balanced sample of `trial_count` rows of `model_trials`.

    `name_suffix` is appended to their names and enters the seed, so each bank gets independent observers.
    """
    rng = np.random.default_rng([seed, *(task.name + name_suffix).encode()])
    pool = model_trials.assign(row=range(len(model_trials)))
    row_indices = np.array(
        [draw_trials(pool, task, trial_count, rng, trial_count)["row"] for _ in range(observer_count)]
    )
    trials = model_trials.drop(columns=["confidence", "codes"], errors="ignore")
    trials = trials.take(row_indices.ravel()).reset_index(drop=True)
    responses = simulation.simulate(model_trials[simulation.input_columns], row_indices, rng)
    digit_count = len(str(observer_count))
    names = [f"simulated-{number:0{digit_count}d}{name_suffix}" for number in range(1, observer_count + 1)]
    trial_numbers = np.tile(np.arange(1, trial_count + 1), observer_count)
    return _add_outcomes(trials.assign(**responses, participant=np.repeat(names, trial_count), trial=trial_numbers))
