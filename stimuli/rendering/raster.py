"""The renderer's compiled core: convex polygons painted back to front, with 4 × 4 samples a pixel."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bytes = NDArray[np.uint8]


SAMPLES = 4  # Per side of a pixel. The four samples of a row are compared as one 32-bit word.


def compile_cached[Function: Callable[..., object]](function: Function) -> Function:
    """Return `function` compiled by numba, cached beside the source or else in the user's cache directory.

    Compiled code copies arrays element by element, because numba takes seconds to compile one assignment to a slice.
    """
    try:
        return cast(Function, njit(cache=True, nogil=True)(function))
    except RuntimeError:  # numba raises this if neither cache directory is writable.
        return cast(Function, njit(nogil=True)(function))


@compile_cached
def fill_polygon(canvas: Bytes, polygon: Floats, colour_index: np.int64, spans: Floats) -> None:
    """Set the samples of `canvas` inside the convex `polygon`, (corners, 2), to `colour_index`.

    `spans`, (rows, 2), is a scratch buffer.
    """
    height, width = canvas.shape
    top = max(math.ceil(polygon[:, 1].min() - 0.5), 0)
    bottom = min(math.ceil(polygon[:, 1].max() - 0.5), height)
    for corner in range(len(polygon)):
        x0, y0 = polygon[corner - 1, 0], polygon[corner - 1, 1]
        x1, y1 = polygon[corner, 0], polygon[corner, 1]
        side = 0
        if y0 > y1:
            x0, y0, x1, y1, side = x1, y1, x0, y0, 1
        if y0 < y1:
            slope = (x1 - x0) / (y1 - y0)
            for row in range(max(math.ceil(y0 - 0.5), top), min(math.ceil(y1 - 0.5), bottom)):
                spans[row, side] = x0 + (row + 0.5 - y0) * slope
    for row in range(top, bottom):
        start = int(min(max(min(spans[row, 0], spans[row, 1]) + 0.5, 0.0), width))
        stop = int(min(max(max(spans[row, 0], spans[row, 1]) + 0.5, 0.0), width))
        for column in range(np.uint64(start), np.uint64(stop)):  # Unsigned, so that it compiles to memset.
            canvas[row, column] = colour_index


@compile_cached
def draw_outline(canvas: Bytes, polygon: Floats, width: float, colour_index: np.int64, spans: Floats) -> None:
    """Draw the edges of `polygon` as lines of `width` with pointed caps, which join cleanly at any angle."""
    line = np.empty((6, 2))
    for corner in range(len(polygon)):
        x0, y0 = polygon[corner - 1, 0], polygon[corner - 1, 1]
        x1, y1 = polygon[corner, 0], polygon[corner, 1]
        scale = width / 2 / max(math.hypot(x1 - x0, y1 - y0), 1e-9)
        dx, dy = (x1 - x0) * scale, (y1 - y0) * scale
        line[:, 0] = x0 - dx, x0 - dy, x1 - dy, x1 + dx, x1 + dy, x0 + dy
        line[:, 1] = y0 - dy, y0 + dx, y1 + dx, y1 + dy, y1 - dx, y0 - dx
        fill_polygon(canvas, line, colour_index, spans)


@compile_cached
def resolve_samples(canvas: Bytes, palette: Bytes, image: Bytes, top: int, left: int) -> None:
    """Average each pixel's samples in `canvas` into `image`, which already holds the background (index 0)."""
    words = canvas.view(np.uint32)
    for row in range(canvas.shape[0] // SAMPLES):
        first_row = row * SAMPLES
        a, b, c, d = words[first_row], words[first_row + 1], words[first_row + 2], words[first_row + 3]
        pixels = image[top + row, left:]
        for column in range(len(a)):
            word = a[column]
            colour_index = word & 255
            if word == colour_index * 0x01010101 and word == b[column] and word == c[column] and word == d[column]:
                if colour_index:
                    for channel in range(palette.shape[1]):
                        pixels[column, channel] = palette[colour_index, channel]
                continue
            for channel in range(palette.shape[1]):
                total = SAMPLES * SAMPLES // 2
                for samples in (word, b[column], c[column], d[column]):
                    for shift in range(0, 32, 8):
                        total += palette[(samples >> shift) & 255, channel]
                pixels[column, channel] = total // (SAMPLES * SAMPLES)
