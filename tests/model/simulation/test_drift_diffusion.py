import numpy as np
import pandas as pd
import pytest

import cubeturn
from cubeturn.core.errors import UserError
from cubeturn.model.reproduction.matching_study import measure_effects
from cubeturn.model.simulation.drift_diffusion import BOUND, MATCHING_DIFFUSION, NON_DECISION_SECONDS
from cubeturn.model.simulation.observers import RtStatistics


def simulate_matching(distances, observer_count=60):
    model_trials = pd.DataFrame({"response": "left", "feature_distance": distances})
    row_indices = np.tile(np.arange(len(model_trials)), (observer_count, 1))
    simulation = MATCHING_DIFFUSION.make_simulation(("left", "right"))
    trials = simulation.simulate(model_trials, row_indices, np.random.default_rng(0))
    return trials.assign(distance=np.tile(distances, observer_count))


@pytest.mark.parametrize("scale", [1e-4, 1, 1e5])
def test_accuracy_is_the_published_value_at_any_feature_scale(scale):
    trials = simulate_matching(scale * np.random.default_rng(1).gamma(4, size=200))
    assert (trials["response"] == "left").mean() == pytest.approx(0.93, abs=0.012)
    assert trials["rt"].corr(trials["distance"]) < -0.2


def test_mean_rt_matches_the_closed_form_of_a_diffusion_process():
    drift_times_bound = np.log(0.93 / 0.07) / 2
    decision_time = BOUND**2 * np.tanh(drift_times_bound) / drift_times_bound
    mean_rt = simulate_matching(np.ones(50), observer_count=400)["rt"].mean()
    assert mean_rt == pytest.approx(NON_DECISION_SECONDS + decision_time, rel=0.06)


@pytest.mark.parametrize(("distance_ratio", "min_ms", "max_ms"), [(1, -15, 15), (2, 100, 400), (0.5, -400, -100)])
def test_effect_depends_only_on_feature_distances(distance_ratio, min_ms, max_ms):
    jitter = np.repeat(np.linspace(0.9, 1.1, 40), 4)
    model_trials = pd.DataFrame(
        {
            "distractor": ["same", "different"] * 80,
            "sample_stable": [True, True, False, False] * 40,
            "answer": "left",
            "response": "left",
            "feature_distance": np.tile([1, distance_ratio], 80) * jitter,
        }
    )
    assert min_ms < measure_effects(model_trials, np.random.default_rng(0))["effect_ms"][0] < max_ms


def test_simulation_rejects_a_model_with_zero_distances():
    with pytest.raises(UserError, match="no evidence for either response on 100% of the trials"):
        simulate_matching(np.zeros(8))


@pytest.mark.parametrize(
    "exclusion",
    [{"pilot": True}, {"practice": True}, {"observer": "robot"}, {"outcome": "timeout"}, {"correct": False}],
)
def test_rt_statistics_require_three_participants_with_correct_human_test_trials(exclusion):
    trials = pd.DataFrame({"participant": np.repeat(list("abc"), 20), "rt": 1.0, "correct": True})
    trials = trials.assign(observer="human", outcome="answered", pilot=False, practice=False)
    assert RtStatistics.from_trials(trials) == RtStatistics(3, accuracy=0.99, median_rt=1, interquartile_range=0)
    assert RtStatistics.from_trials(pd.concat([trials[:-1], trials[-1:].assign(**exclusion)])) is None


@pytest.mark.slow
@pytest.mark.parametrize(("median_rt", "accuracy"), [(0.6, 0.85), (2.5, 0.97)])
def test_observers_match_the_rt_statistics_of_the_participants(study, tmp_path, median_rt, accuracy):
    rng = np.random.default_rng(0)
    trial_count = 6 * 200
    human_trials = pd.DataFrame(
        {
            "participant": np.repeat(list("abcdef"), 200),
            "distractor": rng.choice(["same", "different"], trial_count),
            "correct": rng.random(trial_count) < accuracy,
            "rt": (median_rt * rng.lognormal(0, 0.3, trial_count)).round(4),
        }
    )
    human_trials.to_csv(tmp_path / "humans.csv", index=False)
    cubeturn.import_data(study, tmp_path / "humans.csv", task="towers", rt_unit="s")
    trials = cubeturn.score(study, "pixels", simulate=200, task="towers").responses.query("observer == 'simulated'")
    quartiles = trials[trials["correct"]].groupby("participant")["rt"].quantile([0.25, 0.5, 0.75]).unstack()
    assert trials["correct"].mean() == pytest.approx(human_trials["correct"].mean(), abs=0.02)
    assert quartiles[0.5].median() == pytest.approx(median_rt, rel=0.06)
    assert (quartiles[0.75] - quartiles[0.25]).median() == pytest.approx(0.407 * median_rt, rel=0.12)
    # The report copies this text into its Methods, which test_alignment.py checks.
    assert any("of the study's 6 participants" in path.read_text("utf-8") for path in study.glob("models/*/*.json"))
