"""Trains the bundled stability network."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from ..device import Batch, select_device, use_mixed_precision
from ..training.loop import Batches, fit_network
from .augmentation import augment_scenes
from .network import StabilityNetwork
from .training_data import compute_fall_labels, sample_batch

GEOMETRY_LOSS_WEIGHT = 20.0  # The geometry is far more informative than the label, especially about shifts in depth.
LEARNING_RATE = 2e-3
WORN_LEARNING_RATE = 4e-4
# The second stage's towers, relative to the first's. A value 15 times larger reduced accuracy on another renderer.
WORN_FRACTION = 0.004


def _compute_losses(network: StabilityNetwork, batch: Batch, apply_wear: bool) -> Iterator[Tensor]:
    images = augment_scenes(batch["scenes"], batch["is_plain"], apply_wear)
    with use_mixed_precision(images.device, training=True):
        logits, joints = network(images)
    is_present = ~batch["joints"].isnan()
    geometry_loss = ((joints - batch["joints"].nan_to_num(1)).abs() * is_present).sum() / is_present.sum()
    label_loss = nn.functional.binary_cross_entropy_with_logits(logits, compute_fall_labels(batch).float())
    yield label_loss + GEOMETRY_LOSS_WEIGHT * geometry_loss


def train_network(seed: int, tower_count: int, batch_size: int, checkpoint_directory: Path) -> StabilityNetwork:
    """Train on `tower_count` towers and then on `WORN_FRACTION` as many worn ones, each used once."""
    torch.manual_seed(seed)
    network = StabilityNetwork().to(select_device())
    fit_network(
        network,
        Batches(partial(sample_batch, batch_size), (seed, 3), max(tower_count // batch_size, 1)),
        partial(_compute_losses, network, apply_wear=False),
        LEARNING_RATE,
        checkpoint_directory / "network.safetensors",
    )
    worn_batch_size = max(batch_size // 4, 2)
    worn_step_count = max(round(tower_count * WORN_FRACTION) // worn_batch_size, 1)
    fit_network(
        network,
        Batches(partial(sample_batch, worn_batch_size), (seed, 4), worn_step_count),
        partial(_compute_losses, network, apply_wear=True),
        WORN_LEARNING_RATE,
        checkpoint_directory / "worn.safetensors",
    )
    return network
