"""Scores by group, session and covariate. Expected values are from R 4.2: afex, and `reference_design.R`."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cubeturn
from cubeturn import UserError
from cubeturn.analysis.cohorts import build_cohorts
from cubeturn.analysis.design import effects
from cubeturn.analysis.design.factorial import analyse_design
from cubeturn.analysis.design.factors import AnalysisFactors, find_factors
from cubeturn.analysis.design.scores import compute_scores
from cubeturn.analysis.report.figures.panels import compute_within_margins
from cubeturn.analysis.statistics.cells import compute_pooled_means
from cubeturn.analysis.statistics.measures import Measure
from cubeturn.participants.exclusion_rules import KEEP_ALL, Exclusions
from cubeturn.participants.response_table import conform_table
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.support.cohort_analysis import analyse_study, get_results
from tests.support.reports import read_page_text, write_draft_report

DATA = Path(__file__).parent / "data"
SCORERS = {Measure("y", "The score"): lambda trials: compute_pooled_means(trials, "y")}


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    study = tmp_path_factory.mktemp("training") / "study"
    cubeturn.import_data(study, DATA / "training" / "trials.csv", people=DATA / "training" / "people.csv")
    return study


def select_results(report, measure="slope_ms_per_deg"):
    return report.results.query("measure == @measure").set_index("subset")


def build_synthetic_scores():
    """Return three unequal groups at two sites, three sessions with non-spherical errors, and two hands."""
    rows = pd.DataFrame(
        product(range(23), ["pre", "mid", "post"], "lr"), columns=["participant_index", "session", "hand"]
    )
    participant_index = rows["participant_index"]
    time = rows["session"].map({"pre": 0, "mid": 1, "post": 2})
    group = np.digitize(participant_index, [5, 12])
    return rows.assign(
        participant=participant_index.astype(str).astype("category"),
        group=pd.Series(group).map(dict(enumerate("abc"))),
        site=(participant_index % 2).map({0: "north", 1: "south"}),
        timed_out=False,
        age=20.0 + participant_index * 7 % 11,
        y=np.sin(participant_index**2) + 0.3 * group * time + (1 + time) * np.sin(rows.index.to_numpy() ** 2),
    )


def analyse_scores(table, factors, covariates=()):
    factorial_results, notes = analyse_design(table, AnalysisFactors(tuple(factors), tuple(covariates)), SCORERS)
    rows = [result.to_row() for factorial_result in factorial_results for result in factorial_result.results]
    return pd.DataFrame(rows).set_index("subset"), " ".join(notes)


@pytest.mark.slow
def test_report_of_training_study_with_dropout_matches_r(training):
    report = write_draft_report(training, keep_all=True, by="anxiety")
    slope = select_results(report)
    cells = slope.loc[
        [f"group={group},session={session}" for group, session in product(["trained", "control"], ["pre", "post"])]
    ]
    assert cells["estimate"].tolist() == pytest.approx([16.29950, 9.242821, 14.70769, 13.988056], rel=1e-6)
    assert cells["n"].tolist() == [13, 13, 11, 10]
    anova = slope.loc[["group", "session", "group*session"]]
    assert anova["statistic"].tolist() == pytest.approx([2.65264136, 25.1445619, 12.1005225])
    assert anova["p"].tolist() == pytest.approx([0.118365081, 0.000210548776, 0.00386752873])
    assert anova["df2"].tolist() == pytest.approx([20.892058, 13.5161569, 13.5161569])
    assert set(anova["left_out"]) == {"020"}
    correlation = slope.loc["anxiety,session=pre", ["estimate", "statistic", "df1", "p", "n"]]
    assert correlation.tolist() == pytest.approx([0.3255169, 1.95689516, 7.97078304, 0.0862027152, 24])
    completers = slope.loc["group=control,session=pre,completers"]
    assert completers[["estimate", "n"]].tolist() == pytest.approx([15.2641667, 10])
    assert slope.loc["group=trained vs control,session=post", ["statistic", "p"]].tolist() == pytest.approx(
        [-3.57765, 2 * 0.001781005]
    )
    repeated = [f"retest {kind},session=post vs pre,group=trained" for kind in ("r", "ICC")]
    assert slope.loc[repeated, "estimate"].tolist() == pytest.approx([0.68754683, 0.20329791])
    assert "interaction of group × session (" in report.findings[0] and "−5.78 ms/deg" in report.findings[0]
    assert any("No data from the session “post”" in line and line.endswith("020.") for line in report.findings)
    text = read_page_text(report)
    assert "Session varied within participants (“pre”, n = 24; “post”, n = 23)" in text and "at random" not in text
    assert "female: 15, male: 9" in text and "9.24 (3.70)" in text
    tested_table, _, full_table = text.partition("whom the tests compare")[2].partition("of all participants")
    assert "control, pre 10 32 15.26" in tested_table and "control, pre 11 32 14.71" in full_table
    assert len(report.scores) == 47 and {"group", "session", "sex", "anxiety"} <= set(report.trials)
    assert not report.results.duplicated(["measure", "subset"]).any()


def test_within_participant_factor_gets_a_paired_test(tmp_path):
    cubeturn.import_data(tmp_path, DATA / "upright-and-inverted.csv", factors=["orientation"])
    effect = get_results(analyse_study(tmp_path, KEEP_ALL), "stability_effect_ms")
    results = effect.loc[["orientation=upright", "orientation=inverted", "orientation"], "estimate"]
    assert results.tolist() == pytest.approx([86.965, 3.215, 83.750], abs=6e-4)
    test = effect.loc["orientation"]
    assert (round(test["statistic"], 3), test["df1"], test["contrast"]) == (11.732, 23, "upright - inverted")


@pytest.mark.slow
def test_four_factor_ancova_matches_r():
    results, _ = analyse_scores(build_synthetic_scores(), ["group", "site", "session", "hand"], ["age"])
    for subset, expected in {
        "site": [8.29245567, 0.3252841, 0.0329545569],
        "group*site": [2.09165385, 0.1158035, 0.208729538],
        "session": [4.28421472, 0.1766428, 0.0457079848],
        "hand": [4.14690366, 0.1454229, 0.0768059074],
        "group*session": [2.99463685, 0.2621856, 0.0775184914],
        "session*hand": [0.559645659, 0.0346452, 0.547201314],
        "group*site*session*hand": [0.0513158381, 0.0055093, 0.957801688],
    }.items():
        actual = results.loc[subset, ["statistic", "effect_size", "p"]].tolist()
        assert actual == pytest.approx(expected, rel=1e-5), subset
    assert results.loc["group*hand", ["statistic", "p"]].tolist() == pytest.approx([1.26297947, 0.355682505])
    assert results.loc["site|age", "statistic"] == pytest.approx(10.2669511)
    effect_sizes = results.loc[["site|age", "group*session|age", "age*session"], "effect_size"]
    assert effect_sizes.tolist() == pytest.approx([0.3501372, 0.2778478, 0.1000972])


def test_covariate_interaction_matches_clubsandwich():
    results, _ = analyse_scores(build_synthetic_scores(), ["hand"], ["age"])
    actual = results.loc["age*hand", ["statistic", "df2", "p"]].tolist()
    assert actual == pytest.approx([1.12197514, 11.9198944, 0.310486383])


def test_three_groups_get_welch_anova_and_holm_follow_ups():
    results, _ = analyse_scores(build_synthetic_scores(), ["group"])
    assert results.loc["group", ["statistic", "df2", "p"]].tolist() == pytest.approx([0.84157573, 8.8112204, 0.4629397])
    assert results.loc[["group=b vs a", "group=c vs a", "group=c vs b"], "p"].tolist() == pytest.approx(
        [0.89128161, 0.80514669, 0.89128161]
    )


@pytest.mark.parametrize(
    ("levels", "is_chronological"),
    [
        (["Pre-test", "Post-test", "follow up"], True),
        (["day 2", "day 10"], True),
        (["test", "retest"], True),
        (["autumn", "spring"], False),
    ],
)
def test_level_order_is_independent_of_row_order(levels, is_chronological):
    for order in (levels, levels[::-1]):
        rows = pd.DataFrame(product("abc", order), columns=["participant", "session"])
        [factor], _ = find_factors(rows, AnalysisFactors(("session",)))
        assert (list(factor.levels), factor.ordered, factor.within) == (levels, is_chronological, True)


def test_session_missing_in_one_group_is_omitted_with_a_note():
    table = build_synthetic_scores().query("group != 'a' or session != 'mid'")
    results, notes = analyse_scores(table, ["group", "session"])
    assert "Not every group has the session “mid”" in notes and results.loc["group*session", "n"] == 23


def test_factors_that_do_not_cross_are_analysed_alone():
    table = build_synthetic_scores().assign(site=lambda rows: rows["group"].replace("c", "b"))
    results, notes = analyse_scores(table, ["group", "session", "site"])
    assert "site is analysed alone" in notes
    assert {"group*session", "site"} <= set(results.index)
    assert "group*site" not in results.index


@pytest.mark.slow
def test_exclusions_apply_per_session_and_findings_are_repeated_without_them(tmp_path):
    trials = pd.read_csv(DATA / "training" / "trials.csv", dtype={"participant": str})
    is_guessing = (trials["participant"] == "003") & (trials["session"] == "post")
    trials.assign(correct=trials["correct"].mask(is_guessing, trials.index // 2 % 2)).to_csv(
        tmp_path / "t.csv", index=False
    )
    cubeturn.import_data(tmp_path / "study", tmp_path / "t.csv", people=DATA / "training" / "people.csv")
    report = write_draft_report(tmp_path / "study")
    sizes = select_results(report).loc[
        ["session=pre", "session=post", "group*session", "group*session, no exclusions"], "n"
    ]
    assert sizes.tolist() == [24, 22, 22, 23]
    assert "Excluded in the session “post”" in read_page_text(report) and "003 (post)" in read_page_text(report)
    findings = [line for line in report.findings if "95% CI" in line and "conclusion" not in line]
    findings = [line for line in findings if "Before the exclusions for low accuracy" not in line]
    table = report.path.read_text("utf-8").partition("with and without exclusions")[2].partition("</table>")[0]
    assert table.count("<tr>") - 1 == len(findings) > 6


@pytest.mark.slow
def test_by_replaces_the_default_factors(training):
    report = write_draft_report(training, by="Sex")
    assert select_results(report).loc["sex", "test"] == "Welch" and "group" not in select_results(report).index
    assert "pool the levels of session" in " ".join(report.findings)
    with pytest.raises(UserError, match=r"no 'age' to pass to by. It has: group, session, sex, anxiety"):
        write_draft_report(training, by=["age"])


@pytest.mark.parametrize(("blocks", "subset"), [(3, "block"), (1, "half")])
@pytest.mark.slow
def test_block_analysis_detects_a_practice_effect(rotation, compute_results, blocks, subset):
    trials = rotation(people=12, repeats=6).sample(frac=1, random_state=0)
    position = trials.groupby("participant").cumcount()
    trials = trials.assign(
        trial=position + 1, block=position * blocks // 96 + 1, rt=trials["rt"] * (1.2 - position / 240)
    )
    results = compute_results(trials).loc["mean_rt_ms"]
    levels = results.filter(like=f"{subset}=", axis="index")["estimate"]
    assert results.loc[subset, "p"] < 0.001 and levels.is_monotonic_decreasing and len(levels) == max(blocks, 2)


def test_block_analysis_is_skipped_when_order_is_confounded(rotation, compute_results):
    trials = rotation().sort_values(["participant", "pair"])
    assert "half" not in compute_results(trials.assign(trial=trials.groupby("participant").cumcount())).index.levels[1]


@pytest.mark.slow
def test_sessions_with_different_conditions_are_compared_on_shared_conditions(rotation, store_study):
    trials = rotation(people=30, repeats=8).assign(session=lambda rows: np.where(rows.index // 16 % 2, "post", "pre"))
    trials["correct"] &= (trials["angle"] < 120) | (np.random.default_rng(0).random(len(trials)) < 0.6)
    is_in_pretest = (trials["angle"] < 120) | ((trials["angle"] == 120) & (trials.index // 32 % 4 == 0))
    report = write_draft_report(store_study(trials[is_in_pretest | (trials["session"] == "post")]), keep_all=True)
    assert abs(select_results(report, "accuracy").loc["session", "estimate"]) < 0.03
    assert "use those that all have" in " ".join(report.findings)


def test_within_participant_margins_ignore_participant_offsets():
    cells = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)))
    paired = stats.t.ppf(0.975, 8) * (cells[1] - cells[0]).sem() / 2**0.5
    assert compute_within_margins(cells.add(np.arange(9) * 100, axis="index")) == pytest.approx([paired] * 2)


@pytest.mark.parametrize("true_effect", [0, -4])
@pytest.mark.slow
def test_interaction_interval_covers_the_true_effect_in_95_percent_of_studies(columns, true_effect):
    """Unequal groups, drop-outs, skewed RTs, errors that rise with angle, and a practice effect."""
    study_count = 400
    study_size = 22
    rng = np.random.default_rng(true_effect**2)
    cells = product(range(study_count * study_size), ["pre", "post"], [0.0, 60, 120, 180], range(5))
    trials = pd.DataFrame(cells, columns=["participant_index", "session", "angle", "repeat"])
    participant_index = trials["participant_index"].to_numpy()
    post = (trials["session"] == "post").to_numpy()
    trained = participant_index % study_size < 13
    z = rng.normal(size=(3, study_count * study_size))[:, participant_index]
    slope = 16 + 3 * z[0] + post * (-2 + 2 * z[1] + true_effect * trained)
    trials = trials.assign(
        participant=participant_index.astype(str),
        group=np.where(trained, "trained", "control"),
        rt=(1200 + np.maximum(slope, 0) * trials["angle"]) * rng.lognormal(-0.045, 0.3, len(participant_index)) / 1000,
        correct=rng.random(len(participant_index)) > 0.01 + 0.0012 * trials["angle"],
    )
    has_dropped_out = post & (z[2] >= 1.4)
    trials = trials[~has_dropped_out].assign(pair="same", task="rotation", observer="human", practice=False)
    [cohort] = build_cohorts(
        conform_table(trials.reset_index(drop=True), columns),
        BUNDLED_TASKS,
        Exclusions(),
        extra_columns=["participant_index"],
    )
    factors, _ = find_factors(cohort.included, AnalysisFactors(("group", "session")))
    measure = cohort.analysis.effect
    scores = compute_scores(cohort.included, factors, ["participant_index"], {measure: cohort.analysis.scores[measure]})
    miss_count = 0
    for _, participants in scores.participants.groupby(scores.participants["participant_index"] // study_size):
        values = {measure: scores.values[measure].loc[participants.index]}
        study_scores = replace(scores, covariates=[], participants=participants, values=values)
        interaction = effects.compute_factor_effects(study_scores, measure)[0]
        miss_count += not interaction.ci_low < true_effect < interaction.ci_high
        assert (interaction.p < 0.05) == (interaction.ci_low * interaction.ci_high > 0)
    min_count, max_count = stats.binom.interval(0.999, study_count, 0.05)
    assert min_count <= miss_count <= max_count


def test_power_for_groups_and_changes_matches_r(training):
    """ceiling(power.t.test(delta, power = 0.8, strict = TRUE)$n), where a change has an SD of sqrt(2 (1 - r))."""
    assert cubeturn.power(effect_size=0.5, design="groups")[["people", "people_per_group"]].sum().tolist() == [128, 64]
    assert cubeturn.power(effect_size=0.5, design="group-by-session", retest=0.7)["people_per_group"].item() == 39
    with pytest.raises(UserError, match="above the reliability"):
        cubeturn.power(effect_size=0.5, trials=96, reliability=0.6, design="group-by-session", retest=0.7)
    plan = cubeturn.power(training, design="group-by-session").set_index("trials").loc[32]
    assert plan["d_of_change"] == pytest.approx(1.51031702)
    assert cubeturn.power(training, design="groups", effect=3)["people"].is_monotonic_decreasing
