"""The tables of Khazoum et al. (2025), measured on cubeturn's model."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import pearsonr

from ...core.confidence_intervals import estimate_proportion_correct
from ...core.task import Task
from ...participants.response_table import get_decline_reasons
from ...stimuli.banks.build import build_bank
from ...stimuli.cubes.shapes import TEST_PAIRS, encode_view
from ...stimuli.rendering.render import Camera
from ...stimuli.rotated.design import RotationDesign
from ..protocol import Observer
from ..rotation.inference import Solver
from ..scoring.bank_scoring import score_bank
from ..training.configs import make_training_config, train_model
from ..weights_file import ROTATION_WEIGHTS, WEIGHTS_DIRECTORY, read_training_config
from . import replay
from .protocol_trials import generate_protocol_trials, score_protocol_trials

RECORDED_ABLATIONS_PATH = WEIGHTS_DIRECTORY / "rotation-ablations.csv"
PAPER_ACCURACY = "96.13%"
RESAMPLE_COUNT = 500


class Ablation(NamedTuple):
    variant: str
    agent_name: str
    paper_result: str


ABLATIONS = {
    "Full model": Ablation("complete", "full", "not done"),
    "Five-class agent, as in the paper": Ablation("complete", "paper", PAPER_ACCURACY),
    "Siamese encoders": Ablation("siamese", "still", "about 50%"),
    "Without Module I": Ablation("no-volume", "still", "fails to encode the object"),
    "Without Module II, its encoder kept": Ablation("no-code", "full", "about 90%"),
    "Without Module II": Ablation("no-reader", "full", "about 38%"),
    "Without actions": Ablation("complete", "still", "about 97%"),
}


def compute_tables(
    observer: Observer,
    task: Task,
    repeat_count: int,
    image_directory: Path | None,
    human_trials: pd.DataFrame | None,
    notes: list[str],
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and content of each table: the protocol on both axes, and the comparison with `human_trials`.

    `image_directory` has Ganis and Kievit's stimuli. Caveats are appended to `notes`.
    """
    image_rows = [_score_image_directory(observer, task, image_directory)] if image_directory else []
    trials_by_axis = [_run_protocol(observer, axis, repeat_count) for axis in ("depth", "plane")]
    protocol_rows = [row for trials in trials_by_axis for row in _summarise_axis(trials)]
    if declined_count := sum(get_decline_reasons(trials).count() for trials in trials_by_axis):
        notes.append(
            f"{observer.name} declined {declined_count:,} of the protocol's trials, which count here as errors."
        )
    yield "results", pd.DataFrame(protocol_rows + image_rows).drop(columns="p")
    effort_columns = [name for name in replay.EFFORT_COLUMNS if name in trials_by_axis[0]]
    conditions = pd.concat(trials_by_axis).groupby(["axis", "pair", "angle"])
    yield "by-angle", conditions[["correct", *effort_columns]].mean().reset_index()
    if human_trials is None:
        return
    if effort_columns != replay.EFFORT_COLUMNS:
        notes.append(f"{observer.name} reports no actions to compare with the participants'.")
        return
    model_trials = replay.replay_items(observer, task, replay.find_items(human_trials))
    condition_means, item_correlations = replay.compare_with_humans(human_trials, model_trials)
    yield "people-by-condition", condition_means
    yield "people-by-item", item_correlations
    notes.append("The pose in the participants' mirror trials is known only up to 180°, so items are same trials only.")


def _run_protocol(observer: Observer, axis: str, repeat_count: int) -> pd.DataFrame:
    """Score `observer` on the paper's test objects. The seed is fixed, so every model gets the same trials."""
    trials = generate_protocol_trials(TEST_PAIRS, axis, np.random.default_rng(0), repeat_count)
    trials = trials.join(score_protocol_trials(observer, trials))
    return trials.assign(correct=trials["response"] == trials["pair"])


def _summarise_axis(trials: pd.DataFrame) -> Iterator[dict[str, object]]:
    """Yield the accuracy of one axis's `trials` and, if the model rotates, its linearity with a bootstrap interval."""
    axis = trials["axis"].iloc[0]
    paper_result = PAPER_ACCURACY if axis == "depth" else "not done"
    yield {"measure": f"accuracy, {axis}", "paper": paper_result, **estimate_proportion_correct(trials["correct"])}
    same_trials = trials[trials["pair"] == "same"]
    if "degrees_turned" not in same_trials or not same_trials["degrees_turned"].any():
        return
    rotations = same_trials[["angle", "degrees_turned"]]
    rng = np.random.default_rng(0)
    resamples = (rotations.sample(frac=1, replace=True, random_state=rng) for _ in range(RESAMPLE_COUNT))
    ci_low, ci_high = np.quantile(list(map(_compute_linearity, resamples)), (0.025, 0.975))
    yield {
        "measure": f"r of degrees turned with angle, {axis}",
        "paper": "",
        "estimate": _compute_linearity(rotations),
        "ci_low": ci_low,
        "ci_high": ci_high,
        "n": len(rotations),
    }


def _compute_linearity(trials: pd.DataFrame) -> float:
    """Return Pearson's r between the angles of `trials` and their mean `degrees_turned`."""
    means = trials.groupby("angle")["degrees_turned"].mean()
    return float(pearsonr(means.index, means).statistic)


def _score_image_directory(observer: Observer, task: Task, image_directory: Path) -> dict[str, object]:
    """Return the accuracy on `image_directory`, whose files are named as Ganis and Kievit's."""
    design = RotationDesign(pictures=str(image_directory.resolve()))
    with TemporaryDirectory() as temporary_directory:
        bank = build_bank(Path(temporary_directory), task, design, 0)
        correct = score_bank(observer, bank, cache_path=None)["correct"]
    return {
        "measure": "accuracy, Ganis and Kievit's pictures",
        "paper": "not done",
        **estimate_proportion_correct(correct),
    }


def measure_ablations(output_directory: Path, repeat_count: int, example_count: int | None = None) -> pd.DataFrame:
    """Train every variant on the same `example_count` image pairs, and test each on the protocol in depth."""
    weights = {}
    for variant in dict.fromkeys(ablation.variant for ablation in ABLATIONS.values()):
        config = make_training_config("rotation", examples=example_count, variant=variant)
        is_bundled = config == make_training_config("rotation")
        weights[variant] = ROTATION_WEIGHTS if is_bundled else train_model(config, output_directory)
    rows = []
    for name, ablation in ABLATIONS.items():
        solver = Solver.load(weights[ablation.variant], ablation.agent_name, detect_ood=False)
        trials = _run_protocol(Observer(name, solver, method=""), "depth", repeat_count)
        rows.append(
            {
                "model": name,
                "paper": ablation.paper_result,
                **estimate_proportion_correct(trials["correct"]),
                "undecided": trials["response"].isna().mean(),
                "exact_codes": _compute_code_accuracy(trials),
                "trained_on": read_training_config(weights[ablation.variant])["examples"],
            }
        )
    return pd.DataFrame(rows).drop(columns="p")


def _compute_code_accuracy(trials: pd.DataFrame) -> float:
    """Return the proportion of left images whose code was decoded exactly, or NaN if the model outputs no codes."""
    codes = trials["codes"].map(json.loads)
    if not codes.map(len).any():
        return np.nan
    first_left_codes = codes.str[0].str[0]
    poses = [Camera(azimuth).pose for azimuth in trials["azimuth_left"]]
    expected_codes = list(map(encode_view, trials["object"], poses, strict=True))
    return float((first_left_codes == expected_codes).mean())
