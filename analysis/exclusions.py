"""Application of the exclusion rules. No trial is deleted: each is labelled with the first rule that excludes it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ..participants.exclusion_rules import Exclusions, ImportedRun, estimate_planned_counts
from ..participants.metadata.dataset import PLANNED_TRIALS_COLUMN, Dataset
from ..participants.store.sidecars import SessionSidecar, Sidecar

PRACTICE = "practice"
DECLINED = "declined"
PARTICIPANT_RULES = ("pilots", "participants", "min_trials", "min_completion", "min_median_rt", "min_accuracy")
RULE_DESCRIPTIONS = {  # in the order in which the rules are applied
    "pilots": "pilot run",
    "participants": "listed in study.toml",
    "min_trials": "fewer than {} test trials",
    "min_completion": "unfinished run: under {} of its planned trials",
    "min_median_rt": "too fast: median RT below {} s",
    "min_accuracy": "accuracy below {}",
    "dropped_frames": "bad timing: {} or more dropped frames",
    "shown_again": "shown again after an interruption",
    "min_rt": "anticipation: RT below {} s",
    "max_rt": "lapse: RT above {} s",
    "outlier_sd": "outlier: log RT over {} SD from the participant's condition mean",
}


def describe_active_rules(rules: Exclusions) -> dict[str, str]:
    """Return the description of each enabled rule by name, in the order of application."""
    descriptions = {}
    for name, template in RULE_DESCRIPTIONS.items():
        if limit := getattr(rules, name):
            descriptions[name] = template.format(_format_limit(name, limit))
    return descriptions


def _format_limit(rule_name: str, limit: object) -> str:
    if not isinstance(limit, int | float):
        return str(limit)
    return f"{100 * limit:g}%" if rule_name == "min_completion" else f"{limit:g}"


def list_applied_rules(rules: Exclusions) -> dict[str, str]:
    """Return the descriptions of the `rules` that apply to the trials that remain after the pilots are dropped."""
    return {name: description for name, description in describe_active_rules(rules).items() if name != "pilots"}


def find_exclusions(trials: pd.DataFrame, rules: Exclusions, conditions: Sequence[str]) -> pd.Series[str]:
    """Return the name of the rule that excludes each of one cohort's prepared test `trials`, or "".

    Each session of a participant is evaluated separately, and each rule on the trials that the earlier rules
    retained. A timeout has no RT, so the RT rules do not apply to it.
    """
    reasons = pd.Series("", trials.index, dtype="str")
    session_indices = trials.groupby(["participant", "session"], dropna=False).ngroup()

    def select_retained(column: str) -> pd.Series[float]:
        return trials[column].astype(float).where(reasons == "")

    def summarise_sessions(column: str, statistic: str) -> pd.Series[float]:
        return select_retained(column).groupby(session_indices).transform(statistic)

    def evaluate_session_rule(name: str) -> pd.Series[bool]:
        trial_count = summarise_sessions("correct", "count")
        median_rt = summarise_sessions("rt", "median")
        accuracy = summarise_sessions("correct", "mean")
        timeout_rate = summarise_sessions("timed_out", "mean")
        return rules.evaluate(trial_count, median_rt, accuracy, timeout_rate)[name]

    def find_outliers() -> pd.Series[bool]:
        deviations = _compute_deviations(select_retained("rt"), session_indices, trials[["stratum", *conditions]])
        return deviations > rules.outlier_sd

    predicates: dict[str, Callable[[], pd.Series]] = {
        "pilots": lambda: trials["pilot"],
        "participants": lambda: trials["participant"].isin(rules.participants),
        **{name: partial(evaluate_session_rule, name) for name in ("min_trials", "min_median_rt", "min_accuracy")},
        "min_completion": lambda: _find_incomplete_runs(trials, rules),
        "dropped_frames": lambda: trials["dropped_frames"] >= rules.dropped_frames,
        "shown_again": lambda: trials["shown_again"],
        "min_rt": lambda: trials["rt"] < rules.min_rt,
        "max_rt": lambda: trials["rt"] > rules.max_rt,
        "outlier_sd": find_outliers,
    }
    for name in describe_active_rules(rules):
        is_excluded = predicates[name]().fillna(False).astype(bool)
        reasons = reasons.mask(is_excluded & (reasons == ""), name)
    return reasons


def _find_incomplete_runs(trials: pd.DataFrame, rules: Exclusions) -> pd.Series[bool]:
    """Return True for each trial of a run that `rules.min_completion` excludes."""
    is_imported = trials[PLANNED_TRIALS_COLUMN].isna()
    recorded = trials.loc[~is_imported, ["participant", "run", PLANNED_TRIALS_COLUMN]]
    recorded_counts = recorded.groupby(["participant", "run"])[PLANNED_TRIALS_COLUMN].transform("size")
    is_incomplete = pd.Series(False, trials.index)
    is_incomplete[~is_imported] = rules.is_incomplete(recorded_counts, recorded[PLANNED_TRIALS_COLUMN]).astype(bool)

    labels = trials.loc[is_imported, list(ImportedRun._fields)]
    labels = labels.fillna(dict.fromkeys(ImportedRun._fields[1:], ""))
    runs = labels.groupby(list(labels))
    trial_counts = {ImportedRun._make(key): count for key, count in runs.size().to_dict().items()}
    planned_counts = estimate_planned_counts(trial_counts)
    is_incomplete_run = [rules.is_incomplete(count, planned_counts[run]) for run, count in trial_counts.items()]
    is_incomplete[is_imported] = np.array(is_incomplete_run, dtype=bool)[runs.ngroup().to_numpy(int)]
    return is_incomplete


def _compute_deviations(
    rt: pd.Series[float], session_indices: pd.Series[int], conditions: pd.DataFrame
) -> pd.Series[float]:
    """Return the absolute distance of each log RT from its cell's mean, in SDs pooled over the session's cells.

    Centring within cells prevents the rule from trimming slow conditions more than fast ones.
    """
    log_rt = pd.Series(np.log(rt.where(rt > 0)), rt.index)
    cells = log_rt.groupby([session_indices, *(conditions[name] for name in conditions)], dropna=False)
    cell_size = cells.transform("count")
    leverage = 1 / cell_size.where(cell_size > 1)
    residual = (log_rt - cells.transform("mean")) / (1 - leverage) ** 0.5
    pooled_sd = (residual**2).groupby(session_indices).transform("mean") ** 0.5
    return residual.abs() / pooled_sd.where(pooled_sd > 1e-9)


def is_pilot_run(sidecar: Sidecar) -> bool:
    """Return True for a participant's pilot run. A robot's run is reported as robot data instead."""
    return isinstance(sidecar, SessionSidecar) and sidecar.pilot and sidecar.observer == "human"


def drop_pilot_rows(dataset: Dataset) -> Dataset:
    """Return `dataset` without the responses of participants' pilot runs."""
    responses = dataset.responses
    is_pilot = responses["pilot"].fillna(False) & (responses["observer"] == "human")
    return replace(dataset, responses=responses[~is_pilot]) if is_pilot.any() else dataset
