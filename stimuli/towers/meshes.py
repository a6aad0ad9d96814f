"""Meshes of block towers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

from ..banks.bank import Bank
from ..rendering.blocks import Blocks
from .images import COLOURS


def get_named_mesh(bank: Bank, image_name: str) -> tuple[str, Callable[[], trimesh.Trimesh]]:
    """Return the stem of `image_name`, and a function that makes the mesh of its tower."""
    return Path(image_name).stem, partial(_make_tower_mesh, np.array(bank.manifest.pictures[image_name]["centres"]))


def _make_tower_mesh(centres: np.ndarray) -> trimesh.Trimesh:
    mesh = Blocks(centres).to_mesh()
    colours = np.repeat(COLOURS[: len(centres)], len(mesh.vertices) // len(centres), axis=0)
    return trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colours.astype(np.uint8), process=False)
