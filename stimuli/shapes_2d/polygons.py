"""Random polygons, whose complexity is their number of corners (after Attneave and Arnoult, 1956)."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ...core.progress import track_progress
from ..rotated.design import RotationDesign
from ..rotated.shapes import BACKGROUNDS, Shapes
from .shape import OVERSAMPLING, Shape2D, centre_shape
from .similarity import OUTLINE_SIZE, Outline

PRACTICE_POLYGON_COUNT = 4
RADIUS_RANGE = (0.25, 1.0)
MIN_BEND_DEGREES = 20  # Every corner must be visible as a corner.
MIN_CORNER_DEGREES = 10  # No corner may be so acute that it looks like a line.
MIN_MIRROR_DIFFERENCE = 0.15  # The fraction of a polygon's area that its best-fitting mirror image must miss.


def make_polygon_shapes(design: RotationDesign, _: Path, rng: np.random.Generator) -> Shapes:
    """Return `design.polygons` random chiral polygons for the test, and further ones for practice."""
    background = BACKGROUNDS[design.ground]
    shapes = []
    for number in track_progress(range(1, design.polygons + PRACTICE_POLYGON_COUNT + 1), "Choosing polygons"):
        while not _is_valid_polygon(corners := _sample_corners(design.complexity, rng)):
            pass
        shapes.append(Shape2D(f"polygon-{number}", _draw_polygon(corners, design.size, background)))
    return Shapes(shapes[: design.polygons], shapes[design.polygons :], (background,) * 3)


def _sample_corners(count: int, rng: np.random.Generator) -> NDArray[np.complex128]:
    """Return `count` corners, one in each sector so that no edges cross. Invalid corners are sampled again."""
    corners = np.zeros(count, complex)
    is_invalid = np.ones(count, bool)
    while is_invalid.any():
        directions = (np.flatnonzero(is_invalid) + rng.uniform(0.1, 0.9, is_invalid.sum())) * 2 * np.pi / count
        corners[is_invalid] = rng.uniform(*RADIUS_RANGE, is_invalid.sum()) * np.exp(1j * directions)
        edges = corners - np.roll(corners, 1)
        bends = np.abs(np.angle(np.roll(edges, -1) / edges, deg=True))
        is_invalid = (bends < MIN_BEND_DEGREES) | (bends > 180 - MIN_CORNER_DEGREES)
    return np.asarray(corners * np.exp(2j * np.pi * rng.random()))


def _draw_polygon(corners: NDArray[np.complex128], size: int, background: int) -> Image.Image:
    side = 2 * OVERSAMPLING * size
    image = Image.new("L", (side, side), background)
    points = (0.45 * corners + 0.5 + 0.5j) * side
    ImageDraw.Draw(image).polygon([(point.real, point.imag) for point in points], 255 - background)
    return centre_shape(image.reduce(OVERSAMPLING), size)


def _is_valid_polygon(corners: NDArray[np.complex128]) -> bool:
    outline = Outline.from_image(np.asarray(_draw_polygon(corners, OUTLINE_SIZE, 0)))
    return outline.mirror_difference >= MIN_MIRROR_DIFFERENCE and not outline.symmetries
