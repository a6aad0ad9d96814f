"""The balance of a bank's design, and its confounds."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from .bank import Bank

MAX_EXCESS_SHARE = 0.15  # By which a level's share may exceed its share in a balanced crossing.
MIN_GAP = 0.05  # Between the means of two levels, relative to the larger mean.
MIN_DISJOINT_GAP = 0.01  # Applies instead of MIN_GAP if the ranges of the two levels do not overlap.
IMAGE_MEASURES = {"brightness": "Brightness", "pixels": "The size in pixels"}


def tabulate_balance(bank: Bank) -> pd.DataFrame:
    """Return the test trial count of each cell and correct response, and each cell's mean nuisance measures."""
    trials = bank.test_trials
    (answer, *other_factors) = bank.factors
    groups = [trials[name] for name in other_factors] or [pd.Series("all", trials.index, name="trials")]
    table = pd.crosstab(groups, trials[answer], dropna=False).rename_axis(columns=None)
    if bank.task.nuisances:
        table = table.join(bank.task.nuisances(bank)[1].groupby(groups).mean())
    return table.reset_index()


def find_confounds(bank: Bank) -> list[str]:
    """Return a sentence for each variable of the test trials that predicts a factor but should not."""
    trials = bank.test_trials
    factors = bank.factors
    confounds = []
    shares = trials[factors[0]].value_counts(normalize=True)
    if shares.iloc[0] > bank.task.chance_level + MAX_EXCESS_SHARE:
        confounds.append(f"{shares.iloc[0]:.0%} of all trials have {factors[0]} {shares.index[0]}, so guessing pays.")
    for first, second in combinations(factors, 2):
        confounds += _find_uneven_crossing(bank, first, second)
    if bank.manifest.has_custom_images:  # A rendered object's correct response is random.
        confounds += _find_predictive_objects(bank)
    confounds += _find_nuisance_confounds(bank)
    for label, name in IMAGE_MEASURES.items():
        values = {image_name: labels.get(label, np.nan) for image_name, labels in bank.manifest.pictures.items()}
        for column in bank.image_columns:
            confounds += _compare_means(trials[column].map(values), trials["answer"], f"{name} of the {column} image")
    return confounds


def _find_predictive_objects(bank: Bank) -> Iterator[str]:
    """Yield a sentence if objects with at least four test trials always have the same correct response."""
    for name in set(bank.task.spread) & set(bank.trials):
        answers = bank.test_trials.groupby(name)["answer"].agg(["size", "nunique"])
        if len(predictive := answers.index[(answers["size"] >= 4) & (answers["nunique"] == 1)]):
            yield f"{len(predictive)} {name}s always have the same answer, such as {predictive[0]}."


def _find_nuisance_confounds(bank: Bank) -> Iterator[str]:
    """Yield each nuisance measure's difference between levels: overall, or else within a level of another factor."""
    if not bank.task.nuisances:
        return
    factor, measures = bank.task.nuisances(bank)
    trials = bank.test_trials
    if factor not in trials:
        return
    subsets = {"": trials}
    for other in (name for name in bank.factors[1:] if name != factor):
        subsets |= {f"With {_format_level(bank, other, level)}, ": rows for level, rows in trials.groupby(other)}
    for name, values in measures.items():
        description = f"the {name.replace('_', ' ')}"
        for prefix, rows in subsets.items():
            if sentences := _compare_means(values[rows.index], rows[factor], (prefix + description).capitalize()):
                yield from sentences
                break


def _find_uneven_crossing(bank: Bank, first: str, second: str) -> list[str]:
    """Return sentences on the levels of `second` where one level of `first` dominates, or else on an empty cell."""
    counts = pd.crosstab(bank.test_trials[second], bank.test_trials[first])
    totals = counts.sum(axis="columns")
    if counts.shape[1] == 1 or min(totals.median(), counts.sum().median()) == 1:  # Constant or continuous.
        return []
    shares = counts.div(totals, axis="index")
    excess = shares - shares.min().clip(lower=1 / counts.shape[1])
    sentences = []
    for level in shares.index[excess.max(axis="columns") > MAX_EXCESS_SHARE]:
        dominant_level = excess.loc[level].idxmax()
        share = shares.at[level, dominant_level]
        subject, verb = ("Every trial", "has") if share == 1 else (f"{share:.0%} of the trials", "have")
        sentences.append(
            f"{subject} with {_format_level(bank, second, level)} {verb} {_format_level(bank, first, dominant_level)}."
        )
    if not sentences and (empty := counts.stack().loc[lambda cells: cells == 0]).size:
        level, other = empty.index[0]
        return [f"No trial has {_format_level(bank, second, level)} and {_format_level(bank, first, other)}."]
    return sentences


def _format_level(bank: Bank, factor: str, level: object) -> str:
    in_degrees = factor in bank.task.columns and bank.task.columns[factor].unit == "deg"
    return f"{factor} {level:g}°" if in_degrees else f"{factor} {level}"


def _compare_means(values: pd.Series[float], levels: pd.Series[str], description: str) -> list[str]:
    """Return a sentence if the mean of `values` differs between `levels`.

    The pool is the whole population, so the criterion is the size of the difference and not a significance test.
    """
    summary = values.groupby(levels).agg(["mean", "min", "max"]).dropna().sort_values("mean")
    if len(summary) < 2 or not summary["mean"].iloc[-1] > 1e-6:
        return []
    low = summary.iloc[0]
    high = summary.iloc[-1]
    gap = 1 - low["mean"] / high["mean"]
    if gap < (MIN_DISJOINT_GAP if low["max"] < high["min"] else MIN_GAP):
        return []
    return [
        f"{description} is {gap:.1%} less when {levels.name} is {low.name} than when it is {high.name} "
        f"({low['mean']:.4g} against {high['mean']:.4g}). That alone can pass for an effect."
    ]
