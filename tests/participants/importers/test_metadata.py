"""Participant metadata are stored as written, never identify a participant, and are not lost by a correction."""

import dataclasses
import json

import pandas as pd
import pytest

import cubeturn
from cubeturn import UserError
from cubeturn.participants.metadata.column_types import remove_identifying_demographics
from cubeturn.participants.metadata.identifiers import is_identifying
from cubeturn.participants.metadata.metadata_table import METADATA_PATH
from cubeturn.participants.registry import Participant

IDS = ["p1", "p2", "p3", "p4"]
IDENTIFYING = {
    "phone": ["5550101", "5550101", "5550177", "5550177"],
    "reach": ["+44 20 7946 0001", "none", "none", "none"],
    "landline": ["030/1234567", "030/1234567", "(555) 010-1234", "555.010.1234"],
    "login": ["ann@example.org", "ann@example.org", "bo@example.org", "bo@example.org"],
    "born": ["1990-03-12", "1990-03-12", "12.03.1991", "March 3, 1992"],
    "Date of Birth": ["32944", "32944", "33001", "33105"],
    "host": ["192.0.2.1", "192.0.2.1", "2001:db8::1", "2001:db8::1"],
    "Participant's name": ["Ann", "Ann", "Bo", "Bo"],
    "Prénom": ["Ann", "Ann", "Bo", "Bo"],
    "who": ["Ann Lee", "Bo Chen", "Cy O'Neil", "Di Ross"],
    "lives": ["12 High Street", "12 High Street", "Hauptstraße 5", "Hauptstraße 5"],
}


@pytest.fixture
def trials(inputs):
    return pd.read_csv(inputs / "plain.csv").query("participant in @IDS")


@pytest.fixture
def import_metadata(study, write):
    def import_columns(columns, ids=IDS, **options):
        path = write(pd.DataFrame({"participant": ids, **columns}), "people.csv")
        return cubeturn.import_data(study, people=path, **options)

    return import_columns


def read_column(study, name):
    return [row.get(name) for row in json.loads((study / METADATA_PATH).read_text())["people"].values()]


def read_all_files(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "values",
    [
        ["412.125", "388.375", "450", "401"],
        ["1.234", "2.345", "1.871", "2"],
        ["-1", "0", "3", "-4"],
        ["85", "86", "99", "98"],
        ["131", "132", "99", "133"],
        ["1200000", "950000", "2400000", "1800000"],
    ],
)
def test_numbers_are_stored_as_written(import_metadata, study, values):
    import_metadata({"score": values})
    assert read_column(study, "score") == values


@pytest.mark.parametrize(
    "values",
    [["85", "99", "110", "130"], ["99", "99", "85", "130"], ["120", "125", "130", "99"], ["70", "72", "75", "99"]],
)
def test_iq_of_99_is_not_a_missing_value_code(import_metadata, study, values):
    import_metadata({"iq": values})
    assert read_column(study, "iq") == values


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("score", ["1.234", "2.345", "1.871", "999"]),
        ("age", ["8", "23", "71", "-1"]),
        ("Age (years)", ["5", "23", "71", "999"]),
        ("iq", ["95", "130", "104", "-1"]),
        ("percent", ["0", "100", "55", "-99"]),
        ("rating", ["1", "5", "3", "88"]),
        ("rating", ["1", "7", "3", "-9"]),
    ],
)
def test_import_rejects_a_missing_value_code(import_metadata, study, name, values):
    with pytest.raises(UserError, match=f"of p4 is {values[-1]}, which looks like a code"):
        import_metadata({name: values})
    assert not study.exists()


@pytest.mark.parametrize(("name", "value"), [("score_change", "-1"), ("score_verified", "99")])
def test_import_accepts_a_code_in_a_signed_or_verified_column(import_metadata, study, name, value):
    import_metadata({name: ["4", "6", "5", value]})
    assert read_column(study, name)[-1] == value


def test_ambiguous_separator_is_resolved_by_other_columns_or_rejected(import_metadata, study):
    with pytest.raises(UserError, match="'45,000' in income could have a decimal mark or a thousands separator"):
        import_metadata({"income": ["45,000", "52,500", "38,250", "61,000"]})
    heights = ["1,7", "1,82", "1,65", "1,9"]
    with pytest.raises(UserError, match=r"'45\.000' in income"):
        import_metadata({"income": ["45.000", "52.500", "38.250", "61.000"], "height": heights})
    import_metadata({"speed": ["412,125", "388,375", "450", "401"], "height": heights})
    assert read_column(study, "speed") == ["412.125", "388.375", "450", "401"]


def test_commas_between_semicolons_are_decimal_marks(study, write):
    cubeturn.import_data(study, people=write("participant;span\np1;1,234\np2;2,345\np3;3\n"))
    assert read_column(study, "span") == ["1.234", "2.345", "3"]


def test_second_worksheet_of_participants_is_an_error(study, tmp_path):
    with pd.ExcelWriter(tmp_path / "people.xlsx") as writer:
        pd.DataFrame({"participant": IDS, "age": 20, "iq": 100}).to_excel(writer, sheet_name="scores", index=False)
        pd.DataFrame({"participant": ["p5"], "age": 30}).to_excel(writer, sheet_name="late", index=False)
    with pytest.raises(UserError, match="also lists participants on sheet 'late'"):
        cubeturn.import_data(study, people=tmp_path / "people.xlsx")


def test_participant_with_id_sd_is_not_a_summary_row(import_metadata, study, trials, write):
    cubeturn.import_data(study, write(trials.replace("p4", "SD")))
    imported = import_metadata({"age": [20, 21, 22, 23, 21.5]}, ids=[*IDS[:3], "SD", "Mean"])
    assert read_column(study, "age") == ["20", "21", "22", "23"]
    assert "Skipped the summary rows Mean" in imported.describe()


def test_replaced_values_are_stored_until_withdrawal(import_metadata, study):
    import_metadata({"score": ["31.25", "32.25", "33", "34"], "age": 20})
    import_metadata({"score": ["41", "", "33", "34"], "age": 20}, replace=True)
    assert read_column(study, "score") == ["41", None, "33", "34"]
    assert json.loads((study / METADATA_PATH).read_text())["replaced"] == {
        "p1": {"score": ["31.25"]},
        "p2": {"score": ["32.25"]},
    }
    cubeturn.withdraw(study, "p1")
    assert b"31.25" not in read_all_files(study)
    assert b"32.25" in read_all_files(study)


@pytest.mark.parametrize("as_factors", [False, True])
def test_identifying_metadata_are_never_stored(import_metadata, study, as_factors):
    factors = {f"column{index}": name for index, name in enumerate(IDENTIFYING)} if as_factors else {}
    imported = import_metadata({"age": [20, 21, 22, 23], **IDENTIFYING}, factors=factors)
    assert json.loads((study / METADATA_PATH).read_text())["people"]["p1"] == {"age": "20"}
    assert all(name in imported.describe() for name in IDENTIFYING)


@pytest.mark.parametrize("name", IDENTIFYING)
def test_import_rejects_an_identifying_factor(study, trials, write, name):
    trials[name] = trials["participant"].map(dict(zip(IDS, IDENTIFYING[name], strict=True)))
    with pytest.raises(UserError, match="could identify participants"):
        cubeturn.import_data(study, write(trials), factors={"kind": name})
    assert not study.exists()


def test_identifying_column_is_omitted_as_the_error_says_and_never_suggested(study, trials, write):
    path = write(trials.assign(email=trials["participant"].map(dict(zip(IDS, IDENTIFYING["login"], strict=True)))))
    with pytest.raises(UserError, match=r'columns={"group": "@none"}'):
        cubeturn.import_data(study, path, columns={"group": "email"})
    imported = cubeturn.import_data(study, path, factors=["email", "email=@none"])
    assert "email" not in imported.trials
    assert "example.org" not in imported.describe()
    assert b"example.org" not in read_all_files(study)


def test_import_rejects_an_identifying_item_column_and_accepts_item_names(study, trials, write):
    path = write(trials.assign(trial_id=trials["pair"] + trials["angle"].astype(str)))
    item_ids = [f"{pair}{angle}" for pair in ("same", "mirror") for angle in (0, 60, 120, 180)]
    items = write(
        pd.DataFrame({"trial_id": item_ids, "author": IDENTIFYING["login"] * 2, "name": ["cup", "key"] * 4}), "i.csv"
    )
    with pytest.raises(UserError, match="'author' could identify"):
        cubeturn.import_data(study, path, items=items, factors=["author"])
    assert set(cubeturn.import_data(study, path, items=items, factors=["name"]).trials["name"]) == {"cup", "key"}
    assert b"example.org" not in read_all_files(study)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("phone_use_hours", ["2", "3.5", "10"]),
        ("phone", ["Android", "iPhone", "Android"]),
        ("email", ["yes", "no", "yes"]),
        ("birth_year", ["1990", "1985", "2001"]),
        ("birth_order", ["1", "2", "1"]),
        ("group_name", ["Young Adults", "Older Adults", "Middle Aged"]),
        ("age_band", ["18-25", "26-35", "36-45"]),
        ("ratio", ["0.9512345678", "1.0123456789", "0.98"]),
        ("image", ["cube@2x.png", "tower@2x.png"]),
    ],
)
def test_measures_and_levels_are_not_identifying(name, values):
    assert not is_identifying(name, values)


def test_identifying_demographics_are_removed_from_registrations():
    fields = {field.name: None for field in dataclasses.fields(Participant)}
    demographics = {"age": "20", "E-mail": "ann@example.org"}
    participant = Participant(**fields | {"demographics": demographics, "corrections": []})
    assert remove_identifying_demographics([participant])[0].demographics == {"age": "20"}


@pytest.mark.slow
def test_identifying_columns_of_an_earlier_import_reach_no_output(study, trials, write, tmp_path, monkeypatch):
    addresses = ["ann@example.org", "ann@example.com"] * 2
    path = write(trials.assign(mate=trials["participant"].map(dict(zip(IDS, addresses, strict=True)))))
    metadata_path = write(pd.DataFrame({"participant": IDS, "kin": addresses}), "people.csv")
    with monkeypatch.context() as patch:  # Earlier releases stored such columns.
        patch.setattr("cubeturn.participants.metadata.column_types.is_identifying", lambda *_: False)
        cubeturn.import_data(study, path, people=metadata_path, factors=["mate", "kin"])
    assert b"ann@example" in read_all_files(study)
    cubeturn.report(study)
    cubeturn.export(study, tmp_path / "export", demographics=True)
    assert b"ann@example" not in read_all_files(study / "report") + read_all_files(tmp_path / "export")
