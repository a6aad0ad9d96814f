"""The scorers of the rotation tasks and of the parity task, which a model also receives as image pairs."""

from functools import partial

import pandas as pd

from ...core.task import Task
from ..protocol import ComparisonModel, EmbeddingModel, Observer
from ..rotation.modules.agent import RESPONSES
from ..simulation import rotation_rt
from .interface import Scorer, ScoringInput

FEATURE_METHOD = (
    "It responded 'same' if the left image's features were nearer to the right image's than to those of its "
    "mirror image."
)
PARITY_METHOD = (
    "It received the normal object upright, which participants know from memory, as the left image of a pair."
)


def make_scorer(task: Task) -> Scorer:
    return Scorer(
        is_supported=partial(_is_supported, task),
        score=_score_rotation,
        describe_method=_describe_method,
        layouts=(("left", "right"), ("image",)),
        simulation=rotation_rt.SIMULATION,
        replay=partial(_replay_trials, task),
    )


def make_parity_scorer(task: Task) -> Scorer:
    return Scorer(
        is_supported=partial(_is_supported, task),
        score=partial(_score_parity, task),
        describe_method=lambda observer: f"{PARITY_METHOD} {_describe_method(observer)}".rstrip(),
        layouts=(task.pictures,),
        required_images=("upright",),
    )


def _is_supported(task: Task, observer: Observer) -> bool:
    return isinstance(observer.model, EmbeddingModel | ComparisonModel) and observer.can_process(*task.families)


def _describe_method(observer: Observer) -> str:
    return "" if isinstance(observer.model, ComparisonModel) else FEATURE_METHOD


def _score_rotation(observer: Observer, trials: ScoringInput) -> pd.DataFrame:
    from .image_pairs import score_pair_files  # Loads scipy.ndimage.

    return score_pair_files(observer, trials.paths)


def _score_parity(task: Task, observer: Observer, trials: ScoringInput) -> pd.DataFrame:
    """Compare each `upright` image with its `image`, and convert same and mirror to the responses of `task`."""
    pairs = ScoringInput(trials.paths.rename(columns={"upright": "left", "image": "right"}))
    responses = _score_rotation(observer, pairs)
    task_responses = dict(zip(RESPONSES, task.columns[task.answer_column].levels, strict=True))
    return responses.assign(response=responses["response"].map(task_responses))


def _replay_trials(task: Task, observer: Observer, human_trials: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    from ..reproduction import replay  # Loads the renderer.

    items = replay.find_items(human_trials)
    return replay.replay_items(observer, task, items) if len(items) else items, replay.METHOD
