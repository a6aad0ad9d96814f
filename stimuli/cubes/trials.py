"""The trials of the two rotation tasks.

A mirror trial is a same trial whose right image is flipped, so the two cannot differ in size or brightness.
`_add_left_view` also equates their position.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from ...core.errors import UserError
from ...core.progress import track_progress
from ..banks.bank import Bank
from ..banks.plan import BankPlan, Pixels, cross_factors, iterate_shuffled
from ..rendering.poses import CUBE_ROTATIONS
from ..rotated.design import ActionDesign, ObjectDesign, RotationDesign
from ..rotated.pairs import PAIRS, describe_geometry
from . import shapes
from .shapes import TEST_PAIRS, VALIDATION_PAIRS, is_held_out
from .views import STYLES, View, compute_field_of_view

JITTER = 0.06  # The maximum random shift, as a fraction of the image width.
MARGIN = 0.025  # The empty margin beside an object, as a fraction of the image width.
MAX_ATTEMPTS = 3000
PRACTICE_STRIDE = 6  # In a family without held-out objects, every sixth object is reserved for practice.
MIN_START_FRACTION = 0.1  # The fraction of a turntable's frames that must be valid start frames at each angle.


def plan_rotation(design: RotationDesign, rng: np.random.Generator) -> BankPlan:
    """Return the plan of a bank of static pairs for `design`."""
    plan, objects, view_angle = _initialise_plan(design)
    for practice, pool in ((False, design.pool), (True, design.practice_pool)):
        cells, repeats = cross_factors(pool, design.axes, design.angles, PAIRS)
        chains = iterate_shuffled(objects[practice], rng)
        for axis, angle, pair in cells if practice else track_progress(cells, "Choosing views"):
            for quadrants in _sample_quadrant_distances(angle, repeats, rng):
                left, rotation = _sample_valid_view(chains, view_angle, axis, angle, quadrants, design, rng)
                right = left.turned(axis, rotation)
                displayed = right.flip() if pair == "mirror" else right
                plan.add_trial(
                    practice,
                    pair,
                    **_describe_geometry(pair, axis, left, rotation),
                    left=_add_left_view(plan, design, left, displayed, rng),
                    right=_add_view(plan, design, displayed),
                )
    return plan


def plan_action(design: ActionDesign, rng: np.random.Generator) -> BankPlan:
    """Return the plan of a bank for `design` in which each right object has a turntable."""
    plan, objects, view_angle = _initialise_plan(design)
    step = 360 / design.frames
    stages = ((False, design.pool, design.mirror_pairs), (True, design.practice_pool, 2))
    for practice, pool, requested_count in stages:
        cells, repeats = cross_factors(pool, design.angles, PAIRS)
        names = rng.permutation(objects[practice]).tolist()
        count = (
            len(names) if design.objects and not practice else min(requested_count, repeats * len(cells), len(names))
        )
        turntables = islice(_add_valid_turntables(names, view_angle, design, plan, rng), count)
        starts = dict(turntables if practice else track_progress(turntables, "Choosing views", count))
        if count and not starts:
            raise UserError("No object shows all its arms at all of these angles. Use fewer angles, or more frames.")
        if len(starts) < count and not practice:
            plan.notes.append(f"Only {len(starts)} mirror pairs show all their arms often enough at these angles.")
        chains = iterate_shuffled(list(starts), rng)
        for angle, pair in cells:
            for quadrants, chain in zip(_sample_quadrant_distances(angle, repeats, rng), chains, strict=False):
                frame, rotation = _choose_start(starts[chain][angle], step, quadrants, rng)
                right = View(chain, frame * step, view_angle)
                if rng.integers(2):
                    right = right.flip()
                    rotation = -rotation
                left = right.turned("depth", -rotation)
                displayed = right.flip() if pair == "mirror" else right
                start = round(displayed.azimuth / step) % design.frames
                plan.add_trial(
                    practice,
                    pair,
                    **_describe_geometry(pair, "depth", left, rotation),
                    left=_add_left_view(plan, design, left, displayed, rng),
                    right=plan.turntables[displayed.chain][start],
                    turntable=displayed.chain,
                    start_frame=start,
                )
    return plan


def _choose_start(
    starts: list[tuple[int, float]], step: float, quadrants: int, rng: np.random.Generator
) -> tuple[int, float]:
    """Return a random (frame, rotation) of `starts` that spans `quadrants`, if any does. A frame is `step` degrees."""
    matches = [
        (frame, rotation) for frame, rotation in starts if _count_quadrants_apart(frame * step, -rotation) == quadrants
    ]
    candidates = matches or starts
    return candidates[rng.integers(len(candidates))]


def redraw_image(design: ObjectDesign, labels: Mapping[str, Any]) -> Pixels:
    """Return the image that has the manifest's `labels`."""
    return _make_view(labels).render(STYLES[design.style, design.ground], design.size, labels["shift"])


def make_rotator(bank: Bank, image_name: str) -> Callable[[float], Image.Image]:
    """Return a function from degrees to the image `image_name` of `bank`, rotated in depth by that angle."""
    view = _make_view(bank.manifest.pictures[image_name])
    design = bank.manifest.design
    style = STYLES[design["style"], design["ground"]]
    return lambda degrees: Image.fromarray(view.turned("depth", degrees).render(style, design["size"]))


def _make_view(labels: Mapping[str, Any]) -> View:
    return View(labels["object"], labels["azimuth"], labels["field_of_view"], labels["roll"])


def _initialise_plan(design: ObjectDesign) -> tuple[BankPlan, tuple[Sequence[str], Sequence[str]], float]:
    """Return an empty plan, the test and the practice objects, and the field of view that contains them."""
    plan = BankPlan(background=(int(STYLES[design.style, design.ground].background[0]),) * 3)
    if design.held_out and design.cubes == 10 and not design.objects:
        return plan, (TEST_PAIRS, VALIDATION_PAIRS), compute_field_of_view(TEST_PAIRS + VALIDATION_PAIRS)
    chosen = {shapes.get_pair_name(_validate_chain(chain)): chain for chain in design.objects}
    practice = _select_practice_objects(chosen, design.cubes)
    objects = list(chosen.values()) or [name for name in shapes.mirror_pairs(design.cubes) if name not in practice]
    if trained_count := sum(not is_held_out(chain) for chain in objects):
        plan.notes.append(
            f"{trained_count} of the {len(objects)} mirror pairs that this bank draws on are not held out: the bundled "
            "rotation model may have trained on them, so its score here is not a score on new objects."
        )
    return plan, (objects, practice), compute_field_of_view([*objects, *practice])


def _select_practice_objects(chosen: Mapping[str, str], cubes: int) -> Sequence[str]:
    """Return objects that no test trial shows, since practice feedback would reveal their correct responses.

    They have about as many cubes as the `chosen` ones, and if possible need no wider field of view.
    """
    if not chosen:
        return VALIDATION_PAIRS if cubes == 10 else shapes.mirror_pairs(cubes)[::PRACTICE_STRIDE]
    cubes = max(map(len, chosen)) + 1
    view_angle = compute_field_of_view(chosen)
    candidates = [
        name for count in (cubes, cubes - 1, cubes + 1) for name in shapes.mirror_pairs(count) if name not in chosen
    ]
    by_width = sorted(candidates, key=lambda name: max(compute_field_of_view([name]), view_angle))
    return by_width[: len(VALIDATION_PAIRS)]


def _validate_chain(chain: str) -> str:
    """Return `chain`. Raise `UserError` if it is malformed, touches itself or is achiral."""
    if not re.fullmatch("[UDLRFB]{6,10}", chain):
        raise UserError(f"The object '{chain}' is not a chain. Give 6 to 10 steps among U, D, L, R, F and B.")
    centres = shapes.compute_centres(chain)
    if (np.abs(centres[:, None] - centres).sum(axis=2) < 1.5).sum() > 3 * len(centres) - 2:
        raise UserError(f"The object '{chain}' runs into or touches itself. Change or remove it.")
    if not shapes.is_chiral(chain):
        raise UserError(f"The object '{chain}' can be rotated into its mirror image. Change or remove it.")
    return chain


def _check_skippable(chain: str, design: ObjectDesign) -> None:
    """Raise `UserError` if `chain`, which has too few valid views, is in `design.objects`. Others are skipped."""
    if chain in design.objects:
        raise UserError(f"The object '{chain}' nearly always hides an arm at these angles. Change objects or angles.")


def _sample_quadrant_distances(angle: float, count: int, rng: np.random.Generator) -> list[int]:
    """Return quadrant distances for `count` pairs at `angle` in depth, distributed as for uniform azimuths.

    Excluding near-frontal views would otherwise put most 60° pairs in one quadrant and most 120° pairs in opposite
    ones. If participants rotate by quadrants, as Khazoum et al. (2025) propose, that would distort RT against angle.
    """
    return [int(angle / 90 + (rank + 0.5) / count) for rank in rng.permutation(count)]


def _count_quadrants_apart(azimuth: float, rotation: float) -> int:
    return int(abs((azimuth + rotation + 45) // 90 - (azimuth + 45) // 90))


def _sample_valid_view(
    chains: Iterator[str],
    view_angle: float,
    axis: str,
    angle: float,
    quadrants: int,
    design: ObjectDesign,
    rng: np.random.Generator,
) -> tuple[View, float]:
    """Return a random left view of the next of `chains` and a signed rotation, such that both views are decidable.

    In depth the two views are `quadrants` apart, unless the first half of the attempts finds no such pair.
    """
    while True:
        chain = next(chains)
        for attempt in range(MAX_ATTEMPTS):
            oriented = shapes.transform_chain(chain, rng.choice(CUBE_ROTATIONS) * rng.choice((1, -1)))
            left = View(oriented, float(rng.integers(360)), view_angle)
            rotation = float(angle * rng.choice((1, -1)))
            is_in_quadrant = (
                axis == "plane"
                or 2 * attempt >= MAX_ATTEMPTS
                or _count_quadrants_apart(left.azimuth, rotation) == quadrants
            )
            if is_in_quadrant and left.is_decidable() and left.turned(axis, rotation).is_decidable():
                return left, rotation
        _check_skippable(chain, design)


def _add_valid_turntables(
    names: Sequence[str], view_angle: float, design: ActionDesign, plan: BankPlan, rng: np.random.Generator
) -> Iterator[tuple[str, dict[float, list[tuple[int, float]]]]]:
    """Add turntables of each of `names` and its mirror image to `plan`. Yield its chain and valid starts by angle."""
    for name in names:
        min_start_count = 1 if name in design.objects else MIN_START_FRACTION * design.frames
        # One orientation for each direction that can point up: the others are frames of the same turntables.
        upright = {
            tuple(rotation[1]): shapes.transform_chain(name, rotation) for rotation in rng.permutation(CUBE_ROTATIONS)
        }
        starts_by_chain = {chain: _find_valid_starts(chain, view_angle, design) for chain in upright.values()}
        start_kind_counts = {
            chain: _count_start_kinds(starts, design.frames)
            for chain, starts in starts_by_chain.items()
            if min(map(len, starts.values())) >= min_start_count
        }
        if not start_kind_counts:
            _check_skippable(name, design)
            continue
        chain = max(start_kind_counts, key=start_kind_counts.__getitem__)
        for handed_chain in (chain, shapes.mirror_chain(chain)):
            if handed_chain not in plan.turntables:
                views = (View(handed_chain, frame * 360 / design.frames, view_angle) for frame in range(design.frames))
                plan.turntables[handed_chain] = [_add_view(plan, design, view) for view in views]
        yield chain, starts_by_chain[chain]


def _count_start_kinds(starts: Mapping[float, list[tuple[int, float]]], frame_count: int) -> int:
    """Return the number of distinct combinations of angle and quadrant distance in `starts`."""
    kinds = {
        (abs(rotation), _count_quadrants_apart(frame * 360 / frame_count, -rotation))
        for angle_starts in starts.values()
        for frame, rotation in angle_starts
    }
    return len(kinds)


def _find_valid_starts(chain: str, view_angle: float, design: ActionDesign) -> dict[float, list[tuple[int, float]]]:
    """Return, for each angle of `design`, the (frame, rotation) pairs at which both views of `chain` are decidable."""

    def is_valid(azimuth: float) -> bool:
        return View(chain, azimuth, view_angle).is_decidable()

    azimuths = [frame * 360 / design.frames for frame in range(design.frames)]
    return {
        angle: [
            (frame, rotation)
            for frame, azimuth in enumerate(azimuths)
            for rotation in (angle, -angle)
            if is_valid(azimuth) and is_valid((azimuth - rotation) % 360)
        ]
        for angle in design.angles
    }


def _describe_geometry(pair: str, axis: str, left: View, rotation: float) -> dict[str, Any]:
    return describe_geometry(
        pair, axis, left, rotation, object=left.chain, mirror_pair=shapes.get_pair_name(left.chain)
    )


def _add_view(plan: BankPlan, design: ObjectDesign, view: View, shift: int = 0) -> str:
    make = partial(view.render, STYLES[design.style, design.ground], design.size, shift)
    return plan.add_picture(make, **view.get_labels(), shift=shift)


def _add_left_view(plan: BankPlan, design: ObjectDesign, left: View, right: View, rng: np.random.Generator) -> str:
    """Add the image of `left` to `plan`, with its centre of mass at a random offset from that of `right`."""
    start, centre, end = left.measure_extent()
    _, target, _ = right.measure_extent()
    shift = np.clip(target - centre + rng.uniform(-JITTER, JITTER), MARGIN - start, 1 - MARGIN - end)
    return _add_view(plan, design, left, round(shift * design.size))
