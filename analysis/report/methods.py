"""The Methods paragraph, which states only what the runs' sidecars and rows record, and the tests that ran."""

from collections.abc import Iterator, Mapping

import pandas as pd

from ...core.messages import format_count, join_words
from ...participants.registry import Participant
from ...participants.response_table import DESIGN_FACTORS
from ...participants.store.sidecars import Sidecar
from ..cohorts import Cohort
from ..exclusions import PARTICIPANT_RULES, list_applied_rules
from . import apa
from .banks import DisplayedBank
from .design import describe_design, describe_tests
from .procedure import describe_apparatus, describe_protocols, select_imports

MISSING_RESPONSE_LABELS = {"timeout": "timed out", "invalid": "invalid", "undecided": "undecided"}  # by outcome


def describe_origins(sidecars: list[Sidecar]) -> list[str]:
    """Return each distinct description of how the rows of `sidecars` were generated."""
    return list(dict.fromkeys(sidecar.method for sidecar in sidecars if sidecar.method))


def describe_method(
    cohort: Cohort, sidecars: list[Sidecar], participants: list[Participant], banks: Mapping[str, DisplayedBank]
) -> str:
    """Return the Methods paragraph of `cohort`, whose runs have `sidecars`."""
    procedure = [*describe_origins(sidecars), *describe_protocols(cohort.task, sidecars, banks)]
    if cohort.has_rts:
        sentences = [
            *_describe_sample(cohort, sidecars),
            *describe_design(cohort, participants),
            *procedure,
            *describe_apparatus(sidecars),
            _describe_display_lag(cohort),
            *_describe_exclusions(cohort),
            *_describe_analysis(cohort),
        ]
    else:
        sample = f"The {cohort.observer} was given {format_count(len(cohort.trials), 'test trial')}."
        sentences = [sample, _describe_missing_responses(cohort), *procedure]
    return " ".join(filter(None, sentences))


def _format_observer_count(cohort: Cohort, count: int) -> str:
    return format_count(count, "participant" if cohort.observer == "human" else "simulated observer")


def _describe_sample(cohort: Cohort, sidecars: list[Sidecar]) -> Iterator[str]:
    trial_counts = cohort.trials.groupby("participant").size()
    observers = _format_observer_count(cohort, len(trial_counts))
    trials = format_count(trial_counts.max(), "test trial")
    if trial_counts.min() < trial_counts.max():
        trials = f"{trial_counts.min():,} to {trials}"
    if len(trial_counts) > 1:
        trials += " each"
    if cohort.trials["session"].nunique() > 1:
        trials += ", over all sessions"
    if select_imports(sidecars):
        yield f"The data are those of {observers}, with {trials}."
    else:
        yield f"In all, {observers} {cohort.task.question}, on {trials}."
    yield cohort.analysis.describe_conditions(cohort.trials)
    yield _describe_missing_responses(cohort)


def _describe_missing_responses(cohort: Cohort) -> str:
    outcome_counts = cohort.included["outcome"].value_counts()
    counts = join_words(
        f"{outcome_counts[outcome]:,} {label}"
        for outcome, label in MISSING_RESPONSE_LABELS.items()
        if outcome in outcome_counts
    )
    return f"Analysed trials with no valid response ({counts}) counted as errors in accuracy." if counts else ""


def _describe_display_lag(cohort: Cohort) -> str:
    lags = cohort.trials["display_lag"].dropna()
    if lags.empty:
        return ""
    scope = "each RT" if len(lags) == len(cohort.trials) else f"the RTs of {format_count(len(lags), 'trial')}"
    lags_ms = join_words(f"{1000 * lag:g}" for lag in sorted(lags.unique()))
    return f"The display's lag, as the lab measured it ({lags_ms} ms), was subtracted from {scope}."


def _describe_analysis(cohort: Cohort) -> Iterator[str]:
    tested = [result for result in [*cohort.headline, *cohort.details] if result.verdict is not None]
    yield from dict.fromkeys(result.measure.method for result in tested)
    yield from describe_tests(cohort)
    if tested:
        subject = "The other tests" if any(result.test == "TOST" for result in tested) else "Tests"
        yield f"{subject} were two-sided, at α = .05."


def _describe_exclusions(cohort: Cohort) -> Iterator[str]:
    trials = cohort.trials
    reasons = list_applied_rules(cohort.rules)
    if not reasons:
        yield "No exclusion rule was applied."
        return
    if trials["dropped_frames"].isna().all():
        reasons.pop("dropped_frames", None)
    if not trials["shown_again"].any():
        reasons.pop("shown_again", None)
    yield _describe_rules(reasons, trials["session"].nunique() > 1)
    if len(cohort.included) == len(trials):
        yield "No trial was excluded."
        return
    observer_count = cohort.included["participant"].nunique()
    excluded_trial_count = len(trials) - len(cohort.included)
    percentage = apa.format_percent(excluded_trial_count / len(trials))
    excluded = f"{format_count(excluded_trial_count, 'test trial')} ({percentage})"
    if excluded_observer_count := trials["participant"].nunique() - observer_count:
        excluded += f", including all those of {_format_observer_count(cohort, excluded_observer_count)}"
    remaining = f"{_format_observer_count(cohort, observer_count)} and {format_count(len(cohort.included), 'trial')}"
    yield f"The rules excluded {excluded}, which left {remaining}."
    yield _describe_excluded_cells(cohort)


def _describe_rules(reasons: Mapping[str, str], has_sessions: bool) -> str:
    criteria = []
    for unit, is_observer_rule in [("observers", True), ("single trials", False)]:
        if texts := [reason for name, reason in reasons.items() if (name in PARTICIPANT_RULES) == is_observer_rule]:
            criteria.append(f"for {unit} ({'; '.join(texts)})")
    if not criteria:
        return ""
    scope = ", applied in each session separately" if has_sessions else ""
    return f"There were exclusion rules {join_words(criteria)}{scope}."


def _describe_excluded_cells(cohort: Cohort) -> str:
    """Return a sentence that counts, by group, session and variant, the observers with no included trial."""
    factors = [name for name in DESIGN_FACTORS if cohort.trials[name].nunique(dropna=False) > 1]
    if not factors:
        return ""
    is_included = cohort.trials["excluded"] == ""
    keys: list[pd.Series] = [cohort.trials[name].fillna("none") for name in factors]
    is_excluded = ~is_included.groupby([*keys, cohort.trials["participant"]]).any()
    counts = is_excluded.groupby(factors).agg(["sum", "size"]).reset_index()
    cells = [
        f"{row['sum']:,} of {row['size']:,} in " + ", ".join(f"{name} “{row[name]}”" for name in factors)
        for row in counts[counts["sum"] > 0].to_dict("records")
    ]
    return f"By {join_words(factors)}, the excluded observers were {'; '.join(cells)}." if cells else ""
