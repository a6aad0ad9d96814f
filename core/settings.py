"""The base of every section of `study.toml`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

MAX_DIFFERENCE_LENGTH = 70  # Characters.


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,23}", name):
        raise ValueError("will be part of a file name, so it must have at most 24 letters (a to z), digits, - and _")
    return name


def check_distinct_names(names: Any) -> Any:
    """Return `names`, which must differ in more than case (Windows ignores it) and leading zeros (Excel drops them)."""
    if len({re.sub(r"(?<!\d)0+(?=\d)", "", name.lower()) for name in names}) < len(names):
        raise ValueError("has two names that differ only in case or leading zeros, or not at all")
    return names


Name = Annotated[
    str, BeforeValidator(lambda name: str(name) if type(name) is int else name), AfterValidator(_check_name)
]
Names = Annotated[tuple[Name, ...], AfterValidator(check_distinct_names)]


class OmitIfDefault:
    """Marks a setting that protocols omit while it has its default, so that they equal those stored without it."""


class Settings(BaseModel):
    """A section of the study file. A field's description becomes its comment in the file that `init` writes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def is_default(self, name: str) -> bool:
        return bool(getattr(self, name) == type(self).model_fields[name].default)


def list_differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Return the name of each setting that differs, with both values if they fit on a short line."""
    differences = []
    for name in dict.fromkeys([*before, *after]):
        old_value = before.get(name, "its default")
        new_value = after.get(name, "its default")
        if old_value != new_value:
            text = f"{name} from {old_value} to {new_value}"
            differences.append(name if len(text) > MAX_DIFFERENCE_LENGTH or "\n" in text else text)
    return differences


def merge_settings(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` recursively updated with `overrides`."""
    merged = dict(settings)
    for name, value in overrides.items():
        are_both_sections = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = merge_settings(merged[name], value) if are_both_sections else value
    return merged
