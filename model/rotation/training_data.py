"""Training trials, rendered on demand: a wide family of cube chains, in many styles and views."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from ...stimuli.cubes.shapes import (
    compute_centres,
    encode_view,
    get_arm_lengths,
    is_held_out,
    mirror_chain,
    mirror_pairs,
    reverse_chain,
    transform_chain,
)
from ...stimuli.rendering.blocks import Blocks
from ...stimuli.rendering.poses import CUBE_ROTATIONS, FLIP, Matrix, compute_pose
from ...stimuli.rendering.render import Camera, Style, render
from ..device import Batch
from .modules.agent import DEPTH_ACTIONS, PLANE_ACTIONS
from .modules.code_decoder import CODE_LENGTH, END_TOKEN, LETTERS
from .modules.volume import VIEW_SIZE
from .preprocessing import preprocess_image

# The network memorises a narrow family, so most chains differ from the paper's ten cubes and three bends.
CUBE_COUNTS = (7, 7, 8, 8, 8, 9, 9, 9, 10, 10, 10, 10, 11, 11, 11)
BEND_COUNTS = (2, *(3,) * 11, *(4,) * 5, *(5,) * 3)
# The targets of view synthesis have no lines, which the decoder could only blur.
TARGET_STYLE = Style(background=(0,), line_width=0, ambient=0.3, light=(0.35, 0.6, 0.7))
TARGET_DISTANCE = 100  # cube sides

type View = tuple[float, float, float]  # Azimuth, elevation and roll, in degrees.


@cache
def list_training_pairs(cube_count: int, bend_count: int) -> tuple[str, ...]:
    """Return one chain of each mirror pair of this size that is not held out."""
    return tuple(chain for chain in mirror_pairs(cube_count, bend_count) if not is_held_out(chain))


def _sample_chain(rng: np.random.Generator) -> str:
    """Return a training object with a random handedness and orientation."""
    cube_count = CUBE_COUNTS[rng.integers(len(CUBE_COUNTS))]
    bend_count = BEND_COUNTS[rng.integers(len(BEND_COUNTS))]
    pairs = list_training_pairs(cube_count, bend_count)
    chain = transform_chain(pairs[rng.integers(len(pairs))], CUBE_ROTATIONS[rng.integers(len(CUBE_ROTATIONS))])
    return mirror_chain(chain) if rng.random() < 0.5 else chain


def _sample_styles(rng: np.random.Generator) -> list[Style]:
    """Return one style for each light. A scene with two lights is the mean of two renderings."""
    if rng.random() < 0.34:
        return [Style(line_width=rng.uniform(0.09, 0.13) if rng.random() < 0.5 else rng.uniform(0.025, 0.14))]
    background = (0, 0, 0, 0, 0, 255, 255, rng.uniform(20, 240))[rng.integers(8)]
    face_level = rng.uniform(170, 300) if background < 200 else rng.uniform(130, 250)
    has_faint_lines = background == 0 and rng.random() < 0.75  # On black, the faces are visible without strong lines.
    line_width = rng.uniform(0, 0.035) if has_faint_lines else rng.uniform(0.025, 0.11)
    if has_faint_lines and rng.random() <= 0.2:
        line_width = 0.0
    style = Style(
        background=(background,),
        faces=((face_level,),),
        lines=(rng.uniform(0, 230 if has_faint_lines else 90),),
        line_width=line_width,
        ambient=rng.uniform(0.08, 0.7),
        light=(rng.uniform(-0.8, 0.8), rng.uniform(-0.3, 1), rng.uniform(0.4, 1.2)),
        shadows=rng.random() < 0.45,
    )
    headlight = replace(style, light=(rng.normal(0, 0.25), rng.normal(0, 0.25), 1), shadows=False)
    return [style, headlight] if style.shadows and rng.random() < 0.7 else [style]


def _sample_uniform_view(rng: np.random.Generator) -> View:
    """Return the view of a uniformly distributed rotation."""
    return rng.uniform(0, 360), math.degrees(math.asin(rng.uniform(-1, 1))), rng.uniform(0, 360)


def _sample_view_pair(rng: np.random.Generator) -> tuple[View, View, bool]:
    """Return two views, and whether they differ only by a rotation in depth."""
    selector = rng.random()
    azimuth = rng.uniform(0, 360)
    angle = rng.uniform(0, 360) * (rng.random() > 0.1)
    elevation = (25, 25, rng.uniform(0, 32), rng.uniform(0, 32), rng.uniform(-25, 45))[rng.integers(5)]
    if selector < 0.66:
        tilt = rng.normal(0, 2.5, 4) * (rng.random() < 0.4)  # Adjacent objects are seen from slightly different angles.
        return (azimuth, elevation + tilt[0], tilt[1]), (azimuth + angle, elevation + tilt[2], tilt[3]), True
    if selector < 0.93:
        roll = rng.uniform(0, 360) * (rng.random() < 0.3)
        return (azimuth, elevation, roll), (azimuth, elevation, roll + angle), False
    if selector < 0.96:
        return (azimuth, elevation, 0), (azimuth + angle, elevation, rng.uniform(0, 360)), False
    return _sample_uniform_view(rng), _sample_uniform_view(rng), False


def _sample_rotation(rng: np.random.Generator, roll: float) -> Matrix:
    """Return one of the agent's rotations for a view with this `roll`, or a uniform one, which forces a 3D volume."""
    if rng.random() < 0.25:
        return compute_pose(*_sample_uniform_view(rng))
    if abs(roll) < 10:
        return DEPTH_ACTIONS[rng.integers(len(DEPTH_ACTIONS))].matrix
    step_count = round(-roll / PLANE_ACTIONS[0].degrees) if rng.random() < 0.5 else rng.integers(8)
    return np.linalg.matrix_power(PLANE_ACTIONS[0].matrix, int(step_count % 8))


def _centre_chain(chain: str) -> tuple[NDArray[np.float64], float]:
    """Return the cube centres relative to the bounding box's centre, and the radius of the bounding sphere."""
    cubes = compute_centres(chain)
    cubes = cubes - (cubes.min(axis=0) + cubes.max(axis=0)) / 2
    return cubes, math.sqrt(((np.abs(cubes) + 0.5) ** 2).sum(axis=1).max())


def _compute_field_of_view(radius: float, distance: float) -> float:
    """Return the visual angle, in degrees, of a sphere of `radius` at `distance`."""
    return 2 * math.degrees(math.asin(radius / distance))


def _render_target_view(cubes: NDArray[np.float64], radius: float, object_pose: Matrix) -> NDArray[np.uint8]:
    """Render the target of view synthesis: `cubes` in `object_pose`, filling the volume's sphere."""
    azimuth = math.degrees(math.atan2(-object_pose[2, 0], object_pose[2, 2]))
    elevation = math.degrees(math.asin(min(max(object_pose[2, 1], -1), 1)))
    roll = math.degrees(math.atan2(-object_pose[0, 1], object_pose[1, 1]))
    camera = Camera(azimuth, elevation, roll, TARGET_DISTANCE, _compute_field_of_view(radius, TARGET_DISTANCE))
    return render(Blocks(cubes), camera, TARGET_STYLE, VIEW_SIZE)


def _find_symmetry(chain: str) -> Matrix:
    """Return the rotation that maps `chain` onto itself with its ends swapped, or the identity if there is none."""
    reversed_chain = reverse_chain(chain)
    if get_arm_lengths(chain) == get_arm_lengths(reversed_chain):
        for rotation in CUBE_ROTATIONS:
            if transform_chain(chain, rotation) == reversed_chain:
                return np.asarray(rotation)
    return np.eye(3)


def _encode_chain(chain: str, object_pose: Matrix) -> list[int]:
    """Return the padded tokens of the symbolic code of `chain` in `object_pose`."""
    letters = encode_view(chain, object_pose)
    return [LETTERS.index(letter) for letter in letters] + [END_TOKEN] * (CODE_LENGTH - len(letters))


def _render_inputs(
    objects: list[tuple[NDArray[np.float64], View]], radius: float, rng: np.random.Generator
) -> NDArray[np.float16]:
    """Render and preprocess `objects`, each as its cubes and its view, with one random camera distance and style."""
    distance = 12.5 if rng.random() < 0.3 else radius / rng.uniform(0.05, 0.45)
    field_of_view = _compute_field_of_view(radius + 0.9, distance)
    target = tuple(rng.uniform(-0.45, 0.45, 3))
    styles = _sample_styles(rng)
    size = int(rng.uniform(84, 170))
    images = []
    for cubes, view in objects:
        camera = Camera(*view, distance, field_of_view, target)
        renderings = [Image.fromarray(render(Blocks(cubes), camera, style, size)) for style in styles]
        images.append(preprocess_image(Image.blend(renderings[0], renderings[-1], 0.5)))
    return np.array(images, np.float16)


def _sample_trial(rng: np.random.Generator) -> dict[str, object]:
    left_chain = _sample_chain(rng)
    is_mirror = rng.random() < 0.5
    left_view, right_view, is_in_depth = _sample_view_pair(rng)
    left_cubes, radius = _centre_chain(left_chain)
    left_pose = compute_pose(*left_view)
    if is_mirror:
        right_chain = mirror_chain(left_chain)
        right_cubes = left_cubes @ FLIP
        right_view = (-right_view[0], right_view[1], -right_view[2])
        goal_pose = FLIP @ left_pose @ FLIP
    else:
        right_chain = left_chain
        right_cubes = left_cubes
        goal_pose = left_pose
    images = _render_inputs([(left_cubes, left_view), (right_cubes, right_view)], radius, rng)
    right_pose = compute_pose(*right_view)
    rotation = _sample_rotation(rng, roll=right_view[2])
    left_code = _encode_chain(left_chain, left_pose)
    return {
        "images": images,
        "rotation": rotation,
        "target_view": _render_target_view(right_cubes, radius, rotation @ right_pose),
        "codes": [left_code, _encode_chain(right_chain, rotation @ right_pose)],
        "unrotated_codes": [left_code, _encode_chain(right_chain, right_pose)],
        "pose": right_pose,
        "goal_poses": [goal_pose, goal_pose @ _find_symmetry(right_chain)],
        "is_mirror": is_mirror,
        "is_in_depth": is_in_depth,
    }


def sample_batch(trial_count: int, rng: np.random.Generator) -> Batch:
    """Return `trial_count` image pairs with their targets: a rotation of the right object, its view, codes, poses."""
    trials = [_sample_trial(rng) for _ in range(trial_count)]
    batch = {name: torch.from_numpy(np.array([trial[name] for trial in trials])) for name in trials[0]}
    return {name: tensor.float() if tensor.dtype == torch.float64 else tensor for name, tensor in batch.items()}
