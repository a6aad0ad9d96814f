"""Triangulation of concave faces. trimesh splits every polygon into a fan, which fills its concavities."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import mapbox_earcut
import numpy as np
import trimesh
from numpy.typing import NDArray

from ..rendering.raster import Floats

type Indices = NDArray[np.int64]
type Polygons = tuple[Floats, Sequence[Any]]  # The vertices, and the vertex indices of each face.

AREA_TOLERANCE = 1e-4  # Relative to the area of a face. It absorbs rounding in collinear vertices.
OBJ_POLYGON = re.compile(rb"^f(?:[ \t]+\S+){4}", re.MULTILINE)


class InvalidFaceError(ValueError):
    """A face of a mesh file cannot be triangulated."""


def triangulate_concave_faces(content: bytes, suffix: str, loaded: trimesh.Trimesh) -> trimesh.Trimesh | None:
    """Return the mesh in the file `content`, or None if trimesh's triangulation is correct.

    `loaded` is the file's first part as trimesh read it. GLB and binary STL files can hold only triangles.
    """
    if suffix == ".obj" and OBJ_POLYGON.search(content):
        return _triangulate_polygons(*_parse_obj(content))
    if suffix == ".ply":
        return _triangulate_polygons(*_get_ply_polygons(loaded.metadata["_ply_raw"]))
    lowercase_content = content.lower() if suffix == ".stl" else b""
    facet_count = lowercase_content.count(b"endloop")
    if facet_count and len(re.findall(rb"\svertex\s", lowercase_content)) > 3 * facet_count:
        raise InvalidFaceError("some facets have more than three vertices")
    return None


def _parse_obj(content: bytes) -> Polygons:
    vertices: list[list[float]] = []
    faces = []
    for line in re.sub(rb"\\\r?\n", b" ", content).splitlines():
        match line.partition(b"#")[0].split():
            case [b"v", x, y, z, *_]:
                vertices.append([float(x), float(y), float(z)])
            case [b"f", *corners]:
                numbers = [int(corner.partition(b"/")[0]) for corner in corners]
                faces.append([number - 1 if number > 0 else len(vertices) + number for number in numbers])
    return np.array(vertices), faces


def _get_ply_polygons(elements: Mapping[str, Any]) -> Polygons:
    """Return the polygons in trimesh's `elements`, whose data is a dict for ASCII and a record array for binary PLY."""
    vertices = np.column_stack([elements["vertex"]["data"][axis] for axis in "xyz"]).astype(float)
    face_element = elements["face"]
    list_names = [name for name in face_element["properties"] if name.startswith("vertex_ind")]
    faces = face_element["data"][(list_names or list(face_element["properties"]))[0]]
    if not faces.dtype.names:
        return vertices, faces
    if np.ptp(faces["f0"]):  # trimesh assumes that each face of a binary file has as many vertices as the first.
        raise InvalidFaceError("its faces differ in their number of vertices")
    return vertices, faces["f1"]


def _triangulate_polygons(vertices: Floats, faces: Sequence[Any]) -> trimesh.Trimesh | None:
    faces_by_size = defaultdict(list)
    for face in faces:
        faces_by_size[len(face)].append(face)
    fan_triangles = []
    clipped_triangles = []
    for size in faces_by_size.keys() - {0, 1, 2}:
        polygons = np.array(faces_by_size[size], np.int64)  # (face, corner)
        fans = polygons[:, [[0, corner, corner + 1] for corner in range(1, size - 1)]]  # (face, triangle, 3)
        triangle_normals = _compute_area_normals(vertices[fans])
        face_normals = triangle_normals.sum(axis=1)
        projections = np.einsum("ftx,fx->ft", triangle_normals, face_normals)
        is_concave = projections.min(axis=1) < -AREA_TOLERANCE * np.square(face_normals).sum(axis=1)
        fan_triangles.append(fans[~is_concave].reshape(-1, 3))
        for polygon, normal in zip(polygons[is_concave], face_normals[is_concave], strict=True):
            clipped_triangles.append(polygon[_clip_ears(vertices[polygon], normal)])
    if not clipped_triangles:
        return None
    return trimesh.Trimesh(vertices, np.concatenate([*fan_triangles, *clipped_triangles]), process=False)


def _compute_area_normals(triangles: Floats) -> Floats:
    """Return the normals of `triangles`, (..., 3, 3), each with a length of twice its triangle's area."""
    edges = triangles[..., 1:, :] - triangles[..., :1, :]
    return np.asarray(np.cross(edges[..., 0, :], edges[..., 1, :]), np.float64)


def _clip_ears(corners: Floats, normal: Floats) -> Indices:
    """Return the triangles of one polygon as indices into `corners`, wound like the polygon about its area `normal`."""
    projected = np.ascontiguousarray(np.delete(corners, np.abs(normal).argmax(), axis=1))
    ring_ends = np.array([len(corners)], np.uint32)
    triangles = mapbox_earcut.triangulate_float64(projected, ring_ends).reshape(-1, 3).astype(np.int64)
    area_shares = _compute_area_normals(corners[triangles]) @ normal / (normal @ normal)
    # A warped quadrilateral can cross itself in projection, and is harmless. A larger polygon is ambiguous.
    if len(corners) > 4 and not np.isclose(np.abs(area_shares).sum(), 1, atol=0.01):
        raise InvalidFaceError(f"a face with {len(corners)} vertices crosses itself")
    return np.where(area_shares[:, None] < 0, triangles[:, ::-1], triangles)
