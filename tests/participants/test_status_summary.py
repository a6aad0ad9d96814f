import pandas as pd
import pytest
from typer.testing import CliRunner

import cubeturn
from cubeturn.cli.main import app
from cubeturn.participants.status.summary import describe_totals


def make_trials(participant_id, **columns):
    """Return 2 practice trials and 20 test trials, all correct unless `columns` overrides that."""
    labels = {"participant": participant_id, "observer": "human", "task": "towers", "pilot": False}
    defaults = {"practice": [True] * 2 + [False] * 20, "correct": True, "rt": 1.0, "outcome": "answered"}
    return pd.DataFrame({**labels, **defaults, "dropped_frames": 0, **columns})


def invoke_status(study):
    return CliRunner().invoke(app, ["status", str(study)]).output


@pytest.fixture
def store_run(store_session):
    def store(study, participant_id, planned=20, deadline=5, **columns):
        store_session(study, make_trials(participant_id, **columns), trials=planned, protocol={"deadline": deadline})

    return store


@pytest.fixture
def study(tmp_path):
    cubeturn.init(tmp_path / "study", settings={"tasks": ["rotation", "towers"]})
    return tmp_path / "study"


@pytest.mark.parametrize(
    ("overrides", "expected_fields", "verdict"),
    [
        ({"correct": [False] * 4 + [True] * 18}, {"accuracy": 0.9, "trials": 20, "state": "complete"}, "good"),
        ({"planned": 40}, {"state": "unfinished"}, "good"),
        ({"planned": 41}, {"state": "unfinished"}, "under 50% complete"),
        ({"correct": [True, False] * 11}, {"accuracy": 0.5}, "accuracy below 60%"),
        ({"correct": False}, {"accuracy": 0}, "accuracy below 60%; keys reversed?"),
        ({"rt": [0.1] * 5 + [1] * 17}, {"too_fast": 3, "median_rt": 1}, "answers too fast"),
        ({"outcome": ["timeout"] * 5 + ["answered"] * 17}, {"timeouts": 3}, "many time-outs"),
        ({"dropped_frames": [4] * 5 + [0] * 17}, {"dropped_frames": 12}, "screen drops frames"),
        ({"practice": [True] * 22}, {"trials": 0, "state": "unfinished"}, "no test trials"),
    ],
)
def test_status_computes_statistics_and_verdict_from_test_trials(study, store_run, overrides, expected_fields, verdict):
    store_run(study, "007", **overrides)
    towers, rotation = pd.DataFrame(cubeturn.status(study)).to_dict("records")
    assert {name: towers[name] for name in expected_fields} == expected_fields
    assert towers["verdict"] == verdict
    assert (rotation["participant"], rotation["task"], rotation["state"]) == ("007", "rotation", "not begun")


def test_status_lists_imported_participants_with_verbatim_ids(study, store_run, store_table):
    assert "Nobody" in invoke_status(study)
    import_id = store_table(study, pd.concat([make_trials("[red]x"), make_trials("041")])).stem[-12:]
    store_run(study, "007")
    lines = [line.split()[:5] for line in invoke_status(study).splitlines()]
    assert ["007", "towers", "complete", "20/20", "100%"] in lines
    assert ["[red]x", "towers", "imported", import_id, "20"] in lines
    assert cubeturn.next_participant(study).endswith("-042")


def test_status_notes_runs_under_different_protocols(study, store_run):
    store_run(study, "A1")
    store_run(study, "A2")
    assert "Note" not in invoke_status(study)
    store_run(study, "B1", deadline=9)
    assert "2 different protocols or banks: 2 as A1; 1 as B1" in invoke_status(study)


def test_status_counts_groups_from_registrations_metadata_and_trials(store_run, store_table, tmp_path):
    study = cubeturn.init(tmp_path / "study", settings={"design": {"groups": ["control", "trained"]}}).parent
    store_run(study, "001")
    store_run(study, "002")
    cubeturn.correct(study, "001", group="control")
    store_table(study, pd.concat([make_trials("003", group="Control"), make_trials("004"), make_trials("005")]))
    (tmp_path / "people.csv").write_text("participant,group\n2,trained\n4,trained\n9,trained\n")
    cubeturn.import_data(study, people=tmp_path / "people.csv")
    assert "Groups: control 2, trained 2. Without a group: 1." in describe_totals(cubeturn.status(study))


def test_status_flags_an_import_with_under_half_of_the_median_trial_count(study, store_table):
    store_table(study, pd.concat([make_trials("001"), make_trials("002"), make_trials("003")[:11]]))
    assert [status.verdict for status in cubeturn.status(study)] == ["good", "good", "under 50% complete"]


def test_status_counts_different_task_code_as_different_protocols(study, store_session):
    for participant, code_hashes in {"A1": None, "A2": {"task.py": "1"}}.items():
        store_session(study, make_trials(participant), code_hashes=code_hashes)
    assert "Note" not in " ".join(describe_totals(cubeturn.status(study)))
    store_session(study, make_trials("A3"), code_hashes={"task.py": "2"})
    assert "2 as A1; 1 as A3" in " ".join(describe_totals(cubeturn.status(study)))
