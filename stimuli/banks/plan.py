"""The plan of a bank: its trials, and a function that makes each image."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]
ImageFactory = Callable[[], Pixels | Image.Image]
MAX_THREADS = 8


@dataclass
class BankPlan:
    """A pool of trials, and how to make each picture. `background` is the screen's colour, in RGB from 0 to 255.

    Images are rendered one at a time as they are written, so a large bank takes little memory.
    """

    background: tuple[int, ...] = (255, 255, 255)
    trials: list[dict[str, Any]] = field(default_factory=list)
    makers: dict[str, ImageFactory] = field(default_factory=dict)
    labels: dict[str, dict[str, Any]] = field(default_factory=dict)
    turntables: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # The SHA-256 of each source file, by relative path.
    extras: list[str] = field(default_factory=list)  # Columns of a conditions file that are passed through.

    def add_picture(self, make: ImageFactory, **labels: Any) -> str:
        """Add the image that `make()` returns, as a uint8 array or a Pillow image. `labels` go in the manifest.

        Returns its name, which says nothing about the answer.
        """
        name = f"pictures/{len(self.makers) + 1:05d}.png"
        self.makers[name] = make
        self.labels[name] = labels
        return name

    def add_trial(self, practice: bool, answer: str, **columns: Any) -> None:
        """Add a trial with its correct `answer`, and with its image names and its conditions as `columns`."""
        trial_id = f"{'p' if practice else 't'}{len(self.trials) + 1:04d}"
        self.trials.append({"trial_id": trial_id, "practice": practice, "answer": answer, **columns})

    def encode_trial_list(self, without: Sequence[str] = ()) -> bytes:
        """Return the trials as CSV bytes, omitting the columns in `without`."""
        text: str = pd.DataFrame(self.trials).drop(columns=list(without)).to_csv(index=False, lineterminator="\n")
        return text.encode()


def cross_factors(min_count: int, *factors: Sequence[Any]) -> tuple[list[tuple[Any, ...]], int]:
    """Return every combination of the levels of `factors`, and the repeats of each that give `min_count` trials."""
    cells = list(product(*factors))
    return cells, -(-min_count // len(cells))


def iterate_shuffled[Item](items: Sequence[Item], rng: np.random.Generator) -> Iterator[Item]:
    """Yield `items` endlessly, in a new random permutation on each pass."""
    while True:
        yield from (items[index] for index in rng.permutation(len(items)))


def map_parallel[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function` of each of `items` in order, from a thread pool.

    The renderer, the PNG encoder and the hash functions release the GIL.
    """
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as executor:
        yield from executor.map(function, items)


def compute_image_distance(first: Pixels, second: Pixels) -> float:
    """Return the root-mean-square difference of two images of equal shape, from 0 to 1."""
    differences = np.maximum(first, second) - np.minimum(first, second)
    sum_of_squares = np.square(differences, dtype=np.uint16).sum(dtype=np.uint64)
    return round(math.sqrt(sum_of_squares / differences.size) / 255, 6)
