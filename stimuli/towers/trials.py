"""The trials of the stability task, and of the match-to-sample task in its two designs."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...core.progress import track_progress
from ..banks.plan import BankPlan, Pixels, compute_image_distance, cross_factors, map_parallel
from . import geometry
from .design import StabilityDesign, TowerDesign
from .images import TowerRenderer, get_style
from .similarity import compute_outline_differences

# (sample stable, distractor stable, target side)
CELLS, _ = cross_factors(0, (True, False), (True, False), ("left", "right"))
MIN_DIFFERENCE = 0.1  # In cube sides. Some block must differ by this much for a trial to be decidable.
DISPLACEMENT_RANGE = (0.3, 0.42)  # The displacement of one block in the controlled design, in cube sides.
SAMPLED_PAIR_COUNT = 1500  # The number of pairs that are sampled for each cell.
TARGET_COUNT = 32  # The number of outline differences that are tried as the target of the matching.
TARGET_TOLERANCE = 0.03  # In SDs. A target is acceptable if its error is within this of the best.
CANDIDATE_COUNT = 12  # The pairs of each cell nearest to the target, which are then matched in image distance.
PREVIEW_SIZE = 160  # The side, in pixels, at which candidates are compared.


def plan_stability(design: StabilityDesign, rng: np.random.Generator) -> BankPlan:
    """Return the plan of a bank of single towers for `design`, half of them stable."""
    plan = BankPlan(background=tuple(map(int, get_style(design.change).background)))
    for practice, pool in ((False, design.pool), (True, design.practice_pool)):
        cells, repeats = cross_factors(pool, design.blocks, ("stable", "unstable"))
        for blocks, answer in cells:
            for centres in geometry.draw_towers(np.full(repeats, answer == "stable"), blocks, rng):
                image_name = _add_tower(
                    plan, replace(_make_renderer(design), tile_seed=int(rng.integers(2**32))), centres
                )
                labels = plan.labels[image_name]
                sizes = {"margin": labels["margin"], "tower_width": labels["width"], "tower_blocks": blocks}
                plan.add_trial(practice, answer, stability=answer, **sizes, image=image_name)
    return plan


def plan_towers(design: TowerDesign, rng: np.random.Generator) -> BankPlan:
    """Return the plan of a match-to-sample bank for `design`."""
    plan = BankPlan(background=tuple(map(int, get_style(design.change).background)))
    draw_pairs = {"replication": _sample_unrelated_pairs, "controlled": _sample_matched_pairs}[design.matching]
    base_renderer = _make_renderer(design)
    for practice, pool in ((False, design.pool), (True, design.practice_pool)):
        _, repeats = cross_factors(pool, design.blocks, CELLS)
        heights = design.blocks * repeats
        for blocks in heights if practice else track_progress(heights, "Choosing towers"):
            for (stable, other_stable, side), pair in zip(CELLS, draw_pairs(blocks, base_renderer, rng), strict=True):
                renderer = replace(base_renderer, tile_seed=int(rng.integers(2**32)))
                sample, distractor = (_add_tower(plan, renderer, centres) for centres in pair)
                plan.add_trial(
                    practice,
                    side,
                    distractor="same" if stable == other_stable else "different",
                    sample_stable=stable,
                    target_side=side,
                    picture_distance=None,
                    sample=sample,
                    left=sample if side == "left" else distractor,
                    right=distractor if side == "left" else sample,
                )

    def compute_distance(trial: dict[str, Any]) -> float:
        return compute_image_distance(*(np.asarray(plan.makers[trial[side]]()) for side in ("left", "right")))

    distances = track_progress(map_parallel(compute_distance, plan.trials), "Comparing towers", len(plan.trials))
    for trial, trial_distance in zip(plan.trials, distances, strict=True):
        trial["picture_distance"] = trial_distance
    return plan


def redraw_image(design: StabilityDesign, labels: Mapping[str, Any]) -> Pixels:
    """Return the image that has the manifest's `labels`."""
    return replace(_make_renderer(design), tile_seed=labels.get("tile_seed", 0)).render(np.array(labels["centres"]))


def _make_renderer(design: StabilityDesign) -> TowerRenderer:
    return TowerRenderer(design.size, max(design.blocks), design.change, design.orientation == "inverted")


def _add_tower(plan: BankPlan, renderer: TowerRenderer, centres: geometry.Floats) -> str:
    margin = float(geometry.compute_margin(centres))
    return plan.add_picture(
        partial(renderer.render, centres),
        centres=centres.round(9).tolist(),
        stable=margin > 0,
        margin=round(margin, 6),
        width=round(float(geometry.compute_width(centres)), 6),
        **({"tile_seed": renderer.tile_seed} if renderer.change == "scramble" else {}),
    )


def _sample_unrelated_pairs(blocks: int, _: TowerRenderer, rng: np.random.Generator) -> list[geometry.Floats]:
    """Return a (sample, distractor) for each cell, sampled independently from the generator."""
    pairs: list[geometry.Floats] = []
    while len(pairs) < len(CELLS):
        pair = geometry.draw_towers(np.array(CELLS[len(pairs)][:2]), blocks, rng)
        if np.abs(pair[0] - pair[1]).max() >= MIN_DIFFERENCE:
            pairs.append(pair)
    return pairs


def _sample_matched_pairs(blocks: int, renderer: TowerRenderer, rng: np.random.Generator) -> list[geometry.Floats]:
    """Return a (sample, distractor) for each cell, all differing in the same block by the same displacement.

    Both towers of a pair are half the displacement from one generated tower, so neither is more typical. The
    displacement shifts the centroid equally in every pair. Its effect on width, spread and pixels depends on the tower,
    so each pair is selected from many.
    """
    level = int(rng.integers(1, blocks))
    displacement = rng.uniform(*DISPLACEMENT_RANGE)
    preview = replace(renderer, size=PREVIEW_SIZE)
    sampled_pairs = np.array([_sample_displaced_pairs(cell[:2], blocks, level, displacement, rng) for cell in CELLS])
    candidates = _match_outlines(sampled_pairs, rng)
    distances = np.array(
        [[compute_image_distance(*map(preview.render, pair)) for pair in pairs] for pairs in candidates]
    )
    errors = np.abs(distances - distances.reshape(-1, 1, 1))  # (goal, cell, candidate)
    target = errors.min(axis=2).max(axis=1).argmin()
    return [pairs[best] for pairs, best in zip(candidates, errors[target].argmin(axis=1), strict=True)]


def _match_outlines(pairs: geometry.Floats, rng: np.random.Generator) -> geometry.Floats:
    """Return the `pairs`, (cell, pair, 2, blocks, 3), whose outline differences match across the cells."""
    differences = np.stack(list(compute_outline_differences(pairs).values()), axis=-1)  # (cell, pair, measure)
    scaled = differences / np.maximum(differences.std(axis=(0, 1)), 1e-3)
    targets = rng.choice(scaled.reshape(-1, scaled.shape[-1]), TARGET_COUNT)
    errors = np.abs(scaled - targets[:, None, None]).max(axis=-1)  # (goal, cell, pair)
    max_errors = np.partition(errors, CANDIDATE_COUNT - 1)[..., CANDIDATE_COUNT - 1].max(axis=1)
    target = np.flatnonzero(max_errors <= max_errors.min() + TARGET_TOLERANCE)[
        0
    ]  # The best target would make all sets similar.
    nearest = errors[target].argsort(axis=1, kind="stable")[:, :CANDIDATE_COUNT]
    return np.array([cell[rows] for cell, rows in zip(pairs, nearest, strict=True)])


def _sample_displaced_pairs(
    stable: tuple[bool, bool], blocks: int, level: int, displacement: float, rng: np.random.Generator
) -> geometry.Floats:
    """Return pairs, (pair, 2, blocks, 3), with the labels `stable`, that differ by `displacement` at `level`."""
    valid_pairs = np.empty((0, 2, blocks, 3))
    while len(valid_pairs) < SAMPLED_PAIR_COUNT:
        pairs = geometry.stack_blocks(geometry.draw_shifts(4096, blocks, rng))[:, None].repeat(2, axis=1)
        pairs[:, :, level, 0] += rng.choice((1, -1), (len(pairs), 1)) * (displacement / 2, -displacement / 2)
        is_within_limit = np.abs(np.diff(pairs[..., 0])).max(axis=2) <= geometry.JITTER[blocks][1]
        is_valid = is_within_limit & geometry.has_clear_label(np.array(stable), pairs)
        valid_pairs = np.concatenate([valid_pairs, pairs[is_valid.all(axis=1)]])
    return valid_pairs[:SAMPLED_PAIR_COUNT]
