"""Images of towers: the default scene, and the test changes of Aulet, Konuk and Cantlon."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image

from ..rendering.blocks import Blocks
from ..rendering.render import Camera, ImageArray, Style, render
from . import geometry
from .design import Change

TestChange = Change | Literal["size"]
TEST_CHANGES: tuple[TestChange, ...] = ("none", "colour", "size", "viewpoint", "scramble", "line")

# By level, from the bottom: Okabe and Ito's colours, which stay apart for colour-blind viewers.
COLOURS = ((213, 94, 0), (0, 114, 178), (240, 228, 66), (0, 158, 115), (204, 121, 167), (86, 180, 233))
SOLID = Style(
    background=(235, 235, 235),
    faces=COLOURS,
    lines=(40, 40, 40),
    line_width=0.018,
    ambient=0.7,
    light=(-0.2, 0.85, 0.5),
    floor=(200, 200, 200),
    floor_shadow=(168, 168, 168),
    shadows=True,
)
LINES = Style(background=(255, 255, 255), faces=((255, 255, 255),), lines=(0, 0, 0), line_width=0.04)
DISTANCE = 16.0
TILES = 10  # Per side of a scrambled image.


def make_camera(blocks: int, change: Change = "none") -> Camera:
    """Return a camera that frames every generated tower of up to `blocks` blocks."""
    azimuth, elevation = (50.0, 25.0) if change == "viewpoint" else (15.0, 8.0)
    field_of_view = 2 * math.degrees(math.atan((0.6 * blocks + 0.55) / DISTANCE))
    return Camera(azimuth, elevation, 0.0, DISTANCE, field_of_view, (0.0, blocks / 2 - 0.15, 0.0))


def get_style(change: Change) -> Style:
    return LINES if change == "line" else SOLID


def scramble(image: ImageArray, order: np.ndarray) -> ImageArray:
    """Return `image` with its 10 × 10 tiles in `order`. Up to 9 border rows and columns are unchanged."""
    tile_side = len(image) // TILES
    border = len(image) % TILES // 2
    inner = (slice(border, border + tile_side * TILES),) * 2
    tiles = (
        image[inner]
        .reshape(TILES, tile_side, TILES, tile_side, -1)
        .swapaxes(1, 2)
        .reshape(TILES**2, tile_side, tile_side, -1)
    )
    scrambled = image.copy()
    scrambled[inner] = (
        tiles[order].reshape(TILES, TILES, tile_side, tile_side, -1).swapaxes(1, 2).reshape(image[inner].shape)
    )
    return scrambled


@dataclass(frozen=True)
class TowerRenderer:
    """The rendering parameters, which the images of one trial share."""

    size: int
    max_block_count: int  # The number of blocks that the camera frames.
    change: Change = "none"
    inverted: bool = False
    tile_seed: int = 0

    def render(self, centres: geometry.Floats) -> ImageArray:
        """Return an RGB image, (size, size, 3), of the tower with block `centres`."""
        style = replace(get_style(self.change), floor_radius=0.38 * self.max_block_count + 0.4)
        image = render(Blocks(centres), make_camera(self.max_block_count, self.change), style, self.size)
        if self.change == "colour":
            image = np.array(Image.fromarray(image).convert("L").convert("RGB"))
        if self.change == "scramble":
            image = scramble(image, np.random.default_rng(self.tile_seed).permutation(TILES**2))
        return np.array(Image.fromarray(image).rotate(180)) if self.inverted else image


@dataclass(frozen=True)
class LabelledTower:
    image: ImageArray  # (size, size, 3)
    centres: geometry.Floats
    stable: bool
    margin: float
    width: float


def generate_labelled_towers(
    count: int, size: int, change: TestChange, rng: np.random.Generator, blocks: int = 5
) -> Iterator[LabelledTower]:
    """Yield `count` upright towers of `blocks` blocks, alternately stable and unstable, under `change`.

    The change "size" gives the other block counts from 3 to 6 equally often, with the same camera.
    """
    heights = [height for height in range(3, 7) if height != blocks] if change == "size" else [blocks]
    for first_index in range(0, count, 2):
        labels = np.array([True, False])[: count - first_index]
        for centres in geometry.draw_towers(labels, heights[first_index // 2 % len(heights)], rng):
            renderer = TowerRenderer(
                size, 6, "none" if change == "size" else change, tile_seed=int(rng.integers(2**32))
            )
            margin = float(geometry.compute_margin(centres))
            yield LabelledTower(
                renderer.render(centres), centres, margin > 0, margin, float(geometry.compute_width(centres))
            )
