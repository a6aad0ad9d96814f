"""Scores models on the items of public data sets. They receive the stimuli, and none of the human data."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw

from ...core.errors import UserError
from ...core.messages import join_words
from ...core.task import StimulusFamily
from ...participants.public_datasets.dataset import PublicDataset
from ...stimuli.cubes.design import CUBES
from ...stimuli.image_io import load_opaque_image
from ...stimuli.shapes_2d.design import POLYGONS
from ...stimuli.towers.design import TOWERS
from ..protocol import ComparisonModel, EmbeddingModel, Observer, StabilityModel
from ..registry import load_observer
from ..scoring.batching import score_shuffled
from ..scoring.image_pairs import PAIR_BATCH_SIZE, score_pairs
from ..scoring.stability_scorer import classify_stability, predict_p_fall
from .cluster import run_jobs
from .replay import score_items

# In pixels, as in Hamrick and Griffiths' experiment.
CANVAS_SIZE = 300
LINE_WIDTH = 3

type Corners = Sequence[Sequence[float]]


def render_outline(corners: Corners) -> Image.Image:
    """Render the polygon with these `corners`, whose coordinates are from -1 to 1, with y up."""
    image = Image.new("L", (2 * CANVAS_SIZE,) * 2, 255)  # Supersampled by a factor of 2.
    points = [(CANVAS_SIZE * (1 + x), CANVAS_SIZE * (1 - y)) for x, y in corners]
    ImageDraw.Draw(image).line(points + points[:2], 0, 2 * LINE_WIDTH, "curve")
    return image.reduce(2)


def _score_polygons(observer: Observer, stimuli: pd.DataFrame) -> pd.DataFrame:
    def score_batch(pairs: Sequence[tuple[Corners, Corners]]) -> pd.DataFrame:
        return score_pairs(observer, [(render_outline(left), render_outline(right)) for left, right in pairs])

    return score_shuffled(observer, score_batch, list(stimuli["corners"]), PAIR_BATCH_SIZE)


def _score_photographs(observer: Observer, stimuli: pd.DataFrame) -> pd.DataFrame:
    images = list(stimuli["image"])
    if isinstance(observer.model, StabilityModel):
        return classify_stability(score_shuffled(observer, partial(predict_p_fall, observer), images))
    from ..towers.probe import fit_stability_probe  # Loads scikit-learn.

    predict = fit_stability_probe(observer)
    return classify_stability(pd.DataFrame({"p_fall": predict(images)}))


@dataclass(frozen=True)
class StimulusType:
    """Defines how models are scored on the data sets that have one value of `PublicSet.shown`."""

    family: StimulusFamily
    interface: type  # The protocol that can score it, other than `EmbeddingModel`.
    columns: list[str]  # The item columns that define a stimulus.
    score: Callable[[Observer, pd.DataFrame], pd.DataFrame]


STIMULUS_TYPES = {
    "cubes": StimulusType(CUBES, ComparisonModel, ["object", "pair", "azimuth_left", "azimuth_right"], score_items),
    "polygons": StimulusType(POLYGONS, ComparisonModel, ["corners"], _score_polygons),
    "photographs": StimulusType(TOWERS, StabilityModel, ["image"], _score_photographs),
}


def can_score(observer: Observer, dataset: PublicDataset) -> bool:
    stimulus_type = STIMULUS_TYPES[dataset.stimulus_type]
    has_method = isinstance(observer.model, (EmbeddingModel, stimulus_type.interface))
    return has_method and observer.can_process(stimulus_type.family)


def score_datasets(
    observers: Mapping[str, Observer], datasets: Sequence[PublicDataset], cluster: str | None
) -> dict[str, dict[str, pd.DataFrame]]:
    """Return the responses by data set and model. The keys of `observers` are names by which workers can load them."""
    stimuli = {dataset.name: _load_stimuli(dataset) for dataset in datasets}
    # Data sets with identical stimuli are scored once, under the name of the first.
    canonical_names = {
        name: next(other for other in stimuli if stimuli[other].equals(stimuli[name])) for name in stimuli
    }
    jobs = {}
    for model_name, observer in observers.items():
        for dataset in _select_datasets(observer, datasets):
            model = model_name if cluster else observer
            job = partial(_score_stimuli, model, dataset.stimulus_type, stimuli[dataset.name])
            jobs[model_name, canonical_names[dataset.name]] = job
    responses = {}
    for key, outcome in run_jobs(jobs, cluster):
        if isinstance(outcome, UserError):
            raise outcome
        responses[key] = outcome
    labels = _choose_labels(observers)
    return {
        dataset_name: {
            label: responses[model_name, canonical_name]
            for model_name, label in labels.items()
            if (model_name, canonical_name) in responses
        }
        for dataset_name, canonical_name in canonical_names.items()
    }


def _select_datasets(observer: Observer, datasets: Sequence[PublicDataset]) -> list[PublicDataset]:
    """Return the `datasets` that `observer` supports. Raise `UserError` if there are none."""
    supported = [dataset for dataset in datasets if can_score(observer, dataset)]
    if not supported:
        names = join_words((dataset.name for dataset in datasets), "or")
        raise UserError(f"{observer.name} does not support the stimuli of {names}. Omit that model.")
    return supported


def _choose_labels(observers: Mapping[str, Observer]) -> dict[str, str]:
    """Label each of `observers` by its short name if that is unique, and otherwise by its key."""
    name_counts = Counter(observer.name for observer in observers.values())
    return {key: observer.name if name_counts[observer.name] == 1 else key for key, observer in observers.items()}


def _load_stimuli(dataset: PublicDataset) -> pd.DataFrame:
    """Return the stimulus columns of `dataset`. Images are read here, so that a cluster's workers need no files."""
    stimuli = dataset.items[STIMULUS_TYPES[dataset.stimulus_type].columns]
    return stimuli.map(lambda cell: load_opaque_image(cell) if isinstance(cell, Path) else cell)


def _score_stimuli(model: Observer | str, type_name: str, stimuli: pd.DataFrame) -> pd.DataFrame:
    observer = load_observer(model) if isinstance(model, str) else model
    return STIMULUS_TYPES[type_name].score(observer, stimuli)
