"""Scores a model on imported human trials, which are rendered from each trial's object and azimuths."""

from collections.abc import Iterator

import pandas as pd
from scipy.stats import pearsonr

from ...core.task import Task
from ...stimuli.cubes.shapes import STEPS
from ..protocol import Observer
from ..scoring.bank_scoring import join_responses
from .protocol_trials import score_protocol_trials

ITEM_COLUMNS = ["trial_id", "object", "pair", "angle", "axis", "azimuth_left", "azimuth_right"]
EFFORT_COLUMNS = ["actions", "degrees_turned"]
# Each pair is a measure of the model and a measure of the participants.
CORRELATED_MEASURES = (("degrees_turned", "rt"), ("actions", "actions"), ("degrees_turned", "degrees_turned"))
MIN_ITEM_COUNT = 4  # For a correlation with a confidence interval.
METHOD = (
    "Its images were line drawings of each trial's object at the recorded azimuths. The mirror plane was not "
    "recorded, so the pose of a mirror object is correct only up to 180°."
)


def find_items(human_trials: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each distinct imported trial of `human_trials` that has the columns needed to render it."""
    is_imported_depth_trial = human_trials["bank"].isna() & human_trials["axis"].eq("depth")
    items = human_trials.loc[is_imported_depth_trial, ITEM_COLUMNS].dropna().drop_duplicates("trial_id")
    is_chain = items["object"].str.fullmatch(f"[{''.join(STEPS)}]{{1,20}}")
    return items[is_chain].reset_index(drop=True)


def replay_items(observer: Observer, task: Task, items: pd.DataFrame) -> pd.DataFrame:
    """Return `items` with the model's responses and their outcomes."""
    return join_responses(observer, task, items.assign(answer=items["pair"]), score_items(observer, items))


def score_items(observer: Observer, items: pd.DataFrame) -> pd.DataFrame:
    # A mirror object at an azimuth is the flipped image of the original object at the negated azimuth.
    unflipped_azimuth = items["azimuth_right"].where(items["pair"] == "same", -items["azimuth_right"])
    return score_protocol_trials(observer, items.assign(azimuth_right=unflipped_azimuth, roll_right=0.0))


def compare_with_humans(human_trials: pd.DataFrame, model_trials: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the condition means of correct trials, and the item-level correlations of model and human effort."""
    human_measures = ["rt", *EFFORT_COLUMNS]
    humans = human_trials.loc[human_trials["correct"], ["task", "trial_id", "pair", "angle", *human_measures]]
    humans = humans.rename(columns={name: f"people_{name}" for name in human_measures})
    model = model_trials[model_trials["correct"]].set_index("trial_id")[EFFORT_COLUMNS].add_prefix("model_")
    measures = [*(f"people_{name}" for name in human_measures), *model.columns]
    trials = humans.merge(model, on="trial_id").astype(dict.fromkeys(measures, float))
    condition_means = trials.groupby(["task", "pair", "angle"])[measures].mean().reset_index()
    item_means = trials[trials["pair"] == "same"].groupby(["task", "angle", "trial_id"])[measures].mean()
    rows: list[dict[str, object]] = []
    for task_name, means in item_means.groupby("task"):
        residuals = means - means.groupby("angle").transform("mean")
        rows += _correlate_items(means, task_name, angle_treatment="included")
        rows += _correlate_items(residuals, task_name, angle_treatment="partialled out")
    return condition_means, pd.DataFrame(rows)


def _correlate_items(items: pd.DataFrame, task_name: str, angle_treatment: str) -> Iterator[dict[str, object]]:
    """Yield a result row for each of `CORRELATED_MEASURES` that at least `MIN_ITEM_COUNT` of `items` have."""
    for model_measure, human_measure in CORRELATED_MEASURES:
        pairs = items[[f"model_{model_measure}", f"people_{human_measure}"]].dropna()
        if len(pairs) < MIN_ITEM_COUNT:
            continue
        correlation = pearsonr(*pairs.to_numpy().T)
        interval = correlation.confidence_interval()
        yield {
            "task": task_name,
            "model": model_measure,
            "people": human_measure,
            "angle": angle_treatment,
            "r": correlation.statistic,
            "ci_low": interval.low,
            "ci_high": interval.high,
            "items": len(pairs),
        }
