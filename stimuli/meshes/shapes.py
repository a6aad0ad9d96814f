"""A user's meshes as shapes to rotate, and the criterion for a valid view of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from ...core.errors import UserError
from ...core.files import parse_portable_path
from ..banks.bank import Bank
from ..banks.plan import Pixels
from ..custom.sources import list_files
from ..rendering.mesh_rasteriser import Surface, find_visible_points, render_surface
from ..rendering.poses import FLIP
from ..rendering.raster import Floats
from ..rendering.render import Camera
from ..rotated.design import ObjectDesign, ParityDesign
from ..rotated.shapes import BACKGROUNDS, SHAPE_RADIUS, Shapes, read_directory
from ..shapes_2d.shape import make_symmetry_error
from ..shapes_2d.similarity import OUTLINE_SIZE, Outline
from .files import SUFFIXES, read_mesh
from .symmetry import Symmetry

DISTANCE = 4.0  # In object radii, which is similar to the distance for cubes.
FIELD_OF_VIEW = 2 * math.degrees(math.atan(math.tan(math.asin(1 / DISTANCE)) / (2 * SHAPE_RADIUS)))
STEP_DEGREES = 5  # The spacing of the candidate views.
MIN_VISIBLE_FRACTION = 1 / 3  # The visible chiral points in a view, relative to the best view.
MAX_FLAT_THICKNESS = 0.3  # The thickness of a flat shape, relative to its length.


@dataclass(frozen=True, eq=False)
class MeshShape:
    name: str
    surface: Surface
    size: int
    background: int
    chiral_points: Floats  # The points that its mirror image lacks. A flat shape has none, and is shown only frontally.
    symmetry_angles: Sequence[float] = ()
    _outlines: dict[int, Outline] = field(default_factory=dict)

    @property
    def azimuths(self) -> Sequence[float]:
        return [float(degrees) for degrees in range(0, 360, STEP_DEGREES)] if len(self.chiral_points) else [0.0]

    def draw(self, azimuth: float, roll: float) -> Pixels:
        return render_surface(self.surface, self._make_camera(azimuth, roll), self.size, self.background)

    def is_decidable(self, axis: str, azimuth: float) -> bool:
        view = round(azimuth / STEP_DEGREES) % len(self.azimuths)
        if self._visible_counts[view] < MIN_VISIBLE_FRACTION * self._visible_counts.max():
            return False
        return axis == "depth" or self.get_outline(view).is_chiral

    def get_symmetries(self, axis: str) -> Sequence[float]:
        if axis == "depth":
            return self.symmetry_angles
        return () if len(self.chiral_points) else self.get_outline(0).symmetries

    def get_outline(self, view: int) -> Outline:
        if view not in self._outlines:
            self._outlines[view] = Outline.from_image(
                render_surface(self.surface, self._make_camera(view * STEP_DEGREES), OUTLINE_SIZE, 255)
            )
        return self._outlines[view]

    @cached_property
    def _visible_counts(self) -> Floats:
        return np.array(
            [
                find_visible_points(self.chiral_points, self.surface, self._make_camera(azimuth)).sum()
                for azimuth in self.azimuths
            ]
        )

    def _make_camera(self, azimuth: float, roll: float = 0) -> Camera:
        elevation = Camera.elevation if len(self.chiral_points) else 0
        return Camera(azimuth, elevation, roll, DISTANCE, FIELD_OF_VIEW)


def make_mesh_shapes(design: ObjectDesign | ParityDesign, study: Path, _: np.random.Generator) -> Shapes:
    """Return a shape for each mesh file in `design.folder`."""
    shapes = read_directory(study, design.folder, SUFFIXES, partial(_read_shape, design))
    return replace(shapes, background=(BACKGROUNDS[design.ground],) * 3)


def _read_shape(design: ObjectDesign | ParityDesign, path: Path) -> MeshShape:
    """Return the shape in the file at `path`. Raise `UserError` if it is achiral about the axes of `design`."""
    mesh = read_mesh(path, design.up)
    symmetry = Symmetry(mesh)
    background = BACKGROUNDS[design.ground]
    if len(chiral_points := symmetry.find_chiral_points()):
        return MeshShape(
            path.stem,
            Surface.from_mesh(mesh),
            design.size,
            background,
            chiral_points,
            symmetry.find_vertical_symmetries(),
        )
    if symmetry.extents[0] > MAX_FLAT_THICKNESS * symmetry.extents.max():
        raise make_symmetry_error(path.name)
    normal = symmetry.axes[0] * np.sign(symmetry.axes[0][np.abs(symmetry.axes[0]).argmax()])
    if normal[2] < math.cos(math.radians(STEP_DEGREES)):
        mesh.apply_transform(trimesh.geometry.align_vectors(normal, (0, 0, 1)))
    flat = MeshShape(path.stem, Surface.from_mesh(mesh), design.size, background, chiral_points)
    if not flat.get_outline(0).is_chiral:
        raise make_symmetry_error(path.name)
    if "depth" in getattr(design, "axes", ["depth"]):
        raise UserError(
            f"{path.name} is flat, so a rotation by 180° in depth makes it its own mirror image. "
            "Remove it, or rotate it only in the picture plane."
        )
    return flat


def get_named_mesh(bank: Bank, image_name: str) -> tuple[str, Callable[[], trimesh.Trimesh]]:
    """Return the name of the object in the image `image_name` of `bank`, and a function that loads its mesh."""
    labels = bank.manifest.pictures[image_name]
    name = labels["object"]
    mirrored = labels["mirrored"]
    return f"{name}-mirrored" if mirrored else name, partial(_load_mesh, bank, name, mirrored)


def make_rotator(bank: Bank, image_name: str) -> Callable[[float], Image.Image]:
    """Return a function from degrees to the image `image_name` of `bank`, rotated in depth by that angle."""
    labels = bank.manifest.pictures[image_name]
    design = bank.manifest.design
    surface = Surface.from_mesh(_load_mesh(bank, labels["object"], labels["mirrored"]))

    def draw(degrees: float) -> Image.Image:
        camera = Camera(labels["azimuth"] + degrees, distance=DISTANCE, field_of_view=FIELD_OF_VIEW)
        return Image.fromarray(render_surface(surface, camera, design["size"], BACKGROUNDS[design["ground"]]))

    return draw


def _load_mesh(bank: Bank, name: str, mirrored: bool) -> trimesh.Trimesh:
    directory = bank.study_directory / parse_portable_path(bank.manifest.design["folder"])
    if not (path := next((path for path in list_files(directory, SUFFIXES) if path.stem == name), None)):
        raise UserError(f"The mesh {name} is no longer in {directory}. Restore it.")
    mesh = read_mesh(path, bank.manifest.design["up"])
    return trimesh.Trimesh(mesh.vertices @ FLIP, mesh.faces[:, ::-1], process=False) if mirrored else mesh
