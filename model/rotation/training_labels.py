"""The agent's training labels, computed from the true poses. Inference does not use this module."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from .modules.agent import DEPTH_ACTIONS, PLANE_ACTIONS, RESPONSES, Action, Agent

ACTION_COST_DEGREES = 5.0  # The misalignment that an additional action must remove.


@cache
def _enumerate_plans(actions: tuple[Action, ...], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return the matrix, first class and length of each plan. Plan 0 is empty.

    A plan is up to four equal `actions` in the plane, followed by up to one in depth.
    """
    rolls = [(), *((action,) * count for action in PLANE_ACTIONS if action in actions for count in range(1, 5))]
    spins = [(), *((action,) for action in DEPTH_ACTIONS if action in actions)]
    plans = [roll + spin for roll in rolls for spin in spins]
    matrices = [np.linalg.multi_dot([np.eye(3), np.eye(3), *(step.matrix for step in plan[::-1])]) for plan in plans]
    first_classes = [len(RESPONSES) + actions.index(plan[0]) if plan else 0 for plan in plans]
    return (
        torch.tensor(np.array(matrices), dtype=torch.float32, device=device),
        torch.tensor(first_classes, device=device),
        torch.tensor([len(plan) for plan in plans], device=device),
    )


def compute_quadrant_ids(poses: Tensor) -> Tensor:
    """Return an integer for the quadrant of each of `poses`: a batched `stimuli.rendering.poses.quadrant`."""
    near_axis = poses[..., 2, :].abs().argmax(dim=-1, keepdim=True)
    up_axis = poses[..., 1, :].abs().scatter(-1, near_axis, -1).argmax(dim=-1, keepdim=True)
    signs = 2 * (poses[..., 2, :].gather(-1, near_axis) > 0) + (poses[..., 1, :].gather(-1, up_axis) > 0)
    return (12 * near_axis + 4 * up_axis + signs)[..., 0]


def _is_invalid_action(agent: Agent, choices: Tensor, history: Tensor) -> Tensor:
    """Return whether each of `choices` would exceed the action limit, or return to a pose that `history` visited."""
    is_invalid = history[:, -1] > 0
    net_rotation = agent.matrices[choices]
    for earlier_choices in history.T:
        net_rotation = net_rotation @ agent.matrices[earlier_choices]
        is_identity = net_rotation.diagonal(dim1=1, dim2=2).sum(dim=1) > 2.99
        is_invalid = is_invalid | is_identity
    return is_invalid


def compute_labels(agent: Agent, history: Tensor, poses: Tensor, goal_poses: Tensor, is_mirror: Tensor) -> Tensor:
    """Return the best plan's first action, or the response if the objects share a quadrant or no action helps.

    `poses`, (trials, 3, 3), are the current poses of the right objects. `goal_poses`, (trials, 2, 3, 3), are those in
    which they match the left objects or their mirror images. There are two, as some objects are symmetric end to end.
    """
    matrices, first_classes, lengths = _enumerate_plans(agent.actions, poses.device)
    traces = torch.einsum("pij,tjk,tgik->tgp", matrices, poses, goal_poses).amax(dim=1)
    misalignment = ((traces - 1) / 2).clamp(-1, 1).acos().rad2deg()
    best_plans = (misalignment + ACTION_COST_DEGREES * lengths).argmin(dim=1)
    actions = first_classes[best_plans]
    is_aligned = (compute_quadrant_ids(poses)[:, None] == compute_quadrant_ids(goal_poses)).any(dim=1)
    should_respond = is_aligned | (best_plans == 0) | _is_invalid_action(agent, actions, history)
    return torch.where(should_respond, is_mirror.long(), actions)
