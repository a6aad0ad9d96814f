"""Trial-by-trial writing of a run, so that a crash loses at most the current trial."""

import csv
import errno
import io
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Self

from ...core.errors import FileInUseError, UserError
from ...core.files import retry_on_permission_error, write_atomically
from ...core.json_records import write_record
from .runs import hash_table
from .sidecars import SessionSidecar


class Journal:
    """An append-only writer for a run's table. The caller holds the participant's lock."""

    def __init__(self, path: Path, sidecar: SessionSidecar) -> None:
        self.path = path
        self.sidecar = sidecar
        self._file: BinaryIO | None = None
        self._columns: list[str] = []

    @classmethod
    def start(cls, path: Path, sidecar: SessionSidecar) -> Self:
        """Write the sidecar of a new run. The table is created with the first trial, and only then is it a run."""
        if path.exists():
            raise UserError(f"{path} exists already, and is never overwritten. Choose another id.")
        journal = cls(path, sidecar)
        journal.update_sidecar()
        return journal

    @classmethod
    def resume(cls, path: Path, sidecar: SessionSidecar, resume_record: dict[str, Any]) -> Self:
        """Reopen a run, and add `resume_record` to its sidecar. A partially written last line moves to that record."""
        journal = cls(path, sidecar)
        content = path.read_bytes()
        header = content[: content.index(b"\n")].decode().strip()
        journal._open(header.split(","))  # This fails before any change if another program has locked the table.
        complete_length = content.rfind(b"\n") + 1
        partial_line = content[complete_length:].decode(errors="replace")
        resume_records = [*(sidecar.resumed or []), {**resume_record, "torn_line": partial_line}]
        journal.update_sidecar(resumed=resume_records, sha256=None)
        os.truncate(path, complete_length)
        return journal

    def update_sidecar(self, **fields: Any) -> None:
        """Set `fields` in the sidecar, and write it."""
        self.sidecar = replace(self.sidecar, **fields)
        write_record(self.path.with_suffix(".json"), self.sidecar)

    def end(self, **fields: Any) -> None:
        """Record in `fields` how the run ended. If the sidecar is locked, `close` or a resume retries the write."""
        with suppress(FileInUseError):
            self.update_sidecar(**fields)

    def append(self, row: dict[str, Any]) -> None:
        """Append `row`, and return after it is flushed to disk."""
        if self._file is None or not row.keys() <= set(self._columns):
            self._rewrite_with_row(row)
            return
        line = _encode_line(row.get(name) for name in self._columns)
        if self._file.write(line) != len(line):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """Close the table and seal it with a checksum. An unsealed table is validated against its plan instead."""
        if self._file is not None:
            self._file.close()
            with suppress(OSError):
                self.update_sidecar(sha256=hash_table(self.path.read_bytes()))

    def _rewrite_with_row(self, row: dict[str, Any]) -> None:
        """Rewrite the table atomically, with `row` appended and its new columns added."""
        columns = list(dict.fromkeys([*self._columns, *row]))
        existing_lines = []
        if self._file is not None:
            self._file.close()
            existing_lines = self.path.read_bytes().splitlines()[1:]
        padding = b"," * (len(columns) - len(self._columns)) + b"\n"
        lines = [
            _encode_line(columns),
            *(line + padding for line in existing_lines),
            _encode_line(map(row.get, columns)),
        ]
        write_atomically(self.path, b"".join(lines))
        self._open(columns)

    def _open(self, columns: list[str]) -> None:
        # The file stays open: on Windows, a spreadsheet could otherwise lock it in mid-session.
        self._file = open_to_append(self.path)
        self._columns = columns


def open_to_append(path: Path) -> BinaryIO:
    """Open `path` for unbuffered appending. Raise `FileInUseError` if it remains locked."""
    return retry_on_permission_error(path, lambda: path.open("ab", buffering=0))


def _encode_line(values: Iterable[Any]) -> bytes:
    """Return `values` as one CSV line without inner line breaks, so that only a partial row lacks a final one."""
    text = io.StringIO()
    single_line_values = [" ".join(value.splitlines()) if isinstance(value, str) else value for value in values]
    csv.writer(text, lineterminator="\n").writerow(single_line_values)
    return text.getvalue().encode()
