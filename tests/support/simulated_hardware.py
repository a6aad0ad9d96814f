"""A simulated clock, screen and keyboard, on which every refresh, stall and key has an exact time."""

import math
import random
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from hypothesis import strategies as st

from cubeturn.experiments.rig import timing
from cubeturn.experiments.rig.markers import MarkerPorts
from cubeturn.experiments.rig.refresh import measure_refresh
from cubeturn.experiments.settings import Markers

REFRESH_RATES = st.sampled_from([59.94, 60, 75, 120, 144, 240])


class SimulatedHardware:
    """A display for `Rig`. With `sync="variable"` it only limits the flip rate, and with "none" it never waits."""

    is_close_requested = False
    has_focus = True

    def __init__(self, hz, sync="vsync", draw_seconds=0.0003, jitter=0.0001):
        self.period = 1 / hz
        self.sync = sync
        self.draw_seconds = draw_seconds
        self.jitter = jitter
        self.time = 100.0
        self.flip_time = self.time
        self.stalls = []  # Pairs of a start time and a duration.
        self.key_events = []
        self.markers = []  # Pairs of an event name and its time.
        self.rng = random.Random(0)

    def sleep(self, seconds):
        self.time += seconds
        if self.stalls and self.time >= self.stalls[0][0]:
            _, duration = self.stalls.pop(0)
            self.time += duration

    def draw(self, scene, lit=False):
        self.sleep(self.draw_seconds)

    def flip(self):
        earliest_times = {
            "vsync": (math.floor(self.time / self.period + 1e-6) + 1) * self.period,
            "variable": self.flip_time + self.period,
            "none": self.time + self.draw_seconds,
        }
        self.flip_time = max(self.time, earliest_times[self.sync])
        self.time = self.flip_time + self.rng.uniform(0, self.jitter)
        return self.time

    def poll(self):
        return []

    def poll_keys(self):
        due_events = [event for event in self.key_events if event.time <= self.time]
        self.key_events = self.key_events[len(due_events) :]
        return due_events

    @contextmanager
    def open_rig(self):
        """Yield a rig that runs on this hardware, at the start of a trial."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(timing, "read_clock", lambda: self.time)
            patch.setattr(timing, "time", self)
            patch.setattr(timing, "gc", SimpleNamespace(collect=lambda: None))
            marker_ports = MarkerPorts(Markers())
            patch.setattr(marker_ports, "send", lambda event, _, time: self.markers.append((event, time)))
            refresh = measure_refresh(self.flip, 1 / self.period, self.sleep)
            rig = timing.Rig(self, SimpleNamespace(poll=self.poll_keys), refresh, marker_ports)
            rig.wait_for_key(("page",), [], timeout=0)
            rig.start_interval(0.1)
            rig.start_timeline("trial")
            yield rig
