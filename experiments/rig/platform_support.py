"""Workarounds for Windows, macOS and X11, in addition to PsychoPy's."""

import ctypes
import platform
import sys
from typing import Any

from ...core.keys import KEY_SYNONYMS

MIN_DISPLAY_LINK_KERNEL = 23  # macOS 14
# PsychoPy's tables give these key codes the name lshift.
KEY_NAME_OVERRIDES = {"win32": {161: "rshift"}, "darwin": {57: "capslock"}}
# The meaning of these Windows key codes depends on the layout. PsychoPy names them as on a British layout.
OEM_KEY_CODES = range(186, 227)
PUNCTUATION_NAMES = KEY_SYNONYMS | {
    "[": "bracketleft",
    "]": "bracketright",
    "\\": "backslash",
    "`": "grave",
    "#": "pound",
}
MAPVK_VK_TO_CHAR = 2


def disable_unsupported_display_link(backend: Any) -> None:
    """Remove the display link handler from PsychoPy's `backend` on macOS 13 and older.

    Those versions cannot create the link, so the first flip would wait forever. Without the handler, PsychoPy logs an
    error as it opens the window, and flips as on other systems.
    """
    if sys.platform == "darwin" and int(platform.release().partition(".")[0]) < MIN_DISPLAY_LINK_KERNEL:
        backend.RefreshEventHandlerMacOS = None


def get_key_name(code: int, psychopy_name: str) -> str:
    """Return the correct name of the key with `code`, which PsychoPy calls `psychopy_name`."""
    if sys.platform == "win32" and code in OEM_KEY_CODES:
        character = chr(ctypes.windll.user32.MapVirtualKeyW(int(code), MAPVK_VK_TO_CHAR) & 0xFFFF)
        return PUNCTUATION_NAMES.get(character, psychopy_name)
    return KEY_NAME_OVERRIDES.get(sys.platform, {}).get(code, psychopy_name)


def reset_screen_saver(window: Any) -> None:
    """Reset the system's idle timer. PsychoPy does so only at a flip, and never on Linux."""
    from psychopy import platform_specific

    platform_specific.sendStayAwake()
    if sys.platform == "linux":
        from pyglet.libs.x11 import xlib

        xlib.XResetScreenSaver(window._x_display)
        xlib.XFlush(window._x_display)


def get_nominal_refresh_hz(window: Any) -> float:
    """Return the refresh rate that the system reports, or 0 on X11, where pyglet has only the pixel clock."""
    return 0 if sys.platform == "linux" else float(window.screen.get_mode().rate)
