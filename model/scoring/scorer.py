"""A task's scorer. The default one derives a response from the model's features for each image of a trial."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.errors import UserError
from ...core.task import Task
from ..protocol import EmbeddingModel, Observer
from .feature_cache import embed_files
from .interface import Scorer, ScoringInput
from .output_validation import Features

NEAREST_METHOD = "It chose the image whose features were nearest to the sample's."
CUSTOM_RULE_METHOD = "Its response was computed from its features for each image, by the task's decision rule."


def get_scorer(task: Task) -> Scorer:
    make_scorer = task.scorer or make_feature_scorer
    scorer: Scorer = make_scorer(task)
    return scorer


def make_feature_scorer(task: Task) -> Scorer:
    return Scorer(
        is_supported=partial(is_supported, task),
        score=partial(score_trials, task),
        describe_method=lambda _: CUSTOM_RULE_METHOD if task.choose else NEAREST_METHOD,
        layouts=(task.pictures,),
    )


def is_supported(task: Task, observer: Observer) -> bool:
    return isinstance(observer.model, EmbeddingModel) and observer.can_process(*task.families)


def score_trials(task: Task, observer: Observer, trials: ScoringInput) -> pd.DataFrame:
    """Respond to `trials` by `task.choose`, or by default with the choice that is nearest to the sample."""
    paths = trials.paths
    if not task.choose and not {"sample", *task.answers} <= set(paths):
        raise UserError(f"The task {task.name} has no decision rule for models. Pass a function `choose` to its Task.")
    features = embed_files(observer, paths.stack().dropna().tolist(), trials.cache_path)
    if not task.choose:
        return choose_nearest(task, features, paths)
    trial_features = [{name: features[path] for name, path in row.dropna().items()} for _, row in paths.iterrows()]
    return pd.DataFrame({"response": list(map(task.choose, trial_features))})


def choose_nearest(task: Task, features: Mapping[Path, Features], paths: pd.DataFrame) -> pd.DataFrame:
    """Return the choice nearest to the sample (missing in a tie), and its `feature_distance` from the next nearest."""

    def compute_distances(first_paths: Iterable[Path], second_paths: Iterable[Path]) -> NDArray[np.float64]:
        pairs = zip(first_paths, second_paths, strict=True)
        return np.array([np.linalg.norm(features[first] - features[second]) for first, second in pairs], np.float64)

    choice_paths = paths[list(task.answers)].to_numpy()
    rows = np.arange(len(paths))
    distances = np.column_stack([compute_distances(paths["sample"], paths[name]) for name in task.answers])
    nearest, next_nearest = distances.argsort(axis=1, kind="stable").T[:2]
    is_decided = distances[rows, nearest] < distances[rows, next_nearest]
    return pd.DataFrame(
        {
            "response": pd.Series(np.array(task.answers)[nearest]).where(is_decided),
            "feature_distance": compute_distances(choice_paths[rows, nearest], choice_paths[rows, next_nearest]),
        }
    )
