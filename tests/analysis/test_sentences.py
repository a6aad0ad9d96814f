"""Each sentence of the report is true of simulated data that were made to contradict its template."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cubeturn
from cubeturn.analysis.cohorts import analyse_cohort, build_cohorts
from cubeturn.analysis.report import apa
from cubeturn.analysis.report.methods import describe_method
from cubeturn.analysis.statistics.results import Result
from cubeturn.analysis.tasks.rotation.measures import ANGLE_ANOVA
from cubeturn.participants.exclusion_rules import KEEP_ALL, Exclusions
from cubeturn.participants.response_table import conform_table
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.support.reports import read_page_html, to_plain_text, write_draft_report

DATA_DIRECTORY = Path(__file__).parent / "data"


def set_mean_rts(trials, mean_rts_ms):
    """Return `trials`, all correct, with RTs scattered around `mean_rts_ms`."""
    noise = np.random.default_rng(0).lognormal(0, 0.05, len(trials))
    return trials.assign(rt=mean_rts_ms * noise / 1000, correct=True)


@pytest.fixture(scope="module")
def analyse_trials(columns):
    def run(trials, rules=KEEP_ALL):
        [cohort] = build_cohorts(conform_table(trials, columns), BUNDLED_TASKS, rules)
        analyse_cohort(cohort, [cohort], None)
        return cohort

    return run


@pytest.fixture(scope="module")
def get_sentences(analyse_trials):
    def format_sentences(trials):
        results = analyse_trials(trials).results
        return {
            result.measure.name: to_plain_text(apa.format_sentence(result))
            for result in results
            if result.subset == "all"
        }

    return format_sentences


def test_mirror_cost_names_the_angle_at_which_it_reverses(rotation, get_sentences):
    trials = rotation()
    costs = (trials["pair"] == "mirror") * np.where(trials["angle"] == 180, -958, 1000)
    sentence = get_sentences(set_mean_rts(trials, 2000 + 10 * trials["angle"] + costs))["mirror_minus_same_ms"]
    assert sentence.startswith("Averaged over angles, mirror pairs were slower")
    reversed_cost = re.search(r"opposite sign at 180° \(M = −([\d,]+) ms\)\.$", sentence)[1]
    assert int(reversed_cost.replace(",", "")) == pytest.approx(958, abs=100)


def test_null_mirror_cost_names_effects_that_cancel(rotation, get_sentences):
    trials = rotation(angles=(0.0, 180.0))
    costs = (trials["pair"] == "mirror") * np.where(trials["angle"] == 180, -500, 500)
    sentence = get_sentences(set_mean_rts(trials, 2000 + costs))["mirror_minus_same_ms"]
    assert sentence.startswith("Averaged over angles,")
    assert re.search("differed significantly from zero at 0°.* and at 180°", sentence)


def test_consistent_linear_effects_are_not_qualified(rotation, get_sentences):
    trials = rotation()
    sentences = get_sentences(set_mean_rts(trials, 2000 + 10 * trials["angle"] + 500 * (trials["pair"] == "mirror")))
    assert sentences["mirror_minus_same_ms"].startswith("Mirror pairs were slower")
    assert sentences["slope_ms_per_deg"].startswith("RT on correct same trials rose with angle")
    assert re.search(r"was (9[5-9]|10[0-4])\.\d\d deg/s", sentences["rotation_speed_deg_per_s"])


@pytest.mark.parametrize(
    "mean_rts_ms",
    [
        {0.0: 1000, 60.0: 3000, 120.0: 3000, 180.0: 3000},
        {0.0: 1000, 60.0: 1000, 120.0: 3000, 180.0: 3000},
        {0.0: 1000, 60.0: 1000, 120.0: 1000, 180.0: 3000},
        {0.0: 1000, 90.0: 3000, 180.0: 3000},
        {0.0: 1000, 180.0: 3000},
    ],
)
def test_step_function_has_no_rotation_speed(rotation, analyse_trials, mean_rts_ms):
    trials = rotation(people=4, angles=tuple(mean_rts_ms))
    results = analyse_trials(set_mean_rts(trials, trials["angle"].map(mean_rts_ms))).results
    speeds = [result for result in results if result.measure.name == "rotation_speed_deg_per_s"]
    assert [speed.subset for speed in speeds] == ["all", "depth", "plane"]
    assert all(np.isnan(speed.estimate) and "line" in speed.note for speed in speeds)


def test_slope_names_the_range_in_which_rt_falls(rotation, get_sentences):
    trials = rotation()
    mean_rts_ms = trials["angle"].map({0: 1000, 60: 3000, 120: 4000, 180: 2500})
    sentence = get_sentences(set_mean_rts(trials, mean_rts_ms))["slope_ms_per_deg"]
    assert sentence.startswith("Averaged over the range of angles, RT") and "sign from 120° to 180°" in sentence


def test_negative_slope_on_one_axis_is_named_and_not_called_shallow(rotation, get_sentences):
    trials = rotation()
    slopes = trials["axis"].map({"depth": 15, "plane": -5})
    sentences = get_sentences(set_mean_rts(trials, 2000 + slopes * trials["angle"]))
    assert "opposite sign in the picture plane" in sentences["slope_ms_per_deg"]
    assert sentences["depth_minus_plane_ms_per_deg"].startswith("The slope was higher in depth")


def test_stability_effect_names_the_samples_for_which_it_reverses(towers, get_sentences):
    trials = towers()
    effects = (trials["distractor"] == "same") * np.where(trials["sample_stable"], 200, -60)
    sentence = get_sentences(set_mean_rts(trials, 900 + effects))["stability_effect_ms"]
    assert sentence.startswith("Averaged over stable and unstable samples, correct responses were slower")
    assert "opposite sign with unstable samples" in sentence


def test_parity_difference_names_the_angle_at_which_it_reverses(rotation, get_sentences):
    trials = rotation(task="parity")
    trials["parity"] = trials.pop("pair").replace("same", "normal")
    costs = (trials["parity"] == "mirror") * np.where(trials["angle"] == 180, -300, 500)
    assert "opposite sign at 180°" in get_sentences(set_mean_rts(trials, 2000 + costs))["mirror_minus_normal_ms"]


def test_finding_gives_each_number_its_symbol():
    result = Result(ANGLE_ANOVA, estimate=0.38, p=0.0104, n=12, test="F")
    assert to_plain_text(apa.format_sentence(result, include_test_statistics=False)).endswith(
        "(ηp2 = .38, p = .010, N = 12)."
    )


def test_methods_count_excluded_sessions_by_group(rotation, analyse_trials):
    sessions = [rotation(seed, people=6).assign(session=name, run=name) for seed, name in enumerate("abcd")]
    trials = pd.concat(sessions, ignore_index=True)
    trials["group"] = np.where(trials["participant"] < "003", "patients", "controls")
    trials.loc[(trials["participant"] == "001") & (trials["session"] != "a"), "correct"] = False
    text = describe_method(analyse_trials(trials, Exclusions(outlier_sd=0)), [], [], {})
    assert "excluded 144 test trials (12.50%), which left 6 participants" in text
    assert re.findall(r"1 of 2 in group “patients”, session “(\w)”", text) == ["b", "c", "d"]
    assert "in group “controls”" not in text


def test_methods_give_the_angles_before_exclusions_and_by_axis(rotation, analyse_trials):
    trials = rotation().query("axis == 'depth' or angle != 60").reset_index(drop=True)
    trials.loc[trials["angle"] == 180, "rt"] = 70
    text = describe_method(analyse_trials(trials, Exclusions()), [], [], {})
    assert "were 0, 60, 120 and 180° in depth, and 0, 120 and 180° in the picture plane." in text


@pytest.mark.slow
def test_perfect_accuracy_after_exclusions_is_no_change_of_conclusion(store_study, towers):
    trials = towers(effect=150).assign(correct=True)
    trials.loc[0, ["rt", "correct"]] = [0.05, False]
    report = write_draft_report(store_study(trials))
    assert any("100.00%" in finding for finding in report.findings)
    assert not re.search("conclusion changes|change with no exclusions|<td>no</td>", read_page_html(report))


@pytest.mark.slow
def test_equivalence_is_tested_only_against_a_stated_bound(tmp_path):
    study = tmp_path / "study"

    def get_equivalence_rows(**options):
        report = write_draft_report(study, **options)
        rows = report.results.query("measure == 'depth_plane_equivalence'")
        assert ("equivalen" in read_page_html(report)) == (not rows.empty)
        return rows

    cubeturn.import_data(study, DATA_DIRECTORY / "shallow-slopes.csv")
    assert get_equivalence_rows().empty
    (study / "study.toml").write_text("[analysis]\nequivalence_bound = 3\n")
    assert get_equivalence_rows()["p"].item() < 0.05
    assert get_equivalence_rows(equivalence_bound=0.5)["p"].item() > 0.5
