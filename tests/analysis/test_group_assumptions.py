"""Tests between groups assume neither equal variances or censoring, nor random assignment, nor complete runs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup
from scipy import stats

import cubeturn
from cubeturn.analysis.design import effects
from cubeturn.analysis.report import apa, design
from cubeturn.analysis.statistics.censoring import estimate_cell_medians
from cubeturn.api.study.loader import open_study
from cubeturn.participants.exclusion_rules import KEEP_ALL, Exclusions
from cubeturn.participants.registry import Participant, register_participant
from tests.analysis import null_designs
from tests.analysis.null_designs import SCENARIOS
from tests.support.cohort_analysis import DEFAULT_RULES, analyse_dataset, analyse_study, get_results, load_dataset
from tests.support.reports import write_draft_report

DATA = Path(__file__).parent / "data"
BASELINE_ANCOVA = "group,session=post|session=pre"


@pytest.fixture
def analyse_trials(tmp_path):
    """Import a file of `data/` by name, or a table, into a new study, and return its analysed cohort."""

    def analyse(trials, rules=DEFAULT_RULES, by=(), **import_options):
        path = DATA / trials if isinstance(trials, str) else tmp_path / "trials.csv"
        if not isinstance(trials, str):
            trials.to_csv(path, index=False)
        cubeturn.import_data(tmp_path / "study", path, **import_options)
        return analyse_study(tmp_path / "study", rules, by)

    return analyse


def test_group_with_more_timeouts_differs_only_in_speed(analyse_trials):
    """The true slopes and accuracies are equal. Cell means give a difference of 4.53 ms/deg, p < .001."""
    cohort = analyse_trials("deadline.csv")
    slope = get_results(cohort).loc["group"]
    assert abs(slope["estimate"]) < 0.75 and slope["p"] > 0.5 and slope["estimator"] == "cell medians"
    assert get_results(cohort, "accuracy").loc["group", "p"] > 0.5
    assert get_results(cohort, "timeout_rate").loc["group", "p"] < 0.001
    assert get_results(cohort, "intercept_ms").loc["group", "p"] < 0.001
    assert "cell medians" in " ".join(design.describe_tests(cohort))


@pytest.mark.slow
def test_max_rt_is_treated_as_a_deadline(analyse_trials):
    trials = pd.read_csv(DATA / "deadline.csv")
    uncensored = trials.assign(rt=trials["rt"].fillna(8), correct=trials["correct"].mask(trials["rt"].isna(), 1))
    slope = get_results(analyse_trials(uncensored, Exclusions(max_rt=7.5))).loc["group"]
    assert abs(slope["estimate"]) < 0.75 and slope["estimator"] == "cell medians"


@pytest.mark.slow
def test_one_timeout_switches_every_level_to_medians(analyse_trials):
    trials = pd.read_csv(DATA / "unequal-variances.csv")
    trials.loc[0, ["rt", "correct"]] = [np.nan, 0]
    results = get_results(analyse_trials(trials))
    assert set(results.filter(regex="group|session", axis="index")["estimator"]) == {"cell medians"}


@pytest.mark.parametrize("seed", range(3))
def test_cell_medians_equal_numpy_medians_below_the_deadline(seed):
    rng = np.random.default_rng(seed)
    cell = pd.Series(rng.integers(60, size=400))
    true_ms = pd.Series(rng.lognormal(7, 0.4, len(cell)))
    timed_out = true_ms > 1300
    trials = pd.DataFrame({"ms": true_ms.mask(timed_out), "timed_out": timed_out, "correct": ~timed_out})
    trials["participant"] = (cell % 5).astype("category")
    medians = estimate_cell_medians(trials, cell, pd.Series(1300.0, trials.index))
    timeout_rate = timed_out.groupby(cell).transform("mean")
    expected = true_ms.groupby(cell).transform("median")
    assert medians[timeout_rate < 0.5].tolist() == pytest.approx(expected[timeout_rate < 0.5].tolist())
    assert (timeout_rate > 0.5).any() and (medians[timeout_rate > 0.5] > 1300).all()


def test_unequal_variances_get_welch_test(analyse_trials):
    interaction = get_results(analyse_trials("unequal-variances.csv", KEEP_ALL)).loc["group*session"]
    actual = interaction[["statistic", "df2", "p"]].tolist()
    assert actual == pytest.approx([1.59087587**2, 9.11812909, 0.145664175])


@pytest.mark.slow
def test_imported_groups_get_no_baseline_ancova(analyse_trials):
    cohort = analyse_trials("natural-groups.csv")
    assert not any(result.adjusted_for for result in cohort.results)
    assert get_results(cohort).loc["group*session", "p"] > 0.05


@pytest.mark.parametrize("entered_count", [0, 1])
@pytest.mark.slow
def test_baseline_ancova_requires_random_assignment_of_everyone(tmp_path, entered_count):
    cubeturn.import_data(tmp_path, DATA / "training" / "trials.csv", people=DATA / "training" / "people.csv")
    dataset, tasks = load_dataset(tmp_path)
    participants = []
    for index, participant_id in enumerate(dataset.responses["participant"].unique()):
        assigned = "entered" if index < entered_count else "random"
        participants.append(Participant(participant_id, "human", False, [], False, assigned=assigned))
    results = get_results(analyse_dataset(replace(dataset, participants=participants), tasks, KEEP_ALL))
    assert (BASELINE_ANCOVA in results.index) == (entered_count == 0)
    if entered_count == 0:
        actual = results.loc[BASELINE_ANCOVA, ["estimate", "statistic"]].tolist()
        assert actual == pytest.approx([-5.13829491, 14.3676641])


def test_unfinished_import_is_excluded(analyse_trials):
    cohort = analyse_trials("unfinished.csv")
    assert get_results(cohort).loc["all", ["estimate", "n"]].tolist() == pytest.approx([10.32, 12], abs=0.005)
    assert (cohort.trials["excluded"] == "min_completion").sum() == 2


@pytest.mark.parametrize(
    ("file_name", "factor", "participant_id", "expected_n"),
    [("one-mistyped-level.csv", "sex", "p0", 23), ("one-retested.csv", "band", "p1", 17)],
)
@pytest.mark.slow
def test_one_participant_does_not_make_a_factor_within(analyse_trials, file_name, factor, participant_id, expected_n):
    cohort = analyse_trials(file_name, factors=[factor])
    test = get_results(cohort).loc[factor]
    assert test["test"].startswith("Welch") and test["n"] == expected_n
    assert any(note.endswith(f": {participant_id}.") for note in cohort.notes)


@pytest.mark.slow
def test_session_that_few_participants_return_for_stays_within(analyse_trials):
    trials = pd.read_csv(DATA / "one-mistyped-level.csv").drop(columns="sex")
    has_returned = trials["participant"].isin(["p1", "p2", "p3", "p4"])
    test = get_results(analyse_trials(trials[has_returned | (trials["session"] == "pre")])).loc["session"]
    assert (test["test"], test["n"]) == ("t", 4)


@pytest.mark.slow
def test_age_that_differs_between_sessions_stays_a_covariate(analyse_trials):
    trials = pd.read_csv(DATA / "one-mistyped-level.csv").drop(columns="sex")
    number = trials["participant"].str[1:].astype(int)
    trials["age"] = 20 + number + ((trials["session"] == "post") & (number < 3))
    cohort = analyse_trials(trials, by=["age"], factors=["age"])
    assert get_results(cohort).loc["age", ["test", "n"]].tolist() == ["r", 24]
    assert cohort.factorial_results[0].scores.participants.loc[["p0", "p3"], "age"].tolist() == [20.5, 23]


def test_finding_names_partial_eta_squared_and_p(analyse_trials):
    cohort = analyse_trials("named-blocks.csv", factors=["posture=block"])
    text = apa.format_sentence(cohort.findings[0], include_test_statistics=False).striptags().replace("\u00a0", " ")
    assert "an effect of posture (ηp2 = .38, p = .010, N = 12)" in text.replace("ηp²", "ηp2")


@pytest.mark.slow
def test_covariate_missing_for_a_group_does_not_block_the_other(tmp_path):
    participants = pd.read_csv(DATA / "training" / "people.csv", dtype={"participant": str})
    participants["iq"] = (90 + participants.index * 7 % 31).where(participants["group"] == "trained")
    participants.to_csv(tmp_path / "people.csv", index=False)
    cubeturn.import_data(tmp_path / "study", DATA / "training" / "trials.csv", people=tmp_path / "people.csv")
    report = write_draft_report(tmp_path / "study", by=["iq", "anxiety"])
    results = report.results.query("measure == 'slope_ms_per_deg'").set_index("subset")
    assert results.loc["group*session|anxiety", "p"] < 0.05 and pd.isna(results.loc["group*session|iq", "p"])
    untested = Markup(report.path.read_text("utf-8").partition("Not tested")[2]).striptags()
    assert "For group “control”, fewer than two participants have a value of iq." in untested


@pytest.mark.slow
def test_accuracy_mean_and_test_come_from_one_sample(analyse_trials):
    trials = pd.read_csv(DATA / "one-mistyped-level.csv")
    is_guessing = trials["participant"] == "p3"
    cohort = analyse_trials(trials.assign(correct=trials["correct"].mask(is_guessing, trials.index // 2 % 2)))
    results = get_results(cohort, "accuracy")
    assert results.loc["all", "n"] == 23 and pd.isna(results.loc["all", "p"])
    test = results.loc["before min_accuracy"]
    assert (test["n"], test["df1"]) == (24, 23)
    assert test["statistic"] == pytest.approx((test["estimate"] - test["null"]) / test["sd"] * 24**0.5)


@pytest.mark.slow
def test_perfect_accuracy_does_not_change_the_conclusion(analyse_trials):
    trials = pd.read_csv(DATA / "unfinished.csv").assign(correct=1)
    trials.loc[0, ["rt", "correct"]] = [0.1, 0]
    cohort = analyse_trials(trials)
    assert get_results(cohort, "accuracy").loc["all", "estimate"] == 1
    assert "accuracy" not in [result.measure.name for result in cohort.overturned]


@pytest.mark.slow
def test_exclusions_are_counted_by_group_and_session(analyse_trials):
    trials = pd.read_csv(DATA / "unequal-variances.csv")
    is_fast = (trials["participant"] == "patients0") & (trials["session"] == "post")
    table = design.tabulate_exclusions(analyse_trials(trials.assign(rt=trials["rt"].mask(is_fast, trials["rt"] / 20))))
    assert [row[:4] for row in table.rows] == [
        ["controls, pre", "30", "0", "30"],
        ["controls, post", "30", "0", "30"],
        ["patients, pre", "10", "0", "10"],
        ["patients, post", "10", "1", "9"],
    ]


@pytest.mark.parametrize(("trial_count", "is_excluded"), [(23, True), (24, False)])
def test_recorded_run_is_judged_by_its_planned_trials(tmp_path, store_session, rotation, trial_count, is_excluded):
    cubeturn.init(tmp_path / "study")
    store_session(tmp_path / "study", rotation(people=1)[:trial_count], trials=48)
    responses = cubeturn.responses(tmp_path / "study")
    assert (responses["excluded"] == "min_completion").all() == is_excluded
    assert not responses.filter(like="planned").columns.size


@pytest.mark.parametrize(("task", "session", "is_named"), [("towers", "training", True), ("rotation", "pre", False)])
@pytest.mark.slow
def test_run_under_another_groups_protocol_is_named(tmp_path, store_session, request, task, session, is_named):
    study = tmp_path / "study"
    cubeturn.init(study, preset="training")
    trials = request.getfixturevalue(task)(people=1).assign(session=session)
    store_session(study, trials, trials=len(trials), group="control", session=session)
    [participant] = open_study(study).scan_store().participants
    register_participant(study, replace(participant, group="control", assigned="entered"))
    cubeturn.correct(study, "001", group="trained", reason="entered wrongly")
    notes = " ".join(load_dataset(study)[0].notes)
    assert ("001 ran towers (training) under the protocol of the group “control”" in notes) == is_named
    assert ("protocol" in notes) == is_named


@pytest.mark.parametrize("name", ["censoring by group", "censoring by group and session", "heavy censoring"])
@pytest.mark.slow
def test_censoring_does_not_bias_any_effect(name):
    """A bias of d = 0.15 would make a study of 40 reject in 7.5% of cases. Cell means give several times that."""
    scenario = SCENARIOS[name]
    scores = null_designs.score_studies(scenario, 120, np.random.default_rng(0))
    tables = {measure.name: table for measure, table in scores.values.items()}
    for measure_name in scenario.null_measures:
        cells = tables[measure_name].groupby(scores.participants["group"])
        assert np.ptp(cells.mean().to_numpy()) < 0.15 * cells.std().to_numpy().mean(), measure_name


@pytest.mark.parametrize("name", ["unequal variances, one session", "unequal variances, 3 x 3"])
def test_simulation_runs_the_tests_of_the_report(name):
    scores = null_designs.score_studies(SCENARIOS[name], 1, np.random.default_rng(0))
    measure, values = next(iter(scores.values.items()))
    expected = {result.subset: result.p for result in effects.compute_factor_effects(scores, measure)}
    actual = null_designs.compute_anova_p_values(values.to_numpy(), scores.participants, scores)
    assert actual == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["unequal variances", "unequal variances, 3 x 3"])
def test_type_one_error_rate_with_unequal_variances(name):
    scenario = replace(SCENARIOS[name], null_measures=("slope_ms_per_deg", "intercept_ms"), extra_tests=())
    study_count = 120
    p_values = null_designs.collect_p_values(scenario, study_count, seed=0)
    assert p_values.notna().all(axis=None)
    assert (p_values < 0.05).sum().max() <= stats.binom.ppf(0.9995, study_count, 0.05)
    assert 0.02 < (p_values < 0.05).mean(axis=None) < 0.08
