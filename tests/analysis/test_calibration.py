"""On simulated studies with the default exclusions, intervals cover the true value and tests have the nominal size."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cubeturn
from cubeturn.analysis.cohorts import build_cohorts
from cubeturn.analysis.report import apa
from cubeturn.participants.exclusion_rules import KEEP_ALL, Exclusions
from cubeturn.participants.response_table import conform_table
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.analysis import null_studies
from tests.support.cohort_analysis import analyse_study, get_results

DATA = Path(__file__).parent / "data"
STUDY_COUNT = 200
STUDY_SIZE = 8
NULL_PARTICIPANT_COUNT = 150 * null_studies.STUDY_SIZE


@cache
def simulate_null_scenario(name):
    """Return the results for one large sample, and the p values of the studies that it is split into."""
    scenario = null_studies.SCENARIOS[name]
    trials = null_studies.simulate_trials(scenario, NULL_PARTICIPANT_COUNT, np.random.default_rng(0))
    results, samples = null_studies.analyse_trials(trials)
    return results, null_studies.split_p_values(samples, scenario.null_measures)


@pytest.mark.parametrize(("task", "parameter", "true_effect"), [("rotation", "slope", 12), ("towers", "effect", 40)])
def test_interval_covers_the_simulated_effect_in_95_percent_of_studies(request, columns, task, parameter, true_effect):
    """One simulation is split into independent studies, because exclusions and scores are per participant."""
    participant_count = STUDY_COUNT * STUDY_SIZE
    trials = request.getfixturevalue(task)(1, participant_count, **{parameter: true_effect})
    [cohort] = build_cohorts(conform_table(trials, columns), BUNDLED_TASKS, Exclusions())
    scores = cohort.analysis.scores[cohort.analysis.effect](cohort.included).to_numpy()
    is_missed = stats.ttest_1samp(scores.reshape(STUDY_COUNT, STUDY_SIZE), true_effect, axis=1).pvalue < 0.05
    min_count, max_count = stats.binom.interval(0.999, STUDY_COUNT, 0.05)
    assert min_count <= is_missed.sum() <= max_count
    assert scores.mean() == pytest.approx(true_effect, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("name", null_studies.SCENARIOS)
def test_measures_are_unbiased_under_a_true_null(name):
    """2,400 participants reveal a bias of dz = 0.1, which would make a study of 24 reject in 8% of cases."""
    results, _ = simulate_null_scenario(name)
    for measure_name in null_studies.SCENARIOS[name].null_measures:
        result = results[measure_name]
        effect_sizes = {"t": result.effect_size, "F": abs(result.estimate) ** 0.5, "r": result.estimate}
        if result.test in effect_sizes:
            assert abs(effect_sizes[result.test]) < 0.1, result
        else:
            assert result.p > 0.001, result


@pytest.mark.slow
def test_type_one_error_rate_over_all_null_scenarios_is_5_percent():
    p_values = pd.concat(simulate_null_scenario(name)[1].stack().dropna() for name in null_studies.SCENARIOS)
    assert len(p_values) > 5000
    assert 0.035 < (p_values < 0.05).mean() < 0.065


def test_simulation_gives_the_p_values_of_the_report():
    scenario = null_studies.SCENARIOS["no mirror cost"]
    trials = null_studies.simulate_trials(scenario, null_studies.STUDY_SIZE, np.random.default_rng(0))
    results, samples = null_studies.analyse_trials(trials)
    actual = null_studies.split_p_values(samples, scenario.null_measures).iloc[0].to_dict()
    assert actual == pytest.approx({name: results[name].p for name in scenario.null_measures})


def test_quadrant_cost_recovers_the_simulated_cost():
    def compute_ms(trials, z):
        steps = ((trials["azimuth_right"] + 45) // 90 - (trials["azimuth_left"] + 45) // 90) % 4
        return 1500 + 500 * np.minimum(steps, 4 - steps)

    scenario = null_studies.Scenario(
        null_studies.build_azimuth_items, compute_ms, null_studies.compute_rotation_error_rate
    )
    results, _ = null_studies.analyse_trials(null_studies.simulate_trials(scenario, 600, np.random.default_rng(0)))
    lognormal_mean = np.exp((0.15**2 + 0.35**2) / 2)
    assert results["quadrant_cost_ms"].estimate == pytest.approx(500 * lognormal_mean, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("errors-rise-with-angle", {"mirror_minus_same_ms": 15.8}),
        ("axes-differ-in-angles", {"slope_ms_per_deg": 10.117}),
        ("zero-on-one-axis", {"slope_ms_per_deg": 14.487, "depth_minus_plane_ms_per_deg": 0.829}),
        ("time-outs", {"slope_ms_per_deg": 11.9, "median_slope_ms_per_deg": 14.90}),
    ],
)
def test_estimates_are_correct_where_a_mean_over_trials_is_biased(tmp_path, name, expected):
    cubeturn.import_data(tmp_path, DATA / f"{name}.csv")
    cohort = analyse_study(tmp_path, KEEP_ALL)
    actual = {measure: get_results(cohort, measure).loc["all", "estimate"] for measure in expected}
    assert actual == pytest.approx(expected, rel=0.004)
    finding = apa.format_sentence(cohort.findings[0], include_test_statistics=False)
    assert ("the slowest 14% of the trials" in finding) == (name == "time-outs")
    if name == "errors-rise-with-angle":
        assert round(get_results(cohort, "mirror_minus_same_ms").loc["all", "p"], 2) == 0.40


def test_controlling_for_distance_removes_an_effect_of_similarity(towers, compute_results):
    results = compute_results(towers(people=60, effect=0, repeats=40, per_distance=-1000))
    assert results.loc[("stability_effect_ms", "all"), "ci_low"] > 30
    controlled = results.loc["stability_effect_controlled_ms", "all"]
    assert -10 < controlled["ci_low"] < controlled["ci_high"] < 10


@pytest.mark.slow
def test_split_half_reliability_equals_the_proportion_of_true_variance(towers, compute_results):
    """The true SD is 15 ms, and 36 correct trials per cell with an SD of 92 ms add a variance of 2 × 92² / 36."""
    results = compute_results(towers(people=1500, repeats=20))
    expected = 15**2 / (15**2 + 2 * 92**2 / 36)
    assert results.loc[("stability_effect_reliability", "all"), "estimate"] == pytest.approx(expected, abs=0.06)
