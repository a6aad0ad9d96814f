"""The geometry of a pair of rotated objects, for any family."""

from dataclasses import replace
from typing import Any, Self

PAIRS = ("same", "mirror")


class Rotatable:
    """The base of a dataclass that is an object in one pose. Angles are in degrees."""

    azimuth: float
    roll: float  # anticlockwise

    def turned(self, axis: str, degrees: float) -> Self:
        """Return a copy that is rotated by a further `degrees` about `axis`, which is "depth" or "plane"."""
        name = "roll" if axis == "plane" else "azimuth"
        return replace(self, **{name: (getattr(self, name) + degrees) % 360})  # type: ignore[type-var]


def describe_geometry(pair: str, axis: str, left: Rotatable, rotation: float, **names: str) -> dict[str, Any]:
    """Return a trial's columns for `left` and the signed `rotation`.

    On a mirror trial, rotating the right object to the left azimuth gives the flipped left image.
    """
    right = left.turned(axis, -rotation if pair == "mirror" else rotation)
    azimuths = {"azimuth_left": round(left.azimuth, 6), "azimuth_right": round(right.azimuth, 6)}
    return {"pair": pair, "angle": float(abs(rotation)), "axis": axis, **names, **azimuths}
