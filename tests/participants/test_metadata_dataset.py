"""Session demographics reach the analysis as values, unless they identify a participant."""

import re
import zipfile

import pandas as pd
import pytest

import cubeturn
from cubeturn import UserError
from cubeturn.participants.metadata.column_types import parse_metadata_column

DEMOGRAPHICS = {
    "iq": ["85", "99", "112", "130"],
    "name": ["Marguerite", "Okonkwo", "Marguerite", "Okonkwo"],
    "reach": ["zq@example.org", "", "", ""],
    "born": ["1990-03-12", "1990-03-12", "1991-04-13", "1991-04-13"],
    "phone": ["07700900123", "07700900123", "07700900456", "07700900456"],
}
IDENTIFYING_PATTERN = re.compile(rb"Marguerite|Okonkwo|example\.org|199\d-0\d-1\d|7700900\d{3}")


def find_identifying_files(directory):
    """Return the files under `directory` that match `IDENTIFYING_PATTERN`. Workbooks are decompressed."""
    contents = {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    assert len(contents) > 3
    for path in directory.rglob("*.xlsx"):
        with zipfile.ZipFile(path) as archive:
            contents[path] = b"".join(map(archive.read, archive.namelist()))
    return [path for path, content in contents.items() if IDENTIFYING_PATTERN.search(content)]


@pytest.fixture
def study(tmp_path, store_session):
    """Return a study of four sessions with `DEMOGRAPHICS`, one of which has a corrected phone number."""
    study = tmp_path / "study"
    cubeturn.init(study, settings={"tasks": ["towers"], "session": {"demographics": list(DEMOGRAPHICS)}})
    for index, demographics in enumerate(pd.DataFrame(DEMOGRAPHICS).to_dict("records")):
        labels = {"participant": f"00{index}", "observer": "human", "source": "people", "task": "towers"}
        trials = pd.DataFrame({**labels, "trial": range(1, 21), "pilot": False, "practice": False})
        trials["distractor"] = ["same", "different"] * 10
        trials["correct"] = trials["trial"] > index
        trials["rt"] = 0.6 + (trials["trial"] + index) ** 2 % 17 / 20
        store_session(study, trials.assign(outcome="answered"), demographics)
    cubeturn.correct(study, "000", {"phone": "07700900789"}, reason="Okonkwo has a new number")
    return study


@pytest.mark.slow
def test_identifying_session_demographics_reach_neither_the_report_nor_an_export(study, tmp_path):
    assert len(find_identifying_files(study / "participants")) == 4
    report = cubeturn.report(study)
    cubeturn.export(study, tmp_path / "bids", demographics=True)
    assert find_identifying_files(study / "report") == []
    assert find_identifying_files(tmp_path / "bids") == []
    assert sorted(report.trials["iq"].unique()) == [85, 99, 112, 130]
    assert sorted(pd.read_csv(tmp_path / "bids" / "participants.tsv", sep="\t")["reported_iq"]) == [85, 99, 112, 130]


@pytest.mark.parametrize("name", ["name", "reach", "born", "phone"])
def test_export_rejects_an_explicitly_included_identifying_demographic(study, tmp_path, name):
    with pytest.raises(UserError, match=f"{name} could identify participants"):
        cubeturn.export(study, tmp_path / "bids", include=name)
    assert not (tmp_path / "bids").exists()


@pytest.mark.parametrize("scores", [[85, 99, 130], [85, 87, 99], [99, 125, 130], [88, 98, 99], [77, 99, 104, 130]])
def test_iq_scores_that_equal_missing_value_codes_are_parsed_as_numbers(scores):
    cells = pd.Series(scores).astype("str")
    assert parse_metadata_column("iq", cells, is_factor=False).tolist() == scores
