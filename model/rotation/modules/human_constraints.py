"""Three constraints that make an agent behave like humans. None has access to a trial's angle or correct response."""

import zlib
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from .agent import RESPONSES, Action, Agent

MAX_ACTION_DEGREES = 90
NOISE_SCALE = 1.4  # The noise before any rotation, in SDs of the volume. Fitted to the accuracy in Khazoum et al.
METHOD = (
    f"It rotated by at most {MAX_ACTION_DEGREES}° per action, and did not respond immediately if a rotation made its "
    "two representations more similar. Its representation had noise that increased with rotation, of a size fitted to "
    "the accuracy of the participants of Khazoum et al. (2025)."
)


def clamp_action(action: Action) -> Action:
    """Return the action that a constrained agent executes when it selects `action`."""
    return replace(action, degrees=min(action.degrees, MAX_ACTION_DEGREES))


class HumanConstraints:
    """The constraints for one batch. Each trial's noise is seeded by its `images`, so its response is reproducible."""

    def __init__(self, agent: Agent, images: Tensor, noise_scale: float) -> None:
        self.noise_scale = noise_scale
        actions = [clamp_action(action) for action in agent.actions]
        executed_classes = [len(RESPONSES) + agent.actions.index(action) for action in actions]
        self.degrees = torch.tensor([0] * len(RESPONSES) + [abs(action.degrees) for action in actions])
        self.matrices = agent.matrices[[*range(len(RESPONSES)), *executed_classes]]
        self.action_classes = sorted(set(executed_classes))
        self.generators = [torch.Generator().manual_seed(zlib.crc32(pair.cpu().numpy().tobytes())) for pair in images]

    def replace_immediate_responses(
        self, logits: Tensor, left: Tensor, right: Tensor, rotate: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """Where `logits` select a response, select the action, if any, that makes `right` most similar to `left`."""
        responding = (logits.argmax(dim=1) < len(RESPONSES)).nonzero()[:, 0]
        candidates = [0, *self.action_classes]  # Class 0 stands for no rotation.
        goals = left[responding].float().flatten(1)
        similarities = [
            torch.cosine_similarity(goals, rotate(right[responding], matrix.expand(len(responding), 3, 3)).flatten(1))
            for matrix in self.matrices[candidates]
        ]
        best = torch.tensor(candidates, device=logits.device)[torch.stack(similarities).argmax(dim=0)]
        is_improved = best > 0
        return logits.index_put((responding[is_improved], best[is_improved]), logits.max() + 1)

    def add_noise(self, volumes: Tensor, trial_indices: Tensor, history: Tensor) -> Tensor:
        """Add noise to `volumes` whose variance is linear in the degrees rotated in `history`, and doubles at 180°."""
        noise = torch.stack(
            [torch.randn(volumes.shape[1:], generator=self.generators[index]) for index in trial_indices]
        )
        relative_variance = 1 + self.degrees[history.cpu()].sum(dim=1).to(volumes.device) / 180
        noise_sd = self.noise_scale * relative_variance.sqrt() * volumes.flatten(1).std(dim=1)
        return volumes + noise_sd.view(-1, 1, 1, 1, 1) * noise.to(volumes.device) * (volumes != 0)
