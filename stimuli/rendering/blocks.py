"""Sets of unit cubes, each a copy of one trimesh box. Right is +x, up is +y, and near is +z."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import trimesh
from numpy.typing import NDArray
from trimesh.transformations import compose_matrix

CUBE = trimesh.creation.box()


def _get_face_corners(normal: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the corners of the cube's face with `normal`, anticlockwise as seen from outside."""
    corners: NDArray[np.float64] = np.asarray(CUBE.vertices)[CUBE.vertices @ normal > 0]
    tangent = np.roll(normal, 1)
    return corners[np.argsort(np.arctan2(corners @ np.cross(normal, tangent), corners @ tangent))]


NORMALS = np.unique(np.asarray(CUBE.face_normals).round() + 0.0, axis=0)  # (6, 3)
SQUARES = np.array([_get_face_corners(normal) for normal in NORMALS])  # (6, 4, 3)


@dataclass(frozen=True)
class Blocks:
    """Cubes that share a lattice, as in a chain, or of which there is one on each level, as in a tower."""

    centres: NDArray[np.float64]  # (cubes, 3)
    yaws: NDArray[np.float64] | None = None  # (cubes,), degrees about +y

    def to_mesh(self) -> trimesh.Trimesh:
        yaws = np.zeros(len(self.centres)) if self.yaws is None else self.yaws
        placements = zip(self.centres, np.radians(yaws), strict=True)
        transforms = [compose_matrix(angles=(0, yaw, 0), translate=centre) for centre, yaw in placements]
        cubes = [trimesh.creation.box(transform=transform) for transform in transforms]
        return cast(trimesh.Trimesh, trimesh.util.concatenate(cubes))
