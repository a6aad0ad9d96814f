"""The stability network as an observer."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..device import select_device
from ..layers import fold_batch_norms
from ..ood_detection import OodDetector
from ..protocol import Images
from ..scoring.abstention import mark_declined
from ..scoring.batching import to_tensor
from ..weights_file import load_weights
from .augmentation import augment_scenes
from .network import INPUT_SIZE, StabilityNetwork

OOD_REASON = "not a tower of cubes as the model knows them"
MAX_UPRIGHT_OOD_SCORE = 0.6  # An image with a higher score is also evaluated after a rotation by 180°.
MAX_ROTATED_SCORE_RATIO = 0.8  # The rotated image is used if its score is below this fraction of the original's.


class StabilityClassifier:
    def __init__(self, weights: Path) -> None:
        self.device = select_device()
        self.network = StabilityNetwork().to(self.device)
        load_weights(weights, self.network)
        fold_batch_norms(self.network)
        self.ood_detector = OodDetector.load_or_fit(weights, self._sample_features)

    @torch.no_grad()
    def embed(self, images: Images) -> NDArray[np.float32]:
        return np.asarray(self.network.extract_features(to_tensor(images, INPUT_SIZE, self.device)).cpu())

    @torch.no_grad()
    def predict_unchecked(self, images: Images) -> NDArray[np.float32]:
        """Return the probability of a fall for each of `images`, without OOD detection or rotation."""
        inputs = to_tensor(images, INPUT_SIZE, self.device)
        return np.asarray(self._compute_probabilities(inputs, self.network.extract_features(inputs)).cpu())

    @torch.no_grad()
    def p_fall(self, images: Images) -> pd.DataFrame:
        """Return `p_fall` for `images`. Inverted towers are rotated upright, and OOD images are declined."""
        inputs = to_tensor(images, INPUT_SIZE, self.device)
        features = self.network.extract_features(inputs)
        ood_scores = self.ood_detector.compute_ood_scores(features)
        candidates = (ood_scores > MAX_UPRIGHT_OOD_SCORE).nonzero()[:, 0]
        if len(candidates):
            rotated_features = self.network.extract_features(inputs[candidates].flip(2, 3))
            rotated_scores = self.ood_detector.compute_ood_scores(rotated_features)
            is_inverted = rotated_scores < MAX_ROTATED_SCORE_RATIO * ood_scores[candidates]
            inverted = candidates[is_inverted]
            inputs[inverted] = inputs[inverted].flip(2, 3)
            features[inverted] = rotated_features[is_inverted]
            ood_scores[inverted] = rotated_scores[is_inverted]
        predictions = pd.DataFrame({"p_fall": self._compute_probabilities(inputs, features).tolist()})
        return mark_declined(predictions, [OOD_REASON if score > 1 else None for score in ood_scores])

    def _compute_probabilities(self, inputs: Tensor, features: Tensor) -> Tensor:
        """Classify the mean of `features` and those of the mirrored `inputs`, as mirroring preserves stability."""
        mirrored_features = self.network.extract_features(inputs.flip(3))
        outputs: Tensor = self.network.head((features + mirrored_features) / 2)
        return outputs[:, 0].sigmoid()

    def _sample_features(self, image_count: int, rng: np.random.Generator) -> Tensor:
        from .training_data import sample_batch  # Loads the renderer.

        batch = sample_batch(image_count, rng)
        images = augment_scenes(batch["scenes"], batch["is_plain"], apply_wear=True)
        return self.network.extract_features(images.to(self.device))
