"""Simulated studies in which the tested effect is null, with the complications of real data.

Errors and timeouts increase with difficulty, cells are unequal or missing, RTs are skewed, and all other effects are
present. As a script, it prints each test's Type I error rate:
`python tests/analysis/null_studies.py 1000 [SCENARIO ...]`.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

from cubeturn.analysis.cohorts import build_cohorts
from cubeturn.analysis.statistics import hypothesis_tests
from cubeturn.analysis.statistics.linear_model import run_type_three_tests
from cubeturn.analysis.statistics.results import ALL
from cubeturn.analysis.tasks.specification import UNSELECTED, compare_accuracy_with_chance
from cubeturn.participants.exclusion_rules import Exclusions
from cubeturn.participants.response_table import collect_columns, conform_table
from cubeturn.tasks.registry import BUNDLED_TASKS

STUDY_SIZE = 16  # participants
BATCH_SIZE = 250  # studies that are simulated and scored as one table
ANGLES = (0.0, 60.0, 120.0, 180.0)
LABELS = {"observer": "human", "source": "people", "pilot": False, "practice": False}


@dataclass(frozen=True)
class Scenario:
    """`compute_ms` and `compute_error_rate` take the trials, and three z scores of each trial's participant."""

    build_items: Callable  # takes a random generator, and returns one row per trial of the complete list
    compute_ms: Callable  # the median RT
    compute_error_rate: Callable
    null_measures: tuple[str, ...] = ()  # those whose true value is their null value
    deadline_s: float = np.inf


def simulate_trials(scenario, participant_count, rng):
    """Return the responses of participants who each complete a random 60 to 100% of the items."""
    items = scenario.build_items(rng).reset_index(drop=True)
    items["trial_id"] = items.index.astype(str)
    trials = pd.DataFrame({"participant": range(participant_count)}).merge(items, how="cross")
    trials = trials[rng.random(len(trials)) < rng.uniform(0.6, 1, participant_count)[trials["participant"]]]
    z = rng.normal(size=(3, participant_count))[:, trials["participant"]]
    rt = scenario.compute_ms(trials, z) * np.exp(0.15 * z[0]) * rng.lognormal(0, 0.35, len(trials)) / 1000
    timed_out = rt > scenario.deadline_s
    is_error = rng.random(len(trials)) < scenario.compute_error_rate(trials, z)
    answers = BUNDLED_TASKS[trials["task"].iloc[0]].answers
    incorrect_response = trials["answer"].map(dict(zip(answers, answers[::-1], strict=True)))
    return trials.assign(
        participant=trials["participant"].astype(str),
        rt=rt.mask(timed_out),
        correct=~timed_out & ~is_error,
        response=trials["answer"].mask(is_error, incorrect_response).mask(timed_out),
        outcome=np.where(timed_out, "timeout", "answered"),
        **LABELS,
    ).reset_index(drop=True)


def expand_cells(cells, repeat_counts):
    return cells.loc[cells.index.repeat(repeat_counts)]


def build_rotation_items(rng, is_balanced=True):
    """Unless `is_balanced`, the depth axis ends at 120°, and mirror trials are more frequent at large angles."""
    cells = pd.DataFrame(product(["same", "mirror"], ANGLES, ["depth", "plane"]), columns=["pair", "angle", "axis"])
    cells = cells.assign(answer=cells["pair"], task="rotation")
    if is_balanced:
        return expand_cells(cells, 7)
    cells = cells.query("axis == 'plane' or angle < 180")
    return expand_cells(cells, np.where(cells["pair"] == "mirror", 2 + cells["angle"] // 30, 7))


build_unbalanced_items = partial(build_rotation_items, is_balanced=False)


def build_azimuth_items(rng):
    """Rotate in depth from any azimuth. An extra quadrant is then frequent at 60°, and rare at 120°."""
    levels = product(["same", "mirror"], ANGLES, np.arange(5.0, 90, 10))
    cells = pd.DataFrame(levels, columns=["pair", "angle", "azimuth_left"])
    cells["azimuth_left"] += 90 * rng.integers(4, size=len(cells))
    cells["azimuth_right"] = (cells["azimuth_left"] + cells["angle"] * rng.choice([-1, 1], len(cells))) % 360
    return expand_cells(cells.assign(answer=cells["pair"], axis="depth", task="rotation"), 2)


def build_tower_items(rng):
    """Confound `same` distractors with stable samples, and with a smaller image distance."""
    levels = product(["same", "different"], [True, False], ["left", "right"])
    cells = pd.DataFrame(levels, columns=["distractor", "sample_stable", "target_side"])
    items = expand_cells(cells, np.where((cells["distractor"] == "same") == cells["sample_stable"], 14, 7))
    distance = rng.uniform(0.1, 0.3, len(items)) - 0.04 * (items["distractor"] == "same")
    return items.assign(answer=items["target_side"], picture_distance=distance, task="towers")


def build_parity_items(rng):
    """Confound mirrored objects with large and anticlockwise rotations."""
    levels = product(["normal", "mirror"], [-120.0, -60, 0, 60, 120, 180])
    cells = pd.DataFrame(levels, columns=["parity", "signed_angle"])
    cells = cells.assign(angle=cells["signed_angle"].abs(), answer=cells["parity"], task="parity")
    mirror_counts = 5 + cells["angle"] // 30 + 4 * (cells["signed_angle"] < 0)
    return expand_cells(cells, np.where(cells["parity"] == "mirror", mirror_counts, 9))


def build_stability_items(rng):
    """Make unstable towers more frequent than stable ones, and further from the boundary."""
    margins = np.r_[rng.uniform(0.01, 0.3, 40), -rng.uniform(0.01, 0.7, 70)]
    stability = np.where(margins > 0, "stable", "unstable")
    return pd.DataFrame({"margin": margins, "task": "stability", "stability": stability, "answer": stability})


def compute_rotation_ms(trials, z):
    return 1200 + (12 + 3 * z[1]) * trials["angle"] + 400 * (trials["axis"] == "depth")


def compute_rotation_error_rate(trials, z):
    """Approximate the error rates in the data of Khazoum et al."""
    return np.where(trials["pair"] == "same", 0.01 + 0.0016 * trials["angle"], 0.06) * np.exp(0.3 * z[2])


def compute_tower_ms(trials, z):
    return 900 + 200 * trials["sample_stable"] + 60 * (trials["target_side"] == "left")


def compute_tower_error_rate(trials, z):
    return 0.04 + 0.25 * (trials["sample_stable"] & (trials["distractor"] == "same"))


def compute_parity_error_rate(trials, z):
    return 0.02 + 0.001 * trials["angle"]


def compute_constant_ms(trials, z):
    return pd.Series(900, trials.index)


INTERACTIONS = ("angle_by_pair_anova", "depth_minus_plane_ms_per_deg")
STABILITY_EFFECTS = ("stability_effect_ms", "stability_by_distractor_ms", "stability_effect_items_ms")
SCENARIOS = {
    "no mirror cost": Scenario(
        build_unbalanced_items,
        compute_rotation_ms,
        compute_rotation_error_rate,
        ("mirror_minus_same_ms", "quadratic_trend", *INTERACTIONS, "speed_accuracy_r"),
    ),
    "no mirror cost, with a deadline": Scenario(
        build_rotation_items,
        compute_rotation_ms,
        compute_rotation_error_rate,
        ("mirror_minus_same_ms", "median_mirror_minus_same_ms", *INTERACTIONS),
        deadline_s=4.5,
    ),
    "constant mirror cost, with a deadline": Scenario(
        build_rotation_items,
        lambda trials, z: compute_rotation_ms(trials, z) + 500 * (trials["pair"] == "mirror"),
        compute_rotation_error_rate,
        ("quadratic_trend", *INTERACTIONS),
        deadline_s=6.5,
    ),
    "no slope": Scenario(
        build_unbalanced_items,
        lambda trials, z: 1500 + 600 * (trials["axis"] == "depth"),
        compute_rotation_error_rate,
        ("slope_ms_per_deg", "mirror_slope_ms_per_deg", "angle_anova", "linear_trend", "quadratic_trend"),
    ),
    "no quadrant cost": Scenario(
        build_azimuth_items, compute_rotation_ms, compute_rotation_error_rate, ("quadrant_cost_ms",)
    ),
    "errors by angle only": Scenario(
        build_unbalanced_items,
        compute_rotation_ms,
        lambda trials, z: 0.02 + 0.0015 * trials["angle"],
        ("mirror_minus_same_accuracy",),
    ),
    "errors by axis only": Scenario(
        build_unbalanced_items,
        compute_rotation_ms,
        lambda trials, z: 0.05 + 0.2 * (trials["axis"] == "depth"),
        ("error_slope_percent_per_deg",),
    ),
    "biased guessing, with a deadline": Scenario(
        build_unbalanced_items,
        compute_rotation_ms,
        lambda trials, z: np.where(trials["pair"] == "same", 0.1, 0.9),
        ("accuracy",),
        deadline_s=6,
    ),
    "no stability effect": Scenario(
        build_tower_items,
        compute_tower_ms,
        compute_tower_error_rate,
        (*STABILITY_EFFECTS, "stability_effect_controlled_ms"),
    ),
    "no stability effect, with a deadline": Scenario(
        build_tower_items,
        compute_tower_ms,
        compute_tower_error_rate,
        (*STABILITY_EFFECTS, "median_stability_effect_ms"),
        deadline_s=1.7,
    ),
    "similarity only": Scenario(
        build_tower_items,
        lambda trials, z: compute_tower_ms(trials, z) + 300 - 1500 * trials["picture_distance"],
        compute_tower_error_rate,
        ("stability_effect_controlled_ms",),
    ),
    "errors by sample only": Scenario(
        build_tower_items,
        compute_tower_ms,
        lambda trials, z: 0.04 + 0.2 * trials["sample_stable"],
        ("stability_effect_accuracy",),
    ),
    "parity by angle only": Scenario(
        build_parity_items,
        lambda trials, z: 600 + (3 + z[1]) * trials["angle"],
        compute_parity_error_rate,
        ("mirror_minus_normal_ms", "clockwise_minus_anticlockwise_ms", "direction_by_answer_ms", "quadratic_trend"),
    ),
    "parity by answer only": Scenario(
        build_parity_items,
        lambda trials, z: 600 + 200 * (trials["parity"] == "mirror"),
        compute_parity_error_rate,
        ("slope_ms_per_deg", "angle_anova"),
    ),
    "biased guessing of stability": Scenario(
        build_stability_items,
        compute_constant_ms,
        lambda trials, z: np.where(trials["stability"] == "stable", 0.7, 0.3),
        ("d_prime", "curve_slope", "accuracy", "unstable_minus_stable_ms"),
        deadline_s=1.8,
    ),
    "unbiased stability judgements": Scenario(
        build_stability_items,
        compute_constant_ms,
        lambda trials, z: 0.22 * np.exp(0.2 * z[2]),
        ("criterion",),
        deadline_s=1.8,
    ),
}


def compute_t_test_p(values):
    return stats.ttest_1samp(values.dropna().to_numpy(float), 0).pvalue


def compute_anova_p(cells):
    scores = cells.dropna().to_numpy()
    if len(scores) < 2:
        return np.nan
    [effect] = run_type_three_tests(scores, pd.DataFrame(index=range(len(scores))), {}, {"level": list(cells)})
    return effect.p


def compute_correlation_p(pairs):
    return stats.pearsonr(*pairs.dropna().to_numpy(float).T).pvalue


@contextmanager
def record_samples():
    """Yield a dict that receives, by measure name, the input of each test over participants and a function for its p.

    The functions skip the effect sizes and Bayes factors, which take most of a test's time.
    """
    samples = {}

    def record_t_test(measure, values, subset=ALL, null=0):
        if subset == ALL:
            samples[measure.name] = (values - null, compute_t_test_p)

    def record_anova(measure, cells):
        samples[measure.name] = (cells, compute_anova_p)

    def record_correlation(measure, x, y, *_):
        samples[measure.name] = (pd.DataFrame({"x": x, "y": y}), compute_correlation_p)

    recorders = {
        "run_t_test": record_t_test,
        "run_repeated_anova": record_anova,
        "compute_correlation": record_correlation,
    }
    task_modules = [module for name, module in sys.modules.items() if name.startswith("cubeturn.analysis.tasks.")]
    with ExitStack() as patches:
        for module, (name, recorder) in product(task_modules, recorders.items()):
            if hasattr(module, name):
                patches.enter_context(mock.patch.object(module, name, wrap_test(name, recorder)))
        yield samples


def wrap_test(name, recorder):
    def run_test(*args, **kwargs):
        recorder(*args, **kwargs)
        return getattr(hypothesis_tests, name)(*args, **kwargs)

    return run_test


def analyse_trials(trials):
    """Apply the default rules. Return the overall results and the samples of `record_samples`, by measure name."""
    responses = conform_table(trials, collect_columns(BUNDLED_TASKS.values()))
    [cohort] = build_cohorts(responses, BUNDLED_TASKS, Exclusions())
    unselected = cohort.trials[cohort.trials["excluded"].isin(["", "min_accuracy"])]
    with record_samples() as samples:
        results = compare_accuracy_with_chance(cohort.task, cohort.included, unselected)
        if len(cohort.included):
            results += cohort.analysis.compute_headline(cohort.included)
            results += cohort.analysis.compute_details(cohort.included, None)
    return {result.measure.name: result for result in results if result.subset in (ALL, UNSELECTED)}, samples


def split_p_values(samples, null_measures):
    """Return studies × measures p values, for studies of `STUDY_SIZE` consecutive participants of `samples`.

    A test over items has no sample of participants, and so no column.
    """
    columns = {}
    for name in null_measures:
        if name in samples:
            sample, compute_p = samples[name]
            studies = sample.groupby(sample.index.astype(int) // STUDY_SIZE)
            columns[name] = {study: compute_p(study_sample) for study, study_sample in studies}
    return pd.DataFrame(columns)


def collect_p_values(scenario, study_count, seed):
    """Return a table with a row for each study, and a column of p values for each null measure."""
    rng = np.random.default_rng(seed)
    tables = []
    for start in range(0, study_count, BATCH_SIZE):
        participant_count = STUDY_SIZE * min(BATCH_SIZE, study_count - start)
        _, samples = analyse_trials(simulate_trials(scenario, participant_count, rng))
        tables.append(split_p_values(samples, scenario.null_measures))
    return pd.concat(tables, ignore_index=True)


def main():
    study_count = int(sys.argv[1])
    for scenario_name in sys.argv[2:] or SCENARIOS:
        for measure_name, p_values in collect_p_values(SCENARIOS[scenario_name], study_count, seed=1).items():
            rate = (p_values.dropna() < 0.05).mean()
            print(f"{scenario_name:40}{measure_name:34}{rate:6.1%} of {p_values.count()}", flush=True)


if __name__ == "__main__":
    main()
