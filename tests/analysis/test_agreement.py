import numpy as np
import pytest


@pytest.fixture
def human_trials(rotation):
    """Return trials in which all participants make errors on the same items."""
    trials = rotation(people=6, repeats=6)
    return trials.assign(correct=trials["trial_id"].str.removeprefix("item").astype(int) % 5 > 0)


def test_kappa_is_negative_for_opposite_errors(human_trials, build_model_trials, compute_results):
    consistent = compute_results(
        human_trials, build_model_trials(human_trials, correct=lambda items: items["correct"]), observer="model"
    )
    opposite = compute_results(
        human_trials, build_model_trials(human_trials, correct=lambda items: ~items["correct"]), observer="model"
    )
    assert consistent.loc[("error_consistency", "all"), ["estimate", "ci_low"]].tolist() == pytest.approx([1, 1])
    assert consistent.loc[("error_consistency_people", "all"), "estimate"] == pytest.approx(1)
    assert opposite.loc[("error_consistency", "all"), "ci_high"] < -0.4


def test_kappa_of_perfect_observers_is_undefined(human_trials, build_model_trials, compute_results):
    results = compute_results(human_trials.assign(correct=True), build_model_trials(human_trials), observer="model")
    for measure in ("error_consistency", "error_consistency_people"):
        assert np.isnan(results.loc[(measure, "all"), "estimate"])
        assert "undefined" in results.loc[(measure, "all"), "note"]


def test_comparison_ignores_items_of_another_bank(human_trials, build_model_trials, compute_results):
    results = compute_results(human_trials, build_model_trials(human_trials, bank="another bank"), observer="model")
    assert "error_consistency" not in results.index


def test_comparison_ignores_simulated_observers(human_trials, build_model_trials, compute_results):
    results = compute_results(
        human_trials.assign(observer="simulated", source="net"), build_model_trials(human_trials), observer="model"
    )
    assert "error_consistency" not in results.index


def test_partial_correlation_removes_the_effect_of_angle(human_trials, build_model_trials, compute_results):
    noise = np.random.default_rng(0).normal(0, 10, 96)
    model = build_model_trials(human_trials, degrees_turned=lambda items: items["angle"] + noise)
    estimates = compute_results(human_trials, model, observer="model")["estimate"]
    assert estimates["item_rt_r", "degrees_turned"] > 0.85
    assert estimates["item_rt_ceiling", "all"] > 0.85
    assert abs(estimates["item_rt_partial_r", "degrees_turned"]) < 0.35
    assert estimates["item_rt_partial_ceiling", "all"] ** 2 < 0.5


@pytest.mark.parametrize("measure", ["item_rt_ceiling", "item_rt_partial_ceiling"])
def test_noise_ceiling_is_the_correlation_of_a_perfect_model(rotation, build_model_trials, compute_results, measure):
    """Item SD 100 and noise SD 400 over 8 participants give a reliability of 1/3, and so a ceiling of 0.577."""
    rng = np.random.default_rng(0)
    trials = rotation(people=8, repeats=150)
    true_rts = rng.normal(3000, 100, trials["trial_id"].nunique())
    trials = trials.assign(correct=True, rt=(np.tile(true_rts, 8) + rng.normal(0, 400, len(trials))) / 1000)
    estimates = compute_results(trials, build_model_trials(trials, effort=true_rts), observer="model")["estimate"]
    assert estimates[measure, "all"] == pytest.approx(0.577, abs=0.05)
    assert estimates["item_rt_r", "effort"] == pytest.approx(0.577, abs=0.05)


def test_comparison_excludes_mirror_trials_with_unknown_pose(human_trials, build_model_trials, compute_results):
    imported = human_trials.assign(bank=None, azimuth_left=0.0, azimuth_right=human_trials["angle"])
    model = build_model_trials(imported, degrees_turned=lambda items: items["angle"])
    results = compute_results(imported, model, observer="model")
    assert {subset.split()[0] for subset in results.loc["shared_accuracy_model"].index} == {"same"}
    same_item_count = imported.query("pair == 'same' and correct")["trial_id"].nunique()
    assert results.loc[("item_rt_r", "degrees_turned"), "n"] == same_item_count
