"""A study of each released format opens without loss. `expected/` in each archive is the report of that release."""

import re

import numpy as np
import pandas as pd
import pytest

import cubeturn
from cubeturn.api.study.loader import open_study
from cubeturn.experiments.session.preparation import SessionRequest, prepare_session
from cubeturn.experiments.session.recording import open_journal
from tests.support.paths import ROOT
from tests.support.released_studies import extract_released_study

RESULT_KEY = ["task", "observer", "source", "subset", "measure"]
FORMAT_BY_VERSION = {"0.1.0": 1, "0.2.0": 2}


@pytest.fixture(params=FORMAT_BY_VERSION)
def version(request):
    return request.param


@pytest.fixture
def study(version, tmp_path):
    return extract_released_study(FORMAT_BY_VERSION[version], tmp_path)


def assert_trials_match(study):
    """Compare `trials.csv` with the release's, apart from pilots, an import's `run` and `min_completion`."""
    expected, actual = (pd.read_csv(study / name / "trials.csv", dtype=str) for name in ("expected", "report"))
    expected = expected[expected["pilot"] != "True"].reset_index(drop=True)
    unchanged_columns = expected.columns.drop(["run", "excluded"])
    pd.testing.assert_frame_equal(actual[unchanged_columns], expected[unchanged_columns])
    is_session_row = expected["run"].str.endswith("_run1", na=False)
    assert is_session_row.any()
    assert actual["run"][is_session_row].equals(expected["run"][is_session_row])
    has_new_exclusion = actual["excluded"].fillna("") != expected["excluded"].fillna("")
    assert set(actual["participant"][has_new_exclusion]) <= {"004"}


def find_changed_measures(study):
    """Return the measures of which any number differs from the release's, or of which a row is missing."""
    expected, actual = (pd.read_csv(study / name / "results.csv") for name in ("expected", "report"))
    assert list(actual)[: expected.shape[1]] == list(expected)
    expected = expected.set_index(RESULT_KEY).select_dtypes("number")
    actual = actual.set_index(RESULT_KEY)[expected.columns].reindex(expected.index)
    is_equal = np.isclose(actual, expected, equal_nan=True).all(axis=1)
    return set(expected.index[~is_equal].get_level_values("measure"))


@pytest.mark.slow
def test_report_differs_only_in_measures_that_the_changelog_lists(study, version, read_files):
    files_before = read_files(study)
    cubeturn.report(study)
    assert files_before.items() <= read_files(study).items()
    assert_trials_match(study)
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    later_releases = changelog[: changelog.index(f"\n## {version}\n")]
    changed_measures = {name.removesuffix("_sphericity") for name in find_changed_measures(study)}
    assert sorted(name for name in changed_measures if f"`{name}`" not in later_releases) == []


@pytest.mark.slow
def test_build_leaves_the_banks_unchanged(study, read_files):
    files_before = read_files(study)
    cubeturn.build(study)
    derived_file = re.compile("contact-sheet|/examples/")
    files_after = read_files(study)
    changed = {name for name in {*files_before, *files_after} if files_before.get(name) != files_after.get(name)}
    assert [name for name in changed if not derived_file.search(name)] == []


def test_new_participant_has_no_protocol_change(study):
    request = SessionRequest(cubeturn.next_participant(study), ask=lambda prompt: "female" if "sex" in prompt else "30")
    assert prepare_session(open_study(study).get_session_config(), request).notes == []


def test_unfinished_run_resumes_with_its_plan(study):
    """experiments/test_released.py resumes it in a real window."""
    statuses_before = cubeturn.status(study, "004")
    config = open_study(study).get_session_config()
    session = prepare_session(config, SessionRequest("004", resume=True))
    [run] = [run for run in session.runs if run.stored]
    open_journal(config, session.participant, run, {"rig": {}}).close()
    assert run.plan == run.stored.sidecar.plan
    assert cubeturn.status(study, "004") == statuses_before
