"""Training towers, rendered with random yaws, cameras and lighting."""

import colorsys
import math

import numpy as np
import torch

from ...stimuli.rendering.blocks import Blocks
from ...stimuli.rendering.render import Camera, ImageArray, Style, render
from ...stimuli.towers import geometry
from ...stimuli.towers.images import TowerRenderer
from ..device import Batch
from .network import INPUT_SIZE, JOINT_FEATURE_COUNT, MAX_JOINT_COUNT

PLAIN_FRACTION = 0.12  # Of the towers, which are rendered as in a bank.
EDGE_ROUNDING = 0.04  # In cube sides. A real block's edges are rounded, so less than its full face bears weight.
BLOCK_COUNTS = (2, 2, 3, 3, 4, 4, 4, 5, 6)
CANDIDATE_COUNT = 32  # Towers in each round of rejection sampling.


def _sample_tower(rng: np.random.Generator, is_plain: bool) -> Blocks:
    """Return a tower that is stable with probability .5, independently of its height, yaws and spread in depth."""
    block_count = BLOCK_COUNTS[rng.integers(len(BLOCK_COUNTS))]
    is_stable = rng.random() < 0.5
    if is_plain:
        return Blocks(geometry.draw_towers(np.array([is_stable]), block_count, rng)[0], np.zeros(block_count))
    while True:
        shift_sd = rng.uniform(0.7, 1.3) * 0.8 / block_count**0.75
        x_shifts, z_shifts = rng.normal(0, shift_sd, (2, CANDIDATE_COUNT, block_count - 1)).clip(-0.85, 0.85)
        centres = geometry.stack_blocks(x_shifts, z_shifts * (rng.random() < 0.9))
        mean_yaw = rng.uniform(0, 90)
        yaw_sd = (0, 6, 12, 30)[rng.integers(4)]
        yaws = mean_yaw + rng.normal(0, yaw_sd, (CANDIDATE_COUNT, block_count))
        matches = np.flatnonzero((geometry.compute_margin(centres, yaws) > 0) == is_stable)
        if len(matches):
            return Blocks(centres[matches[0]], yaws[matches[0]])


def _sample_camera(tower: Blocks, rng: np.random.Generator) -> Camera:
    """Return a random camera that has all of `tower` in view."""
    block_count = len(tower.centres)
    span = max(block_count + 1.2, rng.uniform(3.5, 7.5))  # The image's width, in cube sides.
    distance = 1 / rng.uniform(1 / 24, 1 / 7)
    x_offset = rng.uniform(-1, 1) * max(span / 2 - 1.7, 0)
    y_offset = rng.uniform(-0.6, 1) * ((span - block_count - 1) / 2)
    centre = (tower.centres.min(axis=0) + tower.centres.max(axis=0)) / 2
    target = np.add(centre, (x_offset, y_offset, 0))
    elevation = rng.uniform(6, 22) if rng.random() < 0.8 else rng.uniform(0, 32)
    field_of_view = 2 * math.degrees(math.atan(span / 2 / distance))
    return Camera(0, elevation, rng.normal(0, 0.7), distance, field_of_view, tuple(target))


def _render_scene(tower: Blocks, rng: np.random.Generator) -> ImageArray:
    """Render `tower` and its shadow on a transparent background, in premultiplied RGBA."""
    camera = _sample_camera(tower, rng)
    min_saturation, max_saturation = (0, 0.5) if rng.random() < 0.2 else (0.5, 1)
    hsv_colours = rng.uniform((0, min_saturation, 0.3), (1, max_saturation, 1), (len(tower.centres), 3))
    style = Style(
        background=(0, 0, 0, 0),
        faces=tuple((*(255 * channel for channel in colorsys.hsv_to_rgb(*hsv)), 255) for hsv in hsv_colours),
        lines=(*(rng.uniform(0, 90),) * 3, 255),
        line_width=rng.uniform(0, 0.03) * (rng.random() < 0.2),
        ambient=rng.uniform(0.35, 0.9),
        light=(rng.uniform(-1, 1), rng.uniform(0.1, 1), rng.uniform(0.3, 1.2)),
        floor=(0, 0, 0, 0),
        floor_shadow=(0, 0, 0, 130 * rng.random() ** 2),
        shadows=rng.random() < 0.5,
    )
    return render(tower, camera, style, INPUT_SIZE)


def _compute_joint_features(tower: Blocks) -> geometry.Floats:
    """Return one row for each joint of `tower`, from the top. Its margin is that of its lower block and all above."""
    assert tower.yaws is not None
    block_counts = range(2, len(tower.centres) + 1)
    margins = [geometry.compute_margin(tower.centres[-count:], tower.yaws[-count:]) for count in block_counts]
    shifts = np.diff(tower.centres, axis=0)[::-1, ::2]
    phases = np.radians(4 * tower.yaws[::-1])  # A cube's yaw has a period of 90°.
    yaws = 0.15 * np.column_stack((np.cos(phases), np.sin(phases)))
    return np.column_stack((margins, shifts, yaws[:-1], yaws[1:]))


def sample_batch(tower_count: int, rng: np.random.Generator) -> Batch:
    """Return `tower_count` RGBA `scenes`, the features of their `joints` (NaN-padded), and `is_plain`."""
    scenes = np.full((tower_count, INPUT_SIZE, INPUT_SIZE, 4), 255, np.uint8)
    joints = np.full((tower_count, MAX_JOINT_COUNT, JOINT_FEATURE_COUNT), np.nan, np.float32)
    is_plain = rng.random(tower_count) < PLAIN_FRACTION
    for index in range(tower_count):
        tower = _sample_tower(rng, is_plain[index])
        block_count = len(tower.centres)
        if is_plain[index]:
            renderer = TowerRenderer(INPUT_SIZE, int(rng.integers(block_count, 7)))
            scenes[index, :, :, :3] = renderer.render(tower.centres)
        else:
            scenes[index] = _render_scene(tower, rng)
        joints[index, : block_count - 1] = _compute_joint_features(tower)
    arrays = {"scenes": scenes, "joints": joints, "is_plain": is_plain}
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def compute_fall_labels(batch: Batch) -> torch.Tensor:
    """Return whether each tower of `batch` falls. Unless it is plain, its blocks have rounded edges."""
    min_margin = batch["joints"][..., 0].nan_to_num(1).amin(dim=1)
    return min_margin < torch.where(batch["is_plain"], 0, EDGE_ROUNDING)
