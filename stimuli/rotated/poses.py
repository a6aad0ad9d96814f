"""A shape in one pose, and its image, positioned so that the position does not predict the correct response."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..banks.plan import Pixels
from .pairs import Rotatable
from .shapes import Shape


@dataclass(frozen=True)
class Pose(Rotatable):
    shape: Shape
    mirrored: bool = False
    azimuth: float = 0.0
    roll: float = 0.0  # anticlockwise

    def flip(self) -> Self:
        """Return the pose whose image is this pose's, flipped horizontally."""
        return replace(self, mirrored=not self.mirrored, azimuth=-self.azimuth % 360, roll=-self.roll % 360)

    def is_decidable(self, axis: str) -> bool:
        return self.shape.is_decidable(axis, (self.flip() if self.mirrored else self).azimuth)

    def render(self) -> Pixels:
        """Return the image. A mirror image is a flipped one, so the two do not even differ in rounding."""
        return self.flip().render()[:, ::-1] if self.mirrored else self.shape.draw(self.azimuth, self.roll)

    def render_shifted(self, offsets: Sequence[float], like: Pose | None = None) -> Pixels:
        """Return the image with its midpoint at `offsets` from the centre, or from the midpoint of `like`.

        `offsets` are down and right, as fractions of the side.
        """
        image = self.render()
        shifts = []
        side = len(image)
        targets = [midpoint for _, midpoint, _ in _measure_extents(like.render())] if like else [side / 2] * 2
        for (start, midpoint, end), target, offset in zip(_measure_extents(image), targets, offsets, strict=True):
            shifts.append(round(np.clip(target + offset * side - midpoint, 1 - start, side - 1 - end)))
        return np.roll(image, shifts, axis=(0, 1))

    def get_labels(self) -> dict[str, Any]:
        angles = {"azimuth": round(self.azimuth, 6), "roll": round(self.roll, 6)}
        return {"object": self.shape.name, "mirrored": self.mirrored, **angles}


def _measure_extents(image: Pixels) -> Iterator[tuple[int, float, int]]:
    """Yield the start, midpoint and end of the shape in `image` in pixels, vertically and then horizontally.

    A flip moves the centre of mass relative to the centre of the bounding box. The midpoint lies between them, so that
    neither moves far.
    """
    foreground = np.atleast_3d(image != image[0, 0]).any(axis=2)
    for mass in (foreground.sum(axis=1), foreground.sum(axis=0)):
        filled = np.flatnonzero(mass)
        start = int(filled[0])
        end = int(filled[-1]) + 1
        centre = float(np.average(np.arange(len(mass)) + 0.5, weights=mass))
        yield start, (centre + (start + end) / 2) / 2, end
