import numpy as np
import pandas as pd
import pytest

from cubeturn.stimuli.banks.balance import find_confounds, tabulate_balance
from cubeturn.stimuli.banks.build import build_bank
from cubeturn.stimuli.towers import geometry
from cubeturn.stimuli.towers.design import TowerDesign
from cubeturn.stimuli.towers.trials import plan_towers
from cubeturn.tasks.registry import BUNDLED_TASKS


def make_plan(**settings):
    plan = plan_towers(TowerDesign(**{"size": 96, "practice_pool": 0, **settings}), np.random.default_rng(0))
    trials = pd.DataFrame(plan.trials)
    return plan, trials.assign(other=trials["left"].where(trials["answer"] == "right", trials["right"]))


@pytest.mark.parametrize("matching", ["replication", "controlled"])
def test_every_label_follows_from_the_geometry(matching):
    plan, trials = make_plan(matching=matching, blocks=(2, 3, 4, 5, 6), pool=40)
    trials["blocks"] = [len(plan.labels[name]["centres"]) for name in trials["sample"]]
    assert trials.groupby(["blocks", "target_side", "distractor", "sample_stable"]).size().tolist() == [1] * 40
    for trial in trials.itertuples():
        sample, other = (np.array(plan.labels[name]["centres"]) for name in (trial.sample, trial.other))
        margins = geometry.compute_margin(np.array([sample, other]))
        assert getattr(trial, trial.answer) == trial.sample
        assert trial.answer == trial.target_side
        assert np.abs(margins).min() >= geometry.THIN_MARGIN
        assert trial.sample_stable == (margins[0] > 0) == plan.labels[trial.sample]["stable"]
        assert (trial.distractor == "same") == (margins.prod() > 0)
        first, second = (plan.makers[name]() / 255 for name in (trial.sample, trial.other))
        assert trial.picture_distance == pytest.approx(np.sqrt(np.mean((first - second) ** 2)), abs=1e-6)


def test_default_pool_shows_the_similarity_confound():
    _, trials = make_plan()
    distance = trials.groupby(["sample_stable", "distractor"])["picture_distance"].mean()
    assert len(trials) == trials["sample"].nunique() == 480
    assert distance[True, "same"] < 0.9 * distance[True, "different"]


@pytest.mark.slow
def test_controlled_design_matches_image_distance_and_hides_the_target():
    plan, trials = make_plan(matching="controlled", size=256, pool=160)
    distance = trials.groupby(["sample_stable", "distractor"])["picture_distance"].mean()
    assert distance.max() / distance.min() < 1.01
    shifts = np.array(
        [
            np.subtract(*(plan.labels[name]["centres"] for name in pair))
            for pair in trials[["sample", "other"]].to_numpy()
        ]
    )
    assert ((np.abs(shifts) > 1e-6).sum(axis=(1, 2)) == 1).all()
    assert np.ptp(np.abs(shifts).reshape(20, 8, -1), axis=1).max() < 1e-6  # One block and one shift in each set.

    # The target must not be identifiable without the sample, for example as the straighter tower.
    def compute_total_shift(name):
        return np.abs(np.diff(np.array(plan.labels[name]["centres"])[:, 0])).sum()

    assert (
        abs(
            np.sign(
                (trials["sample"].map(compute_total_shift) - trials["other"].map(compute_total_shift)).round(6)
            ).mean()
        )
        < 0.2
    )


def test_inverted_image_is_rotated_not_flipped():
    upright, trials = make_plan(pool=8, orientation="upright")
    inverted, _ = make_plan(pool=8)
    for name in trials["sample"]:
        assert np.array_equal(inverted.makers[name](), np.rot90(upright.makers[name](), 2))


def test_images_of_a_trial_share_tile_order():
    _, unchanged = make_plan(pool=8)
    _, scrambled = make_plan(pool=8, change="scramble")
    assert scrambled["picture_distance"].tolist() == unchanged["picture_distance"].tolist()


def measure_outline(pixels):
    """Return the width, centroid and spread of the coloured blocks in `pixels`."""
    mass = (np.ptp(pixels, axis=2) > 40).sum(axis=0)
    x = np.arange(len(mass))
    centre = np.average(x, weights=mass)
    return np.ptp(x[mass > 0]), centre, np.average((x - centre) ** 2, weights=mass) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("matching", "seed_count"), [("controlled", 5), ("replication", 1)])
def test_in_the_controlled_design_no_outline_gives_the_stability_effect(matching, seed_count):
    differences = []
    for seed in range(seed_count):
        design = TowerDesign(size=192, matching=matching, pool=480 // seed_count, practice_pool=0)
        plan = plan_towers(design, np.random.default_rng(seed))
        trials = pd.DataFrame(plan.trials)
        left, right = (
            np.array([measure_outline(plan.makers[name]()) for name in trials[side]]) for side in ("left", "right")
        )
        differences.append(pd.DataFrame(np.abs(left - right)).set_index(trials["distractor"]))
    groups = pd.concat(differences).groupby("distractor")
    effect_sizes = (groups.mean().loc["same"] - groups.mean().loc["different"]) / groups.var().mean() ** 0.5
    assert (effect_sizes.abs().max() < 0.1) == (matching == "controlled"), effect_sizes


@pytest.mark.parametrize("matching", ["replication", "controlled"])
def test_build_reports_the_outlines_and_a_large_gap_in_a_small_pool(tmp_path, matching):
    bank = build_bank(tmp_path, BUNDLED_TASKS["towers"], TowerDesign(size=96, pool=32, matching=matching), 1)
    assert {"width_difference", "centroid_difference", "spread_difference"} < set(tabulate_balance(bank))
    assert bool(find_confounds(bank)) == (matching == "replication"), find_confounds(bank)
