"""The `[design]` section of the study file: groups, sessions, and the settings that they override."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ...core.settings import Names, Settings

CHANGE_EXAMPLE = """\
[[design.changes]]
group = "trained"
session = ["day-1", "day-2"]
tasks = ["rotation"]
rotation.test_trials = 192"""


class StudyDesign(Settings):
    """The groups and the repeated sessions of the study. With both empty, it has one group and one session."""

    groups: Names = Field((), description='The groups, such as ["control", "trained"]. List a control group first.')
    assign: Literal["random", "entered"] = Field(
        "random",
        description='"random": each new participant is assigned to a group by permuted blocks. "entered": '
        "the experimenter is asked, as for patients and controls.",
    )
    stratify: tuple[str, ...] = Field(
        (), description='Demographics within which random groups are balanced, such as ["sex"].'
    )
    sessions: Names = Field((), description='The sessions in their order, such as ["pre", "post"].')
    parallel_forms: bool = Field(
        True, description="Give each session of a task different objects. false: all sample from the entire bank."
    )
    changes: tuple[dict[str, Any], ...] = Field(
        (),
        description="A group, a session, or both may have only some of the tasks, or other settings for them. "
        "Add a section like this for each change; a later one takes precedence:",
        examples=[CHANGE_EXAMPLE],
    )

    @model_validator(mode="after")
    def _check_stratify(self) -> Self:
        if self.stratify and not (self.groups and self.assign == "random"):
            raise ValueError(
                f'stratify needs groups and assign = "random", got groups = {list(self.groups)} and '
                f'assign = "{self.assign}"'
            )
        if "group" in self.stratify:
            raise ValueError('stratify must list demographics, such as "sex", got "group"')
        return self
