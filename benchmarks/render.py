"""Compare the renderer's images per second with two peers (Linux).

    python benchmarks/render.py [--peer-python PYTHON]

PYTHON is a Python 3.12 that has shepard-metzler-shape-renderer 2.0. MuJoCo needs the package libosmesa6.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

from cubeturn.stimuli.banks.writer import encode_png
from cubeturn.stimuli.cubes import shapes
from cubeturn.stimuli.cubes.views import STYLES, View
from cubeturn.stimuli.meshes.files import read_mesh
from cubeturn.stimuli.meshes.shapes import DISTANCE, FIELD_OF_VIEW
from cubeturn.stimuli.rendering.mesh_rasteriser import Surface, render_surface
from cubeturn.stimuli.rendering.render import Camera
from cubeturn.stimuli.towers import geometry as towers
from cubeturn.stimuli.towers.images import TowerRenderer

CHAIN = shapes.mirror_pairs()[100]
TOWER = towers.draw_towers(np.array([True]), 5, np.random.default_rng(0))[0]
ROUND_COUNT = 3
ROUND_SECONDS = 0.6
MUJOCO_SAMPLE_COUNTS = (4, 0)  # anti-aliased, and aliased


def measure_rate(render_image):
    """Return the calls per second of `render_image(index)`: the median of a few rounds, after a warm-up call."""
    render_image(0)
    rates = []
    for _ in range(ROUND_COUNT):
        call_count = 0
        start = time.perf_counter()
        while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
            call_count += 1
            render_image(call_count)
        rates.append(call_count / elapsed)
    return statistics.median(rates)


def render_object(index, size):
    return View(CHAIN, 7.0 * index, 45).render(STYLES["line", "light"], size)


def render_tower(index, size):
    return TowerRenderer(size, 5).render(TOWER)


def render_mesh(index, surface):
    return render_surface(surface, Camera(7 * index, 25, 0, DISTANCE, FIELD_OF_VIEW), 512, 255)


def format_cube_scene(centres):
    """Return MuJoCo XML for unit cubes at `centres`, converted from y up to z up."""
    geoms = [f'<geom type="box" size=".5 .5 .5" pos="{x} {-z} {y}"/>' for x, y, z in centres - centres.mean(0)]
    return f"<worldbody>{''.join(geoms)}</worldbody>"


def measure_mujoco_rate(scene, size, sample_count, distance=12.5, field_of_view=45):
    """Return the images per second of the XML `scene` from a moving camera, with no shadows, floor or edges."""
    os.environ["MUJOCO_GL"] = "osmesa"
    import mujoco

    viewport = f'<global offwidth="{size}" offheight="{size}" fovy="{field_of_view}"/>'
    quality = f'<quality offsamples="{sample_count}"/>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><visual>{viewport}{quality}</visual>{scene}</mujoco>")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    camera = mujoco.MjvCamera()
    camera.distance = distance
    camera.elevation = -25
    with mujoco.Renderer(model, size, size) as renderer:

        def render_image(index):
            camera.azimuth = 7 * index
            renderer.update_scene(data, camera)
            return renderer.render()

        assert render_image(3).any()
        return measure_rate(render_image)


def print_rates(label, rate, mujoco_rates):
    cells = [f"{mujoco_rate:24.0f} ({rate / mujoco_rate:.1f})" for mujoco_rate in mujoco_rates]
    print(f"{label:44}{rate:8.0f}" + "".join(cells))


def benchmark_cubes():
    scenes = {"object": (shapes.compute_centres(CHAIN), render_object), "tower": (TOWER, render_tower)}
    for size in (128, 512):
        for name, (centres, render_image) in scenes.items():
            rate = measure_rate(partial(render_image, size=size))
            scene = format_cube_scene(centres)
            mujoco_rates = [measure_mujoco_rate(scene, size, count) for count in MUJOCO_SAMPLE_COUNTS]
            print_rates(f"{name}, {size} px", rate, mujoco_rates)


def create_knot_mesh():
    """Return a tube along a trefoil knot, with 10,000 triangles."""
    path_angle = np.linspace(0, 2 * np.pi, 200, endpoint=False)[:, None]
    tube_angle = np.linspace(0, 2 * np.pi, 25, endpoint=False)
    radius = 2 + np.cos(3 * path_angle) + 0.5 * np.cos(tube_angle)
    height = np.sin(3 * path_angle) + 0.5 * np.sin(tube_angle)
    vertices = np.stack([radius * np.cos(2 * path_angle), radius * np.sin(2 * path_angle), height], -1)
    indices = np.arange(5000).reshape(200, 25)
    next_on_path = np.roll(indices, -1, 0)
    next_on_tube = np.roll(indices, -1, 1)
    diagonal = np.roll(next_on_path, -1, 1)
    faces = np.stack([indices, next_on_path, next_on_tube, next_on_path, diagonal, next_on_tube], -1)
    return trimesh.Trimesh(vertices.reshape(-1, 3), faces.reshape(-1, 3))


def benchmark_meshes(directory):
    """Render a knot, which occludes itself, and a ball, which covers the most pixels, from the same view."""
    ball = trimesh.creation.uv_sphere(count=(52, 50))
    open_ball = ball.submesh([range(20, len(ball.faces))])[0]
    for name, source_mesh in {"knot": create_knot_mesh(), "ball": ball, "ball with a hole": open_ball}.items():
        source_mesh.export(directory / "mesh.stl")
        mesh = read_mesh(directory / "mesh.stl", "z")
        rate = measure_rate(partial(render_mesh, surface=Surface.from_mesh(mesh)))
        mujoco_path = directory / f"{name}.stl"
        mesh.apply_transform(trimesh.transformations.euler_matrix(np.pi / 2, 0, 0)).export(mujoco_path)
        asset = f'<asset><mesh name="m" file="{mujoco_path}"/></asset>'
        scene = f'{asset}<worldbody><geom type="mesh" mesh="m"/></worldbody>'
        mujoco_rates = [
            measure_mujoco_rate(scene, 512, count, DISTANCE, FIELD_OF_VIEW) for count in MUJOCO_SAMPLE_COUNTS
        ]
        print_rates(f"{name}, {len(mesh.faces)} triangles, 512 px", rate, mujoco_rates)


def benchmark_png_files(directory, peer_python):
    def write_image(index):
        (directory / f"{index}.png").write_bytes(encode_png(render_object(index, 512)))

    rate = measure_rate(write_image)
    peer_rate = float(subprocess.check_output([peer_python, Path(__file__).with_name("render_peer.py"), directory]))
    print(f"To PNG at 512 px: cubeturn {rate:.0f}, the paper's renderer {peer_rate:.1f}, ratio {rate / peer_rate:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    arguments = parser.parse_args()
    print(f"{'Images per second':44}cubeturn{'MuJoCo anti-aliased (ratio)':>30}{'MuJoCo aliased (ratio)':>30}")
    benchmark_cubes()
    with tempfile.TemporaryDirectory() as directory:
        benchmark_meshes(Path(directory))
        if arguments.peer_python:
            benchmark_png_files(Path(directory), arguments.peer_python)


if __name__ == "__main__":
    main()
