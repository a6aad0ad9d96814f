"""The family of custom meshes, and its settings in the study file."""

from typing import Literal

from pydantic import Field

from ...core.procedure import Design
from ...core.task import StimulusFamily

MESHES = StimulusFamily(
    "meshes",
    "The stimuli were grey shaded renderings of custom meshes, scaled to one size, on a {ground} background.",
    settings=("folder", "up"),
    reads_files=True,
)


class Meshes(Design):
    """The settings of the meshes family."""

    up: Literal["y", "z"] = Field(
        "y", description='For meshes: the axis that is up in the files. "y" is standard in GLB and OBJ, and "z" in STL.'
    )
