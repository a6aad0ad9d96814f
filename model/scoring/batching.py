"""Passes images to a model in batches."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.Image import Resampling

from ...core.progress import track_progress
from ..protocol import Observer
from .abstention import concatenate_responses

MAX_THREAD_COUNT = 8  # Each thread holds a batch in memory.
IMAGE_BATCH_SIZE = 8  # A larger batch does not fit in a CPU's cache, and is slower.


def split_batches[Item](items: Sequence[Item], batch_size: int = IMAGE_BATCH_SIZE) -> list[Sequence[Item]]:
    return [items[start : start + batch_size] for start in range(0, len(items), batch_size)]


def map_batches[Item, Result](
    observer: Observer,
    process_batch: Callable[[Sequence[Item]], Result],
    items: Sequence[Item],
    batch_size: int = IMAGE_BATCH_SIZE,
) -> Iterator[Result]:
    """Yield the result of `process_batch` for each batch of `items`, in order.

    Unless `observer` is user-defined, each core processes its own batch. That is faster than intra-op parallelism
    for these small operations, whose threads also block one another under load.
    """
    batches = split_batches(items, batch_size)
    core_count = torch.get_num_threads()
    executor = ThreadPoolExecutor(
        min(core_count, MAX_THREAD_COUNT),
        initializer=torch.set_num_threads,
        initargs=(math.ceil(core_count / MAX_THREAD_COUNT),),
    )
    process_without_gradients = torch.no_grad()(process_batch)
    results: Iterable[Result]
    try:
        if observer.is_user_defined or len(batches) <= 1:
            results = map(process_without_gradients, batches)
        else:
            results = executor.map(process_without_gradients, batches)
        if len(batches) > 2:
            results = track_progress(results, f"Running {observer.name}", len(batches))
        yield from results
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(core_count)


def score_shuffled[Item](
    observer: Observer,
    score_batch: Callable[[Sequence[Item]], pd.DataFrame],
    items: Sequence[Item],
    batch_size: int = IMAGE_BATCH_SIZE,
) -> pd.DataFrame:
    """Return one row for each of `items`. The model receives them shuffled, as pools are sorted by condition."""
    order = np.random.default_rng(len(items)).permutation(len(items))
    shuffled = [items[index] for index in order]
    responses = concatenate_responses(map_batches(observer, score_batch, shuffled, batch_size))
    return responses.set_axis(order).sort_index().reset_index(drop=True)


def to_squares(
    images: Iterable[Image.Image], size: int, resampling: Resampling = Resampling.BILINEAR
) -> NDArray[np.uint8]:
    """Pad and resize RGB `images` to (batch, size, size, 3). ImageNet's centre crop could cut off a tower's top."""
    squares = []
    for image in images:
        background: Any = image.getpixel((0, 0))
        squares.append(np.asarray(ImageOps.pad(image, (size, size), resampling, background)))
    return np.stack(squares)


def to_tensor(
    images: Iterable[Image.Image], size: int, device: torch.device, resampling: Resampling = Resampling.BILINEAR
) -> torch.Tensor:
    """Return `images` as (batch, 3, size, size), with values from 0 to 1, in channels-last memory format."""
    return torch.from_numpy(to_squares(images, size, resampling)).to(device).permute(0, 3, 1, 2) / 255
