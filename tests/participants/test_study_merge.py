"""`merge` takes the union of copies of a study, or stops and names an option that loses nothing."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import cubeturn
from cubeturn import UserError
from cubeturn.cli.main import app
from cubeturn.participants.importers.parsing.column_mapping import load_mappings
from cubeturn.participants.registry import lock_participant
from cubeturn.participants.store.archive import archive_bank, list_runs_on_bank
from cubeturn.participants.store.scan import recover_and_scan_store

LATER = "2027-01-04T10:00:00.000+01:00"
SETTINGS = {"tasks": ["towers"], "session": {"demographics": ["age"]}}


def create_rts(seed, trial_count=24):
    return np.random.default_rng(seed).uniform(0.5, 2, 40).round(3)[:trial_count].tolist()


@pytest.fixture
def study_a(tmp_path):
    return cubeturn.init(tmp_path / "A", settings=SETTINGS).parent


@pytest.fixture
def study_b(tmp_path):
    return cubeturn.init(tmp_path / "B", settings=SETTINGS).parent


@pytest.fixture
def read_rts(read_rows):
    return lambda study: read_rows(study).groupby("participant")["rt"].agg(list).to_dict()


@pytest.fixture
def import_rts(tmp_path):
    def import_file(study, rts_by_id, name="lab.csv", **options):
        rows = [(participant, "same", True, rt) for participant, rts in rts_by_id.items() for rt in rts]
        pd.DataFrame(rows, columns=["participant", "distractor", "correct", "rt"]).to_csv(tmp_path / name, index=False)
        cubeturn.import_data(study, tmp_path / name, **options)

    return import_file


@pytest.fixture
def import_metadata(tmp_path):
    def import_file(study, text, **options):
        (tmp_path / "people.csv").write_text(text)
        cubeturn.import_data(study, people=tmp_path / "people.csv", **options)

    return import_file


@pytest.fixture
def merge(read_files):
    """Merge, and check that `other` is unchanged and that a second merge, without options, changes nothing."""

    def merge_twice(study, other, **options):
        other_files = read_files(other)
        result = cubeturn.merge(study, other, **options)
        merged_files = read_files(study)
        assert not cubeturn.merge(study, other, **options).changed
        assert not cubeturn.merge(study, other).changed
        assert read_files(study) == merged_files
        assert read_files(other) == other_files
        return result

    return merge_twice


@pytest.fixture
def assert_rejected(read_files):
    def check(study, other, pattern, **options):
        files = read_files(study)
        with pytest.raises(UserError, match=pattern):
            cubeturn.merge(study, other, **options)
        assert read_files(study) == files

    return check


def copy_data(source, destination):
    shutil.copytree(source, destination, dirs_exist_ok=True)


def read_column(study, name):
    return cubeturn.responses(study).groupby("participant")[name].first().to_dict()


def test_hint_for_two_participants_with_one_id_keeps_both(study_a, study_b, record_trials, read_rts, merge):
    record_trials(study_a, "001", create_rts(1))
    record_trials(study_b, "001", create_rts(2, 10), LATER)
    record_trials(study_b, "002", create_rts(3), LATER)
    runner = CliRunner()
    error = runner.invoke(app, ["merge", str(study_a), str(study_b)]).exception
    assert "own participant with the id 001" in str(error) and "--prefix B-" in str(error)
    output = runner.invoke(app, ["merge", str(study_a), str(study_b), "--prefix", "B-"]).output
    assert "Added 2 participants: 002, B-001." in output and "001 as B-001" in output
    record_trials(study_b, "001", create_rts(2)[10:])
    merge(study_a, study_b)
    assert read_rts(study_a) == {"001": create_rts(1), "B-001": create_rts(2), "002": create_rts(3)}
    merge(study_b, study_a, prefix="A-")
    assert read_rts(study_b) == {"A-001": create_rts(1), "001": create_rts(2), "002": create_rts(3)}
    cubeturn.withdraw(study_b, "001")
    merge(study_a, study_b)
    assert read_rts(study_a) == {"001": create_rts(1), "002": create_rts(3)}


def test_prefix_renames_imported_rows_and_metadata(study_a, study_b, import_rts, import_metadata, read_rts, merge):
    import_rts(study_a, {"001": create_rts(1)})
    import_rts(study_b, {"001": create_rts(2), "002": create_rts(3)})
    import_metadata(study_a, "participant,group\n001,control\n")
    import_metadata(study_b, "participant,group\n1,trained\n2,control\n")
    merge(study_a, study_b, prefix="B-")
    assert read_rts(study_a) == {"001": create_rts(1), "B-001": create_rts(2), "002": create_rts(3)}
    assert read_column(study_a, "group") == {"001": "control", "B-001": "trained", "002": "control"}


def test_prefixed_id_that_is_in_use_is_rejected(study_a, study_b, record_trials, assert_rejected):
    for study, participant, registered in [
        (study_a, "001", LATER),
        (study_a, "B-001", LATER),
        (study_b, "001", LATER[:-1] + "1"),
    ]:
        record_trials(study, participant, [1.0], registered)
    assert_rejected(study_a, study_b, "B-001 is in use too", prefix="B-")
    assert_rejected(study_a, study_b, "two registrations", same="001")


def test_same_joins_sessions_that_were_imported_on_two_computers(
    study_a, study_b, import_rts, read_rts, merge, assert_rejected
):
    import_rts(study_a, {"001": create_rts(1)}, constants={"session": "pre"})
    import_rts(study_b, {"001": create_rts(2)}, constants={"session": "post"})
    assert_rejected(study_a, study_b, r'same=\["001"\]')
    merge(study_a, study_b, same="001")
    assert sorted(read_rts(study_a)["001"]) == sorted(create_rts(1) + create_rts(2))


@pytest.mark.slow
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("kind", ["session", "import"])
def test_withdrawal_keeps_another_participant_with_the_id(
    study_a, study_b, record_trials, import_rts, read_rts, merge, assert_rejected, kind, reverse
):
    for study, seed, registered in [(study_a, 1, LATER), (study_b, 2, LATER[:-1] + "1")]:
        if kind == "session":
            record_trials(study, "002", create_rts(seed), registered)
        else:
            import_rts(study, {"002": create_rts(seed)})
    cubeturn.withdraw(study_a, "002")
    study, other = (study_b, study_a) if reverse else (study_a, study_b)
    assert_rejected(study, other, "prefix")
    merge(study, other, prefix="X-")
    assert read_rts(study) == {"002" if reverse else "X-002": create_rts(2)}


@pytest.mark.slow
@pytest.mark.parametrize("reverse", [False, True])
def test_withdrawal_removes_the_participant_from_either_side(
    study_a, study_b, record_trials, import_rts, import_metadata, read_files, read_rts, merge, reverse
):
    record_trials(study_a, "002", create_rts(1))
    import_rts(study_a, {"003": create_rts(2), "004": create_rts(3)}, "Ann-Lee.csv")
    import_metadata(study_a, "participant,iq\n002,131\n003,132\n004,125\n")
    copy_data(study_a, study_b)
    import_rts(study_b, {"003": create_rts(2), "004": create_rts(3, 30)}, "Ann-Lee.csv")
    import_metadata(study_b, "participant,iq\n003,133\n", replace=True)
    (study_b / "report").mkdir()
    for name in ("index.html", "trials.csv"):
        (study_b / "report" / name).write_text("\n002,")
    cubeturn.withdraw(study_a, "002")
    cubeturn.withdraw(study_a, "003")
    study, other = (study_b, study_a) if reverse else (study_a, study_b)
    merge(study, other)
    assert read_rts(study) == {"004": create_rts(3, 30)}
    stored = b"".join(name.encode() + content for name, content in read_files(study).items())
    assert [text for text in (b"\n002,", b"\n003,", b"Ann-Lee", b'"131"', b'"132"', b'"133"') if text in stored] == []
    assert [status.state for status in cubeturn.status(study)] == ["withdrawn", "withdrawn", "imported"]


def test_withdrawal_record_of_format_1_needs_same(study_a, study_b, record_trials, read_rts, merge, assert_rejected):
    record_trials(study_a, "002", create_rts(1))
    copy_data(study_a, study_b)
    cubeturn.withdraw(study_b, "002")
    [path] = study_b.glob("participants/_withdrawn/*.json")
    path.write_text(json.dumps({"format": 1, "participant": "002", "withdrawn": LATER}))
    assert_rejected(study_a, study_b, "same=.*That deletes the data of 002")
    assert merge(study_a, study_b, same="002").withdrawn == ["002"]
    assert read_rts(study_a) == {}


def test_withdrawn_trials_under_another_id_need_confirmation(
    study_a, study_b, import_rts, read_rts, merge, assert_rejected
):
    import_rts(study_a, {"002": create_rts(1)})
    import_rts(study_b, {"P2": create_rts(1), "P3": create_rts(2)})
    cubeturn.withdraw(study_a, "002")
    assert_rejected(study_a, study_b, "P2 in .* has the responses of a participant who withdrew")
    merge(study_a, study_b, same="P2")
    assert read_rts(study_a) == {"P3": create_rts(2)}


@pytest.mark.slow
@pytest.mark.parametrize("reverse", [False, True])
def test_longer_copy_of_a_run_and_every_correction_are_kept(study_a, study_b, record_trials, read_rts, merge, reverse):
    path = record_trials(study_a, "001", create_rts(1, 10), sealed=False)
    path.write_bytes(path.read_bytes() + b"001,hum")
    copy_data(study_a, study_b)
    record_trials(study_a, "001", create_rts(1)[10:])
    cubeturn.correct(study_b, "001", {"age": "23"})
    study, other = (study_b, study_a) if reverse else (study_a, study_b)
    merge(study, other)
    assert read_rts(study) == {"001": create_rts(1)}
    assert read_column(study, "age") == {"001": 23}


def test_of_diverged_copies_of_a_run_the_rejected_one_is_set_aside(
    study_a, study_b, record_trials, read_rts, read_files, merge, assert_rejected
):
    record_trials(study_a, "001", [1.0])
    copy_data(study_a, study_b)
    rejected_content = record_trials(study_a, "001", [1.1, 1.2]).read_bytes()
    record_trials(study_b, "001", [1.3])
    assert_rejected(study_a, study_b, "towers_run1.csv has different trials.*prefer")
    merge(study_a, study_b, prefer="other")
    assert read_rts(study_a) == {"001": [1.0, 1.3]}
    assert [path.read_bytes() for path in study_a.glob("set-aside/**/*.csv")] == [rejected_content]
    cubeturn.withdraw(study_a, "001")
    assert not any(b"\n001," in content for content in read_files(study_a).values())


def test_conflicting_corrections_stay_on_record(study_a, study_b, record_trials, merge, assert_rejected):
    record_trials(study_a, "001", create_rts(1))
    copy_data(study_a, study_b)
    cubeturn.correct(study_a, "001", {"age": "23"})
    cubeturn.correct(study_b, "001", {"age": "32"})
    assert_rejected(study_a, study_b, "the age of 001 is '23' in the study and '32' in the other copy")
    merge(study_a, study_b, prefer="study")
    merge(study_b, study_a)
    assert read_column(study_a, "age") == read_column(study_b, "age") == {"001": 23}
    assert '"now": "32"' in (study_a / "participants/001/participant.json").read_text()


def test_replaced_metadata_are_superseded_and_conflicting_metadata_are_rejected(
    study_a, study_b, import_rts, import_metadata, merge, assert_rejected
):
    import_rts(study_a, {"001": create_rts(1)})
    import_metadata(study_a, "participant,iq\n001,100\n")
    copy_data(study_a, study_b)
    import_metadata(study_b, "participant,iq\n001,110\n", replace=True)
    assert not merge(study_b, study_a).changed
    merge(study_a, study_b)
    assert read_column(study_a, "iq") == {"001": 110}
    import_metadata(study_a, "participant,iq\n001,120\n", replace=True)
    import_metadata(study_b, "participant,iq\n001,130\n", replace=True)
    assert_rejected(study_a, study_b, "the iq of 001 is '120' in the study and '130'")
    merge(study_a, study_b, prefer="other")
    assert read_column(study_a, "iq") == {"001": 130}
    assert '"120"' in (study_a / "participants/_people/people.json").read_text()


def test_metadata_that_contradict_a_registration_are_rejected(
    study_a, study_b, record_trials, import_metadata, assert_rejected
):
    record_trials(study_a, "001", create_rts(1))
    copy_data(study_a, study_b)
    cubeturn.correct(study_a, "001", {"age": "23"})
    import_metadata(study_b, "participant,age\n001,32\n")
    assert_rejected(study_a, study_b, "inconsistent.*age of 001")


@pytest.mark.slow
@pytest.mark.parametrize("reverse", [False, True])
def test_corrected_import_replaces_its_stale_copy(study_a, study_b, import_rts, read_rts, merge, reverse):
    import_rts(study_a, {"001": create_rts(1), "002": create_rts(2)})
    copy_data(study_a, study_b)
    corrected = {"001": create_rts(1, 23), "020": create_rts(2)}
    import_rts(study_a, corrected, replace=True)
    study, other = (study_b, study_a) if reverse else (study_a, study_b)
    merge(study, other)
    assert read_rts(study) == corrected
    assert len(list(study.glob("set-aside/imports/*.csv"))) == 1


def test_two_corrections_of_one_import_keep_every_new_participant(
    study_a, study_b, import_rts, read_rts, merge, assert_rejected
):
    import_rts(study_a, {"001": create_rts(1)})
    copy_data(study_a, study_b)
    import_rts(study_a, {"001": [9.0, *create_rts(1)[1:]], "002": create_rts(2)}, replace=True)
    import_rts(study_b, {"001": create_rts(1), "003": create_rts(3)})
    assert_rejected(study_a, study_b, "replace the same import")
    merge(study_a, study_b, prefer="study")
    merge(study_b, study_a)
    expected = {"001": [9.0, *create_rts(1)[1:]], "002": create_rts(2), "003": create_rts(3)}
    assert read_rts(study_a) == read_rts(study_b) == expected


def test_imports_that_replace_each_other_are_not_both_dropped(
    study_a, study_b, import_rts, read_rts, merge, assert_rejected
):
    versions = [{"001": create_rts(1)}, {"001": [9.0, *create_rts(1)[1:]]}]
    for study, (first, second) in {study_a: versions, study_b: versions[::-1]}.items():
        import_rts(study, first)
        import_rts(study, second, replace=True)
    assert_rejected(study_a, study_b, "prefer")
    cubeturn.merge(study_a, study_b, prefer="other")
    assert read_rts(study_a) == versions[0]


@pytest.mark.slow
@pytest.mark.parametrize("reverse", [False, True])
def test_file_that_both_imported_under_different_names_counts_once(
    study_a, study_b, import_rts, read_rts, merge, reverse
):
    longer = {"001": create_rts(1), "002": create_rts(2)}
    import_rts(study_a, {"001": create_rts(1)}, "monday.csv")
    import_rts(study_b, longer, "tuesday.csv")
    study, other = (study_b, study_a) if reverse else (study_a, study_b)
    merge(study, other)
    assert read_rts(study) == longer


def test_same_trials_under_two_ids_count_once(
    study_a, study_b, import_rts, read_rts, read_files, merge, assert_rejected
):
    import_rts(study_a, {"001": create_rts(1)})
    import_rts(study_b, {"P1": sorted(create_rts(1)), "P2": create_rts(2)})
    assert_rejected(study_a, study_b, "hold the same responses, as 001 and P1")
    merge(study_a, study_b, prefer="study")
    assert read_rts(study_a) == {"001": create_rts(1), "P2": create_rts(2)}
    cubeturn.withdraw(study_a, "001")
    assert not any(b"\nP1," in content for content in read_files(study_a).values())


def test_distinct_keeps_two_participants_with_equal_responses(study_a, study_b, import_rts, read_rts, merge):
    import_rts(study_a, {"001": create_rts(1)})
    import_rts(study_b, {"P1": create_rts(1)})
    merge(study_a, study_b, distinct="P1")
    assert read_rts(study_a) == {"001": create_rts(1), "P1": create_rts(1)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "pattern"),
    [
        ({"protocol": {"deadline": 9}}, "other settings"),
        ({"bank_hash": "xyz"}, "the bank"),
        ({"code_hashes": {"task.py": "2"}}, "the task's code"),
        ({"group": "trained"}, "outside the study's design"),
    ],
)
def test_another_protocol_needs_accept_change(
    study_a, study_b, record_trials, read_rts, merge, assert_rejected, change, pattern
):
    record_trials(study_a, "001", [1.0], code_hashes={"task.py": "1"})
    record_trials(study_b, "try", [1.1], pilot=True, **change)
    merge(study_a, study_b)
    record_trials(study_b, "002", [1.2], **change)
    assert_rejected(study_a, study_b, f"{pattern}.*accept_change")
    merge(study_a, study_b, accept_change=True)
    assert read_rts(study_a) == {"001": [1.0], "try": [1.1], "002": [1.2]}


def test_pilot_that_was_set_aside_is_not_restored(study_a, study_b, record_trials, read_rts, merge):
    record_trials(study_a, "try", [1.0], pilot=True)
    copy_data(study_a, study_b)
    archive_bank(study_a, "towers", list_runs_on_bank(recover_and_scan_store(study_a, {}), "towers"))
    assert not merge(study_a, study_b).changed
    merge(study_b, study_a)
    assert read_rts(study_b) == {}
    assert (study_b / "set-aside/towers-1/participants/try/towers_run1.csv").exists()


def test_set_aside_banks_and_user_files_are_never_overwritten(study_a, study_b, record_trials, merge):
    record_trials(study_a, "001", [1.0])
    copy_data(study_a, study_b)
    for study in (study_a, study_b):
        for path in (study / "set-aside/towers-1/banks/towers/manifest.json", study / "participants/001/notes.txt"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(study.name)
    merge(study_a, study_b)
    for pattern in ("set-aside/*/banks/towers/manifest.json", "participants/001/notes*.txt"):
        assert sorted(path.read_text() for path in study_a.glob(pattern)) == ["A", "B"]


def test_running_session_blocks_only_a_merge_that_changes_its_files(
    study_a, study_b, record_trials, merge, assert_rejected
):
    record_trials(study_a, "001", [1.0], sealed=False)
    copy_data(study_a, study_b)
    record_trials(study_b, "002", [1.1], sealed=False)
    with lock_participant(study_a, "001"), lock_participant(study_b, "002"):
        assert merge(study_a, study_b).participants == ["002"]
        cubeturn.correct(study_b, "001", {"age": "23"})
        assert_rejected(study_a, study_b, "session of 001 is running")


def test_other_copy_is_neither_executed_nor_written(study_a, study_b, record_trials, assert_rejected):
    record_trials(study_b, "001", [1.0])
    (study_b / "study.toml").write_text('tasks = ["task.py"]')
    (study_b / "task.py").write_text("raise SystemExit('executed')")
    paths = sorted(study_b.rglob("*"))
    assert cubeturn.merge(study_a, study_b).participants == ["001"]
    assert sorted(study_b.rglob("*")) == paths
    (study_b / ".pending").mkdir()
    (study_b / ".pending/renamings.json").write_text("[]")
    assert_rejected(study_a, study_b, "was interrupted")
    assert (study_b / ".pending/renamings.json").exists()


def test_invalid_arguments_are_rejected(study_a, study_b, tmp_path, record_trials, assert_rejected):
    assert_rejected(study_a, study_a, "is the study itself")
    assert_rejected(study_a, tmp_path / "missing", "not a copy of a study")
    assert_rejected(study_a, [], "Name a copy")
    assert_rejected(study_a, study_b, "must be study or other", prefer="both")
    assert_rejected(study_a, [study_b, shutil.copytree(study_b, tmp_path / "C")], "one at a time", prefix="B-")
    record_trials(study_b, "001", [1.0]).write_text("edited\n")
    assert_rejected(study_a, study_b, "is damaged")


def test_several_copies_are_merged_in_one_transaction(
    study_a, study_b, tmp_path, record_trials, read_rts, assert_rejected
):
    study_c = shutil.copytree(study_b, tmp_path / "C")
    record_trials(study_b, "001", [1.0])
    record_trials(study_c, "002", [1.1])
    study_d = shutil.copytree(study_a, tmp_path / "D")
    record_trials(study_d, "001", [1.2], LATER)
    assert_rejected(study_a, [study_b, study_c, study_d], "own participant with the id 001")
    cubeturn.merge(study_a, [study_c, study_b])
    assert read_rts(study_a) == {"001": [1.0], "002": [1.1]}


def test_import_extends_file_whose_participant_was_renamed_by_merge(study_a, study_b, import_rts, read_rts):
    import_rts(study_a, {"001": create_rts(1)})
    import_rts(study_b, {"001": create_rts(2), "002": create_rts(3)})
    cubeturn.merge(study_a, study_b, prefix="B-")
    import_rts(study_a, {"001": create_rts(2, 30), "002": create_rts(3), "003": create_rts(4)})
    import_rts(study_a, {"001": create_rts(1, 30)})
    expected = {"001": create_rts(1, 30), "B-001": create_rts(2, 30), "002": create_rts(3), "003": create_rts(4)}
    assert read_rts(study_a) == expected


def test_import_extends_renamed_participant_whose_original_id_has_withdrawn(study_a, study_b, import_rts, read_rts):
    import_rts(study_a, {"001": create_rts(1)})
    import_rts(study_b, {"001": create_rts(2)})
    cubeturn.withdraw(study_a, "001")
    cubeturn.merge(study_a, study_b, prefix="B-")
    import_rts(study_a, {"001": create_rts(2)})
    import_rts(study_a, {"001": create_rts(2, 30)})
    import_rts(study_a, {"001": create_rts(1, 30)})
    assert read_rts(study_a) == {"B-001": create_rts(2, 30)}
    corrected_rts = [*create_rts(2, 29), 9.0]
    import_rts(study_a, {"001": corrected_rts}, replace=True)
    assert read_rts(study_a) == {"B-001": corrected_rts}


def test_merge_back_suggests_unused_prefix_and_rejects_same(study_a, study_b, import_rts, read_rts, assert_rejected):
    import_rts(study_a, {"001": create_rts(1)})
    import_rts(study_b, {"001": create_rts(2)})
    cubeturn.merge(study_a, study_b, prefix="B-")
    assert_rejected(study_b, study_a, r'prefix="B2-", which stores its 001 as B2-001\.$')
    assert_rejected(study_b, study_a, "001 of one copy is stored under another id", same="001")
    cubeturn.merge(study_b, study_a, prefix="B2-")
    assert read_rts(study_b) == {"B2-001": create_rts(1), "001": create_rts(2)}


def test_read_only_copy_is_merged_without_any_write(study_a, study_b, record_trials, import_rts, read_rts):
    """Permissions do not bind root, so the modification times must show that nothing was written, even briefly."""
    record_trials(study_b, "001", create_rts(1), sealed=False)
    import_rts(study_b, {"002": create_rts(2)})
    for path in list(study_b.rglob("*.lock")):
        path.unlink()
    paths = [study_b, *study_b.rglob("*")]
    for path in paths:
        os.utime(path, (0, 0))
        path.chmod(0o555)
    try:
        cubeturn.merge(study_a, study_b)
    finally:
        for path in paths:
            path.chmod(0o755)
    assert [path for path in paths if path.stat().st_mtime] == []
    assert read_rts(study_a) == {"001": create_rts(1), "002": create_rts(2)}
    assert all(path.stat().st_mode & 0o200 for path in study_a.rglob("*"))


def test_different_model_scores_need_prefer_in_either_direction(
    study_a, study_b, store_table, read_rts, merge, assert_rejected
):
    labels = {"participant": "net", "observer": "model", "source": "net", "task": "towers", "correct": True}
    simulated_labels = labels | {"participant": "sim", "observer": "simulated"}
    store_table(study_a, pd.DataFrame([labels | {"rt": 1.0}]))
    store_table(study_a, pd.DataFrame([simulated_labels | {"rt": 1.5}]))
    store_table(study_b, pd.DataFrame([labels | {"rt": 2.0}]))
    assert_rejected(study_a, study_b, "different scores.*prefer")
    assert_rejected(study_b, study_a, "different scores.*prefer")
    merge(study_b, study_a, prefer="study")
    merge(study_a, study_b)
    assert read_rts(study_a) == read_rts(study_b) == {"net": [2.0]}
    assert len(list(study_a.glob("set-aside/*/models/net/*.csv"))) == 2


@pytest.mark.slow
@pytest.mark.parametrize("is_contradiction", [False, True])
def test_saved_mappings_are_equal_in_either_direction(
    study_a, study_b, tmp_path, import_rts, assert_rejected, is_contradiction
):
    import_rts(study_a, {"001": create_rts(1)}, values=["same=same", "different=x"])
    import_rts(study_b, {"002": create_rts(2)}, values=["same=same", "same=x" if is_contradiction else "different=y"])
    stale_a = shutil.copytree(study_a, tmp_path / "stale A")
    if is_contradiction:
        assert_rejected(study_a, study_b, "imports.json has different options.*prefer")
        assert_rejected(study_b, study_a, "imports.json has different options.*prefer")
    cubeturn.merge(study_a, study_b, prefer="other" if is_contradiction else None)
    cubeturn.merge(study_b, stale_a, prefer="study" if is_contradiction else None)
    assert load_mappings(study_a) == load_mappings(study_b)
    assert len(load_mappings(study_a)) == 2
    assert not cubeturn.merge(study_a, study_b).changed


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_released_study_is_merged_in_full(tmp_path, read_rows, merge, version):
    with tarfile.open(Path(__file__).parents[1] / f"released/format-{version}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    released = tmp_path / "released"
    study = shutil.copytree(released, tmp_path / "study", ignore=shutil.ignore_patterns("participants", "models"))
    stale = shutil.copytree(released, tmp_path / "stale")
    assert not merge(stale, released).changed
    merge(study, released)
    pd.testing.assert_frame_equal(read_rows(study), read_rows(released))
    assert cubeturn.status(study) == cubeturn.status(released)
    cubeturn.withdraw(study, "001")
    assert merge(stale, study).withdrawn == ["001"]
    pd.testing.assert_frame_equal(read_rows(stale), read_rows(study))
