"""Atomic file writes, portable file names, and content hashes."""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

import platformdirs

from .errors import FileInUseError

RETRY_DELAYS_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
FILE_MANAGER_FILES = frozenset({"desktop.ini", "thumbs.db", "ehthumbs.db", "icon\r", "__macosx"})


def get_config_directory() -> Path:
    """Return the path of this user's cubeturn configuration directory, which may not exist yet."""
    return platformdirs.user_config_path("cubeturn", appauthor=False)


def retry_on_permission_error[Result](path: Path, operation: Callable[[], Result]) -> Result:
    """Run `operation` on `path`, with retries, because virus scanners and sync tools briefly lock new files."""
    for delay in RETRY_DELAYS_SECONDS:
        try:
            return operation()
        except PermissionError:
            time.sleep(delay)
    raise FileInUseError(path)


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path`, so that a crash leaves either the old or the new file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        retry_on_permission_error(path, lambda: draft.replace(path))
    finally:
        draft.unlink(missing_ok=True)


def encode_json(record: Any) -> bytes:
    return json.dumps(record, indent=1, ensure_ascii=False).encode() + b"\n"


def write_json(path: Path, record: Any) -> None:
    write_atomically(path, encode_json(record))


def is_system_file(name: str) -> bool:
    """Return True if `name` is a hidden file, or one that a file manager or an office program creates by itself."""
    return name.startswith((".", "~$")) or name.casefold() in FILE_MANAGER_FILES


def parse_portable_path(text: str) -> Path:
    """Return the path in `text`, which may use Windows separators."""
    return Path(PureWindowsPath(text).as_posix())


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_record(record: Any) -> str:
    """Return the SHA-256 of the JSON-serialisable `record`, independent of key order."""
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def make_slug(name: str) -> str:
    """Return `name` as a file name that is valid on every operating system."""
    return re.sub(r"[^\w.-]+", "_", name).strip("_.")
