"""Input events, and the one clock that timestamps everything in a session."""

import time
from dataclasses import dataclass
from typing import Protocol

read_clock = time.perf_counter  # Monotonic, unlike PsychoPy's clock on Linux.


@dataclass(frozen=True)
class KeyEvent:
    """The press or release of a key, or the press of an on-screen button."""

    key: str
    is_down: bool
    time: float
    is_time_valid: bool = True  # False if the system clock was set at the time of the event.


@dataclass(frozen=True)
class Drag:
    """A horizontal mouse movement with a button down; or, if `is_start`, the press that starts a drag."""

    distance: float  # In screen heights, positive to the right.
    is_start: bool = False


type Event = KeyEvent | Drag


class Keyboard(Protocol):
    """A source of key presses and releases."""

    backend: str

    def poll(self) -> list[KeyEvent]:
        """Return the events since the previous call, oldest first."""

    def close(self) -> None: ...


class SessionAborted(Exception):
    """Escape was pressed twice, consent was declined, or the process was asked to terminate."""


class FocusLost(Exception):
    """Another program took the keyboard focus during a trial."""
