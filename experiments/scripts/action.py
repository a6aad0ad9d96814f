"""A mental-rotation trial in which the right-hand object can be rotated, and its settings."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from ...core.keys import Key
from ...core.procedure import PAGES_DESCRIPTION, REMINDER_DESCRIPTION, Pages
from ...stimuli.rotated.design import ActionDesign
from ..rig.events import Event
from .rotation import SameOrMirror, format_pair_instructions
from .rotation_input import RotationTracker, describe_rotations

if TYPE_CHECKING:  # Reading the study file must not import the rig.
    from ..rig.display import Scene
    from .stage import Result, Stage, Trial

ROTATION_INSTRUCTION = (
    "If it helps, you may turn the right-hand object: hold {turn_left} or {turn_right}, or drag with the mouse."
)


class ActionProcedure(SameOrMirror):
    """Mental rotation with a right-hand object that can be rotated (the Action set-up of Khazoum et al., 2025)."""

    instructions: Pages = Field(
        (format_pair_instructions(addition=ROTATION_INSTRUCTION),),
        description=PAGES_DESCRIPTION.format("{same}, {mirror}, {turn_left} and {turn_right}"),
    )
    reminder: str = Field(
        "{same}: same\n{mirror}: mirror images\n{turn_left}, {turn_right}: turn", description=REMINDER_DESCRIPTION
    )
    turn_with: Literal["keys", "mouse", "both"] = Field(
        "both", description='What rotates the object: "keys", "mouse" or "both". Word the instructions to suit.'
    )
    turn_left_key: Key = Field("left", description="While held, moves the object's near side to the left.")
    turn_right_key: Key = Field("right", description="While held, moves the object's near side to the right.")
    turn_speed: float = Field(180, ge=10, le=1440, description="Degrees per second while a key is held.")
    drag_turn: float = Field(180, ge=10, le=1440, description="Degrees for a drag across one image's width.")
    bank: ActionDesign = ActionDesign.model_construct()

    @property
    def rotation_speeds(self) -> dict[str, float]:
        """The signed speed of each rotation key, in degrees per second."""
        if self.turn_with == "mouse":
            return {}
        return {self.turn_left_key: -self.turn_speed, self.turn_right_key: self.turn_speed}

    @property
    def uses_mouse(self) -> bool:
        return self.respond_with == "mouse" or (self.turn_with != "keys" and self.respond_with != "touch")

    @property
    def uses_keys(self) -> bool:
        return self.respond_with == "keys" or self.turn_with != "mouse"

    def get_default_texts(self) -> tuple[tuple[str, ...], str]:
        _, reminder = super().get_default_texts()
        page = format_pair_instructions(has_cubes=self.has_cube_stimuli, addition=ROTATION_INSTRUCTION)
        return (page,), reminder

    def compute_drag_gain(self, image_width: float) -> float:
        """Return the degrees of rotation for a drag of one screen height. `image_width` is in screen heights."""
        return 0 if self.turn_with == "keys" else self.drag_turn / image_width


def present(stage: Stage[ActionProcedure], trial: Trial) -> Result:
    """Show two objects, and let the participant rotate the right one until they respond."""
    rig = stage.rig
    procedure = stage.procedure
    left_object = stage.load(trial["left"], x=-0.5)
    frame_names = stage.bank.list_rotation_frames(trial["turntable"], int(trial["start_frame"]))
    frames = stage.load_rotation_frames(frame_names, x=0.5)
    drag_gain = procedure.compute_drag_gain(rig.display.from_degrees(procedure.size_deg))
    tracker = RotationTracker(procedure.rotation_speeds, drag_gain, len(frames))

    def update_scene(events: list[Event], time: float) -> Scene | None:
        frame_index = tracker.update(events, time)
        return None if frame_index is None else (*left_object, frames.select_frame(frame_index))

    initial_scene = (*left_object, frames.select_frame(0))
    stage.fixate(trial)
    response = rig.wait_for_response(initial_scene, stage.responses_by_key, procedure.deadline, update_scene)
    flip_times = [time - rig.timeline.onsets["stimulus"] for time in rig.timeline.update_times]
    disparity = trial["azimuth_right"] - trial["azimuth_left"]
    return response, describe_rotations(flip_times, tracker.steps, disparity, response.rt)
