"""The controlled stability effect, on simulated observers that see one similarity measure and not stability."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cubeturn
from cubeturn.analysis.cohorts import build_cohorts
from cubeturn.analysis.statistics.cells import stratify
from cubeturn.analysis.tasks.towers.estimates import OTHER_FACTORS, compute_stability_effect
from cubeturn.analysis.tasks.towers.similarity import IMAGE_DISTANCE, OUTLINE_DIFFERENCES, compute_adjusted_effects
from cubeturn.participants.exclusion_rules import KEEP_ALL
from cubeturn.participants.response_table import conform_table
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.support.reports import write_draft_report

MEASURES = [IMAGE_DISTANCE, *OUTLINE_DIFFERENCES]
POOL_PATH = Path(__file__).parent / "data" / "towers-pool.csv"  # the test trials of the default bank
OBSERVER_COUNT = 100
LABELS = {"task": "towers", "observer": "simulated", "source": "width", "practice": False, "correct": True}


def compute_mean_rts(distances):
    """Return a diffusion process's mean RT in seconds, for a drift in proportion to `distances`."""
    drifts = 3 * distances / distances.mean() + 1e-6
    return 0.35 + 0.9 * np.tanh(0.9 * drifts) / drifts


@pytest.fixture(scope="module")
def simulate_trials(columns):
    def simulate(measure, effect_ms=0, trials_per_cell=12):
        rng = np.random.default_rng(0)
        pool = pd.read_csv(POOL_PATH)
        pool["rt"] = compute_mean_rts(pool[measure]) + effect_ms / 1000 * (pool["distractor"] == "same")
        cells = pool.groupby(["distractor", *OTHER_FACTORS])
        samples = [cells.sample(trials_per_cell, random_state=rng) for _ in range(OBSERVER_COUNT)]
        observer_ids = np.repeat(np.arange(OBSERVER_COUNT), len(samples[0])).astype(str)
        trials = pd.concat(samples, ignore_index=True).assign(participant=observer_ids, **LABELS)
        trials["rt"] *= rng.lognormal(0, 0.05, len(trials))
        [cohort] = build_cohorts(conform_table(trials, columns), BUNDLED_TASKS, KEEP_ALL, (), MEASURES)
        return stratify(cohort.included, *OTHER_FACTORS)

    return simulate


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("effect_ms", [0, 50])
def test_adjusted_effect_recovers_the_true_effect(simulate_trials, measure, effect_ms):
    trials = simulate_trials(measure, effect_ms)
    assert compute_stability_effect(trials).mean() > effect_ms + 15
    assert compute_adjusted_effects(trials, MEASURES).mean() == pytest.approx(effect_ms, abs=8)


def test_adjusted_effect_is_missing_with_too_few_trials(simulate_trials):
    assert compute_adjusted_effects(simulate_trials(IMAGE_DISTANCE, trials_per_cell=1), MEASURES).isna().all()


@pytest.mark.slow
def test_report_states_the_confounds_and_reads_covariates_from_the_bank(tmp_path, store_table):
    cubeturn.init(tmp_path, settings={"tasks": ["towers"], "towers": {"bank": {"pool": 96, "size": 96}}})
    [build_result] = cubeturn.build(tmp_path)
    bank = build_result.bank
    pool = bank.test_trials.assign(rt=compute_mean_rts(bank.task.nuisances(bank)[1]["width_difference"]))
    trials = pool.drop(columns=list(bank.task.pictures)).merge(pd.DataFrame({"participant": list("abcdefgh")}), "cross")
    trials["rt"] *= np.random.default_rng(0).lognormal(0, 0.3, len(trials))
    store_table(tmp_path, trials.assign(**LABELS, bank=bank.hash[:12], pilot=False), bank_hash=bank.hash)
    report = write_draft_report(tmp_path)
    findings = " ".join(report.findings)
    assert build_result.confounds and all(confound in findings for confound in build_result.confounds)
    assert "With picture distance, width difference, centroid difference and spread difference controlled" in findings
    estimates = report.results.query("subset == 'all'").set_index("measure")["estimate"]
    assert abs(estimates["stability_effect_controlled_ms"]) < estimates["stability_effect_ms"] / 3
    (bank.directory / "manifest.json").unlink()
    assert "its confounds were not checked" in " ".join(write_draft_report(tmp_path).findings)
