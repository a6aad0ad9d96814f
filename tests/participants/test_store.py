"""Each file under participants/ is a valid run, or is reported with a repair hint."""

import json
import shutil
from itertools import product

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import cubeturn
from cubeturn import UserError
from cubeturn.cli.main import app
from cubeturn.participants.registry import Participant, register_participant
from cubeturn.participants.store.journal import Journal
from cubeturn.participants.store.scan import recover_and_scan_store

TABLE_PATTERNS = {"session": "participants/001/*.csv", "import": "participants/_imported/*.csv"}


def make_row(trial, participant_id="007"):
    labels = {
        "participant": participant_id,
        "observer": "human",
        "task": "towers",
        "trial": trial,
        "trial_id": f"t{trial}",
    }
    return labels | {"practice": False, "correct": True, "rt": 0.5 + trial**2 % 17 / 10, "object": "é,\n"}


@pytest.fixture(scope="module")
def record_session(session_sidecar):
    """Return a function that stores a session's files. Without `sealed`, they are as a kill leaves them."""

    def record(study, trials=8, participant_id="007", sealed=True, **sidecar_fields):
        if not (study / "study.toml").exists():
            cubeturn.init(study)
        sidecar = session_sidecar(participant_id, **sidecar_fields)
        register_participant(study, Participant(participant_id, "human", False, ["towers"], False, sidecar.registered))
        journal = Journal.start(study / sidecar.relative_path, sidecar)
        for trial in range(1, trials + 1):
            journal.append(make_row(trial, participant_id) | {"task": sidecar.task})
        journal.close()
        if not sealed:
            journal.update_sidecar(sha256=None)
        return journal.path

    return record


@pytest.fixture
def assert_rejected(tmp_path):
    """Return a check that `report` and `export` fail with `phrases`, and that `status` prints them."""

    def check(study, *phrases):
        status_output = CliRunner().invoke(app, ["status", str(study)], catch_exceptions=False).output
        for attempt in (lambda: cubeturn.report(study), lambda: cubeturn.export(study, tmp_path / "bids")):
            with pytest.raises(UserError) as error:
                attempt()
            assert all(phrase in str(error.value) and phrase in status_output for phrase in phrases), error.value
        assert not (study / "report").exists()
        assert not (tmp_path / "bids").exists()

    return check


def import_trials(study, participant_ids=("007", "008"), rt_offset=0.0, **options):
    """Import 9 trials for each of `participant_ids` into `study`, and return the path of the stored table."""
    rows = [
        {"participant": participant_id, "correct": True, "rt": make_row(trial + int(participant_id))["rt"] + rt_offset}
        for participant_id, trial in product(participant_ids, range(9))
    ]
    source_path = study.with_name("lab.csv")
    pd.DataFrame(rows).assign(distractor="same").to_csv(source_path, index=False)
    cubeturn.import_data(study, source_path, **options)
    return max(study.glob(TABLE_PATTERNS["import"]), key=lambda path: path.stat().st_mtime_ns)


@pytest.fixture(scope="module")
def template_study(tmp_path_factory, record_session):
    """Return a study with one session and one import, for tests to copy."""
    study = tmp_path_factory.mktemp("template") / "study"
    record_session(study, participant_id="001")
    import_trials(study)
    return study


@settings(max_examples=20)
@given(st.lists(st.sampled_from(["007", "NA", "nan", "1e3", "True", 'a "b",\nc', " x"]), min_size=1))
def test_stored_ids_and_extra_columns_are_read_as_text(tmp_path_factory, store_table, read_rows, ids):
    study = tmp_path_factory.mktemp("study")
    store_table(study, pd.DataFrame({"participant": ids, "note": ids, "task": "towers", "observer": "human"}))
    table = read_rows(study)
    assert list(table["participant"]) == list(table["note"]) == ids


def test_tables_with_different_columns_are_joined_in_order_and_typed(
    tmp_path, record_session, store_table, read_rows, columns
):
    record_session(tmp_path, 2)
    labels = {"participant": "m", "source": "m", "observer": "model", "task": "rotation"}
    store_table(tmp_path, pd.DataFrame({**labels, "actions": [1.0, None], "confidence": [0.1 + 0.2, 1]}))
    table = read_rows(tmp_path)
    assert table.dtypes.astype(str).to_dict() == {name: column.dtype for name, column in columns.items()}
    assert list(table["participant"]) == ["m", "m", "007", "007"]
    assert table["actions"].tolist() == [1, pd.NA, pd.NA, pd.NA]
    assert table["confidence"][0] == 0.1 + 0.2


@pytest.mark.slow
def test_table_truncated_at_any_byte_retains_its_complete_rows_and_resumes(tmp_path, record_session, columns):
    path = record_session(tmp_path, 3, sealed=False)
    content = path.read_bytes()
    for length in range(content.index(b"\n") + 1, len(content) + 1):
        path.write_bytes(content[:length])
        complete_row_count = content[:length].count(b"\n") - 1
        (run,) = recover_and_scan_store(tmp_path, columns).check_integrity().runs
        assert len(run.table) == complete_row_count
        journal = Journal.resume(path, run.sidecar, {})
        for trial in range(complete_row_count + 1, 4):
            journal.append(make_row(trial))
        journal.close()
        journal.update_sidecar(sha256=None)
        assert path.read_bytes() == content
    assert "007,hum" in [resume_record["torn_line"] for resume_record in journal.sidecar.resumed]


def test_journal_adds_a_column_that_first_appears_in_a_later_trial(tmp_path, record_session, columns, read_rows):
    path = record_session(tmp_path, 2)
    journal = Journal.resume(path, recover_and_scan_store(tmp_path, columns).runs[0].sidecar, {})
    journal.append(make_row(3) | {"rating": "high"})
    journal.append(make_row(4))
    journal.close()
    assert read_rows(tmp_path)["rating"].fillna("").tolist() == ["", "", "high", ""]


def test_journal_start_rejects_an_existing_table(tmp_path, record_session, session_sidecar, read_files):
    path = record_session(tmp_path)
    files_before = read_files(tmp_path)
    with pytest.raises(UserError, match="never overwritten"):
        Journal.start(path, session_sidecar())
    assert read_files(tmp_path) == files_before


@pytest.mark.slow
def test_report_ignores_unrelated_files_and_lists_unrecognised_tables(tmp_path, record_session):
    path = record_session(tmp_path)
    for name in ("._towers_run1.csv", "._towers_run1.json", "~$towers_run1.csv", "consent.pdf", "../.DS_Store"):
        (path.parent / name).write_bytes(b"\0\5")
    path.with_name("gaze.csv").write_text("time,x,y\n1,2,3\n")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))  # as git checks it out on Windows
    record_session(tmp_path, 0, participant_id="008")  # stopped during the instructions
    report = cubeturn.report(tmp_path)
    assert len(report.trials) == 8
    assert report.findings[0].startswith("Not read: 1 file ")  # The name is omitted: it may identify a participant.
    [verdict] = [status.verdict for status in cubeturn.status(tmp_path) if status.state == "not read"]
    assert str(path.with_name("gaze.csv")) in verdict


@pytest.mark.parametrize("sealed", [True, False])
@pytest.mark.parametrize(
    ("suffix", "corrupt", "message"),
    [
        (".json", lambda text: json.dumps({**json.loads(text), "format": 3}), "newer cubeturn"),
        (".json", lambda text: text[:20], "is damaged"),
        (".json", lambda text: text.replace('"planned_trials"', '"other"'), "it lacks planned_trials"),
        (".json", lambda text: text.replace('"kind"', '"other"'), "it lacks 'kind'"),
        (".json", None, "lost its sidecar"),
        (".csv", lambda text: text.replace("007", "7"), "saved from a spreadsheet"),
        (".csv", lambda text: text.replace("True", "TRUE"), "saved from a spreadsheet"),
        (".csv", lambda text: text.replace(",", ";"), "saved from a spreadsheet"),
        (".csv", lambda text: text + text.partition("\n")[2], "Restore it"),
        (".csv", lambda text: "", "is damaged"),
    ],
)
def test_corrupt_session_file_is_rejected_by_name(
    tmp_path, record_session, assert_rejected, sealed, suffix, corrupt, message
):
    path = record_session(tmp_path / "study", sealed=sealed).with_suffix(suffix)
    if corrupt:
        path.write_text(corrupt(path.read_text("utf-8")), "utf-8")
    else:
        path.unlink()
    assert_rejected(tmp_path / "study", "towers_run1", message)
    assert "good" not in [status.verdict for status in cubeturn.status(tmp_path / "study")]


@pytest.mark.parametrize("suffixes", [[".csv"], [".csv", ".json"], [".json"]])
@pytest.mark.parametrize("copy_name", ["{} (Ann's conflicted copy 2027-01-04)", "{} - Copy", "Copy of {}", "{} 2"])
@pytest.mark.parametrize("kind", ["session", "import"])
def test_copied_file_is_rejected_by_name(tmp_path, template_study, assert_rejected, kind, copy_name, suffixes):
    study = shutil.copytree(template_study, tmp_path / "study")
    [path] = study.glob(TABLE_PATTERNS[kind])
    for suffix in suffixes:
        shutil.copy(path.with_suffix(suffix), path.with_name(copy_name.format(path.stem) + suffix))
    assert_rejected(tmp_path / "study", copy_name.format(path.stem), "is a copy of")


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: path.with_suffix(".json").unlink(), "lost its sidecar"),
        (lambda path: path.unlink(), "import lab.csv again"),
        (lambda path: pd.read_csv(path).to_csv(path, index=False), "saved from a spreadsheet"),
        (lambda path: pd.read_csv(path).to_excel(path.with_suffix(".xlsx")), "is a copy of"),
    ],
)
def test_corrupt_import_is_rejected_by_name(tmp_path, template_study, assert_rejected, corrupt, message):
    study = shutil.copytree(template_study, tmp_path / "study")
    [path] = study.glob(TABLE_PATTERNS["import"])
    corrupt(path)
    assert_rejected(tmp_path / "study", path.stem, message)


def test_nested_participants_directory_is_rejected_until_it_is_merged(
    tmp_path, record_session, assert_rejected, read_rows
):
    record_session(tmp_path / "A")
    record_session(tmp_path / "B", participant_id="B008")
    nested_directory = shutil.copytree(tmp_path / "B/participants", tmp_path / "A/participants/participants")
    assert_rejected(tmp_path / "A", "B008", f"Move {nested_directory} out of the study", "merge")
    assert "B008" in recover_and_scan_store(tmp_path / "A", {}).ids
    shutil.move(nested_directory, tmp_path / "copy/participants")
    cubeturn.merge(tmp_path / "A", tmp_path / "copy", accept_change=True)
    assert set(read_rows(tmp_path / "A")["participant"]) == {"007", "B008"}


def test_copied_participant_directory_is_rejected(tmp_path, record_session, assert_rejected):
    path = record_session(tmp_path / "study")
    shutil.copytree(path.parent, path.parent.with_name("007 - Copy"))
    assert_rejected(tmp_path / "study", "Copy holds the data of 007")


@pytest.mark.parametrize("task", ["rotation", "towers"])
def test_id_collision_between_computers_is_rejected_until_merged_with_a_prefix(
    tmp_path, record_session, assert_rejected, read_rows, task
):
    """With the same task, the copy overwrites every file of the first participant except the stamp."""
    record_session(tmp_path / "A")
    record_session(tmp_path / "B", 5, task=task, registered="2027-01-04T09:10:00.000+01:00")
    shutil.copytree(tmp_path / "A", tmp_path / "merged")
    shutil.copytree(tmp_path / "B/participants", tmp_path / "merged/participants", dirs_exist_ok=True)
    assert_rejected(tmp_path / "merged", "two participants who were both given the id 007", "merge")
    cubeturn.merge(tmp_path / "A", tmp_path / "B", prefix="B-", accept_change=True)
    assert read_rows(tmp_path / "A")["participant"].value_counts().to_dict() == {"007": 8, "B-007": 5}


def test_format_1_run_that_predates_its_registration_is_an_id_collision(tmp_path, record_session, assert_rejected):
    path = record_session(tmp_path / "study").with_suffix(".json")
    fields = {name: value for name, value in json.loads(path.read_text()).items() if name not in ("kind", "registered")}
    path.write_text(json.dumps(fields | {"format": 1, "started": "2027-01-04T08:00:00.000+01:00"}))
    assert_rejected(tmp_path / "study", "two participants")


@pytest.mark.slow
def test_imports_copied_between_computers_are_rejected_only_if_they_conflict(tmp_path, assert_rejected, read_rows):
    study = tmp_path / "A"
    import_trials(study)

    def copy_import_from(name, **options):
        import_trials(tmp_path / name, **options)
        shutil.copytree(tmp_path / name / "participants", study / "participants", dirs_exist_ok=True)

    copy_import_from("identical")
    copy_import_from("disjoint", participant_ids=["021"])
    assert read_rows(study)["participant"].value_counts().to_dict() == {"007": 9, "008": 9, "021": 9}
    copy_import_from("conflicting", rt_offset=0.25)
    assert_rejected(study, "both hold an id 007")


def test_replaced_import_restored_from_a_backup_is_rejected(tmp_path, assert_rejected):
    replaced_path = import_trials(tmp_path / "study", ("006",))
    shutil.copytree(replaced_path.parent, tmp_path / "backup")
    import_trials(tmp_path / "study", ("016",), replace=True)
    shutil.copytree(tmp_path / "backup", replaced_path.parent, dirs_exist_ok=True)
    assert_rejected(tmp_path / "study", replaced_path.name, "is back")


def test_copied_model_directory_is_rejected(tmp_path, store_table, record_session):
    record_session(tmp_path)
    path = store_table(tmp_path, pd.DataFrame([make_row(1) | {"participant": "m", "source": "m", "observer": "model"}]))
    shutil.copytree(path.parent, path.parent.with_name("m - Copy"))
    with pytest.raises(UserError, match="m - Copy"):
        cubeturn.report(tmp_path)


@pytest.mark.parametrize("name", ["desktop.ini", "Thumbs.db", ".DS_Store"])
def test_file_manager_files_are_ignored_in_every_directory(tmp_path, record_session, name):
    study = tmp_path / "study"
    record_session(study, participant_id="001")
    record_session(study, participant_id="002")
    import_trials(study)
    (tmp_path / "people.csv").write_text("participant,group\n007,a\n008,b\n")
    cubeturn.import_data(study, people=tmp_path / "people.csv")
    cubeturn.withdraw(study, "002")
    (study / "participants/002").mkdir()
    for directory in study.glob("participants/**/"):
        (directory / name).write_bytes(b"\0\5")
    assert len(cubeturn.responses(study)) == 8 + 18
    cubeturn.withdraw(study, "007", announce=pytest.fail)
    assert {status.state for status in cubeturn.status(study)} == {"unfinished", "not begun", "imported", "withdrawn"}


def test_status_advises_merge_for_another_participant_copied_in_under_a_withdrawn_id(
    tmp_path, record_session, assert_rejected
):
    record_session(tmp_path / "A")
    record_session(tmp_path / "B", registered="2027-01-04T09:10:00.000+01:00")
    cubeturn.withdraw(tmp_path / "A", "007")
    shutil.copytree(tmp_path / "B/participants", tmp_path / "A/participants", dirs_exist_ok=True)
    assert_rejected(tmp_path / "A", "is not the participant 007 who withdrew", "merge")
    assert not any("withdraw again" in status.verdict for status in cubeturn.status(tmp_path / "A"))


def test_moved_run_is_rejected_with_its_expected_path(tmp_path, record_session, assert_rejected):
    path = record_session(tmp_path / "study")
    for source in (path, path.with_suffix(".json")):
        source.rename(source.with_stem("renamed"))
    assert_rejected(tmp_path / "study", f"belongs at {path}")


def test_check_integrity_lists_three_issues_and_filters_by_participant(tmp_path, record_session, columns):
    for participant_id in "abcde":
        record_session(tmp_path, 1, participant_id).write_text("")
    store = recover_and_scan_store(tmp_path, columns)
    with pytest.raises(UserError, match="2 more such problems") as error:
        store.check_integrity()
    assert str(error.value).count("is damaged") == 3
    with pytest.raises(UserError, match=r"participants.e.towers_run1"):
        store.check_integrity("e")
    assert store.check_integrity("f") is store


@pytest.mark.parametrize(("last_id", "ended"), [("t9", None), ("t8", "complete")], ids=["wrong item", "too short"])
def test_unsealed_table_that_deviates_from_its_plan_is_rejected(tmp_path, record_session, read_rows, last_id, ended):
    path = record_session(tmp_path, sealed=False, ended=ended)
    path.write_text(path.read_text("utf-8").replace("t8", last_id), "utf-8")
    with pytest.raises(UserError, match="not those of its plan"):
        read_rows(tmp_path)


def test_imports_from_two_computers_with_one_id_in_disjoint_sessions_are_accepted(tmp_path, read_rows):
    import_trials(tmp_path / "A", constants={"session": "pre"})
    import_trials(tmp_path / "B", rt_offset=0.25, constants={"session": "post"})
    shutil.copytree(tmp_path / "B/participants", tmp_path / "A/participants", dirs_exist_ok=True)
    assert read_rows(tmp_path / "A")["session"].value_counts().to_dict() == {"pre": 18, "post": 18}
