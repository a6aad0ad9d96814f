"""Module III: an MLP that, from two descriptions and its previous actions, responds or rotates the right volume."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ....stimuli.rendering.poses import Matrix, make_rotation
from ...layers import make_feed_forward

RESPONSES = ("same", "mirror")
MAX_ACTION_COUNT = 6
CAMERA_ELEVATION = 25  # degrees. Rotations in depth are about the vertical axis as seen by the paper's camera.
WIDTH = 224
MEMORY_GAIN = 8  # The memory is trained only in the second stage, which has few updates.


@dataclass(frozen=True)
class Action:
    """A rotation by `degrees`. `axis` is "depth" or "plane"."""

    axis: str
    degrees: int

    @property
    def matrix(self) -> Matrix:
        if self.axis == "plane":
            return make_rotation("z", self.degrees)
        return (
            make_rotation("x", CAMERA_ELEVATION)
            @ make_rotation("y", self.degrees)
            @ make_rotation("x", -CAMERA_ELEVATION)
        )


DEPTH_ACTIONS = (Action("depth", 90), Action("depth", -90), Action("depth", 180))
PLANE_ACTIONS = (Action("plane", 45), Action("plane", -45))
# The actions of each agent, by its name. Each tuple is a prefix of the full one.
ACTION_SPACES = {"full": DEPTH_ACTIONS + PLANE_ACTIONS, "paper": DEPTH_ACTIONS, "still": ()}


class Agent(nn.Module):
    """A classifier whose classes are `RESPONSES` followed by `actions`."""

    matrices: Tensor  # The rotation of each class: the identity for a response.

    def __init__(self, input_size: int, actions: tuple[Action, ...]) -> None:
        super().__init__()
        self.actions = actions
        class_count = len(RESPONSES) + len(actions)
        self.sense = nn.Linear(input_size, WIDTH)
        # Without a memory, the agent would oscillate at the boundary of a quadrant.
        self.memory = nn.Parameter(torch.zeros(MAX_ACTION_COUNT, class_count, WIDTH))
        self.layers = nn.ModuleList(make_feed_forward(WIDTH, WIDTH) for _ in range(3))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, class_count))
        matrices = [torch.eye(3)] * len(RESPONSES) + [torch.tensor(action.matrix).float() for action in actions]
        self.register_buffer("matrices", torch.stack(matrices), persistent=False)

    def forward(self, comparison: Tensor, history: Tensor) -> Tensor:
        """Return the logits. `history`, (trials, MAX_ACTION_COUNT), has the classes chosen, latest first, 0-padded."""
        one_hot = history[..., None] == torch.arange(len(self.matrices), device=history.device)
        state = self.sense(comparison) + MEMORY_GAIN * one_hot.flatten(1).float() @ self.memory.flatten(0, 1)
        for layer in self.layers:
            state = state + layer(state)
        logits: Tensor = self.head(state).float()
        return logits
