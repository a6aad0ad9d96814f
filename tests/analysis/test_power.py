from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import cubeturn
from cubeturn.core.errors import UserError

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize(
    ("dz", "power", "alpha", "expected_size"),
    [(0.5, 0.8, 0.05, 34), (-0.2, 0.9, 0.05, 265), (0.8, 0.95, 0.01, 32), (3, 0.8, 0.05, 4)],
)
def test_sample_size_matches_r(dz, power, alpha, expected_size):
    """ceiling(power.t.test(delta, power, sig.level, type = "paired", strict = TRUE)$n)"""
    assert cubeturn.power(effect_size=dz, power=power, alpha=alpha)["people"].tolist() == [expected_size]


def test_sample_size_decreases_with_more_trials():
    table = cubeturn.power(effect_size=0.5, trials=96, reliability=0.5).set_index("trials")
    assert table.loc[96, ["people", "power"]].tolist() == pytest.approx([34, 0.807777501])
    assert table.loc[192, "dz"] == pytest.approx(0.5 / 0.75**0.5)
    assert table["people"].is_monotonic_decreasing


@pytest.mark.slow
def test_pilot_predicts_the_effect_size_of_a_longer_study(store_study, towers, compute_results):
    table = cubeturn.power(store_study(towers(people=5000, repeats=10).assign(pilot=True))).set_index("trials")
    expected_dz = compute_results(towers(1, people=1000, repeats=40)).loc[("stability_effect_ms", "all"), "effect_size"]
    assert table.loc[160, "dz"] == pytest.approx(expected_dz, rel=0.12)
    assert (table["people_safeguard"] >= table["people"]).all()


def test_pilot_variances_apply_to_a_specified_effect(store_study, rotation):
    study = store_study(rotation())
    large, small = (cubeturn.power(study, effect=slope).iloc[1] for slope in (4, 1))
    assert large["dz"] == pytest.approx(4 * small["dz"])
    assert small["people"] > 5 * large["people"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a pilot study or an effect size"),
        ({"effect_size": 0}, "must lie between"),
        ({"effect_size": 40}, "a dz, not ms"),
        ({"effect_size": 0.5, "power": 80}, "^power must lie between 0.05 and 1"),
        ({"effect_size": 0.5, "reliability": 0.7}, "needs trials"),
        ({"effect_size": 0.5, "design": "mixed"}, "must be within, groups or group-by-session, got 'mixed'"),
        ({"effect_size": 0.5, "retest": 0.7}, 'retest requires design="group-by-session", got'),
        ({"effect_size": 0.5, "design": "group-by-session", "retest": 1}, "from 0 to below 1, got 1"),
    ],
)
def test_power_rejects_invalid_options(options, message):
    with pytest.raises(UserError, match=message):
        cubeturn.power(**options)


def test_pilot_requires_three_human_participants(store_study, towers):
    with pytest.raises(UserError, match="no human data"):
        cubeturn.power(store_study(towers().assign(observer="simulated", source="net")))
    with pytest.raises(UserError, match="has 2 usable participants"):
        cubeturn.power(store_study(towers(people=2)))


def test_planned_size_gives_welch_test_its_power_with_unequal_variances(tmp_path):
    """The pilot's groups differ in size and in variance."""
    cubeturn.import_data(tmp_path, DATA / "unequal-variances.csv")
    plan = cubeturn.power(tmp_path, design="group-by-session", effect=8).iloc[1]
    trials = cubeturn.responses(tmp_path).query("excluded == '' and correct and pair == 'same'")
    cells = trials.groupby(["group", "participant", "session", "angle"])["rt"].mean().unstack("angle")
    slopes = cells.apply(lambda row: 1000 * np.polyfit(row.dropna().index, row.dropna(), 1)[0], axis="columns")
    sds = (slopes[:, :, "post"] - slopes[:, :, "pre"]).groupby("group").std()
    rng = np.random.default_rng(0)
    shape = (plan["people_per_group"], 20_000)
    test = stats.ttest_ind(rng.normal(0, sds.iloc[0], shape), rng.normal(8, sds.iloc[1], shape), equal_var=False)
    assert (test.pvalue < 0.05).mean() == pytest.approx(plan["power"], abs=0.015)


def test_pilot_effect_allows_for_timeouts(tmp_path):
    cubeturn.import_data(tmp_path, DATA / "deadline.csv")
    plan = cubeturn.power(tmp_path, design="groups").iloc[1]
    assert plan["effect"] < 0.75  # Cell means give 4.53.
    reported_sds = np.array([4.76, 3.43])
    assert plan["effect"] / plan["d"] == pytest.approx((reported_sds**2).mean() ** 0.5, rel=0.005)


def test_pilot_excludes_unfinished_runs(tmp_path):
    cubeturn.import_data(tmp_path, DATA / "unfinished.csv")
    assert cubeturn.power(tmp_path)["effect"].iloc[0] == pytest.approx(10.32, abs=0.005)
