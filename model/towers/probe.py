"""Linear probes that predict stability from the features of any embedding model."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ..protocol import Images, Observer
from ..scoring.batching import map_batches
from ..scoring.feature_cache import embed_images
from .augmentation import augment_scenes
from .training_data import compute_fall_labels, sample_batch

TRAINING_TOWER_COUNT = 1500
RENDER_BATCH_SIZE = 50
MAX_COMPONENT_COUNT = 200
PENALTIES = (1000.0, 100.0, 10.0)
SEED = 0


def fit_probe(features: NDArray[Any], labels: NDArray[np.bool_]) -> Any:
    """Fit a logistic regression of `labels` on `features`, with its L2 penalty chosen by cross-validation."""
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    return GridSearchCV(pipeline, {"logisticregression__alpha": PENALTIES}, cv=3).fit(features, labels)


def fit_stability_probe(observer: Observer) -> Callable[[Images], NDArray[np.float64]]:
    """Return a function from images to the probability of a fall, by a probe on the features of `observer`.

    The probe trains on the bundled network's training distribution, which has no photographs.
    """

    def extract_features(images: Images) -> NDArray[np.float32]:
        return np.concatenate(list(map_batches(observer, partial(embed_images, observer), images)))

    training_images, labels = _render_training_set(TRAINING_TOWER_COUNT)
    features = extract_features([image.copy() for image in training_images])  # A model may modify its input.
    pca = PCA(min(MAX_COMPONENT_COUNT, *features.shape), svd_solver="randomized", random_state=SEED).fit(features)
    probe = fit_probe(pca.transform(features), np.array(labels))
    return lambda images: probe.predict_proba(pca.transform(extract_features(images)))[:, 1]


@lru_cache(maxsize=1)  # Every model in a benchmark trains on the same towers.
def _render_training_set(tower_count: int) -> tuple[list[Image.Image], list[bool]]:
    rng = np.random.default_rng(SEED)
    images: list[Image.Image] = []
    labels: list[bool] = []
    with torch.random.fork_rng():
        torch.manual_seed(SEED)
        for _ in range(tower_count // RENDER_BATCH_SIZE):
            batch = sample_batch(RENDER_BATCH_SIZE, rng)
            augmented = augment_scenes(batch["scenes"], batch["is_plain"], apply_wear=True).permute(0, 2, 3, 1)
            images += map(Image.fromarray, (255 * augmented).byte().numpy())
            labels += compute_fall_labels(batch).tolist()
    return images, labels
