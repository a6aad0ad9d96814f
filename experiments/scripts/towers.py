"""A block-tower match-to-sample trial, and its settings."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from ...core.keys import Key
from ...core.procedure import PAGES_DESCRIPTION, REMINDER_DESCRIPTION, SPEED_INSTRUCTION, Pages, Procedure
from ...stimuli.towers.design import TowerDesign

if TYPE_CHECKING:  # Reading the study file must not import the rig.
    from .stage import Result, Stage, Trial


class TowerProcedure(Procedure):
    """Block-tower match-to-sample (Aulet, Konuk and Cantlon): which of two towers was the sample?"""

    CAPTIONS: ClassVar[Mapping[str, str]] = {
        side: f"First you would see the figure at the top, and then the two below it. Here it is the {side} one.\n\n"
        f"So you would press {{{side}}}."
        for side in ("left", "right")
    }

    instructions: Pages = Field(
        (
            "You will briefly see a figure made of blocks. After a pause, two figures appear. "
            "One of them is the figure that you saw.\n\n"
            "Press {left} if it is the left one.\nPress {right} if it is the right one.\n\n" + SPEED_INSTRUCTION,
        ),
        description=PAGES_DESCRIPTION.format("{left} and {right}"),
    )
    reminder: str = Field("{left}: the left one\n{right}: the right one", description=REMINDER_DESCRIPTION)
    left_key: Key = Field("q", description="The key for the left tower.")
    right_key: Key = Field("p", description="The key for the right tower.")
    sample: float = Field(0.5, gt=0, le=30, description="Seconds of the sample.")
    delay: float = Field(1, ge=0, le=60, description="Seconds of blank screen between sample and choice.")
    bank: TowerDesign = TowerDesign.model_construct()


def present(stage: Stage[TowerProcedure], trial: Trial) -> Result:
    """Show the sample, a blank delay, and then two towers until the participant responds."""
    sample = stage.load(trial["sample"])
    choices = stage.load_pair(trial)
    stage.fixate(trial)
    stage.rig.show("sample", sample, stage.procedure.sample, lit=True)
    stage.rig.show("delay", (), stage.procedure.delay)
    return stage.await_answer(choices), {}
