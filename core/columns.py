"""Column specifications, and the mapping of source column names and cell values to canonical ones."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

NO_COLUMN = "@none"  # As a source column name: the file has no such column.
EXTRA_PREFIX = "conditions_"  # Prevents a conditions file's extra columns from colliding with canonical ones.
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
NUMBER_LIST = r"[-+\d.,\[\] eE]*"  # a JSON list of numbers
TRUE_VALUES = ("1", "true", "yes", "y", "t", "wahr", "vrai", "verdadero")
FALSE_VALUES = ("0", "false", "no", "n", "f", "falsch", "faux", "falso")
# How PsychoPy, R, MATLAB, JavaScript, SPSS and Excel write an empty cell.
BLANK_VALUES = ("", "none", "nan", "na", "n/a", "#n/a", "null", "undefined", ".", "-", "--")

type Levels = Mapping[str, tuple[str, ...]]  # canonical level → its aliases


@dataclass(frozen=True)
class Column:
    """A column of a task's trials.

    Parameters
    ----------
    dtype
        "str", "boolean", "Int64" or "float64".
    meaning, unit
        For the dictionaries of the report and of the BIDS export.
    levels
        The canonical values, each with its aliases. A boolean column has two, and the first is True.
    names
        Aliases of the column's name, in lowercase and without punctuation.
    imported
        Whether the column is required in an imported table, is optional, or is never imported.
    disparity
        Whether it is an angular disparity, which is folded into 0 to 180°.
    signs
        The name of a disparity column. This column holds its signed angle, above -180 and up to 180°.
    shareable
        For free text, a regular expression for values that cannot identify a participant. An export numbers the rest.
    analysed
        False if the analysis does not use the column. It is then not loaded, which saves memory in a large study.
    """

    dtype: Literal["str", "boolean", "Int64", "float64"]
    meaning: str
    unit: str = ""
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    names: tuple[str, ...] = ()
    imported: Literal["needed", "optional", "never"] = "optional"
    disparity: bool = False
    shareable: str = ""
    signs: str = ""
    analysed: bool = True


PRACTICE = Column(
    "boolean",
    "Whether this was a practice trial",
    levels={
        "practice": (*TRUE_VALUES, "practise", "prac", "training"),
        "test": (*FALSE_VALUES, "main", "experiment", "experimental"),
    },
    names=("ispractice",),
)


def make_levels(*names: str) -> dict[str, tuple[str, ...]]:
    """Return `names` as levels without aliases."""
    return dict.fromkeys(names, ())


def normalise_name(name: str) -> str:
    """Return `name` without case, spaces and punctuation, so that 'Trial ID' matches 'trial_id'."""
    return re.sub(r"[\W_]+", "", name.casefold())


def to_column_name(source_name: str) -> str:
    """Return `source_name` as a valid identifier in R and pandas: 'Anxiety (STAI)' gives 'anxiety_stai'."""
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", source_name).lower()).strip("_")
    return name if name[:1].isalpha() else f"x{name}"


def get_unfolded_name(disparity: str) -> str:
    """Return the name of the column that stores the angles of the column `disparity` before folding."""
    return f"{disparity}_unfolded"


def find_column(name: str, header: Sequence[str]) -> str | None:
    """Return `name` if `header` has it, or else the only column that differs from it in case and punctuation alone."""
    if name in header:
        return name
    matches = [source_name for source_name in header if normalise_name(source_name) == normalise_name(name)]
    return matches[0] if len(matches) == 1 else None


def find_any_column(names: Iterable[str], header: Sequence[str]) -> str | None:
    """Return the column of `header` that `find_column` matches to the earliest of `names`."""
    return next(filter(None, (find_column(name, header) for name in names)), None)


def translate_cell(cell: str, levels: Levels, value_mapping: Mapping[str, str]) -> str | None:
    """Return the canonical level of `cell`: '' if the cell is blank, and None if its value is unknown.

    `value_mapping` maps source values, which may contain wildcards, to canonical levels. The order of precedence is:
    its exact entries, the canonical names of `levels`, its wildcards from the longest, and the aliases in `levels`.
    """
    normalised_mapping = {normalise_cell(source_value): level for source_value, level in value_mapping.items()}
    exact_mapping = normalised_mapping | dict(value_mapping)
    text = normalise_cell(cell)
    if mapped_level := exact_mapping.get(cell) or exact_mapping.get(text):
        return mapped_level
    if text in BLANK_VALUES:
        return ""
    token = text if re.fullmatch(NUMBER, text) else normalise_name(text)
    patterns = sorted((source_value for source_value in value_mapping if "*" in source_value), key=len, reverse=True)
    matches = [
        *(level for level in levels if token == normalise_name(level)),
        *(value_mapping[pattern] for pattern in patterns if match_cell(cell, pattern)),
        *(level for level, aliases in levels.items() if token in aliases),
    ]
    return matches[0] if matches else None


def match_cell(cell: str, pattern: str) -> bool:
    """Return True if `cell` matches `pattern`, in which * matches any text. Case and number notation are ignored."""
    escaped_pattern = re.sub(r"([\[?])", r"[\1]", pattern.casefold())
    return normalise_cell(cell) == normalise_cell(pattern) or fnmatchcase(cell.casefold(), escaped_pattern)


def normalise_cell(cell: str) -> str:
    """Return the normal form of `cell`, which is equal for 'Same' and 'same', and for '1', '1.0' and '1,00'."""
    cell = unicodedata.normalize("NFKC", cell)
    number = cell.replace(",", ".").replace("−", "-")
    return f"{float(number):.15g}" if re.fullmatch(NUMBER, number) else cell.casefold()
