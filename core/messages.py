"""Message formatting. Options and commands are formatted for the caller: a shell, the desk window, or Python."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

# Parameters whose flag is not their name.
FLAG_BY_PARAMETER = {
    "columns": "column",
    "values": "value",
    "patterns": "pattern",
    "constants": "set",
    "factors": "factor",
    "demographics": "demographic",
}
COMMAND_BY_FUNCTION = {"import_data": "import"}
MAX_NAMES = 12

_in_shell = False
_button_labels: Mapping[str, str] = {}


@contextmanager
def use_shell_syntax(buttons: Mapping[str, str] | None = None) -> Iterator[None]:
    """Format options and commands for a shell. `buttons` maps some of their names to a window's button labels."""
    global _in_shell, _button_labels
    previous_state = (_in_shell, _button_labels)
    _in_shell = True
    _button_labels = buttons or {}
    try:
        yield
    finally:
        _in_shell, _button_labels = previous_state


def format_option(name: str, value: bool | str | float | Sequence[str] | Mapping[str, str] | None = None) -> str:
    """Return `--rt-unit ms` or `rt_unit="ms"`. If `value` is None, return only the name."""
    if name in _button_labels:
        return f"“{_button_labels[name]}”"
    if not _in_shell:
        return name if value is None else f"{name}={_format_literal(value)}"
    flag = "--" + FLAG_BY_PARAMETER.get(name, name).replace("_", "-")
    if value is None or value is True:
        return flag
    if isinstance(value, Mapping):
        value = [f"{left}={right}" for left, right in value.items()]
    words = [str(value)] if isinstance(value, str | int | float) else value
    return " ".join(f"{flag} {_quote(word)}" for word in words)


def format_command(name: str, *arguments: str | Path, **options: bool | str | float) -> str:
    """Return `cubeturn build study` or `cubeturn.build("study")`."""
    if name in _button_labels:
        return format_option(name)
    formatted_options = [format_option(parameter, value) for parameter, value in options.items()]
    format_argument = _quote if _in_shell else _format_literal
    formatted_arguments = [format_argument(str(argument)) for argument in arguments]
    if _in_shell:
        command = COMMAND_BY_FUNCTION.get(name, name).replace("_", "-")
        return " ".join(["cubeturn", command, *formatted_arguments, *formatted_options])
    return f"cubeturn.{name}({', '.join([*formatted_arguments, *formatted_options])})"


def format_count(number: int, singular: str, plural: str = "") -> str:
    """Return "1 trial" or "1,200 trials". `plural` defaults to `singular` plus s."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def join_words(items: Iterable[object], conjunction: str = "and") -> str:
    """Return `items` as "a, b and c"."""
    *others, last = [str(item) for item in items] or [""]
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def join_truncated(items: Iterable[object], max_count: int = MAX_NAMES) -> str:
    """Return the first `max_count` of `items`, and the number of the remaining ones."""
    names = [str(item) for item in items]
    text = ", ".join(names[:max_count])
    omitted_count = len(names) - max_count
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def format_label(name: str) -> str:
    """Return the column `name` with spaces for underscores."""
    return name.replace("_", " ")


def capitalise_first(words: str) -> str:
    """Uppercase the first letter of `words`. Unlike `str.capitalize`, preserve the case of the others."""
    return words[:1].upper() + words[1:]


def lowercase_first(words: str) -> str:
    return words if words.startswith("RT") else words[:1].lower() + words[1:]


def _format_literal(value: object) -> str:
    return repr(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)


def _quote(word: str) -> str:
    """Quote `word` for the shell. On Windows, characters that are special inside double quotes become *."""
    if os.name != "nt":
        return shlex.quote(word)
    if re.fullmatch(r"[\w=.:/\\-]+", word):
        return word
    return '"{}"'.format(re.sub(r'["$`%]', "*", word))  # cmd.exe accepts only double quotes.
