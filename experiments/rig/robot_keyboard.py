"""A simulated participant for the demo, which needs no keyboard and no permissions."""

import numpy as np

from .events import KeyEvent, read_clock

METHOD = "A robot that cannot see the screen pressed answer keys at random, at random moments, in a real window."
HOLD_SECONDS = 0.15


class RobotKeyboard:
    """A keyboard that repeats one cycle: hold `page_keys` and one of `rotation_keys`, then tap a response key."""

    backend = "robot"

    def __init__(
        self, page_keys: list[str], rotation_keys: list[str], response_keys: list[str], rng: np.random.Generator
    ) -> None:
        self._page_keys = page_keys
        self._rotation_keys = rotation_keys
        self._response_keys = response_keys
        self._rng = rng
        self._pending_events: list[KeyEvent] = []

    def poll(self) -> list[KeyEvent]:
        time = read_clock()
        if not self._pending_events:
            self._pending_events = self._plan_cycle(time)
        due_events = [event for event in self._pending_events if event.time <= time]
        self._pending_events = self._pending_events[len(due_events) :]
        return due_events

    def close(self) -> None:
        pass

    def _plan_cycle(self, start_time: float) -> list[KeyEvent]:
        hold_keys = [*self._page_keys, *self._rng.permutation(self._rotation_keys)[:1].tolist()]
        response_key = str(self._rng.choice(self._response_keys))
        response_time = start_time + self._rng.uniform(0.5, 0.9)
        return [
            *(KeyEvent(key, True, response_time - 2 * HOLD_SECONDS) for key in hold_keys),
            *(KeyEvent(key, False, response_time - HOLD_SECONDS) for key in hold_keys),
            KeyEvent(response_key, True, response_time),
            KeyEvent(response_key, False, response_time),
        ]
