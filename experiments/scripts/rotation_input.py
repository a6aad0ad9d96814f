"""Conversion of key holds and mouse drags to turntable frames, and of those frames to a trial's action columns."""

import json
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ...core.angles import to_signed_degrees
from ..rig.events import Drag, Event

COMPACT_SEPARATORS = (",", ":")


@dataclass(frozen=True)
class RotationStep:
    """A change of the displayed frame."""

    degrees: float  # The rotation since onset. A positive value moves the near side to the right.
    gesture_index: int  # Identifies the key hold or drag that caused it.


class RotationTracker:
    """The object's rotation. A key rotates it for exactly as long as the key is down, at any refresh rate."""

    def __init__(self, key_speeds: dict[str, float], drag_gain: float, frame_count: int) -> None:
        """`key_speeds` are in degrees per second, and `drag_gain` is in degrees per screen height."""
        self._key_speeds = key_speeds
        self._drag_gain = drag_gain
        self._frame_count = frame_count
        self._pressed_keys: set[str] = set()
        self._degrees = 0.0
        self._time = 0.0
        self._frame_offset = 0  # From the frame at onset. It does not wrap around.
        self._gesture_index = 0
        self.steps: list[RotationStep] = []

    def update(self, events: list[Event], time: float) -> int | None:
        """Apply `events`, and return the index of the frame to display at `time`, or None if it is unchanged."""
        for event in events:
            if isinstance(event, Drag):
                self._degrees += event.distance * self._drag_gain
                if event.is_start and self._drag_gain:
                    self._gesture_index += 1
            elif event.key in self._key_speeds:
                self._advance_to(event.time)
                if event.is_down:
                    self._pressed_keys.add(event.key)
                    self._gesture_index += 1
                else:
                    self._pressed_keys.discard(event.key)
        self._advance_to(time)
        frame_offset = round(self._degrees * self._frame_count / 360)
        if frame_offset == self._frame_offset:
            return None
        self._frame_offset = frame_offset
        self.steps.append(RotationStep(frame_offset * 360 / self._frame_count, self._gesture_index))
        return frame_offset % self._frame_count

    def _advance_to(self, time: float) -> None:
        if time > self._time:
            speed = sum(self._key_speeds[key] for key in self._pressed_keys)
            self._degrees += speed * (time - self._time)
            self._time = time


def describe_rotations(
    flip_times: list[float], steps: list[RotationStep], disparity: float, rt: float | None
) -> dict[str, Any]:
    """Return the action columns, from the `steps` that were displayed before the response at `rt`.

    `flip_times` are in seconds from onset, and `disparity` is the right minus the left azimuth at onset.
    An action is one key hold or one drag that moved the object, and its angle is the net rotation.
    """
    displayed_steps = [(time, step) for time, step in zip(flip_times, steps, strict=True) if rt is None or time <= rt]
    final_degrees_by_gesture = {step.gesture_index: step.degrees for _, step in displayed_steps}
    orientations = [0.0, *final_degrees_by_gesture.values()]
    angles = [round(end - start, 3) for start, end in pairwise(orientations)]
    trajectory = [[round(time, 4), round(step.degrees, 3)] for time, step in displayed_steps]
    return {
        "actions": len(angles),
        "degrees_turned": round(sum(map(abs, angles)), 3),
        "action_angles": json.dumps(angles, separators=COMPACT_SEPARATORS),
        "first_action_onset": trajectory[0][0] if trajectory else None,
        "final_disparity": round(to_signed_degrees(disparity + orientations[-1]), 3),
        "trajectory": json.dumps(trajectory, separators=COMPACT_SEPARATORS),
    }
