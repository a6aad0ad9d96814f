"""The base settings of every task's section of the study file: its procedure, and the design of its bank."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from .keys import check_placeholders
from .settings import Name, OmitIfDefault, Settings, check_distinct_names

MAX_POOL = 100_000
MAX_VARIANTS = 8
PAGES_DESCRIPTION = (
    "Pages of instructions, in any language. {} stand for the participant's keys. "
    'A page that is the name of an image beside this file, such as "intro.png", shows that image. '
    "The default pages are adapted to the other settings."
)
SPEED_INSTRUCTION = "Answer as quickly as you can without making mistakes."
REMINDER_DESCRIPTION = "Shown before each block of trials."


def _reject_duplicates(values: tuple[object, ...]) -> tuple[object, ...]:
    if len(set(values)) < len(values):
        raise ValueError("lists a value twice")
    return values


def _check_exposure(exposure: float, info: ValidationInfo) -> float:
    if 0 < (deadline := info.data.get("deadline", 0)) <= exposure:
        raise ValueError(f"must be shorter than deadline ({deadline:g}), which also counts from the onset")
    return exposure


DISTINCT = AfterValidator(_reject_duplicates)
Pages = Annotated[tuple[str, ...], BeforeValidator(lambda pages: [pages] if isinstance(pages, str) else pages)]
Pool = Annotated[
    int,
    Field(
        ge=2,
        le=MAX_POOL,
        description="Test trials in the pool that each participant's are drawn from; rounded up to a balanced number.",
    ),
]
Exposure = Annotated[
    float,
    OmitIfDefault,
    Field(ge=0, le=30, description="Seconds until the screen goes blank; a response is still possible. 0: no limit."),
    AfterValidator(_check_exposure),
]


class Design(Settings):
    """The contents of the bank."""

    size: int = Field(512, ge=64, le=2048, description="Width and height of an image, in pixels.")
    pool: Pool = 192
    practice_pool: int = Field(16, ge=0, le=MAX_POOL, description="Practice trials in the pool, likewise.")

    @property
    def has_custom_images(self) -> bool:
        """Whether the images are user files instead of renderings."""
        return False


class Procedure(Settings):
    """How a task is run. Durations are in seconds, and are shown as whole frames.

    A task adds a setting `NAME_key` for each of its answers, and for any other key that it takes. If it adds the
    setting `counterbalance_keys`, that sets `swaps_keys`.
    """

    CAPTIONS: ClassVar[Mapping[str, str]] = {}  # By the name of the bank's example image.

    instructions: Pages = Field((), description=PAGES_DESCRIPTION.format("Names in braces"))
    reminder: str = Field("", description=REMINDER_DESCRIPTION)
    teach: Annotated[bool, OmitIfDefault] = Field(
        False,
        description="Illustrate the default instructions; and in practice show the keys, and keep the images visible "
        "with the correct response, four times as long after an error.",
    )
    captions: Annotated[dict[str, str], OmitIfDefault] = Field(
        {},
        description="To illustrate custom instructions: a text for each image in the bank's examples directory, "
        'as in { same-plane = "…" }.',
    )
    practice_trials: int = Field(16, ge=0, le=10_000, description="Practice trials, with feedback.")
    pass_mark: float = Field(
        0, ge=0, le=1, description="Proportion correct that practice must reach, such as 0.75. 0: none."
    )
    practice_tries: int = Field(
        2, ge=1, le=20, description="Maximum rounds of practice to reach it. After the last, the task is skipped."
    )
    feedback_on_test_items: Annotated[bool, OmitIfDefault] = Field(
        False,
        description="Give feedback in practice even if it must show items of the test, as when a task has only a few "
        "stimuli.",
    )
    test_trials: int = Field(96, ge=1, le=100_000, description="Test trials.")
    break_every: int = Field(48, ge=0, description="Test trials in a block, between breaks. 0: no breaks.")
    max_run: int = Field(3, ge=1, description="At most this many trials in a row have the same correct response.")
    fixation: float = Field(0.5, ge=0, le=30, description="Seconds of the fixation cross.")
    deadline: float = Field(20, ge=0, le=120, description="Seconds to respond in. 0: no limit.")
    feedback: float = Field(0.75, ge=0, le=30, description="Seconds of feedback.")
    interval: float = Field(
        0.5, ge=0, le=30, description="Seconds of blank screen between trials; longer if loading takes longer."
    )
    size_deg: float = Field(12, ge=1, le=80, description="The longer side of one image, in degrees of visual angle.")
    gap_deg: float = Field(1, ge=0, le=40, description="Between the left and the right image, in degrees.")
    respond_with: Annotated[Literal["keys", "mouse", "touch"], OmitIfDefault] = Field(
        "keys", description='"keys"; or "mouse" or "touch", for buttons on the screen, whose RTs are less exact.'
    )
    variants: Annotated[dict[Name, dict[str, Any]], AfterValidator(check_distinct_names)] = Field(
        {},
        max_length=MAX_VARIANTS,
        description="To have each participant do the task in several ways, one after another and in a counterbalanced "
        "order, add a section for each, with the settings that differ:",
        examples=["[{section}.variants.timed]\ndeadline = 3\n[{section}.variants.untimed]\ndeadline = 0"],
    )
    bank: Design = Design.model_construct()

    def get_keys(self) -> dict[str, str]:
        """Return the key for each placeholder of the texts, before counterbalancing."""
        return {name.removesuffix("_key"): key for name, key in self if name.endswith("_key")}

    @property
    def swaps_keys(self) -> bool:
        """Whether half of the participants have the response keys in reverse order."""
        return bool(getattr(self, "counterbalance_keys", False))

    @property
    def uses_mouse(self) -> bool:
        return self.respond_with == "mouse"

    @property
    def uses_keys(self) -> bool:
        return self.respond_with == "keys"

    def get_default_texts(self) -> tuple[tuple[str, ...], str]:
        """Return the default instructions and reminder, adapted to the other settings."""
        fields = type(self).model_fields
        return fields["instructions"].default, fields["reminder"].default

    @property
    def displayed_pages(self) -> tuple[str, ...]:
        """The instructions that are shown."""
        return self.get_default_texts()[0] if self.is_default("instructions") else self.instructions

    @property
    def displayed_reminder(self) -> str:
        """The reminder that is shown."""
        return self.get_default_texts()[1] if self.is_default("reminder") else self.reminder

    def get_default_captions(self) -> Mapping[str, str]:
        return self.CAPTIONS

    @property
    def displayed_captions(self) -> Mapping[str, str]:
        """The captions of the examples that are shown. The defaults are English, so custom instructions omit them."""
        default_captions = self.get_default_captions() if self.is_default("instructions") else {}
        return {**default_captions, **self.captions} if self.teach else {}

    def find_incompatibility(self, image_columns: Collection[str]) -> str:
        """Return the reason why trials with `image_columns` cannot run with these settings, or an empty string."""
        return ""

    def to_protocol(self) -> dict[str, Any]:
        """Return the settings that are stored with a run, and must be equal for it to resume."""
        fields = type(self).model_fields
        omitted = [name for name, field in fields.items() if OmitIfDefault in field.metadata and self.is_default(name)]
        texts = {"instructions": list(self.displayed_pages), "reminder": self.displayed_reminder}
        return self.model_dump(mode="json", exclude={"bank", "variants", *omitted}) | texts

    @model_validator(mode="after")
    def _validate_settings(self) -> Self:
        self._check_distinct_keys()
        if self.pass_mark and not self.practice_trials:
            raise ValueError(f"pass_mark = {self.pass_mark:g} needs practice_trials of at least 1")
        example_names = self.get_default_captions()
        if unknown_names := sorted(self.captions.keys() - example_names.keys()):
            choices = ", ".join(example_names) or "none"
            raise ValueError(f"captions names {unknown_names[0]}, but the examples are: {choices}")
        self._check_text_placeholders()
        return self

    def _check_distinct_keys(self) -> None:
        name_by_key: dict[str, str] = {}
        for name, key in self.get_keys().items():
            if key in name_by_key:
                raise ValueError(f'{name_by_key[key]}_key and {name}_key are both "{key}". Set one to a different key')
            name_by_key[key] = name

    def _check_text_placeholders(self) -> None:
        texts_by_setting = {
            "instructions": self.displayed_pages,
            "reminder": [self.displayed_reminder],
            "captions": list(self.captions.values()),
        }
        for name, texts in texts_by_setting.items():
            try:
                check_placeholders(" ".join(texts), ["continue", *self.get_keys()])
            except ValueError as error:
                raise ValueError(f"{name} {error}") from None
