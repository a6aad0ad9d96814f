"""Sessions in a real PsychoPy window, with input through XTest."""

import json
import os
import signal
import time

import pytest

import cubeturn
from cubeturn.api.robot import run_robot
from cubeturn.api.study.loader import open_study
from cubeturn.participants.registry import Participant, register_participant
from tests.support.session_driver import (
    NO_PSYCHTOOLBOX,
    assert_durations,
    assert_image_displayed,
    assert_rts_within,
    compute_rt_bounds,
    convert_to_pixels,
)

MAX_VSYNC_ATTEMPTS = 6  # On an overloaded machine, the simulated vsync misses too many refreshes to be accepted.
STEP_CLOCK_ON_SIGNAL = """
import signal
from psychopy import logging
signal.signal(signal.SIGUSR1, lambda *_: setattr(logging.defaultClock, "_timeAtLastReset", 0))
"""


def test_rotation_displays_bank_images_and_stores_each_key_and_rt(make_study, start_session, virtual_display, columns):
    study = make_study(session={"demographics": ["age", "sex"]}, rotation={"practice_trials": 2, "break_every": 2})
    # Counterbalancing then swaps the keys of the next pilot.
    register_participant(study, Participant("first", "human", True, ["rotation", "rotation-action", "towers"], False))
    session = start_session(study, "rotation", "--pilot", "--demographic", "age=23", is_cold=True)
    keys = "qppqqp"
    screenshots = []
    rt_bounds = []
    for index, key in enumerate(keys):
        onset = session.wait_for_pair()
        screenshots.append(virtual_display.get_screenshot())
        time.sleep(0.05 * index)  # Varies the RT.
        rt_bounds.append(compute_rt_bounds(onset, session.send_response(key)))
    output = session.finish()
    rows = session.read_rows()
    bank, trials = session.read_plan()

    assert session.process.returncode == 0
    for screenshot, trial in zip(screenshots, trials, strict=True):
        assert_image_displayed(screenshot, -1, bank.get_image_path(trial["left"]))
        assert_image_displayed(screenshot, 1, bank.get_image_path(trial["right"]))
    assert set(rows) <= set(columns)
    identities = rows[["participant", "observer", "source", "pilot"]].drop_duplicates()
    assert identities.values.tolist() == [["007", "human", "people", True]]
    for name in ("trial_id", "pair", "angle", "axis", "answer"):
        assert list(rows[name]) == [trial[name] for trial in trials]
    assert list(rows["practice"]) == [True, True, False, False, False, False]
    assert list(rows["block"]) == [1, 1, 1, 1, 2, 2]
    assert list(rows["response"]) == [{"p": "same", "q": "mirror"}[key] for key in keys]
    assert list(rows["correct"]) == list(rows["response"] == rows["pair"])
    assert_rts_within(rows["rt"], rt_bounds)

    sidecar = session.read_sidecar()
    assert (sidecar["ended"], sidecar["bank_hash"]) == ("complete", bank.hash)
    assert (sidecar["seed"], sidecar["planned_trials"]) == (1, 4)
    rig = sidecar["rig"]
    assert (rig["keyboard"], rig["vsync"], rig["pixels"]) == ("psychtoolbox", False, [800, 500])
    assert sidecar["versions"]["psychopy"]
    assert sidecar["protocol"]["break_every"] == 2
    participant = open_study(study).scan_store().participants[0]
    assert participant.demographics == {"age": "23", "sex": ""}
    assert "press Y" in participant.consent["text"]
    assert f"{rows['correct'][2:].mean():.0%}" in output
    assert "4/4" in output
    assert "no vsync" in output


def test_towers_times_its_phases_and_ignores_a_key_held_from_the_sample(make_study, start_session, virtual_display):
    session = start_session(make_study(towers={"test_trials": 2}), "towers", "--pilot")
    screenshots = []
    for index in range(2):
        session.wait_for_stimulus()
        sample_screenshot = virtual_display.get_screenshot()
        virtual_display.send_key("q", down=True)  # Held into the choice, and long enough to auto-repeat.
        session.wait_for_pair()
        session.flush_input()
        screenshots.append((sample_screenshot, virtual_display.get_screenshot()))
        assert session.count_rows() == index
        session.send_response("p")
        virtual_display.send_key("q", down=False)
    session.finish()
    rows = session.read_rows()
    bank, trials = session.read_plan()

    for (sample_screenshot, choice_screenshot), trial in zip(screenshots, trials, strict=True):
        assert_image_displayed(sample_screenshot, 0, bank.get_image_path(trial["sample"]))
        assert_image_displayed(choice_screenshot, -1, bank.get_image_path(trial["left"]))
        assert_image_displayed(choice_screenshot, 1, bank.get_image_path(trial["right"]))
    assert list(rows["response"]) == ["right", "right"]
    assert list(rows["correct"]) == [trial["target_side"] == "right" for trial in trials]
    assert list(rows["distractor"]) == [trial["distractor"] for trial in trials]
    assert list(rows["early_presses"]) == [1, 1]
    assert_durations(rows, sample_duration=0.5, delay_duration=1)
    assert list(rows["onset"] - rows["delay_onset"]) == pytest.approx(list(rows["delay_duration"]), abs=1e-5)


def test_action_task_rotates_by_key_and_mouse_and_stores_displayed_frames(make_study, start_session, virtual_display):
    session = start_session(make_study(rotation_action={"test_trials": 2}), "rotation-action", "--pilot")
    screenshots = []

    def record_screen_and_respond():
        session.flush_input()
        screenshots.append(virtual_display.get_screenshot())
        session.send_response("q")

    session.wait_for_pair()
    press_time = virtual_display.send_key("i", down=True)
    time.sleep(0.5)
    hold_seconds = virtual_display.send_key("i", down=False) - press_time
    record_screen_and_respond()
    session.wait_for_pair()
    virtual_display.drag(600, -convert_to_pixels(12) / 2)
    record_screen_and_respond()
    session.finish()

    bank, trials = session.read_plan()
    rows = session.read_rows().to_dict("records")
    expected_angles = [180 * hold_seconds, -90]
    for row, trial, screenshot, expected_angle in zip(rows, trials, screenshots, expected_angles, strict=True):
        [angle] = json.loads(row["action_angles"])
        assert angle == pytest.approx(expected_angle, abs=15)
        assert (row["actions"], row["degrees_turned"]) == (1, abs(angle))
        trajectory = json.loads(row["trajectory"])
        assert (trajectory[0][0], trajectory[-1][1]) == (row["first_action_onset"], angle)
        assert (trial["azimuth_right"] + angle - trial["azimuth_left"] - row["final_disparity"]) % 360 == 0
        frame_names = bank.list_rotation_frames(trial["turntable"], trial["start_frame"])
        assert_image_displayed(screenshot, 1, bank.get_image_path(frame_names[round(angle / 15) % 24]))


def test_timeouts_fail_the_practice_and_skip_the_test(make_study, start_session):
    practice = {"practice_trials": 2, "pass_mark": 0.5, "practice_tries": 2, "deadline": 0.1}
    session = start_session(make_study(rotation=practice), "rotation", "--pilot")
    assert "failed practice" in session.finish()
    rows = session.read_rows()
    assert list(rows["block"]) == [1, 1, 2, 2]
    assert set(rows["outcome"]) == {"timeout"}
    assert list(rows["correct"]) == [False] * 4
    assert rows["rt"].isna().all()


def test_real_run_rejects_an_unfit_rig_and_stores_nothing(make_study, start_session):
    study = make_study(screen={"width_cm": 0})
    session = start_session(study, "towers", preamble=NO_PSYCHTOOLBOX, is_cold=True)
    output = session.finish()
    assert session.process.returncode == 2
    for phrase in ("no vsync", "libjack", "screen.width_cm", "--pilot"):
        assert phrase in output
    assert not (study / "participants").exists()


def test_real_run_starts_on_a_screen_with_vsync(make_study, start_session):
    study = make_study(rotation={"test_trials": 1})
    for _ in range(MAX_VSYNC_ATTEMPTS):
        session = start_session(study, "rotation", hz=30, is_cold=True)
        output = session.finish("space y q")
        if "no vsync" not in output:
            break
    assert session.process.returncode == 0, output
    sidecar = session.read_sidecar()
    assert (sidecar["pilot"], sidecar["rig"]["vsync"]) == (False, True)
    assert list(session.read_rows()["pilot"]) == [False]
    assert sidecar["rig"]["refresh_hz"] == pytest.approx(30, rel=0.02)


def test_pilot_without_psychtoolbox_uses_window_events_and_reports_it(make_study, start_session):
    study = make_study(rotation={"test_trials": 2})
    session = start_session(study, "rotation", "--pilot", preamble=NO_PSYCHTOOLBOX, is_cold=True)
    for key in "pq":
        session.wait_for_pair()
        session.send_response(key)
    assert "no timestamping keyboard" in session.finish()
    assert list(session.read_rows()["key"]) == ["p", "q"]
    assert session.read_sidecar()["rig"]["keyboard"] == "window events"


def test_system_clock_step_during_a_trial_does_not_change_its_rt(make_study, start_session):
    study = make_study(rotation={"test_trials": 1})
    session = start_session(study, "rotation", "--pilot", preamble=STEP_CLOCK_ON_SIGNAL)
    onset = session.wait_for_pair()
    session.process.send_signal(signal.SIGUSR1)
    session.flush_input()
    rt_bounds = compute_rt_bounds(onset, session.send_response("q"))
    assert_rts_within(session.read_rows()["rt"], [rt_bounds])


def test_run_offers_the_next_id_and_stores_nothing_without_consent(make_study, start_command):
    study = make_study()
    output = start_command("run", study, "--pilot", stdin_text="\n").finish("escape")
    assert "-pilot-001]" in output
    assert "Nothing was stored" in output
    assert not (study / "participants").exists()


def test_terminal_shows_no_group_or_verdict_after_a_session(make_study, start_session):
    study = make_study(design={"groups": ["control", "trained"]}, rotation={"test_trials": 1})
    controller, terminal = os.openpty()
    with os.fdopen(controller, "rb", buffering=0) as screen, os.fdopen(terminal, "wb", buffering=0) as device:
        options = {"stdout": device, "stderr": device, "environment": {"TERM": "xterm"}, "is_cold": True}
        session = start_session(study, "rotation", "--pilot", "--group", "trained", **options)
        session.wait_until(session.has_exited, "space y q")
        os.set_blocking(controller, False)
        _, clear_code, visible_text = screen.read().decode().partition("\x1b[2J")
    [record] = [record for record in cubeturn.status(study) if record.state == "complete"]
    assert clear_code
    assert "cubeturn status" in visible_text
    assert record.group == "trained"
    assert record.group not in visible_text
    assert record.verdict not in visible_text


@pytest.mark.slow
@pytest.mark.usefixtures("require_xvfb")
def test_robot_runs_each_task_on_a_private_display(make_study, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    study = make_study(towers={"delay": 0.1}, rotation={"pass_mark": 1, "practice_trials": 8})
    rows = run_robot(study, 2)
    assert rows.groupby("task").size().to_dict() == {"rotation": 2, "rotation-action": 2, "towers": 2}
    assert set(rows["observer"]) == set(rows["source"]) == {"robot"}
    assert set(rows["outcome"]) == {"answered"}
    assert cubeturn.next_participant(study).endswith("-001")
