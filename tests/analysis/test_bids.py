"""The BIDS export is valid and complete, and identifies no participant."""

import json
import os
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

import cubeturn
from cubeturn.core.errors import UserError


def add_identifying_labels(trials):
    runs = "jane_2026-03-01_" + (trials.index % 2).astype(str)
    return trials.assign(participant="jane" + trials["participant"], run=runs, onset=1.5, duration=trials["rt"])


def find_matching_files(directory, pattern):
    """Return the files under `directory` whose relative path or text matches `pattern`."""
    paths = list(filter(Path.is_file, directory.rglob("*")))
    assert paths
    return [path for path in paths if re.search(pattern, f"{path.relative_to(directory)} {path.read_text('utf-8')}")]


@pytest.fixture(scope="module")
def study(tmp_path_factory, rotation, towers, build_model_trials, store_table, store_session):
    """A study that the tests only read."""
    study = cubeturn.init(tmp_path_factory.mktemp("study")).parent
    action_trials = rotation(people=3, task="rotation-action").assign(actions=1, trajectory="[[0.5, 3]]", key='"\tq')
    action_trials.loc[0, ["practice", "rt"]] = [True, None]
    store_table(study, add_identifying_labels(action_trials))
    store_table(study, add_identifying_labels(towers(people=12)))
    store_table(study, build_model_trials(towers()))
    session_trials = add_identifying_labels(rotation(people=3)).query("participant == 'jane003'")
    store_session(study, session_trials, demographics={"age": "about 97", "left hand?": ""})
    return study


@pytest.mark.slow
def test_export_passes_the_bids_validator(study, tmp_path, require_resource):
    """The validator's launcher grants network access, so this runs its script without that permission."""
    require_resource(find_spec("bids_validator_deno"), "bids-validator-deno is not installed")
    from deno import find_deno_bin

    cubeturn.export(study, tmp_path / "bids", demographics=True)
    assert "about 97" in (tmp_path / "bids" / "participants.tsv").read_text()
    script = Path(find_spec("bids_validator_deno").origin).with_name("bids-validator.js")
    permissions = [
        "--no-remote",
        "--no-npm",
        "--deny-net",
        "--allow-read",
        "--allow-env",
        "--allow-sys",
        "--allow-run=git",
    ]
    environment = os.environ | {"DENO_NO_UPDATE_CHECK": "1", "DENO_DIR": str(tmp_path / "deno")}
    command = [find_deno_bin(), "run", *permissions, script, "--json", tmp_path / "bids"]
    process = subprocess.run(command, capture_output=True, env=environment, timeout=180)
    assert process.returncode == 0, process.stdout + process.stderr
    validation = json.loads(process.stdout)
    assert len(validation["summary"]["subjects"]) == 12
    assert [issue for issue in validation["issues"]["issues"] if issue["severity"] == "error"] == []
    assert not any(issue["code"].startswith("TSV") for issue in validation["issues"]["issues"])


def test_export_has_every_trial_and_column_description_but_no_id_or_date(study, tmp_path, towers):
    key = cubeturn.export(study, tmp_path / "bids").set_index("participant")["participant_id"]
    assert find_matching_files(tmp_path / "bids", "jane|2026-|about") == []
    tables = [pd.read_csv(path, sep="\t") for path in (tmp_path / "bids" / key["jane003"]).glob("beh/*towers*")]
    assert len(tables) == 2
    assert sorted(pd.concat(tables)["response_time"]) == sorted(towers(people=12).query("participant == '003'")["rt"])
    dictionary = json.loads((tmp_path / "bids" / "task-towers_beh.json").read_bytes())
    assert all(dictionary[name]["Description"] for name in tables[0])


def test_export_draws_new_pseudonyms_and_requires_an_external_key(study, tmp_path):
    first_key = cubeturn.export(study, tmp_path / "one", key=tmp_path / "key.csv")
    assert pd.read_csv(tmp_path / "key.csv").equals(first_key)
    assert not cubeturn.export(study, tmp_path / "two").equals(first_key)  # The chance of a match is 1 / 12!.
    with pytest.raises(UserError, match="not empty"):
        cubeturn.export(study, tmp_path / "one")
    with pytest.raises(UserError, match="outside the exported directory"):
        cubeturn.export(study, tmp_path / "three", key=tmp_path / "three" / "key.csv")


def test_export_redacts_imported_free_text(tmp_path, rotation):
    trials = rotation(people=4)[["participant", "trial_id", "angle", "pair", "correct", "rt"]]
    labels = "Marguerite" + trials["participant"] + "_2026-03-02_"
    dates = (trials.index % 2).map({0: "2026-03-02", 1: "2026-03-09"})
    imported = trials.assign(trial_id=labels + trials["trial_id"], session=dates, tester=labels)
    imported.to_csv(tmp_path / "lab.csv", index=False)
    cubeturn.import_data(tmp_path / "study", tmp_path / "lab.csv", factors=["tester"])
    cubeturn.export(tmp_path / "study", tmp_path / "bids")
    assert find_matching_files(tmp_path / "bids", "Marguerite|2026-?03") == []
    tables = [pd.read_csv(path, sep="\t") for path in (tmp_path / "bids").glob("sub-*/ses-[12]/beh/*.tsv")]
    assert len(tables) == 8
    assert pd.concat(tables)["trial_id"].nunique() == len(trials)
