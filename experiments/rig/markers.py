"""Event markers, sent to a Lab Streaming Layer stream and a serial port."""

import math

from ...core.errors import UserError
from ...core.task import SHARED_MARKERS
from ..settings import Markers
from .events import read_clock

DEFAULT_CODE = 9  # For an event to which its task assigns no code.


class MarkerPorts:
    """The outputs that `settings` enables. If there are none, `send` does nothing."""

    def __init__(self, settings: Markers) -> None:
        self.codes = SHARED_MARKERS  # The session runner replaces them for each task.
        self._pulse_seconds = settings.serial_pulse
        self._pulse_end_time = math.inf
        self._port = None
        self._outlet = None
        if settings.serial_port:
            import serial

            try:
                self._port = serial.Serial(settings.serial_port, settings.serial_baud, write_timeout=0.1)
            except (serial.SerialException, ValueError) as error:
                raise UserError(
                    f"The marker port cannot be opened: {error}. Connect it, or change markers.serial_port."
                ) from None
        if settings.lsl_stream:
            import pylsl

            name = settings.lsl_stream
            # The source id lets a recorder reconnect when a session is resumed.
            stream_info = pylsl.StreamInfo(name, "Markers", 1, pylsl.IRREGULAR_RATE, "string", f"cubeturn-{name}")
            self._outlet = pylsl.StreamOutlet(stream_info)
            self._read_lsl_clock = pylsl.local_clock

    def send(self, event: str, trial_label: str, time: float) -> None:
        """Write the serial code of `event` now, and push an LSL marker that is backdated to `time`."""
        if self._port is not None:
            self._port.write(bytes([self.codes.get(event, DEFAULT_CODE)]))
            self._pulse_end_time = read_clock() + (self._pulse_seconds or math.inf)
        if self._outlet is not None:
            self._outlet.push_sample([f"{trial_label}/{event}"], self._read_lsl_clock() - (read_clock() - time))

    def end_pulse(self, immediately: bool = False) -> None:
        """Write 0 to the serial port if a pulse has reached its duration, or if one is active and `immediately`."""
        if self._port is not None and self._pulse_end_time < (math.inf if immediately else read_clock()):
            self._port.write(b"\0")
            self._pulse_end_time = math.inf

    def close(self) -> None:
        self._outlet = None
        if self._port is not None:
            with self._port:
                self.end_pulse(immediately=True)
