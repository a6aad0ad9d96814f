"""The image loader for banks, instruction pages and models."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin

from ..core.errors import UserError

type Colour = tuple[int, ...]

MAX_PIXELS = 50_000_000
MAX_SIDE_PIXELS = 12_000  # Bounds the square canvas on which an elongated image is rotated or padded.
WHITE = (255, 255, 255)
BLACK = (0, 0, 0)
MIN_CONTRAST = 16  # Of 255. Content that differs less from its background counts as invisible.
# The values that can represent white in each greyscale mode of more than 8 bits. The files do not state which applies.
WHITE_LEVELS = {"F": (1, 255), "I": (255, 65535), "I;16": (65535,)}


class ImageReadError(UserError):
    """The file is not an image, is damaged, is too large, or has an unknown intensity range."""


def load_opaque_image(path: Path) -> Image.Image:
    """Return the image at `path` in mode L or RGB. Transparency becomes white, or black if white hides the content."""
    return remove_alpha(load_image(path), WHITE)


def load_image(path: Path) -> Image.Image:
    """Return the image at `path` in mode L, RGB or RGBA, with its EXIF orientation applied and no metadata."""
    try:
        with Image.open(path) as file:
            if file.width * file.height > MAX_PIXELS or max(file.size) > MAX_SIDE_PIXELS:
                raise Image.DecompressionBombError
            bit_depth = _get_bit_depth(file)
            ImageOps.exif_transpose(file, in_place=True)
            image = convert_to_8_bits(file, str(path), bit_depth)
    except Image.DecompressionBombError:
        raise ImageReadError(
            f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels, or of {MAX_SIDE_PIXELS:,} pixels a side. "
            "Reduce its size."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:  # Pillow's decoders raise all three for damaged files.
        raise ImageReadError(f"{path} cannot be read as an image ({error}). Save it again as PNG.") from None
    image.info.clear()  # A model must not find a file name or a comment in its input.
    return image


def convert_to_8_bits(image: Image.Image, name: str, bit_depth: int | None = None) -> Image.Image:
    """Return `image` in mode L, RGB or RGBA. `bit_depth` is declared by its file, and `name` is for errors."""
    if image.mode.startswith(("I", "F")):
        return _scale_greyscale(image, name, bit_depth)
    converted = image.convert("RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB")
    # Pillow keeps only the high byte of 16-bit colour, which leaves 10-bit and 12-bit data almost black.
    if bit_depth == 16 and 0 < np.asarray(converted.convert("RGB")).max() < MIN_CONTRAST:
        raise _make_range_error(name, "uses only the lowest 12 of its 16 bits")
    return converted


def remove_alpha(image: Image.Image, background: Colour) -> Image.Image:
    """Return `image` composited over `background`, or over white or black if `background` would hide its content."""
    if image.mode != "RGBA":
        return image
    return _composite(image, background if is_visible(image, background) else _get_opposite_colour(background))


def is_visible(image: Image.Image, background: Colour) -> bool:
    """Return False if `image` has transparent pixels, and content that shows only on a colour unlike `background`."""
    if image.mode != "RGBA" or image.getchannel("A").getextrema() == (255, 255):
        return True
    if compute_contrast(_composite(image, background)) >= MIN_CONTRAST:
        return True
    return compute_contrast(_composite(image, _get_opposite_colour(background))) < MIN_CONTRAST


def compute_contrast(image: Image.Image) -> int:
    """Return the largest range of values in any channel of the 8-bit `image`. It is 0 for a uniform image."""
    return int(np.ptp(np.reshape(image.getextrema(), (-1, 2)), axis=1).max())


def _get_opposite_colour(colour: Colour) -> Colour:
    return BLACK if np.mean(colour) > 127 else WHITE


def _composite(image: Image.Image, background: Colour) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image).convert("RGB")


def _get_bit_depth(file: Image.Image) -> int | None:
    """Return the bits per sample that a TIFF or 16-bit PNG `file` declares. Call this before `file` is decoded."""
    if isinstance(file, TiffImagePlugin.TiffImageFile):
        return int(max(file.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))))
    return 16 if any(";16" in str(tile.args) for tile in getattr(file, "tile", ()) if file.format == "PNG") else None


def _scale_greyscale(image: Image.Image, name: str, bit_depth: int | None) -> Image.Image:
    """Return the integer or floating-point `image` with 8 bits. Pillow's `convert` would clip its values instead.

    No image is stretched to its own range, because that would change the images' brightness relative to each other.
    """
    values = np.asarray(image)
    minimum = values.min()
    maximum = values.max()
    white_levels = (4095,) if bit_depth == 12 else WHITE_LEVELS[image.mode[:4]]
    white_level = next((level for level in white_levels if maximum <= level), None)
    if white_level is None or minimum < 0 or 0 < maximum < white_level * MIN_CONTRAST / 256:
        raise _make_range_error(name, f"has values from {minimum:g} to {maximum:g}")
    scaled = np.rint(values * 255) if white_level == 1 else values // ((white_level + 1) // 256)
    result = Image.fromarray(scaled.astype(np.uint8))
    if "transparency" in image.info:
        result = result.convert("RGBA")
        result.putalpha(Image.fromarray(values != image.info["transparency"]))
    return result


def _make_range_error(name: str, problem: str) -> ImageReadError:
    return ImageReadError(
        f"{name} {problem}, so its levels for black and white are unknown. Scale it to 8 bits, and save it as PNG."
    )
