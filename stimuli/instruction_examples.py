"""Example images for the instructions, made from a bank's practice trials. Each is yielded with its caption's name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageChops, ImageDraw, ImageOps

from ..core.angles import wrap_degrees
from .banks.bank import Bank

Examples = Iterator[tuple[str, Image.Image]]
PAGE_WIDTH = 1500  # All lengths are in pixels.
TRIAL_HEIGHT = 400
STEP_HEIGHT = 300
ARROW_WIDTH = 80
STEP_COUNT = 4
PREFERRED_ANGLE = 80
ARROW_COLOUR = (128, 128, 128)


def render_pair_examples(bank: Bank) -> Examples:
    """Yield a same and a mirror pair for each axis, with the right object rotated stepwise into alignment."""
    practice = bank.trials[bank.trials["practice"]]
    for axis, trials in practice.groupby(practice.get("axis", pd.Series("", practice.index)), sort=False):
        for pair in ("same", "mirror"):
            if not (trial := _select_example_trial(trials[trials["pair"] == pair])):
                continue
            trial_images = [bank.load_image(trial[name]) for name in bank.image_columns]
            steps = (
                _draw_alignment(bank, trial["right"], trial["left"], str(axis), pair == "mirror")
                if len(trial_images) > 1
                else []
            )
            yield (f"{pair}-{axis}" if steps else pair), _draw_page(bank, trial_images, steps)


def render_parity_examples(bank: Bank) -> Examples:
    """Yield an example of each response, rotated stepwise to upright."""
    practice = bank.trials[bank.trials["practice"]]
    for name, answer in zip(("first", "second"), bank.task.columns["parity"].levels, strict=True):
        if trial := _select_example_trial(practice[practice["answer"] == answer]):
            axis = trial.get("axis", "plane")
            steps = _draw_rotation(bank, trial["image"], axis, trial["signed_angle"] * (1 if axis == "plane" else -1))
            has_known_pose = not bank.manifest.has_custom_images or "ori" in bank.manifest.pictures[trial["image"]]
            yield name, _draw_page(bank, [bank.load_image(trial["image"])], steps if has_known_pose else [])


def render_stability_examples(bank: Bank) -> Examples:
    """Yield the stable and the unstable towers with the largest margins."""
    practice = bank.trials[bank.trials["practice"]]
    for answer, trials in practice.groupby("answer"):
        by_margin = trials.sort_values("margin", key=abs, ascending=False) if "margin" in trials else trials
        yield str(answer), _draw_page(bank, [bank.load_image(name) for name in by_margin["image"].head(3)], [])


def render_matching_examples(bank: Bank) -> Examples:
    """Yield an example for each side: the sample, above the two choices."""
    practice = bank.trials[bank.trials["practice"]]
    for side, trials in practice.groupby("answer"):
        trial = trials.sort_values("picture_distance").iloc[-1]
        sample = [bank.load_image(trial["sample"])]
        choices = [bank.load_image(trial[name]) for name in ("left", "right")]
        yield (
            str(side),
            _stack_rows(bank, [_draw_row(bank, sample, TRIAL_HEIGHT, 0), _draw_row(bank, choices, TRIAL_HEIGHT, 0)]),
        )


def _select_example_trial(trials: pd.DataFrame) -> dict[Any, Any]:
    """Return the rotated one of `trials` that is nearest to `PREFERRED_ANGLE`, or an empty dict if none is rotated."""
    rotated = trials[trials["angle"] > 0]
    if rotated.empty:
        return {}
    distances = (rotated["angle"] - PREFERRED_ANGLE).abs()
    return dict(rotated.loc[distances.idxmin()].dropna().to_dict())


def _draw_alignment(bank: Bank, image_name: str, target_name: str, axis: str, mirrored: bool) -> list[Image.Image]:
    """Return the steps from `image_name` to `target_name` or its mirror image, or none if a pose is unknown."""
    start, end = (_get_pose_angle(bank.manifest.pictures[name], axis) for name in (image_name, target_name))
    if start is None or end is None:
        return []
    return _draw_rotation(bank, image_name, axis, wrap_degrees((-end if mirrored else end) - start))


def _get_pose_angle(labels: Mapping[str, Any], axis: str) -> float | None:
    if axis == "plane":
        return -labels["ori"] if "ori" in labels else labels.get("roll")
    return labels.get("azimuth") if axis == "depth" else None


def _draw_rotation(bank: Bank, image_name: str, axis: str, degrees: float) -> list[Image.Image]:
    draw: Callable[[float], Image.Image]
    if axis == "plane":
        draw = _make_rotator(bank.load_image(image_name))
    elif bank.family.rotate and not bank.manifest.has_custom_images:
        draw = bank.family.rotate(bank, image_name)
    else:
        return []
    return [draw(float(step)) for step in np.linspace(0, degrees, STEP_COUNT)]


def _make_rotator(image: Image.Image) -> Callable[[float], Image.Image]:
    """Return a function that rotates `image` anticlockwise about its object, which may be off centre."""
    background = image.getpixel((0, 0))
    foreground = ImageChops.difference(image, Image.new(image.mode, image.size, background))
    left, top, right, bottom = foreground.getbbox() or (0, 0, *image.size)
    side = max(*image.size, round(np.hypot(right - left, bottom - top)))
    square = Image.new(image.mode, (side, side), background)
    square.paste(image, ((side - left - right) // 2, (side - top - bottom) // 2))
    return lambda degrees: square.rotate(degrees, Image.Resampling.BICUBIC, fillcolor=background)


def _draw_page(bank: Bank, trial_images: Sequence[Image.Image], steps: Sequence[Image.Image]) -> Image.Image:
    rows = [_draw_row(bank, trial_images, TRIAL_HEIGHT, 0)]
    if steps:
        rows.append(_draw_row(bank, steps, STEP_HEIGHT, ARROW_WIDTH))
    return _stack_rows(bank, rows)


def _draw_row(bank: Bank, images: Sequence[Image.Image], height: int, gap: int) -> Image.Image:
    """Return `images` side by side at `height`, with an arrow in each `gap`."""
    resized = [
        ImageOps.contain(image, (PAGE_WIDTH // len(images), height), Image.Resampling.LANCZOS) for image in images
    ]
    row = Image.new("RGB", (PAGE_WIDTH, height), bank.background)
    x, y = (PAGE_WIDTH - sum(image.width + gap for image in resized) + gap) // 2, height // 2
    for image in resized:
        row.paste(image, (x, y - image.height // 2))
        x += image.width + gap
        if gap and image is not resized[-1]:
            tip = x - gap // 8
            ImageDraw.Draw(row).line([(x - gap + gap // 8, y), (tip - 10, y)], ARROW_COLOUR, 5)
            ImageDraw.Draw(row).polygon([(tip, y), (tip - 22, y - 13), (tip - 22, y + 13)], ARROW_COLOUR)
    return row


def _stack_rows(bank: Bank, rows: Sequence[Image.Image]) -> Image.Image:
    page = Image.new("RGB", (PAGE_WIDTH, sum(row.height for row in rows)), bank.background)
    y = 0
    for row in rows:
        page.paste(row, (0, y))
        y += row.height
    return page
