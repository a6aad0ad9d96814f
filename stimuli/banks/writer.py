"""Writing a bank's images, contact sheet, examples and manifest."""

import hashlib
import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from ...core.errors import UserError
from ...core.files import hash_record, write_atomically
from ...core.procedure import Design
from ...core.progress import track_progress
from ...core.task import Task
from ..image_io import compute_contrast, convert_to_8_bits, remove_alpha
from .bank import EXAMPLES, Bank, read_trial_list
from .contact_sheet import draw_contact_sheet
from .manifest import FILE_NAME, Manifest
from .plan import BankPlan, ImageFactory, Pixels, map_parallel

CONTACT_SHEET = "contact-sheet.png"


def encode_png(pixels: Pixels) -> bytes:
    """Return `pixels` as PNG without filters, which Pillow cannot disable.

    On uniform colours, filters triple the time to write and to read.
    """
    return bytes(imagecodecs.png_encode(pixels, level=1, filter=imagecodecs.PNG.FILTER.NONE))


def write_bank(plan: BankPlan, task: Task, directory: Path, design: Design, seed: int) -> Manifest:
    """Write all files of `plan` except the trial list into the new `directory`, and return the manifest."""
    (directory / "pictures").mkdir(parents=True)
    image_entries, pixel_hashes = _write_images(plan, task, directory)
    trial_list = plan.encode_trial_list()
    red, green, blue = plan.background
    manifest = Manifest(
        task=task.name,
        hash=hash_bank(plan.encode_trial_list(without=plan.extras), plan, pixel_hashes),
        seed=seed,
        design=design.model_dump(mode="json"),
        background=(red, green, blue),
        trials_sha256=hashlib.sha256(trial_list).hexdigest(),
        notes=plan.notes,
        pictures=image_entries,
        turntables=plan.turntables,
        sources=plan.sources,
        extras=plan.extras,
    )
    write_previews(Bank(task, directory, manifest, read_trial_list(trial_list, task, plan.extras)))
    write_manifest(directory, manifest)
    return manifest


def write_manifest(directory: Path, manifest: Manifest) -> None:
    fields = {"format": Manifest.FORMAT, **vars(manifest)}
    text = json.dumps(fields, indent=1, default=lambda value: value.tolist())  # Custom labels may be numpy values.
    write_atomically(directory / FILE_NAME, text.encode())


def write_previews(bank: Bank) -> None:
    """Write the contact sheet and the examples of `bank` if they are missing. The bank's hash excludes them."""
    if not (bank.directory / CONTACT_SHEET).exists():
        write_atomically(bank.directory / CONTACT_SHEET, encode_png(np.asarray(draw_contact_sheet(bank))))
    if bank.task.examples and not (bank.directory / EXAMPLES).exists():
        for number, (name, image) in enumerate(bank.task.examples(bank), 1):
            write_atomically(bank.directory / EXAMPLES / f"{number}-{name}.png", encode_png(np.asarray(image)))


def hash_pixels(pixels: Pixels) -> str:
    return f"{pixels.shape}{hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()}"


def hash_bank(trial_list: bytes, bank_description: BankPlan | Manifest, pixel_hashes: Mapping[str, str]) -> str:
    """Return a hash of `trial_list` and `pixel_hashes`. File bytes are not used, as they depend on the encoder."""
    content = hashlib.sha256(
        trial_list + hash_record([bank_description.background, bank_description.turntables]).encode()
    )
    for name, pixel_hash in pixel_hashes.items():
        content.update(f"{name}{pixel_hash}".encode())
    return content.hexdigest()


def _write_images(plan: BankPlan, task: Task, directory: Path) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """Write the images of `plan` under `directory`. Return their manifest entries and pixel hashes, by name."""
    entries = {}
    pixel_hashes = {}
    blank_count = 0
    results = map_parallel(partial(_render_image, background=plan.background), plan.makers.values())
    results_with_progress = track_progress(results, f"Writing {task.name} images", len(plan.makers))
    for name, (png, pixel_hash, is_blank) in zip(plan.makers, results_with_progress, strict=True):
        (directory / name).write_bytes(png)
        entries[name] = {"sha256": hashlib.sha256(png).hexdigest(), **plan.labels[name]}
        pixel_hashes[name] = pixel_hash
        blank_count += is_blank
    # A custom task may use uniform images as colour patches or for target-absent trials, but they cannot all be equal.
    if blank_count == len(entries) and len(set(pixel_hashes.values())) == 1:
        raise UserError(f"Every image of the task {task.name} is blank. Check the functions given to add_picture.")
    return entries, pixel_hashes


def _render_image(maker: ImageFactory, background: tuple[int, ...]) -> tuple[bytes, str, bool]:
    """Return the image of `maker` as PNG, the hash of its pixels, and whether it is blank."""
    image = maker()
    pixels = np.ascontiguousarray(_convert_to_rgb(image, background) if isinstance(image, Image.Image) else image)
    if pixels.dtype != np.uint8:
        raise UserError(f"An image must be a Pillow image or an array of uint8, not of {pixels.dtype}.")
    is_blank = np.array_equal(pixels[1:], pixels[:-1]) and bool((pixels[0] == pixels[0, 0]).all())
    return encode_png(pixels), hash_pixels(pixels), is_blank


def _convert_to_rgb(image: Image.Image, background: tuple[int, ...]) -> Image.Image:
    """Return a custom task's `image` in RGB, composited over `background` if only its alpha channel has content."""
    image = convert_to_8_bits(image, "An image given to add_picture")
    colours = image.convert("RGB")
    return colours if compute_contrast(colours) else remove_alpha(image, background).convert("RGB")
