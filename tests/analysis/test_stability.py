"""The analysis of the stability task: against R, on simulated observers, and on human responses to photographs."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cubeturn
from cubeturn import UserError
from cubeturn.analysis.cohorts import build_observers_table, build_results_table
from cubeturn.analysis.tasks.stability.estimates import fit_psychometric_curves, score_width_baseline
from cubeturn.participants.exclusion_rules import KEEP_ALL
from cubeturn.stimuli.towers import geometry
from tests.support.cohort_analysis import analyse_study
from tests.support.reports import write_draft_report

# By reference_stability.R: qnorm, t.test, and brglm2 0.9. The first participant makes no error.
EXPECTED_SCORES = {
    "d_prime": [4.1074978, 2.2963676, 2.2110596, 1.2965937, 1.3819853, 1.2822128],
    "criterion": [0, -0.40658978, -0.94821911, -0.12389635, -0.59055892, -0.43921293],
    "threshold_margin": [-0.00034469346, 0.02788451741, 0.13570566301, 0.01170012433, 0.11672380555, 0.09750126951],
}
EXPECTED_JNDS = [0.012724510, 0.049070788, 0.077705679, 0.099143785, 0.163246102, 0.162736245]


def test_sensitivity_bias_and_curves_match_r(tmp_path):
    cubeturn.import_data(tmp_path, Path(__file__).with_name("data") / "stability.csv")
    cohort = analyse_study(tmp_path, KEEP_ALL)
    observers = build_observers_table([cohort])
    for name, values in EXPECTED_SCORES.items():
        assert observers[name].tolist() == pytest.approx(values, abs=1e-6)
    results = build_results_table([cohort]).query("subset == 'all'").set_index("measure")
    test_columns = ["estimate", "ci_low", "ci_high", "statistic", "p"]
    assert results.loc["d_prime", test_columns].tolist() == pytest.approx(
        [2.0959528, 0.954948, 3.236958, 4.72199, 0.0052333], 1e-4
    )
    assert results.loc["criterion", test_columns].tolist() == pytest.approx(
        [-0.41808, -0.773251, -0.062908, -3.02588, 0.029219], 1e-4
    )
    assert results.loc["jnd_margin", "estimate"] == pytest.approx(np.mean(EXPECTED_JNDS), abs=1e-6)


@pytest.mark.parametrize(("threshold", "lapse_rate"), [(0, 0), (0, 0.06), (0.08, 0.03)])
def test_fit_recovers_the_threshold_and_gives_none_for_guessing(threshold, lapse_rate):
    """Of 600 participants with 96 trials each, the last 300 guess."""
    rng = np.random.default_rng(0)
    participant_ids = [f"p{index}" for index in range(600)]
    participants = pd.Categorical(np.repeat(participant_ids, 96), participant_ids)
    margins = geometry.compute_margin(geometry.draw_towers(np.resize([True, False], len(participants)), 5, rng))
    p_unstable = lapse_rate / 2 + (1 - lapse_rate) * expit((threshold - margins) / 0.08)
    p_unstable[300 * 96 :] = 0.5
    responses = np.where(rng.random(len(participants)) < p_unstable, "unstable", "stable")
    trials = pd.DataFrame({"participant": participants, "margin": margins, "response": responses})
    thresholds = fit_psychometric_curves(trials)["threshold"]
    assert thresholds[:300].mean(skipna=False) == pytest.approx(threshold, abs=0.01)
    assert thresholds[300:].notna().mean() < 0.06


@pytest.mark.slow
def test_width_baseline_is_cross_validated_over_unique_towers():
    rng = np.random.default_rng(0)
    is_stable = np.resize([True, False], 2000)
    towers = geometry.draw_towers(is_stable, 5, rng)
    items = pd.DataFrame({"margin": geometry.compute_margin(towers), "tower_width": geometry.compute_width(towers)})
    items = items.assign(tower_blocks=5, stability=np.where(is_stable, "stable", "unstable"))
    is_correct = score_width_baseline(pd.concat([items, items]))
    assert len(is_correct) == 2000
    assert 0.85 < is_correct.mean() < 0.91
    null_accuracies = [score_width_baseline(items[:24].assign(tower_width=rng.random(24))).mean() for _ in range(100)]
    assert np.mean(null_accuracies) < 0.53  # The best in-sample threshold would score about 0.63.


@pytest.fixture
def photographs(tmp_path, shared_data):
    shutil.copytree(shared_data / "lerer-photos", tmp_path / "photos")
    bank = {"pictures": "photos", "conditions": "photos/labels.csv"}
    cubeturn.build(cubeturn.init(tmp_path, "stability", {"stability": {"bank": bank}}).parent)
    return tmp_path


@pytest.mark.slow
def test_wide_import_of_107_participants_is_compared_with_a_model(photographs):
    options = {
        "wide": "*",
        "items": photographs / "photos" / "LERER_RESULTS_NEW.csv",
        "where": ["Experiment=3"],
        "columns": {"trial_id": "Image", "stability": "GT"},
        "values": {"unstable": "1", "stable": "0"},
        "bank": "stability",
    }
    path = photographs / "photos" / "tower_human_data.csv"
    with pytest.raises(UserError, match=r"a column for each participant. If so, add wide="):
        cubeturn.import_data(photographs, path, "stability")
    with pytest.raises(UserError, match="a value mapping is reversed"):
        cubeturn.import_data(photographs, path, **options | {"values": {"unstable": "0", "stable": "1"}})
    with pytest.raises(UserError, match=r"has 300 items, and tower_human_data.csv has 100 rows"):
        cubeturn.import_data(photographs, path, **options | {"where": []})
    assert "Of 100 items, 20 are in the stability bank" in cubeturn.import_data(photographs, path, **options).describe()
    assert not cubeturn.import_data(photographs, path, **options).changed
    model_rows = cubeturn.score(photographs, "towers").responses
    results = write_draft_report(photographs).results.set_index(["observer", "measure", "subset"]).sort_index()
    assert results.loc[("human", "accuracy", "all"), ["estimate", "n"]].tolist() == pytest.approx(
        [0.656, 107], abs=0.001
    )
    assert results.loc[("human", "cell_accuracy"), "estimate"].mean() == pytest.approx(0.656, abs=0.002)
    human_p_fall = model_rows["conditions_human_p_fall"].astype(float)
    for subset, predictor in {"p_fall": model_rows["p_fall"], "the truth": model_rows["answer"] == "unstable"}.items():
        result = results.loc["model", "item_response_r", subset]
        assert result[["estimate", "n"]].tolist() == pytest.approx([human_p_fall.corr(predictor), 20], abs=1e-3)
    assert results.loc[("model", "item_response_ceiling", "all"), "estimate"] > 0.95
    (photographs / "photos" / "1.png").write_bytes((photographs / "photos" / "20.png").read_bytes())
    with pytest.raises(UserError, match="participant's run"):
        cubeturn.build(photographs, set_aside=True)
