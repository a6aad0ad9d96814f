"""The study file, `study.toml`: its schema, parsing and validation."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError, create_model

from ...analysis.settings import AnalysisSettings
from ...core.errors import UserError
from ...core.json_records import check_format
from ...core.messages import format_command
from ...core.procedure import DISTINCT, Procedure
from ...core.settings import Settings
from ...core.task import Task
from ...experiments.settings import Markers, Screen, Session
from ...participants.design.settings import StudyDesign
from ...participants.exclusion_rules import Exclusions
from ...tasks.registry import BUNDLED_TASKS, DEFAULT_TASKS
from .config_errors import find_booleans_read_as_numbers, format_syntax_error, format_validation_error

FORMAT_VERSION = 1
FILE_NAME = "study.toml"


class StudyConfig(Settings):
    """A cubeturn study. Every setting is listed, so change what you need and leave the rest.

    After a change to `seed`, `tasks`, `design` or a bank section, run `cubeturn build` again.
    """

    format: int = Field(
        FORMAT_VERSION, ge=1, le=FORMAT_VERSION, description="The version of this file's format. Do not change it."
    )
    seed: int = Field(1, ge=0, description="Determines the banks, and each participant's sample and order of trials.")
    tasks: Annotated[tuple[str, ...], DISTINCT] = Field(
        DEFAULT_TASKS,
        min_length=1,
        description=f"The tasks of a session: any of {', '.join(BUNDLED_TASKS)}; or a custom task, by the name "
        "of its .py file beside this one. Such a file is a program, which runs only after `cubeturn trust`.",
    )
    design: StudyDesign = StudyDesign.model_construct()
    screen: Screen = Screen.model_construct()
    session: Session = Session.model_construct()
    exclusions: Exclusions = Exclusions.model_construct()
    analysis: AnalysisSettings = AnalysisSettings.model_construct()
    markers: Markers = Markers.model_construct()

    def get_procedure(self, task: str) -> Procedure:
        """Return the section of `task`, whose `bank` is the design of its stimuli."""
        section: Procedure = getattr(self, _get_field_name(task))
        return section


def _get_field_name(task: str) -> str:
    return f"task_{task.replace('-', '_')}"


@cache
def _create_config_model(sections: tuple[tuple[str, type[Procedure]], ...]) -> type[StudyConfig]:
    """Return a subclass of `StudyConfig` with a field for each (task name, settings class) in `sections`."""
    fields: dict[str, Any] = {
        _get_field_name(name): (settings, Field(settings.model_construct(), alias=name)) for name, settings in sections
    }
    return create_model("StudyConfig", __base__=StudyConfig, __doc__=StudyConfig.__doc__, **fields)


def get_study_directory(path: str | Path) -> Path:
    """Return the study directory, where `path` is that directory or its study file."""
    path = Path(path)
    return path.parent if path.name == FILE_NAME else path


def check_settings(settings: dict[str, Any], tasks: Mapping[str, Task], source: str | Path) -> StudyConfig:
    """Validate the nested `settings`. `source` prefixes the error message."""
    if reserved_names := sorted(tasks.keys() & StudyConfig.model_fields.keys()):
        raise UserError(f"A task cannot be called {reserved_names[0]}, which is a section of {FILE_NAME}. Rename it.")
    config_model = _create_config_model(tuple((name, task.settings) for name, task in tasks.items()))
    try:
        config = config_model.model_validate(settings)
    except ValidationError as error:
        raise UserError(f"{source}: {format_validation_error(error, config_model)}") from None
    coerced_names = find_booleans_read_as_numbers(settings, config.model_dump(by_alias=True))
    if name := next(coerced_names, None):
        raise UserError(f"{source}: {name} should be a number, not true or false.")
    return config


def read_settings(path: str | Path) -> dict[str, Any]:
    """Parse the study file at or in `path`. Only its encoding, syntax and format version are checked."""
    file = get_study_directory(path) / FILE_NAME
    if not file.is_file():
        raise UserError(f"There is no {file}. Check the path, or create a study: {format_command('init', file.parent)}")
    try:
        text = file.read_text(encoding="utf-8-sig")
        settings = tomllib.loads(text)
    except UnicodeDecodeError:
        raise UserError(f"{file} is not in UTF-8. Save it again with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file}: {format_syntax_error(error, text)}") from None
    if not settings:
        raise UserError(f"{file} is empty. Restore it, or delete it and run: {format_command('init', file.parent)}")
    check_format(settings.get("format"), FORMAT_VERSION, file)
    return settings
