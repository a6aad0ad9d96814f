"""Meshes of Shepard-Metzler objects."""

from collections.abc import Callable
from functools import partial

import numpy as np
import trimesh

from ..banks.bank import Bank
from ..rendering.blocks import Blocks
from . import shapes


def get_named_mesh(bank: Bank, image_name: str) -> tuple[str, Callable[[], trimesh.Trimesh]]:
    """Return the chain in the image `image_name` of `bank`, and a function that makes its mesh."""
    chain = bank.manifest.pictures[image_name]["object"]
    return chain, partial(build_chain_mesh, chain)


def build_chain_mesh(chain: str) -> trimesh.Trimesh:
    """Return `chain` as one closed surface without internal faces, as 3D printing requires."""
    centres = shapes.compute_centres(chain)
    mesh = Blocks(centres).to_mesh()
    face_cube_centres = np.repeat(centres, len(mesh.faces) // len(centres), axis=0)
    neighbour_distances = np.abs((face_cube_centres + mesh.face_normals)[:, None] - centres).sum(axis=2)
    mesh.update_faces(neighbour_distances.min(axis=1) > 0.5)
    mesh.merge_vertices()
    return mesh
