"""The rig's presentation and response logic, on simulated time."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.experiments.rig.events import KeyEvent, SessionAborted
from cubeturn.experiments.rig.timing import Response
from tests.support.simulated_hardware import REFRESH_RATES, SimulatedHardware

RESPONSES_BY_KEY = {"q": "left", "p": "right"}
SYNCHRONISED_MODES = st.sampled_from(["vsync", "variable"])


def get_duration(rig, phase):
    return rig.timeline.offsets[phase] - rig.timeline.onsets[phase]


@given(REFRESH_RATES, st.sampled_from(["vsync", "variable", "none"]), st.floats(0.001, 3))
def test_duration_is_the_nearest_whole_number_of_frames(hz, sync, seconds):
    with SimulatedHardware(hz, sync).open_rig() as rig:
        rig.show("sample", ("tower",), seconds)
        rig.show("delay", (), 1)
    frame_count = get_duration(rig, "sample") * hz
    assert frame_count == pytest.approx(round(frame_count), abs=0.15)
    assert abs(round(frame_count) - max(1, seconds * hz)) <= 0.55
    assert rig.timeline.dropped_frames == 0


@given(REFRESH_RATES, SYNCHRONISED_MODES, st.floats(0.01, 0.4))
def test_stall_within_a_phase_does_not_lengthen_it(hz, sync, stall_delay):
    hardware = SimulatedHardware(hz, sync)
    with hardware.open_rig() as rig:
        rig.show("sample", ("tower",), 0.5)
        hardware.stalls = [(hardware.time + stall_delay, 0.05)]
        rig.show("delay", (), 1)
    assert not hardware.stalls
    assert get_duration(rig, "sample") == pytest.approx(rig.refresh.round_to_frames(0.5), abs=0.5 / hz)


def test_stall_across_an_onset_is_recorded_as_dropped_frames():
    hardware = SimulatedHardware(60)
    with hardware.open_rig() as rig:
        rig.show("sample", ("tower",), 0.5)
        hardware.stalls = [(hardware.time + 0.45, 0.075)]
        rig.show("delay", (), 1)
    assert get_duration(rig, "sample") == pytest.approx(32 / 60, abs=0.001)
    assert rig.timeline.dropped_frames == 2


def test_slow_loading_lengthens_the_interval_and_drops_no_frame():
    hardware = SimulatedHardware(60)
    with hardware.open_rig() as rig:
        hardware.sleep(0.777)
        rig.start_timeline("trial")
        rig.show("fixation", ("cross",), 0.5)
    assert rig.timeline.dropped_frames == 0


@pytest.mark.parametrize("sync", ["vsync", "variable", "none"])
@pytest.mark.parametrize(
    ("presses", "expected"),
    [
        ([("q", 0.4)], ("q", 0.4, 0)),
        ([("q", -0.3), ("q", -0.002), ("p", 0.002)], ("p", 0.002, 2)),
        ([("x", 0.1), ("p", 0.2), ("q", 0.2001)], ("p", 0.2, 0)),
        ([("q", 0.998)], ("q", 0.998, 0)),
        ([("q", 1.002)], (None, None, 0)),
        ([("q", 0.4), ("escape", 0.4)], ("q", 0.4, 0)),
    ],
)
def test_response_is_the_first_press_between_onset_and_deadline(sync, presses, expected):
    hardware = SimulatedHardware(60, sync)
    with hardware.open_rig() as rig:
        rig.show("fixation", ("cross",), 0.5)
        hardware.key_events = [KeyEvent(key, True, hardware.time + 0.5 + rt) for key, rt in presses]
        response = rig.wait_for_response(("pair",), RESPONSES_BY_KEY, deadline=1)
    assert (response.key, response.rt, response.early_presses) == pytest.approx(expected, abs=0.001)
    assert rig.timeline.dropped_frames == 0
    events, times = zip(*hardware.markers, strict=True)
    assert events == ("fixation", "stimulus", response.response or "timeout")
    assert times[2] - times[1] == pytest.approx(response.rt or 1, abs=0.001)


@given(REFRESH_RATES, SYNCHRONISED_MODES, st.floats(0.02, 0.5))
def test_exposure_is_whole_frames_and_accepts_a_later_response(hz, sync, exposure):
    hardware = SimulatedHardware(hz, sync)
    with hardware.open_rig() as rig:
        press_time = hardware.time + 1
        hardware.key_events = [KeyEvent("q", True, press_time)]
        response = rig.wait_for_response(("pair",), RESPONSES_BY_KEY, deadline=0, exposure=exposure)
    assert get_duration(rig, "stimulus") == pytest.approx(rig.refresh.round_to_frames(exposure), abs=0.2 / hz)
    assert response.rt == pytest.approx(press_time - rig.timeline.onsets["stimulus"])


def test_exposure_that_ends_one_frame_before_the_deadline_is_not_extended():
    hardware = SimulatedHardware(60)
    with hardware.open_rig() as rig:
        rig.show("fixation", ("cross",), 0.5)
        # The stall skips the polls between the time to draw the blank and the end of the response loop.
        hardware.stalls = [(hardware.time + 0.5 + 26 / 60, 1.6 / 60)]
        rig.wait_for_response(("pair",), RESPONSES_BY_KEY, deadline=30 / 60, exposure=29 / 60)
    assert get_duration(rig, "stimulus") == pytest.approx(29 / 60, abs=0.001)


def test_press_during_a_system_clock_step_has_no_rt():
    hardware = SimulatedHardware(60)
    with hardware.open_rig() as rig:
        hardware.key_events = [KeyEvent("q", True, hardware.time + 1, is_time_valid=False)]
        assert rig.wait_for_response(("pair",), RESPONSES_BY_KEY, deadline=0) == Response("q", "left", None)


def test_first_escape_requests_a_pause_and_second_aborts():
    hardware = SimulatedHardware(60)
    with hardware.open_rig() as rig:
        keys = ["escape", "q", "escape"]
        hardware.key_events = [KeyEvent(key, True, hardware.time + delay) for delay, key in enumerate(keys, 1)]
        assert rig.wait_for_response(("pair",), RESPONSES_BY_KEY, deadline=5).key == "q"
        assert rig.is_pause_requested
        with pytest.raises(SessionAborted):
            rig.wait_for_response(("pair",), RESPONSES_BY_KEY, deadline=5)
