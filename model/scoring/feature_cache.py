"""Computes image features, and caches them in SQLite by image hash and model fingerprint."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ...core.errors import UserError
from ...core.files import hash_file
from ...core.user_modules import hash_imported_code
from ...stimuli.image_io import load_opaque_image
from ..protocol import EmbeddingModel, Images, Observer
from .batching import map_batches
from .output_validation import Features, to_matrix

SPOT_CHECK_COUNT = 2  # Cached rows of a user's model that are recomputed.
LOCK_TIMEOUT_SECONDS = 60


def embed_images(observer: Observer, images: Images) -> Features:
    """Return the validated features of `images`, which are converted to RGB."""
    assert isinstance(observer.model, EmbeddingModel)
    rgb_images = [image if image.mode == "RGB" else image.convert("RGB") for image in images]
    with torch.no_grad():
        return to_matrix(observer, observer.model.embed(rgb_images), len(images))


def embed_files(observer: Observer, paths: Sequence[Path], cache_path: Path | None) -> dict[Path, Features]:
    """Return the features of each of `paths`. The database at `cache_path` may be deleted at any time."""
    hashes = {path: hash_file(path) for path in dict.fromkeys(paths)}
    # Sorted by hash, so that the order reveals nothing about the trials.
    paths_by_hash = {hashes[path]: path for path in sorted(hashes, key=hashes.__getitem__)}
    features: dict[str, Features] = {}
    if cache_path and observer.identity:
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(cache_path, timeout=LOCK_TIMEOUT_SECONDS)) as database:
                features = _embed_with_cache(database, observer, paths_by_hash)
        except sqlite3.DatabaseError as error:
            raise UserError(f"The feature cache {cache_path} cannot be used ({error}). Delete it.") from None
    else:
        for batch_features in _embed_batches(observer, paths_by_hash):
            features |= batch_features
    return {path: features[image_hash] for path, image_hash in hashes.items()}


def _compute_fingerprint(observer: Observer) -> str:
    """Hash the model's identity, its code and its features for a fixed image, which change with any weights."""
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8))
    features = embed_images(observer, [noise])  # This comes first, as it may import more of the user's modules.
    code_hash = hash_imported_code() if observer.is_user_defined else ""
    return hashlib.sha256((observer.identity + code_hash).encode() + features.tobytes()).hexdigest()


def _embed_batches(observer: Observer, paths_by_hash: dict[str, Path]) -> Iterator[dict[str, Features]]:
    def embed_batch(hashes: Sequence[str]) -> dict[str, Features]:
        images = [load_opaque_image(paths_by_hash[image_hash]) for image_hash in hashes]
        return dict(zip(hashes, embed_images(observer, images), strict=True))

    return map_batches(observer, embed_batch, list(paths_by_hash))


def _embed_with_cache(
    database: sqlite3.Connection, observer: Observer, paths_by_hash: dict[str, Path]
) -> dict[str, Features]:
    """Return the features by image hash. Those that `database` does not have are computed and inserted."""
    fingerprint = _compute_fingerprint(observer)
    database.execute("CREATE TABLE IF NOT EXISTS features_1 (model, picture, row, PRIMARY KEY (model, picture))")
    rows = database.execute("SELECT picture, row FROM features_1 WHERE model = ?", (fingerprint,))
    features = {image_hash: np.frombuffer(row, np.float32) for image_hash, row in rows if image_hash in paths_by_hash}
    if observer.is_user_defined and not _is_cache_valid(observer, features, paths_by_hash):
        features = {}
        with database:
            database.execute("DELETE FROM features_1 WHERE model = ?", (fingerprint,))
    uncached = {image_hash: path for image_hash, path in paths_by_hash.items() if image_hash not in features}
    for batch_features in _embed_batches(observer, uncached):
        features |= batch_features
        new_rows = [(fingerprint, image_hash, row.tobytes()) for image_hash, row in batch_features.items()]
        with database:
            database.executemany("INSERT OR IGNORE INTO features_1 VALUES (?, ?, ?)", new_rows)
    return features


def _is_cache_valid(observer: Observer, cached: dict[str, Features], paths_by_hash: dict[str, Path]) -> bool:
    """Recompute `SPOT_CHECK_COUNT` rows of `cached`, because a model can change without changing its fingerprint."""
    for image_hash, expected in islice(cached.items(), SPOT_CHECK_COUNT):
        [actual] = embed_images(observer, [load_opaque_image(paths_by_hash[image_hash])])
        tolerance = 1e-4 * np.abs(actual).max()
        if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=1e-4, atol=tolerance):
            return False
    return True
