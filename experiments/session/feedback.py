"""Key hints during a practice trial, and feedback after a trial."""

from typing import TYPE_CHECKING

from ...core.keys import PLACEHOLDER
from ...core.procedure import Procedure
from ...core.task import Task
from ..rig.timing import Response
from .text_screens import FOOTER_Y, LINE_HEIGHT, TextScreens

if TYPE_CHECKING:
    from ..rig.display import Scene

ERROR_DURATION_FACTOR = 4  # Explanatory feedback lasts this much longer after an error, so that it can be studied.
# The centre and the height of the text above the stimuli, in screen heights.
EXPLANATION_Y = 0.42
EXPLANATION_HEIGHT = 0.14


class Feedback:
    """A run's feedback. All texts are rendered in advance, because rendering one takes several frames."""

    def __init__(self, screens: TextScreens, task: Task, procedure: Procedure, is_withheld: bool = False) -> None:
        """If `is_withheld`, practice shows test items, and only a missed deadline gets feedback."""
        self._rig = screens.rig
        self._procedure = procedure
        self._is_withheld = is_withheld
        texts = screens.texts
        outcome_texts = {"correct": texts.correct, "incorrect": texts.wrong, "timeout": texts.too_slow}
        self._plain_scenes = {outcome: self._rig.display.make_text(text) for outcome, text in outcome_texts.items()}
        self._explanations: dict[tuple[str, str], Scene] = {}
        self._key_hints: Scene = ()
        if procedure.teach:
            reminder = procedure.displayed_reminder
            reminders = {answer: screens.fill_keys(_find_reminder_line(answer, reminder)) for answer in task.answers}
            self._explanations = _make_explanations(screens, outcome_texts, reminders)
            if not screens.uses_pointer:
                self._key_hints = _make_key_hints(screens, procedure, reminders)

    @property
    def is_enabled(self) -> bool:
        """True if responses in practice get feedback."""
        return bool(self._procedure.feedback) and not self._is_withheld

    def configure_rig(self, is_practice: bool) -> None:
        """Set whether the following trials show key hints, and keep their stimulus for the feedback."""
        self._rig.display.overlay = self._key_hints if is_practice else ()
        self._rig.retains_stimulus = is_practice and self.is_enabled and self._procedure.teach

    def show(self, is_practice: bool, response: Response, correct_response: str) -> None:
        """Show the feedback on `response`. In the test, only a missed deadline gets any."""
        rig = self._rig
        seconds = self._procedure.feedback
        if not seconds or (response.key and (self._is_withheld or not is_practice)):
            return
        outcome = _classify_response(response, correct_response)
        scene = self._plain_scenes[outcome]
        if rig.retains_stimulus:
            scene = rig.last_stimulus + self._explanations[outcome, correct_response]
            if outcome != "correct":
                seconds *= ERROR_DURATION_FACTOR
        rig.start_timeline(rig.timeline.label, is_trial=False)
        rig.show("feedback", scene, seconds)


def _classify_response(response: Response, correct_response: str) -> str:
    if not response.key:
        return "timeout"
    return "correct" if response.response == correct_response else "incorrect"


def _make_explanations(
    screens: TextScreens, outcome_texts: dict[str, str], reminders: dict[str, str]
) -> dict[tuple[str, str], Scene]:
    """Return the text above the stimuli for each outcome and correct response. `reminders` are by response."""
    explanations = {}
    for correct_response, reminder in reminders.items():
        for outcome, text in outcome_texts.items():
            heading = text if outcome == "correct" else f"{text}. {screens.texts.right_answer}"
            explanations[outcome, correct_response] = screens.rig.display.make_text(
                f"{heading}\n{reminder}", EXPLANATION_HEIGHT, EXPLANATION_Y
            )
    return explanations


def _make_key_hints(screens: TextScreens, procedure: Procedure, reminders: dict[str, str]) -> Scene:
    """Return a footer with `reminders` in the order of their keys. The hints for other keys follow the first."""
    responses_by_key = {key: response for response, key in screens.keys.items()}
    unswapped_keys = [procedure.get_keys()[response] for response in reminders]
    first_hint, *last_hints = [reminders[responses_by_key[key]] for key in unswapped_keys]
    hints = [first_hint]
    for line in procedure.displayed_reminder.splitlines():
        placeholders = PLACEHOLDER.findall(line)
        if placeholders and reminders.keys().isdisjoint(placeholders):
            hints.append(screens.fill_keys(line))
    hints += last_hints

    display = screens.rig.display
    width = 0.8 * display.width / len(hints)
    footer: Scene = ()
    for index, hint in enumerate(hints):
        x = (index - (len(hints) - 1) / 2) * width
        footer += display.make_text(hint, LINE_HEIGHT, FOOTER_Y, x, width)
    return footer


def _find_reminder_line(response: str, reminder: str) -> str:
    """Return the line of `reminder` that is about `response` alone, or else only the placeholder of its key.

    The reminder is used because it is in the study's language.
    """
    matching_lines = (line for line in reminder.splitlines() if PLACEHOLDER.findall(line) == [response])
    return next(matching_lines, f"{{{response}}}")
