"""The sections of the study file that all tasks share: `[screen]`, `[session]` and `[markers]`."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..core.keys import Key, make_placeholder_validator
from ..core.messages import format_label
from ..core.settings import Settings

DEFAULT_WIDTH_CM = 53.0  # A 24-inch screen.

PageText = Annotated[str, make_placeholder_validator("continue")]
LabelText = Annotated[str, make_placeholder_validator()]


class Screen(Settings):
    """The screen and the viewing distance. Sessions always run in full screen."""

    number: int = Field(0, ge=0, description="Which screen to use: 0 is the first.")
    width_cm: float = Field(
        0,
        ge=0,
        le=500,
        description="MEASURE THIS: the width of the display area, in cm. "
        f"While it is 0, only pilots run, and they assume {DEFAULT_WIDTH_CM:g} cm.",
    )
    distance_cm: float = Field(
        60, ge=10, le=1000, description="The viewing distance, from the eyes to the screen, in cm."
    )
    refresh_hz: float = Field(
        0, ge=0, le=1000, description="Refuse to run at any other refresh rate. 0 accepts the measured one."
    )
    lag_ms: float = Field(
        0,
        ge=0,
        le=250,
        description="The measured display lag, from flip to light, in ms. It is stored with each trial, and the "
        "report subtracts it from each RT.",
    )
    font: str = Field("", description="An installed font that has your language's letters. Empty: the default.")
    text_deg: float = Field(0.7, ge=0.2, le=3, description="Height of the letters, in degrees.")
    photodiode: Literal["off", "top-left", "top-right", "bottom-left", "bottom-right"] = Field(
        "off",
        description='A corner, such as "top-left", for a patch that is white during a stimulus and '
        'black otherwise, or "off".',
    )
    photodiode_cm: float = Field(2, gt=0, le=10, description="The side of that patch, in cm.")

    @property
    def usable_width_cm(self) -> float:
        """`width_cm`, or the default for pilots if it is not set."""
        return self.width_cm or DEFAULT_WIDTH_CM

    def to_centimetres(self, degrees: float) -> float:
        """Return the length that subtends `degrees` of visual angle, centred on the line of sight."""
        return 2 * self.distance_cm * math.tan(math.radians(degrees) / 2)


class Texts(Settings):
    """What the participant reads around the tasks, in any language. {continue} stands for that key."""

    consent: Annotated[str, make_placeholder_validator("continue", "agree", "decline")] = Field(
        "Taking part is voluntary. You can stop at any time with the Escape key, without giving a reason.\n\n"
        "Your answers are stored under a code, not under your name.\n\n"
        "If you agree to take part, press {agree}. If not, press {decline}.",
        description="The first screen. It is stored with the time of consent. Put your ethics board's "
        "text here. Empty: no such screen, and consent is recorded as taken elsewhere.",
    )
    consent_keys: Annotated[str, make_placeholder_validator("agree", "decline")] = Field(
        "{agree}: I agree          {decline}: I do not", description="Under a consent text that names no key."
    )
    part: Annotated[str, make_placeholder_validator("number", "total")] = Field(
        "Part {number} of {total}", description="Above the instructions, in a session of several tasks."
    )
    go_back: Annotated[str, make_placeholder_validator("back")] = Field(
        "Press {back} to go back.", description="Under the later pages of instructions."
    )
    paused: PageText = Field(
        "Paused.\n\nTo stop for now, press Escape.",
        description="After a press of Escape, or if another program took the keyboard focus.",
    )
    not_in_front: PageText = Field(
        "Another program has the keyboard. Click here, or call the experimenter.",
        description="Under any page, while another program has the keyboard focus.",
    )
    go_on: PageText = Field("Press {continue} to go on.", description="Under every other page of text.")
    practice: PageText = Field(
        "First, some practice. You will be told whether each answer was right.", description="Before practice."
    )
    practice_without_feedback: PageText = Field(
        "First, some practice.", description="Before practice that has no feedback."
    )
    practice_again: Annotated[str, make_placeholder_validator("continue", "percent", "pass_mark")] = Field(
        "You had {percent}% right, and {pass_mark}% are needed. Let us practise again.",
        description="After practice below the pass mark.",
    )
    practice_failed: PageText = Field(
        "This part is over. Thank you.", description="After the last practice round, if below the pass mark."
    )
    test: PageText = Field(
        "Now the test begins. You will not be told whether your answers are right.",
        description="Before the test trials.",
    )
    rest: Annotated[str, make_placeholder_validator("continue", "done", "total")] = Field(
        "You have done {done} of {total} trials. Rest for as long as you like.", description="At a break."
    )
    goodbye: PageText = Field(
        "That was all. Thank you!\n\nPlease call the experimenter.", description="The last screen."
    )
    correct: LabelText = Field("Correct", description="Feedback in practice.")
    wrong: LabelText = Field("Wrong", description="Feedback in practice.")
    right_answer: LabelText = Field("The right answer is", description="Follows wrong, in a task with teach = true.")
    too_slow: LabelText = Field("Too slow", description="After a missed deadline, in practice and in the test.")
    key_labels: dict[Key, str] = Field(
        {},
        description='How to write keys in texts, as in { space = "la barre d\'espace", q = "A" }. '
        "Otherwise their names are written in capitals.",
    )
    button_labels: dict[str, LabelText] = Field(
        {},
        description='For mouse and touch: the button labels, as in { same = "Pareil", continue = "Suite" }. '
        "Otherwise the responses are written in capitals, and continue is NEXT.",
    )

    def get_button_label(self, name: str) -> str:
        default_label = "NEXT" if name == "continue" else format_label(name).upper()
        return self.button_labels.get(name, default_label)

    def get_key_label(self, key: str) -> str:
        return self.key_labels.get(key, key.upper())


class Session(Settings):
    """The settings of a participant's session."""

    id_prefix: str = Field(
        "",
        pattern=r"^([A-Za-z0-9][A-Za-z0-9_-]{0,15})?$",
        description='The prefix of the offered ids: "A" gives A001, A002, and each computer then needs its own. '
        "Empty: a code of this computer, as in KXTRM-001, so that copies of the study offer different ids.",
    )
    counterbalance_order: bool = Field(
        True, description="Vary the order of the tasks between participants. false: as in `tasks`."
    )
    demographics: tuple[str, ...] = Field(
        (),
        description='What the experimenter is asked about a new participant, such as ["age", "handedness"]. '
        "Any may be left empty.",
    )
    choices: dict[str, Annotated[tuple[str, ...], Field(min_length=2)]] = Field(
        {}, description='The allowed values of a demographic, as in { sex = ["female", "male", "other"] }.'
    )
    ranges: dict[str, tuple[float, float]] = Field(
        {}, description="The minimum and the maximum of a demographic, as in { age = [18, 99] }."
    )
    continue_key: Key = Field("space", description="Advances the pages of text.")
    back_key: Key = Field("backspace", description="Goes back a page of instructions.")
    agree_key: Key = Field(
        "y", description="Gives consent. On a German keyboard, Linux and macOS call the key marked Z so."
    )
    decline_key: Key = Field("n", description="Declines it.")
    texts: Texts = Texts.model_construct()

    def get_keys(self) -> dict[str, str]:
        """Return the key for each placeholder of the texts."""
        return {name.removesuffix("_key"): key for name, key in self if name.endswith("_key")}

    @model_validator(mode="after")
    def _check_keys_and_ranges(self) -> Self:
        keys = list(self.get_keys().values())
        if len(set(keys)) < len(keys):
            raise ValueError(f"continue_key, back_key, agree_key and decline_key must all differ, got {keys}")
        for name, (minimum, maximum) in self.ranges.items():
            if name in self.choices:
                raise ValueError(f"{name} is in both choices and ranges. Remove it from one of them")
            if minimum > maximum:
                raise ValueError(f"ranges.{name} must be [minimum, maximum], got [{minimum:g}, {maximum:g}]")
        return self


class Markers(Settings):
    """Event markers for EEG and other recordings, at each onset and response."""

    lsl_stream: str = Field("", description="The name of a Lab Streaming Layer stream to open. Empty: none.")
    serial_port: str = Field(
        "", description='A port to write one-byte codes to, such as "COM3" or "/dev/ttyUSB0". Empty: none.'
    )
    serial_baud: int = Field(115200, gt=0, description="That port's baud rate.")
    serial_pulse: float = Field(
        0, ge=0, le=0.1, description="Write 0 this many seconds after each code, to end the pulse. 0: never."
    )

    @model_validator(mode="after")
    def _check_pulse_has_port(self) -> Self:
        if self.serial_pulse and not self.serial_port:
            raise ValueError("serial_pulse needs a serial_port")
        return self
