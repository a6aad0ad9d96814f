"""The interface between a task and a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..protocol import Observer
from ..simulation.observers import Simulation

type Layout = tuple[str, ...]  # The names of a trial's image columns.
type ImageLabels = Mapping[Path, Mapping[str, Any]]  # The bank manifest's labels for each image.


@dataclass(frozen=True)
class ScoringInput:
    """The trials to score."""

    paths: pd.DataFrame  # One row of image paths for each trial.
    cache_path: Path | None = None  # The feature cache.
    labels: ImageLabels | None = None  # Only the physics observer reads them, and its name says so.


@dataclass(frozen=True)
class Scorer:
    """Defines how a model performs one task."""

    is_supported: Callable[[Observer], bool]
    score: Callable[[Observer, ScoringInput], pd.DataFrame]  # Returns `response`, and optionally other columns.
    describe_method: Callable[[Observer], str]  # Returns the text that follows `Observer.method` in the Methods.
    layouts: tuple[Layout, ...]
    simulation: Simulation | None = None
    required_images: tuple[str, ...] = ()  # Columns that participants are not shown, so a custom bank may omit them.
    # Takes participants' imported trials. Returns the responses to those that can be rendered, and a Methods text.
    replay: Callable[[Observer, pd.DataFrame], tuple[pd.DataFrame, str]] | None = None
