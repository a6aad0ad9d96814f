"""Tests specific to the format 1 study, which commit ff34db2 stored."""

import shutil
from pathlib import Path

import pytest

import cubeturn
from cubeturn.api.study.loader import open_study
from tests.support.paths import ROOT
from tests.support.released_studies import extract_released_study

INPUT_DIRECTORY = ROOT / "tests" / "participants" / "importers" / "inputs"


@pytest.fixture
def study(tmp_path):
    return extract_released_study(1, tmp_path)


@pytest.fixture
def imported_table_path(study):
    return next(study.glob("participants/_imported/rotation_clean*.csv"))


def test_status_lists_each_kind_of_participant_and_no_issue(study):
    states = {(status.participant, status.task): status.state for status in cubeturn.status(study)}
    assert states["001", "towers"] == "complete"
    assert states["003", ""] == "withdrawn"
    assert states["004", "rotation"] == "unfinished"
    assert states["B-A7", "rotation"] == "imported"
    assert {"problem", "not read"}.isdisjoint(states.values())
    assert cubeturn.next_participant(study).endswith("-005")


@pytest.mark.slow
def test_build_restores_a_deleted_image(study, read_files):
    files_before = read_files(study)
    image_name = "pictures/00003.png"
    for task in ("rotation", "rotation-action", "towers"):
        bank = open_study(study).open_bank(task)
        expected_pixels = bank.load_image(image_name).tobytes()
        bank.get_image_path(image_name).unlink()
        [result] = cubeturn.build(study, task)
        result.bank.verify_images()
        assert result.bank.hash == bank.hash
        assert result.bank.load_image(image_name).tobytes() == expected_pixels
    changed_names = {Path(name).name for name, _ in files_before.items() - read_files(study).items()}
    assert changed_names == {"00003.png", "manifest.json"}


@pytest.mark.slow
def test_export_and_score_cover_every_participant_and_model(study, tmp_path):
    assert len(cubeturn.export(study, tmp_path / "bids")) == 2 + 1 + 8
    cubeturn.score(study, "pixels", simulate=2, task="towers")
    assert sorted(path.name for path in (study / "models").iterdir()) == ["pixels", "rotation"]
    simulated = cubeturn.responses(study).query("source == 'pixels' and observer == 'simulated'")
    assert simulated["participant"].nunique() == 2


@pytest.mark.slow
def test_import_recognises_stored_files_and_reuses_their_options(study, tmp_path):
    assert not cubeturn.import_data(study, INPUT_DIRECTORY / "semicolons.csv", prefix="A-").changed
    extended_path = tmp_path / "coded-accuracy.txt"
    extended_path.write_text((INPUT_DIRECTORY / extended_path.name).read_text() + "new\ttest\tsame\t60\t1\t1500\n")
    assert len(cubeturn.import_data(study, extended_path, prefix="B-").trials) == 1
    cubeturn.withdraw(study, "A-2", announce=print)
    trial_counts = cubeturn.responses(study)["participant"].value_counts()
    assert trial_counts[["A-001", "B-002", "B-new"]].tolist() == [24, 26, 1]
    assert "A-002" not in trial_counts


def test_report_rejects_a_copied_table_without_a_checksum(study, imported_table_path):
    for path in (imported_table_path, imported_table_path.with_suffix(".json")):
        shutil.copy(path, path.with_stem(f"{path.stem} (1)"))
    with pytest.raises(cubeturn.UserError, match=imported_table_path.stem):
        cubeturn.report(study)


def test_report_rejects_a_table_without_a_checksum_that_a_spreadsheet_saved(study, imported_table_path):
    text = imported_table_path.read_text()
    imported_table_path.write_text(text.replace("False", "FALSE").replace("True", "TRUE"))
    with pytest.raises(cubeturn.UserError, match=imported_table_path.stem):
        cubeturn.report(study)
