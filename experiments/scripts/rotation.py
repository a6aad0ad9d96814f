"""A mental-rotation trial, and its settings."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from ...core.keys import Key
from ...core.procedure import PAGES_DESCRIPTION, REMINDER_DESCRIPTION, SPEED_INSTRUCTION, Exposure, Pages, Procedure
from ...core.settings import OmitIfDefault
from ...stimuli.cubes.design import CUBES
from ...stimuli.rotated.design import RotationDesign

if TYPE_CHECKING:  # Reading the study file must not import the rig.
    from .stage import Result, Stage, Trial


SAME_OR_MIRROR_PROMPT = "Press {same} if they are the same.\nPress {mirror} if they are mirror images."


def format_pair_instructions(*, has_cubes: bool = True, is_sequential: bool = False, addition: str = "") -> str:
    """Return the default instructions of a rotation task, with the paragraph `addition` before the keys."""
    objects = "two objects made of cubes" if has_cubes else "two objects"
    order = ", one after the other" if is_sequential else ""
    introduction = (
        f"You will see {objects}{order}. Either they are the same object, perhaps turned, or one "
        "is the mirror image of the other, so that no turn could make them match."
    )
    paragraphs = [introduction, addition, SAME_OR_MIRROR_PROMPT, SPEED_INSTRUCTION]
    return "\n\n".join(filter(None, paragraphs))


def _format_rotation_caption(pair: str, axis: str) -> str:
    """Return the caption of the example that rotates a "same" or "mirror" `pair` about `axis`."""
    rotation = "turned round, as on a turntable" if axis == "depth" else "turned like a wheel"
    if pair == "same":
        relation = "the same"
        outcome = "it comes to look just like the left one"
    else:
        relation = "mirror images"
        outcome = "at best it looks like the left one in a mirror"
    return (
        f"The two at the top are {relation}. Below, the right one is {rotation}: {outcome}.\n\n"
        f"Press {{{pair}}} for such a pair."
    )


class SameOrMirror(Procedure):
    """The settings that the two rotation tasks share."""

    CAPTIONS: ClassVar[Mapping[str, str]] = {
        "same-depth": _format_rotation_caption("same", "depth"),
        "mirror-depth": _format_rotation_caption("mirror", "depth"),
        "same-plane": _format_rotation_caption("same", "plane"),
        "mirror-plane": _format_rotation_caption("mirror", "plane"),
        "same": "These two are the same: one can be turned to look like the other.\n\nPress {same} for such a pair.",
        "mirror": "These two are mirror images: no turn makes them match.\n\nPress {mirror} for such a pair.",
    }

    same_key: Key = Field("q", description="The key for two objects that are the same.")
    mirror_key: Key = Field("p", description="The key for mirror images.")
    counterbalance_keys: bool = Field(True, description="Swap these two keys for half of the participants.")

    @property
    def has_cube_stimuli(self) -> bool:
        return dict(self.bank).get("family") == CUBES.name


class RotationProcedure(SameOrMirror):
    """Mental rotation (Shepard and Metzler, 1971): are two objects the same, or mirror images?"""

    instructions: Pages = Field(
        (format_pair_instructions(),),
        description=PAGES_DESCRIPTION.format("{same} and {mirror}"),
    )
    reminder: str = Field("{same}: same\n{mirror}: mirror images", description=REMINDER_DESCRIPTION)
    exposure: Exposure = 0
    sample: Annotated[float, OmitIfDefault] = Field(
        0, ge=0, le=30, description="To show the objects one after the other: seconds of the first. 0: side by side."
    )
    delay: Annotated[float, OmitIfDefault] = Field(
        0.5, ge=0, le=60, description="Then, seconds of blank screen between the two. RT counts from the second."
    )
    bank: RotationDesign = RotationDesign.model_construct()

    def get_default_texts(self) -> tuple[tuple[str, ...], str]:
        _, reminder = super().get_default_texts()
        page = format_pair_instructions(has_cubes=self.has_cube_stimuli, is_sequential=bool(self.sample))
        return (page,), reminder

    def find_incompatibility(self, image_columns: Collection[str]) -> str:
        if self.sample and "image" in image_columns:
            return "sample needs an image for each object, but the bank has both in one. Set sample = 0"
        return ""

    def to_protocol(self) -> dict[str, Any]:
        protocol = super().to_protocol()
        if self.sample:
            protocol["delay"] = self.delay
        return protocol


def present(stage: Stage[RotationProcedure], trial: Trial) -> Result:
    """Show two objects, simultaneously or sequentially, until the participant responds."""
    procedure = stage.procedure
    if procedure.sample:
        sample = stage.load(trial["left"])
        stimulus = stage.load(trial["right"])
        stage.fixate(trial)
        stage.rig.show("sample", sample, procedure.sample, lit=True)
        stage.rig.show("delay", (), procedure.delay)
    else:
        stimulus = stage.load_pair(trial)
        stage.fixate(trial)
    return stage.await_answer(stimulus, procedure.exposure), {}
