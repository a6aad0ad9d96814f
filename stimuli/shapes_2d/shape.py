"""A 2D shape: one image, rotated about its centre of mass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ...core.errors import UserError
from ..banks.plan import Pixels
from ..rotated.shapes import SHAPE_RADIUS

NOISE = 12  # The variation of a uniform background in a JPEG, in grey levels.
OVERSAMPLING = 2  # The factor by which shapes are drawn larger, before they are scaled down.


@dataclass(frozen=True, eq=False)
class Shape2D:
    name: str
    upright: Image.Image  # Square, with the shape at its centre.
    symmetry_angles: Sequence[float] = ()  # The angles under which the shape is invariant.
    azimuths: Sequence[float] = (0.0,)

    def draw(self, azimuth: float, roll: float) -> Pixels:
        return np.asarray(self.upright.rotate(roll, Image.Resampling.BICUBIC, fillcolor=self.upright.getpixel((0, 0))))

    def is_decidable(self, axis: str, azimuth: float) -> bool:
        return axis == "plane"

    def get_symmetries(self, axis: str) -> Sequence[float]:
        return self.symmetry_angles


def make_symmetry_error(names: str) -> UserError:
    """Return the error for the achiral objects in `names`."""
    return UserError(
        f"{names} can be rotated into its own mirror image, or very nearly, so it has no correct response. Remove it."
    )


def measure_foreground(image: Image.Image) -> tuple[float, float, float]:
    """Return x and y of the centre of mass of the foreground of `image`, and its radius. All are 0 if it is blank."""
    pixels = np.atleast_3d(np.asarray(image, np.int16))
    rows, columns = np.nonzero(np.abs(pixels - pixels[0, 0]).max(axis=2) > NOISE)
    if not len(rows):
        return 0, 0, 0
    x, y = columns.mean(), rows.mean()
    return float(x + 0.5), float(y + 0.5), float(np.hypot(columns - x, rows - y).max() + 1)


def centre_shape(image: Image.Image, size: int, radius: float = 0) -> Image.Image:
    """Centre `image` in a square of side `size`, with `radius` (by default, measured) scaled to `SHAPE_RADIUS`."""
    x, y, image_radius = measure_foreground(image)
    half_side = (radius or image_radius) / SHAPE_RADIUS / 2
    background = image.getpixel((0, 0))
    side = int(2 * half_side) + 4
    left = int(x - half_side) - 1
    top = int(y - half_side) - 1
    canvas = Image.new(image.mode, (side, side), background)
    canvas.paste(image, (-left, -top))
    box = (x - left - half_side, y - top - half_side, x - left + half_side, y - top + half_side)
    return canvas.resize(
        (size, size), Image.Resampling.HAMMING if 2 * half_side > size else Image.Resampling.BICUBIC, box
    )
