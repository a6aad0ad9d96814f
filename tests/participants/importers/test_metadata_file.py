"""A metadata file is joined by id, is rejected if ambiguous, and is exported only on request."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import cubeturn
from cubeturn import UserError

TRAINING_DIRECTORY = Path(__file__).parents[2] / "analysis" / "data" / "training"
METADATA = pd.read_csv(TRAINING_DIRECTORY / "people.csv", dtype=str)


@pytest.fixture(scope="module")
def imported_study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trials") / "study"
    cubeturn.import_data(directory, TRAINING_DIRECTORY / "trials.csv")
    return directory


@pytest.fixture
def study(imported_study, tmp_path):
    return shutil.copytree(imported_study, tmp_path / "study")


def import_metadata(study, table, **options):
    """Import `table` as participant metadata, and return the summary."""
    table.to_csv(study.parent / "people.csv", index=False)
    return cubeturn.import_data(study, people=study.parent / "people.csv", **options).describe()


def read_first_trials(study):
    return cubeturn.responses(study).groupby("participant").first()


def replace_cell(column, row, value):
    return METADATA.assign(**{column: METADATA[column].mask(METADATA.index == row, value)})


def test_import_normalises_metadata_ids_names_levels_and_numbers(study):
    unnormalised = pd.DataFrame(
        {
            "ID": METADATA["participant"].astype(int),
            "Name": "Person " + METADATA["participant"],
            "Condition": METADATA["group"].mask(METADATA.index % 5 == 1, METADATA["group"].str.upper() + " "),
            "Anxiety (STAI)": METADATA["anxiety"] + ",0",
        }
    )[::-1]
    with pytest.raises(UserError, match=r'columns={"participant": "ID"}'):
        import_metadata(study, unnormalised)
    assert "could identify participants: Name" in import_metadata(
        study, unnormalised, columns={"participant": "ID", "group": "Condition"}
    )
    first_trials = read_first_trials(study)
    assert first_trials["group"].tolist() == METADATA["group"].tolist()
    assert first_trials["anxiety_stai"].tolist() == METADATA["anxiety"].astype(float).tolist()
    assert b"Person" not in (study / "participants" / "_people" / "people.json").read_bytes()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (replace_cell("anxiety", 2, "21?"), "anxiety of 003 is '21\\?'"),
        (replace_cell("anxiety", 2, "-99"), "code for no answer"),
        (replace_cell("participant", 2, "1"), "several rows for 1"),
        (replace_cell("participant", 2, ""), "row 4, has no participant id"),
        (METADATA.assign(participant="S" + METADATA["participant"]), "None of the ids"),
    ],
)
def test_import_rejects_invalid_metadata_and_changes_no_file(study, read_files, table, message):
    before = read_files(study)
    with pytest.raises(UserError, match=message):
        import_metadata(study, table)
    assert read_files(study) == before


@pytest.mark.slow
def test_stored_value_changes_only_with_replace(study):
    assert "Check the group 'trianed' of 001" in import_metadata(study, replace_cell("group", 0, "trianed"))
    assert "“trianed” (001)" in " ".join(cubeturn.report(study).findings)
    with pytest.raises(UserError, match=r"'trained' in people.csv, and 'trianed' in the study"):
        import_metadata(study, METADATA)
    import_metadata(study, METADATA, replace=True)
    assert "Nothing new" in import_metadata(study, METADATA)
    assert "Not in people.csv: 024" in import_metadata(study, METADATA[["participant"]].assign(iq=range(100, 124))[:-1])
    assert read_first_trials(study).loc["001", ["group", "iq", "anxiety"]].tolist() == ["trained", 100, 26]


def test_import_rejects_trials_whose_group_contradicts_the_metadata(study, tmp_path):
    import_metadata(study, METADATA)
    later = pd.DataFrame({"angle": [0, 60], "rt": [1.1, 2.2]}).assign(participant="001", pair="same", correct=1)
    later.assign(session="follow-up", group="control").to_csv(tmp_path / "later.csv", index=False)
    with pytest.raises(UserError, match="group of 001 is 'control' in their trials, and 'trained'"):
        cubeturn.import_data(study, tmp_path / "later.csv")


@pytest.mark.slow
def test_numeric_column_is_a_covariate_unless_declared_as_a_factor(study):
    coded = METADATA.assign(site=[1, 2, 3] * 8)
    assert "If they stand for levels" in import_metadata(study, coded)
    tests = cubeturn.report(study, by="site").results.set_index("subset")["test"]
    assert set(tests["site"]) == {"robust r"}
    import_metadata(study, coded, factors=["site"])
    assert "group*site*session" in set(cubeturn.report(study).results["subset"])


@pytest.mark.slow
def test_withdrawn_participant_is_erased_from_metadata_and_not_reimported(study):
    import_metadata(study, pd.concat([METADATA, METADATA[:1].assign(participant="099")]))
    for name in ("7", "99"):
        cubeturn.withdraw(study, name, announce=print)
    import_metadata(study, METADATA)
    stored = (study / "participants" / "_people" / "people.json").read_text()
    assert '"007"' not in stored
    assert '"099"' not in stored
    assert '"008"' in stored


def test_conflicted_copy_of_the_metadata_blocks_report_and_withdrawal(study):
    import_metadata(study, METADATA)
    directory = study / "participants" / "_people"
    shutil.copy(directory / "people.json", directory / "people (conflicted copy).json")
    with pytest.raises(UserError, match="conflicted copy"):
        cubeturn.report(study)
    with pytest.raises(UserError, match="NOT complete"):
        cubeturn.withdraw(study, "007")


@pytest.mark.slow
def test_export_has_the_factors_and_only_the_requested_covariates(study, tmp_path):
    import_metadata(study, METADATA)
    for name, include, columns in [("plain", [], []), ("full", ["Anxiety", "sex"], ["anxiety", "reported_sex"])]:
        key = cubeturn.export(study, tmp_path / name, include=include).set_index("participant")["participant_id"]
        participants = pd.read_csv(tmp_path / name / "participants.tsv", sep="\t", index_col=0)
        assert list(participants) == ["group", *columns]
        assert participants.loc[key[METADATA["participant"]], "group"].tolist() == METADATA["group"].tolist()
        tables = list((tmp_path / name).glob("sub-*/ses-post/beh/*.tsv"))
        assert len(tables) == 23
        assert "anxiety" not in tables[0].read_text()


@pytest.mark.slow
def test_participant_level_column_in_the_trials_is_a_covariate(tmp_path):
    wide = pd.read_csv(TRAINING_DIRECTORY / "trials.csv", dtype=str).merge(METADATA)
    wide.assign(hand=wide["participant"].map({"005": "left"}).fillna("right")).to_csv(tmp_path / "t.csv", index=False)
    summary = cubeturn.import_data(tmp_path / "study", tmp_path / "t.csv", factors=["anxiety", "hand"]).describe()
    assert "anxiety is one number per participant" in summary
    assert "Check the hand 'left' of 005" in summary
    assert "'sex' splits" in summary
    report = cubeturn.report(tmp_path / "study", keep_all=True, by="anxiety")
    slope = report.results.query("measure == 'slope_ms_per_deg'").set_index("subset")
    assert slope.loc["anxiety,session=pre", "estimate"] == pytest.approx(0.3255169)
    assert slope.loc["group*session", "statistic"] == pytest.approx(12.1005225)  # From reference_design.R
