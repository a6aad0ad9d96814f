"""The scorer of the tower matching task: which of two towers is the sample."""

from dataclasses import replace
from functools import partial

import pandas as pd

from ...core.task import Task
from ..protocol import Observer
from ..simulation.drift_diffusion import MATCHING_DIFFUSION
from ..towers.baselines import NoisyPhysics
from . import scorer
from .interface import Scorer, ScoringInput


def make_scorer(task: Task) -> Scorer:
    """Return the default scorer, extended by the physics observer and by simulated RTs."""
    return replace(
        scorer.make_feature_scorer(task),
        is_supported=partial(_is_supported, task),
        score=partial(_score_trials, task),
        simulation=MATCHING_DIFFUSION.make_simulation(("left", "right")),
    )


def _is_supported(task: Task, observer: Observer) -> bool:
    return isinstance(observer.model, NoisyPhysics) or scorer.is_supported(task, observer)


def _score_trials(task: Task, observer: Observer, trials: ScoringInput) -> pd.DataFrame:
    if isinstance(observer.model, NoisyPhysics):
        return scorer.choose_nearest(task, observer.model.simulate_towers(trials.labels), trials.paths)
    return scorer.score_trials(task, observer, trials)
