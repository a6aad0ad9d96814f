"""The test protocol of Khazoum et al. (2025), in their drawing style, and its equivalent in the picture plane."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd
from PIL import Image

from ...stimuli.cubes.shapes import compute_centres, mirror_chain, transform_chain
from ...stimuli.rendering.blocks import Blocks
from ...stimuli.rendering.poses import make_rotation
from ...stimuli.rendering.render import Camera, Style, render
from ..protocol import Observer
from ..scoring.batching import score_shuffled
from ..scoring.image_pairs import PAIR_BATCH_SIZE, Pair, score_pairs

ANGLES = (0, 60, 120, 180)
IMAGE_SIZE = 128
STYLE = Style(line_width=0.108)  # 0.8 pt at 100 dpi, where a cube's side is 10.3 pixels.
# Each of an object's six directions points up once. The azimuth is random, so these cover all 24 orientations.
ORIENTATIONS = [
    *(make_rotation("x", degrees) for degrees in (0, 90, 180, 270)),
    make_rotation("z", 90),
    make_rotation("z", 270),
]


def generate_protocol_trials(
    mirror_pairs: Sequence[str], axis: str, rng: np.random.Generator, repeat_count: int = 4
) -> pd.DataFrame:
    """Cross both objects of `mirror_pairs` with 6 orientations, 4 angles, and same or mirror. No view is rejected."""
    objects = [
        transform_chain(chain, orientation.round())
        for pair in mirror_pairs
        for chain in (pair, mirror_chain(pair))
        for orientation in ORIENTATIONS
    ]
    cells = list(product(objects, ANGLES, ("same", "mirror")))
    trials = pd.DataFrame(cells * repeat_count, columns=["object", "angle", "pair"])
    azimuth = rng.uniform(0, 360, len(trials))
    signed_angle = trials["angle"] * rng.choice((-1, 1), len(trials))
    return trials.assign(
        axis=axis,
        azimuth_left=azimuth,
        azimuth_right=azimuth + signed_angle if axis == "depth" else azimuth,
        roll_right=signed_angle if axis == "plane" else 0,
    )


def render_pairs(trials: pd.DataFrame) -> Iterator[Pair]:
    """Yield the images of `trials`. In a mirror trial, the right image is flipped horizontally after rendering."""
    for trial in trials.to_dict("records"):
        blocks = Blocks(compute_centres(trial["object"]))
        left = render(blocks, Camera(trial["azimuth_left"]), STYLE, IMAGE_SIZE)
        right = render(blocks, Camera(trial["azimuth_right"], roll=trial["roll_right"]), STYLE, IMAGE_SIZE)
        yield Image.fromarray(left), Image.fromarray(right[:, ::-1] if trial["pair"] == "mirror" else right)


def score_protocol_trials(observer: Observer, trials: pd.DataFrame) -> pd.DataFrame:
    """Render `trials` batch by batch, and return one response for each."""

    def score_batch(row_indices: Sequence[int]) -> pd.DataFrame:
        return score_pairs(observer, list(render_pairs(trials.take(row_indices))))

    return score_shuffled(observer, score_batch, range(len(trials)), PAIR_BATCH_SIZE)
