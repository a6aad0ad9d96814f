"""The mirror and rotational symmetries of a surface. Both kinds leave its centroid fixed."""

import numpy as np
import trimesh
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

from ..rendering.poses import CUBE_ROTATIONS, Matrix, make_rotation
from ..rendering.raster import Floats
from ..shapes_2d.similarity import MIN_ROTATION

GRID_SIDE = 96  # The side of the grid of distances to the surface, in cells.
SURFACE_POINT_COUNT = 150_000
PROBE_COUNT = 3000
COARSE_PROBE_COUNT = 200
MIN_VISIBLE_DISTANCE = 0.05  # In object radii. A point that is farther from the other surface differs visibly.
MIN_DIFFERING_FRACTION = 0.02  # The fraction of the surface that must differ visibly.
RANDOM_START_COUNT = 1500
CANDIDATE_COUNT = 12
REFINEMENT_COUNT = 9
PERTURBATION_COUNT = 40


class Symmetry:
    """The symmetries of a centred mesh of radius 1."""

    def __init__(self, mesh: trimesh.Trimesh) -> None:
        surface_points = np.asarray(trimesh.sample.sample_surface(mesh, SURFACE_POINT_COUNT, seed=0)[0])
        is_empty = np.ones((GRID_SIDE,) * 3, bool)
        is_empty.flat[self._get_cell_indices(surface_points)] = False
        self._distances = (distance_transform_edt(is_empty) * 2 / GRID_SIDE).astype(np.float32).ravel()
        self._probes = surface_points[:PROBE_COUNT]
        self.axes: Matrix = np.linalg.eigh(surface_points.T @ surface_points)[
            1
        ].T  # The principal axes, thinnest first.
        self.extents: Floats = np.ptp(surface_points @ self.axes.T, axis=0)

    def find_chiral_points(self) -> Floats:
        """Return the surface points that the best-fitting mirror image lacks, or none if there are too few."""
        rng = np.random.default_rng(0)
        # With two equal moments, the principal axes are known only up to a rotation about the third.
        rotations = [make_rotation(axis, degrees) for axis in ("x", "y", "z") for degrees in range(0, 360, 5)]
        inverted = [rotation @ make_rotation(axis, 180) for rotation in rotations for axis in ("x", "y")]
        principal = self.axes.T @ np.array([*CUBE_ROTATIONS, *rotations, *inverted]) @ self.axes
        reflections = -np.concatenate(
            [principal, Rotation.from_quat(rng.normal(size=(RANDOM_START_COUNT, 4))).as_matrix()]
        )
        best = reflections[
            self._compute_mean_squared_error(reflections, COARSE_PROBE_COUNT).argsort()[:CANDIDATE_COUNT]
        ]
        for radians in 0.15 * 0.7 ** np.arange(REFINEMENT_COUNT):
            perturbations = Rotation.from_rotvec(
                [(0, 0, 0), *rng.normal(0, radians, (PERTURBATION_COUNT, 3))]
            ).as_matrix()
            candidates = perturbations @ best[:, None]
            best = candidates[
                np.arange(len(best)),
                self._compute_mean_squared_error(candidates, 2 * COARSE_PROBE_COUNT).argmin(axis=1),
            ]
        differing = self._compute_distances(best, PROBE_COUNT) > MIN_VISIBLE_DISTANCE
        best_differing = differing[differing.sum(axis=1).argmin()]
        return np.asarray(self._probes[best_differing & (best_differing.mean() >= MIN_DIFFERING_FRACTION)])

    def find_vertical_symmetries(self) -> list[float]:
        """Return the angles of up to 180° about the vertical under which the surface is invariant."""
        angles = [360 / order for order in range(2, 360 // MIN_ROTATION + 1)]
        differing = (
            self._compute_distances(np.array([make_rotation("y", degrees) for degrees in angles]), PROBE_COUNT)
            > MIN_VISIBLE_DISTANCE
        )
        return [
            degrees
            for degrees, fraction in zip(angles, differing.mean(axis=1), strict=True)
            if fraction < MIN_DIFFERING_FRACTION
        ]

    def _compute_mean_squared_error(self, matrices: Matrix, probe_count: int) -> Floats:
        return np.asarray(np.square(self._compute_distances(matrices, probe_count)).mean(axis=-1))

    def _compute_distances(self, matrices: Matrix, probe_count: int) -> Floats:
        """Return the distance to the surface of each probe after each of `matrices`, (..., probe_count)."""
        return np.asarray(
            self._distances[self._get_cell_indices(self._probes[:probe_count] @ matrices.swapaxes(-1, -2))]
        )

    @staticmethod
    def _get_cell_indices(points: Floats) -> np.ndarray:
        x, y, z = np.moveaxis(((points + 1) * (GRID_SIDE / 2 - 1e-6)).astype(np.int32), -1, 0)
        return np.asarray((x * GRID_SIDE + y) * GRID_SIDE + z)
