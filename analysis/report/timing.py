"""The report's table of measured timing."""

from dataclasses import dataclass

import pandas as pd

from ...core.messages import format_count, join_words
from ...participants.store.sidecars import SessionSidecar, Sidecar
from . import apa
from .tables import Table, format_participant_counts

TIMING_COLUMN_PATTERN = "^participant$|^dropped_frames$|_duration$"
PHASE_COLUMN_PATTERN = "(?<!fixation)_duration$"


@dataclass(frozen=True)
class CohortTiming:
    title: str
    trials: pd.DataFrame  # with the columns that match `TIMING_COLUMN_PATTERN`
    sidecars: list[Sidecar]


def tabulate_timing(cohorts: list[CohortTiming]) -> Table:
    """Return a row for each of `cohorts` whose trials have a value of `dropped_frames`."""
    phase_columns: list[str] = []
    for cohort in cohorts:
        recorded = cohort.trials.filter(regex=PHASE_COLUMN_PATTERN).dropna(axis="columns", how="all")
        phase_columns += [column for column in recorded if column not in phase_columns]
    header = ["Runs", "Refresh (Hz)", "Keyboard", "Trials with a dropped frame"]
    header += [f"{column.removesuffix('_duration').capitalize()} (ms)" for column in phase_columns]
    rows = [_format_row(cohort, phase_columns) for cohort in cohorts if cohort.trials["dropped_frames"].notna().any()]
    return Table("Timing, as measured during the test trials", header, rows, "Durations are median (min to max).")


def _format_row(cohort: CohortTiming, phase_columns: list[str]) -> list[str]:
    rigs = [sidecar.rig for sidecar in cohort.sidecars if isinstance(sidecar, SessionSidecar) and sidecar.rig]
    refresh_rates = sorted({round(rig["refresh_hz"], 1) for rig in rigs if rig.get("refresh_hz")})
    refresh = _format_median_and_range(pd.Series(refresh_rates, dtype=float))
    if unsynced_count := sum(not rig.get("vsync") for rig in rigs):
        refresh += f"; no vertical sync in {format_count(unsynced_count, 'run')}"
    devices = {"buttons on the screen" if "pointer" in rig else str(rig.get("keyboard", "–")) for rig in rigs}
    durations = [_format_median_and_range(1000 * pd.to_numeric(cohort.trials[column])) for column in phase_columns]
    return [
        cohort.title,
        refresh,
        join_words(sorted(devices)) or "–",
        _format_dropped_frames(cohort.trials),
        *durations,
    ]


def _format_dropped_frames(trials: pd.DataFrame) -> str:
    """Return the percentage of the measured `trials` with a dropped frame, and their count by participant."""
    trials = trials.dropna(subset="dropped_frames")
    has_dropped_frame = trials["dropped_frames"] > 0
    trial_counts = trials.loc[has_dropped_frame, "participant"].value_counts()
    return f"{apa.format_percent(has_dropped_frame.mean())} {format_participant_counts(trial_counts)}"


def _format_median_and_range(values: pd.Series[float]) -> str:
    if values.isna().all():
        return "–"
    if values.nunique() == 1:
        return f"{values.median():.1f}"
    return f"{values.median():.1f} ({values.min():.1f} to {values.max():.1f})"
