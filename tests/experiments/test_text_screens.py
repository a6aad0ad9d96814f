"""Consent, illustrated instructions, feedback, pauses and focus loss, in a real window."""

import time

import numpy as np
from Xlib import X

import cubeturn

HEADER = np.s_[10:80, 100:]
BODY = np.s_[100:400]
FOOTER = np.s_[450:]


def has_dark_pixels(pixels):
    return pixels.min() < 128


def has_content(display, region):
    """Return True if the window is open, and something is drawn in `region`."""
    return display.get_pixel(799, 499) == 255 and has_dark_pixels(display.get_screenshot()[region])


def wait_for_content(driver, region, tapping=None):
    """Wait until something is drawn in `region`, and return a screenshot."""
    driver.wait_for_scene(lambda: has_content(driver.display, region), tapping)
    return driver.display.get_screenshot()


def wait_for_pause_screen(driver):
    driver.wait_for_blank()
    wait_for_content(driver, FOOTER)


def press_page_key(driver, key):
    """Tap `key`, and return a screenshot of the page that it opens."""
    display = driver.display
    previous_page = display.get_screenshot()
    display.tap_key(key)
    driver.wait_for_scene(lambda: not np.array_equal(display.get_screenshot(), previous_page))
    return display.get_screenshot()


def set_focus(driver, window):
    window.set_input_focus(X.RevertToNone, X.CurrentTime)
    driver.flush_input()


def move_focus_to_session(driver):
    windows = driver.display.connection.screen().root.query_tree().children
    [session_window] = [window for window in windows if window.get_geometry().width == driver.display.size[0]]
    set_focus(driver, session_window)


def move_focus_to_other_window(driver):
    move_focus_to_session(driver)  # Without a window manager, it never had the focus, and so could not lose it.
    window = driver.display.connection.screen().root.create_window(799, 0, 1, 1, 0, X.CopyFromParent)
    window.map()
    set_focus(driver, window)


def test_consent_ignores_the_continue_key_and_keys_typed_in_another_window(make_study, start_session, virtual_display):
    study = make_study()
    session = start_session(study, "rotation", "--pilot")
    consent_page = wait_for_content(session, BODY)
    assert not has_dark_pixels(consent_page[FOOTER])
    virtual_display.tap_key("space")
    session.flush_input()
    assert np.array_equal(virtual_display.get_screenshot(), consent_page)

    move_focus_to_other_window(session)
    wait_for_content(session, FOOTER)
    for key in ("y", "escape", "escape"):
        virtual_display.tap_key(key)
        session.flush_input()
    assert has_content(virtual_display, FOOTER)
    assert not session.has_exited()

    move_focus_to_session(session)
    assert "Nothing was stored" in session.finish("n")
    assert not (study / "participants" / "007").exists()


def test_instructions_are_illustrated_and_can_be_paged_back(make_study, start_command):
    study = make_study(session={"counterbalance_order": False}, rotation={"practice_trials": 1})
    command = start_command("run", study, "--participant", "1", "--pilot")
    first_page = wait_for_content(command, HEADER, tapping="y")  # The header is "Part 1 of 3".
    pages = [first_page, press_page_key(command, "space"), press_page_key(command, "space")]
    assert len({page.tobytes() for page in pages}) == 3
    assert [has_dark_pixels(page[80:150]) for page in pages] == [False, True, True]
    assert np.array_equal(press_page_key(command, "backspace"), pages[1])
    assert np.array_equal(press_page_key(command, "backspace"), pages[0])


def test_practice_error_keeps_the_stimuli_under_the_correct_response(make_study, start_session, virtual_display):
    session = start_session(make_study(rotation={"practice_trials": 1, "feedback": 0.4}), "rotation", "--pilot")
    session.wait_for_pair()
    practice_screen = virtual_display.get_screenshot()
    assert has_dark_pixels(practice_screen[FOOTER])
    assert not has_dark_pixels(practice_screen[HEADER])

    _, trials = session.read_plan()
    keys = session.read_sidecar()["keys"]
    [incorrect_key] = [key for key, response in keys.items() if response != trials[0]["answer"]]
    press_time = virtual_display.tap_key(incorrect_key)
    feedback_screen = wait_for_content(session, HEADER)
    assert np.array_equal(feedback_screen[BODY], practice_screen[BODY])
    session.wait_until(lambda: not has_content(virtual_display, HEADER))
    assert time.perf_counter() - press_time > 4 * 0.4

    session.wait_for_pair()
    test_screen = virtual_display.get_screenshot()
    assert not has_dark_pixels(test_screen[FOOTER])
    assert not has_dark_pixels(test_screen[HEADER])
    # The images have no hairline between or above them.
    assert (test_screen[100:400, 397:403] == 255).all()
    assert (test_screen[78:84, 60:] == 255).all()


def test_single_escape_pauses_and_focus_loss_marks_the_repeated_trial(make_study, start_session, virtual_display):
    study = make_study(screen={"lag_ms": 12.5})
    session = start_session(study, "rotation", "--pilot")
    session.wait_for_pair()
    virtual_display.tap_key("escape")
    session.send_response("q")
    wait_for_pause_screen(session)

    session.wait_for_pair()
    move_focus_to_other_window(session)
    wait_for_pause_screen(session)
    virtual_display.tap_key("q")
    session.flush_input()
    assert not virtual_display.is_photodiode_lit()
    assert session.count_rows() == 1

    move_focus_to_session(session)
    for _ in range(3):
        session.wait_for_pair()
        session.send_response("p")
    session.finish()
    rows = cubeturn.responses(study)
    assert list(rows["key"]) == list("qppp")
    assert list(rows["shown_again"].fillna(False)) == [False, True, False, False]
    assert set(rows["display_lag"]) == {0.0125}
    assert session.read_sidecar()["rig"]["lag_ms"] == 12.5


def test_screen_saver_timer_is_reset_repeatedly_without_input(make_study, start_session, virtual_display):
    session = start_session(make_study(), "rotation", "--pilot")
    wait_for_content(session, BODY)
    idle_times_ms = [0]

    def is_timer_reset():
        idle_times_ms.append(virtual_display.connection.screen().root.screensaver_query_info().idle)
        return idle_times_ms[-1] < idle_times_ms[-2]

    for _ in range(2):
        virtual_display.wait_until(is_timer_reset, session.process, poll_interval=0.05, timeout=10)
