"""The geometry of the on-screen buttons. Lengths are in screen heights, from the centre of the screen."""

from collections.abc import Sequence

HEIGHT = 0.11
CENTRE_Y = -0.425
TOP = CENTRE_Y + HEIGHT / 2
MAX_WIDTH = 0.4
GAP_RATIO = 0.2  # The gap between two buttons, as a proportion of their width.
HIT_MARGIN = 0.015  # A press this far outside a button still counts, because touches are imprecise.


def compute_button_layout(button_count: int, screen_width: float) -> tuple[list[float], float]:
    """Return the x coordinate of each button's centre, from left to right, and the width of a button."""
    width = min(MAX_WIDTH, screen_width / max(button_count, 1) / (1 + GAP_RATIO))
    middle_index = (button_count - 1) / 2
    return [(index - middle_index) * width * (1 + GAP_RATIO) for index in range(button_count)], width


def find_button(names: Sequence[str], screen_width: float, x: float, y: float) -> str | None:
    """Return the name of the button at (`x`, `y`), or None."""
    if y >= TOP + HIT_MARGIN:
        return None
    centres, width = compute_button_layout(len(names), screen_width)
    margin = min(HIT_MARGIN, width * GAP_RATIO / 2)
    for name, centre in zip(names, centres, strict=True):
        if abs(x - centre) < width / 2 + margin:
            return name
    return None
