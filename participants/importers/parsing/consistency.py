"""Checks that the parsed trials agree with the file's other columns, and that their scoring is plausible."""

import re
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import PurePath

import pandas as pd

from ....core.angles import is_level_index, wrap_degrees
from ....core.columns import NO_COLUMN
from ....core.messages import format_option, join_words
from .diagnostics import Diagnostics, describe_rows
from .mapped_table import MappedTable
from .suggestions import SAMPLE_ROWS, to_snake_case

IMAGE_FILE = r"(?i).*\.(?:png|jpe?g|bmp|gif|tiff?|webp|svg)"
MIN_TRIAL_COUNT = 12  # Fewer trials may all be errors.
MIN_PARTICIPANT_COUNT = 3  # One or two participants may swap the keys, or always press the same one.
MAX_INVERTED_ACCURACY = 0.2
MIN_CONTRADICTION_COUNT = 4
MAX_SMALL_INDEX = 45
# Words in an image's name that state the trial's answer.
ANSWER_WORDS = {
    "same": {"same", "identical"},
    "normal": {"normal"},
    "mirror": {"mirror", "mirrored", "flip", "flipped", "diff", "different"},
    "stable": {"stable"},
    "unstable": {"unstable"},
}


def check_consistency(table: MappedTable, trials: pd.DataFrame, diagnostics: Diagnostics) -> None:
    """Record each error in `trials`, parsed from `table`, that cannot be detected from a single cell."""
    if trials.empty:
        return
    sample = table.cells.head(SAMPLE_ROWS)
    image_columns = [name for name in sample if sample[name].str.fullmatch(IMAGE_FILE).mean() > 0.5]
    for name, column in table.task.columns.items():
        if column.disparity and name in trials and not table.mapping.get_value_mapping(name):
            _check_angle_is_not_index(table, name, trials[name].head(SAMPLE_ROWS), image_columns, diagnostics)
    if not diagnostics.errors:  # An unknown value, which has its error already, would be reported again.
        _check_answers_match_images(table, trials["answer"], image_columns, diagnostics)
        _check_scoring(table, trials, diagnostics)


def _check_scoring(table: MappedTable, trials: pd.DataFrame, diagnostics: Diagnostics) -> None:
    """Unless responses confirm `correct` or the user has stated its codes, require a plausible accuracy."""
    has_responses = table.has_column("response") and table.mapping.get_value_mapping("response")
    has_explicit_codes = "incorrect" in table.mapping.get_value_mapping("correct").values()
    if not table.has_column("correct") or has_responses or has_explicit_codes:
        return
    answered = trials[trials["outcome"] == "answered"]
    if cause := _find_scoring_error(answered, len(table.task.answers)):
        diagnostics.errors.append(
            f"{table.describe_column('correct')} {cause}. To score the responses instead, add "
            f"{format_option('columns', {'correct': NO_COLUMN, 'response': 'NAME'})} "
            f"{format_option('values', ['MEANING=KEY'])}, where MEANING is {join_words(table.task.answers, 'or')}. "
            f"To use this column, state its codes with "
            f"{format_option('values', ['correct=VALUE', 'incorrect=VALUE'])}"
        )


def _find_scoring_error(answered: pd.DataFrame, answer_count: int) -> str:
    """Return why the `correct` of the `answered` trials cannot be their accuracy, or '' if it can."""
    by_file = answered["correct"].groupby("file")
    is_all_zero = (by_file.size() >= MIN_TRIAL_COUNT) & ~by_file.any()
    if is_all_zero.any():
        return (
            f"marks every trial of {PurePath(str(is_all_zero.idxmax())).name} as incorrect, "
            "as PsychoPy does when it stores all keys or has no correct answer"
        )
    if answered["participant"].nunique() < MIN_PARTICIPANT_COUNT or len(answered) < 2 * MIN_TRIAL_COUNT:
        return ""
    accuracy = answered["correct"].mean()
    if answer_count == 2 and accuracy < MAX_INVERTED_ACCURACY:
        return f"gives an accuracy of {accuracy:.0%}, far below chance, so it seems to mark errors"
    if accuracy < 1 and answered["answer"].nunique() > 1 and answered["response"].nunique() == 1:
        return "follows from the condition alone, so it seems to hold the correct answer, not the accuracy"
    return ""


def _check_answers_match_images(
    table: MappedTable, answers: pd.Series[str], image_columns: list[str], diagnostics: Diagnostics
) -> None:
    """Record an error if `answers` systematically contradict the file names in `image_columns`."""
    contradiction = next(_find_contradictions(table, answers, image_columns), None)
    if contradiction is None:
        return
    is_contradicted, evidence = contradiction
    name = table.task.answer_column if table.has_column(table.task.answer_column) else "answer"
    diagnostics.errors.append(
        f"{describe_rows(is_contradicted)}: {table.describe_column(name)} is read as "
        f"{answers[is_contradicted].iloc[0]}, but {evidence}. The labels seem to be swapped: exchange the meanings "
        f"with {format_option('values')}, or if the image names are misleading, delete their columns from the file"
    )


def _find_contradictions(
    table: MappedTable, answers: pd.Series[str], image_columns: list[str]
) -> Iterator[tuple[pd.Series[bool], str]]:
    """Yield rows whose `answers` contradict their image names, each with the evidence as text.

    If the experiment flips an image as it draws it, both kinds of pair name one file twice. That is valid.
    """
    cells = table.cells
    if {"same", "mirror"} <= set(answers.dropna().unique()):
        for left, right in combinations(image_columns, 2):
            is_one_image = (cells[left] == cells[right]) & (cells[left] != "")
            if _is_systematic(is_one_image & (answers == "mirror"), is_one_image):
                yield is_one_image & (answers == "mirror"), f"{left!r} and {right!r} name the same image"
    if image_columns:
        answer_columns = [_parse_answers(cells[name], table.task.answers) for name in image_columns]
        stated = pd.concat(answer_columns, axis="columns")
        is_stated = (stated.count(axis="columns") == 1) & answers.notna()  # Two flipped images are a same pair.
        is_contradicted = is_stated & ~stated.eq(answers, axis="index").any(axis="columns")
        if _is_systematic(is_contradicted, is_stated):
            yield is_contradicted, f"the image name in {join_words(map(repr, image_columns), 'or')} says otherwise"


def _is_systematic(is_contradicted: pd.Series[bool], is_checked: pd.Series[bool]) -> bool:
    """Return True if nearly all checked rows of any file are contradicted."""
    contradiction_counts = is_contradicted.groupby("file").sum()
    checked_counts = is_checked.groupby("file").sum()
    return bool(
        ((contradiction_counts >= MIN_CONTRADICTION_COUNT) & (contradiction_counts > 0.9 * checked_counts)).any()
    )


def _parse_answers(image_names: pd.Series[str], answers: Iterable[str]) -> pd.Series[str]:
    """Return the one of `answers` that each of `image_names` states, or NaN."""
    answers_by_name = {}
    for name in image_names.unique():
        base_name = re.split(r"[/\\]", name)[-1]
        words = set(re.findall(r"[a-z]+", to_snake_case(base_name)))
        matches = [answer for answer in answers if words & ANSWER_WORDS.get(answer, set())]
        if len(matches) == 1:
            answers_by_name[name] = matches[0]
    return image_names.map(answers_by_name).astype("str")


def _check_angle_is_not_index(
    table: MappedTable, name: str, angles: pd.Series[float], image_columns: list[str], diagnostics: Diagnostics
) -> None:
    """Record an error if `angles` are small or consecutive integers that stand for degrees in another column."""
    levels = angles.dropna().unique()
    if not len(levels) or (levels % 1).any() or not (levels % 5).any():
        return
    if levels.max() > max(MAX_SMALL_INDEX, 1.5 * len(levels)):
        return
    for source, pattern, degrees in _find_degree_columns(table, image_columns):
        is_determined = degrees.groupby(angles).nunique().max() == 1 and len(levels) <= len(angles) / 2
        is_different = (wrap_degrees(degrees).abs() - angles).abs().mean() > 20
        if is_different and (is_determined or is_level_index(levels)):
            options = format_option("columns", {name: source})
            if pattern:
                options += f" {format_option('patterns', {name: pattern})}"
            diagnostics.errors.append(
                f"{table.describe_column(name)} holds {levels.min():g} to {levels.max():g}, which seems to be an "
                f"index, while {source!r} holds angles from {degrees.min():g} to {degrees.max():g}. To read those, "
                f"add {options}. To specify the degrees, add {format_option('values', [f'{name}.DEGREES=VALUE'])}"
            )
            return


def _find_degree_columns(table: MappedTable, image_columns: list[str]) -> Iterator[tuple[str, str, pd.Series[float]]]:
    """Yield each column that holds multiples of 5°, with the pattern that extracts them, if any, and the values."""
    sample = table.cells.head(SAMPLE_ROWS)
    for source in dict.fromkeys([*image_columns, *table.list_unused_columns()]):
        first_value = next(filter(None, sample[source]), "")
        for index in range(min(len(re.findall(r"\d+", first_value)), 8)):
            pattern = r"^\D*" + r"\d+\D+" * index + r"(\d+)"
            degrees = sample[source].str.extract(pattern)[0].astype("float64")
            if degrees.nunique() > 1 and MAX_SMALL_INDEX <= degrees.max() <= 360 and not (degrees % 5 > 0).any():
                yield source, "" if re.fullmatch(r"[-\d.]+", first_value) else pattern, degrees
