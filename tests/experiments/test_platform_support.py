"""The macOS and Windows workarounds, against stubs. tests/windows runs the real Windows code under Wine."""

from types import SimpleNamespace

import pytest

from cubeturn.experiments.rig import platform_support

# psychtoolbox raises this where macOS denies Input Monitoring.
DENY_KEYBOARD = """
from psychopy.hardware import keyboard
def deny_access(*_, **__): raise Exception("PsychHID: failed to create the queue")
keyboard.{} = deny_access
"""


@pytest.mark.parametrize(("kernel", "has_link"), [("21.6.0", False), ("22.6.0", False), ("23.0.0", True)])
def test_display_link_is_disabled_before_macos_14(monkeypatch, kernel, has_link):
    monkeypatch.setattr(platform_support, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(platform_support.platform, "release", lambda: kernel)
    backend = SimpleNamespace(RefreshEventHandlerMacOS=object)
    platform_support.disable_unsupported_display_link(backend)
    assert bool(backend.RefreshEventHandlerMacOS) == has_link


@pytest.mark.parametrize(("system", "code", "name"), [("darwin", 57, "capslock"), ("win32", 161, "rshift")])
def test_keys_that_psychopy_calls_lshift_get_their_correct_names(monkeypatch, system, code, name):
    monkeypatch.setattr(platform_support, "sys", SimpleNamespace(platform=system))
    assert platform_support.get_key_name(code, "lshift") == name
    assert platform_support.get_key_name(160, "lshift") == "lshift"


@pytest.mark.parametrize("function_name", ["getKeyboards", "KeyboardDevice"])
def test_pilot_runs_and_reports_it_when_keyboard_access_is_denied(make_study, start_session, function_name):
    study = make_study(rotation={"test_trials": 1})
    session = start_session(study, "rotation", "--pilot", preamble=DENY_KEYBOARD.format(function_name))
    output = session.finish("space y q")
    assert "was refused" in output
    assert "Traceback" not in output
    assert len(session.read_rows()) == 1
