"""Checks that an open rig can present a study with the correct timing, sizes and text."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ...core.errors import UserError
from ...core.procedure import Procedure
from ..session_config import SessionConfig
from . import buttons, platform_support
from .text_layout import find_unshapeable_word
from .timing import Rig

if TYPE_CHECKING:
    from .display import Display

REFRESH_RATE_TOLERANCE = 0.02  # As a proportion of `screen.refresh_hz`.


def find_screen_errors(rig: Rig) -> dict[str, str]:
    """Return the errors that make the screen unfit for real runs, by the name of their check."""
    errors = {}
    if refresh_error := _find_refresh_error(rig):
        errors["refresh"] = refresh_error
    if not rig.display.screen.width_cm:
        errors["size"] = "The screen's width is unknown, so sizes would be wrong. Measure it, and set screen.width_cm."
    return errors


def check_layout(config: SessionConfig, display: Display, runs: Sequence[tuple[str, Procedure]]) -> None:
    """Raise `UserError` unless the images fit and the texts can be drawn. `runs` are (task name, procedure) pairs."""
    for task_name, procedure in runs:
        _check_image_grid(config, display, task_name, procedure)
    text = "\n".join(_iter_displayed_texts(config, [procedure for _, procedure in runs]))
    if word := find_unshapeable_word(text):
        raise UserError(
            f"The word {word[:30]} would be drawn wrongly, as the window cannot join or reorder the letters of its "
            'script. Use an image for that page of instructions, as in instructions = ["page-1.png"], or reword the '
            "text."
        )
    if missing_glyphs := display.find_missing_glyphs(text):
        raise UserError(
            f"The font cannot draw these characters of the texts: {missing_glyphs[:12]}. Set screen.font to one that "
            f"can; this lists them: fc-list :charset={ord(missing_glyphs[0]):x} family"
        )


def _find_refresh_error(rig: Rig) -> str | None:
    refresh = rig.refresh
    required_hz = rig.display.screen.refresh_hz
    if refresh.pacing == "clock":
        return (
            "The screen has no vsync, so durations and onsets would be wrong. Enable vertical sync in the graphics "
            "driver, close other programs, and do not use a remote desktop or a virtual machine."
        )
    if required_hz and abs(refresh.hz / required_hz - 1) > REFRESH_RATE_TOLERANCE:
        return (
            f"The screen refreshes at {refresh.hz:.1f} Hz, not {required_hz:g}. "
            "Change the display's settings, or screen.refresh_hz."
        )
    if refresh.pacing == "vsync-redraw" and not _has_nominal_rate(rig):
        return (
            f"Flips occur at {refresh.hz:.1f} Hz, but may be paced by a frame-rate limit and not by the screen. "
            "Disable any such limit and variable refresh in the graphics driver, and enable vertical sync. If the "
            "system does not report the monitor's rate, as on Linux, enter it as screen.refresh_hz."
        )
    return None


def _has_nominal_rate(rig: Rig) -> bool:
    """Return True if the measured rate is the monitor's nominal rate, which Windows rounds down.

    Timestamps alone cannot distinguish a frame-rate limit from a driver that queues frames.
    """
    nominal_hz = platform_support.get_nominal_refresh_hz(rig.display.window.winHandle) or rig.display.screen.refresh_hz
    return abs(rig.refresh.hz - nominal_hz) < max(1.1, 0.003 * nominal_hz)


def _check_image_grid(config: SessionConfig, display: Display, task_name: str, procedure: Procedure) -> None:
    size = display.from_degrees(procedure.size_deg)
    gap = display.from_degrees(procedure.gap_deg)
    column_count, row_count = config.tasks[task_name].grid
    has_buttons = procedure.respond_with != "keys"
    max_height = -2 * buttons.TOP if has_buttons else 1
    if row_count * (size + gap) - gap > max_height or column_count * (size + gap) - gap > display.width:
        constraint = ", above the buttons" if has_buttons else ""
        raise UserError(
            f"{column_count} by {row_count} images of {procedure.size_deg:g}° do not fit on a screen "
            f"{config.screen.usable_width_cm:g} cm wide, seen from {config.screen.distance_cm:g} cm{constraint}. "
            f"Lower {task_name}.size_deg, or the viewing distance."
        )


def _iter_displayed_texts(config: SessionConfig, procedures: Sequence[Procedure]) -> Iterator[str]:
    for _, value in config.session.texts:
        yield from value.values() if isinstance(value, dict) else [value]
    for procedure in procedures:
        yield procedure.displayed_reminder
        yield from procedure.displayed_captions.values()
        yield from (page for page in procedure.displayed_pages if not config.find_slide(page))
