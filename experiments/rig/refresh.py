"""Measurement of the screen's refresh behaviour from the timestamps of flips."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

MIN_HZ = 23
MAX_HZ = 550
DEFAULT_PILOT_HZ = 60
MAX_ATTEMPTS = 5  # A burst of system load can hide the vsync.
JITTER_SECONDS = 0.0005  # The tolerated error of a flip's timestamp, at any refresh rate.


@dataclass(frozen=True)
class Refresh:
    """The parameters that schedule a flip on a chosen frame.

    `pacing` is one of:
    - "vsync": every flip waits for the next refresh, so a scene is drawn early and flipped once.
    - "vsync-redraw": only consecutive flips are locked to the refresh (a driver that queues frames, or a
      variable-refresh screen), so every frame is drawn.
    - "clock": flips do not wait.
    """

    pacing: Literal["vsync", "vsync-redraw", "clock"]
    period: float  # Seconds.
    lead_time: float  # Seconds from the request of a flip to its target frame.
    jitter: float = 0  # SD of the flip intervals, in seconds.
    miss_rate: float = 0  # Proportion of refreshes missed during the measurement.

    @property
    def hz(self) -> float:
        return 1 / self.period

    def round_to_frames(self, seconds: float) -> float:
        """Return the duration of the whole number of frames nearest to `seconds`, and of at least one frame."""
        return max(1, round(seconds / self.period)) * self.period


def measure_refresh(
    flip: Callable[[], float], pilot_hz: float = 0, sleep: Callable[[float], None] = time.sleep
) -> Refresh:
    """Measure the refresh, in under two seconds if there is vsync. `flip` returns the time at which it finished.

    Constant intervals do not prove vsync, since a slow renderer produces them too. With vsync, however, a short pause
    before each flip does not lengthen them. Without vsync, the result is paced by the clock at `pilot_hz`.
    """

    def measure_intervals(count: int, pause: float = 0) -> np.ndarray:
        flip_times = [flip()]
        for _ in range(count):
            if pause:
                sleep(pause)
            flip_times.append(flip())
        return np.diff(flip_times)

    measure_intervals(5)  # A window's first flips are slow.
    for _ in range(MAX_ATTEMPTS):
        estimate = float(np.median(measure_intervals(9)))
        if not 1 / MAX_HZ - JITTER_SECONDS < estimate < 1 / MIN_HZ:
            continue
        estimate = _compute_trimmed_mean(measure_intervals(_get_sample_size(estimate)))
        paused_intervals = measure_intervals(_get_sample_size(estimate), pause=0.35 * estimate)
        if abs(_compute_trimmed_mean(paused_intervals) / estimate - 1) > 0.15:
            continue
        intervals = measure_intervals(round(0.7 / estimate))
        period, miss_rate = _fit_period(intervals)
        is_one_period = np.abs(intervals - period) < max(0.1 * period, 3 * JITTER_SECONDS)
        if abs(period / estimate - 1) > 0.1 or period < 1 / MAX_HZ or is_one_period.mean() < 0.6:
            continue
        late_intervals = measure_intervals(_get_sample_size(period) // 2, pause=1.3 * period)
        late_flip_waits = _compute_trimmed_mean(late_intervals) / period > 1.75
        return Refresh(
            "vsync" if late_flip_waits else "vsync-redraw", period, 0.8 * period, float(intervals.std()), miss_rate
        )
    period = 1 / (pilot_hz or DEFAULT_PILOT_HZ)
    return Refresh("clock", period, lead_time=min(estimate, period))


def _get_sample_size(period: float) -> int:
    """Return the number of intervals to measure. A short `period` needs more, because the jitter is the same."""
    return max(11, round(0.2 / period))


def _get_stall_threshold(period: float) -> float:
    """Return the shortest flip interval that counts as a missed refresh."""
    return max(1.5 * period, period + 4 * JITTER_SECONDS)


def _compute_trimmed_mean(intervals: np.ndarray) -> float:
    """Return the mean of `intervals` without stalls. The jitter of the timestamps cancels in it."""
    threshold = _get_stall_threshold(float(np.median(intervals)))
    return float(intervals[intervals < threshold].mean())


def _fit_period(intervals: np.ndarray) -> tuple[float, float]:
    """Return the period, estimated from distant pairs of flips, and the proportion of refreshes missed."""
    estimate = _compute_trimmed_mean(intervals)
    is_stalled = intervals >= _get_stall_threshold(estimate)
    frame_counts = np.where(is_stalled, np.round(intervals / estimate), 1)
    times = np.concatenate([[0], intervals.cumsum()])
    frame_indices = np.concatenate([[0], frame_counts.cumsum()])
    lag = len(times) // 2
    period = np.median((times[lag:] - times[:-lag]) / (frame_indices[lag:] - frame_indices[:-lag]))
    return float(period), max(0, float(1 - len(intervals) / frame_indices[-1]))
