"""The whole pipeline on Windows, with each step also run while Excel has a file open. The installation has no torch."""

import codecs
import json
import shutil

import pandas as pd
import psutil
import pytest

import cubeturn
from cubeturn.tasks.registry import BUNDLED_TASKS

QUICK = {"practice_trials": 1, "test_trials": 4, "fixation": 0.05, "interval": 0, "feedback": 0.05, "deadline": 0}
SMALL = {"size": 128, "pool": 16, "practice_pool": 8}
SETTINGS = {
    "tasks": list(BUNDLED_TASKS),
    **{task: {**QUICK, "bank": SMALL} for task in BUNDLED_TASKS},
    "rotation": {**QUICK, "test_trials": 16, "same_key": "apostrophe", "bank": SMALL},
    "rotation-action": {**QUICK, "bank": {**SMALL, "mirror_pairs": 1, "frames": 24}},
    "parity": {**QUICK, "bank": {**SMALL, "characters": "GR", "pool": 24}},
}
FILE_IN_USE_HINT = "Close the program that has it open"


@pytest.fixture(scope="module")
def built_study(windows, tmp_path_factory):
    study = tmp_path_factory.mktemp("built")
    windows.finish(windows.start("-c", f"import cubeturn; cubeturn.init('.', settings={SETTINGS})", cwd=study))
    windows.run("build", cwd=study)
    return study


@pytest.fixture
def study(built_study, tmp_path):
    return shutil.copytree(built_study, tmp_path / "étude 1")


def read_bank_hashes(study):
    return {path.parent.name: json.loads(path.read_bytes())["hash"] for path in study.glob("banks/*/manifest.json")}


def test_build_matches_linux_hashes_and_changes_nothing_when_a_file_is_locked(windows, study, tmp_path, read_files):
    cubeturn.init(tmp_path / "linux", settings=SETTINGS)
    cubeturn.build(tmp_path / "linux")
    assert read_bank_hashes(study) == read_bank_hashes(tmp_path / "linux") and len(read_bank_hashes(study)) == len(
        BUNDLED_TASKS
    )

    file = study / "study.toml"
    file.write_text(file.read_text("utf-8").replace("\nseed = 1", "\nseed = 2"), "utf-8")
    before = read_files(study)
    towers_hash = read_bank_hashes(study)["towers"]
    with windows.lock_file(study / "trials" / "towers.csv"):
        output = windows.run("build", study, "--task", "towers", status=2)
    assert "towers.csv" in output and FILE_IN_USE_HINT in output and read_files(study) == before
    windows.run("build", study, "--task", "towers")
    assert read_bank_hashes(study)["towers"] != towers_hash


def test_every_task_records_keys_from_another_process(windows, study):
    output = windows.run("run", study, "--participant", "007", "--pilot", keys="space y p")
    rows = cubeturn.responses(study)
    assert rows.groupby("task").size().to_dict() == dict.fromkeys(BUNDLED_TASKS, 5) | {"rotation": 17}, output
    assert set(rows["key"]) == {"p"} and rows["rt"].between(0, 5).all()
    sidecar = json.loads((study / "participants" / "007" / "towers_run1.json").read_bytes())
    assert (sidecar["ended"], sidecar["rig"]["keyboard"]) == ("complete", "psychtoolbox")
    assert "Windows" in json.dumps(sidecar["versions"])


def test_killed_session_resumes_once_its_table_is_unlocked_despite_a_locked_sidecar(windows, study, read_files):
    table = study / "participants" / "007" / "rotation_run1.csv"
    keys = "space y apostrophe"
    session = ["run", study, "--participant", "007", "--task", "rotation", "--pilot"]

    def press_keys_until(trial_count, process):
        windows.wait_until(lambda: table.exists() and table.read_bytes().count(b"\n") > trial_count, process, keys)

    press_keys_until(3, process := windows.start_cubeturn(*session))
    process.kill()
    process.wait()
    before = read_files(study)
    first = table.read_bytes()
    with windows.lock_file(table):
        output = windows.run(*session, "--resume", status=2, keys=keys)
    assert table.name in output and FILE_IN_USE_HINT in output and read_files(study) == before

    press_keys_until(first.count(b"\n"), process := windows.start_cubeturn(*session, "--resume"))
    with windows.lock_file(table.with_suffix(".json")):
        windows.finish(process, keys=keys)
    rows = cubeturn.responses(study)
    assert table.read_bytes().startswith(first) and list(rows["trial"]) == list(range(1, 18))
    assert set(rows["key"]) == {"apostrophe"} and not rows["trial_id"].duplicated().any()
    assert [run.state for run in cubeturn.status(study) if run.task == "rotation"] == ["complete"]


def test_import_report_export_and_withdrawal_are_atomic_when_a_file_is_locked(windows, tmp_path, read_files):
    study = tmp_path / "étude 2"
    file = tmp_path / "données.csv"
    trials = pd.DataFrame(
        [
            (f"s{participant}", angle, pair, 1, 900 + 7 * angle + (participant * angle + 31 * repeat) % 97)
            for participant in range(6)
            for angle in (0, 60, 120, 180)
            for pair in ("same", "mirror")
            for repeat in range(3)
        ],
        columns=["participant", "angle", "pair", "correct", "rt"],
    )
    trials.to_csv(file, index=False)
    with windows.lock_file(file):
        windows.run("import", study, file, "--task", "rotation", "--rt-unit", "ms")
        windows.run("report", study)
    results = study / "report" / "results.csv"
    assert results.read_bytes().startswith(codecs.BOM_UTF8)
    on_windows = pd.read_csv(results)
    cubeturn.report(study)
    pd.testing.assert_frame_equal(on_windows, pd.read_csv(results))

    trials.assign(rt=trials["rt"] + 50).to_csv(file, index=False)
    [stored] = study.glob("participants/_imported/*.csv")
    before = read_files(study)
    for locked_path, command in [
        (stored, ["import", study, file, "--replace"]),
        (results, ["report", study, "--keep-all"]),
        (stored, ["withdraw", study, "--participant", "s1", "--yes"]),
    ]:
        assert read_files(study) == before
        with windows.lock_file(locked_path):
            assert FILE_IN_USE_HINT in windows.run(*command, status=2)
    windows.run("withdraw", study, "--participant", "s1", "--yes")
    with windows.lock_file(next(study.glob("participants/_imported/*.csv"))):
        windows.run("export", study, tmp_path / "bids")
    assert len(list((tmp_path / "bids").glob("sub-*/beh/*.tsv"))) == 5


def test_a_command_that_needs_torch_says_how_to_add_it(windows, study):
    output = windows.run("score", study, "--model", "rotation", status=2)
    assert "python bootstrap.py install" in output and "Traceback" not in output


def test_a_suggested_command_uses_double_quotes_for_cmd(windows, tmp_path):
    assert 'cubeturn build "my study"' in windows.run("init", "my study", cwd=tmp_path)


def test_the_launcher_opens_the_desk(windows, study, tmp_path):
    windows.start("/c", study / "cubeturn-desk.cmd", program="cmd")
    idle_process = windows.start("-c", "input()")  # The launcher exits at once, so it cannot be the process to watch.
    windows.wait_until(lambda: (windows.display.get_screenshot() > 200).all(2).mean() > 0.3, idle_process)
    [desk] = [process for process in psutil.process_iter(["cmdline"]) if tmp_path.name in str(process.info["cmdline"])]
    assert "desk" in desk.info["cmdline"]
    desk.kill()
