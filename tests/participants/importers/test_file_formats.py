"""Each file format gives the result of clean.csv, or an error with a hint that leads to it."""

import json
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy.io import savemat
from typer.testing import CliRunner

import cubeturn
from cubeturn.cli.main import app
from cubeturn.core.errors import UserError
from cubeturn.core.messages import use_shell_syntax
from cubeturn.participants.importers.khazoum import read_khazoum
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.support.imported_trials import compute_accuracy, compute_slope

CLEAN_SLOPE = 13.2431  # of clean.csv, in ms/deg
PLACEHOLDER = "NAME|MEANING|VALUE|TASK|DEGREES|COLUMN"
HEADER = "participant,angle,pair,correct,rt\n"
BUILDER_OPTIONS = {
    "columns": ["rt=answer.rt", "correct=answer.corr", "angle=picture", "pair=picture", "response=answer.keys"],
    "patterns": [r"angle=_(\d+)"],
    "values": ["pair.mirror=*_R.jpg", "pair.same=*", "same=s", "mirror=d"],
}
CODED_OPTIONS = {
    "columns": {"participant": "Subject", "practice": "Phase", "pair": "Kind", "angle": "Deg", "correct": "Acc"},
    "values": {"invalid": "-3"},
    "rt_unit": "ms",
}


@pytest.mark.parametrize(
    ("name", "options", "trial_count", "accuracy"),
    [
        ("clean.csv", {}, 96, 0.916667),
        ("semicolons.csv", {}, 96, 0.916667),
        ("titled.xlsx", {}, 96, 0.916667),
        ("repeated-header.csv", {}, 96, 0.916667),
        ("unfolded-angles.csv", {}, 96, 0.916667),
        ("builder-wide.csv", BUILDER_OPTIONS, 96, 0.916667),
        ("coded-accuracy.txt", CODED_OPTIONS, 96, 0.916667),
        ("no-mirror-at-zero.csv", {}, 84, 0.928571),
    ],
)
def test_import_gives_the_same_slope_for_each_format(study, stored, inputs, name, options, trial_count, accuracy):
    cubeturn.import_data(study, inputs / name, **options)
    table = stored()
    assert sorted(set(table["participant"])) == ["001", "002", "010", "A7"]
    assert (~table["practice"]).sum() == trial_count
    assert round(compute_accuracy(table), 6) == accuracy
    assert round(compute_slope(table), 4) == CLEAN_SLOPE


def test_import_labels_practice_trials_and_invalid_responses(study, inputs):
    trials = cubeturn.import_data(study, inputs / "coded-accuracy.txt", **CODED_OPTIONS).trials
    invalid = trials[trials["outcome"] == "invalid"]
    assert trials["practice"].sum() == 8
    assert len(invalid) == 3
    assert not invalid["correct"].any()
    assert invalid["response"].isna().all()


@pytest.mark.slow
def test_report_uses_only_complete_angles_if_a_design_cell_is_empty(study, inputs):
    cubeturn.import_data(study, inputs / "no-mirror-at-zero.csv")
    results = cubeturn.report(study, keep_all=True).results.query("subset == 'all'").set_index("measure")
    assert round(results.loc["accuracy", "estimate"], 6) == 0.928571
    assert round(results.loc["slope_ms_per_deg", "estimate"], 4) == CLEAN_SLOPE
    anova = results.loc["angle_by_pair_anova"]
    assert anova["df1"] == 2
    assert "complete angles" in anova["note"]
    assert "0°" in anova["note"]


@pytest.mark.slow
def test_report_names_a_participant_with_an_empty_cell(study, inputs):
    cubeturn.import_data(study, inputs / "empty-cell.csv")
    report = cubeturn.report(study, keep_all=True)
    results = report.results.query("subset == 'all'").set_index("measure")
    assert results.loc["angle_anova", ["n", "left_out"]].tolist() == [3, "010"]
    assert results.loc["slope_ms_per_deg", "n"] == 4
    assert "Excluded for lack of usable trials: 010." in report.path.read_text("utf-8")


@pytest.mark.slow
def test_report_names_a_participant_excluded_by_min_median_rt(study, inputs):
    cubeturn.import_data(study, inputs / "too-fast.csv")
    report = cubeturn.report(study)
    assert report.observers.set_index("participant")["excluded"].dropna().to_dict() == {"099": "min_median_rt"}
    assert "Too fast: median RT below 0.3 s</td><td>24</td><td>1</td><td>099<" in report.path.read_text("utf-8")


def test_import_rejects_an_aborted_run_alone_and_skips_it_among_other_files(study, inputs, write):
    with pytest.raises(UserError, match=r"header-only\.csv: a header and no trials"):
        cubeturn.import_data(study, inputs / "header-only.csv")
    assert not study.exists()
    files = [inputs / "header-only.csv", inputs / "clean.csv", write("participant,intro.text\n9,Welcome\n")]
    summary = cubeturn.import_data(study, files).describe()
    assert "Skipped header-only.csv: a header and no trials" in summary
    assert "Skipped lab.csv: no column" in summary
    assert "4 participants, 96 trials" in summary
    assert "median RT 2.340 s" in summary
    assert "180° (24)" in summary


def test_summary_lists_skipped_non_trial_rows(study, inputs):
    summary = cubeturn.import_data(study, inputs / "builder-wide.csv", **BUILDER_OPTIONS).describe()
    assert "rows 2, 27-28, 53-54, 79-80, 105: no pair, so not a trial" in summary


def test_import_skips_a_total_row(study, write):
    imported = cubeturn.import_data(study, write(HEADER + "1,60,same,1,2\nTotal,1260,9,16,40\n"))
    assert len(imported.trials) == 1
    assert "row 3: a spreadsheet's summary row" in imported.describe()


def test_import_reads_jspsych_towers_with_one_file_per_participant(study, write):
    rows = "rt,response,trial_type,task,kind,side,stands\n9000,null,instructions,,,,\nnull,null,html,fixation,s,l,1\n"
    rows += "812.5,q,html,response,s,l,1\n640,q,html,response,d,r,0\nnull,null,html,response,d,l,0\n"
    directory = write(rows, "raw/sub-07_2026.csv").parent
    trials = cubeturn.import_data(
        study,
        directory,
        "towers",
        {"participant": "@file", "distractor": "kind", "target_side": "side", "sample_stable": "stands"},
        ["same=s", "different=d", "left=q", "right=p", "left=l", "right=r"],
        "ms",
        patterns={"participant": r"sub-(\d+)"},
        where={"task": "response"},
    ).trials
    assert trials[["participant", "distractor", "sample_stable", "correct", "outcome"]].to_numpy().tolist() == [
        ["07", "same", True, True, "answered"],
        ["07", "different", False, False, "answered"],
        ["07", "different", False, False, "timeout"],
    ]
    assert trials["rt"][:2].tolist() == [0.8125, 0.64]


def test_import_reads_space_delimited_text_without_a_header(study, write):
    file = write("7  1  60 1 hit  0.912\n7  2 300 0 incorrect 1.5\n7  3 0 1 True 0.7\n", "out.txt")
    columns = {"participant": "1", "angle": "3", "pair": "4", "correct": "5", "rt": "6"}
    trials = cubeturn.import_data(
        study, file, columns=columns, values={"same": "1", "mirror": "0"}, constants={"axis": "plane"}
    ).trials
    assert trials[["angle", "pair", "response", "axis"]].to_numpy().tolist() == [
        [60, "same", "same", "plane"],
        [60, "mirror", "same", "plane"],
        [0, "same", "same", "plane"],
    ]


def test_import_derives_pair_from_the_correct_key_of_opensesame(study, write):
    text = "subject_nr,angle,correct_response,response,response_time,practice\n"
    text += "3,60,z,z,900,yes\n3,60,m,z,800,no\n3,0,m,None,5000,no\n"
    columns = {"participant": "subject_nr", "answer": "correct_response", "rt": "response_time"}
    trials = cubeturn.import_data(study, write(text), None, columns, {"same": "z", "mirror": "m"}, "ms").trials
    assert trials[["practice", "pair", "correct", "outcome"]].to_numpy().tolist() == [
        [True, "same", True, "answered"],
        [False, "mirror", False, "answered"],
        [False, "mirror", False, "timeout"],
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (HEADER + "1,60,same,1,2400\n", {}, "median RT of 1 is 2400 s, which is not plausible. Add --rt-unit ms"),
        (HEADER + "1,60,same,1,2.4\n", {"rt_unit": "ms"}, "Add --rt-unit s"),
        (HEADER + "1,60,same,1,2.4\n2,60,same,1,2400\n", {}, "Convert every RT to one unit"),
        (
            HEADER + "1,60,s,1,2.4\n",
            {},
            "unknown values .'s'; first in lab.csv, row 2.*--value MEANING=s, where MEANING is same or mirror",
        ),
        (HEADER + '1,60,"s\nx",1,2.4\n', {}, r"--value 'MEANING=s\*x'"),
        (HEADER + "1,60,0,1,2.4\n1,60,1,1,2.4\n", {}, "--value MEANING=0 --value MEANING=1"),
        (HEADER + "1,60,same,1,1\n1,0,same,0,1\n1,0,same,-3,1\n", {}, "--value MEANING=-3"),
        (HEADER + "1,60,same,1,slow\n", {}, "row 2: 'slow' in 'rt' is not a number.*--value rt.timeout=VALUE"),
        (HEADER + "1,3.14,same,1,2\n", {}, "radians"),
        (HEADER + "1,999,same,1,2\n", {}, "is not an angle"),
        (HEADER + ",60,same,1,2\n", {}, "is not a participant id"),
        (HEADER + "1,60,same,1,2,4\n", {}, "row 2 has 6 cells, but the header has 5"),
        ("participant,angle,pair,corrAns,rt\n1,60,same,1,2\n", {}, "no column for correct"),
        ("angle,pair,correct,rt\n60,same,1,2\n", {}, "participant=NAME .NAME is @file if each"),
        ("participant,angle,correct,rt\n1,60,1,2\n", {}, "pair=NAME .NAME is @none if it was not"),
        (HEADER + "1,60,same,1,2\n", {"columns": ["rt=rts"]}, "no column 'rts'.*rt=NAME .NAME is perhaps 'rt'"),
        (HEADER + "1,60,same,1,2\n", {"columns": ["RT=rt"]}, "cubeturn's name comes first"),
        (HEADER + "1,60,same,1,2\n", {"values": ["same=x", "mirror=x"]}, "two meanings"),
        ("phase," + HEADER + "Practice,1,60,same,1,2\n", {}, "--column practice=phase"),
        ("response," + HEADER + "mirror,1,60,same,1,2\n", {}, "contradicts 'response'"),
        ("rt," + HEADER + "3,1,60,same,1,2\n", {}, "Two columns are named 'rt'"),
    ],
)
def test_import_rejects_ambiguous_or_invalid_input_with_a_hint(study, write, text, options, message):
    with use_shell_syntax(), pytest.raises(UserError, match=message) as error:
        cubeturn.import_data(study, write(text), **options)
    assert "\n" not in str(error.value)
    assert not study.exists()


@pytest.mark.parametrize("name", ["response", "answer", "practice"])
def test_import_names_a_misspelled_source_of_a_general_column(study, inputs, name):
    with pytest.raises(UserError, match=f'has no column \'typo\'. Add columns=."{name}": "NAME"'):
        cubeturn.import_data(study, inputs / "clean.csv", columns={name: "typo"})


@pytest.mark.slow
def test_import_round_trips_trials_csv_and_skips_simulated_observers(study, stored, inputs, tmp_path):
    expected = cubeturn.import_data(tmp_path / "first", inputs / "coded-accuracy.txt", **CODED_OPTIONS).trials
    file = cubeturn.report(tmp_path / "first").path.with_name("trials.csv")
    table = pd.read_csv(file, dtype=str)
    pd.concat([table, table[:5].assign(observer="simulated", participant="sim")]).to_csv(file, index=False)
    assert "never imported as a participant" in cubeturn.import_data(study, file).describe()
    expected["run"] = table["run"]  # The report replaces a run's name if it is a file name, which may be identifying.
    pd.testing.assert_frame_equal(stored(), expected)


@pytest.mark.slow
def test_read_khazoum_returns_actions_consistent_with_trajectories(shared_data):
    trials = read_khazoum(shared_data / "khazoum2025" / "mr_vr_action.csv", BUNDLED_TASKS)
    assert set(trials["task"]) == {"rotation-action"}
    assert trials["object"].str.fullmatch("[UDLRFB]{9}").all()
    assert trials["action_angles"].map(json.loads).map(len).eq(trials["actions"]).all()
    final_angles = trials["trajectory"].map(lambda text: (json.loads(text) or [[0, 0]])[-1][1])
    assert (trials["action_angles"].map(json.loads).map(sum) - final_angles).abs().quantile(0.95) < 15
    assert trials.groupby("trial_id")[["pair", "angle"]].nunique().max().tolist() == [1, 1]


def import_with_suggestions(study, file, *initial_options):
    """Run `import`, and retry with each suggested option that has no placeholder. Return the last error, or ''."""
    options = list(initial_options)
    for _ in range(3):
        try:
            result = CliRunner().invoke(app, ["import", str(study), str(file), *options], catch_exceptions=False)
        except UserError as error:
            message = str(error)
        else:
            assert result.exit_code == 0
            return ""
        suggested_options = parse_suggested_options(message)
        if not suggested_options:
            break
        options += suggested_options
    return message


def parse_suggested_options(message):
    """Return the command-line arguments of the options in `message` that have no placeholder."""
    arguments = []
    for flag, value in re.findall(r"(--[a-z-]+) ('[^']*'|[^\s']+?)(?=[.,]?(?:\s|$))", message):
        if not re.search(PLACEHOLDER, value):
            arguments += [flag, *shlex.split(value)]
    return arguments


MATCH_OPTIONS = "--column pair=Match --value same=True --value mirror=False"
POSITIONAL_OPTIONS = "--column participant=1 --column angle=2 --column pair=3 --column correct=4 --column rt=5"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "initial_options", "slope"),
    [
        ("pavlovia-two-loops", "", 9.719),
        ("pavlovia-two-loops", "--column practice=trials.thisN --value test=* --value practice=", 9.719),
        ("gorilla-zones.csv", "", 9.698),
        ("instruction-key-first", "", 10.176),
        ("match-true-false.csv", MATCH_OPTIONS, 9.491),
        ("two-orientations.csv", f"{MATCH_OPTIONS} --column angle=RotationB-RotationA", 9.481),
        ("labjs.csv", "--column rt=duration", 10.108),
        ("jspsych.json", "", 10.146),
        ("eprime-raw-log.txt", "", 9.139),
        ("long.sav", "", 10.116),
        ("ptb.mat", f"{POSITIONAL_OPTIONS} --value same=1 --value mirror=0", 10.116),
    ],
)
def test_suggested_options_give_the_expected_slope(study, stored, inputs, name, initial_options, slope):
    if initial_options:
        assert import_with_suggestions(study, inputs / name) or name.startswith("pavlovia"), (
            "the import must ask for these options"
        )
        shutil.rmtree(study, ignore_errors=True)
    assert import_with_suggestions(study, inputs / name, *initial_options.split()) == ""
    trials = stored()
    assert compute_accuracy(trials) == pytest.approx(0.875)
    assert round(compute_slope(trials), 3) == slope


@pytest.fixture
def clean(inputs):
    return pd.read_csv(inputs / "clean.csv", dtype={"participant": str})


def insert_rows(clean, extra_labels, trial_labels, at_start=True, **overrides):
    """Return `clean` with extra rows: four before each participant's trials if `at_start`, else one before each trial.

    The extra rows get the columns in `extra_labels` and `overrides`, and the trials get `trial_labels`.
    """
    source_rows = clean.groupby("participant").head(4) if at_start else clean
    extra_rows = source_rows.assign(**{"rt": 9.0, **overrides, **extra_labels})
    table = pd.concat([extra_rows, clean.assign(**trial_labels)])
    return table.sort_values("participant", kind="stable") if at_start else table.sort_index(kind="stable")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra_labels", "trial_labels"),
    [
        ({"Procedure": "PracProc"}, {"Procedure": "TrialProc"}),
        ({"phase": "Übung"}, {"phase": "Haupt"}),
        ({"blockcode": "warm-up"}, {"blockcode": "one"}),
        ({"block": "practice_1"}, {"block": "1"}),
        ({"session": "practice"}, {"session": "main"}),
        ({"is_practice": "True"}, {"is_practice": "False"}),
        ({"pracLoop.thisN": "1"}, {"trials.thisN": "1"}),
        ({"list": "lists/practise.xlsx"}, {"list": "lists/a.xlsx"}),
    ],
)
def test_import_suggests_working_options_for_labelled_practice(study, stored, clean, write, extra_labels, trial_labels):
    assert import_with_suggestions(study, write(insert_rows(clean, extra_labels, trial_labels))) == ""
    assert stored()["practice"].sum() == 16
    assert round(compute_slope(stored()), 4) == CLEAN_SLOPE


@pytest.mark.parametrize(
    ("extra_labels", "trial_labels"),
    [({"part": "training"}, {"part": "a"}), ({"loop.thisN": "1"}, {"loop_2.thisN": "1"}), ({}, {"practice": "0"})],
)
def test_import_rejects_ambiguous_practice_labels(study, clean, write, extra_labels, trial_labels):
    assert "practice" in import_with_suggestions(study, write(insert_rows(clean, extra_labels, trial_labels)))


def test_import_rejects_a_practice_file_name_and_accepts_a_training_group(study, clean, write):
    assert "seems to be practice" in import_with_suggestions(study, write(clean, "day1_practice.csv"))
    assert (
        import_with_suggestions(
            study, write(clean.assign(arm=np.where(clean.index < 48, "training", "control")), "training.csv")
        )
        == ""
    )


@pytest.mark.slow
@pytest.mark.parametrize("correct", [0, 1])
@pytest.mark.parametrize(
    ("extra_labels", "trial_labels"),
    [({"trialcode": "blank"}, {"trialcode": "rotate"}), ({"what": "kreuz"}, {"what": "bild"}), ({}, {})],
)
def test_import_never_stores_rows_of_a_fixed_duration_screen(
    study, stored, clean, write, extra_labels, trial_labels, correct
):
    jitter = np.random.default_rng(0).uniform(0.495, 0.505, 96).round(4)
    message = import_with_suggestions(
        study, write(insert_rows(clean, extra_labels, trial_labels, at_start=False, rt=jitter, correct=correct))
    )
    if extra_labels:
        assert len(stored()) == 96
    else:
        assert "a screen of fixed length" in message


def test_import_neither_drops_timeouts_nor_treats_them_as_a_screen(study, stored, clean, write):
    is_timeout = clean.index % 8 == 0
    blank = clean.assign(correct=clean["correct"].astype("Int64").mask(is_timeout), rt=clean["rt"].mask(is_timeout))
    with pytest.raises(UserError, match="If they are timeouts"):
        cubeturn.import_data(study, write(blank))
    logged = clean.assign(
        rt=clean["rt"].mask(is_timeout, 8),
        correct=clean["correct"].mask(is_timeout, 0),
        ended=np.where(is_timeout, "limit", "key"),
    )
    assert import_with_suggestions(study, write(logged)) == ""
    assert stored()["outcome"].value_counts().to_dict() == {"answered": 84, "timeout": 12}


def test_import_requires_degrees_for_level_indices_in_the_angle_column(study, stored, clean, write):
    file = write(clean.assign(angle=clean["angle"] // 60 + 7))
    assert "--value angle.DEGREES=10" in import_with_suggestions(study, file)
    assert "angle.DEGREES=10" in import_with_suggestions(
        study, file, "--value", "0=7", "--value", "60=8", "--value", "120=9"
    )
    cubeturn.import_data(study, file, values={"0": "7", "60": "8", "angle.120": "9", "180": "10"})
    assert stored()["angle"].tolist() == clean["angle"].tolist()


@pytest.mark.slow
def test_report_omits_stability_if_distractor_was_not_recorded(study, inputs):
    cubeturn.import_data(study, inputs / "matching-no-distractor.csv", columns={"distractor": "@none"})
    report = cubeturn.report(study, keep_all=True)
    assert "Accuracy was above chance (87.50%" in report.findings[0] or "Accuracy was 87.50%" in report.findings[0]
    assert not report.results["measure"].str.contains("stability").any()
    assert "stability" not in report.path.read_text("utf-8").lower()


@pytest.mark.parametrize("zero_axis", ["", "0", "no rotation"])
def test_import_accepts_any_axis_at_zero_degrees(study, stored, clean, write, zero_axis):
    cubeturn.import_data(study, write(clean.assign(axis=np.where(clean["angle"] == 0, zero_axis, "in plane"))))
    assert round(compute_slope(stored()), 4) == CLEAN_SLOPE


def test_import_reports_all_errors_in_one_message(study, clean, write):
    coded = clean.assign(
        pair=clean["pair"].str[0], correct=clean["correct"].map({1: "ok", 0: "bad"}), rt=clean["rt"] * 1000
    )
    message = import_with_suggestions(study, write(coded.rename(columns={"participant": "Subject"})))
    assert all(f"MEANING={word}" in message for word in ("s", "m", "ok", "bad"))


@pytest.mark.slow
def test_summary_aggregates_skipped_rows_of_many_files(study, clean, write):
    rng = np.random.default_rng(0)
    for number in range(40):
        trials = clean[:24].assign(participant=number, rt=rng.uniform(1, 3, 24))
        directory = write(insert_rows(trials, {}, {}, at_start=False, angle=None, rt=None), f"many/{number}.csv").parent
    summary = cubeturn.import_data(study, directory).describe()
    assert "Skipped 960 rows in 40 files" in summary
    assert len(summary) < 1000


@pytest.mark.slow
def test_import_reads_the_same_trials_from_inquisit_jatos_spss_and_matlab(study, stored, clean, write, tmp_path):
    """Each holds the same trials, so all but the first must be skipped."""
    records = clean.to_dict("records")
    for participant, rows in clean.groupby("participant"):
        directory = write(rows.to_csv(index=False, sep="\t"), f"inquisit/{participant}.iqdat").parent
    write("[1, 2]", "inquisit/settings.json")
    coded = clean.assign(pair=(clean["pair"] == "same") + 1)
    pyreadstat.write_sav(coded, tmp_path / "labels.sav", variable_value_labels={"pair": {1: "mirror", 2: "same"}})
    savemat(
        tmp_path / "vectors.mat", {"data": {name: np.array(cells.tolist(), object) for name, cells in clean.items()}}
    )
    savemat(
        tmp_path / "structs.mat",
        {"trial": np.rec.fromrecords([tuple(row.values()) for row in records], names=list(clean))},
    )
    jatos = write(json.dumps(records[:48]) + "\n" + json.dumps({"trials": records[48:]}), "jatos.txt")
    for file in [directory, jatos, *(tmp_path / name for name in ("labels.sav", "vectors.mat", "structs.mat"))]:
        assert cubeturn.import_data(study, file).changed == (file == directory)
    assert len(stored()) == 96
    with pytest.raises(UserError, match="Use the txt log that E-Prime wrote"):
        cubeturn.import_data(study, write("x", "run.edat3"))
