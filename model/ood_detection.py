"""Out-of-distribution (OOD) detection: a network's response is meaningless for an image unlike its training data."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ..core.files import hash_file, write_atomically
from ..core.progress import track_progress
from .weights_file import read_training_config

MIN_BATCH_COUNT = 5
MAX_BATCH_COUNT = 100
BATCH_SIZE = 30
SEED = 0
RIDGE = 1e-3  # As a fraction of the mean variance.
THRESHOLD_QUANTILE = 0.99
THRESHOLD_MARGIN = 1.1

# Returns the features of this many new images from the training distribution.
type FeatureSampler = Callable[[int, np.random.Generator], Tensor]


@dataclass(frozen=True)
class OodDetector:
    """A Gaussian fitted to a network's features. The field names are the keys of a `.familiar` file."""

    centre: Tensor
    whitening: Tensor

    def compute_ood_scores(self, features: Tensor) -> Tensor:
        """Return the Mahalanobis distance of each row of `features`, scaled so that the threshold is 1."""
        distances: Tensor = ((features.float().cpu() - self.centre) @ self.whitening).norm(dim=1)
        return distances

    @classmethod
    def load_or_fit(cls, weights: Path, sample_features: FeatureSampler) -> Self:
        """Load the detector that is cached next to `weights`. If it is missing or stale, fit and cache a new one."""
        cache_path = weights.with_suffix(".familiar")
        weights_hash = torch.tensor(list(bytes.fromhex(hash_file(weights))))
        with suppress(FileNotFoundError, SafetensorError):
            cached = load(cache_path.read_bytes())
            if cached.pop("weights").equal(weights_hash):
                return cls(**cached)
        batch_count = max(MIN_BATCH_COUNT, read_training_config(weights)["examples"] // BATCH_SIZE)
        detector = cls._fit(sample_features, min(batch_count, MAX_BATCH_COUNT))
        with suppress(OSError):
            write_atomically(cache_path, save({**vars(detector), "weights": weights_hash}))
        return detector

    @classmethod
    def _fit(cls, sample_features: FeatureSampler, batch_count: int) -> Self:
        """Estimate the covariance from 80% of `batch_count` batches, and the threshold from the rest."""
        rng = np.random.default_rng(SEED)
        steps = track_progress(range(batch_count), "Fitting the out-of-distribution detector", batch_count)
        with torch.no_grad(), torch.random.fork_rng():
            torch.manual_seed(SEED)
            features = torch.cat([sample_features(BATCH_SIZE, rng).double().cpu() for _ in steps])
        training, held_out = features.split(len(features) * 4 // 5)
        variances, axes = torch.linalg.eigh(training.T.cov())
        whitening = axes / (variances + RIDGE * variances.mean()).sqrt()
        unscaled = cls(training.mean(0).float(), whitening.float())
        threshold = THRESHOLD_MARGIN * unscaled.compute_ood_scores(held_out).quantile(THRESHOLD_QUANTILE)
        return cls(unscaled.centre, (unscaled.whitening / threshold).contiguous())
