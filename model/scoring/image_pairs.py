"""Computes a model's same or mirror responses to image pairs."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar
from PIL import Image, ImageOps

from ...core.errors import UserError
from ...stimuli.image_io import load_opaque_image
from ..protocol import ComparisonModel, Images, Observer
from ..rotation.modules.agent import RESPONSES
from ..rotation.preprocessing import ObjectNotFoundError, split_pair
from .abstention import concatenate_responses
from .batching import score_shuffled, split_batches
from .feature_cache import embed_images
from .output_validation import Features

PAIR_BATCH_SIZE = 48

type Pair = tuple[Image.Image, Image.Image]


def load_pair(paths: Iterable[Path]) -> Pair:
    """Return the left and the right image, from two `paths` or from one whose image shows both objects."""
    images = [load_opaque_image(path) for path in paths]
    return split_pair(images[0]) if len(images) == 1 else (images[0], images[1])


def score_pair_files(observer: Observer, paths: pd.DataFrame) -> pd.DataFrame:
    """Return one response for each row of `paths`, whose columns are `left` and `right`, or `image`."""
    columns = ["left", "right"] if "left" in paths else ["image"]
    rows = paths[columns].to_numpy().tolist()
    return score_shuffled(observer, partial(score_path_batch, observer), rows, PAIR_BATCH_SIZE)


def score_path_batch(observer: Observer, rows: Sequence[list[Path]]) -> pd.DataFrame:
    """Return one response for each of `rows`. Only the trials in which no object is found are declined."""
    try:
        return score_pairs(observer, [load_pair(row) for row in rows])
    except ObjectNotFoundError as error:
        if len(rows) == 1:
            return pd.DataFrame({"response": [None], "declined": str(error)})
    return concatenate_responses(score_path_batch(observer, [row]) for row in rows)


def score_pairs(observer: Observer, pairs: Sequence[Pair]) -> pd.DataFrame:
    """Return one response for each of `pairs`, from the model's `compare` if it has one, and else from `embed`."""
    left = [pair[0] for pair in pairs]
    right = [pair[1] for pair in pairs]
    if not isinstance(observer.model, ComparisonModel):
        return _compare_features(observer, left, right)
    table = _to_table(observer.model.compare(left, right))
    has_response_column = list(table).count("response") == 1
    if not (has_response_column and len(table) == len(pairs) and all(map(_is_valid_response, table["response"]))):
        raise UserError(f"compare of {observer.name} must return 'same', 'mirror' or None for each pair of images.")
    return table


def _to_table(output: object) -> pd.DataFrame:
    if isinstance(output, pd.DataFrame):
        return output.reset_index(drop=True)
    return pd.DataFrame({"response": pd.Series(list(output) if np.iterable(output) else [], dtype=object)})


def _is_valid_response(response: object) -> bool:
    return bool(is_scalar(response) and (pd.isna(response) or response in RESPONSES))


def _compare_features(observer: Observer, left: Images, right: Images) -> pd.DataFrame:
    """Respond 'same' if `left` is nearer to `right` than to its mirror image. `effort` is the smaller distance."""

    def embed(images: Images) -> Features:
        return np.concatenate([embed_images(observer, batch) for batch in split_batches(images)])

    mirrored = [ImageOps.mirror(image) for image in right]  # Before `embed`, which may modify its input.
    left_features = embed(left)
    same_distance = np.linalg.norm(left_features - embed(right), axis=1)
    mirror_distance = np.linalg.norm(left_features - embed(mirrored), axis=1)
    response = pd.Series(np.sign(mirror_distance - same_distance)).map({1: "same", -1: "mirror"})
    return pd.DataFrame({"response": response, "effort": np.minimum(same_distance, mirror_distance).astype(np.float64)})
