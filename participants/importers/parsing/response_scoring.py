"""Derivation of the columns answer, response, outcome and correct from those that an imported table has."""

import numpy as np
import pandas as pd

from ....core.columns import NO_COLUMN
from ....core.messages import format_option, join_words
from ...response_table import NO_RESPONSE_LEVELS
from .column_parsers import read_levels
from .diagnostics import Diagnostics
from .mapped_table import MappedTable
from .rt_checks import FRAME_SECONDS

MIN_DEADLINE_ROW_COUNT = 5


def score_responses(table: MappedTable, trials: pd.DataFrame, diagnostics: Diagnostics) -> pd.DataFrame:
    """Return `trials` with answer, response, outcome and correct. A column that `table` lacks is derived."""
    choices = table.task.answers
    answer_column = table.task.answer_column
    answers = trials[answer_column] if answer_column in trials else read_levels(table, "answer", diagnostics)
    scores = read_levels(table, "correct", diagnostics)
    responses = read_levels(table, "response", diagnostics, is_required=not table.has_column("correct"))
    _check_scores(table, answers, responses, scores, diagnostics)

    has_response = responses.isin(choices)
    is_correct = (scores == "correct") | (scores.isna() & has_response & (responses == answers))
    has_responded = is_correct | has_response
    lacks_response = responses.isna() & responses.notna().any()
    lacks_rt = trials["rt"].isna() & table.has_column("rt")
    is_at_deadline = _detect_deadline_rows(trials["rt"], has_responded, diagnostics)
    is_unanswered = ~has_responded & (lacks_response | lacks_rt | is_at_deadline)
    is_timeout = (scores == "timeout") | (responses == "timeout") | is_unanswered
    is_invalid = (scores == "invalid") | (responses == "invalid")
    is_answered = ~is_timeout & ~is_invalid
    if untimed_count := (is_answered & lacks_rt).sum():
        diagnostics.notes.append(f"{untimed_count} answered trials have no RT: they count for accuracy only.")

    # With more than two choices, an incorrect response cannot be inferred from the correct answer.
    opposite_choices = dict(zip(choices, reversed(choices), strict=True)) if len(choices) == 2 else {}
    inferred_responses = answers.where(is_correct, answers.map(opposite_choices).astype("str"))
    return trials.assign(
        **{answer_column: answers, "answer": answers},
        response=responses.where(has_response, inferred_responses).where(is_answered),
        outcome=np.select([is_invalid, is_timeout], ["invalid", "timeout"], "answered"),
        correct=is_correct & is_answered,
        rt=trials["rt"].mask(is_timeout & ~is_invalid),
    )


def _check_scores(
    table: MappedTable,
    answers: pd.Series[str],
    responses: pd.Series[str],
    scores: pd.Series[str],
    diagnostics: Diagnostics,
) -> None:
    """Record an error for responses that the task lacks, for `scores` that contradict them, and for unscored trials."""
    choices = table.task.answers
    hint = f"Check each {format_option('values')}"
    is_of_other_task = responses.notna() & ~responses.isin([*choices, *NO_RESPONSE_LEVELS])
    diagnostics.reject_cells(table, "response", is_of_other_task, f"is not {join_words(choices, 'or')}", hint)

    is_scorable = responses.isin(choices) & answers.notna()
    is_scored = scores.isin(["correct", "incorrect"])
    is_contradicted = is_scored & is_scorable & ((responses == answers) != (scores == "correct"))
    reason = f"contradicts {table.describe_column('response')} and {table.describe_column(table.task.answer_column)}"
    diagnostics.reject_cells(table, "correct", is_contradicted, reason, f"{hint}, or map response to {NO_COLUMN}")

    if not diagnostics.errors:  # An unknown value, which has its error already, would be reported again.
        has_response_cell = ~table.find_blank_cells("response") & ~responses.isin(list(NO_RESPONSE_LEVELS))
        is_unscored = scores.isna() & ~is_scorable & has_response_cell
        diagnostics.reject_cells(table, "correct", is_unscored, "leaves the trial unscored")


def _detect_deadline_rows(
    rts: pd.Series[float], has_responded: pd.Series[bool], diagnostics: Diagnostics
) -> pd.Series[bool]:
    """Return which rows are timeouts that the program logged as errors, with the deadline as their RT.

    Such errors cluster within a frame of the maximum of `rts`, and far outnumber the responses there.
    """
    is_at_maximum = rts > rts.max() - FRAME_SECONDS
    is_candidate = is_at_maximum & ~has_responded
    candidate_count = is_candidate.sum()
    response_count = (is_at_maximum & has_responded).sum()
    is_cluster = candidate_count >= MIN_DEADLINE_ROW_COUNT and candidate_count > 4 * response_count
    if not is_cluster or rts.nunique() <= 2 * MIN_DEADLINE_ROW_COUNT:
        return pd.Series(False, rts.index)
    diagnostics.notes.append(f"{candidate_count:,} errors at the longest RT, {rts.max():g} s, were read as timeouts.")
    return is_candidate
