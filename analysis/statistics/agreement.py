"""Agreement between humans and a model on the trials that both responded to. Each score has a human ceiling."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...core.messages import join_truncated
from . import measures
from .cells import Values, compute_cell_means
from .hypothesis_tests import compute_correlation, estimate_cell_means, has_variance
from .measures import Measure
from .reliability import SEED, Floats, compute_noise_ceiling
from .results import ALL, ALPHA, Result

ITEM_KEY = ["bank", "trial_id"]
MIN_SHARED_TRIALS = 10  # for the kappa of two observers
MAX_PAIRED_PARTICIPANTS = 300  # Larger samples are subsampled for the human-human kappa.
RESAMPLE_COUNT = 2000
TRUTH = "the truth"
# By column of the human data: the measures of a correlation and its ceiling, and those of the partial correlation.
CORRELATION_MEASURES = {
    "ms": [(measures.ITEM_R, measures.ITEM_CEILING), (measures.PARTIAL_R, measures.PARTIAL_CEILING)],
    "chose": [
        (measures.CHOICE_R, measures.CHOICE_CEILING),
        (measures.PARTIAL_CHOICE_R, measures.PARTIAL_CHOICE_CEILING),
    ],
}


@dataclass(frozen=True)
class Judgement:
    """A binary judgement on which humans and a model are compared."""

    response: str  # the response that is counted
    probability: str  # the model's column with the probability of `response`
    baselines: tuple[str, ...] = ()  # item columns that may predict `response` without a model


@dataclass(frozen=True)
class Comparison:
    """The agreement scores of one model, and the item tables that the figures plot."""

    results: list[Result]
    items: pd.DataFrame  # one row per item with two correct human trials: the centred `ms` and the model's efforts
    choices: pd.DataFrame | None = None  # one row per item with two responses: the proportion `chose`, and predictors


def compare_with_humans(
    human_trials: pd.DataFrame,
    model_trials: pd.DataFrame,
    efforts: Iterable[str],
    conditions: Sequence[str],
    design: Sequence[str],
    judgement: Judgement | None = None,
) -> Comparison | None:
    """Compare the trials that match in bank and `trial_id`. Return None if there are none.

    `efforts` are the model's columns that may predict RT. Accuracy is tabulated by `conditions`, and partial
    correlations are computed within the cells of `design`.
    """
    model_trials = model_trials[~has_unknown_pose(model_trials)]
    efforts = [name for name in efforts if model_trials[name].notna().any()]
    model_items = _select_identified(model_trials).drop_duplicates(ITEM_KEY, keep="last")
    model_columns = model_items[[*ITEM_KEY, "correct", *efforts]].rename(columns={"correct": "model_correct"})
    human_columns = list(dict.fromkeys(["participant", *ITEM_KEY, "response", "correct", "ms", "stratum", *design]))
    shared_trials = _select_identified(human_trials[human_columns]).merge(model_columns, on=ITEM_KEY)
    if shared_trials.empty:
        return None
    shared_trials["participant"] = shared_trials["participant"].cat.remove_unused_categories()
    shared_trials["item"] = shared_trials.groupby(ITEM_KEY).ngroup()

    results = _compare_accuracies(shared_trials, conditions)
    results.append(_estimate_model_kappa(shared_trials))
    results.append(_estimate_human_kappa(shared_trials))
    rt_results, items = _compare_rts(shared_trials, efforts, design)
    results += rt_results
    if not judgement:
        return Comparison(results, items)
    choice_results, choices = _compare_choices(shared_trials, model_items, judgement, design)
    return Comparison(results + choice_results, items, choices)


def has_unknown_pose(model_trials: pd.DataFrame) -> pd.Series[bool]:
    """Return True for each mirror trial that was rendered from imported azimuths, and so belongs to no bank.

    The azimuths do not determine the mirror plane, so the model may have seen another pose than the participants did.
    """
    if "azimuth_right" not in model_trials or "pair" not in model_trials:
        return pd.Series(False, model_trials.index)
    return (model_trials["pair"] == "mirror") & model_trials["bank"].isna() & model_trials["azimuth_right"].notna()


def _select_identified(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the trials that have a `trial_id`. A missing bank becomes "", so that it can be a group key."""
    return trials[trials["trial_id"].notna()].fillna({"bank": ""})


def _select_replicated(trials: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return each participant's first trial of an item with a value in `column`, for items with two participants."""
    first_trials = trials.dropna(subset=column).drop_duplicates(["participant", "item"])
    return first_trials[first_trials.groupby("item")[column].transform("size") > 1]


def _compare_accuracies(shared_trials: pd.DataFrame, conditions: Sequence[str]) -> list[Result]:
    """Return the model's accuracy and the human accuracy in each recorded condition, or over all trials."""
    factors = [name for name in conditions if shared_trials[name].notna().any()] or ["pooled"]
    trials = shared_trials.assign(pooled=ALL)
    model_results = estimate_cell_means(measures.SHARED_MODEL, compute_cell_means(trials, "model_correct", factors))
    human_results = estimate_cell_means(measures.SHARED_HUMAN, compute_cell_means(trials, "correct", factors))
    # The model's responses are fixed, so their spread over participants' trial lists is no interval for its accuracy.
    model_results = [replace(result, ci_low=np.nan, ci_high=np.nan) for result in model_results]
    return model_results + human_results


def _compare_rts(
    shared_trials: pd.DataFrame, efforts: Sequence[str], design: Sequence[str]
) -> tuple[list[Result], pd.DataFrame]:
    """Correlate `efforts` with the RT of each item, centred within participants. Also return the item table."""
    centred_ms = shared_trials["ms"] - shared_trials.groupby("participant")["ms"].transform("mean")
    trials = _select_replicated(shared_trials.assign(ms=centred_ms), "ms")
    items = trials.groupby("item").agg({"ms": "mean"} | dict.fromkeys([*efforts, *design], "first"))
    results = _correlate_items(trials, "ms", items, efforts, design) if efforts else []
    return results, items


def _compare_choices(
    shared_trials: pd.DataFrame, model_items: pd.DataFrame, judgement: Judgement, design: Sequence[str]
) -> tuple[list[Result], pd.DataFrame]:
    """Correlate each item's proportion of `judgement.response` with the model's probability, truth and baselines."""
    trials = _select_replicated(shared_trials, "response")
    trials = trials.assign(chose=(trials["response"] == judgement.response).astype(float))
    model_items = model_items.assign(**{TRUTH: (model_items["answer"] == judgement.response).astype(float)})
    candidates = (judgement.probability, TRUTH, *judgement.baselines)
    predictors = [name for name in candidates if model_items[name].notna().any()]
    items = trials.groupby("item").agg({"chose": "mean"} | dict.fromkeys([*ITEM_KEY, *design], "first"))
    items = items.join(model_items.set_index(ITEM_KEY)[predictors], on=ITEM_KEY)
    results = _correlate_items(trials, "chose", items, predictors, design)
    # The ground truth is a factor of the design, so it is constant within cells.
    undefined_key = (measures.PARTIAL_CHOICE_R, TRUTH)
    return [result for result in results if (result.measure, result.subset) != undefined_key], items


def compute_kappa(agreement: Floats, first_accuracy: Floats, second_accuracy: Floats) -> Floats:
    """Return the error consistency (Geirhos et al., 2020), or NaN where both observers are perfect.

    `agreement` is the proportion of trials on which both were correct or both were incorrect.
    κ = (agreement - expected) / (1 - expected), where expected = p₁p₂ + (1 - p₁)(1 - p₂).
    """
    expected = first_accuracy * second_accuracy + (1 - first_accuracy) * (1 - second_accuracy)
    return np.asarray((agreement - expected) / np.where(expected < 1 - 1e-12, 1 - expected, np.nan))


def _estimate_model_kappa(shared_trials: pd.DataFrame) -> Result:
    """Return the mean of each participant's kappa with the model, with a bootstrap interval over participants."""
    outcomes = shared_trials[["correct", "model_correct"]]
    outcomes = outcomes.assign(agree=outcomes["correct"] == outcomes["model_correct"])
    by_participant = outcomes.groupby(shared_trials["participant"])
    rates = by_participant.mean().where(by_participant.size() >= MIN_SHARED_TRIALS, axis="index")
    kappas = compute_kappa(*(rates[name].to_numpy(float) for name in ("agree", "correct", "model_correct")))
    defined_kappas = kappas[~np.isnan(kappas)]
    has_few_trials = rates["agree"].isna().to_numpy()
    result = Result(measures.KAPPA, n=len(defined_kappas), left_out=tuple(rates.index[has_few_trials]))
    if not result.n:
        return result.add_note(
            f"It is undefined: it needs {MIN_SHARED_TRIALS} shared trials, and an error by either observer."
        )
    result = replace(result, estimate=defined_kappas.mean())
    if len(undefined_ids := rates.index[np.isnan(kappas) & ~has_few_trials]):
        result = result.add_note(
            f"It is undefined for {join_truncated(undefined_ids)}: neither observer's accuracy varied."
        )
    if shared_trials["model_correct"].all():
        return result.add_note("The model made no errors, which makes kappa 0 for any human responses.")
    rng = np.random.default_rng(SEED)
    resampled_means = [rng.choice(defined_kappas, result.n).mean() for _ in range(RESAMPLE_COUNT)]
    return _add_percentile_interval(result, np.array(resampled_means))


def _estimate_human_kappa(shared_trials: pd.DataFrame) -> Result:
    """Return the mean kappa of all pairs of participants, with a bootstrap interval over participants."""
    rng = np.random.default_rng(SEED)
    result = Result(measures.KAPPA_HUMAN)
    participant_ids = shared_trials["participant"].cat.categories
    if len(participant_ids) > MAX_PAIRED_PARTICIPANTS:
        sampled_ids = rng.choice(participant_ids, MAX_PAIRED_PARTICIPANTS, replace=False)
        shared_trials = shared_trials[shared_trials["participant"].isin(sampled_ids)]
        result = result.add_note(f"It uses a random sample of {MAX_PAIRED_PARTICIPANTS} participants.")
    kappas = _compute_pairwise_kappas(shared_trials)
    is_defined = (~np.isnan(kappas)).astype(float)
    if not is_defined.any():
        return result.add_note(
            f"It is undefined: it needs two participants with {MIN_SHARED_TRIALS} shared trials and an error."
        )
    result = replace(result, estimate=float(np.nanmean(kappas)), n=int(is_defined.any(axis=1).sum()))
    participant_count = len(kappas)
    probabilities = np.full(participant_count, 1 / participant_count)
    draw_counts = rng.multinomial(participant_count, probabilities, RESAMPLE_COUNT)  # (resamples, participants)
    kappa_sums = ((draw_counts @ np.nan_to_num(kappas)) * draw_counts).sum(axis=1)
    pair_counts = ((draw_counts @ is_defined) * draw_counts).sum(axis=1)
    return _add_percentile_interval(result, kappa_sums[pair_counts > 0] / pair_counts[pair_counts > 0])


def _compute_pairwise_kappas(trials: pd.DataFrame) -> Floats:
    """Return (participants, participants) kappas on the items that both saw; NaN on the diagonal or if too few."""
    scores = trials.groupby(["participant", "item"])["correct"].first().astype(float).unstack().to_numpy()
    is_presented = (~np.isnan(scores)).astype(float)  # (participants, items)
    is_correct = np.nan_to_num(scores)
    is_error = is_presented - is_correct
    shared_counts = is_presented @ is_presented.T
    shared_counts[shared_counts < MIN_SHARED_TRIALS] = np.nan
    np.fill_diagonal(shared_counts, np.nan)
    accuracy = is_correct @ is_presented.T / shared_counts
    agreement = (is_correct @ is_correct.T + is_error @ is_error.T) / shared_counts
    return compute_kappa(agreement, accuracy, accuracy.T)


def _add_percentile_interval(result: Result, resampled_estimates: Floats) -> Result:
    if result.n < 3:
        return result.add_note("An interval needs three participants.")
    ci_low, ci_high = np.quantile(resampled_estimates, [ALPHA / 2, 1 - ALPHA / 2])
    return replace(result, ci_low=ci_low, ci_high=ci_high)


def _correlate_items(
    trials: pd.DataFrame, column: str, items: pd.DataFrame, predictors: Sequence[str], design: Sequence[str]
) -> list[Result]:
    """Correlate each of `predictors` with the item means of `column`: overall, and within the cells of `design`."""
    cell_indices = items.groupby(list(design), dropna=False).ngroup().to_numpy()
    noise_variance = trials.groupby("item")[column].sem().pow(2).mean()
    values = pd.DataFrame({name: items[name].to_numpy(float, na_value=np.nan) for name in [column, *predictors]})
    residuals = values - values.groupby(cell_indices).transform("mean")
    analyses = [(values, 0), (residuals, len(set(cell_indices)) - 1)]

    results = []
    for (table, controlled_count), (measure, ceiling) in zip(analyses, CORRELATION_MEASURES[column], strict=True):
        for predictor in predictors:
            correlation = compute_correlation(measure, table[predictor], table[column], "items", controlled_count)
            results.append(replace(correlation, subset=predictor))
        results.append(_estimate_ceiling(ceiling, table[column], noise_variance, controlled_count))
    return results


def _estimate_ceiling(measure: Measure, item_means: Values, noise_variance: float, controlled_count: int) -> Result:
    """Return the noise ceiling of `item_means`, from which `controlled_count` predictors were partialled out."""
    result = Result(measure, n=len(item_means), n_of="items")
    if len(item_means) - controlled_count < 3:
        return result.add_note("There are too few items with responses from two participants.")
    if not has_variance(item_means):
        return result.add_note("The items do not differ, so there is no noise ceiling.")
    total_variance = item_means.var(ddof=1 + controlled_count)
    result = replace(result, estimate=compute_noise_ceiling(noise_variance, total_variance))
    return result if result.estimate else result.add_note("The items differ no more than sampling noise predicts.")
