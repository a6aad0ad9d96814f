"""Confidence intervals for a mean and for a proportion."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def compute_t_margin(standard_error: Any, df: Any, level: float = 0.95) -> Any:
    """Return the half-width of a t interval, for scalars or columns."""
    return stats.t.ppf((1 + level) / 2, df) * standard_error


def estimate_proportion_correct(correct: ArrayLike, chance: float = 0.5) -> dict[str, float]:
    """Return the proportion correct, its 95% Wilson interval, and the two-sided binomial p against `chance`."""
    is_correct = np.asarray(correct, bool)
    test = stats.binomtest(int(is_correct.sum()), len(is_correct), chance)
    low, high = test.proportion_ci(method="wilson")
    return {"estimate": test.statistic, "ci_low": low, "ci_high": high, "p": test.pvalue, "n": len(is_correct)}
