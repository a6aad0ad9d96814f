"""Synthetic meshes and images."""

import numpy as np
import pytest
import trimesh
from PIL import Image, ImageDraw
from trimesh.creation import annulus, box, capsule, cylinder, icosphere, torus
from trimesh.transformations import rotation_matrix

from cubeturn.stimuli.cubes.meshes import build_chain_mesh

UPRIGHT = rotation_matrix(np.pi / 2, (1, 0, 0))


def join_meshes(*parts):
    return trimesh.util.concatenate([mesh.apply_translation(position) for mesh, position in parts])


def make_lump(seed):
    """Return a smooth, irregular object."""
    ball = icosphere(4)
    rng = np.random.default_rng(seed)
    bumps = trimesh.unitize(rng.normal(size=(5, 3)))
    heights = np.exp(14 * (ball.vertices @ bumps.T - 1)) @ np.linspace(0.6, 1.8, 5)
    return trimesh.Trimesh(ball.vertices * (1 + heights[:, None]), ball.faces)


def make_mug():
    body = annulus(0.9, 1, 2.2, transform=UPRIGHT)
    return join_meshes(
        (body, (0, 0, 0)), (cylinder(1, 0.1, transform=UPRIGHT), (0, -1.1, 0)), (torus(0.6, 0.1), (1.3, 0.2, 0))
    )


def make_hand():
    fingers = [
        (capsule(length, 0.17, transform=UPRIGHT @ rotation_matrix(0.5, (1, 0, 0))), (x, 0.8 + length / 2, length / 4))
        for x, length in [(-0.6, 1.0), (-0.2, 1.5), (0.2, 1.7), (0.6, 1.5)]
    ]
    thumb = cylinder(0.2, segment=[(0, 0, 0), (0.8, 0.5, 0.9)])
    return join_meshes((box((1.6, 1.8, 0.45)), (0, 0, 0)), (thumb, (0.7, -0.4, 0)), *fingers)


def make_propeller():
    blades = [
        box((1.6, 0.1, 0.7)).apply_transform(rotation_matrix(0.7, (1, 0, 0))).apply_translation((1, 0, 0))
        for _ in range(2)
    ]
    blades[1].apply_transform(rotation_matrix(np.pi, (0, 1, 0)))
    return join_meshes((cylinder(0.2, 2, transform=UPRIGHT), (0, -0.7, 0)), *((blade, (0, 0, 0)) for blade in blades))


MESHES = {
    "chain": lambda: build_chain_mesh("UUURRFFDD"),
    "lump": lambda: make_lump(1),
    "other-lump": lambda: make_lump(2),
    "hand": make_hand,
    "mug": make_mug,
    "ball": icosphere,
    "brick": lambda: box((1, 2, 3)),
    "die": box,
    "tee": lambda: join_meshes((box((3, 1, 0.3)), (0, 2, 0)), (box((1, 3, 0.3)), (0, 0, 0))),
    "zigzag": lambda: build_chain_mesh("UURRRFRRRUU"),  # Achiral, by inversion symmetry only.
    "propeller": make_propeller,
    "flat-f": lambda: join_meshes(
        *((box((w, h, 0.4)), (x, y, 0)) for w, h, x, y in [(1, 5, 0, 0), (2.5, 1, 1.75, 2), (1.5, 1, 1.25, 0)])
    ),
}


@pytest.fixture(scope="session")
def meshes():
    return MESHES


@pytest.fixture(scope="session")
def stimulus_study(tmp_path_factory):
    """A study directory with one mesh of each format, and with 2D images."""
    study = tmp_path_factory.mktemp("stimuli")
    for directory in ("meshes/practice", "pictures"):
        (study / directory).mkdir(parents=True)
    for file in ("chain.stl", "lump.obj", "hand.glb", "practice/other-lump.ply"):
        MESHES[(study / file).stem]().export(study / "meshes" / file)
    for index, colour in enumerate(["red", "navy", "green", "black"]):
        flag = Image.new("RGBA", (300, 220 + 30 * index))
        ImageDraw.Draw(flag).rectangle((60, 20, 75, flag.height - 20), "brown")
        ImageDraw.Draw(flag).polygon([(75, 20), (180 + 30 * index, 50), (75, 90)], colour)
        flag.save(study / "pictures" / f"flag{index}.png")
    return study
