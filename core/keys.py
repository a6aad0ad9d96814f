"""Key names, and the placeholders that stand for them in texts."""

import re
import string
from collections.abc import Collection
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

STOP_KEY = "escape"
# The names that PsychoPy's keyboard tables share on Windows, macOS and Linux.
KEY_NAMES = (
    *string.ascii_lowercase,
    *string.digits,
    *(f"num_{digit}" for digit in string.digits),
    *("space", "return", "tab", "backspace", "left", "right", "up", "down", "pageup", "pagedown", "home", "end"),
    *("comma", "period", "slash", "semicolon", "apostrophe", "minus", "equal", "backslash"),
    *("bracketleft", "bracketright", "lshift"),
)
KEY_SYNONYMS = {"enter": "return", "spacebar": "space", " ": "space", ",": "comma", ".": "period"}
KEY_SYNONYMS |= {"/": "slash", ";": "semicolon", "'": "apostrophe", "-": "minus", "=": "equal"}
PLACEHOLDER = re.compile(r"\{(\w+)\}")


def get_button_name(index: int) -> str:
    """Return the key name that is recorded for the on-screen button at `index`, counted from the left."""
    return f"button_{index + 1}"


def _parse_key_name(key: Any) -> str:
    name = KEY_SYNONYMS.get(str(key).lower(), str(key).lower())
    if name == STOP_KEY:
        raise ValueError("is reserved for stopping a session")
    if name in KEY_NAMES:
        return name
    matches = get_close_matches(name, KEY_NAMES, n=1)
    hint = f'Did you mean "{matches[0]}"?' if matches else 'Use a letter, a digit or a name such as "left"'
    raise ValueError(f"is not the name of a key. {hint}")


def check_placeholders(text: str, names: Collection[str]) -> str:
    """Return `text`. Raise `ValueError` if it has a placeholder that is not in `names`."""
    for placeholder in PLACEHOLDER.findall(text):
        if placeholder not in names:
            allowed = ", ".join(f"{{{name}}}" for name in names) or "none"
            raise ValueError(f"has the unknown placeholder {{{placeholder}}}. It can take: {allowed}")
    return text


def make_placeholder_validator(*placeholders: str) -> AfterValidator:
    """Return a validator for a text that may contain only `placeholders` in braces."""
    return AfterValidator(lambda text: check_placeholders(text, placeholders))


def fill_placeholders(text: str, **values: object) -> str:
    """Return `text` with `values` substituted. Unlike `str.format`, it preserves any other braces."""
    return PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), text)


Key = Annotated[str, BeforeValidator(_parse_key_name)]
