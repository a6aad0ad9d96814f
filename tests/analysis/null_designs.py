"""Simulated studies with groups and sessions, in which the tested effects are null and much else differs.

As a script, it prints each test's Type I error rate: `python tests/analysis/null_designs.py 1000 [SCENARIO ...]`.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cubeturn.analysis.cohorts import build_cohorts
from cubeturn.analysis.design import effects
from cubeturn.analysis.design.factorial import score_design
from cubeturn.analysis.design.factors import AnalysisFactors
from cubeturn.analysis.statistics.linear_model import run_type_three_tests
from cubeturn.participants.exclusion_rules import Exclusions
from cubeturn.participants.response_table import collect_columns, conform_table
from cubeturn.tasks.registry import BUNDLED_TASKS

CONDITION_COUNT = 4  # angles, or distractors × sample stabilities
REPEAT_COUNT = 8
BATCH_SIZE = 250  # studies that are simulated and scored as one table
SLOPE = "slope_ms_per_deg"
INTERCEPT = "intercept_ms"
STABILITY_EFFECT = "stability_effect_ms"
ACCURACY = "accuracy"
TIMEOUTS = "timeout_rate"


@dataclass(frozen=True)
class Scenario:
    """Tuples have one value per group, or one per session."""

    sizes: tuple[int, ...]
    null_measures: tuple[str, ...] = (SLOPE, INTERCEPT, ACCURACY)
    sessions: tuple[str, ...] = ("pre", "post")
    sd_ratios: tuple[float, ...] = (1, 1, 1)  # on the differences between participants and between their sessions
    slopes: tuple[float, ...] = (16, 16, 16)  # ms/deg
    group_delays_ms: tuple[float, ...] = (0, 0, 0)
    session_delays_ms: tuple[float, ...] = (0, 0, 0)
    deadline_s: float = np.inf
    quit_rates: tuple[float, ...] = (0, 0, 0)  # of runs, which then end after a random number of trials
    covariate_means: tuple[float, ...] = ()  # in SDs; the covariate is unrelated to the scores
    false_nulls: tuple[str, ...] = ()  # the subsets whose effects are real
    extra_tests: tuple[Callable, ...] = ()  # functions of `effects` that are run on the slope
    task: str = "rotation"


SCENARIOS = {
    "unequal variances": Scenario((30, 10), sd_ratios=(0.5, 1.5), extra_tests=(effects.compute_follow_ups,)),
    "unequal variances, one session": Scenario((30, 10), sessions=("pre",), sd_ratios=(0.5, 1.5)),
    "unequal variances, 3 x 3": Scenario((24, 14, 8), sessions=("pre", "mid", "post"), sd_ratios=(0.5, 1, 1.5)),
    "censoring by group": Scenario(
        (20, 20), (SLOPE, ACCURACY), sessions=("pre",), group_delays_ms=(0, 1200), deadline_s=6.5
    ),
    "censoring by group and session": Scenario(
        (24, 16), (SLOPE, ACCURACY), group_delays_ms=(0, 800), session_delays_ms=(700, 0), deadline_s=6.5
    ),
    "heavy censoring": Scenario(
        (20, 20), (SLOPE, ACCURACY), sessions=("pre",), group_delays_ms=(0, 1200), deadline_s=5
    ),
    "equal censoring": Scenario((24, 12), (SLOPE, INTERCEPT, ACCURACY, TIMEOUTS), sessions=("pre",), deadline_s=5.5),
    "natural groups": Scenario((24, 16), (SLOPE,), slopes=(13, 21), sd_ratios=(0.7, 1.3), false_nulls=("group",)),
    "unfinished runs": Scenario((24, 16), quit_rates=(0.05, 0.3), extra_tests=(effects.compute_baseline_ancova,)),
    "covariate": Scenario(
        (30, 10),
        (SLOPE,),
        sd_ratios=(0.5, 1.5),
        covariate_means=(0, 1.5),
        extra_tests=(effects.compute_covariate_effects, effects.correlate_covariates),
    ),
    "towers": Scenario(
        (30, 10),
        (STABILITY_EFFECT, ACCURACY),
        sd_ratios=(0.5, 1.5),
        group_delays_ms=(0, 300),
        deadline_s=1.9,
        task="towers",
    ),
}


def simulate_rotation(condition, effect_z, intercept_z, group_slope):
    """Return the condition columns and the median RTs in ms of `same` trials."""
    angle = 60.0 * condition
    return {"angle": angle, "pair": "same"}, 1400 + 200 * intercept_z + (group_slope + 3.5 * effect_z) * angle


def simulate_towers(condition, effect_z, intercept_z, _):
    """Return the condition columns and the median RTs in ms, with a stability effect of 60 ms in every group."""
    is_same = condition % 2 == 1
    is_stable = condition >= 2
    columns = {"distractor": np.where(is_same, "same", "different"), "sample_stable": is_stable}
    return columns, 900 + 100 * intercept_z + 200 * is_stable + (60 + 60 * effect_z) * is_same


def simulate_trials(scenario, study_count, rng):
    """Return the trials of `study_count` studies, with skewed RTs and with more errors in the slower conditions."""
    groups = np.tile(np.repeat(range(len(scenario.sizes)), scenario.sizes), study_count)
    run_shape = (len(groups), len(scenario.sessions))
    run_length = CONDITION_COUNT * REPEAT_COUNT
    participant, session, position = np.indices((*run_shape, run_length)).reshape(3, -1)
    group = groups[participant]
    run_conditions = np.repeat(range(CONDITION_COUNT), REPEAT_COUNT)
    condition = rng.permuted(np.tile(run_conditions, (np.prod(run_shape), 1)), axis=1).ravel()

    stable_z = rng.normal(size=(3, len(groups)))[:, participant]
    session_z = rng.normal(size=(3, *run_shape))[:, participant, session]
    effect_z, intercept_z, error_z = (0.8 * stable_z + 0.6 * session_z) * np.take(scenario.sd_ratios, group)
    delay_ms = np.take(scenario.group_delays_ms, group) + np.take(scenario.session_delays_ms, session)
    simulate_task = simulate_rotation if scenario.task == "rotation" else simulate_towers
    condition_columns, median_ms = simulate_task(condition, effect_z, intercept_z, np.take(scenario.slopes, group))
    rt = np.maximum(median_ms + delay_ms, 300) * rng.lognormal(0, 0.25, len(condition)) / 1000
    timed_out = rt > scenario.deadline_s
    is_error = rng.random(len(condition)) < (0.04 + 0.048 * condition) * (1 + 0.25 * error_z)

    has_quit = rng.random(run_shape) < np.take(scenario.quit_rates, groups)[:, None]
    trial_counts = np.where(has_quit, rng.integers(1, run_length, run_shape), run_length)
    covariate = rng.normal(np.take(scenario.covariate_means or (0, 0, 0), groups))
    trials = pd.DataFrame(
        {
            "participant": pd.Series(range(len(groups))).astype(str).take(participant).array,
            "study": participant // sum(scenario.sizes),
            "group": pd.Series(["a", "b", "c"]).take(group).array,
            "session": pd.Series(scenario.sessions).take(session).array,
            "covariate": covariate[participant],
            **condition_columns,
            "rt": np.where(timed_out, np.nan, rt),
            "correct": ~timed_out & ~is_error,
            "outcome": pd.Series(["answered", "timeout"]).take(timed_out.astype(int)).array,
        }
    )
    trials = trials[position < trial_counts[participant, session]].reset_index(drop=True)
    return trials.assign(task=scenario.task, observer="human", practice=False)


def score_studies(scenario, study_count, rng):
    """Return the scores of all the studies' participants under the default rules, with `study` as a covariate."""
    responses = conform_table(simulate_trials(scenario, study_count, rng), collect_columns(BUNDLED_TASKS.values()))
    [cohort] = build_cohorts(responses, BUNDLED_TASKS, Exclusions(), extra_columns=["study", "covariate"])
    analysis_factors = AnalysisFactors(("group", "session"), ("study", "covariate"))
    [scores], _ = score_design(
        cohort.design_trials, analysis_factors, cohort.analysis.select_headline_scores(), cohort.analysis.design
    )
    return replace(scores, covariates=["covariate"] if scenario.covariate_means else [])


def collect_p_values(scenario, study_count, seed):
    """Return a table with a row for each study, and a column of p values for each measure and null effect."""
    rng = np.random.default_rng(seed)
    rows = []
    for start in range(0, study_count, BATCH_SIZE):
        batch = score_studies(scenario, min(BATCH_SIZE, study_count - start), rng)
        tables = {measure: table for measure, table in batch.values.items() if measure.name in scenario.null_measures}
        arrays = {measure.name: table.to_numpy() for measure, table in tables.items()}
        for positions in batch.participants.groupby("study").indices.values():
            participants = batch.participants.iloc[positions]
            p_values = {}
            for name, values in arrays.items():
                for subset, p in compute_anova_p_values(values[positions], participants, batch).items():
                    p_values[name, subset] = p
            rows.append(p_values | _run_extra_tests(scenario, batch, positions))
    table = pd.DataFrame(rows)
    return table[[column for column in table if column[1] not in scenario.false_nulls]]


def compute_anova_p_values(values, participants, scores):
    """Return the p values of `effects.compute_factor_effects` by subset, without the cost of wording each result."""
    between = {factor.name: factor.levels for factor in scores.between}
    within = {factor.name: factor.levels for factor in scores.within}
    is_complete = ~np.isnan(values).any(axis=1)
    completers = participants if is_complete.all() else participants[is_complete]
    return {
        "*".join(effect.terms): effect.p
        for effect in run_type_three_tests(values[is_complete], completers, between, within)
    }


def _run_extra_tests(scenario, batch, positions):
    """Return the uncorrected p values of `scenario.extra_tests` for the study whose participants are at `positions`."""
    if not scenario.extra_tests:
        return {}
    slope = next(iter(batch.values))
    scores = replace(
        batch, participants=batch.participants.iloc[positions], values={slope: batch.values[slope].iloc[positions]}
    )
    results = [result for run_tests in scenario.extra_tests for result in run_tests(scores, slope)]
    return {(SLOPE, result.subset): np.fmin(result.p, result.p_uncorrected) for result in results}


def main():
    for scenario_name in sys.argv[2:] or SCENARIOS:
        for (measure_name, subset), p in collect_p_values(SCENARIOS[scenario_name], int(sys.argv[1]), seed=1).items():
            rate = (p.dropna() < 0.05).mean()
            print(f"{scenario_name:33}{measure_name:21}{subset:34}{rate:6.1%} of {p.count()}", flush=True)


if __name__ == "__main__":
    main()
