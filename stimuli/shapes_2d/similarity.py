"""Tests of whether one 2D shape is perceptually a rotation of another."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter, grey_dilation, grey_erosion, map_coordinates

from ..banks.plan import Pixels

Floats = NDArray[np.float64]
OUTLINE_SIZE = 128  # The side, in pixels, at which shapes are analysed.
GRID_SIDE = 72  # The side, in pixels, of the square in which shapes are compared.
RMS_RADIUS = 14  # The root-mean-square radius of a shape in that square.
STEP_DEGREES = 2
CANDIDATE_COUNT = 3  # The number of best-fitting rotations that are compared in detail.
MIN_PEAK_CORRELATION = 0.4  # Shapes with a lower correlation clearly differ.
MIN_MATCH_CORRELATION = 0.85  # Two drawings of one shape have a higher correlation.
# The tolerance for a line: about 3% of a letter's height.
TOLERANCE_FOOTPRINT = np.hypot(*np.indices((3, 3)) - 1) < 1.5
PIXEL_SHIFTS = list(product((-1, 0, 1), repeat=2))
MIN_DIFFERENCE = 0.012  # The fraction of the foreground that must lie outside that tolerance.
MIN_ROTATION = 30  # In degrees. Any shape resembles itself after a smaller rotation.
_GRID = np.indices((GRID_SIDE, GRID_SIDE)) - (GRID_SIDE - 1) / 2


@dataclass(frozen=True)
class Outline:
    """An image's difference from its background, normalised in size and position: (channels, side, side)."""

    foreground: Floats

    @classmethod
    def from_image(cls, image: Pixels) -> Self:
        """Return the outline of the square `image`, whose top left pixel is its background."""
        resized = Image.fromarray(image).resize((OUTLINE_SIZE, OUTLINE_SIZE), Image.Resampling.BOX)
        foreground = np.moveaxis(np.atleast_3d(np.asarray(resized, float)), 2, 0)
        foreground = foreground - foreground[:, :1, :1]
        mass = np.abs(foreground).sum(axis=0).ravel()
        coordinates = np.indices((OUTLINE_SIZE, OUTLINE_SIZE)).reshape(2, -1)
        centre = np.average(coordinates, axis=1, weights=mass)
        scale = np.sqrt(np.average(((coordinates.T - centre) ** 2).sum(axis=1), weights=mass)) / RMS_RADIUS
        blurred = gaussian_filter(foreground, (0, scale / 2, scale / 2), mode="constant")
        return cls(_interpolate(blurred, centre[:, None, None] + scale * _GRID))

    @cached_property
    def mirrored(self) -> Outline:
        return Outline(self.foreground[..., ::-1])

    @cached_property
    def mirror_difference(self) -> float:
        return min(self.compute_differences(self.mirrored).values(), default=1)

    @property
    def is_chiral(self) -> bool:
        return self.mirror_difference >= MIN_DIFFERENCE

    @cached_property
    def symmetries(self) -> list[float]:
        """The angles of up to 180° under which the shape is invariant."""
        matching_angles = (
            angle
            for angle, fraction in self.compute_differences(self, MIN_ROTATION).items()
            if fraction < MIN_DIFFERENCE
        )
        return sorted({min(angle, 360 - angle) for angle in matching_angles})

    def is_same_shape(self, other: Outline, min_angle: float = 0) -> bool:
        """Return True if `other` matches at some rotation of at least `min_angle` degrees."""
        if self._correlate(other).max() < MIN_MATCH_CORRELATION:
            return False
        return min(self.compute_differences(other, min_angle).values(), default=1) < MIN_DIFFERENCE

    def compute_differences(self, other: Outline, min_angle: float = 0) -> dict[float, float]:
        """Return the fraction of the foreground that `other` misses, at each best-fitting angle from `min_angle` on."""
        correlations = self._correlate(other)
        angles = np.arange(0, 360, STEP_DEGREES)
        peaks = (
            (correlations > MIN_PEAK_CORRELATION)
            & (correlations >= np.roll(correlations, 1))
            & (correlations >= np.roll(correlations, -1))
        )
        peaks &= np.minimum(angles, 360 - angles) >= min_angle
        best = angles[peaks][np.argsort(-correlations[peaks].round(3), kind="stable")][:CANDIDATE_COUNT]
        return {
            float(angle): min(self._compute_difference(other, angle + offset) for offset in (-3, 0, 3))
            for angle in best
        }

    def _correlate(self, other: Outline) -> Floats:
        """Return the correlation with `other` at each angle."""
        return np.fft.irfft((self._spectrum * other._spectrum.conj()).sum(axis=(0, 1)))

    def _compute_difference(self, other: Outline, degrees: float) -> float:
        cos = np.cos(np.radians(degrees))
        sin = np.sin(np.radians(degrees))
        down, right = _GRID
        rotated = _interpolate(
            other.foreground, np.array([cos * down - sin * right, sin * down + cos * right]) + (GRID_SIDE - 1) / 2
        )
        low, high = self._envelope
        shifted = np.array([np.roll(rotated, shift, axis=(1, 2)) for shift in PIXEL_SHIFTS])
        excess = np.maximum(shifted - high, low - shifted).clip(0).sum(axis=(1, 2, 3))
        return float(excess.min() / np.abs(self.foreground).sum())

    @cached_property
    def _envelope(self) -> tuple[Floats, Floats]:
        low = grey_erosion(self.foreground, footprint=TOLERANCE_FOOTPRINT[None])
        high = grey_dilation(self.foreground, footprint=TOLERANCE_FOOTPRINT[None])
        return low, high

    @cached_property
    def _spectrum(self) -> NDArray[np.complex128]:
        """The Fourier transform of the blurred foreground on concentric rings, where a rotation is a shift."""
        radii = np.arange(0.5, GRID_SIDE / 2)[:, None]
        angles = np.radians(np.arange(0, 360, STEP_DEGREES))
        points = radii * np.array([np.sin(angles), np.cos(angles)])[:, None] + (GRID_SIDE - 1) / 2
        rings = _interpolate(gaussian_filter(self.foreground, (0, 1.5, 1.5)), points) * np.sqrt(radii)
        return np.fft.rfft(rings / np.linalg.norm(rings))


def _interpolate(channels: Floats, points: Floats) -> Floats:
    return np.array([map_coordinates(channel, points, order=1) for channel in channels])
