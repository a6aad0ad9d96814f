"""Writing to a path that the user chose, without overwriting a file that cubeturn did not write."""

import hashlib
from pathlib import Path

from .errors import UserError
from .files import hash_file, write_atomically

CACHE_DIRECTORY = ".cubeturn-cache"


def check_output(path: Path) -> None:
    """Raise `UserError` if `path` exists, unless it has exactly the content that `write_output` wrote."""
    checksum_path = _get_checksum_path(path)
    is_unmodified = path.is_file() and checksum_path.is_file() and checksum_path.read_text() == hash_file(path)
    if path.exists() and not is_unmodified:
        raise UserError(f"{path} exists, and is not as cubeturn wrote it. Name another path, or delete it first.")


def write_output(path: Path, content: bytes) -> None:
    """Write `content` to `path` if `check_output` allows it, and record its checksum."""
    digest = hashlib.sha256(content).hexdigest()
    if not (path.is_file() and hash_file(path) == digest):
        check_output(path)
        write_atomically(path, content)
    write_atomically(_get_checksum_path(path), digest.encode())


def _get_checksum_path(path: Path) -> Path:
    return path.parent / CACHE_DIRECTORY / f"{path.name}.sha256"
