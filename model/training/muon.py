"""Muon (Jordan et al. 2024): momentum whose matrices are orthogonalised before each update.

torch.optim.Muon accepts only 2D parameters, so it cannot train convolution kernels.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
WEIGHT_DECAY = 0.05
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEP_COUNT = 5


def orthogonalise(matrices: Tensor) -> Tensor:
    """Return `matrices`, (batch, rows, columns), with every singular value moved close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEP_COUNT):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class Muon(torch.optim.Optimizer):
    """Updates `weights` of equal shape as one batch. `learning_rate` is a tensor, which a CUDA graph can read."""

    def __init__(self, weights: list[Tensor], learning_rate: Tensor) -> None:
        weights_by_shape = defaultdict(list)
        for weight in weights:
            weights_by_shape[weight.shape].append(weight)
        super().__init__([{"params": group} for group in weights_by_shape.values()], {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = group["params"]
            gradients = torch.stack([weight.grad for weight in weights])
            momentum = self.state[weights[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - MOMENTUM)
            nesterov = gradients.lerp(momentum, MOMENTUM).flatten(2)
            updates = orthogonalise(nesterov) * (0.2 * max(nesterov.shape[1:]) ** 0.5)  # Matches the RMS of AdamW's.
            deltas = group["lr"] * (updates.reshape(gradients.shape) + WEIGHT_DECAY * torch.stack(weights))
            for weight, delta in zip(weights, deltas, strict=True):
                weight.sub_(delta)
