"""Stored JSON records. Each states its format version, and is validated against its dataclass when it is read."""

import json
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Protocol

from pydantic import TypeAdapter, ValidationError

from .errors import UserError
from .files import encode_json, write_atomically

RESTORE_HINT = "Restore it from a copy."


class Record(Protocol):
    FORMAT: ClassVar[int]
    __dataclass_fields__: ClassVar[dict[str, Any]]


def check_format(version: object, max_version: int, source: object) -> None:
    """Raise `UserError` if the format `version` of `source` exceeds `max_version`."""
    if isinstance(version, int) and version > max_version:
        raise UserError(f"{source} is in format {version}, from a newer cubeturn. Update cubeturn to read it.")


def read_fields(path: Path, max_version: int, hint: str = RESTORE_HINT) -> dict[str, Any]:
    """Return the unvalidated fields of the record at `path`, whose format must be at most `max_version`."""
    try:
        fields: dict[str, Any] = json.loads(path.read_bytes())
        check_format(int(fields["format"]), max_version, path)
    except ValueError, KeyError, TypeError:
        raise UserError(f"{path} is damaged. {hint}") from None
    return fields


def validate_record[AnyRecord: Record](
    record_type: type[AnyRecord], fields: dict[str, Any], path: Path, hint: str = RESTORE_HINT
) -> AnyRecord:
    """Return `fields` as a `record_type`. Raise `UserError`, with `path` and `hint`, if they are invalid."""
    try:
        record: AnyRecord = _get_validator(record_type)(fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        name = ".".join(map(str, first_error["loc"]))
        reason = f"it lacks {name}" if first_error["type"] == "missing" else f"{name} has an invalid value"
        raise UserError(f"{path} is damaged: {reason}. {hint}") from None
    return record


def read_record[AnyRecord: Record](path: Path, record_type: type[AnyRecord], hint: str = RESTORE_HINT) -> AnyRecord:
    return validate_record(record_type, read_fields(path, record_type.FORMAT, hint), path, hint)


def encode_record(record: Record) -> bytes:
    """Return `record` as JSON, omitting fields that are None."""
    fields = {name: value for name, value in asdict(record).items() if value is not None}
    return encode_json({"format": record.FORMAT, **fields})


def write_record(path: Path, record: Record) -> None:
    write_atomically(path, encode_record(record))


def get_timestamp() -> str:
    """Return the current local time in ISO 8601, with its UTC offset."""
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


@cache
def _get_validator(record_type: type) -> Callable[[object], Any]:
    return TypeAdapter[Any](record_type).validate_python
