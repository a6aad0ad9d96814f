"""Two observers without training: raw pixels, and noisy physics simulation, which is the competing theory."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...core.errors import UserError
from ...stimuli.towers.geometry import compute_margin
from ..protocol import Images
from ..scoring.batching import to_squares
from ..scoring.interface import ImageLabels

POSITION_NOISE_SD = 0.2  # In block widths, as fitted to humans by Battaglia, Hamrick and Tenenbaum (2013).
SIMULATION_COUNT = 1000
MAX_BLOCK_COUNT = 6
PHYSICS_METHOD = (
    "A noisy-physics observer read each tower's upright geometry, not its image. Its features were the probabilities "
    f"that the top two, three and more blocks topple, over {SIMULATION_COUNT} simulations with position noise of "
    f"{POSITION_NOISE_SD} block widths."
)


class Pixels:
    IMAGE_SIZE = 96

    def embed(self, images: Images) -> NDArray[np.float32]:
        return np.divide(to_squares(images, self.IMAGE_SIZE), 255, dtype=np.float32)


class NoisyPhysics:
    """The only observer that receives geometry instead of images."""

    def __init__(self) -> None:
        # All towers share one noise sample, so that their features differ only by geometry. The noise is horizontal.
        shape = (SIMULATION_COUNT, MAX_BLOCK_COUNT, 3)
        self.noise = np.random.default_rng(0).normal(0, POSITION_NOISE_SD, shape) * (1, 0, 1)

    def simulate_towers(self, labels: ImageLabels | None) -> dict[Path, NDArray[np.float32]]:
        """Return the result of `simulate_tower` for each image in `labels`."""
        if not labels or not all("centres" in image_labels for image_labels in labels.values()):
            raise UserError("The physics observer needs each tower's geometry, which only a rendered bank has.")
        return {path: self.simulate_tower(image_labels["centres"]) for path, image_labels in labels.items()}

    def simulate_tower(self, centres: ArrayLike) -> NDArray[np.float32]:
        """Return the probability of toppling for the top 2, 3, … of the blocks at `centres`."""
        tower = np.asarray(centres)
        perturbed = tower + self.noise[:, : len(tower)]
        probabilities = [(compute_margin(perturbed[:, -count:]) < 0).mean() for count in range(2, len(tower) + 1)]
        return np.array(probabilities, np.float32)
