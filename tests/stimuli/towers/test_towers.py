import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.stimuli.towers import geometry
from cubeturn.stimuli.towers.images import COLOURS, TEST_CHANGES, TowerRenderer, generate_labelled_towers

SIDE = 0.4  # metres, as in the paper's generator


def simulate_stability(all_centres, all_yaws=None):
    """Return whether each tower still stands after two simulated seconds."""
    block_count = all_centres.shape[1]
    body = f'<body><freejoint/><geom type="box" size="{SIDE / 2} {SIDE / 2} {SIDE / 2}"/></body>'
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><option timestep="0.002"/><default><geom solref="0.004 1" solimp="0.99 0.999 0.001"/></default>'
        f'<worldbody><geom type="plane" size="9 9 1"/>{body * block_count}</worldbody></mujoco>'
    )
    data = mujoco.MjData(model)
    is_stable = []
    for index, centres in enumerate(all_centres):
        mujoco.mj_resetData(model, data)
        start = centres[:, [0, 2, 1]] * (SIDE, -SIDE, SIDE)  # MuJoCo's z is up
        half_yaws = np.radians(np.zeros(block_count) if all_yaws is None else all_yaws[index]) / 2
        data.qpos = np.column_stack([start, np.cos(half_yaws), np.zeros((block_count, 2)), np.sin(half_yaws)]).ravel()
        for _ in range(10):
            mujoco.mj_step(model, data, nstep=100)
            if has_fallen := np.abs(data.qpos.reshape(block_count, 7)[:, :3] - start).max() > 0.1 * SIDE:
                break
        is_stable.append(not has_fallen)
    return np.array(is_stable)


@pytest.mark.slow
def test_mujoco_agrees_on_1000_towers():
    rng = np.random.default_rng(0)
    agreements = []
    for block_count in range(2, 7):
        centres = geometry.stack_blocks(geometry.draw_shifts(250, block_count, rng))
        centres = centres[np.abs(geometry.compute_margin(centres)) >= geometry.THIN_MARGIN][:200]
        agreements += list(simulate_stability(centres) == (geometry.compute_margin(centres) > 0))
    print(f"MuJoCo agrees on {sum(agreements)} of {len(agreements)}")
    assert len(agreements) == 1000
    assert np.mean(agreements) >= 0.995


@pytest.mark.slow
def test_mujoco_agrees_with_yaw_and_shifts_in_depth():
    rng = np.random.default_rng(0)
    centres = geometry.stack_blocks(*rng.normal(0, 0.25, (2, 120, 3)))
    yaws = rng.uniform(0, 90, (120, 4))
    margins = geometry.compute_margin(centres, yaws)
    is_unambiguous = np.abs(margins) > 0.02
    assert 0.2 < (margins > 0).mean() < 0.8
    assert (
        simulate_stability(centres[is_unambiguous], yaws[is_unambiguous]) == (margins[is_unambiguous] > 0)
    ).mean() >= 0.98


@pytest.mark.parametrize(
    ("shifts", "expected"),
    [
        ([0.0], 0.5),
        ([0.7], -0.2),
        ([0.3, 0.3], 0.05),
        ([1 / 8, 1 / 6, 1 / 4, 1 / 2], 0.0),  # The harmonic stack has no margin at any level.
        ([0.6, -0.4], 0.1),  # An overhang with a counterweight.
    ],
)
def test_margin_matches_analytic_values(shifts, expected):
    assert geometry.compute_margin(geometry.stack_blocks(np.array(shifts))) == pytest.approx(expected)


@given(st.lists(st.floats(-0.9, 0.9), min_size=1, max_size=5).map(np.array))
def test_margin_is_the_same_mirrored_or_in_depth(shifts):
    margin = geometry.compute_margin(geometry.stack_blocks(shifts))
    assert geometry.compute_margin(geometry.stack_blocks(-shifts)) == pytest.approx(margin)
    assert geometry.compute_margin(geometry.stack_blocks(0 * shifts, shifts)) == pytest.approx(margin)


@pytest.mark.parametrize("block_count", range(2, 7))
def test_about_half_of_towers_are_unstable(block_count):
    shifts = geometry.draw_shifts(20_000, block_count, np.random.default_rng(0))
    assert np.abs(shifts).max() <= geometry.JITTER[block_count][1]
    assert 0.45 < (geometry.compute_margin(geometry.stack_blocks(shifts)) < 0).mean() < 0.55


@pytest.mark.parametrize("change", ["none", "viewpoint"])
@pytest.mark.parametrize("block_count", range(2, 7))
def test_widest_tower_fits_the_image(block_count, change):
    for sign in (1, -1):
        image = TowerRenderer(128, block_count, change).render(
            geometry.stack_blocks(np.full(block_count - 1, sign * geometry.JITTER[block_count][1]))
        )
        border = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
        assert len(np.unique(border, axis=0)) == 1


def test_each_test_change_alters_its_property():
    towers_by_change = {
        change: list(generate_labelled_towers(6, 100, change, np.random.default_rng(0))) for change in TEST_CHANGES
    }
    unchanged, colour, _, viewpoint, scrambled, line = (towers_by_change[change][0].image for change in TEST_CHANGES)

    def list_tiles(image):
        return sorted(image[y : y + 10, x : x + 10].tobytes() for y in range(0, 100, 10) for x in range(0, 100, 10))

    for change, examples in towers_by_change.items():
        assert [tower.stable for tower in examples] == [True, False] * 3
        assert {len(tower.centres) for tower in examples} == ({3, 4, 6} if change == "size" else {5})
    assert np.ptp(unchanged, axis=2).max() > 100
    assert np.ptp(colour, axis=2).max() == np.ptp(line, axis=2).max() == 0
    assert (line == 255).mean() > 0.9 > (colour == 255).mean()
    assert (viewpoint != unchanged).any()
    assert (scrambled != unchanged).any()
    assert list_tiles(scrambled) == list_tiles(unchanged)


def test_colours_are_fixed_by_level():
    image = TowerRenderer(256, 6).render(geometry.stack_blocks(np.zeros(5))).astype(float)
    column = image[::-1, 135]
    similarity = (
        column / np.linalg.norm(column, axis=1, keepdims=True) @ (COLOURS / np.linalg.norm(COLOURS, axis=1)[:, None]).T
    )
    assert list(dict.fromkeys(similarity.argmax(axis=1)[similarity.max(axis=1) > 0.9999])) == list(range(6))
