"""Qualifying the claim of an average effect whose sign differs between the levels of another factor."""

from collections.abc import Mapping
from dataclasses import replace

from ...core.messages import join_words, lowercase_first
from ..report import apa
from ..statistics.cells import Values
from ..statistics.hypothesis_tests import estimate_mean
from ..statistics.measures import OutcomePhrases
from ..statistics.results import ALPHA, Result


def qualify_average(
    result: Result, effects_by_level: Mapping[str, Values], factor_name: str, requires_significance: bool = False
) -> Result:
    """Return `result`, worded as an average over `factor_name` if its claim is false at one of the levels.

    `effects_by_level` has each observer's effect under a phrase for the level, such as "at 180°". A significant
    effect is contradicted by a mean of the opposite sign, and a null result by a significant effect at one level.
    If `requires_significance`, a mean of the opposite sign counts only if it is significant.
    """
    claims = result.measure.claims
    if result.verdict is None or claims is None or len(effects_by_level) < 2:
        return result
    bonferroni_level = 1 - ALPHA / len(effects_by_level)
    exceptions = []
    for phrase, effects in effects_by_level.items():
        level_result = estimate_mean(result.measure, effects, confidence_level=bonferroni_level)
        if _is_contradictory(level_result, result.verdict, requires_significance):
            mean = Result(result.measure, estimate=level_result.estimate)
            exceptions.append(f"{phrase} (M\u00a0=\u00a0{apa.format_estimate(mean)})")
    if not exceptions:
        return result
    qualified = OutcomePhrases(*(f"Averaged over {factor_name}, {lowercase_first(claim)}" for claim in claims))
    predicate = "had the opposite sign" if result.verdict else "differed significantly from zero"
    result = replace(result, measure=replace(result.measure, claims=qualified))
    return result.add_note(f"The effect {predicate} {join_words(exceptions)}.")


def _is_contradictory(level_result: Result, verdict: int, requires_significance: bool) -> bool:
    is_significant = level_result.ci_low > 0 or level_result.ci_high < 0
    if not verdict:
        return is_significant
    return level_result.estimate * verdict < -1e-9 and (is_significant or not requires_significance)
