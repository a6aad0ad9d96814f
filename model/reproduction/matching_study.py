"""Separates stability from similarity: each model's distractor-stability effect on each tower design."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from ...core.confidence_intervals import compute_t_margin
from ...core.files import make_slug, write_atomically
from ...core.task import Task
from ...stimuli.banks.build import build_bank
from ...stimuli.towers.design import TowerDesign
from ..protocol import Observer
from ..scoring.bank_scoring import score_bank
from ..simulation.drift_diffusion import MATCHING_DIFFUSION

OBSERVER_COUNT = 200  # Each simulated observer gets the entire pool, so only the bank's sampling error remains.
CELL_COLUMNS = ["observer", "matching", "orientation", "sample"]
SAMPLE_SUBSETS = {"all": (True, False), "stable": (True,), "unstable": (False,)}  # Values of `sample_stable`.


def measure_effects(model_trials: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """For each of `SAMPLE_SUBSETS`, return the simulated RT effect (same − different) and Cohen's d of distances."""
    simulation = MATCHING_DIFFUSION.make_simulation(("left", "right"))
    row_indices = np.tile(np.arange(len(model_trials)), (OBSERVER_COUNT, 1))
    responses = simulation.simulate(model_trials[simulation.input_columns], row_indices, rng)
    conditions = model_trials[["answer", "distractor", "sample_stable"]].take(row_indices.ravel())
    trials = conditions.reset_index(drop=True).join(responses)
    correct_trials = trials[trials["response"] == trials["answer"]]
    rows = []
    for subset_name, labels in SAMPLE_SUBSETS.items():
        subset = correct_trials[correct_trials["sample_stable"].isin(labels)]
        cell_means = subset.groupby(["distractor", "sample_stable"])["rt"].mean()
        rt = cell_means.groupby("distractor").mean()
        distances = model_trials[model_trials["sample_stable"].isin(labels)].groupby("distractor")["feature_distance"]
        mean_distance = distances.mean()
        cohens_d = (mean_distance["different"] - mean_distance["same"]) / distances.var().mean() ** 0.5
        rows.append({"sample": subset_name, "effect_ms": 1000 * (rt["same"] - rt["different"]), "distance_d": cohens_d})
    return pd.DataFrame(rows)


def run_matching_study(
    task: Task, observers: Sequence[Observer], seeds: Sequence[int], pool_size: int, output_directory: Path
) -> pd.DataFrame:
    """Return one row for each observer, bank and sample subset. Results in `output_directory` are reused."""
    tables = []
    for matching, orientation, seed in product(("replication", "controlled"), ("inverted", "upright"), seeds):
        design = TowerDesign(matching=matching, orientation=orientation, pool=pool_size)
        with TemporaryDirectory() as temporary_directory:
            bank = build_bank(Path(temporary_directory), task, design, seed)
            for observer in observers:
                model_key = make_slug(f"{observer.name}_{observer.identity[-8:]}")
                result_path = output_directory / "finished" / f"{model_key}_{bank.hash[:12]}.csv"
                if observer.is_user_defined or not result_path.exists():  # Any file of a user's model may have changed.
                    effects = measure_effects(score_bank(observer, bank, cache_path=None), np.random.default_rng(seed))
                    write_atomically(result_path, effects.to_csv(index=False).encode())
                labels = {"observer": observer.name, "matching": matching, "orientation": orientation, "seed": seed}
                tables.append(pd.read_csv(result_path).assign(**labels))
    return pd.concat(tables, ignore_index=True)[[*CELL_COLUMNS, "seed", "effect_ms", "distance_d"]]


def summarise_effects(effects: pd.DataFrame) -> pd.DataFrame:
    """Return the means of `effects` over bank seeds, with a 95% t interval for `effect_ms`."""
    table = effects.groupby(CELL_COLUMNS, sort=False).agg(
        effect_ms=("effect_ms", "mean"),
        standard_error=("effect_ms", "sem"),
        distance_d=("distance_d", "mean"),
        seeds=("seed", "size"),
    )
    margin = compute_t_margin(table.pop("standard_error"), table["seeds"] - 1)
    table.insert(1, "ci_low", table["effect_ms"] - margin)
    table.insert(2, "ci_high", table["effect_ms"] + margin)
    return table.sort_index(level="observer", sort_remaining=False).reset_index()
