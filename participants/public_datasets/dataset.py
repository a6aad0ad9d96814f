"""The record of a published data set, and the lookup of its files."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...core.errors import UserError


@dataclass(frozen=True)
class PublicDataset:
    """A published data set. `items` has one row per item, with its stimulus and these columns.

    answer, accuracy    the correct response, and the proportion of participants who gave it
    people, noise       the human mean of `target`, and the sampling variance of that mean
    baseline            the value of the baseline predictor
    condition, object   the item's design cell, and the object that it shares with other items
    exact               whether the stimulus can be reproduced exactly as participants saw it
    """

    name: str
    stimulus_type: str  # "cubes", "polygons" or "photographs"
    target: str  # "rt", "actions" or "p_fall"
    baseline: str
    published_item_count: int  # the item count of the published data set
    items: pd.DataFrame
    published: dict[str, pd.DataFrame]  # each model's `accuracy` and `predictor`, item by item
    reported_accuracies: dict[str, float]  # accuracies that a paper gives for other trials than these


def find_file(directory: Path, path_suffix: str) -> Path | None:
    """Return the file under `directory` whose path ends with `path_suffix`. Raise `UserError` if its copies differ."""
    matches = sorted(path for path in directory.rglob(Path(path_suffix).name) if path.resolve().match(path_suffix))
    if not matches:
        return None
    first, *duplicates = matches
    for duplicate in duplicates:
        if duplicate.read_bytes() != first.read_bytes():
            raise UserError(f"{first} and {duplicate} differ. Move one of them out of {directory}.")
    return first
