"""Block towers: how they are stacked, and whether they stand. Lengths are in cube sides.

A tower is its blocks' centres, (blocks, 3), from the bottom up. Many towers are (..., blocks, 3).
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Blocks: (SD, cut) of a block's shift from the one below. For 3 to 6 these are the settings of
# harvard-visionlab/block-towers, whose side is 0.4. It has none for 2: these also let about half fall.
JITTER = {
    2: (2.0, 0.95),
    3: (0.350 / 0.4, 0.75),
    4: (0.280 / 0.4, 0.65),
    5: (0.165 / 0.4, 0.65),
    6: (0.130 / 0.4, 0.65),
}
THIN_MARGIN = 0.01  # Within this margin of toppling, the outcome depends on the stiffness of the blocks.


def stack_blocks(shifts: Floats, depth_shifts: Floats | None = None) -> Floats:
    """Return towers on the floor y = 0 from `shifts` in x and `depth_shifts` in z, each (..., blocks - 1)."""
    steps = np.zeros((*shifts.shape[:-1], shifts.shape[-1] + 1, 3))
    steps[..., 1:, 0] = shifts
    steps[..., 1:, 2] = 0 if depth_shifts is None else depth_shifts
    steps[..., 1:, 1] = 1
    steps[..., 0, 1] = 0.5
    return steps.cumsum(axis=-2)


def draw_shifts(count: int, blocks: int, rng: np.random.Generator) -> Floats:
    """Return shifts for `count` towers, (count, blocks - 1), from the generator's truncated normal distribution."""
    sd, limit = JITTER[blocks]
    shifts = rng.normal(0, sd, (count, blocks - 1))
    while (is_outside := np.abs(shifts) > limit).any():
        shifts[is_outside] = rng.normal(0, sd, is_outside.sum())
    return shifts


def draw_towers(stable: NDArray[np.bool_], blocks: int, rng: np.random.Generator) -> Floats:
    """Return a random tower of `blocks` blocks for each label in `stable`, outside `THIN_MARGIN`."""
    towers = np.empty((len(stable), blocks, 3))
    is_pending = np.ones(len(stable), bool)
    while is_pending.any():
        towers[is_pending] = stack_blocks(draw_shifts(int(is_pending.sum()), blocks, rng))
        is_pending[is_pending] = ~has_clear_label(stable[is_pending], towers[is_pending])
    return towers


def compute_margin(centres: Floats, yaws: Floats | None = None) -> Floats:
    """Return the stability margin of the towers at `centres`: positive if stable, negative if unstable.

    At each level, the centre of mass of the blocks above must lie over the contact area. The margin is its minimum
    distance inside any edge of that area, at any level. `yaws`, (..., blocks), are degrees about +y.
    """
    horizontal = centres[..., ::2]  # x and z
    block_counts = np.arange(1, centres.shape[-2])[:, None]
    mass_centres = (horizontal[..., :0:-1, :].cumsum(axis=-2) / block_counts)[..., ::-1, :]  # (..., levels, 2)
    radians = np.radians(np.zeros(centres.shape[:-1]) if yaws is None else yaws)
    max_offset = np.zeros(mass_centres.shape[:-1])
    for touching in (slice(None, -1), slice(1, None)):  # The block below each level, then the one above.
        x, z = np.moveaxis(mass_centres - horizontal[..., touching, :], -1, 0)
        cos = np.cos(radians[..., touching])
        sin = np.sin(radians[..., touching])
        max_offset = np.maximum.reduce([max_offset, np.abs(x * cos - z * sin), np.abs(x * sin + z * cos)])
    return np.asarray(0.5 - max_offset.max(axis=-1))


def has_clear_label(stable: NDArray[np.bool_] | bool, centres: Floats) -> NDArray[np.bool_]:
    """Return True for each tower in `centres` that has the label `stable` and is outside `THIN_MARGIN`."""
    return np.asarray(np.where(stable, 1, -1) * compute_margin(centres) >= THIN_MARGIN)


def compute_width(centres: Floats) -> Floats:
    """Return the distance from the leftmost to the rightmost face of the towers at `centres`, which have no yaw."""
    return np.asarray(np.ptp(centres[..., 0], axis=-1) + 1)
