"""Shepard-Metzler objects: the family, and its settings in the study file."""

from typing import Annotated, Literal

from pydantic import Field

from ...core.procedure import DISTINCT, Design
from ...core.task import StimulusFamily

Style = Literal["line", "shaded"]
CUBES = StimulusFamily(
    "cubes",
    "The stimuli were {style} renderings of Shepard-Metzler objects on a {ground} background.",
)


class Cubes(Design):
    """The settings of the cubes family."""

    cubes: int = Field(10, ge=7, le=11, description="For cubes: the number of cubes in an object, 7 to 11.")
    held_out: bool = Field(
        True,
        description="For cubes: use only objects that the bundled model never trained on. They have ten cubes.",
    )
    objects: Annotated[tuple[str, ...], DISTINCT] = Field(
        (),
        description="For cubes, to choose the objects yourself: their steps from cube to cube (U, D, L, R, F, B), "
        'as in ["UUURRFFDD"]. Mirror images are added.',
    )
    style: Style = Field("line", description='For cubes: "line" (plain faces with edges) or "shaded".')
