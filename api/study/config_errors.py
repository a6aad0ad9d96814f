"""Error messages for an invalid study file, with hints on how to fix it."""

import json
import re
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

MAX_REPORTED_ERRORS = 3
SYNTAX_HINTS = {
    r"^```": "Delete it: it marks code in a chat or a web page",
    r"=\s*\[?[“”„‘’]": 'Use straight quotes: "',
    r"^[^#\"']*[\u00a0\u200b\u202f\ufeff]": "It contains an invisible character, such as a no-break space. Retype it",
    r"=\s*-?\d+,\d+\s*(#|$)": "Write decimals with a point, as in 0.5, and no thousands separator",
    r"=\s*\.\d": "Write a 0 before the point, as in 0.5",
    r"=\s*(True|False|TRUE|FALSE|yes|no)\s*(#|$)": "Write true or false, in lower case",
    r"=\s*\[?0\d": 'Drop the leading zero of a number; put an id in quotes, as in "007"',
    r"=\s*[\d.]+\s*[a-zA-Z°%]+\s*(#|$)": "Write the number alone, in the unit that the comment above it names",
    r"=\s*\"[^\"]*\\": "Write a path with forward slashes",
    r"=\s*\[?[^\W\d]": 'Put text in quotes, as in "text"',
}
REASON_BY_ERROR_TYPE = {
    "tuple_type": "should be a list in square brackets",
    "list_type": "should be a list in square brackets",
    "string_type": "should be text in quotes",
    "model_type": "should be a section, with its name in square brackets",
    "too_short": "should list at least one value",
    "string_pattern_mismatch": "should have only letters, digits, - and _, and at most 16",
}


def format_syntax_error(error: tomllib.TOMLDecodeError, text: str) -> str:
    """Return a message that quotes the invalid line of `text`, with a hint if it matches `SYNTAX_HINTS`."""
    if error.pos >= len(error.doc):
        return f"{error}. A quote or a bracket is not closed."
    line = text.split("\n")[error.lineno - 1].strip(" \t")
    if "overwrite" in error.msg or "twice" in error.msg:
        return f"line {error.lineno}, {line!r}, is set a second time. Keep one of the two."
    hint = next((hint for pattern, hint in SYNTAX_HINTS.items() if re.search(pattern, line)), error)
    return f"line {error.lineno}, {line[:80]!r}, is not valid TOML. {hint}."


def format_validation_error(error: ValidationError, model: type[BaseModel]) -> str:
    """Return one line that describes the first `MAX_REPORTED_ERRORS` invalid settings of `model`."""
    # Pydantic also reports a list whose only value is invalid as too short.
    errors = [details for details in error.errors() if not (details["type"] == "too_short" and details["input"])]
    sentences = [_format_details(details, model) for details in errors[:MAX_REPORTED_ERRORS]]
    if len(errors) > MAX_REPORTED_ERRORS:
        sentences.append(f"And {len(errors) - MAX_REPORTED_ERRORS} more")
    return " ".join(sentence if sentence.endswith("?") else f"{sentence}." for sentence in sentences)


def find_booleans_read_as_numbers(raw_value: Any, validated_value: Any, name: str = "") -> Iterator[str]:
    """Yield the dotted name of each numeric setting whose raw value is a boolean, which pydantic coerces to 1 or 0."""
    if isinstance(raw_value, dict):
        for key in raw_value.keys() & validated_value.keys():
            child_name = f"{name}.{key}".lstrip(".")
            yield from find_booleans_read_as_numbers(raw_value[key], validated_value[key], child_name)
    elif isinstance(raw_value, bool) and not isinstance(validated_value, bool):
        yield name


def describe_settings(model: type[BaseModel]) -> dict[tuple[str, ...], str]:
    """Return the description of every section and setting of `model`, by key path."""
    descriptions: dict[tuple[str, ...], str] = {}
    for name, field in model.model_fields.items():
        key = field.alias or name
        descriptions[(key,)] = field.description or ""
        if isinstance(field.default, BaseModel):
            for path, description in describe_settings(type(field.default)).items():
                descriptions[key, *path] = description
    return descriptions


def _format_details(details: ErrorDetails, model: type[BaseModel]) -> str:
    path = tuple(part for part in details["loc"] if isinstance(part, str) and part != "[key]")
    name = ".".join(path)
    value = details["input"]
    if details["type"] == "extra_forbidden":
        return f"{name} is not a setting. Did you mean {_find_closest_setting(path, model)}?"
    reason = REASON_BY_ERROR_TYPE.get(details["type"]) or re.sub(r"^(Value error,|Input) ", "", details["msg"])
    if isinstance(value, dict):
        return f"in [{name}], {reason}" if name else reason
    if details["type"] == "literal_error":
        choices = re.findall(r"'(.+?)'", reason)
        if matches := get_close_matches(str(value).lower(), choices, n=1):
            reason += f'. Did you mean "{matches[0]}"?'
    # An out-of-range value is often in another unit, which the description states.
    is_out_of_range = details["type"].startswith(("less_than", "greater_than"))
    if is_out_of_range and (description := describe_settings(model).get(path)):
        reason += f" ({description.rstrip('.')})"
    return f"{name} = {_format_value(value)} {reason}"


def _format_value(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) < 50 else f"{text[:45]}..."


def _find_closest_setting(path: tuple[str, ...], model: type[BaseModel]) -> str:
    """Return a similar name in the section of `path`, or else the closest section that has exactly this name."""
    name = path[-1]
    valid_paths = describe_settings(model)
    sibling_names = [candidate[-1] for candidate in valid_paths if candidate[:-1] == path[:-1]]
    same_name_paths = [".".join(candidate) for candidate in valid_paths if candidate[-1] == name]
    matches = (
        get_close_matches(name.lower(), sibling_names, n=1, cutoff=0.85)
        or get_close_matches(".".join(path), same_name_paths, n=1, cutoff=0)
        or get_close_matches(name.lower(), sibling_names, n=1, cutoff=0)
    )
    return matches[0]
