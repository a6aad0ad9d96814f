"""Stability, parity and sequential presentation, in a real window."""

import itertools

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image, ImageDraw

import cubeturn
from cubeturn import UserError
from cubeturn.participants.registry import Participant, register_participant
from tests.support.session_driver import assert_durations, assert_image_displayed, assert_rts_within, compute_rt_bounds
from tests.support.small_study import QUICK_PROCEDURE, SCREEN

BANK = {"size": 128, "pool": 12, "practice_pool": 2}
HAND_BANK = {"pictures": "hands", "conditions": "hands.csv", "answers": ["right", "left"]}


def build_study(study, preset, task, bank=None, **settings):
    section = {**QUICK_PROCEDURE, "size_deg": 12, **settings, "bank": BANK | (bank or {})}
    cubeturn.init(study, preset, {"screen": SCREEN, task: section})
    cubeturn.build(study)
    return study


def set_next_key_mapping(study, task, is_swapped):
    """Register a pilot with the opposite mapping, so that counterbalancing gives the next pilot `is_swapped`."""
    register_participant(study, Participant("first", "human", True, [task], not is_swapped))


def read_report(study):
    return cubeturn.report(study, keep_all=True).path.read_text("utf-8")


@pytest.fixture
def hand_study(tmp_path):
    """A study directory with drawings of hands and their conditions file, but no study file."""
    study = tmp_path / "study"
    (study / "hands").mkdir(parents=True)
    for view, colour in {"palm": "pink", "back": "brown"}.items():
        image = Image.new("RGB", (90, 90), "white")
        ImageDraw.Draw(image).polygon([(30, 85), (30, 5), (60, 5), (60, 55), (88, 35), (60, 85)], colour)
        image.save(study / "hands" / f"left_{view}.png")
        image.transpose(Image.FLIP_LEFT_RIGHT).save(study / "hands" / f"right_{view}.png")
    conditions = itertools.product(("left", "right"), ("palm", "back"), (90, 270))
    rows = [(f"{hand}_{view}.png", hand.title(), view, orientation) for hand, view, orientation in conditions]
    pd.DataFrame(rows, columns=["image", "Hand", "view", "ori"]).to_csv(study / "hands.csv", index=False)
    return study


def test_stability_accepts_a_response_during_or_after_the_exposure(start_session, virtual_display, tmp_path):
    study = build_study(tmp_path / "study", "stability", "stability", test_trials=3, exposure=1)
    set_next_key_mapping(study, "stability", is_swapped=False)
    session = start_session(study, "stability", "--pilot")
    screenshots = []
    rt_bounds = []
    for index, key in enumerate("qpq"):
        onset = session.wait_for_stimulus()
        screenshots.append(virtual_display.get_screenshot())
        if index:
            session.wait_for_blank()
            assert virtual_display.get_screenshot()[100:].std() == 0
        rt_bounds.append(compute_rt_bounds(onset, session.send_response(key)))
    session.finish()

    bank, trials = session.read_plan()
    for screenshot, trial in zip(screenshots, trials, strict=True):
        assert_image_displayed(screenshot, 0, bank.get_image_path(trial["image"]))
    rows = session.read_rows()
    assert list(rows["response"]) == ["stable", "unstable", "stable"]
    assert list(rows["correct"]) == list((rows["margin"] > 0) == (rows["response"] == "stable"))
    assert rows["duration"][0] < 0.95
    assert_durations(rows[1:], duration=1)
    assert (rows["rt"] > rows["duration"])[1:].all()
    assert_rts_within(rows["rt"], rt_bounds)
    page = read_report(study)
    assert "upright towers of 5 blocks." in page
    assert "was shown for at most 1 s" in page


def test_parity_preset_displays_single_letters_with_swapped_keys(start_session, virtual_display, tmp_path):
    study = build_study(tmp_path / "study", "parity", "parity", test_trials=3, practice_trials=1)
    set_next_key_mapping(study, "parity", is_swapped=True)
    session = start_session(study, "parity", "--pilot")
    session.wait_for_stimulus()
    bank, trials = session.read_plan()
    assert len(trials) == 4
    for trial in trials:
        if session.count_rows() == 1:  # The practice stimulus stays on the screen during its feedback.
            session.wait_for_blank()
        session.wait_for_stimulus()
        screenshot = virtual_display.get_screenshot()
        assert_image_displayed(screenshot, 0, bank.get_image_path(trial["image"]))
        assert screenshot[100:440, 580:].min() == 255
        session.send_response({"normal": "p", "mirror": "q"}[trial["answer"]])
    assert "100%" in session.finish()
    assert list(session.read_rows()["signed_angle"]) == [trial["signed_angle"] for trial in trials]


def test_custom_hands_keep_their_responses_signed_angles_and_factors(start_session, virtual_display, hand_study):
    study = build_study(hand_study, "parity", "parity", HAND_BANK, test_trials=8)
    set_next_key_mapping(study, "parity", is_swapped=True)  # It must not affect the responses left and right.
    session = start_session(study, "parity", "--pilot")
    session.wait_for_stimulus()
    _, trials = session.read_plan()
    for trial in trials:
        session.wait_for_stimulus()
        is_foreground = virtual_display.get_screenshot()[100:].min(axis=2) < 230
        is_thumb_down = np.nonzero(is_foreground)[0].mean() + 100 > 250
        assert is_thumb_down == ((trial["answer"] == "left") == (trial["signed_angle"] == 90))
        session.send_response({"left": "q", "right": "p"}[trial["answer"]])
    session.finish()

    report = cubeturn.report(study, keep_all=True, by="view")
    rows = report.trials
    assert rows["correct"].all()
    assert set(rows["response"]) == {"left", "right"}
    assert set(rows["angle"]) == {90}
    assert rows.groupby(["parity", "signed_angle", "view"]).size().tolist() == [1] * 8
    assert {"left_minus_right_ms", "direction_by_answer_ms"} <= set(report.results["measure"])
    assert "view=palm" in set(report.results["subset"])
    with pytest.raises(UserError, match="A model needs the image column upright"):
        cubeturn.score(study, "pixels")


def test_slide_is_upright_and_practice_on_test_items_has_no_feedback(start_session, virtual_display, hand_study):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # A viewer rotates the image by 90°.
    Image.new("RGB", (200, 50), "red").save(hand_study / "intro.png", exif=exif)
    settings = {"test_trials": 8, "practice_trials": 2, "feedback": 20, "instructions": ["intro.png"]}
    session = start_session(build_study(hand_study, "parity", "parity", HAND_BANK, **settings), "parity", "--pilot")

    def find_red_pixels():
        return np.argwhere((virtual_display.get_screenshot() == (255, 0, 0)).all(axis=2))

    session.wait_for_scene(lambda: len(find_red_pixels()) > 1000, "y")
    height, width = np.ptp(find_red_pixels(), axis=0)
    assert height / width == pytest.approx(4, rel=0.1)
    for _ in range(2):
        session.wait_for_stimulus("space")
        session.send_response("q")
    session.finish("escape")
    assert session.read_sidecar()["plan"]["feedback_withheld"]
    assert session.read_rows()["onset"].diff().max() < 20


def test_sequential_presentation_measures_rt_from_the_second_object(start_session, virtual_display, tmp_path):
    study = build_study(tmp_path / "study", "polygons", "rotation", test_trials=2, sample=0.7, delay=0.5, exposure=0.6)
    set_next_key_mapping(study, "rotation", is_swapped=False)
    session = start_session(study, "rotation", "--pilot")
    screenshots = []
    rt_bounds = []
    for _ in range(2):
        session.wait_for_stimulus()
        sample_screenshot = virtual_display.get_screenshot()
        virtual_display.tap_key("p")
        session.wait_for_blank()
        onset = session.wait_for_stimulus(tapping=None)
        screenshots.append((sample_screenshot, virtual_display.get_screenshot()))
        session.wait_for_blank()
        rt_bounds.append(compute_rt_bounds(onset, session.send_response("q")))
    session.finish()

    bank, trials = session.read_plan()
    for (sample_screenshot, probe_screenshot), trial in zip(screenshots, trials, strict=True):
        assert_image_displayed(sample_screenshot, 0, bank.get_image_path(trial["left"]))
        assert_image_displayed(probe_screenshot, 0, bank.get_image_path(trial["right"]))
    rows = session.read_rows()
    assert_durations(rows, sample_duration=0.7, delay_duration=0.5, duration=0.6)
    assert_rts_within(rows["rt"], rt_bounds)
    assert list(rows["early_presses"]) == [1, 1]
    assert set(rows["response"]) == {"same"}
    [instructions] = session.read_sidecar()["protocol"]["instructions"]
    assert instructions.startswith("You will see two objects, one after the other.")
    page = read_report(study)
    assert "polygons of 8 corners" in page
    assert "the first stimulus (0.7 s)" in page
    assert "Khazoum" not in page


@pytest.mark.slow
def test_sequential_presentation_rejects_single_images_of_both_objects(tmp_path, shared_data):
    bank = {"pictures": str(shared_data / "ganis-kievit" / "images")}
    with pytest.raises(UserError, match="sample needs an image for each object"):
        build_study(tmp_path, "1971", "rotation", bank, sample=1)
