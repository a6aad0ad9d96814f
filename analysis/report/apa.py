"""Formatting results in APA style. A function that returns `Markup` escapes its inputs."""

import math
from math import isnan

from markupsafe import Markup

from ...core.messages import join_truncated, lowercase_first
from ..statistics.measures import ACCURACY, PROPORTION
from ..statistics.results import Result

NON_ITALIC_SYMBOLS = {"ηp²": Markup("η<sub>p</sub><sup>2</sup>"), "difference": "difference"}
CLAIM_VERDICTS = (1, -1, 0)  # in the order of the fields of `OutcomePhrases`
MAX_BAYES_FACTOR = 1000


def format_number(value: float, digits: int = 2) -> str:
    """Return `value` with `digits` decimals and a true minus sign, or a dash for NaN."""
    return "–" if isnan(value) else f"{value:z,.{digits}f}".replace("-", "−")


def format_percent(proportion: float) -> str:
    return "–" if isnan(proportion) else f"{format_number(100 * proportion)}%"


def _format_bounded(value: float, digits: int = 2) -> str:
    """Format a statistic whose magnitude cannot exceed 1, which APA writes with no leading zero."""
    return format_number(value, digits).replace("0.", ".", 1)


def format_p_value(p: float) -> str:
    """Return `p` after its relation, such as "= .012" or "< .001"."""
    if p < 0.001:
        return "<\u00a0.001"
    if 0.0495 <= p < 0.05:  # This would round to .050, which reads as not significant.
        return "<\u00a0.05"
    return ">\u00a0.999" if p > 0.999 else f"=\u00a0{_format_bounded(p, 3)}"


def format_value(result: Result, value: float) -> str:
    """Format `value` on the scale of `result`, with the precision of the largest of its estimate and limits."""
    measure = result.measure
    if measure.is_bounded:
        return _format_bounded(value)
    if measure.unit == PROPORTION:
        is_difference = result.contrast or (measure.claims and measure.name != ACCURACY.name)
        minimum = -1 if is_difference else 0
        return format_percent(min(max(value, minimum), 1))
    magnitude = max(abs(result.estimate), abs(result.ci_low), abs(result.ci_high))
    if measure.unit == "ms":
        return format_number(value, 1 if magnitude < 100 else 0)
    if magnitude > 1e-9:
        return format_number(value, max(2, 1 - math.floor(math.log10(magnitude))))  # at least 2 significant digits
    return format_number(value)


def format_estimate(result: Result) -> str:
    """Return the estimate of `result` with its unit."""
    estimate = format_value(result, result.estimate)
    if result.measure.unit in ("", PROPORTION) or isnan(result.estimate):
        return estimate
    return f"{estimate} {result.measure.unit}"


def format_interval(result: Result) -> str:
    """Return the confidence interval of `result` in brackets, or an empty string if it has none."""
    if isnan(result.ci_low):
        return ""
    return f"[{format_value(result, result.ci_low)},\u00a0{format_value(result, result.ci_high)}]"


def format_sentence(result: Result, include_test_statistics: bool = True) -> Markup:
    """Return the claim that `result` supports, with its statistics and notes.

    Without `include_test_statistics`, the test is reported by its p value alone.
    """
    claim = _select_claim(result)
    if result.lead:
        claim = f"{result.lead}, {lowercase_first(claim)}"
    if isnan(result.estimate):
        sentence = Markup("{}.").format(claim)
    else:
        statistics = Markup(", ").join(_list_statistics(result, include_test_statistics))
        sentence = Markup("{}, {}." if include_test_statistics else "{} ({}).").format(claim, statistics)
    sentences = [sentence, result.note]
    if result.left_out and result.n:
        sentences.append(f"Excluded for lack of usable trials: {join_truncated(result.left_out)}.")
    return Markup(" ").join(filter(None, sentences))


def format_test(result: Result) -> Markup:
    """Return the test statistics of `result`, or its note if it has no test."""
    if result.verdict is None:
        return Markup.escape(result.note)
    return Markup(", ").join(_list_test_statistics(result))


def _select_claim(result: Result) -> str:
    measure = result.measure
    if isnan(result.estimate):
        return f"{measure.label} could not be computed"
    if result.verdict is None or not measure.claims:
        return f"{measure.label} was {format_estimate(result)}"
    return measure.claims[CLAIM_VERDICTS.index(result.verdict)]


def _list_statistics(result: Result, full: bool) -> list[str]:
    """Return the statistics that follow the claim. A claim without a test already states the estimate."""
    interval = format_interval(result)
    confidence = [f"{result.ci_level:.0%} CI {interval}"] if interval else []
    unit = "" if result.n_of == "observers" else f" {result.n_of}"
    sample_size = _format_equation("N", f"{result.n:,}{unit}")
    if result.verdict is None or not result.measure.claims:
        return [*confidence, sample_size]
    test = _list_test_statistics(result) if full else [_format_p(result)]
    return [_format_equation(result.measure.symbol, format_estimate(result)), *confidence, *test, sample_size]


def _list_test_statistics(result: Result) -> list[Markup]:
    return _list_f_statistics(result) if result.test.endswith("F") else _list_t_statistics(result)


def _list_f_statistics(result: Result) -> list[Markup]:
    degrees_of_freedom = f"({result.df1:g}, {round(result.df2, 1):g})"
    statistics = [_format_equation("F", format_number(result.statistic), degrees_of_freedom), _format_p(result)]
    if not isnan(result.epsilon):
        symbol = "ε" if result.test == "Welch F" else "Greenhouse-Geisser ε"
        statistics.append(Markup("{}&nbsp;=&nbsp;{}").format(symbol, _format_bounded(result.epsilon)))
    if result.contrast:  # Otherwise ηp² is the estimate.
        statistics.append(_format_equation("ηp²", _format_bounded(result.effect_size)))
    return statistics


def _list_t_statistics(result: Result) -> list[Markup]:
    statistics = []
    if not isnan(result.statistic):
        digits = 0 if result.df1 % 1 == 0 else 1
        statistics.append(_format_equation("t", format_number(result.statistic), f"({result.df1:.{digits}f})"))
    statistics.append(_format_p(result))
    if not isnan(result.effect_size):
        subscript = Markup("<sub>z</sub>") if result.test == "t" else ""
        statistics.append(_format_equation("d", format_number(result.effect_size), subscript))
    if not isnan(result.bf10):
        relation = f">\u00a0{MAX_BAYES_FACTOR:,}" if result.bf10 > MAX_BAYES_FACTOR else f"=\u00a0{result.bf10:,.2f}"
        statistics.append(Markup("BF<sub>10</sub>&nbsp;{}").format(relation))
    return statistics


def _format_p(result: Result) -> Markup:
    return Markup("<i>p</i>&nbsp;{}").format(format_p_value(result.p))


def _format_equation(symbol: str, value: str, symbol_suffix: str = "") -> Markup:
    formatted_symbol = NON_ITALIC_SYMBOLS.get(symbol, Markup("<i>{}</i>").format(symbol))
    return Markup("{}{}&nbsp;=&nbsp;{}").format(formatted_symbol, symbol_suffix, value)
