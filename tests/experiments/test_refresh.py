"""Refresh measurement, on simulated time."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.experiments.rig import platform_support
from cubeturn.experiments.rig.refresh import measure_refresh
from cubeturn.experiments.rig.validation import find_screen_errors
from cubeturn.experiments.settings import Screen
from tests.support.simulated_hardware import REFRESH_RATES, SimulatedHardware

PACING_BY_SYNC = {"vsync": "vsync", "variable": "vsync-redraw"}


@given(REFRESH_RATES, st.sampled_from(list(PACING_BY_SYNC)))
def test_refresh_rate_is_measured_despite_a_missed_frame(hz, sync):
    hardware = SimulatedHardware(hz, sync)
    hardware.stalls = [(hardware.time + 8 / hz, 1.2 / hz)]
    refresh = measure_refresh(hardware.flip, sleep=hardware.sleep)
    assert refresh.pacing == PACING_BY_SYNC[sync]
    assert refresh.hz == pytest.approx(hz, rel=2e-4)


@pytest.mark.parametrize("draw_seconds", [0.0001, 0.004, 1 / 144, 1 / 60, 0.03, 0.1])
def test_constant_flip_intervals_without_vsync_give_clock_pacing(draw_seconds):
    hardware = SimulatedHardware(60, "none", draw_seconds)
    assert measure_refresh(hardware.flip, sleep=hardware.sleep).pacing == "clock"


@pytest.mark.parametrize("hz", [240, 360, 500])
def test_fast_screen_is_accepted_with_half_a_millisecond_of_jitter(hz):
    for seed in range(100):
        hardware = SimulatedHardware(hz, jitter=0.001, draw_seconds=0.0001)
        hardware.rng.seed(seed)
        refresh = measure_refresh(hardware.flip, sleep=hardware.sleep)
        assert refresh.pacing != "clock", seed
        assert refresh.hz == pytest.approx(hz, rel=0.003), seed


@pytest.mark.parametrize(
    ("limit_hz", "nominal_hz", "is_accepted"), [(100, 144, False), (100, 0, False), (143.9, 143, True)]
)
def test_frame_rate_limit_is_rejected_unless_it_is_the_nominal_rate(monkeypatch, limit_hz, nominal_hz, is_accepted):
    hardware = SimulatedHardware(limit_hz, "variable")
    hardware.window = SimpleNamespace(winHandle=None)
    hardware.screen = Screen(width_cm=50)
    monkeypatch.setattr(platform_support, "get_nominal_refresh_hz", lambda window: nominal_hz)
    with hardware.open_rig() as rig:
        errors = find_screen_errors(rig)
    if is_accepted:
        assert errors == {}
    else:
        assert "frame-rate limit" in errors["refresh"]
