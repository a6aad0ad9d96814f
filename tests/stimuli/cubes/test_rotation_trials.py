import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import binary_fill_holes, center_of_mass
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

from cubeturn.core.errors import UserError
from cubeturn.stimuli.cubes import shapes
from cubeturn.stimuli.cubes.shapes import TEST_PAIRS, is_held_out
from cubeturn.stimuli.cubes.trials import plan_action, plan_rotation
from cubeturn.stimuli.cubes.views import STYLES, View
from cubeturn.stimuli.rendering.poses import find_quadrant
from cubeturn.stimuli.rendering.render import compute_visibility, render
from cubeturn.stimuli.rotated.design import ActionDesign, RotationDesign


def make_rotation_plan(**settings):
    plan = plan_rotation(RotationDesign(**{"size": 96, **settings}), np.random.default_rng(0))
    return plan, pd.DataFrame(plan.trials)


@pytest.fixture(scope="module")
def rotation_bank():
    return make_rotation_plan()


@pytest.fixture(scope="module")
def action_bank():
    plan = plan_action(ActionDesign(size=96, frames=36), np.random.default_rng(0))
    return plan, pd.DataFrame(plan.trials)


def get_view(plan, name):
    labels = plan.labels[name]
    return View(labels["object"], labels["azimuth"], labels["field_of_view"], labels["roll"])


def render_unshifted(plan, name):
    return np.roll(plan.makers[name](), -plan.labels[name]["shift"], axis=1)


@pytest.mark.parametrize("fixture_name", ["rotation_bank", "action_bank"])
def test_responses_and_angles_follow_from_the_geometry(fixture_name, request):
    plan, trials = request.getfixturevalue(fixture_name)
    for trial in trials.itertuples():
        views = get_view(plan, trial.left), get_view(plan, trial.right)
        left, right = (view.blocks.centres @ view.camera.pose.T for view in views)
        transform = np.linalg.lstsq(left, right)[0].T
        assert np.linalg.det(transform) == pytest.approx(1 if trial.answer == "same" else -1)
        if trial.answer == "mirror":
            transform = np.diag([-1, 1, 1]) @ transform
        assert (np.trace(transform) - 1) / 2 == pytest.approx(np.cos(np.radians(trial.angle)), abs=1e-6)
        axis = (0, 0, 1) if trial.axis == "plane" else views[0].camera.pose[:, 1]
        assert np.allclose(transform @ axis, axis)
        assert min(compute_visibility(view.blocks, view.camera, 128).min() for view in views) > 0.2
        assert is_held_out(trial.object)
    assert plan.notes == []


@pytest.mark.parametrize("fixture_name", ["rotation_bank", "action_bank"])
def test_quadrant_distance_is_proportional_to_angle(fixture_name, request):
    plan, trials = request.getfixturevalue(fixture_name)
    for angle, cell in trials.query("axis == 'depth' and pair == 'same' and not practice").groupby("angle"):
        left, right = (
            [find_quadrant(get_view(plan, name).camera.pose) for name in cell[side]] for side in ("left", "right")
        )
        distances = [np.degrees(np.arccos((np.trace(a @ b.T) - 1) / 2)) for a, b in zip(left, right, strict=True)]
        assert np.mean(distances) == pytest.approx(angle, abs=16)


@pytest.mark.parametrize(("style", "background"), STYLES)
def test_images_match_their_labels(style, background):
    plan, trials = make_rotation_plan(style=style, ground=background, pool=16, practice_pool=0)
    for name in [*trials["left"], *trials["right"]]:
        view = get_view(plan, name)
        expected = render(view.blocks, view.camera, STYLES[style, background], 96)
        assert np.abs(render_unshifted(plan, name).astype(int) - expected).mean() < 0.1
        assert expected[0, 0] == plan.background[0] == {"light": 255, "dark": 0}[background]


def test_plane_rotation_equals_image_rotation(rotation_bank):
    plan, trials = rotation_bank
    for trial in trials.query("axis == 'plane' and pair == 'same' and angle == 180").itertuples():
        rotated = np.array(Image.fromarray(render_unshifted(plan, trial.left)).rotate(180), int)
        assert np.abs(rotated - plan.makers[trial.right]()).mean() < 0.1


def test_objects_are_crossed_with_conditions_and_held_out_of_practice(rotation_bank):
    _, trials = rotation_bank
    cells = trials[~trials["practice"]].groupby(["pair", "angle", "axis"])["mirror_pair"].agg(sorted)
    assert cells.tolist() == [sorted(TEST_PAIRS)] * 16
    assert not set(trials.loc[trials["practice"], "mirror_pair"]) & set(TEST_PAIRS)


@pytest.mark.slow
@pytest.mark.parametrize("position", ["centre of mass", "bounding box"])
def test_size_position_and_brightness_do_not_predict_response(rotation_bank, action_bank, position):
    def compute_features(image):
        silhouette = binary_fill_holes(image < 255)
        rows, columns = np.nonzero(silhouette)
        box = (rows.min() + rows.max()) / 2, (columns.min() + columns.max()) / 2
        centre = box if position == "bounding box" else center_of_mass(silhouette)
        return [silhouette.sum(), np.ptp(rows), np.ptp(columns), image.mean(), *centre]

    left, right = (
        np.array(
            [
                compute_features(plan.makers[name]())
                for plan, trials in (rotation_bank, action_bank)
                for name in trials[side]
            ]
        )
        for side in ("left", "right")
    )
    table = np.hstack([left, right, np.abs(left - right)])
    answers = pd.concat([rotation_bank[1]["answer"], action_bank[1]["answer"]])
    forest = RandomForestClassifier(40, min_samples_leaf=3, random_state=0)
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    accuracy = cross_val_score(forest, table, answers, cv=folds).mean()
    print(f"{position}: {accuracy:.1%} of {len(answers)}")
    assert accuracy < 0.5 + 2.6 * 0.5 / np.sqrt(len(answers))


def test_rotation_to_left_azimuth_gives_left_image_or_its_flip(action_bank):
    plan, trials = action_bank
    for trial in trials.itertuples():
        frames = plan.turntables[trial.turntable]
        assert frames[trial.start_frame] == trial.right
        steps = round((trial.azimuth_left - trial.azimuth_right) / 10)
        aligned = plan.makers[frames[(trial.start_frame + steps) % 36]]()
        assert np.array_equal(aligned if trial.pair == "same" else aligned[:, ::-1], render_unshifted(plan, trial.left))


@pytest.mark.slow
@pytest.mark.parametrize("cube_count", range(7, 12))
def test_every_object_of_every_length_fits_and_is_flagged(cube_count):
    pool = len(shapes.mirror_pairs(cube_count))
    plan, trials = make_rotation_plan(
        cubes=cube_count, held_out=False, angles=(45,), pool=pool, practice_pool=pool // 4
    )
    assert trials["mirror_pair"].nunique() == pool
    assert "may have trained on them" in plan.notes[0]
    for render_image in plan.makers.values():
        image = render_image()
        assert min(image[[0, -1]].min(), image[:, [0, -1]].min()) == 255


def test_view_that_hides_an_arm_is_rejected():
    assert View("UUURRFFDD", 20).is_decidable()
    assert not View("UUURRFFDD", 160).is_decidable()  # The far arm is occluded by a near one.
    assert not View("UUURRFFDD", 3).is_decidable()  # An arm is parallel to the line of sight.


@pytest.mark.parametrize(
    ("chain", "cause"),
    [("UUURR", "not a chain"), ("UUUXRFFDD", "not a chain"), ("UUURDDFFF", "touches"), ("UUURRRDDD", "mirror image")],
)
def test_invalid_object_is_rejected_by_name(chain, cause):
    with pytest.raises(UserError, match=f"{chain}.*{cause}"):
        make_rotation_plan(objects=(chain,))


@pytest.mark.slow
def test_occluded_object_is_skipped_or_rejected_if_requested(monkeypatch):
    all_angle_settings = {"size": 64, "angles": tuple(range(0, 181, 20)), "frames": 24, "practice_pool": 0}
    plan = plan_action(ActionDesign(**all_angle_settings, mirror_pairs=29), np.random.default_rng(0))
    assert 8 <= len(plan.turntables) // 2 < 29
    assert plan.notes == [
        f"Only {len(plan.turntables) // 2} mirror pairs show all their arms often enough at these angles."
    ]
    monkeypatch.setattr("cubeturn.stimuli.cubes.views.MIN_OFF_AXIS_DEGREES", 40)
    with pytest.raises(UserError, match="'BBBBBBBDLF' nearly always hides an arm"):
        make_rotation_plan(objects=("BBBBBBBDLF",), angles=(150,))


@pytest.mark.parametrize("planner", [(plan_rotation, RotationDesign, {}), (plan_action, ActionDesign, {"frames": 24})])
@pytest.mark.parametrize("settings", [{}, {"objects": ("UUURRFFDD", "UURRRFFDD")}, {"held_out": False}, {"cubes": 7}])
def test_practice_never_shows_a_test_object(planner, settings):
    plan, design, extra_settings = planner
    trials = pd.DataFrame(
        plan(design(size=64, pool=64, practice_pool=32, **settings, **extra_settings), np.random.default_rng(0)).trials
    )
    test, practice = (set(rows["mirror_pair"]) for _, rows in trials.groupby("practice"))
    assert practice and not practice & test
