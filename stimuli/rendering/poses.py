"""Rotations, as matrices that act on column vectors. Angles are in degrees."""

from itertools import permutations, product
from math import radians
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from trimesh.transformations import euler_matrix

Matrix = NDArray[np.float64]

_SIGNED_PERMUTATIONS = [
    np.eye(3)[list(order)] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)
]
CUBE_ROTATIONS = np.array([matrix for matrix in _SIGNED_PERMUTATIONS if np.linalg.det(matrix) > 0])
FLIP = np.diag([-1.0, 1.0, 1.0])  # The horizontal reflection.


def compute_pose(azimuth: float, elevation: float, roll: float = 0.0) -> Matrix:
    """Return the matrix from object to viewer axes, which applies `azimuth`, then `elevation`, then `roll`."""
    view_matrix: Matrix = euler_matrix(radians(azimuth), radians(elevation), radians(roll), "syxz")[:3, :3]
    return view_matrix


def make_rotation(axis: Literal["x", "y", "z"], degrees: float) -> Matrix:
    """Return a right-handed rotation by `degrees` about `axis`.

    About y the near side moves right, and about z the image rotates anticlockwise.
    """
    return compute_pose(*(degrees if name == axis else 0.0 for name in "yxz"))


def find_quadrant(view_matrix: Matrix) -> Matrix:
    """Return the cube rotation nearest to `view_matrix`: first by the axis facing the viewer, then by the upward one.

    For an upright object at an elevation below 35°, this is the nearest multiple of 90° of azimuth.
    """
    near = int(np.abs(view_matrix[2]).argmax())
    up = max((axis for axis in range(3) if axis != near), key=lambda axis: abs(view_matrix[1, axis]))
    side = 3 - near - up
    frame = np.zeros((3, 3))
    frame[2, near] = np.sign(view_matrix[2, near])
    frame[1, up] = np.sign(view_matrix[1, up])
    frame[0, side] = frame[2, near] * frame[1, up] * (1 if (side + 1) % 3 == up else -1)
    return frame
