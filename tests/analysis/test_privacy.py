"""No imported file name, identifying column or pilot run reaches a report or an export."""

import re
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import cubeturn
from cubeturn.analysis.redaction import PLAIN_CODE
from cubeturn.core.errors import UserError
from tests.support.released_studies import extract_released_study
from tests.support.reports import write_draft_report

TRIAL_COLUMNS = ["participant", "angle", "pair", "correct", "rt"]
PRIVATE_TEXT = rb"(?i)marguerite|okonkwo|2026-03-0"


def find_leaks(directory, pattern=PRIVATE_TEXT):
    """Return the files under `directory` whose path or bytes match `pattern`. Workbooks are decompressed."""
    contents = {}
    for path in filter(Path.is_file, directory.rglob("*")):
        name = path.relative_to(directory).as_posix()
        contents[name] = name.encode() + re.sub(rb"base64,[^\"]*", b"", path.read_bytes())
        if path.suffix == ".xlsx":
            with zipfile.ZipFile(path) as archive:
                contents[name] += b"".join(map(archive.read, archive.namelist()))
    assert len(contents) > 3
    return [name for name, content in contents.items() if re.search(pattern, content)]


def write_outputs(study, pattern=PRIVATE_TEXT, write_report=write_draft_report):
    """Write the report and an export of `study`, assert that neither matches `pattern`, and return the report."""
    report = write_report(study)
    included_columns = ["trial_id"] if report.trials["trial_id"].notna().any() else []
    cubeturn.export(study, study.parent / "bids", demographics=True, include=included_columns)
    assert find_leaks(study / "report", pattern) == find_leaks(study.parent / "bids", pattern) == []
    return report


@pytest.mark.slow
def test_outputs_omit_file_directory_and_worksheet_names(tmp_path, rotation):
    trials = rotation(people=4, repeats=1)[TRIAL_COLUMNS]
    directory = tmp_path / "Okonkwo lab"
    directory.mkdir()
    trials[trials["participant"] < "003"].to_csv(directory / "Marguerite_2026-03-01.csv", index=False)
    workbook = openpyxl.Workbook()
    workbook.active.title = "Marguerite"
    for row in [TRIAL_COLUMNS, *trials[trials["participant"] >= "003"].to_numpy().tolist()]:
        workbook.active.append(row)
    workbook.save(directory / "Okonkwo_2026-03-02.xlsx")
    study = tmp_path / "study"
    cubeturn.import_data(study, directory)
    (study / "participants" / "Marguerite_2026-03-01.csv").write_text("a,b\n1,2\n")
    report = write_outputs(study, write_report=cubeturn.report)
    inputs = pd.read_csv(study / "report" / "inputs.csv", dtype=str)
    assert [len(list(study.glob(pattern))) for pattern in inputs["file"]] == [1, 1]
    assert set(report.trials["run"]) == set(inputs["imported_from"])
    assert len(report.trials) == len(trials)


@pytest.mark.slow
def test_outputs_alias_ids_and_levels_that_came_from_file_names(tmp_path, rotation):
    stems = ["Marguerite_2026-03-01", "Okonkwo", "P03", "sub-04"]
    for stem, (_, rows) in zip(stems, rotation(people=4, repeats=1).groupby("participant"), strict=True):
        rows[TRIAL_COLUMNS[1:]].to_csv(tmp_path / f"{stem}.csv", index=False)
    study = tmp_path / "study"
    columns = dict.fromkeys(["participant", "run", "trial_id"], "@file")
    cubeturn.import_data(study, sorted(tmp_path.glob("*.csv")), columns=columns, factors={"tester": "@file"})
    (study / "study.toml").write_text('[exclusions]\nparticipants = ["Okonkwo"]\n')
    observers = write_outputs(study).observers.set_index("participant")
    aliases = sorted(set(observers.index) - {"P03", "sub-04"})
    assert len(observers) == 4
    assert [alias[:7] for alias in aliases] == ["import-"] * 2
    assert (observers.loc[aliases, "excluded"] == "participants").sum() == 1
    assert set(cubeturn.export(study, tmp_path / "second")["participant"]) == set(stems)


@pytest.mark.slow
def test_outputs_omit_the_file_name_in_wide_trial_ids(tmp_path):
    answers = ["stable", "unstable"] * 6
    responses = {f"P{index}": answers[index:] + ["stable"] * index for index in range(1, 6)}
    pd.DataFrame({"stability": answers, **responses}).to_csv(tmp_path / "Marguerite.csv", index=False)
    cubeturn.import_data(tmp_path / "study", tmp_path / "Marguerite.csv", task="stability", wide="P*")
    assert write_outputs(tmp_path / "study").trials["trial_id"].nunique() == len(answers)


@pytest.mark.slow
def test_outputs_omit_identifying_participant_columns(tmp_path, rotation):
    rotation(people=4, repeats=1)[TRIAL_COLUMNS].to_csv(tmp_path / "trials.csv", index=False)
    metadata = {
        "participant": ["001", "002", "003", "004"],
        "age": [20, 21, 25, 30],
        "phone": ["07700900123", "07700900123", "07700900456", "07700900789"],
        "email": ["okonkwo@example.org"] * 2 + ["marguerite@example.org"] * 2,
        "date_of_birth": ["2001-05-17", "2001-05-17", "1999-02-03", "1998-04-05"],
    }
    pd.DataFrame(metadata).to_csv(tmp_path / "people.csv", index=False)
    cubeturn.import_data(tmp_path / "study", tmp_path / "trials.csv", people=tmp_path / "people.csv")
    assert "age" in write_outputs(tmp_path / "study", rb"7700900|example\.org|2001-05-17").trials


@pytest.mark.slow
@pytest.mark.parametrize(("format_version", "pattern"), [(1, rb"coded-accuracy|\bclean\b|_clean_"), (2, rb"online")])
def test_outputs_of_released_studies_omit_file_names_and_pilots(tmp_path, format_version, pattern):
    study = extract_released_study(format_version, tmp_path)
    assert cubeturn.responses(study)["pilot"].any()
    assert not write_outputs(study, pattern).trials["pilot"].any()


@pytest.mark.parametrize(
    ("participant_id", "is_code"),
    [("001", True), ("P12", True), ("sub-07", True), ("jane", False), ("jane1", False), ("s20260301", False)],
)
def test_plain_code_excludes_names_and_dates(participant_id, is_code):
    assert bool(PLAIN_CODE.fullmatch(participant_id)) == is_code


@pytest.fixture
def store_pilot(store_study, towers, store_session):
    def store():
        rows = towers(1, people=1, effect=-900, repeats=3).assign(participant="tryout", pilot=True)
        store_session(store_study(), rows.assign(rt=rows["rt"].abs() + 0.4), pilot=True, trials=len(rows))
        return store_study()

    return store


@pytest.mark.slow
def test_pilot_changes_no_result_and_reaches_no_output(store_study, towers, store_pilot):
    trials = towers(people=4)
    trials.loc[0, "rt"] = 0.05
    expected = write_draft_report(store_study(trials)).results
    assert expected["subset"].str.contains("no exclusions").any()
    study = store_pilot()
    pd.testing.assert_frame_equal(write_outputs(study, rb"tryout").results, expected)
    assert len(list(study.parent.glob("bids/sub-*"))) == 4
    assert set(cubeturn.responses(study).query("participant == 'tryout'")["excluded"]) == {"pilots"}


@pytest.mark.slow
@pytest.mark.parametrize("keep_all", [True, False])
def test_report_includes_pilot_on_request_but_export_does_not(store_study, towers, store_pilot, keep_all):
    store_study(towers(people=3))
    study = store_pilot()
    if not keep_all:
        (study / "study.toml").write_text("[exclusions]\npilots = false\n")
    report = write_draft_report(study, keep_all=keep_all)
    assert "tryout" in set(report.trials.query("excluded == ''")["participant"])
    assert any("Pilot runs are included" in finding for finding in report.findings)
    assert len(cubeturn.export(study, study.parent / "bids")) == 3


def test_study_with_only_pilots_names_the_option(store_pilot):
    study = store_pilot()
    with pytest.raises(UserError, match=r"pilot runs.*keep_all=True"):
        cubeturn.report(study)
    with pytest.raises(UserError, match="only pilot runs"):
        cubeturn.export(study, study.parent / "bids")
