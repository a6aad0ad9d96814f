"""The interface of a task's script: the rig, the bank, the procedure and the participant's key mapping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...core.procedure import Procedure
from ...stimuli.banks.bank import Bank
from ..rig.timing import Response, Rig

if TYPE_CHECKING:
    from ..rig.display import Scene
    from ..rig.frame_sequence import FrameSequence

type Trial = Mapping[str, Any]  # A row of the bank's pool, without its empty cells.
type Result = tuple[Response, dict[str, Any]]  # The response, and the task-specific columns.


@dataclass(frozen=True)
class Stage[ProcedureT: Procedure]:
    """The first argument of a task's `present` function."""

    rig: Rig
    bank: Bank
    procedure: ProcedureT
    responses_by_key: Mapping[str, str]

    def load(self, *image_names: str, x: float = 0, y: float = 0) -> Scene:
        """Return a scene of the bank's images `image_names`. Scenes can be concatenated with +.

        `x` and `y` are grid positions from the centre, positive to the right and up.
        """
        paths = [self.bank.get_image_path(name) for name in image_names]
        size = self._image_size
        return self.rig.display.load_images(paths, (size, size), x * self._grid_pitch, y * self._grid_pitch)

    def load_rotation_frames(self, image_names: Sequence[str], x: float) -> FrameSequence:
        """Return the frames `image_names` of a full rotation, at the grid position `x`."""
        paths = [self.bank.get_image_path(name) for name in image_names]
        size = self._image_size
        return self.rig.display.load_frame_sequence(paths, (size, size), x * self._grid_pitch)

    def load_pair(self, trial: Trial) -> Scene:
        """Return a scene of the left and right images of `trial`, or of its single image of both objects."""
        if "image" in trial:
            max_size = (self._grid_pitch + self._image_size, self._image_size)
            return self.rig.display.load_images([self.bank.get_image_path(trial["image"])], max_size)
        return self.load(trial["left"], x=-0.5) + self.load(trial["right"], x=0.5)

    def fixate(self, trial: Trial) -> None:
        """Start the timeline of `trial`, and show the fixation cross. Load the trial's images first."""
        if self.procedure.respond_with == "mouse":
            self.rig.display.centre_pointer()
        self.rig.start_timeline(f"{self.bank.task.name}/{trial['trial_id']}")
        self.rig.show("fixation", self.rig.display.fixation, self.procedure.fixation)

    def await_answer(self, scene: Scene, exposure: float = 0) -> Response:
        """Show `scene` until the response or the deadline. If `exposure` is set, hide it after that many seconds."""
        return self.rig.wait_for_response(scene, self.responses_by_key, self.procedure.deadline, exposure=exposure)

    @property
    def _image_size(self) -> float:
        return self.rig.display.from_degrees(self.procedure.size_deg)

    @property
    def _grid_pitch(self) -> float:
        """The distance between the centres of adjacent images, in screen heights."""
        return self._image_size + self.rig.display.from_degrees(self.procedure.gap_deg)
