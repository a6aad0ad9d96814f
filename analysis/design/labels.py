"""The wording of a score's measure for each kind of test. The measure keeps its name: `subset` identifies the test."""

from collections.abc import Sequence
from dataclasses import replace

from ...core.messages import capitalise_first, format_label, join_words
from ..statistics.measures import AN_EFFECT, HIGHER, Measure, OutcomePhrases
from .factors import Factor
from .scores import Cell
from .timeouts import ANSWERED_TRIALS, CELL_MEDIANS

CORRELATED = OutcomePhrases("correlated positively", "correlated negatively", "did not correlate significantly")
METHODS = {
    CELL_MEDIANS: "Because some trials timed out, the RT scores that were compared between levels were computed from "
    "cell medians, in which a time-out or a lapse counted as the slowest response. A median beyond the deadline was "
    "extrapolated by regression on order statistics.",
    ANSWERED_TRIALS: "The accuracy that was compared between levels was that of the answered trials.",
    "t": "Two levels within participants were compared in paired t tests.",
    "Welch": "Two groups were compared in Welch's t tests.",
    "F": "Repeated-measures ANOVAs of the scores included the participants who had every cell.",
    "Welch F": "ANOVAs with groups or covariates tested type III hypotheses without assuming equal variances "
    "(Welch-James tests, with Satterthwaite's degrees of freedom), and included the participants who had every cell.",
    "GG": "Effects of three or more levels within participants have Greenhouse-Geisser corrected p values.",
    "Box": "With groups or covariates, effects of three or more levels within participants were tested by Box's "
    "approximation, which extends the Greenhouse-Geisser correction to unequal covariance matrices.",
    "Holm": "Follow-up comparisons were corrected by Holm's method, for each score and factor.",
    "ANCOVA": "ANCOVAs had centred covariates with one slope for all groups, and heteroscedasticity-consistent (HC2) "
    "standard errors.",
    "r": "Correlations are Pearson's.",
    "robust r": "Pearson correlations over all groups were tested with heteroscedasticity-consistent (HC2) standard "
    "errors.",
}


def format_cell_lead(cell: Cell) -> str:
    """Return a phrase such as "For group “trained” and session “pre”", or "" for an empty `cell`."""
    levels = [f"{format_label(name)} “{level}”" for name, level in cell.items()]
    return f"For {join_words(levels)}" if levels else ""


def make_table_measure(measure: Measure) -> Measure:
    """Return `measure` without its prose, for a result that is only tabulated."""
    return replace(measure, claims=None, topic="", is_key=False, method="")


def _derive_measure(measure: Measure, label: str, predicates: OutcomePhrases | None, symbol: str) -> Measure:
    """Return a measure whose `label` and `predicates` have `measure` as their subject. Only a difference has a unit."""
    subject = capitalise_first(measure.noun)
    claims = predicates and OutcomePhrases(*(f"{subject} {predicate}" for predicate in predicates))
    unit = measure.unit if symbol == "difference" else ""
    return replace(make_table_measure(measure), label=f"{subject}: {label}", claims=claims, symbol=symbol, unit=unit)


def make_difference_measure(measure: Measure, factor: str, first: str, second: str) -> Measure:
    """Return the measure of level `second` minus level `first` of `factor`."""
    claims = OutcomePhrases(
        *(f"was {phrase} for {format_label(factor)} “{second}” than for “{first}”" for phrase in HIGHER)
    )
    return _derive_measure(measure, f"{format_label(factor)}, {second} − {first}", claims, symbol="difference")


def make_effect_measure(measure: Measure, terms: Sequence[str], is_contrast: bool) -> Measure:
    """Return the measure of the effect of `terms`: a difference if `is_contrast`, or else partial eta squared."""
    name = " × ".join(map(format_label, terms))
    kind = f"interaction of {name}" if len(terms) > 1 else f"effect of {name}"
    claims = OutcomePhrases(*(f"showed {phrase} {kind}" for phrase in AN_EFFECT))
    return _derive_measure(measure, name, claims, symbol="difference" if is_contrast else "ηp²")


def format_contrast(factors: Sequence[Factor]) -> str:
    """Return the contrast of two-level `factors`, such as "post - pre" or "(trained - control) * (post - pre)"."""
    parts = [f"{factor.levels[1]} - {factor.levels[0]}" for factor in factors]
    return parts[0] if len(parts) == 1 else " * ".join(f"({part})" for part in parts)


def describe_interaction(factors: Sequence[Factor]) -> str:
    """Return a sentence that defines the interaction contrast of two-level `factors`."""
    *outer_factors, inner_factor = factors
    clauses = [f"“{inner_factor.levels[1]}” − “{inner_factor.levels[0]}”"]
    clauses += [f"for “{factor.levels[1]}” minus that for “{factor.levels[0]}”" for factor in reversed(outer_factors)]
    return f"The estimate is {', '.join(clauses)}."


def make_correlation_measure(measure: Measure, covariate: str) -> Measure:
    claims = OutcomePhrases(*(f"{phrase} with {format_label(covariate)}" for phrase in CORRELATED))
    return _derive_measure(measure, f"its correlation with {format_label(covariate)}", claims, symbol="r")


def make_retest_measure(measure: Measure, statistic: str, first: str, second: str) -> Measure:
    return _derive_measure(measure, f"{statistic}, {first} and {second}", None, symbol="r")
