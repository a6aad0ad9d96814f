"""Towers and cube chains rendered by MuJoCo, in styles that no bundled model trained on. Requires libosmesa6."""

import io
import os
from itertools import batched
from typing import NamedTuple

import numpy as np
import trimesh
from PIL import Image, ImageFilter
from scipy import ndimage
from scipy.spatial.transform import Rotation

from cubeturn.stimuli.cubes.shapes import VALIDATION_PAIRS, compute_centres, transform_chain
from cubeturn.stimuli.rendering.poses import CUBE_ROTATIONS
from cubeturn.stimuli.towers import geometry

os.environ["MUJOCO_GL"] = "osmesa"
import mujoco

EDGE_ROUNDING = 0.04  # In cube sides.
PAINT_COLOURS = np.array(
    [(0.6, 0.08, 0.08), (0.12, 0.36, 0.16), (0.12, 0.2, 0.48), (0.88, 0.84, 0.25), (0.8, 0.45, 0.15)]
)
TRIALS_PER_SCENE = 25  # Each scene has new blocks and textures.
HIDDEN_POSITION = (0, 0, -100)
MAX_BLOCK_COUNT = 4


class View(NamedTuple):
    target: np.ndarray
    azimuth: float
    elevation: float
    distance: float
    span: float  # The image's width at the target.


def sample_noise(rng, shape, blur_sd):
    field = ndimage.gaussian_filter(rng.normal(size=shape), blur_sd, mode="wrap")
    return field / field.std()


def sample_wood_texture(rng):
    """Return six faces of painted wood, with grain, stains and cracks."""
    faces = []
    for _ in range(6):
        grain = sample_noise(rng, (64, 64), rng.permutation((1, 12)))
        stains = sample_noise(rng, (64, 64), 9)
        faces.append(1 + 0.04 * grain + 0.04 * stains)
    for face in faces:
        for _ in range(rng.poisson(0.6)):
            rows = np.arange(rng.integers(25, 64))
            columns = (rng.uniform(8, 56) + rng.normal(0, 0.3, len(rows)).cumsum()).astype(int) % 64
            oriented_face = face if rng.random() < 0.7 else face.T
            oriented_face[rows, columns] *= rng.uniform(0.1, 0.6)
    return 0.9 * np.concatenate(faces)


def sample_cloth_texture(rng):
    folds = sum(
        ndimage.rotate(sample_noise(rng, (256, 256), (30, 4)), rng.normal(0, 50), reshape=False, mode="reflect")
        for _ in range(2)
    )
    return 0.85 + 0.035 * folds - 0.03 * np.abs(sample_noise(rng, (256, 256), 5))


def build_model(assets, bodies, textures, size):
    """Return a MuJoCo model of the XML fragments `assets` and `bodies`, with one light and one camera."""
    visual = f'<global offwidth="{size}" offheight="{size}"/><quality offsamples="0" shadowsize="1024"/>'
    light_and_camera = '<light directional="true"/><camera/>'
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><visual>{visual}</visual><statistic extent="12" center="0 0 0"/><asset>{assets}</asset>'
        f"<worldbody>{light_and_camera}{bodies}</worldbody></mujoco>"
    )
    for start, texture in zip(model.tex_adr, textures, strict=True):
        model.tex_data[start : start + 3 * texture.size] = (255 * texture.clip(0, 1)).repeat(3)
    return model


def render_view(renderer, data, rng, view, size):
    """Render `view` with a random roll, light direction, blur and JPEG quality."""
    model = renderer.model
    rotation = Rotation.from_euler("ZXZ", (view.azimuth, 90 - view.elevation, rng.normal(0, 0.8)), degrees=True)
    model.cam_quat[0] = rotation.as_quat(scalar_first=True)
    model.cam_pos[0] = view.target + rotation.apply((0, 0, view.distance))
    model.cam_fovy[0] = 2 * np.degrees(np.arctan(view.span / 2 / view.distance))
    light = rotation.apply((rng.uniform(-1, 1), rng.uniform(-1.2, -0.3), -1))
    model.light_dir[0] = light / np.linalg.norm(light)
    model.light_pos[0] = view.target - 12 * model.light_dir[0]
    mujoco.mj_kinematics(model, data)
    mujoco.mj_camlight(model, data)
    renderer.update_scene(data, 0)
    image = Image.fromarray(renderer.render()).filter(ImageFilter.GaussianBlur(rng.uniform(0.2, 1.1)))
    buffer = io.BytesIO()
    image.resize((size, size), Image.Resampling.BILINEAR).save(buffer, "jpeg", quality=int(rng.integers(65, 96)))
    return Image.open(buffer).convert("RGB")


def sample_plausible_tower(rng, falls):
    """Return the centres and yaws of 2 to 4 blocks that are stable or nearly so, as in hand-built stimuli."""
    block_count = rng.integers(2, MAX_BLOCK_COUNT + 1)
    while True:
        tower = geometry.stack_blocks(*rng.normal(0, 0.75 / block_count**0.75, (2, block_count - 1)).clip(-0.7, 0.7))
        yaws = rng.uniform(0, 90) + rng.normal(0, rng.uniform(5, 25), block_count)
        margin = geometry.compute_margin(tower, yaws) - EDGE_ROUNDING
        if margin > -0.2 and (margin < 0) == falls:
            return tower, yaws


def build_tower_model(rng, size):
    """Return a model with rounded, slightly unequal wooden blocks in front of a cloth."""
    corners = trimesh.creation.box().vertices * (1 - 2 * EDGE_ROUNDING)
    rounded_cube = (corners[:, None] + trimesh.creation.icosphere(1, EDGE_ROUNDING).vertices).reshape(-1, 3)
    assets = '<texture name="c" type="2d" builtin="flat" width="256" height="256"/>'
    assets += '<material name="c" texture="c" specular="0" emission=".25"/>'
    bodies = '<geom type="plane" size="14 14 1" material="c"/>'
    bodies += '<geom type="plane" size="14 14 1" material="c" pos="0 5 4" euler="80 0 0"/>'
    for block in range(MAX_BLOCK_COUNT):
        vertices = rounded_cube @ (np.eye(3) + rng.normal(0, 0.015, (3, 3)) * (1, 1, 0.3))
        assets += f'<texture name="t{block}" type="cube" builtin="flat" width="64"/>'
        assets += f'<material name="m{block}" texture="t{block}" specular="{rng.uniform(0, 0.25)}"/>'
        assets += f'<mesh name="b{block}" vertex="{" ".join(map(str, vertices.ravel()))}"/>'
        bodies += f'<body mocap="true"><geom type="mesh" mesh="b{block}" material="m{block}"/></body>'
    textures = [sample_cloth_texture(rng), *(sample_wood_texture(rng) for _ in range(MAX_BLOCK_COUNT))]
    return build_model(assets, bodies, textures, size)


def render_tower(renderer, data, rng, falls, size):
    model = renderer.model
    tower, yaws = sample_plausible_tower(rng, falls)
    blocks = rng.permutation(MAX_BLOCK_COUNT)[: len(tower)]
    data.mocap_pos[:] = HIDDEN_POSITION
    data.mocap_pos[blocks] = tower[:, (0, 2, 1)] * (1, -1, 1)
    data.mocap_quat[blocks] = Rotation.from_euler("z", yaws[:, None], degrees=True).as_quat(scalar_first=True)
    model.mat_rgba[0, :3] = rng.uniform(0.65, 0.95) * rng.uniform((0.97, 0.92, 0.85), 1)
    colours = rng.permutation(PAINT_COLOURS)[:MAX_BLOCK_COUNT]
    model.mat_rgba[1:, :3] = colours * rng.uniform(0.8, 1.2, colours.shape)
    model.vis.headlight.ambient = rng.uniform(0.35, 0.6)
    model.vis.headlight.diffuse = rng.uniform(0.1, 0.4)
    model.light_diffuse[0] = rng.uniform(0.05, 0.35)
    model.light_specular[0] = 0.2
    span = rng.uniform(5.5, 7)
    target = np.array((rng.uniform(-1.3, 1.3), 0, span / 2 - rng.uniform(0.5, 1.1)))
    view = View(target, azimuth=0, elevation=rng.uniform(5, 20), distance=rng.uniform(8, 16), span=span)
    return render_view(renderer, data, rng, view, size)


def build_chain_model(rng, size):
    """Return a model with ten cubes, which have a random texture and edge lines."""
    assets = '<texture name="t" type="cube" builtin="flat" width="64"/><material name="m" texture="t"/>'
    bodies = '<body mocap="true"><geom type="box" size=".5 .5 .5" material="m"/></body>' * 10
    faces = sample_wood_texture(rng).reshape(6, 64, 64) ** rng.uniform(0, 1)
    edge = rng.integers(1, 4)
    faces[:, :edge] = faces[:, -edge:] = faces[..., :edge] = faces[..., -edge:] = rng.uniform(0, 0.8)
    return build_model(assets, bodies, [faces], size)


def render_chain_pair(renderer, data, rng, is_mirror, size):
    model = renderer.model
    cubes = compute_centres(transform_chain(rng.choice(VALIDATION_PAIRS), CUBE_ROTATIONS[rng.integers(24)]))
    model.mat_rgba[0, :3] = rng.uniform(0.5, 1, 3)
    model.mat_specular[0] = rng.uniform(0, 0.6)
    model.vis.headlight.ambient = rng.uniform(0.15, 0.4)
    model.vis.headlight.diffuse = rng.uniform(0.15, 0.4)
    model.light_diffuse[0] = rng.uniform(0.2, 0.6)
    model.light_castshadow[0] = rng.random() < 0.5
    elevation = rng.uniform(0, 30)
    distance = rng.uniform(10, 30)
    images = []
    for x_sign in (1, -1 if is_mirror else 1):
        data.mocap_pos[:] = cubes * (x_sign, 1, 1)
        view = View(np.zeros(3), rng.uniform(0, 360), elevation, distance, span=11)
        images.append(render_view(renderer, data, rng, view, size))
    return tuple(images)


def generate_trials(build_scene, render_trial, trial_count, rng, size):
    """Yield `trial_count` stimuli, each with its label. The labels alternate between True and False."""
    render_size = 2 * size  # For antialiasing.
    for indices in batched(range(trial_count), TRIALS_PER_SCENE, strict=False):
        model = build_scene(rng, render_size)
        data = mujoco.MjData(model)
        with mujoco.Renderer(model, render_size, render_size) as renderer:
            for index in indices:
                label = index % 2 == 0
                yield render_trial(renderer, data, rng, label, size), label


def generate_towers(trial_count, rng, size=224):
    """Yield images of wooden towers, each with whether the tower falls."""
    return generate_trials(build_tower_model, render_tower, trial_count, rng, size)


def generate_chain_pairs(trial_count, rng, size=160):
    """Yield image pairs of the validation objects, rotated in depth, each with whether it is a mirror pair."""
    return generate_trials(build_chain_model, render_chain_pair, trial_count, rng, size)
