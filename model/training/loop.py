"""The training loop, with deterministic batches, checkpoints and resume."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.utils.data import DataLoader, Dataset

from ...core.files import write_atomically
from ...core.progress import track_progress
from ..device import Batch, CudaGraphStep
from .muon import Muon

CHECKPOINT_INTERVAL_SECONDS = 60
WARM_UP_FRACTION = 0.02
DECAY_FRACTION = 0.7
MIN_MUON_WIDTH = 32


@dataclass(frozen=True)
class Batches(Dataset[Batch]):
    """Each batch depends only on `seed` and the step, so a resumed run gets the batches of an uninterrupted one."""

    sample: Callable[[np.random.Generator], Batch]
    seed: tuple[int, ...]
    step_count: int

    def __getitem__(self, step: int) -> Batch:
        return self.sample(np.random.default_rng([*self.seed, step]))

    def stream(self, start: int, device: torch.device) -> Iterator[Batch]:
        """Yield the batches from step `start`, on `device`."""
        is_cuda = device.type == "cuda"
        worker_count = max(torch.get_num_threads() - 1, 1) if is_cuda else 0  # On a CPU the network uses every core.
        steps = range(start, self.step_count)
        for batch in DataLoader(self, batch_size=None, sampler=steps, num_workers=worker_count, pin_memory=is_cuda):
            yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}


def fit_network(
    network: nn.Module,
    batches: Batches,
    compute_losses: Callable[[Batch], Iterable[Tensor]],
    max_learning_rate: float,
    checkpoint: Path,
    from_scratch: bool = True,
) -> None:
    """Train `network`, resuming from `checkpoint` if it exists. `compute_losses` yields one loss for each update.

    `from_scratch` uses Muon, and requires batches of a fixed shape. Fine-tuning uses only AdamW.
    """
    device = next(network.parameters()).device
    learning_rate = torch.zeros((), device=device)
    optimisers = _create_optimisers(network, learning_rate, use_muon=from_scratch)
    start = _restore_checkpoint(checkpoint, network, optimisers) if checkpoint.exists() else 0

    def update_weights(batch: Batch) -> None:
        for loss in compute_losses(batch):
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            for optimiser in optimisers:
                optimiser.step()
                optimiser.zero_grad()

    run_step = CudaGraphStep(update_weights) if from_scratch and device.type == "cuda" else update_weights
    last_save_time = time.monotonic()
    network.train()
    stream = track_progress(batches.stream(start, device), f"Training {checkpoint.stem}", batches.step_count - start)
    for step, batch in enumerate(stream, start + 1):
        fraction = step / (batches.step_count + 1)
        learning_rate.fill_(max_learning_rate * min(fraction / WARM_UP_FRACTION, 1, (1 - fraction) / DECAY_FRACTION))
        _seed_augmentation(hash((*batches.seed, step)), device)
        run_step(batch)
        if step == batches.step_count or time.monotonic() - last_save_time > CHECKPOINT_INTERVAL_SECONDS:
            _save_checkpoint(checkpoint, network, optimisers, step)
            last_save_time = time.monotonic()
    network.eval()


def _seed_augmentation(seed: int, device: torch.device) -> None:
    """Make a step's augmentation reproducible after a resume. A CUDA graph rereads `seed` at each replay."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def _create_optimisers(network: nn.Module, learning_rate: Tensor, use_muon: bool) -> list[Optimizer]:
    """Use Muon for hidden matrices, and AdamW for norms, biases, embeddings and the narrow first and last layers."""
    muon_weights: list[Tensor] = []
    adam_weights: list[Tensor] = []
    for weight in network.parameters():
        if use_muon and weight.ndim > 1 and min(weight.shape[:2]) >= MIN_MUON_WIDTH:
            muon_weights.append(weight)
        else:
            adam_weights.append(weight)
    adam = AdamW(
        adam_weights, learning_rate, betas=(0.9, 0.98), weight_decay=0, fused=True, capturable=learning_rate.is_cuda
    )
    return [adam, Muon(muon_weights, learning_rate)] if muon_weights else [adam]


def _save_checkpoint(checkpoint: Path, network: nn.Module, optimisers: list[Optimizer], step: int) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for optimiser_index, optimiser in enumerate(optimisers):
        for weight_index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{optimiser_index}/{weight_index}/{name}": tensor for name, tensor in state.items()}
    tensors["step"] = torch.tensor(step)
    write_atomically(checkpoint, save({name: tensor.contiguous() for name, tensor in tensors.items()}))


def _restore_checkpoint(checkpoint: Path, network: nn.Module, optimisers: list[Optimizer]) -> int:
    """Load `checkpoint` into `network` and `optimisers`, and return the number of completed steps."""
    tensors = load(checkpoint.read_bytes())  # Windows cannot replace a memory-mapped file.
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    for optimiser_index, optimiser in enumerate(optimisers):
        state_dict = optimiser.state_dict()
        learning_rate = optimiser.param_groups[0]["lr"]
        for key, tensor in tensors.items():
            if key.startswith(f"{optimiser_index}/"):
                _, weight_index, name = key.split("/")
                state_dict["state"].setdefault(int(weight_index), {})[name] = tensor
        optimiser.load_state_dict(state_dict)
        for group in optimiser.param_groups:
            group["lr"] = learning_rate  # `load_state_dict` copies the tensor that the schedule updates in place.
    return int(tensors["step"])
