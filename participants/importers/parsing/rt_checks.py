"""Plausibility checks of an RT column."""

from pathlib import PurePath

import pandas as pd

from ....core.columns import NO_COLUMN
from ....core.messages import format_option
from ....core.tables.numbers import POSITIVE_CODES
from .diagnostics import Diagnostics
from .mapped_table import MappedTable

UNITS_PER_SECOND = {"s": 1, "ms": 1000}
PLAUSIBLE_MEDIAN_SECONDS = (0.02, 90)
FRAME_SECONDS = 0.02  # how much the logged length of a fixed-duration screen varies
MIN_ROW_COUNT = 8  # Fewer rows show no pattern.
SECONDS_RANGE = (0.1, 30)  # of values that are plausible only in seconds
MIN_MILLISECONDS = 100  # of values that are plausible only in milliseconds
CLOCK_STEP_SECONDS = (0.25, 60)  # from one trial's timestamp to the next
MIN_CLOCK_SECONDS = 15


def check_rts(table: MappedTable, values: pd.Series[float], unit: str, diagnostics: Diagnostics) -> str:
    """Record the first reason why `values`, as written in `unit`, cannot be RTs. Return the unit that fits them.

    The unit is checked last: another unit can give damaged values a plausible median.
    """
    rts = values.where(values > 0)
    if rts.isna().all():
        if values.count() >= MIN_ROW_COUNT:
            hint = (
                f"Choose another column, or if RTs were not recorded, add {format_option('columns', {'rt': NO_COLUMN})}"
            )
            diagnostics.reject_cells(table, "rt", values.notna(), "is not above 0, and neither is any other RT", hint)
        return unit
    participants = table.get_participant_indices()
    has_error = (
        _check_timestamps(table, rts / UNITS_PER_SECOND[unit], participants, diagnostics)
        or _check_missing_codes(table, rts, diagnostics)
        or _check_mixed_scales(table, rts, participants, diagnostics)
    )
    return unit if has_error else _check_unit(table, rts, unit, diagnostics)


def _check_timestamps(
    table: MappedTable, seconds: pd.Series[float], participants: pd.Series[int], diagnostics: Diagnostics
) -> bool:
    """Record an error and return True if `seconds` are timestamps.

    Timestamps change by about one trial's duration in each row. Sorted RTs change by small, uneven steps.
    """
    is_timed = seconds.notna().to_numpy()
    valid_seconds = seconds[is_timed]
    steps = valid_seconds.groupby(participants.to_numpy()[is_timed]).diff().dropna()
    is_ascending = (steps > 0).groupby("file").transform("mean") > 0.5  # A file may list the last trial first.
    steps = steps.where(is_ascending, -steps)
    by_file = steps.groupby("file")
    is_clock = (
        (by_file.size() >= MIN_ROW_COUNT)
        & (steps.between(*CLOCK_STEP_SECONDS).groupby("file").mean() >= 0.85)
        & (by_file.quantile(0.25) > 0.3 * by_file.quantile(0.75))
        & (valid_seconds.groupby("file").max() >= MIN_CLOCK_SECONDS)
    )
    if is_clock.any():
        file_name = PurePath(str(is_clock.idxmax())).name
        diagnostics.errors.append(
            f"In {file_name}, {table.describe_column('rt')} accumulates from trial to trial, so it "
            f"holds clock times, not RTs. Subtract the column of stimulus onsets with "
            f"{format_option('columns', {'rt': 'NAME-ONSET'})}, or map rt to {NO_COLUMN} to import accuracy alone"
        )
    return bool(is_clock.any())


def _check_missing_codes(table: MappedTable, rts: pd.Series[float], diagnostics: Diagnostics) -> bool:
    """Record an error and return True if `rts` include a code such as 999 that is over twice any other RT."""
    is_code = rts.isin(POSITIVE_CODES)
    is_code &= rts > 2 * rts[~is_code].max()
    if is_code.any():
        hint = f"If it means no response, add {format_option('values', [f'rt.timeout={rts[is_code].iloc[0]:g}'])}"
        diagnostics.reject_cells(table, "rt", is_code, "looks like a missing-value code", hint)
    return bool(is_code.any())


def _check_mixed_scales(
    table: MappedTable, rts: pd.Series[float], participants: pd.Series[int], diagnostics: Diagnostics
) -> bool:
    """Record an error and return True if a participant's `rts` mix two scales.

    A spreadsheet that expects decimal commas reads '1.032' as 1032, and keeps '0.631'.
    A lapse of several minutes is not such an error: it is rare, and has decimals like the other RTs.
    """

    def count_rows(mask: pd.Series[bool]) -> pd.Series[int]:
        return mask.groupby(participants.to_numpy()).transform("sum")

    is_integer = rts % 1 == 0
    is_short = rts.between(*SECONDS_RANGE) & ~is_integer
    is_long = rts >= MIN_MILLISECONDS
    if not is_short.any() or not is_long.any() or rts[is_long].median() < 100 * rts[is_short].median():
        return False
    short_count = count_rows(is_short)
    long_count = count_rows(is_long)
    min_count = (0.05 * count_rows(rts.notna())).clip(lower=3)
    are_both_common = (short_count >= min_count) & (long_count >= min_count)
    lack_decimals = count_rows(is_long & is_integer) == long_count
    is_damaged = is_long & (short_count > 0) & (lack_decimals | are_both_common)
    diagnostics.reject_cells(
        table,
        "rt",
        is_damaged,
        f"is hundreds of times longer than RTs such as {rts[is_short].iloc[0]:g}: a spreadsheet has dropped its "
        "decimal point, or the column mixes seconds and milliseconds",
        "Import the original file, or correct these cells so that every RT has one unit",
    )
    return bool(is_damaged.any())


def _check_unit(table: MappedTable, rts: pd.Series[float], unit: str, diagnostics: Diagnostics) -> str:
    """Record an error if a participant's median of `rts` is implausible in `unit`. Return the unit that fits."""
    files = rts.index.get_level_values("file")
    medians = rts.groupby([files, table.get_raw_cells("participant")]).median().dropna()
    implausible = medians[~(medians / UNITS_PER_SECOND[unit]).between(*PLAUSIBLE_MEDIAN_SECONDS)]
    if implausible.empty:
        return unit
    file, participant = implausible.index[0]
    other_unit = "ms" if unit == "s" else "s"
    hint = f"Convert every RT to one unit, and specify it with {format_option('rt_unit')}"
    other_unit_fits = (medians / UNITS_PER_SECOND[other_unit]).between(*PLAUSIBLE_MEDIAN_SECONDS).all()
    if other_unit_fits:
        hint = f"Add {format_option('rt_unit', other_unit)}"
    subject = f"the median RT of {participant}" if participant else "the median RT"
    diagnostics.errors.append(
        f"In {PurePath(file).name}, {subject} is {implausible.iloc[0]:g} {unit}, which is not plausible. {hint}"
    )
    return other_unit if other_unit_fits else unit
