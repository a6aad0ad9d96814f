"""Measures the rotation model's throughput, and that of scoring a timm network against a plain timm loop.

python benchmarks/models.py
"""

import statistics
import tempfile
import time
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from cubeturn.model.registry import load_observer
from cubeturn.model.scoring.bank_scoring import score_bank
from cubeturn.stimuli.banks.build import build_bank
from cubeturn.stimuli.rotated.design import RotationDesign
from cubeturn.stimuli.towers.design import TowerDesign
from cubeturn.tasks.registry import BUNDLED_TASKS

NETWORK = "resnet18.tv_in1k"
ROTATION_TRIAL_COUNT = 960
REPEAT_COUNT = 3


def measure_seconds(operation):
    start = time.perf_counter()
    operation()
    return time.perf_counter() - start


@torch.no_grad()
def run_plain_loop(network, paths):
    """Extract the features of `paths` as timm's guide to feature extraction does."""
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    for batch in batched(paths, 32, strict=False):
        network(torch.stack([transform(Image.open(path).convert("RGB")) for path in batch]))


def time_rotation(directory, seed, image_size):
    observer = load_observer("rotation")
    bank = build_bank(
        directory, BUNDLED_TASKS["rotation"], RotationDesign(size=image_size, pool=ROTATION_TRIAL_COUNT), seed
    )
    score = partial(score_bank, observer, bank, cache_path=None)
    median_seconds = statistics.median(measure_seconds(score) for _ in range(REPEAT_COUNT))
    print(f"rotation, from {image_size} px PNGs: {ROTATION_TRIAL_COUNT / median_seconds:.0f} trials/s")


def time_timm(directory, seed):
    bank = build_bank(directory, BUNDLED_TASKS["towers"], TowerDesign(pool=120, practice_pool=0), seed)
    paths = [bank.get_image_path(name) for name in bank.manifest.pictures]
    observer = load_observer(f"timm/{NETWORK}")
    network = timm.create_model(NETWORK, pretrained=True, num_classes=0).eval()
    timings = []
    for index in range(REPEAT_COUNT):
        score = partial(score_bank, observer, bank, cache_path=directory / f"{index}.sqlite")
        uncached_seconds = measure_seconds(score)
        cached_seconds = measure_seconds(score)
        plain_seconds = measure_seconds(partial(run_plain_loop, network, paths))
        timings.append([plain_seconds, uncached_seconds, cached_seconds])
    plain_rate, uncached_rate, cached_rate = len(paths) / np.median(timings, axis=0)
    print(
        f"{NETWORK}, images/s: plain loop {plain_rate:.0f}, "
        f"cubeturn {uncached_rate:.0f} ({uncached_rate / plain_rate:.2f}×), cached {cached_rate:.0f}"
    )


def main():
    seed = int(np.random.default_rng().integers(2**31))
    with tempfile.TemporaryDirectory() as directory:
        for image_size in (128, 512):
            time_rotation(Path(directory), seed, image_size)
        time_timm(Path(directory), seed)


if __name__ == "__main__":
    main()
