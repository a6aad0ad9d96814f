"""A stored table in memory, with its sidecar."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from ...core.json_records import encode_record
from ..response_table import GENERAL_COLUMNS
from ..store.archive import ARCHIVE_DIRECTORY
from ..store.runs import Run, StoredTableParser, hash_table
from ..store.sidecars import ImportSidecar, SessionSidecar, Sidecar, read_sidecar

type Row = dict[str, Any]


@dataclass(frozen=True)
class StoredTable[Kind: Sidecar]:
    sidecar: Kind
    content: bytes
    root: Path = Path()  # the directory that is laid out like a study: the study itself, or one under set-aside/
    sidecar_content: bytes | None = field(default=None, compare=False)  # as read; None once the sidecar is changed

    @classmethod
    def read(cls, path: Path, root: Path = Path()) -> Self:
        """Read the CSV at `path`, and its sidecar."""
        sidecar_path = path.with_suffix(".json")
        sidecar: Any = read_sidecar(sidecar_path)
        return cls(sidecar, path.read_bytes(), root, sidecar_path.read_bytes())

    @property
    def path(self) -> Path:
        return self.root / self.sidecar.relative_path

    @cached_property
    def arrow_table(self) -> pa.Table:
        return StoredTableParser(GENERAL_COLUMNS).parse(self.content)

    @cached_property
    def participant_ids(self) -> list[str]:
        return list(self.arrow_table["participant"].unique().to_pylist())

    def list_rows(self, ignored_columns: Collection[str] = ()) -> list[Row]:
        """Return the complete rows without their empty cells, so that a column added later changes no earlier row."""
        return [
            {name: value for name, value in row.items() if value is not None and name not in ignored_columns}
            for row in self.arrow_table.to_pylist()
        ]

    def to_run(self, parser: StoredTableParser) -> Run[Kind]:
        return Run.from_table(self.path, self.sidecar, parser.parse(self.content))

    def encode_files(self, path: Path | None = None) -> dict[Path, bytes]:
        """Return the contents of the CSV and of the sidecar by path. `path` overrides the CSV's default path."""
        path = path or self.path
        return {path: self.content, path.with_suffix(".json"): self.sidecar_content or encode_record(self.sidecar)}

    def update(self, content: bytes | None = None, **sidecar_fields: Any) -> Self:
        """Return the table with another `content` and `sidecar_fields`. A sealed table gets a new checksum."""
        content = self.content if content is None else content
        sidecar = replace(self.sidecar, sha256=self.sidecar.sha256 and hash_table(content), **sidecar_fields)
        if (sidecar, content) == (self.sidecar, self.content):
            return self
        return replace(self, sidecar=sidecar, content=content, sidecar_content=None)

    def to_archived(self) -> Self:
        """Return the table in a directory under set-aside/ that is named after its content."""
        return replace(self, root=ARCHIVE_DIRECTORY / f"merged-{hash_table(self.content)[:12]}")


type SessionTable = StoredTable[SessionSidecar]
type ImportTable = StoredTable[ImportSidecar]
