"""An Xvfb display with a software photodiode and synthetic input, for the benchmarks and the tests.

It observes the program under test only from outside: it reads Xvfb's frame buffer, and sends input through XTest.
"""

import itertools
import os
import struct
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pyvirtualdisplay.display import Display
from Xlib import XK, X, display
from Xlib.ext import xtest

read_clock = time.perf_counter  # On Linux, all processes share this clock.
KEYSYMS = {"escape": "Escape", "left": "Left", "right": "Right", "backspace": "BackSpace"}
TAP_SECONDS = 0.002
TAP_INTERVAL_SECONDS = 0.05
VSYNC_SCRIPT = Path(__file__).with_name("timing_vsync.py")


class VirtualDisplay(ExitStack):
    """An X server of `size` pixels, with its frame buffer in `directory`. Closing it kills its clients."""

    def __init__(self, directory, size=(800, 500)):
        super().__init__()
        self.size = size
        directory = Path(directory)
        directory.mkdir(parents=True, exist_ok=True)
        options = ["-fbdir", str(directory), "-nolisten", "tcp", "-nocursor"]
        self._server = self.enter_context(Display(size=size, manage_global_env=False, extra_args=options))
        self.server_pid = self._server.pid
        self.connection = display.Display(self._server.new_display_var)
        self.callback(self.connection.close)
        self._pixels = _map_frame_buffer(directory / "Xvfb_screen0", size)

    @property
    def environment(self):
        return {**os.environ, "DISPLAY": self._server.new_display_var}

    def start(self, *arguments, hz=0, environment=None, **options):
        """Start Python with `arguments`. If `hz` is set, its flips wait for a simulated vsync at that rate."""
        vsync_arguments = [VSYNC_SCRIPT, hz] if hz else []
        default_streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(
            [sys.executable, *map(str, [*vsync_arguments, *arguments])],
            env=self.environment | (environment or {}),
            text=True,
            **default_streams | options,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def start_cubeturn(self, *arguments, **options):
        return self.start("-c", "from cubeturn.cli.main import main; main()", *arguments, **options)

    def get_screenshot(self):
        """Return a copy of the screen, as an RGB array of shape (height, width, 3)."""
        return self._pixels[..., 2::-1].copy()

    def get_pixel(self, x, y):
        """Return the green channel at (`x`, `y`), from 0 to 255."""
        return int(self._pixels[y, x, 1])

    def is_photodiode_lit(self):
        """Return True if the photodiode patch, in the top left corner, is white."""
        return self.get_pixel(3, 3) > 200

    def send_key(self, name, down):
        """Press the key `name`, or release it if `down` is false. Return the time at which the event was sent."""
        keycode = self.connection.keysym_to_keycode(XK.string_to_keysym(KEYSYMS.get(name, name)))
        xtest.fake_input(self.connection, X.KeyPress if down else X.KeyRelease, keycode)
        sent_time = read_clock()
        self.connection.flush()
        return sent_time

    def tap_key(self, name, seconds=TAP_SECONDS):
        """Hold the key `name` for `seconds`, and return the time of the press."""
        press_time = self.send_key(name, down=True)
        time.sleep(seconds)
        self.send_key(name, down=False)
        return press_time

    def click(self, x, y):
        """Click at (`x`, `y`), and return the time of the press."""
        xtest.fake_input(self.connection, X.MotionNotify, x=int(x), y=int(y))
        self.connection.sync()
        xtest.fake_input(self.connection, X.ButtonPress, 1)
        press_time = read_clock()
        self.connection.flush()
        time.sleep(TAP_SECONDS)
        xtest.fake_input(self.connection, X.ButtonRelease, 1)
        self.connection.flush()
        return press_time

    def get_pointer_position(self):
        pointer = self.connection.screen().root.query_pointer()
        return pointer.root_x, pointer.root_y

    def drag(self, start_x, distance, step_count=10):
        """Drag the mouse `distance` pixels to the right, at half the height of the screen."""
        y = self.size[1] // 2
        xtest.fake_input(self.connection, X.MotionNotify, x=start_x, y=y)
        xtest.fake_input(self.connection, X.ButtonPress, 1)
        for x in np.linspace(start_x, start_x + distance, step_count + 1).round():
            xtest.fake_input(self.connection, X.MotionNotify, x=int(x), y=y)
            self.connection.sync()
            time.sleep(0.02)
        xtest.fake_input(self.connection, X.ButtonRelease, 1)
        self.connection.sync()

    def wait_until(self, condition, process=None, poll_interval=0.001, tapping=None, timeout=90):
        """Poll `condition`, and return the time at which it became true. Raise an error if `process` exits first.

        `tapping` is input to repeat meanwhile, to advance text screens: an (x, y) position to click, or
        space-separated key names to tap in rotation.
        """
        start_time = last_tap_time = last_poll_time = read_clock()
        keys = itertools.cycle(tapping.split()) if isinstance(tapping, str) else None
        while not condition():
            last_poll_time = read_clock()
            if process and process.poll() is not None and not condition():
                raise RuntimeError(f"The process exited with status {process.returncode}: {process.stdout.read()}")
            if last_poll_time > start_time + timeout:
                raise TimeoutError(f"The condition was still false after {timeout} s.")
            if tapping and last_poll_time > last_tap_time + TAP_INTERVAL_SECONDS:
                last_tap_time = self.tap_key(next(keys)) if keys else self.click(*tapping)
            time.sleep(poll_interval)
        return (last_poll_time + read_clock()) / 2


def _map_frame_buffer(path, size):
    """Return a live view of the BGRX pixels in the XWD file at `path`, which has a header, a palette and pixels."""
    content = np.memmap(path, np.uint8, "r")
    header = struct.unpack(">25I", content[:100])
    header_size = header[0]
    palette_size = 12 * header[19]
    width, height = size
    return np.asarray(content[header_size + palette_size :]).reshape(height, width, 4)
