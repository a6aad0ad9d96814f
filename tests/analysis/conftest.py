"""Synthetic responses with effects of a known size."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import cubeturn
from cubeturn.analysis.cohorts import analyse_cohort, build_cohorts, build_results_table
from cubeturn.participants.exclusion_rules import KEEP_ALL
from cubeturn.participants.response_table import conform_table
from cubeturn.tasks.registry import BUNDLED_TASKS

LABELS = {"observer": "human", "source": "people", "run": "1", "pilot": False, "practice": False, "outcome": "answered"}


def build_trials(items, participant_count, task):
    """Return one trial for each participant and each of `items`."""
    items = items.assign(trial_id=[f"item{index}" for index in range(len(items))], bank="0123456789ab")
    ids = pd.DataFrame({"participant": [f"{index + 1:03d}" for index in range(participant_count)]})
    return ids.merge(items, how="cross").assign(task=task, **LABELS)


@pytest.fixture(scope="session")
def rotation():
    def simulate(seed=0, people=8, slope=12.0, repeats=3, angles=(0.0, 60.0, 120.0, 180.0), task="rotation"):
        """Return rotation trials whose mean `slope` is in ms/deg."""
        rng = np.random.default_rng(seed)
        cells = list(product(("same", "mirror"), angles, ("depth", "plane"))) * repeats
        trials = build_trials(pd.DataFrame(cells, columns=["pair", "angle", "axis"]), people, task)
        slopes, intercepts = np.repeat(rng.normal([slope, 2000], [3, 200], (people, 2)), len(cells), axis=0).T
        ms = np.maximum(intercepts + slopes * trials["angle"], 300) * rng.lognormal(-0.02, 0.2, len(trials))
        return trials.assign(rt=(ms / 1000).round(4), correct=rng.random(len(trials)) < 0.92)

    return simulate


@pytest.fixture(scope="session")
def towers():
    def simulate(seed=0, people=8, effect=40.0, repeats=10, per_distance=0.0):
        """Return towers trials. `same` pairs are more similar, so `per_distance` (ms per unit) can mimic `effect`."""
        rng = np.random.default_rng(seed)
        cells = list(product(("same", "different"), (True, False))) * repeats
        items = pd.DataFrame(cells, columns=["distractor", "sample_stable"])
        distances = rng.uniform(0.1, 0.3, len(items)) - 0.05 * (items["distractor"] == "same")
        trials = build_trials(items.assign(picture_distance=distances.round(4)), people, "towers")
        effects, intercepts = np.repeat(rng.normal([effect, 900], [15, 80], (people, 2)), len(cells), axis=0).T
        ms = intercepts + effects * (trials["distractor"] == "same") + per_distance * trials["picture_distance"]
        ms *= rng.lognormal(-0.005, 0.1, len(trials))
        return trials.assign(rt=(ms / 1000).round(4), correct=rng.random(len(trials)) < 0.9)

    return simulate


@pytest.fixture(scope="session")
def build_model_trials():
    def build(human_trials, name="net", **columns):
        """Return a model's rows for the items of `human_trials`."""
        items = human_trials.drop_duplicates("trial_id").drop(columns="rt").reset_index(drop=True)
        return items.assign(participant=name, source=name, observer="model", **({"correct": True} | columns))

    return build


@pytest.fixture(scope="session")
def compute_results(columns):
    def compute(*tables, rules=KEEP_ALL, observer="human"):
        """Return the results of the kind of `observer`, indexed by measure and subset."""
        cohorts = build_cohorts(conform_table(pd.concat(tables, ignore_index=True), columns), BUNDLED_TASKS, rules)
        selected_cohorts = [cohort for cohort in cohorts if cohort.observer == observer]
        for cohort in selected_cohorts:
            analyse_cohort(cohort, cohorts, equivalence_bound=3)
        return build_results_table(selected_cohorts).set_index(["measure", "subset"]).sort_index()

    return compute


@pytest.fixture
def store_study(tmp_path, store_table):
    def store(*tables, **sidecar):
        """Store `tables` in the test's study, and return its directory."""
        study_directory = tmp_path / "study"
        if not study_directory.exists():
            cubeturn.init(study_directory)
        for table in tables:
            store_table(study_directory, table, **sidecar)
        return study_directory

    return store
