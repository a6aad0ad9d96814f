"""A user's 2D images as shapes to rotate and mirror."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from ...core.errors import UserError
from ..custom.sources import SUFFIXES
from ..image_io import load_opaque_image
from ..rotated.design import RotatedDesign
from ..rotated.shapes import BACKGROUNDS, Shapes, read_directory
from .shape import NOISE, OVERSAMPLING, Shape2D, centre_shape, make_symmetry_error, measure_foreground
from .similarity import Outline

MIN_UNIFORM_BORDER = 0.75  # The fraction of the border that must have one colour for the background to be uniform.


def make_image_shapes(design: RotatedDesign, study: Path, _: np.random.Generator) -> Shapes:
    """Return a shape for each image in `design.folder`. Raise `UserError` if one is blank or achiral."""
    background_counts: Counter[tuple[int, ...]] = Counter()
    masked_names = []

    def read_shape(path: Path) -> Shape2D:
        image = load_opaque_image(path).convert("RGB")
        image.thumbnail((2 * OVERSAMPLING * design.size,) * 2)
        if not (background := _find_background(image)):
            background = (BACKGROUNDS[design.ground],) * 3
            image = _apply_circular_mask(image, background)
            masked_names.append(path.name)
        background_counts[background] += 1
        image = ImageOps.expand(_remove_background_noise(image, background), 2, background)
        if not measure_foreground(image)[2]:
            raise UserError(f"{path.name} is blank. Fix it, or remove it.")
        upright = centre_shape(image, design.size)
        if not (outline := Outline.from_image(np.asarray(upright))).is_chiral:
            raise make_symmetry_error(path.name)
        return Shape2D(path.stem, upright, outline.symmetries)

    shapes = read_directory(study, design.folder, SUFFIXES, read_shape)
    note = f"{len(masked_names)} images have no uniform background, so they are shown in a circle to hide their frame."
    return replace(shapes, background=background_counts.most_common(1)[0][0], notes=[note] if masked_names else [])


def _find_background(image: Image.Image) -> tuple[int, ...]:
    """Return the colour of the border of `image`, or an empty tuple if it is not uniform."""
    pixels = np.asarray(image, np.int16)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    background = np.median(border, axis=0).astype(int)
    is_background = np.abs(border - background).max(axis=1) <= NOISE
    return tuple(background.tolist()) if is_background.mean() >= MIN_UNIFORM_BORDER else ()


def _remove_background_noise(image: Image.Image, background: tuple[int, ...]) -> Image.Image:
    """Return `image` with near-`background` pixels set to `background`. JPEG noise would reveal the rotated frame."""
    pixels = np.array(image)
    pixels[np.abs(pixels.astype(np.int16) - background).max(axis=2) <= NOISE // 2] = background
    return Image.fromarray(pixels)


def _apply_circular_mask(image: Image.Image, background: tuple[int, ...]) -> Image.Image:
    side = min(image.size)
    mask = Image.new("L", (OVERSAMPLING * side,) * 2)
    ImageDraw.Draw(mask).ellipse((0, 0, mask.width - 1, mask.height - 1), 255)
    return Image.composite(
        ImageOps.fit(image, (side, side)), Image.new("RGB", (side, side), background), mask.reduce(OVERSAMPLING)
    )
