"""The interfaces through which a model performs tasks. It receives images and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike
from PIL import Image

from ..core.task import StimulusFamily

type Images = Sequence[Image.Image]


@runtime_checkable
class EmbeddingModel(Protocol):
    """Sufficient for every task that compares images: the response is the image with the nearest features."""

    def embed(self, images: Images, /) -> ArrayLike:
        """Return one row of features for each RGB image."""


@runtime_checkable
class ComparisonModel(Protocol):
    """Optional: responds to rotation trials directly."""

    def compare(self, left: Images, right: Images, /) -> Any:
        """Return 'same', 'mirror' or None for each pair; or a DataFrame with these as `response`."""


@runtime_checkable
class StabilityModel(Protocol):
    """Optional: predicts whether towers fall."""

    def p_fall(self, images: Images, /) -> Any:
        """Return each RGB image's probability that its tower falls; or a DataFrame of `p_fall` and `declined`."""


ImageModel = EmbeddingModel | ComparisonModel | StabilityModel  # Not a `type` statement, which `isinstance` rejects.


@dataclass(frozen=True)
class Observer:
    """A model with its name and provenance."""

    name: str
    model: object
    method: str  # A sentence for a paper's Methods.
    identity: str = ""  # A hash of the weights or the source. If it is empty, features are not cached.
    family: str = ""  # The only stimulus family that the model supports. If it is empty, all are supported.
    file: Path | None = None  # The path of a user's model or weights.
    is_user_defined: bool = False  # If set, the model may not be thread-safe, and its code may change between runs.

    def can_process(self, *families: StimulusFamily) -> bool:
        """Return True if the model supports any of the stimulus `families`."""
        return not self.family or any(family.name == self.family for family in families)
