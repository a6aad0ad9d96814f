"""Arguments that the commands share. The study directory is optional, and defaults to the current directory."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ...core.errors import UserError

CURRENT_DIRECTORY = Path()
StudyDirectory = Annotated[Path, typer.Argument(help="The study directory.", show_default="the current directory")]
# A string, because if the study is omitted, this receives the next argument, which may be a URL.
OptionalStudyArgument = Annotated[
    str, typer.Argument(metavar="[STUDY]", help="The study directory.", show_default="the current directory")
]


def get_defaults(api_function: Callable[..., object]) -> dict[str, Any]:
    """Return the defaults of `api_function` by parameter name, so that its command need not repeat them."""
    return {name: parameter.default for name, parameter in inspect.signature(api_function).parameters.items()}


def is_study(path: str | Path) -> bool:
    return Path(path).name == "study.toml" or (Path(path) / "study.toml").is_file()


def parse_study_and_directory(first: str, second: Path | None) -> tuple[Path, Path]:
    """Parse the arguments `[STUDY] DIR`."""
    if second:
        return Path(first), second
    if is_study(first) or not is_study(CURRENT_DIRECTORY):
        raise UserError(
            "Pass the study directory, and then a new output directory. Inside the study, the second is enough."
        )
    return CURRENT_DIRECTORY, Path(first)


def parse_study_and_files(first: str, remaining: list[str]) -> tuple[Path, list[str]]:
    """Parse the arguments `[STUDY] FILE...`. An empty or new directory that is followed by files is a new study."""
    first_path = Path(first)
    if is_study(first_path) or not is_study(CURRENT_DIRECTORY):
        return first_path, remaining
    if first_path.is_dir() and remaining and any(first_path.iterdir()):
        raise UserError(
            f"{first} could be a new study, or data for this one. For data, put a . before it; a new study needs init."
        )
    is_url_or_glob = "://" in first or "*" in first
    is_data_directory = first_path.is_dir() and not remaining
    if is_url_or_glob or is_data_directory or first_path.is_file():
        return CURRENT_DIRECTORY, [first, *remaining]
    return first_path, remaining
