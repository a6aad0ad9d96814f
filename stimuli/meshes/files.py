"""Reading and validation of a user's mesh file."""

import io
import warnings
from pathlib import Path
from typing import cast

import numpy as np
import trimesh

from ...core.errors import UserError
from ..rendering.poses import make_rotation
from ..rendering.raster import Floats
from .triangulation import InvalidFaceError, triangulate_concave_faces

type Part = tuple[Floats, trimesh.Trimesh]  # A homogeneous transform, and the geometry that it applies to.

SUFFIXES = (".stl", ".obj", ".ply", ".glb")
MAX_BYTES = 25_000_000
MAX_TRIANGLES = 200_000
SIMPLIFY_HINT = "Simplify it, with Blender's Decimate for example."


def read_mesh(path: Path, up: str) -> trimesh.Trimesh:
    """Return the file at `path` as one mesh of radius 1 about its surface's centroid, with the axis `up` along y."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise UserError(
            f"{path.name} has {size / 1e6:,.0f} MB, which is over the limit of {MAX_BYTES // 10**6}. {SIMPLIFY_HINT}"
        )
    content = path.read_bytes()
    parts = _load_parts(path, content)
    _validate_parts(path, parts)
    try:
        mesh = triangulate_concave_faces(content, path.suffix.lower(), parts[0][1])
    except InvalidFaceError as error:
        raise _make_read_error(path, str(error)) from None
    except (ValueError, IndexError) as error:
        raise _make_read_error(path, "some of its faces or vertices are malformed") from error
    if mesh is None:
        mesh = _join_parts(parts)
    _normalise_mesh(mesh)  # trimesh's tolerances in the next two steps assume a size of about 1.
    mesh.merge_vertices()
    mesh.update_faces(mesh.nondegenerate_faces())
    if not len(mesh.faces):
        raise _make_read_error(path, "its triangles have no area")
    _normalise_mesh(mesh)
    mesh.vertices = mesh.vertices @ make_rotation("x", -90 if up == "z" else 0).T
    return mesh


def _load_parts(path: Path, content: bytes) -> list[Part]:
    """Return each instance of a triangle mesh in `content`, the bytes of the file at `path`."""
    file_type = path.suffix[1:].lower()
    try:
        with warnings.catch_warnings(action="ignore"):
            # Loading from bytes prevents trimesh from opening other files that this one names, such as textures.
            scene = trimesh.load_scene(io.BytesIO(content), file_type, process=False, skip_materials=True)
            instances = [scene.graph[node] for node in scene.graph.nodes_geometry]
    except Exception as error:  # trimesh's loaders have no exception type of their own.
        raise _make_read_error(path, f"it is damaged, or is no {file_type.upper()} file") from error
    geometries = [(transform, scene.geometry[name]) for transform, name in instances]
    return [
        (transform, mesh) for transform, mesh in geometries if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces)
    ]


def _validate_parts(path: Path, parts: list[Part]) -> None:
    if not parts:
        raise _make_read_error(path, "it has no triangles")
    if (triangle_count := sum(len(mesh.faces) for _, mesh in parts)) > MAX_TRIANGLES:
        raise UserError(
            f"{path.name} has {triangle_count:,} triangles, which is over the limit of {MAX_TRIANGLES:,}. "
            f"{SIMPLIFY_HINT}"
        )
    if any(mesh.faces.min() < 0 or mesh.faces.max() >= len(mesh.vertices) for _, mesh in parts):
        raise _make_read_error(path, "some triangles name corners that it does not have")
    if not all(np.isfinite(mesh.vertices).all() and np.isfinite(transform).all() for transform, mesh in parts):
        raise _make_read_error(path, "some of its coordinates are not numbers")


def _join_parts(parts: list[Part]) -> trimesh.Trimesh:
    """Return the transformed `parts` as one mesh, without their colours and textures."""
    meshes = [
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).apply_transform(transform)
        for transform, mesh in parts
    ]
    return cast(trimesh.Trimesh, trimesh.util.concatenate(meshes))


def _make_read_error(path: Path, cause: str) -> UserError:
    return UserError(
        f"{path.name} cannot be read as a mesh: {cause}. Export it again, as plain triangles without compression."
    )


def _normalise_mesh(mesh: trimesh.Trimesh) -> None:
    mesh.remove_unreferenced_vertices()
    mesh.vertices = (mesh.vertices - mesh.bounds.mean(axis=0)) / (mesh.extents.max() or 1)
    mesh.vertices = mesh.vertices - mesh.centroid
    mesh.vertices = mesh.vertices / (np.linalg.norm(mesh.vertices, axis=1).max() or 1)
