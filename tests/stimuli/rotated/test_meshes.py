"""Reading, symmetry checks and rendering of custom meshes."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from cubeturn import UserError
from cubeturn.stimuli.meshes import files
from cubeturn.stimuli.meshes.files import read_mesh
from cubeturn.stimuli.meshes.shapes import make_mesh_shapes
from cubeturn.stimuli.meshes.symmetry import Symmetry
from cubeturn.stimuli.rendering.mesh_rasteriser import Surface, find_visible_points, render_surface
from cubeturn.stimuli.rendering.render import Camera
from cubeturn.stimuli.rotated.design import RotationDesign
from cubeturn.stimuli.rotated.trials import plan_pairs

ACHIRAL = ["mug", "ball", "brick", "die", "tee", "zigzag", "flat-f"]


def make_plan(directory, **settings):
    design = RotationDesign(family="meshes", folder=".", size=64, pool=16, **settings)
    rng = np.random.default_rng(0)
    return plan_pairs(design, rng, make_mesh_shapes(design, directory, rng))


@pytest.mark.slow
@settings(max_examples=3)
@given(st.integers(0, 10**6), st.sampled_from([1e-4, 1, 1e4]))
@pytest.mark.parametrize("name", [*ACHIRAL, "chain", "lump", "hand", "propeller"])
def test_chirality_is_detected_in_any_pose_and_at_any_size(meshes, tmp_path_factory, name, seed, scale):
    mesh = meshes[name]()
    path = tmp_path_factory.mktemp("mesh") / "any.ply"
    mesh.vertices = (Rotation.random(random_state=seed).apply(np.array(mesh.vertices)) + np.array([5, -3, 9])) * scale
    mesh.export(path)
    assert bool(len(Symmetry(read_mesh(path, "y")).find_chiral_points())) == (name not in ACHIRAL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "axes", "message"),
    [
        ("mug", ["depth"], "mug.stl can be rotated into its own mirror image"),
        ("mug", ["plane"], "mug.stl can be rotated into its own mirror image"),
        ("tee", ["plane"], "tee.stl can be rotated into its own mirror image"),
        ("flat-f", ["depth", "plane"], "flat-f.stl is flat, so a rotation by 180° in depth"),
        ("propeller", ["depth"], "propeller is unchanged by a rotation of 180° in depth"),
    ],
)
def test_symmetric_mesh_is_rejected_by_name(meshes, tmp_path, name, axes, message):
    meshes[name]().export(tmp_path / f"{name}.stl")
    meshes["chain"]().export(tmp_path / "chain.stl")
    with pytest.raises(UserError, match=message) as error:
        make_plan(tmp_path, axes=axes)
    assert "chain" not in str(error.value)


def test_flat_mesh_is_shown_frontally_for_any_file_orientation(meshes, tmp_path):
    areas = []
    for degrees in (0, 90):
        meshes["flat-f"]().apply_transform(trimesh.transformations.euler_matrix(np.radians(degrees), 0, 0)).export(
            tmp_path / "f.obj"
        )
        plan = make_plan(tmp_path, axes=["plane"])
        areas.append((plan.makers[plan.trials[0]["left"]]() < 255).sum())
    assert areas[0] == pytest.approx(areas[1], rel=0.05)


@pytest.mark.parametrize("suffix", files.SUFFIXES)
def test_every_format_gives_the_same_centred_and_scaled_mesh(meshes, tmp_path, suffix):
    y_up = meshes["chain"]().apply_scale(25).apply_translation((100, 0, -40))
    z_up = y_up.copy().apply_transform(trimesh.transformations.euler_matrix(np.pi / 2, 0, 0))
    for up, mesh in {"y": y_up, "z": z_up}.items():
        mesh.export(tmp_path / f"a{suffix}")
        loaded = read_mesh(tmp_path / f"a{suffix}", up)
        assert np.abs(loaded.centroid).max() < 1e-6 and np.linalg.norm(loaded.vertices, axis=1).max() == pytest.approx(
            1
        )
        assert loaded.extents / loaded.extents[0] == pytest.approx(y_up.extents / y_up.extents[0]) and loaded.is_volume


TRIANGLE = "v 0 0 0\nv 1 0 0\nv {}\nf 1 2 {}\n"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.stl", b"", "no triangles|damaged"),
        ("cut.stl", trimesh.creation.icosphere().export(file_type="stl")[:3000], "no triangles|damaged"),
        ("cut.glb", trimesh.creation.icosphere().export(file_type="glb")[:3000], "damaged"),
        ("cut.ply", trimesh.creation.icosphere().export(file_type="ply")[:3000], "damaged"),
        ("prose.obj", b"Dear colleague,\nthe mesh is attached.\n", "no triangles"),
        ("cloud.ply", trimesh.PointCloud(np.eye(3)).export(file_type="ply"), "no triangles"),
        ("nan.obj", TRIANGLE.format("nan 1 0", 3).encode(), "not numbers"),
        ("line.obj", TRIANGLE.format("2 0 0", 3).encode(), "no area"),
        ("index.obj", TRIANGLE.format("0 1 0", 9).encode(), "corners that it does not have|damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_mesh_is_rejected_with_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} cannot be read as a mesh: .*({cause})"):
        read_mesh(tmp_path / name, "y")


@pytest.mark.slow
def test_oversized_mesh_is_rejected_before_concatenation(tmp_path):
    with (tmp_path / "scan.stl").open("wb") as file:
        file.truncate(900_000_000)
    with pytest.raises(UserError, match=r"scan.stl has 900 MB, which is over the limit"):
        read_mesh(tmp_path / "scan.stl", "y")
    scene = trimesh.Scene({"tree": trimesh.creation.icosphere(5)})
    for index in range(400):
        scene.graph.update(f"copy{index}", geometry="tree", translation=(index, 0, 0))
    scene.export(tmp_path / "forest.glb")
    with pytest.raises(UserError, match=r"forest.glb has 8,212,480 triangles"):
        read_mesh(tmp_path / "forest.glb", "y")


@pytest.mark.parametrize("is_closed", [True, False])
def test_depth_buffer_agrees_with_ray_casting(meshes, tmp_path, is_closed):
    """The mesh has intersecting parts, which the painter's algorithm cannot render."""
    meshes["hand"]().export(tmp_path / "hand.ply")
    mesh = read_mesh(tmp_path / "hand.ply", "y")
    if not is_closed:
        mesh = trimesh.Trimesh(
            mesh.vertices, np.where(np.arange(len(mesh.faces))[:, None] % 3, mesh.faces, mesh.faces[:, ::-1])
        )
    camera = Camera(50, 25, 20, 4, 36)
    surface = Surface.from_mesh(mesh)
    assert surface.is_closed == is_closed
    eye = camera.pose[2] * 4
    a, b, c = np.moveaxis(np.array(mesh.triangles), 1, 0)

    def cast_rays(rays):
        """Return the distance along each ray to the first triangle (Möller and Trumbore)."""
        ray_cross = np.cross(rays[:, None], c - a)
        up = np.cross(eye - a, b - a)
        determinant = (ray_cross * (b - a)).sum(axis=2)
        determinant[np.abs(determinant) < 1e-14] = np.nan
        u = (ray_cross * (eye - a)).sum(axis=2) / determinant
        v = rays @ up.T / determinant
        distance = (up * (c - a)).sum(axis=1) / determinant
        return np.where((u >= 0) & (v >= 0) & (u + v <= 1), distance, np.inf).min(axis=1)

    pixels = np.random.default_rng(0).integers(0, 256, (300, 2))
    rays = (
        np.column_stack([(pixels + 0.5 - 128) * (1, -1) / camera.compute_focal_length(256), -np.ones(300)])
        @ camera.pose
    )
    is_covered = render_surface(surface, camera, 256, 255)[pixels[:, 1], pixels[:, 0]] < 255
    assert (is_covered == np.isfinite(cast_rays(rays))).mean() > 0.98 and 0.1 < is_covered.mean() < 0.5
    points = np.asarray(trimesh.sample.sample_surface(mesh, 300, seed=0)[0])
    is_visible = cast_rays(points - eye) > 1 - 1e-6
    assert (
        find_visible_points(points, surface, camera, 512) == is_visible
    ).mean() > 0.95 and 0.2 < is_visible.mean() < 0.6


def test_no_crack_shows_between_triangles():
    """A crack would let the background change a pixel inside the sphere."""
    for sphere in (trimesh.creation.icosphere(1), trimesh.creation.uv_sphere(count=(200, 60))):
        for azimuth in (0, 33):
            on_white, on_black = (
                render_surface(Surface.from_mesh(sphere), Camera(azimuth, 25, 0, 4, 36), 1024, background)
                for background in (255, 0)
            )
            assert np.array_equal(on_white[260:760, 260:760], on_black[260:760, 260:760])
