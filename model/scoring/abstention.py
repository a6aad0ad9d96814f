"""Trials that a model declines. The column `declined` stores the reason."""

from collections.abc import Iterable, Sequence

import pandas as pd

from ...participants.response_table import get_decline_reasons


def mark_declined(responses: pd.DataFrame, reasons: Sequence[str | None]) -> pd.DataFrame:
    """Return `responses` with each row that has an entry in `reasons` cleared, except for that reason."""
    declined = pd.Series(reasons, responses.index, "str")
    if declined.isna().all():
        return responses
    return _to_nullable_integers(responses).where(declined.isna(), axis=0).assign(declined=declined)


def insert_declined_rows(responses: pd.DataFrame, reasons: Sequence[str | None]) -> pd.DataFrame:
    """Return one row for each of `reasons`, given `responses` for only those that are None."""
    scored_indices = [index for index, reason in enumerate(reasons) if reason is None]
    rows = _to_nullable_integers(responses).set_axis(scored_indices).reindex(range(len(reasons)))
    return rows.assign(declined=pd.Series(reasons, dtype="str").fillna(get_decline_reasons(rows)))


def concatenate_responses(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`, of which those of declined trials may have missing columns."""
    return pd.concat(map(_to_nullable_integers, tables), ignore_index=True)


def _to_nullable_integers(responses: pd.DataFrame) -> pd.DataFrame:
    """Convert integer columns to Int64, so that missing values do not convert them to floats."""
    return responses.astype(dict.fromkeys(responses.select_dtypes("integer"), "Int64"))
