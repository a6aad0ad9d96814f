"""One result, as a row of `results.csv`."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from math import isnan, nan
from typing import Self

from .measures import Measure

ALPHA = 0.05
ALL = "all"
# These are no columns of `results.csv`, where `subset` states them.
INTERNAL_FIELDS = (
    "lead",
    "terms",
    "adjusted_for",
    "levels",
    "variant",
    "is_unfiltered",
)


@dataclass(frozen=True)
class Result:
    """An estimate with its interval and test. A value that cannot be computed is NaN, and `note` says why."""

    measure: Measure
    subset: str = ALL
    estimate: float = nan
    ci_low: float = nan
    ci_high: float = nan
    p: float = nan
    n: int = 0
    n_of: str = "observers"
    ci_level: float = 1 - ALPHA
    test: str = ""
    null: float = 0
    statistic: float = nan
    df1: float = nan
    df2: float = nan
    effect_size: float = nan
    bf10: float = nan
    epsilon: float = nan
    note: str = ""
    left_out: tuple[str, ...] = ()  # the observers who lack a value
    p_uncorrected: float = nan  # set if `p` has Holm's correction
    sd: float = nan
    trials: float = nan  # the mean trial count per observer
    contrast: str = ""  # the direction of a difference, such as "post - pre"
    lead: str = ""  # the subset in words, such as "In depth"
    terms: tuple[str, ...] = ()  # the factors and covariates of a design's effect
    adjusted_for: tuple[str, ...] = ()  # the covariates of an ANCOVA
    levels: tuple[object, ...] = ()  # the factor levels of the cell that the result describes, such as ("same", 60.0)
    variant: str = ""  # the bank variant, if a model's results are split by variant
    is_unfiltered: bool = False  # True if the result repeats a finding without the exclusion rules

    def to_row(self) -> dict[str, object]:
        """Return the result's columns of `results.csv`."""
        row = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in INTERNAL_FIELDS}
        row |= {"measure": self.measure.name, "left_out": "; ".join(self.left_out)}
        return {"unit": self.measure.unit, **row, "estimator": self.measure.estimator}

    @property
    def verdict(self) -> int | None:
        """1 if significantly above `null` or equivalent, -1 if below, 0 if not significant, None if untested."""
        if isnan(self.p):
            return None
        if self.p >= ALPHA:
            return 0
        is_above = self.statistic > 0 if self.test == "t" else self.estimate > self.null
        return 1 if is_above or self.test == "TOST" else -1

    def has_different_verdict(self, other: Result) -> bool:
        """Return True if both results were tested and their conclusions differ."""
        return None not in (self.verdict, other.verdict) and self.verdict != other.verdict

    def add_interval(self, margin: float) -> Self:
        """Return a copy whose confidence interval is `estimate` ± `margin`."""
        return replace(self, ci_low=self.estimate - margin, ci_high=self.estimate + margin)

    def add_note(self, note: str) -> Self:
        """Return a copy with `note` appended to its note."""
        return replace(self, note=f"{self.note} {note}".strip())


def find_result(results: Iterable[Result], measure: Measure, subset: str = ALL) -> Result | None:
    """Return the first of `results` that has the name of `measure` and `subset`, or None."""
    return next((result for result in results if result.measure.name == measure.name and result.subset == subset), None)


def assign_levels(result: Result, key: object) -> Result:
    """Return `result` with the `levels` and the `subset` of the cell whose group key or column label is `key`."""
    return replace(result, subset=format_subset(key), levels=_to_tuple(key))


def format_subset(key: object) -> str:
    """Return the `subset` of the cell with the group key `key`: "same 60" for ("same", 60.0)."""
    return " ".join(f"{level:g}" if isinstance(level, float) else str(level) for level in _to_tuple(key))


def _to_tuple(key: object) -> tuple[object, ...]:
    return key if isinstance(key, tuple) else (key,)
