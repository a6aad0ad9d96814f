"""However a session ends, it loses at most the current trial, and `--resume` continues in the same order."""

import signal
import time

import numpy as np

from cubeturn.api.study.loader import open_study
from cubeturn.experiments.session.trial_plans import plan_trials

RAISE_ON_SIGNAL = "import signal; signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)"


def send_responses(display, seconds):
    """Respond and advance pages as fast as possible for `seconds`. Return the number of stimulus onsets observed."""
    end_time = time.perf_counter() + seconds
    onset_count = 0
    was_lit = False
    while time.perf_counter() < end_time:
        is_lit = display.is_photodiode_lit()
        if is_lit and not was_lit:
            onset_count += 1
        was_lit = is_lit
        display.tap_key("q" if is_lit else "space")
        display.tap_key("y")
    return onset_count


def read_complete_lines(path):
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]


def test_fifty_kills_at_random_times_lose_no_completed_trial(make_study, start_session, virtual_display, read_rows):
    study = make_study(tasks=["rotation"], rotation={"practice_trials": 8, "test_trials": 2000, "fixation": 0})
    rng = np.random.default_rng(0)
    previous_lines = b""
    for index in range(50):
        flags = ["--resume"] if (study / "participants" / "007" / "participant.json").exists() else []
        session = start_session(study, "rotation", "--pilot", *flags)
        is_killed_at_startup = index % 5 == 0
        if not is_killed_at_startup:
            session.wait_for_pair()
        onset_count = send_responses(virtual_display, rng.uniform(0, 1.2 if is_killed_at_startup else 0.3))
        session.kill()
        assert session.process.returncode == -signal.SIGKILL
        lines = read_complete_lines(session.table_path)
        assert lines.startswith(previous_lines)
        new_row_count = max(1, lines.count(b"\n")) - max(1, previous_lines.count(b"\n"))
        assert new_row_count >= onset_count - 1
        previous_lines = lines

    rows = read_rows(study)
    loaded_study = open_study(study)
    [participant] = loaded_study.scan_store().participants
    [run] = loaded_study.list_bank_runs("rotation")
    plan = plan_trials(loaded_study.get_session_config(), loaded_study.open_bank("rotation"), participant, run, [])
    assert len(rows) > 10
    assert list(rows["trial"]) == list(range(1, len(rows) + 1))
    assert list(rows["trial_id"]) == [*plan.practice[0], *plan.test][: len(rows)]
    assert rows["onset"].is_monotonic_increasing


def test_run_resumes_after_escape_sigterm_full_disk_and_exception(make_study, start_session, virtual_display):
    import resource  # Windows lacks it, and skips this test.

    study = make_study(rotation={"test_trials": 6})

    def press_escape_twice(session):
        concurrent_session = start_session(study, "rotation", "--pilot", "--resume")
        assert "Another session of 007 is running" in concurrent_session.finish(tapping=None)
        virtual_display.tap_key("escape")
        virtual_display.tap_key("escape")

    def fill_disk(session):
        max_size = session.table_path.stat().st_size + 20
        resource.prlimit(session.process.pid, resource.RLIMIT_FSIZE, (max_size, max_size))
        virtual_display.tap_key("q")

    interruptions = [
        (press_escape_twice, 0, "--task rotation --pilot --resume"),
        (lambda session: session.process.terminate(), 0, "2/6"),
        (fill_disk, 2, "No space left"),
        (lambda session: session.process.send_signal(signal.SIGUSR1), 1, "ZeroDivisionError"),
    ]
    for row_count, (interrupt, exit_status, message) in enumerate(interruptions, 1):
        flags = ["--resume"] if row_count > 1 else []
        session = start_session(study, "rotation", "--pilot", *flags, preamble=RAISE_ON_SIGNAL)
        session.wait_for_pair()
        session.send_response("p")
        session.wait_for_pair()
        interrupt(session)
        assert message in session.finish(tapping=None)
        assert (session.process.returncode, len(session.read_rows())) == (exit_status, row_count)

    session = start_session(study, "rotation", "--pilot", "--resume")
    for _ in range(2):
        session.wait_for_pair()
        session.send_response("p")
    assert "complete" in session.finish()
    rows = session.read_rows()
    sidecar = session.read_sidecar()
    assert list(rows["trial_id"]) == sidecar["plan"]["test"]
    assert set(rows["key"]) == {"p"}
    assert [resumption["first_trial"] for resumption in sidecar["resumed"]] == [2, 3, 4, 5]
    assert [len(resumption["torn_line"]) for resumption in sidecar["resumed"]] == [0, 0, 20, 0]
