"""Images of Shepard-Metzler objects, and the criterion for a valid view."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from ..rendering.blocks import Blocks
from ..rendering.render import Camera, ImageArray, Style, compute_visibility, render
from ..rotated.pairs import Rotatable
from . import shapes

# The light comes from above and straight ahead, so that a mirror image is no brighter or darker.
STYLES = {
    ("line", "light"): Style(),
    ("line", "dark"): Style(background=(0,), faces=((0,),), lines=(255,)),
    ("shaded", "light"): Style(faces=((225,),), lines=(50,), line_width=0.035, ambient=0.3),
    ("shaded", "dark"): Style(background=(0,), faces=((255,),), lines=(50,), line_width=0.035, ambient=0.35),
}
SILHOUETTE = Style(background=(0,), faces=((255,),), line_width=0)

MIN_CUBE_VISIBILITY = 0.3  # The visible area of every cube, in faces.
MIN_END_VISIBILITY = 0.7  # The visible area of both end cubes, which show the direction of the outer arms.
MIN_OFF_AXIS_DEGREES = 10.0  # Closer to a frontal view, an arm in depth aligns with a vertical one.


def compute_field_of_view(chains: Iterable[str]) -> float:
    """Return the field of view, in whole degrees, that contains all `chains` in every pose with a small margin."""
    radius = max(np.linalg.norm(np.abs(shapes.compute_centres(chain)) + 0.5, axis=1).max() for chain in chains)
    return math.ceil(2 * math.degrees(math.asin(radius / Camera.distance)) + 1.5)


@dataclass(frozen=True)
class View(Rotatable):
    """An object seen from where Khazoum et al. (2025) put the camera, turned in depth and then in the picture plane.

    Parameters
    ----------
    chain
        The object, as its steps from cube to cube, such as "UUURRFFDD".
    azimuth, roll
        Its turn about the vertical, and then in the picture plane, in degrees.
    field_of_view
        The camera's, in degrees.
    """

    chain: str
    azimuth: float
    field_of_view: float = Camera.field_of_view
    roll: float = 0.0

    @property
    def camera(self) -> Camera:
        return Camera(self.azimuth, roll=self.roll, field_of_view=self.field_of_view)

    @property
    def blocks(self) -> Blocks:
        return Blocks(shapes.compute_centres(self.chain))

    def flip(self) -> Self:
        """Return the view of the mirror object whose image is this view's, flipped horizontally."""
        return replace(self, chain=shapes.mirror_chain(self.chain), azimuth=-self.azimuth % 360, roll=-self.roll % 360)

    def render(self, style: Style, size: int, shift: int = 0) -> ImageArray:
        """Return a greyscale image of side `size` in `style`, shifted right by `shift` pixels."""
        # Of two mirror images only one is rendered, so that they do not even differ in rounding.
        if (mirror_view := self.flip()).chain < self.chain:
            return np.roll(mirror_view.render(style, size)[:, ::-1], shift, axis=1)
        return np.roll(render(self.blocks, self.camera, style, size), shift, axis=1)

    def drawing(self, size: int) -> ImageArray:
        """Return a line drawing on white, `size` pixels a side."""
        return self.render(STYLES["line", "light"], size)

    def measure_extent(self, size: int = 128) -> tuple[float, float, float]:
        """Return the silhouette's left edge, centre of mass and right edge, as fractions of the image width."""
        mass = self.render(SILHOUETTE, size).sum(axis=0)
        columns = np.flatnonzero(mass)
        centre = np.average(np.arange(size) + 0.5, weights=mass)
        return float(columns[0] / size), float(centre / size), float((columns[-1] + 1) / size)

    def is_decidable(self) -> bool:
        """Return True if every arm is visible up to its end."""
        if abs((self.azimuth + 45) % 90 - 45) < MIN_OFF_AXIS_DEGREES:
            return False
        return _is_every_cube_visible(self.chain, self.azimuth)

    def get_labels(self) -> dict[str, Any]:
        code = shapes.encode_view(self.chain, self.camera.pose)
        pose = {"azimuth": round(self.azimuth, 6), "roll": self.roll, "field_of_view": self.field_of_view}
        return {"object": self.chain, "code": code, **pose}


@lru_cache(maxsize=2**14)  # Planning queries the same views repeatedly.
def _is_every_cube_visible(chain: str, azimuth: float) -> bool:
    visible_areas = compute_visibility(Blocks(shapes.compute_centres(chain)), Camera(azimuth))
    return bool(
        visible_areas.min() >= MIN_CUBE_VISIBILITY and min(visible_areas[0], visible_areas[-1]) >= MIN_END_VISIBILITY
    )
