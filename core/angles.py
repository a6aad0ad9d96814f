"""Angles, in degrees. Each function takes a scalar or a column."""

import math
from collections.abc import Iterable
from typing import Any

MAX_LEVEL_INDEX = 20


def wrap_degrees(angle: Any) -> Any:
    """Return `angle` wrapped to [-180, 180). Its absolute value is an angular disparity."""
    return round((angle + 180) % 360 - 180, 6)


def to_signed_degrees(angle: Any) -> Any:
    """Return `angle` wrapped to (-180, 180]."""
    return 0 - wrap_degrees(-angle)


def is_in_radians(angles: Iterable[float]) -> bool:
    """Return True if `angles` do not exceed 2π and are not all integers."""
    magnitudes = [abs(angle) for angle in angles]
    return 0 < max(magnitudes, default=0) < 2 * math.pi + 0.01 and any(magnitude % 1 for magnitude in magnitudes)


def is_level_index(angles: Iterable[float]) -> bool:
    """Return True if `angles` look like level indices, such as 1 to 8. No study uses steps of one degree."""
    levels = sorted({abs(angle) for angle in angles})
    if not levels or levels[-1] == 0 or any(level % 1 for level in levels):
        return False
    is_contiguous = len(levels) > 2 and levels[-1] - levels[0] < 1.5 * len(levels)
    return levels[-1] < 2 * math.pi or (is_contiguous and levels[-1] <= MAX_LEVEL_INDEX)
