"""The settings of banks of rotated objects."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from ...core.angles import is_in_radians
from ...core.messages import join_words
from ...core.procedure import DISTINCT, MAX_POOL, Design, Pool
from ...core.task import IDENTIFIER_PATTERN, StimulusFamily
from ..cubes.design import CUBES, Cubes
from ..custom.design import CustomImageDesign
from ..meshes.design import MESHES, Meshes
from ..shapes_2d.design import IMAGE_FILES, LETTERS, POLYGONS, Letters, Polygons

Ground = Literal["light", "dark"]
Axes = Annotated[tuple[Literal["depth", "plane"], ...], DISTINCT, Field(min_length=1)]
AXES_DESCRIPTION = (
    'Rotation in "depth" (about the vertical), in the picture "plane", or both. Flat families have only the plane.'
)
RESERVED_ANSWERS = ("continue", "timeout", "invalid", "fixation", "stimulus", "feedback", "blank", "check")


def _format_family_names(families: Iterable[StimulusFamily]) -> str:
    return join_words((f'"{family.name}"' for family in families), "or")


def _make_family_field(families: tuple[StimulusFamily, ...]) -> Any:
    return Field(families[0].name, description=f"The stimuli: {_format_family_names(families)}.")


class RotatedDesign(Design):
    """The base settings of banks of rotated objects."""

    FAMILIES: ClassVar[tuple[StimulusFamily, ...]]
    EXCLUSION_REASON: ClassVar[str] = ""  # The reason why this task excludes the other families.

    family: str
    angles: Annotated[tuple[Annotated[float, Field(ge=0, le=180)], ...], DISTINCT] = Field(
        (0, 60, 120, 180),
        min_length=1,
        description="Angles in degrees, 0 to 180; each is used in both directions. Shepard and Metzler used "
        "steps of 20.",
    )
    ground: Ground = Field("light", description='"light" or "dark".')
    folder: str = Field(
        "",
        description="For meshes (STL, OBJ, PLY, GLB) or flat images: their directory, relative to this file. "
        "Those in its subdirectory practice are reserved for practice.",
    )

    @field_validator("angles")
    @classmethod
    def _validate_angles(cls, angles: tuple[float, ...]) -> tuple[float, ...]:
        if is_in_radians(angles):
            raise ValueError("seems to be in radians. Give degrees, as in [0, 60, 120, 180]")
        return angles

    @field_validator("family")
    @classmethod
    def _validate_family(cls, name: str) -> str:
        if name not in [family.name for family in cls.FAMILIES]:
            raise ValueError(f"must be {_format_family_names(cls.FAMILIES)}{cls.EXCLUSION_REASON}")
        return name

    @model_validator(mode="before")
    @classmethod
    def _set_default_axes(cls, settings: Any) -> Any:
        flat_families = [family.name for family in cls.FAMILIES if not family.has_depth]
        if isinstance(settings, dict) and settings.get("family") in flat_families:
            return {"axes": ("plane",), **settings}
        return settings

    @model_validator(mode="after")
    def _validate_family_settings(self) -> Self:
        family = next(candidate for candidate in self.FAMILIES if candidate.name == self.family)
        if self.has_custom_images and not self.is_default("family"):
            hint = "name their directory in folder" if family.reads_files else "omit one or the other"
            raise ValueError(f'pictures and conditions give finished trials, so with family = "{self.family}" {hint}')
        if family.reads_files and not self.folder:
            raise ValueError(f'family = "{self.family}" needs their directory, as in folder = "{self.family}"')
        if self.is_default("family"):
            self._reject_unused_settings(family)
        if "depth" in getattr(self, "axes", ()) and not family.has_depth and not self.has_custom_images:
            raise ValueError(
                f"{self.family} are flat, and a 180° rotation in depth makes a flat shape its own mirror image, so "
                'there would be no correct response. Set axes = ["plane"]'
            )
        return self

    def _reject_unused_settings(self, family: StimulusFamily) -> None:
        """Raise `ValueError` if a setting is changed that applies only to families other than `family`."""
        names = [name for candidate in self.FAMILIES for name in candidate.settings]
        for name in names:
            if name not in family.settings and not self.is_default(name):
                applicable_families = [candidate for candidate in self.FAMILIES if name in candidate.settings]
                raise ValueError(f"{name} would do nothing. Set family to {_format_family_names(applicable_families)}")


class ObjectDesign(Meshes, Cubes, RotatedDesign):
    """The base settings of the two tasks with pairs of objects."""


class RotationDesign(CustomImageDesign, Polygons, Letters, ObjectDesign):
    """Pairs of objects that are the same or mirror images."""

    FAMILIES = (CUBES, LETTERS, POLYGONS, MESHES, IMAGE_FILES)

    family: str = _make_family_field(FAMILIES)
    axes: Axes = Field(("depth", "plane"), description=AXES_DESCRIPTION)
    pool: Pool = 464
    practice_pool: int = Field(32, ge=0, le=MAX_POOL, description="Practice trials in the pool, likewise.")


class ActionDesign(ObjectDesign):
    """Pairs in depth, whose right-hand object can be rotated."""

    FAMILIES = (CUBES, MESHES)
    EXCLUSION_REASON = ", as the object is rotated in depth, which makes a flat shape its own mirror image"

    family: str = _make_family_field(FAMILIES)
    mirror_pairs: int = Field(
        8,
        ge=1,
        le=200,
        description="For cubes: the number of objects, each with its mirror image, that are rendered through 360°.",
    )
    frames: int = Field(120, ge=24, le=720, description="Images in a full rotation; 120 gives steps of 3°.")


class ParityDesign(CustomImageDesign, Meshes, Letters, RotatedDesign):
    """Single objects, rotated from upright, that are normal or mirrored."""

    FAMILIES = (LETTERS, MESHES, IMAGE_FILES)
    EXCLUSION_REASON = ", as participants must know an object's normal handedness and its upright orientation"

    family: str = _make_family_field(FAMILIES)
    axes: Axes = Field(("plane",), description=AXES_DESCRIPTION)
    answers: Annotated[tuple[str, str], DISTINCT] = Field(
        ("normal", "mirror"),
        description='What an object and its mirror image are called, such as ["right", "left"] for a right hand.',
    )

    @field_validator("answers")
    @classmethod
    def _validate_answers(cls, answers: tuple[str, str]) -> tuple[str, str]:
        if not all(IDENTIFIER_PATTERN.fullmatch(answer) and answer not in RESERVED_ANSWERS for answer in answers):
            reserved = join_words(RESERVED_ANSWERS, "or")
            raise ValueError(f"may contain only lowercase letters (a to z), digits and _, and be none of {reserved}")
        return answers
