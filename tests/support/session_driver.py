"""Drivers that run cubeturn commands on a virtual display, observe its pixels and send it input.

They wait on conditions, never on durations, so that they work on a loaded machine.
"""

import json
import time
from typing import NamedTuple

import numpy as np
from PIL import Image

from cubeturn.api.study.loader import open_study
from cubeturn.participants.response_table import collect_columns
from cubeturn.participants.store.runs import StoredTableParser
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.support.small_study import SCREEN

PIXELS_PER_CM = 800 / SCREEN["width_cm"]
FRAME_SECONDS = 1 / 60
PAGE_KEYS = "space y"
# Preambles: code that runs in the command's process before the command.
NO_PSYCHTOOLBOX = "import sys; sys.modules['psychtoolbox'] = None"
ASSUME_VSYNC = """
from cubeturn.experiments.rig import refresh, startup
startup.measure_refresh = lambda *_: refresh.Refresh("vsync", period=1 / 60, lead_time=0)
"""
# A flip is visible before it is timestamped, and a key pressed in between is ignored. A later poll proves the stamp.
PUBLISH_POLL_TIME = """
import time, numpy
from cubeturn.experiments.rig.timing import Rig
poll_time = numpy.memmap({path!r}, float, "r+")
def poll_events(rig, poll_events=Rig._poll_events):
    poll_time[0] = time.perf_counter()
    poll_events(rig)
Rig._poll_events = poll_events
"""
RUN_COMMAND = "from cubeturn.cli.main import main; main()"


class Interval(NamedTuple):
    """The bounds on a time or a duration, in seconds."""

    minimum: float
    maximum: float


class CommandDriver:
    """A cubeturn command in another process.

    It is forked by `fork_server`, or else started cold with `start_options` for `VirtualDisplay.start`.
    """

    def __init__(
        self,
        display,
        fork_server,
        control_directory,
        arguments,
        *,
        preamble="",
        stdin_text="",
        environment=None,
        cwd=".",
        **start_options,
    ):
        self.display = display
        self._last_input_time = time.perf_counter()
        poll_time_path = control_directory / "poll_time"
        self._poll_time = np.memmap(poll_time_path, float, "w+", shape=1)
        (control_directory / "stdin").write_text(stdin_text)
        code = "\n".join([preamble, PUBLISH_POLL_TIME.format(path=str(poll_time_path)), RUN_COMMAND])
        environment = display.environment | (environment or {})
        if fork_server:
            self.process = fork_server.start(code, arguments, environment, cwd, control_directory)
            display.callback(self.process.close)
        else:
            with (control_directory / "stdin").open() as stdin:
                options = {"environment": environment, "cwd": cwd, "stdin": stdin, **start_options}
                self.process = display.start("-c", code, *arguments, **options)

    def has_exited(self):
        return self.process.poll() is not None

    def wait_until(self, condition, tapping=None):
        self.display.wait_until(condition, self.process, poll_interval=0.003, tapping=tapping)

    def wait_for_poll(self):
        """Wait until the rig next polls for input. By then, the visible scene is complete and timestamped."""
        start_time = time.perf_counter()
        self.wait_until(lambda: self._poll_time[0] > start_time)

    def wait_for_scene(self, condition, tapping=None):
        """Wait until `condition` is true of the screen and its scene accepts input. Return the bounds on its onset."""
        false_times = [self._last_input_time]

        def check_condition():
            check_time = time.perf_counter()
            if condition():
                return True
            false_times.append(check_time)
            return False

        self.wait_until(check_condition, tapping)
        self.wait_for_poll()
        return Interval(false_times[-1], time.perf_counter())

    def flush_input(self):
        """Let the rig read the input sent so far, and draw its effect."""
        self.display.connection.sync()
        time.sleep(0.05)  # psychtoolbox's thread acknowledges nothing.
        for _ in range(3):
            self.wait_for_poll()

    def finish(self, tapping=PAGE_KEYS):
        """Wait for the process to exit, and return its output."""
        self.wait_until(self.has_exited, tapping)
        return self.process.stdout.read()

    def kill(self):
        """Kill the process, and wait until its window is gone."""
        self.process.kill()
        self.process.wait()
        self.display.wait_until(lambda: not self.display.get_screenshot().any(), poll_interval=0.005)


class SessionDriver(CommandDriver):
    """`cubeturn run`, for the run that is stored at `table_path`."""

    def __init__(self, *arguments, table_path, **options):
        super().__init__(*arguments, **options)
        self.table_path = table_path

    def count_rows(self):
        return self.table_path.read_bytes().count(b"\n") - 1 if self.table_path.exists() else 0

    def read_rows(self):
        parser = StoredTableParser(collect_columns(BUNDLED_TASKS.values()))
        return parser.parse(self.table_path.read_bytes()).to_pandas()

    def read_sidecar(self):
        return json.loads(self.table_path.with_suffix(".json").read_bytes())

    def read_plan(self):
        """Return the run's bank, and its planned trials in order."""
        sidecar = self.read_sidecar()
        bank = open_study(self.table_path.parents[2]).open_bank(sidecar["bank"])
        blocks = [*sidecar["plan"]["practice"], sidecar["plan"]["test"]]
        trial_ids = [trial_id for block in blocks for trial_id in block]
        return bank, bank.trials.set_index("trial_id", drop=False).loc[trial_ids].to_dict("records")

    def is_pair_displayed(self):
        """Return True if the photodiode patch is lit, and there is an image to the left of a sample's position."""
        if not self.display.is_photodiode_lit():
            return False
        width, height = self.display.size
        return self.display.get_screenshot()[height // 3 : -height // 3, : width * 3 // 10].std() > 5

    def wait_for_pair(self, tapping=PAGE_KEYS):
        return self.wait_for_scene(self.is_pair_displayed, tapping)

    def wait_for_stimulus(self, tapping=PAGE_KEYS):
        return self.wait_for_scene(self.display.is_photodiode_lit, tapping)

    def wait_for_blank(self):
        return self.wait_for_scene(lambda: not self.display.is_photodiode_lit())

    def send_response(self, target):
        """Tap the key or click the position `target`, and wait for its row. Return the bounds on its timestamp."""
        row_count = self.count_rows()
        press_time = self.display.tap_key(target) if isinstance(target, str) else self.display.click(*target)
        self._last_input_time = press_time
        self.wait_until(lambda: self.count_rows() > row_count)
        return Interval(press_time, time.perf_counter())


def compute_rt_bounds(onset, press):
    return Interval(press.minimum - onset.maximum, press.maximum - onset.minimum)


def assert_rts_within(rts, bounds):
    """Assert that the median RT error is within 20 ms of `bounds`. They widen with the load on the machine."""
    minima, maxima = np.transpose(bounds)
    assert np.median(np.abs(rts - np.clip(rts, minima, maxima))) < 0.02, (list(rts), bounds)


def assert_durations(rows, **expected_seconds):
    """Assert that each duration column has its expected value, except for the frames that its row reports dropped."""
    tolerance = (rows["dropped_frames"] + 1) * FRAME_SECONDS
    for column, seconds in expected_seconds.items():
        assert ((rows[column] - seconds).abs() <= tolerance).all(), rows[[column, "dropped_frames"]]


def convert_to_pixels(degrees):
    """Return the pixels that subtend `degrees` at the default viewing distance of 60 cm."""
    return 2 * 60 * np.tan(np.radians(degrees) / 2) * PIXELS_PER_CM


def assert_image_displayed(screenshot, side, path):
    """Assert that the image at `path` spans 12°, unflipped, on the left (-1), in the centre (0) or on the right (1)."""
    size = convert_to_pixels(12)
    left = 400 + side * (size + convert_to_pixels(1)) / 2 - size / 2
    top = 250 - size / 2
    with Image.open(path) as file:
        image = np.asarray(file.convert("RGB"), float)
    crop = Image.fromarray(screenshot).resize(image.shape[:2], Image.BILINEAR, (left, top, left + size, top + size))

    def compute_error(candidate):
        return np.abs(np.asarray(crop, float) - candidate).mean()

    flipped_images = [image[:, ::-1], image[::-1], image[::-1, ::-1]]
    assert compute_error(image) < 4
    assert compute_error(image) < 0.6 * min(map(compute_error, flipped_images))
