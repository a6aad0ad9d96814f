"""Text layout for pyglet, which breaks lines only at spaces and draws every script from left to right."""

import math
import unicodedata
from itertools import pairwise

from bidi import get_base_level, get_display
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

MAX_LINE_CELLS = 70  # A Chinese or Japanese character takes two cells.
CELL_WIDTH = 0.62  # In letter heights.
LINE_PITCH = 1.3  # In letter heights.
VIRAMA = 9  # The Unicode combining class of the sign that joins two consonants.
# The vowel signs of South and South-East Asian scripts that are typed after their consonant, and drawn before it.
LEADING_VOWELS = (
    "\u093f\u09bf\u09c7\u09c8\u09cb\u09cc\u0a3f\u0abf\u0b47\u0b48\u0b4b\u0b4c\u0bc6\u0bc7\u0bc8\u0bca\u0bcb\u0bcc"
    "\u0d46\u0d47\u0d48\u0d4a\u0d4b\u0d4c\u0dd9\u0dda\u0ddb\u0ddc\u0ddd\u0dde\u1031\u17be\u17c1\u17c2\u17c3\u17c4\u17c5"
)


def find_unshapeable_word(text: str) -> str:
    """Return the first word of `text` whose letters must be joined or reordered, which pyglet cannot do, or ""."""
    for word in text.split():
        if any(character in LEADING_VOWELS or unicodedata.combining(character) == VIRAMA for character in word):
            return word
    return ""


def wrap_text(text: str) -> list[str]:
    """Return the lines of `text`, wrapped at `MAX_LINE_CELLS`, with their characters in display order."""
    if not text.isascii():
        import arabic_reshaper

        text = arabic_reshaper.reshape(text)
    console = Console()
    lines = []
    for paragraph in text.strip().splitlines():
        direction = "R" if paragraph and get_base_level(paragraph) else "L"
        wrapped_lines = Text(paragraph).wrap(console, MAX_LINE_CELLS)
        lines += [get_display(line.plain.strip(), base_dir=direction) for line in wrapped_lines]
    return lines


def paginate(lines: list[str], height: float) -> list[list[str]]:
    """Split `lines` into pages of about equal length, each of which fits in `height` letter heights."""
    max_line_count = max(1, int((height - 1) / LINE_PITCH))
    page_count = math.ceil(len(lines) / max_line_count) or 1
    boundaries = [len(lines) * index // page_count for index in range(page_count + 1)]
    return [lines[start:end] for start, end in pairwise(boundaries)]


def measure_extent(lines: list[str]) -> tuple[float, float]:
    """Return upper bounds on the width and the height of `lines`, in letter heights."""
    max_cell_count = max(map(cell_len, lines), default=0)
    return CELL_WIDTH * max_cell_count + 1, LINE_PITCH * len(lines) + 1
