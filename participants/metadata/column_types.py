"""Classification of a participant metadata column as categorical, numeric or identifying."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import pandas as pd

from ...core.columns import to_column_name
from ...core.errors import UserError
from ...core.tables.numbers import POSITIVE_CODES, find_missing_codes
from ...core.tables.parser import drop_blanks, parse_number_column
from ..ids import normalise_id
from ..registry import Participant
from ..response_table import DESIGN_FACTORS
from .identifiers import is_identifying

MAX_NUMERIC_LEVEL_COUNT = 6
MIN_NUMERIC_SHARE = 0.7
AGE_NAME_PATTERN = r"(age|alter|edad|leeftijd)(_in)?(_y|_yrs|_years)?"
MAX_AGE_YEARS = 120
VERIFIED_SUFFIX = "_verified"
SIGNED_NAME_PATTERN = r"signed|change|diff|gain|delta|bias|cent(er|r)ed|(^|_)z(_|$)"


class IdentifyingDataError(UserError):
    """A column holds names, contact details, dates, free text or long numbers, and could identify participants."""


def parse_metadata_column(name: str, cells: pd.Series[str], is_factor: bool) -> pd.Series:
    """Return `cells`, indexed by participant, as numbers or as levels.

    Raises `IdentifyingDataError` for an identifying column, even if `is_factor`, and `UserError` for an invalid number.
    """
    if is_identifying(name, cells):
        raise IdentifyingDataError(f"{name} could identify participants, so it is neither analysed nor exported")
    if is_factor or cells.empty:
        return normalise_levels(cells)
    numbers = parse_number_column(cells).values
    if numbers.notna().mean() < MIN_NUMERIC_SHARE:
        levels = normalise_levels(cells)
        is_binary = len(levels) > 2 and levels.nunique() <= 2
        if levels.nunique() > len(levels) / 2 and not is_binary:
            raise IdentifyingDataError(f"{name} has a different text for most participants")
        return levels
    if cells.str.fullmatch(r"\+?[\d ]{6,}").all() and numbers.is_unique and (numbers % 100 > 0).any():
        raise IdentifyingDataError(f"{name} has a different long number for each participant")
    _check_numbers(name, cells, numbers)
    return numbers


def _check_numbers(name: str, cells: pd.Series[str], numbers: pd.Series[float]) -> None:
    """Raise `UserError` if any of `cells`, parsed as `numbers`, is text or a missing-value code."""
    if numbers.isna().any():
        participant = numbers.isna().idxmax()
        raise UserError(
            f"The {name} of {participant} is {cells[participant]!r}, where the others have numbers. "
            "Correct the cell, or clear it."
        )
    stored_name = to_column_name(name)
    if stored_name.endswith(VERIFIED_SUFFIX):
        return
    is_code = find_missing_codes(numbers, is_signed=bool(re.search(SIGNED_NAME_PATTERN, stored_name)))
    if re.fullmatch(AGE_NAME_PATTERN, stored_name):
        is_code |= (numbers < 0) | numbers.isin([code for code in POSITIVE_CODES if code > MAX_AGE_YEARS])
    if is_code.any():
        participant = is_code.idxmax()
        raise UserError(
            f"The {name} of {participant} is {cells[participant]}, which looks like a code for no answer. "
            f"Clear each cell that holds a missing-value code, or if the values are real, add {VERIFIED_SUFFIX} to "
            "the column's name."
        )


def find_identifying_columns(trials: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """Return those of `names` that are identifying columns of `trials`, a table with a `participant` column."""
    return [name for name in names if name in trials and identifies_participants(name, trials[name], trials)]


def identifies_participants(name: str, values: pd.Series[str], trials: pd.DataFrame) -> bool:
    """Return True if `values`, a column called `name` with one entry for each row of `trials`, is identifying."""
    pairs = pd.DataFrame({"participant": trials["participant"].array, "value": values.array})
    pairs = pairs.dropna().drop_duplicates()
    # A participant may have two values, after a typing error or a move. A stimulus column has more.
    per_participant = len(pairs) < 1.5 * pairs["participant"].nunique()
    return is_identifying(name, pairs["value"].astype("str"), per_participant)


def remove_identifying_demographics(participants: Sequence[Participant]) -> list[Participant]:
    """Return `participants` without the demographics that are identifying, and without their corrections."""
    values_by_name: dict[str, list[str]] = {}
    for participant in participants:
        for name, value in participant.demographics.items():
            values_by_name.setdefault(name, []).append(value)
    identifying_names = {name for name, values in values_by_name.items() if is_identifying(name, values)}
    return [
        replace(
            participant,
            demographics={
                name: value for name, value in participant.demographics.items() if name not in identifying_names
            },
            corrections=[
                correction for correction in participant.corrections if correction.name not in identifying_names
            ],
        )
        for participant in participants
    ]


def is_measurement(trials: pd.DataFrame, name: str) -> bool:
    """Return True if the column `name` of `trials` is a covariate, such as an age, and not a factor.

    It has too many numbers to be levels, and no participant's values vary as much as participants differ.
    """
    pairs = trials[["participant", name]].dropna().drop_duplicates()
    if name in DESIGN_FACTORS or pairs[name].nunique() <= MAX_NUMERIC_LEVEL_COUNT:
        return False
    pairs = pairs.reset_index(drop=True)
    numbers = parse_number_column(drop_blanks(pairs[name])).values
    if numbers.isna().any():
        return False
    by_participant = numbers.groupby(pairs["participant"])
    return bool(pairs["participant"].is_unique or by_participant.std().max() < by_participant.mean().std())


def normalise_levels(levels: pd.Series[str], preferred: Iterable[str] = ()) -> pd.Series[str]:
    """Return `levels` with one spelling per `normalise_id` value: that in `preferred`, or else the most frequent."""
    observed_levels = levels.value_counts().sort_index().sort_values(kind="stable").index  # the most frequent last
    spellings = {normalise_id(level): level for level in [*observed_levels, *preferred]}
    replacements = {
        level: spelling for level in observed_levels if (spelling := spellings[normalise_id(level)]) != level
    }
    return levels.replace(replacements) if replacements else levels


def find_unexpected_levels(participant_counts: pd.Series[int], design_levels: Collection[str] = ()) -> list[str]:
    """Return the levels that are not in `design_levels`, or if that is empty, the rare levels.

    `participant_counts` is indexed by level.
    """
    levels = participant_counts.index
    if design_levels:
        expected_levels = set(map(normalise_id, design_levels))
        return [level for level in levels if normalise_id(level) not in expected_levels]
    is_singleton = participant_counts == 1
    if len(levels) < 3:
        return list(levels[is_singleton]) if participant_counts.max() >= 5 else []
    second_largest_count = participant_counts.nlargest(2).iloc[-1]
    is_rare = participant_counts < second_largest_count / 4
    return list(levels[is_rare | (is_singleton & (second_largest_count > 2))])
