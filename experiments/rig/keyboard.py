"""Keyboard backends: psychtoolbox, which timestamps each key at key-down, and window events, for pilots."""

import sys
from operator import itemgetter
from typing import Any

from psychopy import logging
from psychopy.hardware import keyboard
from pyglet.window import key as pyglet_keys

from ...core.errors import UserError
from .events import KeyEvent, read_clock
from .platform_support import get_key_name

MIN_CLOCK_STEP_SECONDS = 0.002  # A change of the clock offset this large means that the system clock was set.
HINTS = {
    "linux": "On Debian or Ubuntu run: sudo apt install libjack-jackd2-0 libasound2, and log in with X11",
    "darwin": "Allow Terminal under System Settings > Privacy & Security > Input Monitoring, and restart it",
    "win32": "Reinstall cubeturn",
}


class TimestampedKeyboard:
    """PsychoPy's psychtoolbox keyboard. A separate thread timestamps the keys, however busy the main thread is."""

    backend = "psychtoolbox"

    def __init__(self) -> None:
        hint = HINTS.get(sys.platform, HINTS["linux"])
        try:
            # If this is false, Keyboard(backend="ptb") still reports "ptb", and receives no keys.
            is_available = keyboard.havePTB and (sys.platform == "win32" or keyboard.getKeyboards())
            if is_available:
                # The rig filters keys by focus itself. PsychoPy would drop them silently.
                self._device: Any = keyboard.KeyboardDevice(backend="ptb", muteOutsidePsychopy=False)
        except Exception:  # psychtoolbox raises the base class where macOS denies Input Monitoring.
            raise UserError(f"Access to the timestamping keyboard (psychtoolbox) was refused. {hint}.") from None
        if not is_available:
            raise UserError(f"There is no timestamping keyboard (psychtoolbox). {hint}.")
        self._unreleased_presses: dict[int, Any] = {}  # By object id.
        self._clock_offset = _measure_clock_offset()

    def poll(self) -> list[KeyEvent]:
        transitions = self._read_transitions()
        previous_offset = self._clock_offset
        self._clock_offset = _measure_clock_offset()
        is_time_valid = abs(self._clock_offset - previous_offset) < MIN_CLOCK_STEP_SECONDS
        return [
            KeyEvent(key, is_down, time - self._clock_offset if is_time_valid else read_clock(), is_time_valid)
            for time, key, is_down in transitions
        ]

    def close(self) -> None:
        self._device.stop()

    def _read_transitions(self) -> list[tuple[float, str, bool]]:
        """Return the time on PsychoPy's clock, the key and `is_down` of each new press and release, in order."""
        # getKeys() either waits for the release, or misses a key that has already been released.
        self._device.dispatchMessages()
        # A release lists its press a second time, now with a duration.
        new_presses = {
            id(press): press for press in self._device.responses if id(press) not in self._unreleased_presses
        }
        self._device.responses.clear()
        self._unreleased_presses |= new_presses
        transitions = [(press.tDown, get_key_name(press.code, press.name), True) for press in new_presses.values()]
        for press in list(self._unreleased_presses.values()):
            if press.duration is not None:
                del self._unreleased_presses[id(press)]
                transitions.append((press.tDown + press.duration, get_key_name(press.code, press.name), False))
        return sorted(transitions, key=itemgetter(0))


class WindowKeyboard:
    """The window's key events. They are timestamped when they are read, which is up to one frame late."""

    backend = "window events"

    def __init__(self, window: Any) -> None:
        self._events: list[KeyEvent] = []
        window.winHandle.push_handlers(
            on_key_press=lambda symbol, _: self._add_event(symbol, True),
            on_key_release=lambda symbol, _: self._add_event(symbol, False),
        )

    def poll(self) -> list[KeyEvent]:
        events = self._events
        self._events = []
        return events

    def close(self) -> None:
        pass

    def _add_event(self, symbol: int, is_down: bool) -> None:
        name = pyglet_keys.symbol_string(symbol).lower().lstrip("_")
        self._events.append(KeyEvent("return" if name == "enter" else name, is_down, read_clock()))


def _measure_clock_offset() -> float:
    """Return PsychoPy's clock minus `read_clock`, from the quickest of three readings."""
    readings = [(read_clock(), float(logging.defaultClock.getTime()), read_clock()) for _ in range(3)]
    start_time, psychopy_time, end_time = min(readings, key=lambda reading: reading[2] - reading[0])
    return psychopy_time - (start_time + end_time) / 2
