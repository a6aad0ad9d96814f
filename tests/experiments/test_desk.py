"""The desk, driven by clicks and keys from another process. A timer in the desk's process writes its state as JSON."""

import json
import os
import shutil
import signal
import subprocess

import pytest

import cubeturn
from cubeturn.api.study.loader import open_study
from cubeturn.cli.desk.worker import BUTTON_LABELS
from cubeturn.participants.ids import get_computer_code
from tests.support.paths import ROOT
from tests.support.session_driver import ASSUME_VSYNC
from tests.support.virtual_display import open_virtual_display

INSTRUMENTED_MAIN = """
import itertools, json, os
from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QApplication
from cubeturn.cli.main import main

snapshot_numbers = itertools.count()

def write_state():
    application.sendPostedEvents()  # Qt defers layout updates.
    [desk] = [widget for widget in application.topLevelWidgets() if hasattr(widget, "cover")]
    dialog = application.activeModalWidget()
    widgets = {**desk.buttons, "id": desk.id_input}
    widgets |= {field.name: widget for field, widget in desk.form.inputs.items()}
    if dialog:
        widgets |= {button.text().replace("&", ""): button for button in dialog.buttons()}
    centres = {name: widget.mapToGlobal(widget.rect().center()) for name, widget in widgets.items()}
    table = desk.table
    columns = range(table.columnCount())
    state = {
        "snapshot_number": next(snapshot_numbers),
        "positions": {name: [point.x(), point.y()] for name, point in centres.items()},
        "enabled": [name for name, widget in widgets.items() if widget.isEnabled()],
        "visible": [name for name in ("table", "message", "id_input") if getattr(desk, name).isVisible()],
        "dialog": dialog and dialog.text(),
        "job_pid": desk.process.processId(),
        "id": desk.id_input.text(),
        "message": desk.message.toPlainText(),
        "rows": [" ".join(table.item(row, column).text() for column in columns) for row in range(table.rowCount())],
    }
    with open("state.tmp", "w") as file:
        json.dump(state, file)
    os.replace("state.tmp", "state.json")

application = QApplication(["cubeturn"])
timer = QTimer(timeout=write_state)
timer.start(30)
main()
"""
# Each session is a new process, so `sitecustomize` must bypass the vsync test, which a virtual display fails.
VSYNC_SITECUSTOMIZE = f"""
import sys
if "cubeturn.cli.desk.worker" in sys.orig_argv:
    exec({ASSUME_VSYNC!r})
"""
PARTICIPANT_KEYS = [
    *("space", "Return", "KP_Enter", "escape", "backspace", "Tab", "space", "left", "right", "Up", "Down"),
    *("Shift_L", "Control_L", "Alt_L", *"abcdefghijklmnopqrstuvwxyz0123456789"),
]
POLL_SECONDS = 0.02
SETTLE_SNAPSHOT_COUNT = 4


class DeskDriver:
    """Starts the desk and sends it input. `driver[name]` is a field of the desk's latest state."""

    def __init__(self, display, study, working_directory, environment=None):
        self.display = display
        self.state_path = working_directory / "state.json"
        self.process = display.start(
            "-c", INSTRUMENTED_MAIN, "desk", study, cwd=working_directory, environment=environment
        )
        self.wait_until(self.state_path.exists)
        self.wait_for_event_loop()

    def __getitem__(self, name):
        return json.loads(self.state_path.read_bytes())[name]

    def wait_until(self, condition, tapping=None):
        self.display.wait_until(condition, self.process, POLL_SECONDS, tapping)

    def wait_for_event_loop(self):
        """Wait for a few iterations of the desk's event loop, in which it handles the input sent so far."""
        self.display.connection.sync()
        target_number = self["snapshot_number"] + SETTLE_SNAPSHOT_COUNT
        self.wait_until(lambda: self["snapshot_number"] >= target_number)

    def wait_for_job(self, tapping=None):
        """Return the desk's message once the current job has ended."""
        self.wait_until(lambda: "report" in self["enabled"], tapping)
        return self["message"]

    def click(self, name):
        self.wait_until(lambda: name in self["enabled"])
        previous_message = self["message"]
        self.display.click(*self["positions"][name])
        if name in BUTTON_LABELS:  # Otherwise the previous job's message could be mistaken for this job's.
            self.wait_until(lambda: self["message"] != previous_message)
        self.wait_for_event_loop()

    def type_keys(self, *keys):
        for key in keys:
            self.display.tap_key(key)
        self.wait_for_event_loop()

    def hide_cover(self):
        self.display.click(*self["positions"]["id"])  # With no window manager, only a click gives keyboard focus.
        self.wait_for_event_loop()
        self.press_shortcut()
        self.wait_until(lambda: self["visible"])

    def press_shortcut(self):
        keys = ["Control_L", "Shift_L", "d"]
        for key in keys:
            self.display.send_key(key, True)
        for key in reversed(keys):
            self.display.send_key(key, False)
        self.wait_for_event_loop()

    def assert_stays_covered(self):
        """Click the position of each control, and press each key that a participant may try."""
        for position in self["positions"].values():
            self.display.click(*position)
        self.wait_for_event_loop()
        self.type_keys(*PARTICIPANT_KEYS)
        assert self["visible"] == []
        assert self["job_pid"] == 0


@pytest.fixture
def virtual_display(virtual_display, tmp_path):
    """A display that is large enough for the desk. The overridden fixture checks that Xvfb is installed."""
    with open_virtual_display(tmp_path / "large screen", (1280, 800)) as display:
        yield display


@pytest.fixture
def session_environment(tmp_path):
    """Environment variables that bypass the vsync test, and name a browser that writes its URL to opened-url.txt."""
    (tmp_path / "sitecustomize.py").write_text(VSYNC_SITECUSTOMIZE)
    browser_path = tmp_path / "browser"
    browser_path.write_text('#!/bin/sh\necho "$1" > opened-url.txt\n')
    browser_path.chmod(0o755)
    import_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": import_path, "BROWSER": str(browser_path)}


def test_desk_enrols_runs_resumes_and_reports_by_clicks(make_study, virtual_display, session_environment, tmp_path):
    session = {"demographics": ["age", "hand"], "ranges": {"age": [18, 99]}, "choices": {"hand": ["left", "right"]}}
    study = make_study(tasks=["rotation"], session=session, screen={"width_cm": 50})
    desk = DeskDriver(virtual_display, study, tmp_path, session_environment)
    computer_code = get_computer_code()
    assert desk["id"] == f"{computer_code}-001"
    assert "resume" not in desk["enabled"]
    initial_positions = desk["positions"]

    desk.click("age")
    desk.type_keys(*"230")
    desk.click("hand")
    desk.type_keys("r", "Return")
    desk.click("run")
    assert "18" in desk.wait_for_job()
    assert "230" in desk["message"]
    assert not (study / "participants").exists()
    assert desk["visible"]  # No window was opened, so the experimenter is still at the screen.

    desk.click("age")
    desk.type_keys("End", "backspace")
    desk.click("run")
    table_path = study / "participants" / f"{computer_code}-001" / "rotation_run1.csv"
    virtual_display.wait_until(table_path.exists, desk.process, tapping="space y q")
    assert desk["visible"] == []
    assert "stopped early" in desk.wait_for_job("escape")
    assert desk["id"] == f"{computer_code}-001"
    assert "run" not in desk["enabled"]
    desk.assert_stays_covered()
    desk.hide_cover()
    assert desk["positions"] == initial_positions

    desk.click("resume")
    assert "001 has finished" in desk.wait_for_job("space q")
    assert desk["id"] == f"{computer_code}-002"
    desk.assert_stays_covered()
    desk.hide_cover()
    [row] = desk["rows"]
    assert "001 rotation complete 4/4" in row
    assert open_study(study).scan_store().participants[0].demographics == {"age": "23", "hand": "right"}

    desk.click("pilot")
    assert "pilot-001 has finished" in desk.wait_for_job("space y q")
    assert set(cubeturn.responses(study).query("pilot")["participant"]) == {f"{computer_code}-pilot-001"}
    desk.hide_cover()
    desk.click("report")
    assert "index.html" in desk.wait_for_job()
    assert (tmp_path / "opened-url.txt").read_text().strip().endswith("report/index.html")


def test_desk_stays_covered_during_a_session_and_after_a_crash(make_study, virtual_display, tmp_path):
    desk = DeskDriver(virtual_display, make_study(), tmp_path)
    desk.click("pilot")
    job_pid = desk["job_pid"]
    assert job_pid > 0  # A pid of 0 would signal this process group.
    os.kill(job_pid, signal.SIGSTOP)
    try:
        desk.press_shortcut()
        assert desk["visible"] == []
    finally:
        os.kill(job_pid, signal.SIGKILL)
    assert "was aborted" in desk.wait_for_job()
    desk.assert_stays_covered()
    desk.hide_cover()
    assert desk["visible"] == ["table", "message", "id_input"]


def test_desk_offers_trust_until_it_is_accepted(virtual_display, tmp_path):
    task_path = ROOT / "examples" / "three_objects.py"
    cubeturn.init(tmp_path / "original", tasks=[task_path])
    study = shutil.copytree(tmp_path / "original", tmp_path / "received")
    marker = tmp_path / "executed"
    marker_code = f"open({str(marker)!r}, 'w').close()\n"
    (study / task_path.name).write_text(marker_code + task_path.read_text("utf-8"), "utf-8")

    def open_desk(name):
        (tmp_path / name).mkdir()
        return DeskDriver(virtual_display, study, tmp_path / name)

    desk = open_desk("declined")
    assert task_path.name in desk["dialog"]
    desk.click("No")
    desk.click("build")
    assert "cubeturn trust" in desk.wait_for_job()
    assert not marker.exists()
    desk.process.kill()

    desk = open_desk("accepted")
    desk.click("Yes")
    desk.wait_until(lambda: desk["id"])
    assert marker.exists()
    desk.process.kill()
    assert open_desk("trusted")["dialog"] is None


def test_desk_displays_errors_with_button_names_and_no_traceback(virtual_display, tmp_path):
    config_path = cubeturn.init(tmp_path / "study", settings={"tasks": ["towers"]})
    desk = DeskDriver(virtual_display, config_path.parent, tmp_path)
    desk.click("run")
    assert "“Build the stimuli”" in desk.wait_for_job()
    config_path.write_text(config_path.read_text("utf-8").replace("\ntest_trials", "\ntest_trails"), "utf-8")
    desk.click("check")
    assert "Did you mean test_trials?" in desk.wait_for_job()
    assert "Traceback" not in desk["message"]
    assert desk.process.poll() is None


def test_launcher_opens_the_desk_of_a_moved_study(make_study, virtual_display, tmp_path):
    study = make_study().rename(tmp_path / "Zoé's $HOME")
    (study / "cubeturn.py").write_text("raise SystemExit('imported from the working directory')")
    process = subprocess.Popen([study / "cubeturn-desk.sh"], env=virtual_display.environment, cwd=study)
    virtual_display.enter_context(process)
    virtual_display.callback(process.kill)
    virtual_display.wait_until(lambda: (virtual_display.get_screenshot() > 200).all(2).mean() > 0.3, process, 0.1)
    title_atom = virtual_display.connection.get_atom("_NET_WM_NAME")
    windows = virtual_display.connection.screen().root.query_tree().children
    titles = [window.get_full_property(title_atom, 0) for window in windows]
    assert "cubeturn: Zoé's $HOME".encode() in [title.value for title in titles if title]
