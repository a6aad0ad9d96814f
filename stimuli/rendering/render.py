"""The cube renderer for banks and training. It needs no GL context, and is deterministic."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .blocks import NORMALS, SQUARES, Blocks
from .cube_rasteriser import FIRST_FACE, paint_cubes
from .poses import Matrix, compute_pose, make_rotation
from .raster import SAMPLES

Colour = tuple[float, ...]  # 0 to 255: (grey,), RGB, or RGB with opacity
ImageArray = NDArray[np.uint8]
MAX_CUBES = 40  # A sample's palette index is one byte.
PLANE = SQUARES[NORMALS[:, 1].argmax()] * 1000
DISC = np.array([make_rotation("y", degrees)[:, 0] for degrees in range(0, 360, 4)])


@dataclass(frozen=True)
class Camera:
    """A view, in degrees and cube sides. The defaults are those of Khazoum et al. (2025)."""

    azimuth: float = 0.0
    elevation: float = 25.0
    roll: float = 0.0  # Rotates the image anticlockwise.
    distance: float = 12.5
    field_of_view: float = 53.0
    target: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @property
    def pose(self) -> Matrix:
        return compute_pose(self.azimuth, self.elevation, self.roll)

    def compute_focal_length(self, size: int) -> float:
        """Return the focal length in the units of `size`, the side of the image."""
        return size / 2 / math.tan(math.radians(self.field_of_view) / 2)


@dataclass(frozen=True)
class Style:
    """How cubes are drawn. All colours have the same number of channels. The defaults give a line drawing."""

    background: Colour = (255,)
    faces: tuple[Colour, ...] = ((255,),)  # One colour for each cube, repeated cyclically.
    lines: Colour = (0,)
    line_width: float = 0.06  # in cube sides at the camera's target; 0 for none
    ambient: float = 1.0  # brightness of an unlit face; 1 for no shading
    light: tuple[float, float, float] = (0.0, 0.6, 0.8)  # towards the light, in the viewer's axes
    floor: Colour | None = None  # a plane under the lowest cube
    floor_shadow: Colour | None = None
    shadows: bool = False
    floor_radius: float | None = None  # makes the floor a disc about the origin


def render(blocks: Blocks, camera: Camera, style: Style, size: int) -> ImageArray:
    """Return an anti-aliased image of `blocks`: (size, size) for a grey `style`, else (size, size, channels)."""
    cube_count = len(blocks.centres)
    if cube_count > MAX_CUBES:
        raise ValueError(f"The renderer draws at most {MAX_CUBES} cubes, not {cube_count}")
    view_matrix = camera.pose
    eye = camera.target + camera.distance * view_matrix[2]
    focal_samples = camera.compute_focal_length(size * SAMPLES)
    centre = size * SAMPLES / 2
    projection = np.empty((3, 4))
    projection[:, :3] = np.array(((focal_samples, 0, -centre), (0, -focal_samples, -centre), (0, 0, -1))) @ view_matrix
    projection[:, 3] = -projection[:, :3] @ eye
    floor = style.floor or style.background
    colours = [style.background, style.lines, floor, style.floor_shadow or floor, *style.faces * cube_count]
    image = np.empty((size, size, len(style.background)), np.uint8)
    image[0] = style.background
    image[1:] = image[0]
    # Planes separate the levels, and on a lattice also the rows and columns, so painting back to front is exact.
    eye_distances = np.abs(blocks.centres - eye)
    paint_cubes(
        image,
        np.ascontiguousarray(blocks.centres, np.float64),
        np.zeros(cube_count) if blocks.yaws is None else np.ascontiguousarray(blocks.yaws, np.float64),
        np.lexsort((-eye_distances[:, 2], -eye_distances[:, 0], -eye_distances[:, 1])),
        SQUARES,
        NORMALS,
        projection,
        eye,
        style.light @ view_matrix / math.hypot(*style.light),
        np.array(colours[: FIRST_FACE + cube_count], np.float64),
        float(style.ambient),
        style.line_width * focal_samples / camera.distance,
        _make_floor_outline(blocks, style),
        style.shadows,
    )
    return image[:, :, 0] if len(style.background) == 1 else image


def _make_floor_outline(blocks: Blocks, style: Style) -> NDArray[np.float64]:
    if style.floor is None:
        return np.empty((0, 3))
    outline = PLANE.copy() if style.floor_radius is None else DISC * style.floor_radius
    outline[:, 1] = blocks.centres[:, 1].min() - 0.5
    return outline


def compute_visibility(blocks: Blocks, camera: Camera, size: int = 64) -> NDArray[np.float64]:
    """Return the visible area of each cube, (cubes,): 0 if hidden, and 1 for one face seen frontally."""
    cube_count = len(blocks.centres)
    black = (0.0,) * cube_count
    one_hot_colours = tuple(map(tuple, 255 * np.eye(cube_count)))
    coverage = render(blocks, camera, Style(black, one_hot_colours, black, line_width=0), size)
    depths = camera.distance - (blocks.centres - camera.target) @ camera.pose[2]
    areas = coverage.sum(axis=0, dtype=np.uint32).sum(axis=0)  # Summing both axes at once is ten times slower.
    return np.asarray(areas / 255 * (depths / camera.compute_focal_length(size)) ** 2)
