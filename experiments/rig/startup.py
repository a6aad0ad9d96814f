"""Acquisition and release of the rig's resources."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from ...core.errors import UserError
from ..session_config import SessionConfig
from ..settings import Screen
from .events import Keyboard
from .markers import MarkerPorts
from .refresh import measure_refresh
from .timing import Rig
from .validation import find_screen_errors

if TYPE_CHECKING:
    from .display import Display

STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # Each system has a subset of them.


@contextmanager
def open_rig(
    config: SessionConfig, high_priority: bool, robot: Keyboard | None = None
) -> Iterator[tuple[Rig, dict[str, str]]]:
    """Yield the rig, and the errors that make it unfit for real runs, by the name of their check.

    If `high_priority` is true, the process priority is raised meanwhile, where the system allows it.
    """
    with ExitStack() as stack:
        markers = stack.enter_context(closing(MarkerPorts(config.markers)))
        display = _open_display(config.screen, fullscreen=robot is None)
        stack.callback(display.window.close)
        display.check_screen_number()
        keyboard, errors = (robot, {}) if robot else _open_keyboard(display, config.uses_keys)
        stack.callback(keyboard.close)

        def flip_blank_screen() -> float:
            display.draw(())
            return display.flip()

        has_high_priority = high_priority and stack.enter_context(_raise_priority())
        refresh = measure_refresh(flip_blank_screen, config.screen.refresh_hz)
        rig = Rig(display, keyboard, refresh, markers, has_high_priority)
        stack.enter_context(_stop_on_signals(rig))
        stack.enter_context(_disable_automatic_gc())
        yield rig, errors | find_screen_errors(rig)


def _open_display(screen: Screen, fullscreen: bool) -> Display:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise UserError("There is no screen (DISPLAY is not set). Run this in the computer's desktop session.")
    try:
        from psychopy import logging

        logging.console.setLevel(logging.ERROR)
        from .display import Display

        return Display(screen, fullscreen)
    # pyglet connects to the screen on import, and its errors have no common base class.
    except Exception as error:
        hint = "Check that the screen is reachable, and has an OpenGL driver"
        if sys.platform == "linux":
            hint += " (Debian, Ubuntu: sudo apt install libgl1 libgl1-mesa-dri libglu1-mesa libxxf86vm1 libfontconfig1)"
        raise UserError(f"No window could be opened: {error!r}. {hint}.") from error


def _open_keyboard(display: Display, needs_timestamps: bool) -> tuple[Keyboard, dict[str, str]]:
    """Return a keyboard, and an error if `needs_timestamps` is true but only window events are available."""
    from .keyboard import TimestampedKeyboard, WindowKeyboard

    if not needs_timestamps:
        return WindowKeyboard(display.window), {}
    try:
        return TimestampedKeyboard(), {}
    except UserError as error:
        return WindowKeyboard(display.window), {"keyboard": str(error)}


@contextmanager
def _raise_priority() -> Iterator[bool]:
    """Request high process priority, and yield whether the system granted it."""
    from psychopy import core

    is_granted = bool(core.rush(True))
    try:
        yield is_granted
    finally:
        core.rush(False)


@contextmanager
def _stop_on_signals(rig: Rig) -> Iterator[None]:
    """Make `STOP_SIGNALS` set a flag, so that the session stops between two steps and never during a write."""

    def request_stop(*_: object) -> None:
        rig.is_stop_requested = True

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            signal_numbers = [getattr(signal, name) for name in STOP_SIGNALS if hasattr(signal, name)]
            for signal_number in signal_numbers:
                previous_handler = signal.signal(signal_number, request_stop)
                stack.callback(signal.signal, signal_number, previous_handler or signal.SIG_DFL)
        yield


@contextmanager
def _disable_automatic_gc() -> Iterator[None]:
    """Disable automatic garbage collection, which can take several frames.

    Existing objects are frozen, so that the explicit collections between trials skip them and are quick.
    """
    gc.disable()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.enable()
