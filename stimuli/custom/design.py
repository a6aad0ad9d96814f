"""The settings of a bank that can be made from custom images."""

from typing import Self

from pydantic import Field, model_validator

from ...core.procedure import Design


class CustomImageDesign(Design):
    """The settings that replace rendered images by custom ones."""

    pictures: str = Field(
        "",
        description="To use your own images: their directory, relative to this file. "
        "The settings that describe rendered images are then ignored.",
    )
    conditions: str = Field(
        "",
        description="Their PsychoPy conditions file (csv or xlsx), relative to this file. "
        "Rotation images named as Ganis and Kievit's (01_50_R.jpg) need none.",
    )
    columns: dict[str, str] = Field(
        {}, description='Your names for the standard columns, where they differ, as in { left = "stimL" }.'
    )
    values: dict[str, str] = Field(
        {}, description='Your codes for the standard values, where they differ, as in { same = "s", mirror = "d" }.'
    )

    @property
    def has_custom_images(self) -> bool:
        return bool(self.pictures or self.conditions)

    @model_validator(mode="after")
    def _require_conditions(self) -> Self:
        if (self.columns or self.values) and not self.conditions:
            raise ValueError("columns and values describe a conditions file, so set conditions too")
        return self
