"""The scorer of the stability task: whether a tower falls."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.errors import UserError
from ...core.task import Task
from ...participants.response_table import get_decline_reasons
from ...stimuli.image_io import load_opaque_image
from ..protocol import Images, Observer, StabilityModel
from ..simulation.drift_diffusion import P_FALL_DECIMALS, STABILITY_DIFFUSION
from ..towers.baselines import NoisyPhysics
from .abstention import mark_declined
from .batching import score_shuffled
from .interface import Scorer, ScoringInput
from .output_validation import to_matrix


def make_scorer(task: Task) -> Scorer:
    return Scorer(
        is_supported=lambda observer: isinstance(observer.model, StabilityModel | NoisyPhysics),
        score=_score_trials,
        describe_method=lambda _: "It responded 'unstable' if its probability of a fall was over .5.",
        layouts=(task.pictures,),
        simulation=STABILITY_DIFFUSION.make_simulation(task.answers),
    )


def _score_trials(observer: Observer, trials: ScoringInput) -> pd.DataFrame:
    paths = trials.paths["image"].tolist()
    if isinstance(observer.model, NoisyPhysics):
        probabilities = observer.model.simulate_towers(trials.labels)
        return classify_stability(pd.DataFrame({"p_fall": [probabilities[path][-1] for path in paths]}, dtype=float))

    def predict_batch(batch: Sequence[Path]) -> pd.DataFrame:
        return predict_p_fall(observer, [load_opaque_image(path) for path in batch])

    return classify_stability(score_shuffled(observer, predict_batch, paths))


def classify_stability(predictions: pd.DataFrame) -> pd.DataFrame:
    """Threshold the `p_fall` of `predictions` to a `response`. Declined rows stay declined."""
    p_fall = predictions["p_fall"]
    responses = pd.DataFrame(
        {"response": np.where(p_fall > 0.5, "unstable", "stable"), "p_fall": p_fall.round(P_FALL_DECIMALS)}
    )
    return mark_declined(responses, get_decline_reasons(predictions).tolist())


def predict_p_fall(observer: Observer, images: Images) -> pd.DataFrame:
    """Return the model's validated `p_fall` and `declined` for each of `images`."""
    assert isinstance(observer.model, StabilityModel)
    output = observer.model.p_fall([image.convert("RGB") for image in images])
    declined = None
    if isinstance(output, pd.DataFrame) and "p_fall" in output:
        declined = get_decline_reasons(output).to_numpy()
        output = output["p_fall"].where(pd.isna(declined), 0.5)  # The placeholder passes validation.
    values = to_matrix(observer, output, len(images))
    if values.shape[1] > 1 or not 0 <= values.min() <= values.max() <= 1:
        raise UserError(f"p_fall of {observer.name} must return one number from 0 to 1 for each image.")
    return pd.DataFrame({"p_fall": values[:, 0].astype(np.float64), "declined": declined})
