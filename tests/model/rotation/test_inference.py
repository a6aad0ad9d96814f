import json

import numpy as np
import pytest
import torch
from PIL import Image

import cubeturn
from cubeturn.core.errors import UserError
from cubeturn.model.registry import load_observer
from cubeturn.model.reproduction.protocol_trials import generate_protocol_trials, render_pairs, score_protocol_trials
from cubeturn.model.rotation.preprocessing import ObjectNotFoundError, preprocess_image, split_pair
from cubeturn.model.rotation.trace import draw_trace
from cubeturn.model.rotation.training_data import sample_batch
from cubeturn.model.scoring.image_pairs import score_pairs
from cubeturn.stimuli.cubes.shapes import TEST_PAIRS, compute_centres
from cubeturn.stimuli.cubes.views import STYLES
from cubeturn.stimuli.rendering.blocks import Blocks
from cubeturn.stimuli.rendering.render import Camera, render

HUMAN_ACTION_COUNTS = [0.11, 0.97, 1.41, 1.71]  # At 0°, 60°, 120° and 180°.


def sample_trials(axis, trial_count):
    trials = generate_protocol_trials(TEST_PAIRS, axis, np.random.default_rng(1))
    return trials.sample(trial_count, random_state=0, ignore_index=True)


def test_protocol_has_the_published_size():
    trials = generate_protocol_trials(TEST_PAIRS, "depth", np.random.default_rng(0))
    assert len(trials) == 11_136
    assert trials["object"].nunique() == 348
    assert set((trials["azimuth_right"] - trials["azimuth_left"]).abs().round()) == {0, 60, 120, 180}


@pytest.mark.slow
@pytest.mark.parametrize("axis", ["depth", "plane"])
def test_held_out_objects_are_solved_by_rotating_through_their_angle(rotation_observer, axis):
    trials = sample_trials(axis, 144)
    trials = trials.join(score_protocol_trials(rotation_observer, trials))
    assert (trials["response"] == trials["pair"]).mean() >= 0.97
    mean_degrees = trials[trials["pair"] == "same"].groupby("angle")["degrees_turned"].mean()
    assert np.corrcoef(mean_degrees.index, mean_degrees)[0, 1] >= 0.98
    assert trials["action_axes"].map(json.loads).explode().mode()[0] == axis
    assert (trials["codes"].map(json.loads).map(len) == trials["actions"] + 1).all()


def test_paper_agent_rotates_only_in_depth():
    responses = score_protocol_trials(load_observer("rotation-paper"), sample_trials("plane", 16))
    assert set(responses["action_axes"].map(json.loads).explode().dropna()) == {"depth"}


@pytest.mark.slow
def test_constrained_agent_matches_human_actions_and_accuracy():
    observer = load_observer("rotation-human")
    trials = sample_trials("depth", 1200)
    trials = trials.join(score_protocol_trials(observer, trials))
    trials["correct"] = trials["response"] == trials["pair"]
    same_trials = trials[trials["pair"] == "same"]
    action_counts = same_trials[same_trials["correct"]].groupby("angle")["actions"].mean()
    accuracy = same_trials.groupby("angle")["correct"].mean()
    assert np.sqrt(((action_counts - HUMAN_ACTION_COUNTS) ** 2).mean()) <= 0.2
    assert 0.93 < trials["correct"].mean() < 0.975
    assert accuracy[0] > accuracy[[60, 120]].mean() > accuracy[180]
    assert trials["action_angles"].map(json.loads).explode().dropna().abs().max() == 90
    repeated = score_protocol_trials(observer, trials[:60])  # In other batches, at other indices.
    assert (repeated["action_angles"] == trials["action_angles"][:60]).mean() > 0.95


def test_agent_that_never_responds_is_undecided_after_six_actions():
    observer = load_observer("rotation")
    observer.model.network.agents["full"].head[1].bias.data[2] = 1000
    responses = score_protocol_trials(observer, sample_trials("depth", 2))
    assert responses[["response", "confidence"]].isna().all(axis=None)
    assert responses["action_angles"].tolist() == [json.dumps([90] * 6)] * 2


@pytest.mark.slow
@torch.no_grad()
def test_rotated_volume_decodes_to_the_rotated_object(rotation_observer):
    solver = rotation_observer.model
    batch = {name: tensor.to(solver.device) for name, tensor in sample_batch(16, np.random.default_rng(0)).items()}

    def compute_error(volumes):
        return (solver.network.imagine(volumes) - batch["target_view"] / 255).square().mean()

    _, volumes = solver.network.encode(batch["images"].float())
    assert compute_error(solver.network.rotate(volumes, batch["rotation"])) < compute_error(volumes) / 4


@pytest.mark.slow
@pytest.mark.parametrize("style", STYLES)
def test_pairs_in_one_image_are_solved_at_any_style_elevation_and_position(rotation_observer, style):
    rng = np.random.default_rng(0)
    expected_responses = ["same", "mirror"] * 12
    pairs = []
    for expected in expected_responses:
        blocks = Blocks(compute_centres(TEST_PAIRS[rng.integers(29)]))
        elevation = rng.uniform(10, 35)
        canvas = Image.new("L", (700, 420), STYLES[style].background[0])
        for index, azimuth in enumerate(rng.choice(4, 2) * 90 + rng.uniform(15, 75, 2)):
            pixels = render(blocks, Camera(azimuth, elevation), STYLES[style], int(rng.integers(160, 340)))
            image = Image.fromarray(pixels[:, ::-1] if index == 1 and expected == "mirror" else pixels)
            canvas.paste(image, (350 * index, int(rng.integers(80))))
        pairs.append(split_pair(canvas))
    assert (score_pairs(rotation_observer, pairs)["response"] == expected_responses).mean() >= 0.9


def test_preprocessing_ignores_position_background_and_specks():
    [(image, _)] = render_pairs(sample_trials("depth", 1))
    canvas = Image.new("L", (900, 500), 255)
    canvas.paste(image, (700, 20))
    canvas.paste(0, (100, 300, 103, 303))
    inverted = image.point(lambda level: 255 - level)
    np.testing.assert_array_equal(preprocess_image(canvas), preprocess_image(image))
    np.testing.assert_allclose(preprocess_image(inverted), preprocess_image(image), atol=0.02)
    with pytest.raises(ObjectNotFoundError):
        split_pair(canvas)


@pytest.mark.slow
def test_trace_has_a_view_for_each_action(built_study, rotation_observer, tmp_path):
    trials = sample_trials("plane", 64).query("angle == 120 and pair == 'same'")[:1]
    [pair] = render_pairs(trials)
    paths = [tmp_path / "left.png", tmp_path / "right.png"]
    for image, path in zip(pair, paths, strict=True):
        image.save(path)
    action_count = score_protocol_trials(rotation_observer, trials)["actions"][0]
    assert action_count > 0
    assert sum(len(axes.images) for axes in draw_trace(rotation_observer, paths).axes) == 4 + action_count
    assert Image.open(cubeturn.trace(built_study, tmp_path / "trace.png", trial="t0001")).width > 500
    with pytest.raises(UserError, match='trial="t0001"'):
        cubeturn.trace(built_study, tmp_path / "trace.png", trial="1")
