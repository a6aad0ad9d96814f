"""Converts an image of an object on a plain background to the model's input: cropped, centred and scaled."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

INPUT_SIZE = 64  # pixels
MARGIN = 1.06  # The crop's side, relative to the object's longer side.
# A frame is detected by sampling a ring just inside it, which must be mostly background.
RING_RADIUS = 0.9  # Relative to the frame's.
RING_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)
MIN_RING_BACKGROUND_FRACTION = 0.85
BACKGROUND_TOLERANCE = 12  # grey levels

type Mask = NDArray[np.bool_]
type Box = tuple[int, int, int, int]  # left, top, right, bottom


class ObjectNotFoundError(ValueError):
    """The image is blank, or its objects cannot be separated. The message is stored in the column `declined`."""


@dataclass(frozen=True)
class Segmentation:
    """A greyscale `image`, its `background` level, its `foreground` mask and the `box` of its largest object."""

    image: Image.Image
    background: int
    foreground: Mask
    box: Box


def _find_foreground(grey: Image.Image) -> tuple[int, Mask]:
    """Return the background's grey level, and the pixels that differ from it by more than JPEG noise."""
    pixels = np.asarray(grey)
    border = np.concatenate((pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]))
    background = int(np.bincount(border).argmax())
    threshold = max(background - int(pixels.min()), int(pixels.max()) - background) // 12
    return background, (pixels > min(background + threshold, 255)) | (pixels < max(background - threshold, 0))


def _find_column_spans(foreground: Mask, span_count: int) -> list[tuple[int, int]]:
    """Return the `span_count` column ranges with the most foreground, from the left. This skips fixation marks."""
    column_sums = foreground.view(np.uint8).sum(axis=0, dtype=np.uint16)
    edges = np.flatnonzero(np.diff(np.concatenate(([False], column_sums > 0, [False]))))
    starts = edges[::2]
    stops = edges[1::2]
    areas = np.add.reduceat(column_sums, starts, dtype=np.int64)
    if (areas > areas.max(initial=0) / 10).sum() < span_count:
        expected = "an object" if span_count == 1 else "two objects side by side"
        raise ObjectNotFoundError(f"not {expected} on a plain ground")
    largest = np.argsort(-areas)[:span_count]
    return [(int(starts[index]), int(stops[index])) for index in sorted(largest)]


def _find_bounding_box(foreground: Mask) -> Box:
    [(left, right)] = _find_column_spans(foreground, 1)
    [(top, bottom)] = _find_column_spans(foreground[:, left:right].T, 1)
    return left, top, right, bottom


def _extract_frame_contents(grey: Image.Image, foreground: Mask, box: Box) -> Image.Image | None:
    """If the foreground in `box` is a frame, circle or disc, return its contents on the inner background."""
    left, top, right, bottom = box
    mask = foreground[top:bottom, left:right]
    height, width = mask.shape
    edge_midpoints = mask[:3, width // 2], mask[-3:, width // 2], mask[height // 2, :3], mask[height // 2, -3:]
    if not all(midpoint.any() for midpoint in edge_midpoints):
        return None
    pixels = np.asarray(grey)[top:bottom, left:right]
    rows = (1 + RING_RADIUS * np.sin(RING_ANGLES)) * height / 2
    columns = (1 + RING_RADIUS * np.cos(RING_ANGLES)) * width / 2
    ring = rows.astype(int), columns.astype(int)
    background = int(np.median(pixels[ring]))
    labels = ndimage.label(np.abs(pixels.astype(int) - background) <= BACKGROUND_TOLERANCE)[0]
    background_label = np.bincount(labels[ring]).argmax()
    if not background_label or np.mean(labels[ring] == background_label) < MIN_RING_BACKGROUND_FRACTION:
        return None
    contents = ndimage.binary_fill_holes(labels == background_label) & (labels != background_label)
    return Image.fromarray(np.where(contents, pixels, np.uint8(background))) if contents.mean() > 0.01 else None


def _compute_segmentation(image: Image.Image) -> Segmentation:
    """Segment `image`, after removing any frames around its contents."""
    grey = image.convert("L")
    background, foreground = _find_foreground(grey)
    box = _find_bounding_box(foreground)
    if contents := _extract_frame_contents(grey, foreground, box):
        return _compute_segmentation(contents)
    return Segmentation(grey, background, foreground, box)


def split_pair(image: Image.Image) -> tuple[Image.Image, Image.Image]:
    """Split an `image` of two objects at the gap between them, or by connected components if there is no gap."""
    _, foreground = _find_foreground(image.convert("L"))
    try:
        (_, gap_start), (gap_stop, _) = _find_column_spans(foreground, 2)
    except ObjectNotFoundError:
        return _split_components(_compute_segmentation(image))
    boundary = (gap_start + gap_stop) // 2
    return image.crop((0, 0, boundary, image.height)), image.crop((boundary, 0, *image.size))


def _split_components(segmentation: Segmentation) -> tuple[Image.Image, Image.Image]:
    """Return the two largest connected components, from the left, each alone on the background."""
    filled = ndimage.binary_fill_holes(ndimage.binary_dilation(segmentation.foreground))
    labels = ndimage.label(filled, np.ones((3, 3)))[0]
    areas = np.bincount(labels.ravel(), minlength=3)[1:]
    largest = np.argsort(-areas)[:2]
    if areas[largest[1]] < areas[largest[0]] / 10:
        raise ObjectNotFoundError("not two objects side by side on a plain ground")
    masks = sorted((labels == index + 1 for index in largest), key=lambda mask: mask.nonzero()[1].mean())
    pixels = np.asarray(segmentation.image)
    left, right = (Image.fromarray(np.where(mask, pixels, np.uint8(segmentation.background))) for mask in masks)
    return left, right


def crop_object(image: Image.Image, size: int, margin: float = MARGIN) -> tuple[Image.Image, int]:
    """Return the object of `image` centred in a greyscale square of `size` pixels, and the background level."""
    segmentation = _compute_segmentation(image)
    cropped = segmentation.image.crop(segmentation.box)
    width, height = cropped.size
    side = max(width, height) * margin
    canvas = Image.new("L", (int(side) + 2,) * 2, segmentation.background)
    x = (canvas.width - width) // 2
    y = (canvas.height - height) // 2
    canvas.paste(cropped, (x, y))
    box = np.clip(np.add.outer((-side / 2, side / 2), (x + width / 2, y + height / 2)), 0, canvas.width)
    return canvas.resize((size, size), Image.Resampling.HAMMING, tuple(box.flat)), segmentation.background


def preprocess_image(image: Image.Image) -> NDArray[np.float32]:
    """Return the object, (INPUT_SIZE, INPUT_SIZE), with a background of 0, a peak of ±1 and a positive sum."""
    square, background = crop_object(image, INPUT_SIZE)
    contrast = np.asarray(square, np.float32) - background
    return np.asarray(contrast / np.copysign(max(np.abs(contrast).max(), 1), contrast.sum()))
