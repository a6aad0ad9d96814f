import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.model.rotation import training_data
from cubeturn.model.rotation.modules.agent import ACTION_SPACES, MAX_ACTION_COUNT, RESPONSES, Action, Agent
from cubeturn.model.rotation.modules.code_decoder import END_TOKEN, LETTERS
from cubeturn.model.rotation.training_labels import compute_labels, compute_quadrant_ids
from cubeturn.stimuli.cubes.shapes import TEST_PAIRS, VALIDATION_PAIRS, compute_centres
from cubeturn.stimuli.rendering.poses import CUBE_ROTATIONS, compute_pose, find_quadrant

VIEWS = st.tuples(st.floats(0, 360), st.floats(-90, 90), st.floats(0, 360))
CUBE_SYMMETRIES = np.concatenate([CUBE_ROTATIONS, -CUBE_ROTATIONS])
GOAL_POSES = torch.tensor(compute_pose(0, 25)).float().expand(1, 2, 3, 3)


def compute_canonical_shape(chain):
    """Return a key of the cubes of `chain` that ignores orientation and handedness, without using its string."""
    cubes = CUBE_SYMMETRIES @ compute_centres(chain).T
    coordinates = (cubes - cubes.min(axis=2, keepdims=True)).round().astype(int)
    cube_ids = np.sort([400, 20, 1] @ coordinates, axis=1)
    return min(map(tuple, cube_ids.tolist()))


@pytest.mark.slow
def test_no_held_out_object_is_a_training_object_in_any_orientation_or_handedness(shared_data):
    published_chains = (shared_data / "khazoum2025" / "shapes-test.csv").read_text().upper().split()[1:]
    held_out = set(map(compute_canonical_shape, published_chains))
    assert held_out == set(map(compute_canonical_shape, TEST_PAIRS))
    assert len(held_out) == 29
    held_out |= set(map(compute_canonical_shape, VALIDATION_PAIRS))
    training_shapes = {
        compute_canonical_shape(chain)
        for bend_count in set(training_data.BEND_COUNTS)
        for chain in training_data.list_training_pairs(10, bend_count)
    }
    assert len(training_shapes) > 2000
    assert not training_shapes & held_out

    codes = training_data.sample_batch(100, np.random.default_rng(0))["codes"].flatten(0, 1).tolist()
    chains = {"".join(LETTERS[token] for token in code if token != END_TOKEN) for code in codes}
    assert {len(chain) + 1 for chain in chains} == {7, 8, 9, 10, 11}
    assert {compute_canonical_shape(chain) for chain in chains if len(chain) == 9} <= training_shapes


@given(VIEWS, VIEWS)
def test_quadrant_ids_agree_with_the_quadrants_of_codes(first_view, second_view):
    poses = np.array(
        [compute_pose(*first_view), compute_pose(*second_view), compute_pose(first_view[0] + 5, *first_view[1:])]
    )
    ids = compute_quadrant_ids(torch.tensor(poses)).tolist()
    for index in (1, 2):
        assert (ids[0] == ids[index]) == np.array_equal(find_quadrant(poses[0]), find_quadrant(poses[index]))


@pytest.mark.parametrize(
    ("view", "expected_degrees"),
    [((10, 25, 0), []), ((100, 25, 0), [-90]), ((190, 25, 0), [180]), ((10, 25, -90), [45, 45])],
)
@pytest.mark.parametrize("is_mirror", [False, True])
def test_labels_follow_the_shortest_rotation_and_then_respond(view, expected_degrees, is_mirror):
    agent = Agent(1, ACTION_SPACES["full"])
    history = torch.zeros(1, MAX_ACTION_COUNT, dtype=torch.long)
    poses = torch.tensor(compute_pose(*view)).float()[None]
    degrees = []
    while (label := compute_labels(agent, history, poses, GOAL_POSES, torch.tensor([is_mirror]))) >= len(RESPONSES):
        degrees.append(agent.actions[label - len(RESPONSES)].degrees)
        poses = agent.matrices[label] @ poses
        history = torch.cat((label[None], history[:, :-1]), dim=1)
    assert degrees == expected_degrees
    assert RESPONSES[label] == ("mirror" if is_mirror else "same")


@pytest.mark.parametrize("previous_actions", [[Action("depth", 90)], [Action("plane", 45)] * MAX_ACTION_COUNT])
def test_label_is_a_response_if_the_best_action_is_an_undo_or_exceeds_the_limit(previous_actions):
    agent = Agent(1, ACTION_SPACES["full"])
    history = torch.zeros(1, MAX_ACTION_COUNT, dtype=torch.long)
    for index, action in enumerate(previous_actions):
        history[0, index] = len(RESPONSES) + agent.actions.index(action)
    poses = torch.tensor(compute_pose(100, 25)).float()[None]  # The best action is -90° in depth.
    assert compute_labels(agent, history, poses, GOAL_POSES, torch.tensor([True])) == RESPONSES.index("mirror")
