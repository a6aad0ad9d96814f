"""A reader for each public data set, from its authors' files. A reader yields nothing if the files are absent."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.angles import wrap_degrees
from ...core.errors import UserError
from ...core.task import Task
from ..importers.khazoum import read_khazoum
from .dataset import PublicDataset, find_file

KHAZOUM_CONDITIONS = {"no-action": ("mr_vr_no_action.csv", "rt"), "action": ("mr_vr_action.csv", "actions")}
POSE_COLUMNS = ["object", "pair", "angle", "azimuth_left", "azimuth_right"]
HAMRICK_MODELS = {  # BQ is Bayesian quadrature
    "th": "threshold",
    "hc": "hill climbing",
    "bq": "BQ, equal priors",
    "bqp": "BQ, unequal priors",
    "oc": "oracle (told the angle)",
}
LANGUAGE_MODELS = {
    "GPT-4V": "GPT-4V",
    "CLAUDE-3": "Claude 3",
    "FUYU": "Fuyu",
    "ADAPTER": "LLaMA-Adapter V2",
    "OTTER": "Otter",
}
Z_95 = 1.96  # Hamrick and Griffiths give each mean a 95% interval


def read_datasets(directory: Path, tasks: Mapping[str, Task]) -> list[PublicDataset]:
    """Return the non-empty data sets under `directory`. Raise `UserError` if a file is malformed."""
    datasets: list[PublicDataset] = []
    for authors, reader in (
        ("Khazoum et al.", _read_khazoum_datasets(directory, tasks)),
        ("Hamrick and Griffiths", _read_hamrick(directory)),
        ("Schulze Buschoff et al.", _read_lerer(directory)),
    ):
        try:
            datasets += [dataset for dataset in reader if len(dataset.items)]
        except (KeyError, ValueError, TypeError) as error:
            raise UserError(
                f"The files of {authors} in {directory} are not as published ({error!r:.100}). Fetch them again."
            ) from None
    return datasets


def _read_khazoum_datasets(directory: Path, tasks: Mapping[str, Task]) -> Iterator[PublicDataset]:
    """Yield a data set for each condition. Item means are of correct trials, centred within participant."""
    for name, (file_name, target) in KHAZOUM_CONDITIONS.items():
        if not (path := find_file(directory, file_name)):
            continue
        trials = read_khazoum(path, tasks)
        values = trials[target].astype(float).where(trials["correct"])
        trials["value"] = values - values.groupby(trials["participant"]).transform("mean") + values.mean()
        by_item = trials.groupby("trial_id")
        items = by_item[POSE_COLUMNS].first().assign(accuracy=by_item["correct"].mean(), people=by_item["value"].mean())
        items["condition"] = items["pair"] + items["angle"].map(" {:g}".format)
        noise = _compute_pooled_noise(by_item["value"].agg(["mean", "var", "count"]), items["condition"])
        items = items.assign(noise=noise, answer=items["pair"], baseline=items["angle"], exact=items["pair"] == "same")
        reported_accuracies = {"Khazoum et al.'s model": 0.9613}
        yield PublicDataset(
            f"khazoum-{name}", "cubes", target, "angle", 600, items.reset_index(drop=True), {}, reported_accuracies
        )


def _compute_pooled_noise(items: pd.DataFrame, condition: pd.Series[str]) -> pd.Series[float]:
    """Return the sampling variance of each item's mean, pooled within `condition`.

    An item's one to four trials are too few for a variance. The result is scaled down where it would exceed the
    variance between the items of the condition.
    """

    def aggregate_by_cell(values: pd.Series[float], statistic: str) -> pd.Series[float]:
        return values.groupby(condition).transform(statistic)

    degrees_of_freedom = (items["count"] - 1).clip(lower=0)
    sum_of_squares = aggregate_by_cell(items["var"] * degrees_of_freedom, "sum")
    pooled_variance = sum_of_squares / aggregate_by_cell(degrees_of_freedom, "sum")
    noise = pooled_variance / items["count"].where(items["count"] > 0)
    return noise * (aggregate_by_cell(items["mean"], "var") / aggregate_by_cell(noise, "mean")).clip(upper=1)


def _read_hamrick_polygons(json_directory: Path) -> dict[tuple[int, int, str], tuple[Any, Any]]:
    """Return the vertices of both polygons of each item, by (stimulus, theta, "same" or "flipped")."""
    polygons = {}
    for path in sorted(json_directory.glob("*-cb*.json")):
        trial_lists = json.loads(path.read_bytes())
        for trial in trial_lists["experimentA"] + trial_lists["experimentB"]:
            key = int(trial["stimulus"]), trial["theta"] % 360, "flipped" if trial["flipped"] else "same"
            polygons[key] = trial["v0"], trial["v1"]
    return polygons


def _read_hamrick(directory: Path) -> Iterator[PublicDataset]:
    """Yield the polygon rotation data of Hamrick and Griffiths, with the predictions of their models."""
    if not (path := find_file(directory, "results/D/response_time_means.csv")):
        return
    polygons = _read_hamrick_polygons(path.parents[2] / "experiment/static/json")
    index_columns = ["model", "stimulus", "theta", "flipped"]
    rts = pd.read_csv(path).set_index(index_columns).sort_index()
    accuracies = pd.read_csv(path.with_name("accuracy_means.csv")).set_index(index_columns).sort_index()
    human_rts = rts.loc["exp"].loc[lambda rows: [key in polygons for key in rows.index]]
    design = human_rts.index.to_frame()
    correct_responses = design["flipped"].map({"same": "same", "flipped": "mirror"})
    angles = wrap_degrees(design["theta"]).abs()
    items = pd.DataFrame(
        {
            "corners": [polygons[key] for key in human_rts.index],
            "answer": correct_responses,
            "accuracy": accuracies["median"].loc["exp"].reindex(human_rts.index),
            "people": human_rts["median"] / 1000,
            "noise": ((human_rts["upper"] - human_rts["lower"]) / 1000 / (2 * Z_95)) ** 2,
            "baseline": angles,
            "condition": correct_responses + angles.map(" {:g}".format),
            "object": design["stimulus"],
            "exact": True,
        }
    )
    predictions = pd.DataFrame({"accuracy": accuracies["median"], "predictor": rts["median"]})
    published = {
        name: predictions.loc[code].reindex(human_rts.index).reset_index(drop=True)
        for code, name in HAMRICK_MODELS.items()
    }
    yield PublicDataset("hamrick", "polygons", "rt", "angle", 720, items.reset_index(drop=True), published, {})


def _find_image(name: object, directories: Sequence[Path]) -> Path | None:
    """Return the path of the PNG file `name` in the first of `directories` that has it."""
    candidates = (directory / f"{name}.png" for directory in directories)
    return next(filter(Path.is_file, candidates), None)


def _read_lerer(directory: Path) -> Iterator[PublicDataset]:
    """Yield the stability judgements that Schulze Buschoff et al. collected on the photographs of Lerer et al."""
    if not (path := find_file(directory, "tower_human_data.csv")):
        return
    results = pd.read_csv(path.with_name("LERER_RESULTS_NEW.csv"))
    colour_results = results[results["Experiment"] == 2].set_index("Image")
    stability_results = results[results["Experiment"] == 3].set_index("Image")
    human_responses = pd.read_csv(path, index_col=0).set_axis(stability_results.index)
    image_directories = (path.parent, path.parents[1] / "eval/images/lerer100")
    is_unstable = stability_results["GT"].astype(int)
    correct_responses = pd.Series(np.where(is_unstable, "unstable", "stable"), human_responses.index)
    block_counts = colour_results["GT"].str.count(",") + 1
    items = pd.DataFrame(
        {
            "image": [_find_image(name, image_directories) for name in human_responses.index],
            "answer": correct_responses,
            "accuracy": human_responses.eq(is_unstable, axis=0).mean(axis=1),
            "people": human_responses.mean(axis=1),
            "noise": human_responses.sem(axis=1) ** 2,
            "baseline": is_unstable,
            "condition": correct_responses + block_counts.map(" {}".format),
            "object": human_responses.index,
            "exact": True,
        }
    ).dropna(subset="image")
    published = {}
    for column, name in LANGUAGE_MODELS.items():
        responses = stability_results[column].astype(float)
        predictions = pd.DataFrame({"accuracy": 1 - (responses - is_unstable).abs(), "predictor": responses})
        published[name] = predictions.loc[items.index].reset_index(drop=True)
    yield PublicDataset(
        "lerer", "photographs", "p_fall", "true physics", 100, items.reset_index(drop=True), published, {}
    )
