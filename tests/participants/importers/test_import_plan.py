"""Each trial is stored once, and a failed import leaves the study as it was."""

import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

import cubeturn
from cubeturn import UserError
from cubeturn.core import transaction
from cubeturn.core.messages import use_shell_syntax
from cubeturn.core.tables import limits


@pytest.fixture
def trials(inputs):
    return pd.read_csv(inputs / "clean.csv", dtype={"participant": str})


def test_import_of_stored_trials_in_any_format_changes_nothing(study, inputs, read_study_files):
    cubeturn.import_data(study, inputs / "clean.csv")
    before = read_study_files()
    for name in ("clean.csv", "semicolons.csv", "titled.xlsx", "unfolded-angles.csv"):
        assert "Nothing new" in cubeturn.import_data(study, inputs / name).describe()
    assert read_study_files() == before


@pytest.fixture
def assert_rejected(study, read_study_files):
    def check_rejection(files, pattern, **options):
        before = read_study_files()
        with use_shell_syntax(), pytest.raises(UserError, match=f"Nothing was imported: .*{pattern}"):
            cubeturn.import_data(study, files, **options)
        assert read_study_files() == before

    return check_rejection


def create_quantised_trials(participant_ids, trial_count, seed):
    """Return trials with RTs that were read once a frame at 60 Hz, so that many are equal by chance."""
    rng = np.random.default_rng(seed)
    size = len(participant_ids) * trial_count
    table = {
        "participant": np.repeat(participant_ids, trial_count),
        "angle": rng.choice([0, 60], size),
        "pair": "same",
        "correct": 1,
    }
    return pd.DataFrame(table).assign(rt=(rng.normal(40, 4, size).round() / 60).round(4))


@pytest.mark.slow
@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("decimals", [2, 3])
def test_import_of_raw_and_combined_files_stores_each_trial_once(
    study, stored, trials, write, together, order, decimals
):
    """A spreadsheet has rounded its RTs and dropped the ids' zeros."""
    trials["rt"] += 0.0003
    raw = [write(rows, f"{participant_id}.csv") for participant_id, rows in trials.groupby("participant")]
    merged = write(trials.assign(participant=trials["participant"].str.lstrip("0")).round(decimals), "all.csv")
    for files in [[*raw, merged][::order]] if together else [raw, merged][::order]:
        cubeturn.import_data(study, files)
    assert stored().groupby("participant").size().tolist() == [24] * 4


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"add": True}, {"constants": {"session": "2"}}])
def test_import_rejects_sorted_copy(study, trials, write, assert_rejected, options):
    cubeturn.import_data(study, write(trials))
    assert_rejected(
        write(trials.sort_values("rt"), "sorted.csv"), "repeats trials that are in import \\w+ .lab.csv", **options
    )


@pytest.mark.slow
@pytest.mark.parametrize("header", [True, False])
def test_import_of_file_appended_to_itself_stores_each_trial_once(study, stored, inputs, write, header):
    text = (inputs / "clean.csv").read_text()
    cubeturn.import_data(study, write(text + (text if header else text.partition("\n")[2])))
    assert len(stored()) == 96


def test_import_rejects_rows_doubled_within_file(trials, write, assert_rejected):
    assert_rejected(write(trials.loc[trials.index.repeat(2)]), "many rows twice in a row")
    assert_rejected(
        write(pd.concat([trials[:24], trials[4:22]])), "id 001 in lab.csv repeats trials that are in lab.csv"
    )
    assert_rejected(
        write(pd.concat([trials, trials[:24].assign(participant="9")])), "id 9 in lab.csv repeats trials .* id 001"
    )


def test_import_of_post_test_keeps_pre_test(study, stored, write, assert_rejected):
    pre, post = (
        write(create_quantised_trials(["001"], 480, seed), f"{name}/001.csv")
        for seed, name in enumerate(["pre", "post"])
    )
    cubeturn.import_data(study, pre)
    assert_rejected(
        post, "id 001 in 001.csv has other trials in import .*--replace.*--add.*--set session=NAME.*--prefix"
    )
    cubeturn.import_data(study, post, constants={"session": "post"})
    assert_rejected(pre, "under another session", constants={"session": "pre"})
    cubeturn.import_data(study, pre, constants={"session": "pre"}, replace=True)
    assert stored()["session"].value_counts().to_dict() == {"pre": 480, "post": 480}
    assert not cubeturn.import_data(study, [pre, post]).changed


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"add": True}, {"constants": {"run": "2"}}, {"factors": ["day"]}])
def test_import_of_second_day_keeps_trials_that_match_by_chance(study, stored, write, assert_rejected, options):
    participant_ids = [str(number) for number in range(10)]
    cubeturn.import_data(study, write(create_quantised_trials(participant_ids, 480, 1), "monday.csv"))
    friday = write(create_quantised_trials(participant_ids, 48, 2).assign(day="friday"), "friday.csv")
    assert_rejected(friday, "has other trials")
    assert len(cubeturn.import_data(study, friday, **options).trials) == 480
    both = write(
        pd.concat([create_quantised_trials(participant_ids, 480, 1), create_quantised_trials(participant_ids, 48, 2)]),
        "both.csv",
    )
    assert not cubeturn.import_data(study, both).changed
    assert len(stored()) == 5280


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lab.csv", "lab, corrected.csv"])
@pytest.mark.parametrize(
    "correction",
    [
        lambda table: table.replace({"participant": {"002": "012"}}),
        lambda table: table.assign(rt=(table["rt"] - 0.017).round(3)),
        lambda table: table.assign(rt=table["rt"].mask(table.index == 11, 9.9)),
        lambda table: table.assign(correct=table["correct"].mask(table.index == 5, 1 - table["correct"])),
        lambda table: table.drop(index=10),
        lambda table: table.replace({"participant": {"001": "002", "002": "001"}}),
    ],
)
def test_import_requires_replace_for_corrected_file(study, stored, trials, write, assert_rejected, correction, name):
    cubeturn.import_data(study, write(trials))
    corrected = correction(trials)
    assert_rejected(write(corrected, name), "")
    assert "Replaced: " in cubeturn.import_data(study, write(corrected, name), replace=True).describe()
    actual, expected = (table.groupby("participant").agg(list)[["rt", "correct"]] for table in (stored(), corrected))
    assert actual.to_dict() == expected.to_dict()


def test_import_requires_replace_when_participant_is_missing(study, stored, trials, write, assert_rejected):
    cubeturn.import_data(study, write(trials))
    assert_rejected(write(trials[24:]), "a file named like lab.csv was imported before")
    cubeturn.import_data(study, write(trials[24:]), replace=True)
    assert set(stored()["participant"]) == {"002", "010", "A7"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lab.csv", "later.csv"])
def test_import_of_longer_file_extends_run_and_keeps_exact_rts(study, stored, trials, write, name):
    trials["rt"] += 0.0002
    cubeturn.import_data(study, write(trials[:30]))
    assert len(cubeturn.import_data(study, write(trials.round(3), name)).trials) == 66
    assert stored().sort_values("input_row")["rt"].tolist() == pytest.approx(
        [*trials["rt"][:30], *trials["rt"][30:].round(3)]
    )
    assert stored().groupby("participant")["run"].nunique().max() == 1


def test_import_rejects_two_labs_with_equal_ids_without_prefix(study, stored, write, assert_rejected):
    labs = [write(create_quantised_trials(["1", "2", "3"], 24, seed), f"raw/lab{seed}/data.csv") for seed in (1, 2)]
    assert_rejected(labs[0].parents[1], "id 1 in lab2/data.csv has other trials in lab1/data.csv")
    assert not study.exists()
    assert_rejected(labs, "correct no earlier import", replace=True)
    cubeturn.import_data(study, labs[0])
    cubeturn.import_data(study, labs[1], prefix="B-")
    assert stored()["participant"].nunique() == 6


def test_import_rejects_one_id_in_two_spellings_or_two_groups(study, write, assert_rejected):
    assert_rejected(write(create_quantised_trials(["7", "007"], 24, 1)), "id 007 in lab.csv has other trials")
    cubeturn.import_data(study, write(create_quantised_trials(["7"], 24, 1).assign(group="a", session="pre")))
    assert_rejected(
        write(create_quantised_trials(["7"], 24, 2).assign(group="b", session="post"), "b.csv"), "is in another group"
    )
    with pytest.raises(UserError, match="one of two groups of one id"):
        cubeturn.import_data(study, write(create_quantised_trials(["8"], 24, 3).assign(group=["a", "b"] * 12), "c.csv"))


def test_import_of_directory_adds_file_with_stored_name(study, stored, trials, write, assert_rejected):
    files = [
        write(rows, f"raw/{participant_id}/data.csv") for participant_id, rows in trials[:48].groupby("participant")
    ]
    cubeturn.import_data(study, files)
    third = write(trials[48:72], "raw/010/data.csv")
    assert_rejected(third, "a file named like data.csv")
    assert_rejected(third, "could correct 2 imports", replace=True)
    cubeturn.import_data(study, third.parents[1])
    cubeturn.import_data(study, write(trials[72:], "A7/data.csv"), add=True)
    assert len(stored()) == 96


def test_import_never_replaces_recorded_run(study, trials, write, assert_rejected, store_session):
    cubeturn.init(study)
    labels = {"observer": "human", "task": "rotation", "practice": False}
    store_session(study, trials[:24].assign(**labels, correct=trials["correct"] == 1))
    assert not cubeturn.import_data(study, write(trials[:24])).changed
    for options in ({}, {"replace": True}, {"constants": {"session": ""}}):
        assert_rejected(
            write(trials[24:48].assign(participant="1", run="3")),
            "the run participants/001/rotation_run1.csv",
            **options,
        )


def test_import_reuses_saved_mapping_after_its_correction(study, stored, trials, write):
    source_table = trials.assign(pair=trials["pair"].str[0], rt=trials["rt"] * 1000).rename(columns={"pair": "kind"})
    first = write(source_table[:48], "first.csv")
    second = write(source_table[48:], "second.csv")
    cubeturn.import_data(study, first, columns=["pair=kind"], values=["same=m", "mirror=s"], rt_unit="ms")
    cubeturn.import_data(study, first, values=["same=s", "mirror=m"], replace=True)
    cubeturn.import_data(study, second)
    table = stored().sort_values("participant", kind="stable")
    assert table["pair"].tolist() == trials["pair"].tolist() and table["rt"].tolist() == trials["rt"].tolist()


def test_import_adds_second_loop_and_replaces_wrong_task(study, stored, trials, write):
    first = trials["rt"].where(trials.index % 2 == 0)
    wide = trials.assign(rt=first, rt2=trials["rt"].where(first.isna()), loop=trials.index % 2)
    cubeturn.import_data(study, write(wide), where={"loop": "0"})
    cubeturn.import_data(study, write(wide), where={"loop": "1"}, columns={"rt": "rt2"}, add=True)
    assert stored().sort_values("input_row")["rt"].tolist() == trials["rt"].tolist()
    cubeturn.import_data(study, write(wide), "rotation-action", where={"loop": "0"}, replace=True)
    assert stored()["task"].value_counts().to_dict() == {"rotation": 48, "rotation-action": 48}


def test_saved_mapping_of_later_file_does_not_change_earlier_import(study, read_study_files, trials, write):
    coded = trials.assign(pair=(trials["pair"] == "same").astype(int))
    first = write(coded[:48], "first.csv")
    cubeturn.import_data(study, first, values=["same=1", "mirror=0"])
    cubeturn.import_data(study, write(coded[48:], "second.csv"), values=["same=0", "mirror=1"])
    before = read_study_files()
    cubeturn.import_data(study, first, "rotation")
    assert read_study_files() == before


def test_failed_import_leaves_study_unchanged(study, read_study_files, trials, write, monkeypatch):
    cubeturn.import_data(study, write(trials[:24], "a.csv"))
    before = read_study_files()
    valid_files = [write(trials[24:48], "b.csv"), write(trials[48:72], "c.csv")]
    with pytest.raises(UserError, match=r"d\.csv, row 2"):
        cubeturn.import_data(study, [*valid_files, write(trials[72:].assign(pair="?"), "d.csv")])
    writers = iter([transaction.write_atomically])

    def write_until_disk_is_full(*arguments):
        if writer := next(writers, None):
            return writer(*arguments)
        raise OSError("No space left on device")

    monkeypatch.setattr(transaction, "write_atomically", write_until_disk_is_full)
    with pytest.raises(OSError, match="No space"):
        cubeturn.import_data(study, valid_files)
    assert read_study_files() == before


@pytest.mark.slow
def test_concurrent_imports_store_each_trial_once(study, stored, trials, write):
    files = [write(trials[:rows], f"{rows}/lab.csv") for rows in (96, 96)] + [write(trials, "other.csv")]
    program = "import cubeturn, sys; cubeturn.import_data; import pandas; input(); cubeturn.import_data(*sys.argv[1:])"
    processes = [
        subprocess.Popen([sys.executable, "-c", program, study, file], stdin=subprocess.PIPE) for file in files
    ]
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0, 0] and len(stored()) == 96


class RedirectingHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/download":
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", "/titled.xlsx")
        return self.end_headers()


@pytest.fixture
def server_url(inputs, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RedirectingHandler, directory=inputs)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_import_of_redirected_url_uses_final_file_name(study, server_url):
    assert len(cubeturn.import_data(study, f"{server_url}/download").trials) == 96


def test_import_of_url_reads_table_and_rejects_invalid_responses(study, server_url, monkeypatch):
    assert len(cubeturn.import_data(study, f"{server_url}/titled.xlsx?token=secret").trials) == 96
    for path, message in [("/", "is a web page"), ("/missing.csv", "Could not fetch.*404")]:
        with pytest.raises(UserError, match=message):
            cubeturn.import_data(study, server_url + path)
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    with pytest.raises(UserError, match="over the limit"):
        cubeturn.import_data(study, f"{server_url}/clean.csv")
