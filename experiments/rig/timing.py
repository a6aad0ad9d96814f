"""Frame-accurate presentation of scenes, and collection of responses."""

import gc
import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...core.keys import STOP_KEY
from .events import Event, FocusLost, Keyboard, KeyEvent, SessionAborted, read_clock
from .markers import MarkerPorts
from .refresh import Refresh

if TYPE_CHECKING:
    from .display import Display, Scene

type SceneUpdater = Callable[[list[Event], float], Scene | None]

POLL_INTERVAL_SECONDS = 0.002  # Busy polling would starve the keyboard's thread.
REPAINT_INTERVAL_SECONDS = 2.0  # A text screen is redrawn this often, in case another window has covered it.
DRAW_AHEAD_FRAMES = 2.5  # The time that is reserved to draw a scene before its onset.


@dataclass(frozen=True)
class Response:
    """A trial's response. `key` is None after a timeout. `rt` is None if the system clock was set at the press."""

    key: str | None = None
    response: str | None = None
    rt: float | None = None
    early_presses: int = 0


@dataclass
class Timeline:
    """The measured onset and offset of each phase of a trial, by phase name, in the time of `read_clock`."""

    label: str = ""
    onsets: dict[str, float] = field(default_factory=dict)
    offsets: dict[str, float] = field(default_factory=dict)
    update_times: list[float] = field(default_factory=list)  # Of the flips that changed an interactive stimulus.
    dropped_frames: int = 0


class Rig:
    """A display, a keyboard and the marker ports, with frame-accurate timing.

    `show` returns at the onset of its scene. The next scene is drawn during that one, and is flipped when it is due by
    the clock, so a missed refresh in between does not lengthen the duration.
    """

    def __init__(
        self,
        display: Display,
        keyboard: Keyboard,
        refresh: Refresh,
        markers: MarkerPorts,
        has_high_priority: bool = False,
    ) -> None:
        self.display = display
        self.keyboard = keyboard
        self.refresh = refresh
        self.markers = markers
        self.has_high_priority = has_high_priority
        self.timeline = Timeline()
        self.is_pause_requested = False  # By the first press of Escape.
        self.is_stop_requested = False  # By a second press, a signal, or closing the window.
        self.retains_stimulus = False  # If true, the stimulus stays after the response, for feedback to be drawn on.
        self.last_stimulus: Scene = ()
        self._is_in_trial = False
        self._presses: list[KeyEvent] = []  # Since the start of the trial or text screen.
        self._pending_events: list[Event] = []  # Not yet passed to `update_scene`.
        self._scene: Scene = ()
        self._is_lit = False  # The state of the photodiode patch.
        self._flip_time = -math.inf
        self._due_time: float | None = None  # When the current scene should be replaced.

    def start_interval(self, seconds: float) -> None:
        """Blank the screen for at least `seconds`, and collect garbage. The caller may use the disk meanwhile."""
        self._is_in_trial = False
        if self._scene:
            self._flip_scene(())
        self._due_time = self._flip_time + seconds
        gc.collect()

    def start_timeline(self, label: str, is_trial: bool = True) -> None:
        """Start a timeline at the first frame after both the interval and any loading.

        `label` prefixes its markers. If `is_trial` is true, a loss of focus raises `FocusLost`.
        """
        self._poll_events()
        self._is_in_trial = is_trial
        self._presses = []
        self.timeline = Timeline(label)
        ready_time = read_clock() + DRAW_AHEAD_FRAMES * self.refresh.period
        start_time = max(self._due_time or 0, ready_time)
        self._due_time = self._flip_time + self.refresh.round_to_frames(start_time - self._flip_time)

    def show(self, name: str, scene: Scene, seconds: float, lit: bool = False) -> None:
        """Show `scene` as the phase `name` for `seconds`, rounded to frames. If `seconds` is 0, do nothing.

        If `lit` is true, the photodiode patch is white.
        """
        if seconds:
            self._due_time = self._start_phase(name, scene, lit) + self.refresh.round_to_frames(seconds)

    def wait_for_response(
        self,
        scene: Scene,
        responses_by_key: Mapping[str, str],
        deadline: float,
        update_scene: SceneUpdater | None = None,
        exposure: float = 0,
    ) -> Response:
        """Show `scene` until a key of `responses_by_key` is pressed or `deadline` passes, then blank the screen.

        `update_scene` receives the events since its previous call and the time, and returns a new scene or None.
        After `exposure`, the response is awaited on a blank screen. For both durations, 0 means no limit.
        """
        onset = self._start_phase("stimulus", scene, lit=True)
        deadline_time = onset + self.refresh.round_to_frames(deadline) if deadline else math.inf
        blank_time = onset + self.refresh.round_to_frames(exposure) if exposure else math.inf
        press = self._run_response_loop(responses_by_key, onset, deadline_time, blank_time, update_scene)
        self._due_time = None if press else deadline_time
        self._is_in_trial = False
        self._end_phases(self._flip_scene(self._scene if self.retains_stimulus else (), is_interruptible=False))
        if not press:  # A key may have been pressed in the last frames before the deadline.
            self._poll_events()
            press = self._find_first_press(responses_by_key, onset, deadline_time)
            if press:
                self.markers.send(responses_by_key[press.key], self.timeline.label, press.time)
            else:
                self.markers.send("timeout", self.timeline.label, deadline_time)
        early_press_count = len(self._list_presses(responses_by_key, -math.inf, onset))
        if not press:
            return Response(early_presses=early_press_count)
        rt = press.time - onset if press.is_time_valid else None
        return Response(press.key, responses_by_key[press.key], rt, early_press_count)

    def wait_for_key(
        self, scene: Scene, keys: Collection[str], timeout: float = math.inf, watch_focus: bool = False
    ) -> str | None:
        """Show `scene`, untimed, and return the first of `keys` to be pressed, or None after `timeout` seconds.

        If `watch_focus` is true, also return None when the window gains or loses the keyboard focus.
        """
        self._presses = []
        self._is_in_trial = False
        had_focus = self.display.has_focus
        onset = self._flip_scene(scene)
        while not (press := self._find_first_press(keys, onset, math.inf)) and read_clock() < onset + timeout:
            if watch_focus and self.display.has_focus != had_focus:
                break
            self._wait_and_poll()
            if read_clock() > self._flip_time + REPAINT_INTERVAL_SECONDS:
                self._flip_scene(scene)
        return press.key if press else None

    def describe(self) -> dict[str, Any]:
        """Return the `rig` field of a run's sidecar."""
        screen = self.display.screen
        return {
            "refresh_hz": round(self.refresh.hz, 3),
            "vsync": self.refresh.pacing != "clock",
            "pacing": self.refresh.pacing,
            "flip_sd_ms": round(1000 * self.refresh.jitter, 3),
            "keyboard": self.keyboard.backend,
            "pixels": self.display.pixel_size,
            "width_cm": screen.width_cm or None,
            "distance_cm": screen.distance_cm,
            "photodiode": screen.photodiode,
            "lag_ms": screen.lag_ms,
            "high_priority": self.has_high_priority,
            "renderer": self.display.renderer,
        }

    def _run_response_loop(
        self,
        responses_by_key: Mapping[str, str],
        onset: float,
        deadline_time: float,
        blank_time: float,
        update_scene: SceneUpdater | None,
    ) -> KeyEvent | None:
        """Return the first response key press after sending its marker, or None just before `deadline_time`."""
        draw_ahead = DRAW_AHEAD_FRAMES * self.refresh.period
        self.last_stimulus = self._scene
        self._pending_events = []
        is_animating = False
        while (
            not (press := self._find_first_press(responses_by_key, onset, deadline_time))
            and read_clock() < deadline_time - draw_ahead
        ):
            if read_clock() >= blank_time - draw_ahead:
                self._end_exposure(blank_time)
                blank_time = math.inf
                continue
            events = [event for event in self._pending_events if not isinstance(event, KeyEvent) or event.time >= onset]
            self._pending_events = []
            new_scene = update_scene(events, read_clock()) if update_scene else None
            if new_scene is None:
                self._wait_and_poll()
            else:
                self._due_time = self._flip_time + self.refresh.period if is_animating else None
                self.last_stimulus = new_scene
                self.timeline.update_times.append(self._flip_scene(new_scene, lit=True, is_interruptible=False))
                self._poll_events()
            is_animating = new_scene is not None
        if press:
            self.markers.send(responses_by_key[press.key], self.timeline.label, press.time)
        elif blank_time < deadline_time:  # The exposure ends in the last frames before the deadline.
            self._end_exposure(blank_time)
        return press

    def _start_phase(self, name: str, scene: Scene, lit: bool) -> float:
        """Flip `scene`, send the marker `name`, and return the onset."""
        onset = self._flip_scene(scene, lit)
        self.markers.send(name, self.timeline.label, onset)
        self._end_phases(onset)
        self.timeline.onsets[name] = onset
        return onset

    def _end_exposure(self, due_time: float) -> None:
        self._due_time = due_time
        offset = self._flip_scene((), is_interruptible=False)
        self.markers.send("blank", self.timeline.label, offset)
        self._end_phases(offset)
        self._poll_events()

    def _end_phases(self, offset: float) -> None:
        """Record `offset` for every phase that has none yet."""
        for name in self.timeline.onsets:
            self.timeline.offsets.setdefault(name, offset)

    def _flip_scene(self, scene: Scene, lit: bool = False, is_interruptible: bool = True) -> float:
        """Flip `scene` at the due time, or on the next frame if there is none. Return the time of the flip."""
        period = self.refresh.period
        due_time = self._due_time
        self._due_time = None
        if self.refresh.pacing == "vsync-redraw":
            while due_time and self._flip_time + 1.5 * period < due_time and read_clock() + 0.5 * period < due_time:
                self._wait_and_poll(is_interruptible)
        self.display.draw(scene, lit)
        if self.refresh.pacing != "vsync-redraw":
            request_time = max(due_time or 0, self._flip_time + period) - self.refresh.lead_time
            while request_time - read_clock() > 2 * POLL_INTERVAL_SECONDS:
                self._wait_and_poll(is_interruptible)
            time.sleep(max(0, request_time - read_clock()))
        self._flip_time = self.display.flip()
        self._scene = scene
        self._is_lit = lit
        if due_time:
            self.timeline.dropped_frames += abs(round((self._flip_time - due_time) / period))
        return self._flip_time

    def _wait_and_poll(self, is_interruptible: bool = True) -> None:
        """Wait for one poll interval, or for one frame under "vsync-redraw", then poll.

        If `is_interruptible` is true, first raise `SessionAborted` or `FocusLost` where it applies.
        """
        if is_interruptible and self.is_stop_requested:
            raise SessionAborted
        if is_interruptible and self._is_in_trial and not self.display.has_focus:
            raise FocusLost
        if self.refresh.pacing == "vsync-redraw":
            self.display.draw(self._scene, self._is_lit)
            self._flip_time = self.display.flip()
        else:
            time.sleep(POLL_INTERVAL_SECONDS)
        self._poll_events()

    def _poll_events(self) -> None:
        events = self.display.poll()
        # psychtoolbox receives the keys of every program. Releases always count, or a key would stay down forever.
        events += [event for event in self.keyboard.poll() if self.display.has_focus or not event.is_down]
        presses = [event for event in events if isinstance(event, KeyEvent) and event.is_down]
        self._pending_events += events
        self._presses += presses
        for press in presses:
            if press.key == STOP_KEY:
                if self.is_pause_requested:
                    self.is_stop_requested = True
                self.is_pause_requested = True
        if self.display.is_close_requested:
            self.is_stop_requested = True
        self.markers.end_pulse()

    def _list_presses(self, keys: Collection[str], start_time: float, end_time: float) -> list[KeyEvent]:
        return [press for press in self._presses if press.key in keys and start_time <= press.time < end_time]

    def _find_first_press(self, keys: Collection[str], start_time: float, end_time: float) -> KeyEvent | None:
        return min(self._list_presses(keys, start_time, end_time), key=lambda press: press.time, default=None)
