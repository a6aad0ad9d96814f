"""`cubeturn check`, in a real window."""

import re

import pytest

import cubeturn
from cubeturn.api.study.loader import open_study
from tests.support.session_driver import PIXELS_PER_CM

MAX_VSYNC_ATTEMPTS = 6  # On an overloaded machine, the simulated vsync misses too many refreshes to be accepted.


def parse_results(output):
    """Return each result line of `output`, by the name of its check."""
    lines = [line for line in output.splitlines() if line.startswith(("ok", "FAILED"))]
    return {line[8:].split("  ")[0]: line for line in lines}


def run_unattended_check(start_command, study, **options):
    return parse_results(start_command("check", study, "--unattended", **options).finish(tapping=None))


def test_check_requests_each_key_draws_a_true_ruler_and_reports_each_error(make_study, start_command, virtual_display):
    study = make_study(tasks=["towers", "rotation"], session={"texts": {"wrong": "\U00013000"}})
    bank = open_study(study).open_bank("rotation")
    bank.get_image_path(bank.trials["left"][0]).unlink()
    command = start_command("check", study)

    def is_window_open():
        return virtual_display.get_pixel(790, 10) > 200

    command.wait_for_scene(lambda: is_window_open() and virtual_display.get_screenshot()[200:300].min() < 128)
    for key in ("q", "p", "space", "y"):
        prompt = virtual_display.get_screenshot()
        virtual_display.tap_key(key)
        command.wait_for_scene(lambda prompt=prompt: (virtual_display.get_screenshot() != prompt).any())
    ruler_length = (virtual_display.get_screenshot()[250, :, 0] < 128).sum()
    assert ruler_length == pytest.approx(10 * PIXELS_PER_CM, abs=1.5)

    results = parse_results(command.finish("space"))
    assert command.process.returncode == 1
    failed_names = [name for name, line in results.items() if line.startswith("FAILED")]
    assert failed_names == ["bank rotation", "refresh", "layout"]
    assert {"bank towers", "keyboard", "key q", "key p", "key space", "ruler"} <= set(results)
    assert "charset=13000" in results["layout"]


def test_check_measures_the_refresh_rate_and_rejects_a_mismatch(make_study, start_command):
    study = make_study(screen={"refresh_hz": 144}, towers={"size_deg": 20})
    for _ in range(MAX_VSYNC_ATTEMPTS):
        results = run_unattended_check(start_command, study, hz=30, is_cold=True)
        if "no vsync" not in results["refresh"]:
            break
    assert float(re.search(r"refreshes at (\S+) Hz", results["refresh"])[1]) == pytest.approx(30, rel=0.02)
    assert "steadiness" in results
    assert "key q" not in results
    assert "Lower towers.size_deg" in results["layout"]


def test_check_rejects_a_word_that_needs_shaping(make_study, start_command):
    study = make_study(tasks=["towers"], session={"texts": {"practice": "पहले अभ्यास"}})
    assert "अभ्यास would be drawn wrongly" in run_unattended_check(start_command, study)["layout"]


def test_check_reports_a_missing_screen_or_display(make_study, start_command, monkeypatch):
    study = make_study(tasks=["towers"], screen={"number": 1})
    assert "no screen 1" in run_unattended_check(start_command, study)["rig"]
    monkeypatch.delenv("DISPLAY", raising=False)
    assert "DISPLAY" in cubeturn.check(study)[-1].detail
