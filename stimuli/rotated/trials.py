"""The trials of the rotation and parity tasks, from any family's shapes.

A mirror trial is a same trial whose image is flipped, so the two cannot differ in size, brightness or shading. Each
image is shifted at random, so that its position does not predict the correct response either.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ...core.angles import to_signed_degrees, wrap_degrees
from ...core.errors import UserError
from ...core.procedure import Design
from ..banks.plan import BankPlan, cross_factors, iterate_shuffled
from .design import ActionDesign, ParityDesign, RotationDesign
from .pairs import PAIRS, describe_geometry
from .poses import Pose
from .shapes import Shape, Shapes

PAIR_JITTER = 0.08  # The maximum random shift of an image in a pair, as a fraction of its side.
SINGLE_JITTER = 0.12  # The same for an image that is shown alone.
TOLERANCE_DEGREES = 5  # The angle by which a symmetry may shorten a rotation.
AXIS_PHRASES = {"depth": "in depth", "plane": "in the picture plane"}


def plan_pairs(design: RotationDesign, rng: np.random.Generator, shapes: Shapes) -> BankPlan:
    """Return the plan of a bank of static pairs of `shapes`."""
    plan = _initialise_plan(shapes, design.axes, design.angles)
    for practice, (axis, angle, pair), shape in _generate_trials(
        design, shapes, rng, design.axes, design.angles, PAIRS
    ):
        left, rotation = _sample_valid_start(shape, shape.azimuths, axis, angle, rng)
        right = left.turned(axis, rotation)
        plan.add_trial(
            practice,
            pair,
            **describe_geometry(pair, axis, left, rotation, object=shape.name),
            left=_add_pose(plan, left, rng),
            right=_add_pose(plan, right.flip() if pair == "mirror" else right, rng),
        )
    return plan


def plan_action(design: ActionDesign, rng: np.random.Generator, shapes: Shapes) -> BankPlan:
    """Return the plan of a bank of pairs of `shapes` in which each right object has a turntable."""
    plan = _initialise_plan(shapes, ["depth"], design.angles)
    step = 360 / design.frames
    frames = [frame * step for frame in range(design.frames)]
    for practice, (angle, pair), shape in _generate_trials(design, shapes, rng, design.angles, PAIRS):
        right, reverse_rotation = _sample_valid_start(shape, frames, "depth", angle, rng)
        left = right.turned("depth", reverse_rotation)
        displayed = right.flip() if pair == "mirror" else right
        turntable = f"{shape.name}/mirrored" if displayed.mirrored else shape.name
        start = round(displayed.azimuth / step) % design.frames
        if turntable not in plan.turntables:
            poses = [Pose(shape, displayed.mirrored, azimuth) for azimuth in frames]
            plan.turntables[turntable] = [plan.add_picture(pose.render, **pose.get_labels()) for pose in poses]
        plan.add_trial(
            practice,
            pair,
            **describe_geometry(pair, "depth", left, -reverse_rotation, object=shape.name),
            left=_add_pose(plan, left, rng, like=displayed),
            right=plan.turntables[turntable][start],
            turntable=turntable,
            start_frame=start,
        )
    return plan


def plan_parity(design: ParityDesign, rng: np.random.Generator, shapes: Shapes) -> BankPlan:
    """Return the plan of a bank of single `shapes`. Positive angles are clockwise, or move the near side right."""
    plan = _initialise_plan(shapes, design.axes, design.angles)
    uprights = {}
    rotations = sorted({to_signed_degrees(float(sign * angle)) for angle in design.angles for sign in (1, -1)})
    for practice, (axis, rotation, answer), shape in _generate_trials(
        design, shapes, rng, design.axes, rotations, design.answers
    ):
        pose = Pose(shape, mirrored=answer != design.answers[0]).turned(
            axis, -rotation if axis == "plane" else rotation
        )
        if not pose.is_decidable(axis):
            raise _make_undecidable_error(shape, axis, rotation)
        if shape.name not in uprights:
            uprights[shape.name] = plan.add_picture(Pose(shape).render, **Pose(shape).get_labels())
        plan.add_trial(
            practice,
            answer,
            parity=answer,
            angle=abs(rotation),
            signed_angle=rotation,
            axis=axis,
            object=shape.name,
            image=_add_pose(plan, pose, rng, SINGLE_JITTER),
            upright=uprights[shape.name],
        )
    return plan


def _initialise_plan(shapes: Shapes, axes: Sequence[str], angles: Sequence[float]) -> BankPlan:
    """Return an empty plan. Raise `UserError` if a symmetry of one of `shapes` shortens one of `angles`."""
    for shape, axis in product([*shapes.test, *shapes.practice], axes):
        for symmetry, angle in product(shape.get_symmetries(axis), sorted(angles)):
            if (shorter := abs(wrap_degrees(angle - symmetry))) < angle - TOLERANCE_DEGREES:
                raise UserError(
                    f"{shape.name} is unchanged by a rotation of {symmetry:g}° {AXIS_PHRASES[axis]}, so a rotation of "
                    f"{angle:g}° would be one of {shorter:g}°. Remove it, or keep to angles of up to "
                    f"{symmetry / 2:g}°."
                )
    notes = list(shapes.notes)
    if not shapes.practice:
        notes.append("There are no objects for practice alone, so it shows the test's.")
    return BankPlan(shapes.background, notes=notes, sources=shapes.sources)


def _generate_trials(
    design: Design, shapes: Shapes, rng: np.random.Generator, *factors: Sequence[Any]
) -> Iterator[tuple[bool, tuple[Any, ...], Shape]]:
    """Yield (is practice, cell, shape) for each trial. The last of `factors` is the correct response.

    Both responses get the same shapes, so that an object never predicts the response.
    """
    stages = [(False, design.pool, shapes.test), (True, design.practice_pool, shapes.practice or shapes.test)]
    for practice, pool, stage_shapes in stages:
        repeats = cross_factors(pool, *factors)[1]
        order = iterate_shuffled(stage_shapes, rng)
        for cell in product(*factors[:-1]):
            chosen = [next(order) for _ in range(repeats)]
            yield from ((practice, (*cell, answer), shape) for answer in factors[-1] for shape in chosen)


def _sample_valid_start(
    shape: Shape, azimuths: Sequence[float], axis: str, angle: float, rng: np.random.Generator
) -> tuple[Pose, float]:
    """Return an upright pose of either handedness and a signed rotation by `angle`, with both views decidable."""
    for index in rng.permutation(2 * len(azimuths)):
        pose = Pose(shape, azimuth=azimuths[index // 2])
        rotation = float(angle if index % 2 else -angle)
        if pose.is_decidable(axis) and pose.turned(axis, rotation).is_decidable(axis):
            return (pose.flip(), -rotation) if rng.integers(2) else (pose, rotation)
    raise _make_undecidable_error(shape, axis, angle)


def _make_undecidable_error(shape: Shape, axis: str, angle: float) -> UserError:
    return UserError(
        f"At {angle:g}° {AXIS_PHRASES[axis]}, {shape.name} hides what distinguishes it from its mirror image. "
        "Remove it, or change the angles."
    )


def _add_pose(
    plan: BankPlan, pose: Pose, rng: np.random.Generator, jitter: float = PAIR_JITTER, like: Pose | None = None
) -> str:
    offsets = rng.uniform(-jitter, jitter, 2).round(6).tolist()
    return plan.add_picture(partial(pose.render_shifted, offsets, like), **pose.get_labels(), offsets=offsets)
