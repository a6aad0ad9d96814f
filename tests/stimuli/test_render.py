import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.stimuli.cubes import shapes
from cubeturn.stimuli.rendering.blocks import Blocks
from cubeturn.stimuli.rendering.poses import make_rotation
from cubeturn.stimuli.rendering.render import Camera, Style, compute_visibility, render
from cubeturn.stimuli.towers import geometry as towers

SIZE = 48
# The offset avoids frontal and diagonal views, where edges pass exactly through samples and coverage is ambiguous.
azimuths, elevations = (st.integers(*span).map(lambda degrees: degrees + 0.137) for span in ((0, 359), (-60, 60)))
cameras = st.builds(Camera, azimuths, elevations, azimuths)
objects = st.sampled_from(shapes.mirror_pairs()).map(lambda chain: Blocks(shapes.compute_centres(chain)))


@st.composite
def yawed_towers(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    return Blocks(towers.stack_blocks(*rng.normal(0, 0.4, (2, 4))) - (0, 2.5, 0), rng.uniform(0, 90, 5))


def trace_rays(blocks, camera, greys):
    """Render `blocks` independently, from the nearest cube along each of 4 × 4 rays per pixel."""
    steps = (np.arange(4 * SIZE) + 0.5 - 2 * SIZE) / camera.compute_focal_length(4 * SIZE)
    x, y = np.meshgrid(steps, -steps)
    rays = np.dstack([x, y, -np.ones_like(x)]) @ camera.pose
    eye = camera.distance * camera.pose[2]
    nearest = np.full(x.shape, np.inf)
    samples = np.zeros(x.shape)
    for cube, centre in enumerate(blocks.centres):
        rotation = make_rotation("y", 0 if blocks.yaws is None else blocks.yaws[cube])
        with np.errstate(all="ignore"):
            plane_distances = (np.array([-0.5, 0.5])[:, None, None, None] - (eye - centre) @ rotation) / (
                rays @ rotation
            )
        enter = plane_distances.min(axis=0).max(axis=2)
        leave = plane_distances.max(axis=0).min(axis=2)
        hit = (enter < leave) & (enter < nearest)
        nearest[hit] = enter[hit]
        samples[hit] = greys[cube]
    return samples.reshape(SIZE, 4, SIZE, 4).mean(axis=(1, 3))


@given(objects | yawed_towers(), cameras)
def test_images_agree_with_ray_tracing(blocks, camera):
    greys = np.linspace(60, 255, len(blocks.centres)).round()
    style = Style(background=(0,), faces=tuple((grey,) for grey in greys), line_width=0)
    errors = np.abs(render(blocks, camera, style, SIZE) - trace_rays(blocks, camera, greys))
    assert (errors > 0.51).sum() <= 2  # A ray may graze an edge.


def test_edges_are_anti_aliased():
    image = render(Blocks(shapes.compute_centres("UUURRFFDD")), Camera(30), Style(), 256)
    assert len(np.unique(image)) == 17


def test_rising_azimuth_moves_the_near_side_right():
    near = Blocks(np.array([[0.0, 0.0, 3.0]]))
    columns = np.nonzero(render(near, Camera(20), Style(), SIZE) < 255)[1]
    assert columns.min() > SIZE / 2


@pytest.mark.parametrize("field_of_view", [1, 10])
def test_scene_outside_image_is_clipped(field_of_view):
    blocks = Blocks(shapes.compute_centres("UUURRFFDD"))
    assert render(blocks, Camera(30, field_of_view=field_of_view), Style(), SIZE).shape == (SIZE, SIZE)
    offset_camera = Camera(field_of_view=field_of_view, target=(30.0, 0.0, 0.0))
    assert (render(blocks, offset_camera, Style(), SIZE) == 255).all()


def test_shadow_falls_away_from_the_light():
    style = Style(floor=(200,), floor_shadow=(77,), shadows=True, light=(-1.0, 1.0, 0.3), line_width=0)
    columns = np.nonzero(render(Blocks(np.zeros((1, 3))), Camera(elevation=50), style, 256) == 77)[1]
    assert len(columns) > 50
    assert (columns > 128).mean() > 0.9


def test_visibility_finds_a_hidden_cube():
    aligned_blocks = Blocks(np.array([[0.0, 0.0, 0.0], [0.0, 0.0, -1.0]]))
    front, back = compute_visibility(aligned_blocks, Camera(elevation=0), 256)
    assert front == pytest.approx(1.09, abs=0.03)  # Its front face is half a side closer than its centre.
    assert back == 0
