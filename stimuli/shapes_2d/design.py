"""The families of 2D shapes, and their settings in the study file."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from ...core.messages import join_words
from ...core.procedure import Design
from ...core.task import StimulusFamily

DEFAULT_FONT = "DejaVu Sans"


def _describe_letters(design: Mapping[str, Any]) -> str:
    characters = join_words(dict.fromkeys("".join(design["characters"].split())))
    return f"The stimuli were the characters {characters}, in {design['font']}, on a {design['ground']} background."


LETTERS = StimulusFamily(
    "letters",
    _describe_letters,
    settings=("characters", "font"),
    has_depth=False,
)
POLYGONS = StimulusFamily(
    "polygons",
    "The stimuli were {polygons} filled random polygons of {complexity} corners, on a {ground} background.",
    settings=("polygons", "complexity"),
    has_depth=False,
)
IMAGE_FILES = StimulusFamily(
    "pictures",
    "The stimuli were custom images, rotated and mirrored by cubeturn.",
    settings=("folder",),
    has_depth=False,
    reads_files=True,
)


class Letters(Design):
    """The settings of the letters family."""

    characters: str = Field(
        "FGJPR257", min_length=1, max_length=200, description="For letters: any that differ from their mirror images."
    )
    font: str = Field(
        DEFAULT_FONT,
        min_length=1,
        description="For letters: an installed font, or a .ttf or .otf file beside this one.",
    )


class Polygons(Design):
    """The settings of the polygons family."""

    polygons: int = Field(16, ge=1, le=1000, description="For polygons: the number of different ones in the test.")
    complexity: int = Field(8, ge=4, le=32, description="For polygons: the number of corners of each, 4 to 32.")
