"""Parsing of nested experiment logs into flat trial records: E-Prime's text logs, and JSON as jsPsych writes it."""

import json
import re
from collections.abc import Iterator

from ..errors import UserError
from .limits import MAX_OBJECT_CELLS, check_shape

EPRIME_HEADER = "*** Header Start ***"
EPRIME_FRAME = re.compile(r"Level: (\d+)\s+\*\*\* LogFrame Start \*\*\*(.*?)\*\*\* LogFrame End", re.DOTALL)
TRIAL_LIST_KEYS = ("trials", "data", "results")
NON_WHITESPACE = re.compile(r"\S")


def parse_eprime_log(text: str) -> list[dict[str, str]]:
    """Return a record for each innermost frame in `text`, with the fields of its enclosing frames and of the header."""
    records = []
    for log in text.split(EPRIME_HEADER)[1:]:
        header, _, body = log.partition("*** Header End ***")
        header_fields = _parse_fields(header)
        header_fields.pop("LevelName", None)
        records += [header_fields | record for record in _parse_frames(body)]
    return records


def _parse_frames(body: str) -> list[dict[str, str]]:
    """Return a record for each innermost frame in `body`. E-Prime writes a block's frame after those of its trials.

    If an enclosing frame has a field that the record has too, such as Procedure, the name gets its level as a suffix.
    """
    stack: list[tuple[int, dict[str, str]]] = []  # each record, with the outermost level that was merged into it
    for level_text, frame in EPRIME_FRAME.findall(body):
        level = int(level_text)
        fields = _parse_fields(frame)
        nested_records = []
        while stack and stack[-1][0] > level:
            nested_records.append(stack.pop()[1])
        for record in nested_records:
            record |= {f"{name}[{level}]" if name in record else name: value for name, value in fields.items()}
        stack += [(level, record) for record in reversed(nested_records or [fields])]
    return [record for _, record in stack]


def _parse_fields(text: str) -> dict[str, str]:
    """Return the 'name: value' lines of `text` as a dict."""
    partitions = (line.partition(":") for line in text.splitlines())
    return {name.strip(): value.strip() for name, colon, value in partitions if colon}


def parse_json_trials(text: str, file_name: str) -> list[dict[str, object]]:
    """Return the flattened trials in `text`: one JSON value, or several concatenated ones as JATOS writes them."""
    decoder = json.JSONDecoder()
    trials = []
    position = 0
    while next_value := NON_WHITESPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, next_value.start())
        except (ValueError, RecursionError) as error:
            raise UserError(f"{file_name} is not valid JSON ({error}). Download it again, or save it as CSV.") from None
        trials += _extract_trials(value, file_name)
    return [dict(_flatten_record(trial)) for trial in trials]


def _extract_trials(value: object, file_name: str) -> list[dict[str, object]]:
    """Return the trials in `value`: a trial, an object with one of `TRIAL_LIST_KEYS`, or an array of either."""
    if isinstance(value, list) and all(isinstance(element, dict) for element in value):
        return [trial for element in value for trial in _extract_trials(element, file_name)]
    if not isinstance(value, dict):
        raise UserError(f"{file_name} does not list trials. It needs an array with an object for each trial.")
    list_keys = [key for key in TRIAL_LIST_KEYS if isinstance(value.get(key), list)]
    if len(list_keys) != 1:
        return [value]
    trials = value[list_keys[0]]
    if not all(isinstance(trial, dict) for trial in trials):
        return [value]
    shared_fields = {key: field for key, field in value.items() if key != list_keys[0]}
    check_shape(file_name, len(trials), len(dict(_flatten_record(shared_fields))), MAX_OBJECT_CELLS)
    return [shared_fields | trial for trial in trials]


def _flatten_record(record: dict[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield each value of `record` that is not an object, under its dotted key."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
