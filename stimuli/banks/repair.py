"""Repair of a bank's missing images from its manifest.

This preserves a bank even if a later release would plan a different one from the same settings.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.errors import UserError
from ...core.files import write_atomically
from ...core.procedure import Design
from ...core.progress import track_progress
from ...core.task import Task
from .bank import Bank
from .plan import map_parallel
from .writer import encode_png, hash_bank, hash_pixels, write_manifest, write_previews


def restore_bank(study: Path, task: Task, design: Design, seed: int, name: str) -> Bank | None:
    """Return the bank `name` with its images repaired, or None if it is absent, outdated or beyond repair."""
    try:
        bank = Bank.open_current(study, task, design, seed, name)
    except UserError:
        return None
    if missing := set(bank.find_altered_images()):
        if not (pngs := _redraw_images(bank, design, missing)):
            return None
        entries = dict(bank.manifest.pictures)
        for image_name, png in pngs.items():
            write_atomically(bank.get_image_path(image_name), png)
            entries[image_name] = entries[image_name] | {"sha256": hashlib.sha256(png).hexdigest()}
        bank = replace(bank, manifest=replace(bank.manifest, pictures=entries))
        write_manifest(bank.directory, bank.manifest)
    write_previews(bank)
    return bank


def _redraw_images(bank: Bank, design: Design, missing: set[str]) -> dict[str, bytes]:
    """Return the images in `missing` as PNG by name, or an empty dict if they do not reproduce the bank's hash."""
    redraw = bank.family.redraw
    labels = bank.manifest.pictures
    pngs = {}
    if not redraw or any(Path(name).parent != Path("pictures") for name in missing):
        return {}

    def hash_image(name: str) -> str:
        if name not in missing:
            return hash_pixels(np.asarray(bank.load_image(name)))
        pngs[name] = encode_png(pixels := np.ascontiguousarray(redraw(design, labels[name])))
        return hash_pixels(pixels)

    hashes = track_progress(map_parallel(hash_image, labels), f"Restoring {bank.name} images", len(labels))
    trial_list = (bank.study_directory / "trials" / f"{bank.name}.csv").read_bytes()
    return pngs if hash_bank(trial_list, bank.manifest, dict(zip(labels, hashes, strict=True))) == bank.hash else {}
