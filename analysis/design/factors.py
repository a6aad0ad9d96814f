"""Selection of the factors and covariates that a cohort is analysed by, and the order of their levels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from ...core.errors import UserError
from ...core.messages import format_label, format_option, join_truncated, join_words
from ...participants.metadata.column_types import find_unexpected_levels
from ...participants.metadata.dataset import Dataset
from ...participants.response_table import DESIGN_FACTORS

MAX_LEVELS = 12
MAX_LISTED_IDS = 40  # in a note that lists the participants whom a test omits
# Session names that imply a chronological order, from the earliest.
TIME_POINT_PATTERNS = (
    r"(pre|before|baseline|base|first|vor|prä|pré|avant)(test|training)?|test",
    r"mid(test)?|training|during",
    r"(post|after|second|nach|après)(test|training)?|retest",
    r"follow(up)?|fu|delayed|retention",
)


@dataclass(frozen=True)
class AnalysisFactors:
    """The columns that a report compares scores by."""

    factors: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)  # levels as the study file lists them
    randomized_ids: frozenset[str] = frozenset()  # the participants whose records show random assignment to a group


@dataclass(frozen=True)
class Factor:
    """A factor of the study's design, with the levels that are compared."""

    name: str
    levels: tuple[str, ...]
    within: bool  # True if participants typically have several levels
    ordered: bool = False  # True if `levels` are known to be in chronological order
    ambiguous_ids: tuple[str, ...] = ()  # the participants who have several levels of a between-participant factor


def select_factors(dataset: Dataset, by: Sequence[str], orders: Mapping[str, Sequence[str]]) -> AnalysisFactors:
    """Classify the columns in `by`. Factors among them replace the default factors; covariates are added to those."""
    default_factors = list(dict.fromkeys([*DESIGN_FACTORS, *dataset.factors]))
    factors = []
    covariates = []
    for requested_name in dict.fromkeys(by):
        name = dataset.find_column(requested_name, "by")
        column = dataset.responses[name]
        if name in dataset.traits and column.dtype != "str" and column.nunique() > 2:
            covariates.append(name)
        elif column.nunique() > MAX_LEVELS:
            raise UserError(
                f"{format_option('by')} takes a factor with at most {MAX_LEVELS} levels, or a covariate with one "
                f"number per participant. {requested_name} has {column.nunique():,} levels."
            )
        else:
            factors.append(name)
    factors_in_order = [name for name in dict.fromkeys([*default_factors, *factors]) if name in factors]
    randomized_ids = [participant.id for participant in dataset.participants if participant.assigned == "random"]
    return AnalysisFactors(
        tuple(factors_in_order or default_factors), tuple(dict.fromkeys(covariates)), orders, frozenset(randomized_ids)
    )


def to_levels(column: pd.Series) -> pd.Series[str]:
    """Return `column` as level names, such as "60" for 60.0 and "true" for True. Missing values stay missing."""
    if column.dtype == "str":
        return column
    names = {
        value: f"{value:g}" if isinstance(value, float) else str(value).lower() for value in column.dropna().unique()
    }
    return column.map(names).astype("str")


def find_factors(trials: pd.DataFrame, analysis_factors: AnalysisFactors) -> tuple[list[Factor], list[str]]:
    """Return the factors that vary in `trials`, between-participant ones first, and a note on each omission."""
    factors = []
    notes: list[str] = []
    for name in analysis_factors.factors:
        memberships = pd.DataFrame({"participant": trials["participant"], "level": to_levels(trials[name])})
        if factor := _build_factor(name, memberships.drop_duplicates(), analysis_factors.orders.get(name, ()), notes):
            factors.append(factor)
    return sorted(factors, key=lambda factor: factor.within), notes


def _build_factor(
    name: str, memberships: pd.DataFrame, configured_levels: Sequence[str], notes: list[str]
) -> Factor | None:
    """Return the factor `name`, or None if it has too few or too many levels. Append each omission to `notes`.

    `memberships` has a row for each `participant` and `level`. `configured_levels` are those in the study file.
    """
    level_sizes = memberships["level"].value_counts()
    if len(level_sizes) < 2:
        return None
    unexpected_levels = find_unexpected_levels(level_sizes)
    rare_levels = [level for level in unexpected_levels if level not in configured_levels or level_sizes[level] < 2]
    is_rare = memberships["level"].isin(rare_levels)
    level_count = len(level_sizes) - len(rare_levels)
    if level_count > MAX_LEVELS:
        notes.append(f"{name} has over {MAX_LEVELS} levels, which are too many to compare. They are pooled.")
        return None
    if level_count < 2:
        ids = join_truncated(memberships.loc[is_rare, "participant"])
        notes.append(f"All but {ids} have one {name}, which is too few to compare. Its levels are pooled.")
        return None
    for level in rare_levels:
        ids = join_truncated(memberships.loc[memberships["level"] == level, "participant"])
        notes.append(f"Too few participants have the {name} “{level}” ({ids}), so it is omitted from the comparisons.")
    if ids := join_truncated(memberships.loc[memberships["level"].isna(), "participant"]):
        notes.append(f"Trials with no {name} are omitted from the comparisons: those of {ids}.")
    included = memberships[memberships["level"].notna() & ~is_rare]
    levels, is_ordered = _sort_levels(list(included["level"].unique()), configured_levels)
    repeated_ids = tuple(included.loc[included["participant"].duplicated(), "participant"].unique())
    # One mistyped level or one retest must not make the factor within-participant, with a test of those few only.
    second_largest_size = included["level"].value_counts().iloc[1]
    if len(repeated_ids) > second_largest_size / 2:
        return Factor(name, levels, within=True, ordered=is_ordered)
    if repeated_ids:
        notes.append(
            f"Most participants have one {name}, so it is compared between participants. Those with several are "
            f"omitted from the comparisons: {join_truncated(repeated_ids, MAX_LISTED_IDS)}."
        )
    return Factor(name, levels, within=False, ordered=is_ordered, ambiguous_ids=repeated_ids)


def _sort_levels(levels: list[str], configured_levels: Sequence[str]) -> tuple[tuple[str, ...], bool]:
    """Return `levels` sorted, and whether that order is known to be chronological.

    The order is that of `configured_levels`; else that of `TIME_POINT_PATTERNS`; else the natural sort order. It never
    depends on the order of files or rows.
    """
    if set(levels) <= set(configured_levels):
        return tuple(level for level in configured_levels if level in levels), True
    levels = sorted(levels, key=_get_natural_sort_key)
    stems = {level: re.sub(r"[\W\d_]", "", level.casefold()) for level in levels}
    time_points = {level: _find_time_point(stem) for level, stem in stems.items()}
    if None not in time_points.values():
        return tuple(sorted(levels, key=lambda level: time_points[level] or 0)), True
    is_numbered = len(set(stems.values())) == 1 and all(len(re.findall(r"\d+", level)) == 1 for level in levels)
    return tuple(levels), is_numbered


def _find_time_point(stem: str) -> int | None:
    """Return the index of the first of `TIME_POINT_PATTERNS` that matches `stem`."""
    return next((index for index, pattern in enumerate(TIME_POINT_PATTERNS) if re.fullmatch(pattern, stem)), None)


def _get_natural_sort_key(level: str) -> str:
    """Return `level` with zero-padded numbers, so that "day 2" sorts before "day 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), level.casefold())


def format_factor_names(factors: Sequence[Factor]) -> str:
    return join_words(format_label(factor.name) for factor in factors)
