"""How well models predict the humans of a public data set, with the noise ceiling, a baseline and published models."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ..core.confidence_intervals import compute_t_margin, estimate_proportion_correct
from ..participants.public_datasets.dataset import PublicDataset
from ..participants.response_table import get_decline_reasons
from .statistics.hypothesis_tests import has_variance
from .statistics.reliability import compute_noise_ceiling

COLUMNS = ["data", "kind", "observer", "measure", "estimate", "ci_low", "ci_high", "items", "predictor", "note"]
MAX_DECLINE_RATE = 0.1  # Above this, the model has selected too much of its own test set to be ranked on it.
# For each human measure, the model columns that may predict it. The first that the model provides is used.
PREDICTORS = {
    "rt": ("effort", "degrees_turned", "actions"),
    "actions": ("actions", "effort", "degrees_turned"),
    "p_fall": ("p_fall",),
}
type Row = dict[str, object]
type Statistic = Callable[[pd.DataFrame], float]
type Aggregator = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True)
class _CorrelationLevel:
    """The unit of analysis of a correlation: conditions or items."""

    measure: str
    items: pd.DataFrame
    aggregate: Aggregator  # maps a subset of `items` to one row per unit


def tabulate_benchmark(dataset: PublicDataset, model_responses: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return up to three rows per observer: accuracy, and the correlation with humans over conditions and items."""
    items = dataset.items
    rows: dict[tuple[str, str], Iterable[Row]] = {}
    for name, responses in model_responses.items():
        rows["model", name] = _score_model(dataset, responses)
    rows["people", "people"] = _score_humans(items)
    rows["baseline", dataset.baseline] = _correlate_with_humans(items, items["baseline"], dataset.baseline)
    for name, responses in dataset.published.items():
        rows["published", name] = _score_published_model(items, responses)
    for name, accuracy in dataset.reported_accuracies.items():
        note = "As reported in its paper, for other trials."
        rows["published", name] = [{"measure": "accuracy", "estimate": accuracy, "note": note}]
    labelled_rows: list[Row] = []
    for (kind, name), observer_rows in rows.items():
        labelled_rows += ({"data": dataset.name, "kind": kind, "observer": name, **row} for row in observer_rows)
    return pd.DataFrame(labelled_rows).reindex(columns=COLUMNS).astype({"items": "Int64"})


def _score_model(dataset: PublicDataset, responses: pd.DataFrame) -> Iterator[Row]:
    """Yield a model's rows, over the items that it did not decline."""
    is_declined = get_decline_reasons(responses).notna()
    note = f"It declined {is_declined.sum()} of {len(is_declined)} items." if is_declined.any() else None
    if is_declined.mean() > MAX_DECLINE_RATE:
        yield {"measure": "accuracy", "note": note}
        return
    items = dataset.items[~is_declined]
    responses = responses[~is_declined]
    is_correct = responses["response"].isin(items["answer"].unique()) & (responses["response"] == items["answer"])
    accuracy = estimate_proportion_correct(is_correct)
    yield {"measure": "accuracy", **accuracy, "items": accuracy["n"], "note": note}
    candidates = PREDICTORS[dataset.target]
    predictor_name = next((name for name in candidates if name in responses and responses[name].notna().any()), None)
    if predictor_name:
        yield from _correlate_with_humans(items, responses[predictor_name].astype(float), predictor_name)
    else:
        yield {"measure": "item_r", "note": f"It gives no {' or '.join(candidates)}."}


def _score_published_model(items: pd.DataFrame, responses: pd.DataFrame) -> Iterator[Row]:
    yield _estimate_accuracy(items.assign(accuracy=responses["accuracy"]).dropna(subset="accuracy"))
    yield from _correlate_with_humans(items, responses["predictor"], "its own")


def _score_humans(items: pd.DataFrame) -> Iterator[Row]:
    """Yield the human accuracy, and the noise ceiling of each correlation."""
    yield _estimate_accuracy(items)
    for level in _list_correlation_levels(items):
        compute_ceiling = partial(_compute_ceiling, level.aggregate)
        note = f"The ceiling: the square root of a reliability of {compute_ceiling(level.items) ** 2:.2f}."
        yield {"measure": level.measure, **_estimate_correlation(level.items, compute_ceiling), "note": note}


def _correlate_with_humans(items: pd.DataFrame, predictor: pd.Series[float], predictor_name: str) -> Iterator[Row]:
    for level in _list_correlation_levels(items.assign(predictor=predictor).dropna(subset="predictor")):
        correlation = _estimate_correlation(level.items, partial(_compute_pearson_r, level.aggregate))
        yield {"measure": level.measure, "predictor": predictor_name, **correlation}


def _list_correlation_levels(items: pd.DataFrame) -> list[_CorrelationLevel]:
    items = items.dropna(subset="people").filter(["people", "noise", "predictor", "condition", "object", "exact"])
    return [
        _CorrelationLevel("condition_r", items, _average_by_condition),
        _CorrelationLevel("item_r", items[items["exact"]], pd.DataFrame),
    ]


def _average_by_condition(items: pd.DataFrame) -> pd.DataFrame:
    """Return the condition means, with `noise` as the sampling variance of each mean."""
    conditions = items.drop(columns="object").groupby("condition")
    return conditions.mean().assign(noise=conditions["noise"].mean() / conditions.size())


def _compute_pearson_r(aggregate: Aggregator, items: pd.DataFrame) -> float:
    pairs = aggregate(items)[["predictor", "people"]]
    is_defined = len(pairs) > 2 and all(has_variance(pairs[name]) for name in pairs)
    return float(pairs.corr().iloc[0, 1]) if is_defined else np.nan


def _compute_ceiling(aggregate: Aggregator, items: pd.DataFrame) -> float:
    means = aggregate(items)
    return compute_noise_ceiling(means["noise"].mean(), means["people"].var())


def _estimate_accuracy(items: pd.DataFrame) -> Row:
    estimate, margin = _run_jackknife(items[["accuracy", "object"]], lambda sample: sample["accuracy"].mean())
    ci_low, ci_high = np.clip([estimate - margin, estimate + margin], 0, 1)
    return {"measure": "accuracy", "estimate": estimate, "ci_low": ci_low, "ci_high": ci_high, "items": len(items)}


def _estimate_correlation(items: pd.DataFrame, statistic: Statistic) -> Row:
    """Return the correlation `statistic` of `items`, with a jackknife interval on Fisher's z."""
    z, margin = _run_jackknife(items, lambda sample: np.arctanh(np.clip(statistic(sample), -1 + 1e-9, 1 - 1e-9)))
    estimate, ci_low, ci_high = np.tanh([z, z - margin, z + margin])
    note = "There is no correlation: too few values, or none that differ." if np.isnan(z) else None
    return {"estimate": estimate, "ci_low": ci_low, "ci_high": ci_high, "items": len(items), "note": note}


def _run_jackknife(items: pd.DataFrame, statistic: Statistic) -> tuple[float, float]:
    """Return `statistic` and the margin of its 95% interval. It omits objects, as their items correlate."""
    objects = items["object"].unique()
    if len(objects) < 3:
        return statistic(items), np.nan
    replicates = np.array([statistic(items[items["object"] != omitted]) for omitted in objects])
    df = len(objects) - 1
    return statistic(items), compute_t_margin(replicates.std() * np.sqrt(df), df)
