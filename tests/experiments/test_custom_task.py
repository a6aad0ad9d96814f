"""The example task, from a file outside the package, through a real window to the report."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

import cubeturn
from tests.support.paths import ROOT
from tests.support.small_study import QUICK_PROCEDURE, SCREEN

EXAMPLE = ROOT / "examples" / "three_objects.py"
TASK_NAME = "three-objects"
KEYS = {"left": "f", "middle": "g", "right": "h"}
ERROR_INDEX = 7  # The trial that gets an incorrect response.


def assert_sample_above_three_choices(screenshot):
    is_dark = screenshot.min(axis=2) < 100
    assert is_dark[60:240, 310:490].any()
    assert not is_dark[80:240, 100:290].any()
    for x in (176, 400, 624):
        assert is_dark[260:450, x - 90 : x + 90].any()


def run_trials(session, correct_responses, indices):
    session.wait_for_stimulus()
    assert_sample_above_three_choices(session.display.get_screenshot())
    plan = session.read_sidecar()["plan"]
    trial_ids = [*plan["practice"][0], *plan["test"]]
    for index in indices:
        session.wait_for_stimulus()
        response = correct_responses[trial_ids[index]]
        if index == ERROR_INDEX:
            response = "right" if response == "left" else "left"
        session.send_response(KEYS[response])


def make_external_table():
    """Return simulated trials of six participants, with an RT slope of 10 ms per degree."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"participant": np.repeat(list("abcdef"), 60), "angle": [0, 60, 120, 180] * 90})
    table["correct"] = rng.random(360) < 0.6
    table["rt"] = 1 + 0.01 * table["angle"] + rng.uniform(0, 0.4, 360)
    table["response"] = rng.choice(list(KEYS), 360)  # The export omits the pilot, so only these rows have responses.
    return table


def test_custom_task_builds_runs_resumes_imports_scores_reports_and_exports(start_session, serial_port, tmp_path):
    bank = {"size": 128, "pool": 24, "practice_pool": 3}
    settings = {
        "screen": SCREEN,
        "markers": {"serial_port": serial_port.name},
        TASK_NAME: {**QUICK_PROCEDURE, "practice_trials": 1, "test_trials": 12, "bank": bank},
    }
    study = cubeturn.init(tmp_path / "study", settings=settings, tasks=[shutil.copy(EXAMPLE, tmp_path)]).parent
    [built] = cubeturn.build(study)
    assert built.confounds == []
    assert built.balance[list(KEYS)].eq(2).all(axis=None)

    correct_responses = cubeturn.trial_list(study, TASK_NAME).set_index("trial_id")["answer"]
    session = start_session(study, TASK_NAME, "--pilot")
    run_trials(session, correct_responses, range(5))
    session.kill()
    session = start_session(study, TASK_NAME, "--pilot", "--resume")
    run_trials(session, correct_responses, range(5, 13))
    assert "complete" in session.finish()
    assert {1, 4, 21, 22, 23} <= set(os.read(serial_port.receiver, 1000))
    rows = session.read_rows()
    assert list(rows["correct"]) == [index != ERROR_INDEX for index in range(13)]
    assert rows[1:].groupby(["angle", "answer"]).size().tolist() == [1] * 12

    make_external_table().to_csv(tmp_path / "external.csv", index=False)
    cubeturn.import_data(study, tmp_path / "external.csv")
    cubeturn.score(study, "pixels")
    results = cubeturn.report(study).results.query("subset == 'all'").set_index(["observer", "measure"])
    assert results.loc[("human", "accuracy"), ["n", "null"]].tolist() == [6, 1 / 3]
    assert results.loc[("human", "rt_slope_over_angle"), "estimate"] == pytest.approx(10, abs=1)
    assert results.loc[("model", "accuracy"), "n"] == 24

    cubeturn.export(study, tmp_path / "bids")
    data_dictionary = json.loads((tmp_path / "bids" / "task-threeobjects_beh.json").read_bytes())
    assert list(data_dictionary["response"]["Levels"]) == list(KEYS)
    assert data_dictionary["angle"]["Units"] == "°"
