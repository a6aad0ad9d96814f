"""A replacement changes exactly one import, and no copy is imported twice, with or without RTs."""

import itertools
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import cubeturn
from cubeturn import UserError
from cubeturn.cli.main import app
from cubeturn.participants.store.archive import list_archived_ids, read_archived_imports
from cubeturn.participants.store.sidecars import ImportSidecar, SourceFile
from cubeturn.participants.withdrawal.fingerprints import create_fingerprints
from cubeturn.participants.withdrawal.rt_fingerprints import hash_windows, truncate_hashes

WIDE = {"wide": "P*", "task": "rotation"}


def create_trials(ids, seed, trial_count=16, accuracy=0.75, timed=True):
    """Return simulated trials. Every participant has the same items in the same order."""
    rng = np.random.default_rng(seed)
    positions = np.tile(np.arange(trial_count), len(ids))
    table = pd.DataFrame(
        {
            "participant": np.repeat(ids, trial_count),
            "angle": positions % 4 * 60,
            "pair": np.where(positions // 4 % 2, "same", "mirror"),
            "correct": (rng.random(len(positions)) < accuracy).astype(int),
        }
    )
    return table.assign(rt=rng.uniform(0.5, 3, len(table)).round(3)) if timed else table


def create_wide_table(participant_count=6, item_count=24):
    """Return simulated responses by item. A table with more participants or items begins like a smaller one."""
    items = create_trials([""], 0, item_count)[["angle", "pair"]]
    incorrect = items["pair"].map({"same": "mirror", "mirror": "same"})
    for number in range(1, participant_count + 1):
        items[f"P{number}"] = items["pair"].where(np.random.default_rng(number).random(item_count) < 0.75, incorrect)
    return items


def flip_response(table, row=3):
    return table.assign(correct=table["correct"].mask(table.index == row, 1 - table["correct"]))


@pytest.fixture
def import_table(study, write):
    def import_file(table, name="lab.csv", **options):
        columns = {} if "rt" in table or "wide" in options else {"rt": "@none"}
        return cubeturn.import_data(study, write(table, name), columns=columns, **options)

    return import_file


@pytest.fixture
def assert_rejected(import_table, read_study_files):
    def check(table, name, pattern="", **options):
        before = read_study_files()
        with pytest.raises(UserError, match=f"Nothing was imported: .*{pattern}") as error:
            import_table(table, name, **options)
        assert read_study_files() == before
        return str(error.value)

    return check


@pytest.fixture
def read_imports(study):
    """Return the bytes of each stored import by its id."""
    return lambda: {path.stem[-12:]: path.read_bytes() for path in study.glob("participants/_imported/*.csv")}


def test_replace_changes_only_the_corrected_one_of_two_files_with_one_name(study, stored, import_table, read_imports):
    import_table(create_trials(["001"], 1), "am/001.csv")
    morning = read_imports()
    import_table(create_trials(["001"], 2), "pm/001.csv", add=True)
    [(afternoon_id, afternoon_content)] = read_imports().items() - morning.items()
    corrected = flip_response(create_trials(["001"], 2))
    assert afternoon_id in import_table(corrected, "pm/001.csv", replace=True).describe()
    assert len(stored()) == 32
    assert morning.items() < read_imports().items()
    assert [(item.sidecar.id, item.content) for item in read_archived_imports(study)] == [
        (afternoon_id, afternoon_content)
    ]


def test_replace_keeps_the_pre_test_and_the_corrected_files_session(stored, import_table, assert_rejected):
    for seed, session in enumerate(["pre", "post"]):
        import_table(create_trials(["001"], seed), f"{session}/001.csv", constants={"session": session})
    corrected = flip_response(create_trials(["001"], 1))
    assert_rejected(corrected, "post/001.csv", "pass replace=True")
    import_table(corrected, "post/001.csv", replace=True)
    responses = stored().groupby("session")["correct"].agg(list).to_dict()
    assert responses == {"pre": create_trials(["001"], 0)["correct"].tolist(), "post": corrected["correct"].tolist()}


@pytest.mark.slow
@pytest.mark.parametrize("timed", [True, False])
def test_replace_without_the_prefix_changes_only_the_corrected_lab(stored, import_table, read_imports, timed):
    lab_a, lab_b = (create_trials(["1", "2", "3"], seed, timed=timed) for seed in (1, 2))
    import_table(lab_a, "labA/data.csv")
    imports_of_a = read_imports()
    import_table(lab_b, "labB/data.csv", prefix="B-")
    import_table(flip_response(lab_b), "labB/data.csv", replace=True)
    assert imports_of_a.items() < read_imports().items()
    import_table(flip_response(lab_a), "labA/data.csv", replace=True)
    table = stored().sort_values("participant", kind="stable")
    assert table["participant"].unique().tolist() == ["1", "2", "3", "B-1", "B-2", "B-3"]
    assert table["correct"].tolist() == [*flip_response(lab_a)["correct"], *flip_response(lab_b)["correct"]]


def test_each_file_of_a_directory_replaces_its_own_import(study, stored, write):
    tables = {name: create_trials([name], seed) for seed, name in enumerate("123")}
    for name, table in tables.items():
        directory = write(table, f"raw/{name}/data.csv").parents[1]
    cubeturn.import_data(study, directory)
    tables["1"] = flip_response(tables["1"])
    tables["3"]["rt"] += 0.25
    for name, table in tables.items():
        write(table, f"raw/{name}/data.csv")
    cubeturn.import_data(study, directory, replace=True)
    assert len(list_archived_ids(study)) == 2
    table = stored().sort_values("participant", kind="stable")
    expected = pd.concat(tables.values())
    assert table["correct"].tolist() == expected["correct"].tolist()
    assert table["rt"].tolist() == pytest.approx(expected["rt"].tolist())


def test_ambiguous_replacement_lists_options_that_work_in_the_shell(study, stored, write, import_table):
    for seed, session in enumerate(["pre", "post"]):
        table = create_trials(["001"], seed, timed=False)
        import_table(table, f"{session}/001.csv", constants={"session": session})
    arguments = ["import", str(study), str(write(flip_response(table), "post/001.csv")), "--column", "rt=@none"]
    message = str(CliRunner().invoke(app, [*arguments, "--replace"]).exception)
    assert message.count("--replace-import") == 2
    [hint] = re.findall(r"(--replace-import \w+) \(001.csv, session post", message)
    assert CliRunner().invoke(app, [*arguments, *shlex.split(hint)]).exit_code == 0
    assert stored()["session"].value_counts().to_dict() == {"pre": 16, "post": 16}
    assert stored().query("session == 'post'")["correct"].tolist() == flip_response(table)["correct"].tolist()
    assert "already replaced" in str(CliRunner().invoke(app, [*arguments, *shlex.split(hint)]).exception)


def test_correction_of_one_participant_keeps_the_others_of_the_import(stored, import_table):
    table = create_trials(["1", "2", "3"], 1)
    import_table(table)
    import_table(flip_response(table)[:16], "one.csv", replace=True)
    assert (
        stored().sort_values("participant", kind="stable")["correct"].tolist()
        == flip_response(table)["correct"].tolist()
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [{"participant_count": 7}, {"item_count": 32}])
def test_longer_wide_copy_without_the_prefix_is_rejected(study, stored, import_table, assert_rejected, size):
    import_table(create_wide_table(), prefix="A-", **WIDE)
    cubeturn.withdraw(study, "A-P2")
    longer = create_wide_table(**size)
    message = assert_rejected(longer, "longer.csv", 'pass prefix="A-"', **WIDE)
    assert "replace=True and distinct" not in message  # That would restore the withdrawn participant.
    assert_rejected(longer, "longer.csv", add=True, **WIDE)
    import_table(longer, "longer.csv", prefix="A-", **WIDE)
    expected_ids = [f"A-{name}" for name in longer.filter(like="P") if name != "P2"]
    assert stored()["participant"].value_counts().to_dict() == dict.fromkeys(expected_ids, len(longer))


@pytest.mark.slow
@pytest.mark.parametrize("accuracy", [0.75, 1])
def test_table_without_rts_and_with_one_id_changed_is_a_correction(stored, import_table, assert_rejected, accuracy):
    table = create_trials(list("123456"), 1, accuracy=accuracy, timed=False)
    import_table(table)
    corrected = table.replace({"participant": {"6": "60"}})
    assert_rejected(corrected, "corrected.csv", "id 60 .* under the id 6.*replace=True")
    import_table(corrected, "corrected.csv", replace=True)
    assert set(stored()["participant"]) == {"1", "2", "3", "4", "5", "60"}


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"add": True}, {"prefix": "B-"}, {"constants": {"session": "post"}}])
def test_sorted_copy_without_rts_is_rejected(import_table, assert_rejected, options):
    import_table(create_wide_table(), **WIDE)
    message = assert_rejected(create_wide_table().sort_values(["angle", "pair"]), "sorted.csv", **WIDE, **options)
    assert ("replace=True instead of add" in message) == ("add" in options)


def test_table_without_rts_gets_a_session_by_replacement(stored, import_table, assert_rejected):
    import_table(create_wide_table(), **WIDE)
    assert_rejected(create_wide_table(), "lab.csv", "replace=True", constants={"session": "pre"}, **WIDE)
    import_table(create_wide_table(), constants={"session": "pre"}, replace=True, **WIDE)
    assert stored()["session"].tolist() == ["pre"] * 6 * 24


def test_reordered_trials_with_rts_are_rejected_under_another_id_or_in_part(import_table, assert_rejected):
    table = create_trials(["1"], 1, 48)
    import_table(table)
    assert_rejected(table.sort_values("rt").assign(participant="9"), "other.csv", "under the id 1", add=True)
    assert_rejected(table.sort_values("rt")[5:], "part.csv", "repeats trials", add=True)


def test_table_without_rts_that_was_appended_to_itself_is_rejected(assert_rejected):
    table = create_trials(["1", "2"], 1, 24, timed=False)
    assert_rejected(pd.concat([table, table]), "twice.csv", "each row twice")


def test_participants_without_errors_are_imported_without_options(study, stored, import_table):
    for name in "123":
        import_table(create_trials([name], 0, accuracy=1, timed=False), f"{name}.csv")
    cubeturn.withdraw(study, "2")
    import_table(create_trials(["4", "5"], 0, accuracy=1, timed=False), "later.csv")
    assert set(stored()["participant"]) == {"1", "3", "4", "5"}


def test_two_labs_with_a_short_test_and_equal_ids_are_imported(stored, import_table):
    ids = [str(number) for number in range(60)]
    import_table(create_trials(ids, 1, 8, 0.9, timed=False), "a.csv")
    import_table(create_trials(ids, 2, 8, 0.9, timed=False), "b.csv", prefix="B-")
    import_table(create_trials(ids, 3, 8, 0.9, timed=False), "post.csv", constants={"session": "post"})
    assert len(stored()) == 3 * 60 * 8


def test_distinct_imports_a_participant_whose_responses_match_by_chance(study, stored, import_table, assert_rejected):
    table = create_trials(["1"], 1, 48, timed=False)
    import_table(table, "1.csv")
    assert_rejected(table.assign(participant="2"), "2.csv", r'distinct=\["2"\]', add=True)
    import_table(table.assign(participant="2"), "2.csv", distinct=["2"])
    assert not import_table(table.assign(participant="2"), "2.csv", distinct=["2"]).changed
    assert len(stored()) == 96


def test_add_asks_about_a_participant_who_responds_as_in_the_first_file(stored, import_table, assert_rejected):
    perfect = create_trials(["1"], 0, accuracy=1, timed=False)
    morning, afternoon = (pd.concat([perfect, create_trials(["2", "3"], seed, timed=False)]) for seed in (1, 2))
    import_table(morning, "am.csv")
    assert_rejected(afternoon, "pm.csv", r'distinct=\["1"\] and add=True', add=True)
    import_table(afternoon, "pm.csv", add=True, distinct="1")
    assert stored()["participant"].value_counts().tolist() == [32] * 3


@pytest.mark.slow
@pytest.mark.parametrize(("timed", "has_items"), [(True, False), (False, True), (False, False)])
def test_withdrawn_participants_sorted_rows_are_rejected(study, import_table, assert_rejected, timed, has_items):
    table = create_trials(["1", "2"], 1, 48, timed=timed)
    table = table.assign(trial_id=[f"item {number % 48}" for number in table.index]) if has_items else table
    import_table(table)
    cubeturn.withdraw(study, "2")
    assert_rejected(table[48:].sort_values(["correct", "angle"]).assign(participant="9"), "new.csv", "withdrawn")


def test_withdrawal_record_of_format_2_still_rejects_its_trials(study, import_table, assert_rejected):
    table = create_trials(["1", "2"], 1)
    import_table(table)
    cubeturn.withdraw(study, "2")
    [path] = study.glob("participants/_withdrawn/*.json")
    record = {name: json.loads(path.read_text())[name] for name in ("participant", "id_hash", "withdrawn")}
    hashes = truncate_hashes(hash_windows(table["rt"][16:].to_numpy(), np.zeros(16, int)))
    path.write_text(json.dumps(record | {"format": 2, "stretches": hashes[hashes > 0].tolist()}))
    assert_rejected(table[16:].assign(participant="9"), "new.csv", "withdrawn")


@pytest.mark.slow
@pytest.mark.parametrize("error_count", [1, 4])
def test_many_response_patterns_share_a_withdrawal_fingerprint(error_count):
    """Enumerate all patterns with this error count, as a reader with the record and the items could."""
    table = create_trials(["1"], 0, 13, timed=False)
    sidecar = ImportSidecar(task="rotation", id="", input=SourceFile.from_name("lab.csv", ""))
    patterns = (
        table.assign(correct=~table.index.isin(rows)) for rows in itertools.combinations(range(13), error_count)
    )
    fingerprints = pd.Series([next(create_fingerprints(pattern, sidecar)) for pattern in patterns])
    assert fingerprints.value_counts().min() >= 13


@pytest.mark.slow
@pytest.mark.parametrize("new_ids", [{}, {"2": "20"}, {"1": "2", "2": "1"}])
def test_withdrawal_removes_the_participant_from_replaced_imports_under_any_earlier_id(study, import_table, new_ids):
    table = create_trials(["1", "2", "3"], 1)
    import_table(table)
    renamed = flip_response(table, 40).replace({"participant": new_ids})
    import_table(renamed, replace=True)
    import_table(flip_response(renamed, 41), replace=True)
    cubeturn.withdraw(study, new_ids.get("2", "2"))
    archived = [pd.read_csv(path) for path in study.glob("set-aside/imports/*.csv")]
    assert [rows["rt"].tolist() for rows in archived] == [table.query("participant != '2'")["rt"].tolist()] * 2


def test_participant_who_is_only_in_a_replaced_import_can_withdraw(study, import_table, assert_rejected):
    table = create_trials(["1", "2"], 1)
    import_table(table)
    import_table(table[:16], replace=True)
    cubeturn.withdraw(study, "2")
    [archived] = study.glob("set-aside/imports/*.csv")
    assert set(pd.read_csv(archived)["participant"]) == {1}
    assert_rejected(table[16:].assign(participant="9"), "new.csv", "withdrawn")
    cubeturn.withdraw(study, "1")
    assert not list(study.glob("set-aside/imports/*"))


@pytest.mark.slow
@pytest.mark.parametrize("timed", [True, False])
def test_replace_restores_archived_table_with_its_options(study, stored, import_table, timed):
    table = create_trials(["1", "2"], 1, timed=timed).assign(hand=["left", "right"] * 16)
    import_table(create_trials(["1"], 2, timed=timed), "other lab.csv")
    import_table(table, prefix="B-", constants={"session": "pre"}, factors=["hand"])
    expected = stored()
    corrected = pd.concat([flip_response(table), create_trials(["3"], 3, timed=timed).assign(hand="left")])
    import_table(corrected, prefix="B-", constants={"group": "trained"}, factors=["hand"], replace=True)
    [path] = study.glob("set-aside/imports/*.csv")
    with pytest.raises(UserError, match="pass replace=True"):
        cubeturn.import_data(study, path)
    cubeturn.import_data(study, path, replace=True)
    pd.testing.assert_frame_equal(stored(), expected)
    assert len(list_archived_ids(study)) == 2


def test_replace_does_not_prefix_ids_that_have_the_prefix(study, stored, write, import_table):
    table = create_trials(["1", "2"], 1)
    import_table(table, prefix="B-")
    cubeturn.import_data(study, people=write("participant,iq\nB-1,100\n", "people.csv"))
    import_table(flip_response(table).assign(participant="B-" + table["participant"]), replace=True)
    assert set(stored()["participant"]) == {"B-1", "B-2"}


@pytest.mark.slow
@pytest.mark.parametrize("timed", [True, False])
def test_replace_with_empty_constant_drops_the_label(stored, import_table, timed):
    table = create_trials(["1", "2"], 1, timed=timed)
    import_table(table, constants={"session": "pre"})
    import_table(table, constants=["session="], replace=True)
    assert stored()["session"].isna().tolist() == [True] * len(table)
