import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.experiments.rig.events import Drag, KeyEvent
from cubeturn.experiments.scripts.action import ActionProcedure
from cubeturn.experiments.scripts.rotation_input import RotationTracker, describe_rotations


def simulate_trial(timed_events, hz=60, rt=None, disparity=0, **settings):
    """Pass `timed_events` to a tracker once per frame for 3 s. Return the action columns and the last frame index."""
    procedure = ActionProcedure(**settings)
    tracker = RotationTracker(procedure.rotation_speeds, procedure.compute_drag_gain(image_width=0.5), frame_count=120)
    flip_times = []
    frame_indices = [0]
    for tick in range(3 * hz):
        events = [event for time, event in timed_events if (tick - 1) / hz < time <= tick / hz]
        if (frame_index := tracker.update(events, tick / hz)) is not None:
            flip_times.append(tick / hz)
            frame_indices.append(frame_index)
    return describe_rotations(flip_times, tracker.steps, disparity, rt), frame_indices[-1]


def make_key_hold(key, start_time, end_time):
    return [(start_time, KeyEvent(key, True, start_time)), (end_time, KeyEvent(key, False, end_time))]


@given(st.sampled_from([30, 60, 144]), st.floats(0.02, 2.5), st.sampled_from(["left", "right"]))
def test_key_rotation_is_proportional_to_hold_duration_at_any_refresh_rate(hz, seconds, key):
    columns, frame_index = simulate_trial(make_key_hold(key, 0.21, 0.21 + seconds), hz)
    speed = -180 if key == "left" else 180
    (angle,) = json.loads(columns["action_angles"])
    assert angle == pytest.approx(speed * seconds, abs=1.501)
    assert frame_index * 3 == angle % 360 == columns["final_disparity"] % 360
    assert -180 < columns["final_disparity"] <= 180


def test_each_hold_or_drag_that_moves_the_object_is_one_action():
    drag = [(2.0, Drag(0, is_start=True)), (2.1, Drag(0.3)), (2.2, Drag(-0.05)), (2.5, Drag(0, is_start=True))]
    key_holds = make_key_hold("right", 0.2, 0.7) + make_key_hold("right", 0.8, 0.802) + make_key_hold("left", 1, 1.25)
    columns, _ = simulate_trial(key_holds + drag, disparity=120)
    assert json.loads(columns["action_angles"]) == [90, -45, 90]
    assert (columns["actions"], columns["degrees_turned"], columns["final_disparity"]) == (3, 225, -105)
    assert columns["first_action_onset"] == pytest.approx(0.2, abs=0.02)


def test_rotation_displayed_after_the_response_is_excluded():
    columns, _ = simulate_trial(make_key_hold("right", 0.2, 2), rt=0.705)
    assert json.loads(columns["trajectory"])[-1] == [0.7, 90]
    assert columns["final_disparity"] == 90


@pytest.mark.parametrize(
    ("turn_with", "events"), [("mouse", make_key_hold("left", 0.1, 1)), ("keys", [(1, Drag(0.3))])]
)
def test_disabled_input_device_does_not_rotate(turn_with, events):
    columns, _ = simulate_trial(events, disparity=-180, turn_with=turn_with)
    assert (columns["actions"], columns["first_action_onset"], columns["final_disparity"]) == (0, None, 180)
