"""The bundled stimulus families, with the functions that render them.

The functions are attached here because they depend on the bank settings, which in turn list the families. Each
imports its implementation when it is called, as in `parts`.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.task import StimulusFamily
from ..stimuli.cubes.design import CUBES
from ..stimuli.meshes.design import MESHES
from ..stimuli.rotated.design import ObjectDesign, ParityDesign, RotatedDesign, RotationDesign
from ..stimuli.shapes_2d.design import IMAGE_FILES, LETTERS, POLYGONS
from ..stimuli.towers.design import TOWERS, StabilityDesign

if TYPE_CHECKING:
    from numpy.random import Generator
    from PIL.Image import Image
    from trimesh import Trimesh

    from ..stimuli.banks.bank import Bank
    from ..stimuli.banks.plan import Pixels
    from ..stimuli.rotated.shapes import Shapes

type NamedMesh = tuple[str, Callable[[], Trimesh]]


def _redraw_cubes(design: ObjectDesign, labels: Mapping[str, Any]) -> Pixels:
    from ..stimuli.cubes.trials import redraw_image

    return redraw_image(design, labels)


def _get_cube_mesh(bank: Bank, image_name: str) -> NamedMesh:
    from ..stimuli.cubes.meshes import get_named_mesh

    return get_named_mesh(bank, image_name)


def _make_cube_rotator(bank: Bank, image_name: str) -> Callable[[float], Image]:
    from ..stimuli.cubes.trials import make_rotator

    return make_rotator(bank, image_name)


def _make_mesh_shapes(design: ObjectDesign | ParityDesign, study: Path, rng: Generator) -> Shapes:
    from ..stimuli.meshes.shapes import make_mesh_shapes

    return make_mesh_shapes(design, study, rng)


def _get_custom_mesh(bank: Bank, image_name: str) -> NamedMesh:
    from ..stimuli.meshes.shapes import get_named_mesh

    return get_named_mesh(bank, image_name)


def _make_mesh_rotator(bank: Bank, image_name: str) -> Callable[[float], Image]:
    from ..stimuli.meshes.shapes import make_rotator

    return make_rotator(bank, image_name)


def _make_letter_shapes(design: RotationDesign | ParityDesign, study: Path, rng: Generator) -> Shapes:
    from ..stimuli.shapes_2d.letters import make_letter_shapes

    return make_letter_shapes(design, study, rng)


def _make_polygon_shapes(design: RotationDesign, study: Path, rng: Generator) -> Shapes:
    from ..stimuli.shapes_2d.polygons import make_polygon_shapes

    return make_polygon_shapes(design, study, rng)


def _make_image_shapes(design: RotatedDesign, study: Path, rng: Generator) -> Shapes:
    from ..stimuli.shapes_2d.image_files import make_image_shapes

    return make_image_shapes(design, study, rng)


def _redraw_tower(design: StabilityDesign, labels: Mapping[str, Any]) -> Pixels:
    from ..stimuli.towers.trials import redraw_image

    return redraw_image(design, labels)


def _get_tower_mesh(bank: Bank, image_name: str) -> NamedMesh:
    from ..stimuli.towers.meshes import get_named_mesh

    return get_named_mesh(bank, image_name)


_RENDERABLE_FAMILIES = {
    CUBES: replace(CUBES, redraw=_redraw_cubes, mesh=_get_cube_mesh, rotate=_make_cube_rotator),
    MESHES: replace(MESHES, shapes=_make_mesh_shapes, mesh=_get_custom_mesh, rotate=_make_mesh_rotator),
    LETTERS: replace(LETTERS, shapes=_make_letter_shapes),
    POLYGONS: replace(POLYGONS, shapes=_make_polygon_shapes),
    IMAGE_FILES: replace(IMAGE_FILES, shapes=_make_image_shapes),
    TOWERS: replace(TOWERS, redraw=_redraw_tower, mesh=_get_tower_mesh),
}


def attach_renderers(*families: StimulusFamily) -> tuple[StimulusFamily, ...]:
    """Return the bundled `families` with their rendering functions, for `Task.families`."""
    return tuple(_RENDERABLE_FAMILIES[family] for family in families)
