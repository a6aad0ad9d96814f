"""The text screens of a session: consent, instructions, breaks, pauses and the end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...core.keys import KEY_NAMES, PLACEHOLDER, STOP_KEY, fill_placeholders
from ...core.procedure import Procedure
from ..rig.events import SessionAborted, read_clock
from ..rig.timing import Rig
from ..session_config import SessionConfig
from ..settings import Texts
from .progress import Block
from .trial_plans import Example

if TYPE_CHECKING:
    from ..rig.display import Scene

GOODBYE_TIMEOUT_SECONDS = 10
# Centres and heights, in screen heights.
HEADER_Y = 0.45
FOOTER_Y = -0.44
LINE_HEIGHT = 0.1
EXAMPLE_Y = 0.13
EXAMPLE_HEIGHT = 0.56
CAPTION_Y = -0.26
CAPTION_HEIGHT = 0.2


@dataclass(frozen=True)
class TextScreens:
    """Shows each page until one of its keys or buttons is pressed."""

    rig: Rig
    config: SessionConfig
    keys: dict[str, str]  # The task's keys, by placeholder.
    respond_with: str = "keys"

    @property
    def texts(self) -> Texts:
        return self.config.session.texts

    @property
    def uses_pointer(self) -> bool:
        return self.respond_with != "keys"

    def fill_keys(self, text: str, **values: object) -> str:
        """Replace each placeholder in `text` with the label of its key or button, or with its entry in `values`."""
        session_keys = self.config.session.get_keys()
        if self.uses_pointer:
            session_keys = dict.fromkeys(session_keys, "")
        labels = {
            name: self.texts.get_key_label(key) if key in KEY_NAMES else self.texts.get_button_label(name)
            for name, key in (session_keys | self.keys).items()
        }
        return fill_placeholders(text, **labels, **values)

    def show_response_buttons(self) -> None:
        """Show the response buttons for the following trials, if the task uses any."""
        buttons = sorted((key, name) for name, key in self.keys.items() if key not in KEY_NAMES)
        self.rig.display.set_buttons({key: self.texts.get_button_label(name) for key, name in buttons})

    def request_consent(self) -> str:
        """Return the text that was agreed to, or raise `SessionAborted`. In it, {continue} means the agree key."""
        template = self.texts.consent.replace("{continue}", "{agree}")
        if not template.strip():
            return template
        prompt = "" if "agree" in PLACEHOLDER.findall(template) else self.texts.consent_keys
        choice = self._show_pages(self._make_text_pages(template), ("agree", "decline"), prompt, abort_on_escape=True)
        if choice != "agree":
            raise SessionAborted
        return self.fill_keys(template)

    def show_instructions(
        self, pages: Sequence[str], examples: Sequence[Example] = (), part: tuple[int, int] = (1, 1)
    ) -> None:
        """Show `pages`, which are texts or image file names, and then `examples`.

        `part` is the run's number and the session's run count. They form a header if there are several runs.
        """
        display = self.rig.display
        display.release_images()
        scenes = [scene for page in pages for scene in self._make_instruction_pages(page)]
        for image, caption in examples:
            illustration = display.load_images([image], (0.95 * display.width, EXAMPLE_HEIGHT), y=EXAMPLE_Y)
            scenes.append(illustration + display.make_text(self.fill_keys(caption), CAPTION_HEIGHT, CAPTION_Y))
        part_number, part_count = part
        if part_count > 1:
            heading = self.fill_keys(self.texts.part, number=part_number, total=part_count)
            header = display.make_text(heading, LINE_HEIGHT, HEADER_Y)
            scenes = [scene + header for scene in scenes]
        self._show_pages(scenes)

    def show_block_start(self, block: Block, procedure: Procedure, test_trial_count: int, has_feedback: bool) -> None:
        """Show the page that precedes `block`. `has_feedback` applies to practice."""
        if block.previous_accuracy is not None:
            percent = math.floor(100 * block.previous_accuracy)
            pass_mark = f"{100 * procedure.pass_mark:g}"
            text = self.fill_keys(self.texts.practice_again, percent=percent, pass_mark=pass_mark)
        elif block.completed_test_count:
            text = self.fill_keys(self.texts.rest, done=block.completed_test_count, total=test_trial_count)
        elif block.is_practice:
            text = self._get_practice_text(has_feedback)
        else:
            text = self.texts.test
        self._show_pages(self._make_text_pages(f"{text}\n\n{procedure.displayed_reminder}"))

    def show_pause(self) -> None:
        """Show the pause screen. Escape aborts the session, and continuing clears the pause request."""
        display = self.rig.display
        overlay = display.overlay
        display.overlay = ()
        scene = self._make_text_pages(self.texts.paused)[-1]
        self._wait_for_choice(scene, ["continue"], self.texts.go_on, abort_on_escape=True)
        self.rig.is_pause_requested = False
        display.overlay = overlay
        self.show_response_buttons()

    def show_goodbye(self) -> None:
        scene = self._make_text_pages(self.texts.goodbye)[-1]
        self._wait_for_choice(scene, ["continue"], "", abort_on_escape=True, timeout=GOODBYE_TIMEOUT_SECONDS)

    @property
    def _body_height(self) -> float:
        return 0.7 if self.uses_pointer else 0.8

    def _get_practice_text(self, has_feedback: bool) -> str:
        texts = self.texts
        # A study with a custom practice text, perhaps in another language, must not get the English default.
        has_only_custom_text = texts.is_default("practice_without_feedback") and not texts.is_default("practice")
        return texts.practice if has_feedback or has_only_custom_text else texts.practice_without_feedback

    def _make_instruction_pages(self, page: str) -> list[Scene]:
        display = self.rig.display
        if slide := self.config.find_slide(page):
            return [display.load_images([slide], (display.width, self._body_height))]
        return self._make_text_pages(page)

    def _make_text_pages(self, text: str) -> list[Scene]:
        return self.rig.display.make_text_pages(self.fill_keys(text), self._body_height)

    def _make_footer(self, prompt: str) -> Scene:
        """Return `prompt`, which buttons make unnecessary, or a warning if the window lacks the keyboard focus."""
        display = self.rig.display
        text = "" if self.uses_pointer else prompt
        if not display.has_focus:
            text = self.texts.not_in_front
        if not text.strip():
            return ()
        y = FOOTER_Y + LINE_HEIGHT if self.uses_pointer else FOOTER_Y
        return display.make_text(self.fill_keys(text), LINE_HEIGHT, y)

    def _show_pages(
        self,
        scenes: list[Scene],
        final_choices: Sequence[str] = ("continue",),
        final_prompt: str | None = None,
        abort_on_escape: bool = False,
    ) -> str:
        """Let the participant page through `scenes` in both directions, and return their choice on the last."""
        index = 0
        choice = ""
        while index < len(scenes):
            is_last = index == len(scenes) - 1
            choices = list(final_choices) if is_last else ["continue"]
            prompt = final_prompt if is_last and final_prompt is not None else self.texts.go_on
            if index > 0:
                choices.insert(0, "back")
                prompt = f"{self.texts.go_back}      {prompt}"
            choice = self._wait_for_choice(scenes[index], choices, prompt, abort_on_escape)
            if choice == STOP_KEY:
                self.show_pause()
            else:
                index += -1 if choice == "back" else 1
        return choice

    def _wait_for_choice(
        self, scene: Scene, choices: list[str], prompt: str, abort_on_escape: bool, timeout: float = math.inf
    ) -> str:
        """Show `scene`, and return one of `choices`, or `STOP_KEY`, or "" after `timeout` seconds."""
        choices_by_button = {f"button_{choice}": choice for choice in choices}
        labels = {button: self.texts.get_button_label(choice) for button, choice in choices_by_button.items()}
        if choices == ["back", "continue"]:
            labels[""] = ""  # This gap keeps the continue button in the middle.
        self.rig.display.set_buttons(labels if self.uses_pointer else {})
        session_keys = self.config.session.get_keys()
        choices_by_key = {session_keys[choice]: choice for choice in choices} | choices_by_button | {STOP_KEY: STOP_KEY}
        end_time = read_clock() + timeout
        key = None
        while key is None and read_clock() < end_time:
            page = scene + self._make_footer(prompt)
            key = self.rig.wait_for_key(page, choices_by_key, end_time - read_clock(), watch_focus=True)
        if key == STOP_KEY and abort_on_escape:
            raise SessionAborted
        return choices_by_key[key] if key else ""
