"""Withdrawal is complete or says that it is not, and deletes only what cubeturn wrote."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import cubeturn
from cubeturn import UserError
from cubeturn.analysis.report import writer
from cubeturn.cli.main import app
from cubeturn.participants.registry import lock_participant

MARKER_RT = 0.98765  # occurs only in the trials of the participant who withdraws


def create_trials(participant_id, seed, has_marker=False):
    rt = np.random.default_rng(seed).uniform(0.5, 2, 20).round(3)
    if has_marker:
        rt[3] = MARKER_RT
    return pd.DataFrame(
        {"participant": participant_id, "distractor": ["same", "different"] * 10, "correct": True, "rt": rt}
    )


@pytest.fixture
def study(tmp_path):
    return cubeturn.init(tmp_path / "study", tasks=["towers"]).parent


@pytest.fixture
def store_participant(study, store_session):
    def store_run(participant_id, has_marker=False):
        labels = {"observer": "human", "task": "towers", "practice": False, "pilot": False}
        return store_session(
            study,
            create_trials(participant_id, len(participant_id) + has_marker, has_marker).assign(**labels),
            {"age": "61"},
        )

    return store_run


@pytest.fixture
def import_tables(study, tmp_path):
    def import_file(name, *tables, **options):
        pd.concat(tables).to_csv(tmp_path / name, index=False)
        return cubeturn.import_data(study, tmp_path / name, **options)

    return import_file


@pytest.fixture
def find_files_containing(study, read_files):
    return lambda text=MARKER_RT: [
        name for name, content in read_files(study).items() if str(text).encode() in content + name.encode()
    ]


def get_states(study):
    return {status.participant: status.state for status in cubeturn.status(study)}


@pytest.mark.slow
def test_withdraw_asks_and_then_leaves_only_the_id(
    study, store_participant, find_files_containing, read_rows, tmp_path
):
    table = store_participant("007", has_marker=True)
    store_participant("008")
    cubeturn.report(study)
    shutil.copytree(study / "participants", tmp_path / "other computer")
    shutil.copytree(table.parent, study / "set-aside/towers-1/participants/007")
    shutil.copy(table, table.with_name("towers_run1 (conflicted copy).csv"))
    shutil.copy(table, table.with_name(".towers_run1.csv.123.part"))
    command = ["withdraw", str(study), "--participant", "007"]
    assert CliRunner().invoke(app, command, input="n\n").exit_code == 1 and table.exists()
    assert CliRunner().invoke(app, command, input="y\n").exit_code == 0
    assert not table.parent.exists() and not (study / "report").exists() and find_files_containing() == []
    assert get_states(study)["007"] == "withdrawn"

    shutil.copytree(tmp_path / "other computer", study / "participants", dirs_exist_ok=True)
    assert set(read_rows(study)["participant"]) == {"008"}
    assert get_states(study)["007"] == "withdrawal unfinished"
    cubeturn.withdraw(study, "007")
    assert find_files_containing() == [] and get_states(study)["007"] == "withdrawn"


@pytest.mark.slow
def test_withdraw_keeps_and_lists_user_files(study, store_participant):
    directory = store_participant("007").parent
    cubeturn.report(study)
    user_files = [
        study / "report/manuscript.docx",
        study / "report/figures/towers_people_poster.png",
        directory / "eeg.csv",
    ]
    for path in user_files:
        path.write_text("a year of work")
    output = CliRunner().invoke(app, ["withdraw", str(study), "--participant", "007", "--yes"]).output
    assert all(path.name in output for path in user_files)
    assert {path for parent in (directory, study / "report") for path in parent.rglob("*.*")} == set(user_files)


@pytest.mark.slow
@pytest.mark.parametrize("spelling", ["007", "7", "7.0", " 07"])
def test_withdraw_applies_to_any_spelling_of_the_id(study, import_tables, find_files_containing, read_rows, spelling):
    import_tables("raw.csv", create_trials("007", 1, has_marker=True), create_trials("008", 2))
    cubeturn.withdraw(study, spelling, announce=print)
    merged = import_tables(
        "merged.csv", create_trials("7", 5, has_marker=True), create_trials("8", 2), create_trials("9", 3)
    )
    assert "this participant has withdrawn" in merged.describe()
    assert (
        read_rows(study)["participant"].value_counts().to_dict() == {"008": 20, "9": 20}
        and find_files_containing() == []
    )


def test_import_without_prefix_does_not_restore_withdrawn_participant(
    study, import_tables, find_files_containing, read_rows, read_files
):
    tables = [create_trials(str(number), number, has_marker=number == 2) for number in range(1, 5)]
    import_tables("lab.csv", *tables[:3], prefix="A-")
    cubeturn.withdraw(study, "A-2")
    before = read_files(study)
    with pytest.raises(UserError, match=r"under the id A-1.*prefix"):
        import_tables("lab.csv", *tables)
    with pytest.raises(UserError, match=r"id 2 in two.csv has the trials of a withdrawn participant"):
        import_tables("two.csv", tables[1])
    assert read_files(study) == before
    import_tables("lab.csv", *tables, prefix="A-")
    assert set(read_rows(study)["participant"]) == {"A-1", "A-3", "A-4"}
    import_tables("lab.csv", *tables, replace=True)
    assert set(read_rows(study)["participant"]) == {"1", "3", "4"} and find_files_containing() == []


@pytest.mark.parametrize("is_alone", [True, False])
@pytest.mark.slow
def test_withdraw_removes_source_file_name(study, import_tables, find_files_containing, is_alone):
    others = [] if is_alone else [create_trials("3", 3), create_trials("4", 4)]
    import_tables("1_Marguerite_2026-03-02.csv", create_trials("1", 1), *others[:1])
    import_tables("2_Odile_2026-03-02.csv", create_trials("2", 2))
    cubeturn.report(study)
    cubeturn.withdraw(study, "1")
    import_tables("1_Marguerite_2026-03-02.csv", create_trials("1", 1), *others)
    assert len(cubeturn.report(study).trials) == (20 if is_alone else 60)
    assert find_files_containing("Marguerite") == [] != find_files_containing("Odile")


def test_withdraw_does_not_record_id_that_is_a_file_name(study, import_tables, find_files_containing):
    options = {"columns": {"participant": "@file"}}
    import_tables("Marguerite_2026-03-02.csv", create_trials("", 1), **options)
    cubeturn.withdraw(study, "Marguerite_2026-03-02")
    assert "withdrawn" in import_tables("Marguerite_2026-03-02.csv", create_trials("", 9), **options).describe()
    assert find_files_containing("Marguerite") == []


@pytest.mark.parametrize(
    "pattern", ["participants/007/towers_run1.csv", "report/trials.csv", "participants/_imported/*.csv"]
)
@pytest.mark.slow
def test_withdraw_names_locked_file_and_second_call_finishes(
    study, store_participant, import_tables, find_files_containing, monkeypatch, pattern
):
    store_participant("007", has_marker=True)
    import_tables(
        "lab.csv", create_trials("007", 7, has_marker=True), create_trials("8", 8), constants={"session": "post"}
    )
    cubeturn.report(study)
    [locked_path] = study.glob(pattern)

    def deny_access(action):
        def run_unless_locked(path, *arguments, **options):
            if path == locked_path:
                raise PermissionError(13, "The process cannot access the file")
            return action(path, *arguments, **options)

        return run_unless_locked

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", deny_access(Path.unlink))
        patch.setattr(Path, "rename", deny_access(Path.rename))
        with pytest.raises(UserError, match=f"NOT complete.*{locked_path.name}"):
            cubeturn.withdraw(study, "007")
    assert get_states(study)["007"] == "withdrawal unfinished"
    assert set(cubeturn.responses(study)["participant"]) == {"8"}
    cubeturn.withdraw(study, "007")
    assert get_states(study)["007"] == "withdrawn" and find_files_containing() == []


@pytest.mark.slow
def test_withdraw_names_and_keeps_copy_with_other_participants(study, import_tables):
    import_tables("lab.csv", create_trials("007", 1), create_trials("008", 2))
    copy = cubeturn.report(study).path.with_name("trials - Copy.csv")
    shutil.copy(copy.with_name("trials.csv"), copy)
    with pytest.raises(UserError, match=r"trials - Copy.csv still holds their rows"):
        cubeturn.withdraw(study, "007")
    assert copy.exists() and get_states(study)["007"] == "withdrawal unfinished"


@pytest.mark.slow
def test_withdraw_during_report_waits_and_deletes_report(study, store_participant, find_files_containing, monkeypatch):
    store_participant("007", has_marker=True)
    store_participant("008")
    withdrawal = threading.Thread(target=cubeturn.withdraw, args=(study, "007"))
    analyse = writer.analyse_cohort

    def analyse_slowly(*arguments):
        withdrawal.start()
        withdrawal.join(0.5)
        analyse(*arguments)

    monkeypatch.setattr(writer, "analyse_cohort", analyse_slowly)
    cubeturn.report(study)
    withdrawal.join()
    assert find_files_containing() == [] and get_states(study)["007"] == "withdrawn"


@pytest.mark.slow
def test_withdraw_accepts_participant_listed_for_exclusion(study, store_participant):
    store_participant("007")
    store_participant("008")
    (study / "study.toml").write_text('[exclusions]\nparticipants = ["007"]')
    cubeturn.withdraw(study, "007")
    assert set(cubeturn.report(study).trials["participant"]) == {"008"}


def test_withdraw_removes_only_the_named_one_of_two_similar_ids(study, store_participant, read_rows):
    """Format 1 could register A1 and A01 as two participants."""
    store_participant("A1")
    store_participant("A01")
    with pytest.raises(UserError, match="could be A01 or A1"):
        cubeturn.withdraw(study, "a001")
    cubeturn.withdraw(study, "A01")
    assert set(read_rows(study)["participant"]) == {"A1"}
    cubeturn.withdraw(study, "A1")
    assert get_states(study) == {"A01": "withdrawn", "A1": "withdrawn"} and not list(study.glob("participants/A*"))


def test_withdraw_rejects_unknown_id_and_running_session(study, store_participant, read_files):
    store_participant("007")
    before = read_files(study)
    for name in ("70", "..", "_imported", ""):
        with pytest.raises(UserError, match="no participant"):
            cubeturn.withdraw(study, name)
    with lock_participant(study, "007"), pytest.raises(UserError, match="Another session"):
        cubeturn.withdraw(study, "7")
    assert read_files(study) == before


@pytest.mark.slow
@pytest.mark.parametrize("option", ["add", "replace"])
def test_import_omits_file_name_when_it_skips_withdrawn_trials_under_another_id(
    study, import_tables, find_files_containing, read_rows, option
):
    import_tables("lab.csv", create_trials("1", 1, has_marker=True), create_trials("2", 2))
    cubeturn.withdraw(study, "1")
    tables = [create_trials("9", 1, has_marker=True), create_trials("2", 2), create_trials("3", 3)]
    import_tables("Marguerite.csv", *tables, **{option: True})
    assert set(read_rows(study)["participant"]) == {"2", "3"}
    assert find_files_containing("Marguerite") == []
    assert find_files_containing() == []
    assert not import_tables("Marguerite.csv", *tables, add=True).changed
