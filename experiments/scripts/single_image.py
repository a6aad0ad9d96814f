"""A trial that shows one image, and the settings of the two tasks that have such trials."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from ...core.keys import Key
from ...core.messages import format_label
from ...core.procedure import PAGES_DESCRIPTION, REMINDER_DESCRIPTION, SPEED_INSTRUCTION, Exposure, Pages, Procedure
from ...stimuli.rotated.design import ParityDesign
from ...stimuli.towers.design import StabilityDesign

if TYPE_CHECKING:  # Reading the study file must not import the rig.
    from .stage import Result, Stage, Trial

SIDES = ("left", "right")


def _format_stability_instructions(is_inverted: bool) -> str:
    question_start = "The picture is upside down: the right way up, will" if is_inverted else "Will"
    return (
        "You will see a tower of blocks. The blocks all weigh the same, and are not glued together. "
        f"{question_start} the tower stand, or will it fall?\n\n"
        "Press {stable} if it will stand.\nPress {unstable} if any part of it will fall.\n\n"
        "If you are not sure, give your best guess."
    )


class SingleImageProcedure(Procedure):
    """The settings that the stability and parity tasks share."""

    exposure: Exposure = 0
    counterbalance_keys: bool = Field(True, description="Swap the two keys for half of the participants.")


class StabilityProcedure(SingleImageProcedure):
    """Will it fall? One tower, which stands or falls: the question that Aulet, Konuk and Cantlon put to networks."""

    CAPTIONS: ClassVar[Mapping[str, str]] = {
        "stable": "These towers stand.\n\nPress {stable} for such a tower.",
        "unstable": "These towers fall: a part of each leans out too far.\n\nPress {unstable} for such a tower.",
    }

    instructions: Pages = Field(
        (_format_stability_instructions(is_inverted=False),),
        description=PAGES_DESCRIPTION.format("{stable} and {unstable}"),
    )
    reminder: str = Field("{stable}: it stands\n{unstable}: it falls", description=REMINDER_DESCRIPTION)
    stable_key: Key = Field("q", description="The key for a tower that stands.")
    unstable_key: Key = Field("p", description="The key for a tower that falls.")
    bank: StabilityDesign = StabilityDesign.model_construct()

    def get_default_texts(self) -> tuple[tuple[str, ...], str]:
        _, reminder = super().get_default_texts()
        is_inverted = self.bank.orientation == "inverted" and not self.bank.has_custom_images
        return (_format_stability_instructions(is_inverted),), reminder


class ParityProcedure(SingleImageProcedure):
    """One rotated object: is it normal or mirrored (Cooper and Shepard, 1973), or a left or a right hand?"""

    instructions: Pages = Field(
        (
            "You will see a character, perhaps turned. Either it is as it is normally written, or it is a mirror "
            "image, written backwards.\n\n"
            f"Press {{normal}} if it is normal.\nPress {{mirror}} if it is mirrored.\n\n{SPEED_INSTRUCTION}",
        ),
        description=PAGES_DESCRIPTION.format("The bank's answers in braces"),
    )
    reminder: str = Field("{normal}: normal\n{mirror}: mirrored", description=REMINDER_DESCRIPTION)
    left_key: Key = Field("q", description="The key on the left. It gives the bank's first answer.")
    right_key: Key = Field(
        "p", description="The key on the right. Responses named left and right always have the key on that side."
    )
    size_deg: float = Field(6, ge=1, le=80, description=Procedure.model_fields["size_deg"].description)
    bank: ParityDesign = ParityDesign.model_construct()

    @property
    def answers(self) -> tuple[str, ...]:
        """The responses, in the order of their keys from left to right."""
        return SIDES if set(self.bank.answers) == set(SIDES) else self.bank.answers

    @property
    def swaps_keys(self) -> bool:
        """False for the responses left and right: a response on the opposite side is slower for that reason alone."""
        return self.counterbalance_keys and self.answers != SIDES

    def get_default_captions(self) -> Mapping[str, str]:
        return {
            name: f"This one is “{format_label(response)}”, as you can tell once it is upright.\n\n"
            f"Press {{{response}}} for such a one."
            for name, response in zip(("first", "second"), self.bank.answers, strict=True)
        }

    def get_keys(self) -> dict[str, str]:
        return dict(zip(self.answers, (self.left_key, self.right_key), strict=True))

    def get_default_texts(self) -> tuple[tuple[str, ...], str]:
        if self.bank.is_default("answers") and self.bank.is_default("family") and not self.bank.has_custom_images:
            return super().get_default_texts()
        labels = {response: format_label(response) for response in self.answers}
        question = f"You will see a picture, perhaps turned. Which is it: {' or '.join(labels.values())}?"
        key_prompts = "\n".join(f"Press {{{response}}} for “{label}”." for response, label in labels.items())
        reminder = "\n".join(f"{{{response}}}: {label}" for response, label in labels.items())
        return (f"{question}\n\n{key_prompts}\n\n{SPEED_INSTRUCTION}",), reminder


def present(stage: Stage[SingleImageProcedure], trial: Trial) -> Result:
    """Show the image until the participant responds, or for its exposure."""
    stimulus = stage.load(trial["image"])
    stage.fixate(trial)
    return stage.await_answer(stimulus, stage.procedure.exposure), {}
