"""Responses by mouse or touch, with clicks through XTest."""

import pytest

import cubeturn
from cubeturn.participants.registry import Participant, register_participant
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.support.session_driver import NO_PSYCHTOOLBOX, assert_rts_within, compute_rt_bounds
from tests.support.small_study import QUICK_PROCEDURE, SMALL_BANK

LEFT_BUTTON = (280, 462)
RIGHT_BUTTON = (520, 462)
NEXT_BUTTON = (400, 462)  # It lies in the gap between the response buttons.
AGREE_BUTTON = (200, 462)  # This point is outside the next button.
BUTTON_GREY = 211
TASK_SETTINGS = {
    "rotation": {"respond_with": "mouse"},
    "rotation-action": {"respond_with": "mouse", "turn_with": "mouse"},
    "towers": {"respond_with": "touch", "sample": 0.05, "delay": 0},
    "stability": {"respond_with": "touch", "bank": SMALL_BANK},
    "parity": {"respond_with": "mouse", "bank": SMALL_BANK},
}


@pytest.mark.parametrize("task", BUNDLED_TASKS)
def test_pointer_task_accepts_only_presses_of_its_buttons(make_study, start_session, virtual_display, task):
    device = TASK_SETTINGS[task]["respond_with"]
    study = make_study(tasks=[task], **{task: {**QUICK_PROCEDURE, "test_trials": 3, **TASK_SETTINGS[task]}})
    cubeturn.build(study)
    register_participant(
        study, Participant("first", "human", True, [task], False)
    )  # The next pilot gets swapped buttons.
    session = start_session(study, task, "--pilot", preamble=NO_PSYCHTOOLBOX, is_cold=task == "rotation")
    session.wait_until((study / "participants" / "007").exists, AGREE_BUTTON)
    wait_for_trial = session.wait_for_pair if task == "towers" else session.wait_for_stimulus
    rt_bounds = []
    for index, button in enumerate([LEFT_BUTTON, RIGHT_BUTTON, LEFT_BUTTON]):
        onset = wait_for_trial(tapping=None if index else NEXT_BUTTON)
        button_row = [virtual_display.get_pixel(x, 450) for x in (200, 400, 600)]
        assert button_row == [BUTTON_GREY, virtual_display.get_pixel(799, 499), BUTTON_GREY]
        if index:
            is_pointer_centred = virtual_display.get_pointer_position()[0] == 400
            assert is_pointer_centred == (device == "mouse")
        virtual_display.tap_key("q")
        virtual_display.click(280, 250)
        session.flush_input()
        assert session.count_rows() == index
        rt_bounds.append(compute_rt_bounds(onset, session.send_response(button)))
    assert "timestamping" not in session.finish(NEXT_BUTTON)

    rows = session.read_rows()
    responses = BUNDLED_TASKS[task].answers
    left_response, right_response = responses if task == "towers" else reversed(responses)
    assert list(rows["response"]) == [left_response, right_response, left_response]
    assert list(rows["key"]) == ["button_1", "button_2", "button_1"]
    assert set(rows["device"]) == {device}
    assert "less exact" in session.read_sidecar()["rig"]["pointer"]
    assert_rts_within(rows["rt"], rt_bounds)
    if task == "stability":
        page = cubeturn.report(study, keep_all=True).path.read_text("utf-8")
        assert "by touch, on buttons on the screen. Such RTs are less exact" in page
        assert "key-down" not in page


def test_run_rejects_images_that_overlap_the_buttons(make_study, start_session):
    study = make_study(rotation={"respond_with": "touch", "size_deg": 13.3, "gap_deg": 0})
    assert "above the buttons" in start_session(study, "rotation", "--pilot").finish(tapping=None)
