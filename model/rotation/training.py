"""Trains the rotation network: first all three modules jointly, then the agents on their own rollouts."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from ..device import Batch, select_device, use_mixed_precision
from ..training.loop import Batches, fit_network
from .modules.agent import MAX_ACTION_COUNT
from .modules.network import VARIANTS, RotationNetwork
from .training_data import sample_batch
from .training_labels import compute_labels

SYNTHESIS_LOSS_WEIGHT = 5.0
AGENT_LOSS_WEIGHT = 0.3
JOINT_LEARNING_RATE = 3e-3
ROLLOUT_LEARNING_RATE = 8e-4
ROLLOUT_FRACTION = 0.2  # Of all trials, for the second stage.
BATCHES_PER_ROLLOUT = 16
UPDATES_PER_ROLLOUT = 32
CPU_CHUNK_SIZE = 128  # trials. A larger chunk would not fit in the CPU cache.


def _augment_images(images: Tensor) -> Tensor:
    """Apply a random gamma, uneven lighting and noise to `images`, as other renderers and JPEG would."""
    images = images.float()
    gamma, unevenness, noise_level = torch.rand(3, len(images), 1, 1, 1, device=images.device)
    adjusted = images.sign() * images.abs() ** (1.4 ** (2 * gamma - 1))
    lighting = nn.functional.interpolate(torch.randn_like(images[..., :4, :4]), images.shape[2:], mode="bilinear")
    noise = 0.03 * noise_level**3 * torch.randn_like(images)
    return torch.add(adjusted * (1 + 0.1 * unevenness**2 * lighting), noise)


def _compute_agent_loss(agent_name: str, logits: Tensor, labels: Tensor, is_in_depth: Tensor) -> Tensor:
    losses = nn.functional.cross_entropy(logits, labels, reduction="none")
    if agent_name == "paper":  # The paper's agent trains only on rotations in depth.
        losses = losses * is_in_depth
    return losses.mean()


def _compute_joint_losses(network: RotationNetwork, batch: Batch) -> Iterator[Tensor]:
    """Yield one loss, summed over view synthesis, both codes and each agent, with the right volume rotated."""
    poses = batch["rotation"] @ batch["pose"]
    empty_history = batch["codes"].new_zeros(len(poses), MAX_ACTION_COUNT)
    labels = {
        name: compute_labels(agent, empty_history, poses, batch["goal_poses"], batch["is_mirror"])
        for name, agent in network.agents.items()
    }
    with use_mixed_precision(poses.device, training=True):
        left, right = network.encode(_augment_images(batch["images"]))
        right = network.rotate(right, batch["rotation"])
        code_pairs = batch["codes"] if network.imagine else batch["unrotated_codes"]
        codes = code_pairs.transpose(0, 1).flatten(0, 1)
        descriptions, loss = network.reader.decode_with_loss(torch.cat((left, right)), codes)
        if network.imagine:
            synthesis_loss = nn.functional.mse_loss(network.imagine(right), batch["target_view"] / 255)
            loss = loss + SYNTHESIS_LOSS_WEIGHT * synthesis_loss
        comparison = network.reader.compare(*descriptions.chunk(2))
        for name, agent in network.agents.items():
            logits = agent(comparison, empty_history)
            loss = loss + AGENT_LOSS_WEIGHT * _compute_agent_loss(name, logits, labels[name], batch["is_in_depth"])
    yield loss


def _collect_rollouts(network: RotationNetwork, batch: Batch) -> dict[str, tuple[Tensor, ...]]:
    """Run each agent on `batch`. Return its comparisons, histories, labels and `is_in_depth` at every step."""
    with use_mixed_precision(batch["pose"].device):
        steps_by_agent = network.solve(_augment_images(batch["images"]), tuple(network.agents))
    rollouts: dict[str, tuple[Tensor, ...]] = {}
    for name, steps in steps_by_agent.items():
        indices = torch.cat([step.trial_indices for step in steps])
        history = torch.cat([step.history for step in steps])
        left = torch.cat([step.left_descriptions for step in steps])
        right = torch.cat([step.right_descriptions for step in steps])
        poses = torch.cat([step.rotations for step in steps]) @ batch["pose"][indices]
        agent = network.agents[name]
        labels = compute_labels(agent, history, poses, batch["goal_poses"][indices], batch["is_mirror"][indices])
        rollouts[name] = network.reader.compare(left, right), history, labels, batch["is_in_depth"][indices]
    return rollouts


def _compute_rollout_losses(network: RotationNetwork, batch: Batch) -> Iterator[Tensor]:
    """Yield `UPDATES_PER_ROLLOUT` losses of the agents, each on a slice of their rollouts on `batch`."""
    network.eval()
    trial_count = len(batch["pose"])
    chunk_size = trial_count if batch["pose"].is_cuda else CPU_CHUNK_SIZE
    chunks = [
        _collect_rollouts(network, {name: tensor[start : start + chunk_size] for name, tensor in batch.items()})
        for start in range(0, trial_count, chunk_size)
    ]
    rollouts = {
        name: [torch.cat(tensors) for tensors in zip(*(chunk[name] for chunk in chunks), strict=True)]
        for name in network.agents
    }
    for update in range(UPDATES_PER_ROLLOUT):
        losses = []
        for name, rollout in rollouts.items():
            comparison, history, labels, is_in_depth = (tensor[update::UPDATES_PER_ROLLOUT] for tensor in rollout)
            logits = network.agents[name](comparison, history)
            losses.append(_compute_agent_loss(name, logits, labels, is_in_depth))
        yield torch.stack(losses).sum()


def train_network(
    variant: str, seed: int, trial_count: int, batch_size: int, checkpoint_directory: Path
) -> RotationNetwork:
    """Train `variant` on `trial_count` image pairs, each used once."""
    torch.manual_seed(seed)
    network = RotationNetwork(VARIANTS[variant]).to(select_device())
    joint_step_count = max(round(trial_count * (1 - ROLLOUT_FRACTION) / batch_size), 1)
    fit_network(
        network,
        Batches(partial(sample_batch, batch_size), (seed, 1), joint_step_count),
        partial(_compute_joint_losses, network),
        JOINT_LEARNING_RATE,
        checkpoint_directory / "modules.safetensors",
    )
    rollout_size = BATCHES_PER_ROLLOUT * batch_size
    rollout_count = max(round(trial_count * ROLLOUT_FRACTION / rollout_size), 1)
    fit_network(
        network.agent,
        Batches(partial(sample_batch, rollout_size), (seed, 2), rollout_count),
        partial(_compute_rollout_losses, network),
        ROLLOUT_LEARNING_RATE,
        checkpoint_directory / "agents.safetensors",
        from_scratch=False,
    )
    return network.eval()
