"""Every expected value here is from base R 4.2: lm, t.test, anova.mlm, mauchly.test, cor.test, prop.test."""

from pathlib import Path

import pandas as pd
import pytest

import cubeturn
from cubeturn.analysis.tasks.rotation import published

DATA = Path(__file__).parent / "data"  # synthetic data
T_TEST_COLUMNS = ["estimate", "ci_low", "ci_high", "statistic", "p", "effect_size"]
EXPECTED = {
    "no-action": {
        "size": (15, 1500),
        "accuracy": 0.914,
        "rt": [2370.2, 3222.8, 4508.9, 5265.1],
        "slope": [16.61789, 9.75371, 23.48206, 5.192439, 1.340682],
        "angle": [3, 42, 21.291, 0.4714, 4.7463e-05],
        "mauchly": 0.092988,
        "mirror": [698.9731, 2.475762, 0.639239],
        "interaction": [13.9378, 0.6567, 6.9945e-05],
        "published": published.NO_ACTION,
    },
    "action": {
        "size": (15, 1450),
        "accuracy": 0.953333,
        "rt": [2128.9, 3401.1, 3974.0, 4267.6],
        "slope": [11.64839, 8.45405, 14.84273, 7.821116, 2.019403],
        "angle": [3, 42, 31.804, 0.5695, 4.5749e-07],
        "mauchly": 0.326346,
        "mirror": [777.5473, 3.863773, 0.997622],
        "interaction": [16.92697, 0.4890, 1.4372e-04],
        "published": published.ACTION,
    },
    "ganis-kievit": {
        "size": (54, 5071),
        "accuracy": 0.904322,
        "rt": [1568.6, 2463.1, 3052.7, 3340.5],
        "slope": [11.81076, 10.26858, 13.35294, 15.36099, 2.090366],
        "angle": [3, 159, 152.26, 0.6819, 1.4604e-32],
        "mauchly": 0.489104,
        "mirror": [237.6349, 4.440828, 0.604320],
        "interaction": [22.05336, 0.8898, 6.4273e-11],
        "published": published.GANIS_KIEVIT,
    },
}


def make_approx(expected, rel=1e-6):
    return pytest.approx(expected, rel=rel, abs=0)


@pytest.fixture(scope="module")
def public_results(shared_data, tmp_path_factory, compute_results):
    directory = tmp_path_factory.mktemp("public")
    ganis = {
        "columns": {"participant": "Subject", "pair": "Matching", "rt": "Time"},
        "values": {"same": 1, "mirror": 0},
        "rt_unit": "ms",
    }
    files = {
        "no-action": ("khazoum2025/mr_vr_no_action.csv", {}),
        "action": ("khazoum2025/mr_vr_action.csv", {}),
        "ganis-kievit": ("ganis-kievit/MentalRotation.csv", ganis),
    }
    trials = {
        name: cubeturn.import_data(directory / name, shared_data / path, **options).trials
        for name, (path, options) in files.items()
    }
    return {name: (table, compute_results(table)) for name, table in trials.items()}


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.slow
def test_public_data_results_match_r(public_results, name):
    trials, results = public_results[name]
    expected = EXPECTED[name]

    def get_values(measure, columns):
        return results.loc[(measure, "all"), columns.split()].tolist()

    assert (trials["participant"].nunique(), len(trials)) == expected["size"]
    assert get_values("accuracy", "estimate n") == make_approx([expected["accuracy"], expected["size"][0]])
    angles = sorted(trials["angle"].unique())
    mean_rts = [results.loc[("mean_rt_ms", f"same {angle:g}"), "estimate"] for angle in angles]
    assert mean_rts == make_approx(expected["rt"], 4e-5)
    assert get_values("slope_ms_per_deg", "estimate ci_low ci_high statistic effect_size") == make_approx(
        expected["slope"]
    )
    assert get_values("angle_anova", "df1 df2 statistic epsilon p") == make_approx(expected["angle"], 1.1e-4)
    assert get_values("angle_anova_sphericity", "estimate") == make_approx([expected["mauchly"]], 1e-5)
    assert get_values("mirror_minus_same_ms", "estimate statistic effect_size") == make_approx(expected["mirror"], 2e-6)
    assert get_values("angle_by_pair_anova", "statistic epsilon p") == make_approx(expected["interaction"], 1.1e-4)


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.slow
def test_published_values_match_the_public_data(public_results, name):
    for quoted in EXPECTED[name]["published"].results:
        actual = public_results[name][1].loc[quoted.measure.name, quoted.subset]
        for column in ("estimate", "ci_low", "ci_high"):
            assert pd.isna(getattr(quoted, column)) or actual[column] == make_approx(getattr(quoted, column), 3e-4)


@pytest.mark.parametrize(
    ("name", "measure", "expected", "tolerance"),
    [
        ("no-action", "quadrant_cost_ms", [-71, -443, 301], 0.5),
        ("action", "quadrant_cost_actions", [-0.12, -0.37, 0.12], 0.005),
    ],
)
@pytest.mark.slow
def test_quadrant_cost_in_khazoum_data_matches_r(public_results, name, measure, expected, tolerance):
    result = public_results[name][1].loc[(measure, "all"), ["estimate", "ci_low", "ci_high"]]
    assert list(result) == pytest.approx(expected, abs=tolerance)


@pytest.mark.slow
def test_actions_and_alignment_match_khazoum(public_results):
    estimates = public_results["action"][1]["estimate"]
    assert round(estimates["actions_pooled", "same"], 4) == 1.0502
    assert round(estimates["aligned_share", "same"], 3) == 0.768
    assert round(estimates["aligned_share_after_action", "same"], 3) == 0.916


@pytest.fixture(scope="module")
def synthetic_results(compute_results):
    labels = {"practice": False, "pilot": False, "observer": "human", "source": "people"}
    rotation = pd.read_csv(DATA / "rotation.csv", dtype={"participant": str}).assign(task="rotation", **labels)
    towers = pd.read_csv(DATA / "towers.csv", dtype={"participant": str}).assign(task="towers", **labels)
    towers.loc[towers["participant"] == "net", ["observer", "source"]] = ["model", "net"]
    return {
        "rotation": compute_results(rotation),
        "towers": compute_results(towers),
        "model": compute_results(towers, observer="model"),
    }


@pytest.mark.parametrize(
    ("table", "measure", "subset", "expected"),
    [
        # lm(ms ~ axis + angle) on each participant's cell means, one of which is missing
        ("rotation", "slope_ms_per_deg", "all", "12.8138381 9.95809449 15.6695816 10.6101656 1.4459867e-05 3.75126002"),
        ("rotation", "mirror_minus_same_ms", "all", "-102.30692 -278.799756 74.1859171 -1.37069259 .212802856"),
        ("rotation", "intercept_ms", "all", "1951.89649 1813.63677 2090.15621"),
        ("rotation", "slope_ms_per_deg", "depth", "13.0461233 8.60083335 17.4914133 6.93974517 .000223230783"),
        ("rotation", "depth_minus_plane_ms_per_deg", "all", ".478899878 -5.21203866 6.16983842 .198986205 .847929853"),
        # Each participant's least-squares means from lm(ms ~ angle + axis), times contr.poly(4, scores = angles)
        ("rotation", "linear_trend", "all", "1706.61761 1327.47655 2085.75866 10.6438207 1.41591344e-05"),
        ("rotation", "quadratic_trend", "all", "36.7472899 -229.962384 303.456964 .325798204 .754099908"),
        ("rotation", "linear_fit_r2", "all", ".997839448"),
        ("rotation", "error_slope_percent_per_deg", "all", ".0238095238 -.0554949304 .103113978 .709929574"),
        ("rotation", "speed_accuracy_r", "all", "-.330330505 -.839572074 .487917372 -.857263383 .424211717"),
        ("towers", "accuracy", "all", ".91015625 .853538706 .966773794 17.1301216 5.67011251e-07 6.05641256"),
        ("towers", "stability_effect_ms", "all", "77.2511384 51.1904358 103.311841 7.00940102 .000209795887 2.4781975"),
        ("towers", "stability_effect_ms", "stable", "78.4924851 51.4747472 105.510223 6.86975476 .000237713117"),
        # aov(ms ~ distractor * stable + Error(participant / (distractor * stable))) gives this p too
        ("towers", "stability_by_distractor_ms", "all", "2.48269345 -37.4886253 42.4540122 .14687124 .887374175"),
        # lm(ms ~ distractor * stable + picture_distance), with stable as ±0.5, for each participant
        ("towers", "stability_effect_controlled_ms", "all", "44.1187807 10.8218332 77.4157283 3.13315023 .0165367215"),
        ("towers", "stability_effect_items_ms", "all", "79.2542686 40.084389 118.424148 4.18854554 .000359794126"),
        ("model", "accuracy", "all", ".8125 .646908448 .911104553"),
        ("model", "feature_distance_effect", "all", "-.16834375 -.314387242 -.0223002583 -2.38281062 .0257098643"),
        ("model", "feature_distance_effect_controlled", "all", "-.0295311606 -.101342925 .042280604 -.84377451"),
        ("model", "item_rt_r", "feature_distance", "-.796005594 -.896002894 -.619169868 -7.20300598 5.13089038e-08"),
        ("model", "error_consistency", "all", "-.0439434953"),
        ("model", "error_consistency_people", "all", ".00920087839"),
    ],
)
def test_synthetic_data_results_match_r(synthetic_results, table, measure, subset, expected):
    expected = [float(number) for number in expected.split()]
    assert synthetic_results[table].loc[(measure, subset), T_TEST_COLUMNS[: len(expected)]].tolist() == make_approx(
        expected
    )


def test_equivalence_bayes_factor_and_partial_correlation_match_r(synthetic_results):
    tost = synthetic_results["rotation"].loc[("depth_plane_equivalence", "all"), ["ci_low", "ci_high", "p"]]
    assert tost.tolist() == make_approx([-4.08078033, 5.03858009, 0.164834847])
    # integrate(\(d) dt(t, 7, d * sqrt(8)) * dcauchy(d, 0, .707), -Inf, Inf)$value / dt(t, 7)
    assert synthetic_results["towers"].loc[("stability_effect_ms", "all"), "bf10"] == make_approx(148.29946, 1e-4)
    partial = synthetic_results["model"].loc[("item_rt_partial_r", "feature_distance"), ["estimate", "statistic", "p"]]
    assert partial.tolist() == make_approx([-0.768948954, -6.24982379, 1.09829845e-06])
