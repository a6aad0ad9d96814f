"""Concave faces in each mesh format."""

import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from cubeturn import UserError
from cubeturn.stimuli.meshes.files import read_mesh
from cubeturn.stimuli.meshes.triangulation import triangulate_concave_faces
from cubeturn.stimuli.rendering.mesh_rasteriser import Surface, render_surface
from cubeturn.stimuli.rendering.render import Camera

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
U_CORNERS = [(0, 0), (4, 0), (4, 4), (3, 4), (3, 1), (1, 1), (1, 3), (0, 3)]


def read_concave_polygons():
    rows = [line.split() for line in (DATA_DIRECTORY / "concave-faces.obj").read_text().splitlines()]
    vertices = [[float(value) for value in row[1:]] for row in rows if row[0] == "v"]
    faces = [[int(value) - 1 for value in row[1:]] for row in rows if row[0] == "f"]
    return vertices, faces


def encode_obj(vertices, faces, corner="{number}"):
    lines = ["v {} {} {}".format(*vertex) for vertex in vertices] + ["vt 0 0", "vn 0 0 1"]
    for face in faces:
        corners = [corner.format(number=index + 1, relative=index - len(vertices)) for index in face]
        lines.append(" ".join(["f", *corners]))
    return "\r\n".join(lines).encode()


def encode_ply(vertices, faces, encoding="ascii"):
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex {len(vertices)}\nproperty float x\nproperty float y\n"
        f"property float z\nelement face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()
    if encoding == "ascii":
        rows = [*vertices, *([len(face), *face] for face in faces)]
        return header + "\n".join(" ".join(map(str, row)) for row in rows).encode()
    packed_faces = [struct.pack(f"<B{len(face)}i", len(face), *face) for face in faces]
    return header + np.array(vertices, "<f4").tobytes() + b"".join(packed_faces)


def render_views(path):
    surface = Surface.from_mesh(read_mesh(path, "y"))
    return np.array(
        [render_surface(surface, Camera(azimuth, 25, 0, 4, 35), 96, 255) for azimuth in (20, 130, 250)], int
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.obj", (DATA_DIRECTORY / "concave-faces.obj").read_bytes()),
        ("textured.obj", encode_obj(*read_concave_polygons(), "{number}/1/1")),
        ("relative.obj", encode_obj(*read_concave_polygons(), "{relative}")),
        ("ascii.ply", encode_ply(*read_concave_polygons())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_concave_faces_render_like_the_triangulated_mesh(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    reference_path = DATA_DIRECTORY / "concave-triangulated.obj"
    assert read_mesh(tmp_path / name, "y").area == pytest.approx(read_mesh(reference_path, "y").area)
    differences = np.abs(render_views(tmp_path / name) - render_views(reference_path))
    assert (differences > 2).sum() <= 3  # Other diagonals within a face round the shading and the depth differently.


@pytest.mark.parametrize("corners", [U_CORNERS, [(0, 0), (2, 1), (4, 0), (2, 3)]], ids=["octagon", "quadrilateral"])
def test_binary_ply_matches_obj(tmp_path, corners):
    polygons = [(x, y, 0) for x, y in corners], [list(range(len(corners)))]
    (tmp_path / "face.ply").write_bytes(encode_ply(*polygons, "binary_little_endian"))
    (tmp_path / "face.obj").write_bytes(encode_obj(*polygons))
    mesh = read_mesh(tmp_path / "face.ply", "y")
    assert mesh.area == pytest.approx(read_mesh(tmp_path / "face.obj", "y").area)
    assert np.allclose(mesh.face_normals, (0, 0, 1))


@given(st.integers(0, 7), st.integers(0, 999))
def test_area_and_winding_are_kept_for_any_first_vertex_and_pose(first_index, seed):
    rotation = Rotation.random(random_state=seed)
    vertices = rotation.apply([(x, y, 0) for x, y in U_CORNERS])
    mesh = triangulate_concave_faces(encode_obj(vertices, [np.roll(range(8), first_index)]), ".obj", None)
    assert mesh.area == pytest.approx(9)
    assert np.allclose(mesh.area_faces @ mesh.face_normals, rotation.apply((0, 0, 9)))


def test_convex_faces_are_left_to_trimesh():
    square = [(0, 0, 0), (1, 0, 0), (2, 0, 0), (2, 2, 0), (0, 2, 0)]
    assert triangulate_concave_faces(encode_obj(square, [range(5)]), ".obj", None) is None


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("mixed.ply", encode_ply(*read_concave_polygons(), "binary_little_endian"), "it is damaged"),
        (
            "crossed.obj",
            encode_obj([(0, 0, 0), (5, 0, 0), (5, 4, 0), (2, -2, 0), (0, 4, 0)], [range(5)]),
            "crosses itself",
        ),
        (
            "hexagon.stl",
            b"solid a\nfacet normal 0 0 1\nouter loop\n"
            + "".join(f"vertex {x} {y} 0\n" for x, y in U_CORNERS[:6]).encode()
            + b"endloop\nendfacet\nendsolid a\n",
            "more than three vertices",
        ),
    ],
    ids=["ply", "obj", "stl"],
)
def test_faces_that_cannot_be_triangulated_are_rejected(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} cannot be read as a mesh: .*{cause}.*as plain triangles"):
        read_mesh(tmp_path / name, "y")
