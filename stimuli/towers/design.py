"""The family of block towers, and its settings in the study file."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from ...core.messages import join_words
from ...core.procedure import DISTINCT, Pool
from ...core.task import StimulusFamily
from ..custom.design import CustomImageDesign

Change = Literal["none", "colour", "viewpoint", "scramble", "line"]
Orientation = Literal["inverted", "upright"]


def _describe_towers(design: Mapping[str, Any]) -> str:
    towers = f"{design['orientation']} towers of {join_words(design['blocks'], 'or')} blocks"
    matching = f", in the {design['matching']} design" if "matching" in design else ""
    change = "" if design["change"] == "none" else f" The images had the test change “{design['change']}”."
    return f"The stimuli were {towers}{matching}.{change}"


TOWERS = StimulusFamily(
    "towers",
    _describe_towers,
)


class StabilityDesign(CustomImageDesign):
    """Single towers, of which half stand and half fall."""

    orientation: Orientation = Field("upright", description='"upright", or "inverted" (rotated by 180°).')
    blocks: Annotated[tuple[Annotated[int, Field(ge=2, le=6)], ...], DISTINCT] = Field(
        (5,), min_length=1, description="Blocks in a tower, 2 to 6. Several numbers are used equally often."
    )
    change: Change = Field(
        "none",
        description='A test change: "none", "colour" (to grey), "viewpoint", "scramble" or "line".',
    )


class TowerDesign(StabilityDesign):
    """A sample tower, and a distractor of the same or of different stability."""

    matching: Literal["replication", "controlled"] = Field(
        "replication",
        description='"replication": unrelated distractors, as in the paper. "controlled": one block is '
        "moved, so that target and distractor are as similar on same as on different trials.",
    )
    orientation: Orientation = Field(
        "inverted", description='"inverted" (rotated by 180°, as in the paper) or "upright".'
    )
    pool: Pool = 480
