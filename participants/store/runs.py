"""A stored run: a CSV of responses and its sidecar."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.csv

from ...core.json_records import encode_record
from ...core.transaction import FileTransaction
from ..response_table import Columns, conform_table
from .sidecars import Sidecar

if TYPE_CHECKING:
    import pandas as pd

# Counts are read as floats, because pandas writes a column of them as 1.0 once one is missing.
ARROW_TYPES = {"str": pa.string(), "boolean": pa.bool_(), "Int64": pa.float64(), "float64": pa.float64()}
PARSE_OPTIONS = pyarrow.csv.ParseOptions(newlines_in_values=True)
READ_OPTIONS = pyarrow.csv.ReadOptions(use_threads=False)
RUN_BATCH_SIZE = 500


@dataclass(frozen=True)
class Run[SidecarT: Sidecar]:
    """A stored table in memory, with its path and its sidecar."""

    path: Path
    sidecar: SidecarT
    ipc_buffer: pa.Buffer  # Arrow IPC stream. As thousands of small tables, a study would take three times the memory.

    @staticmethod
    def from_table[NewSidecarT: Sidecar](path: Path, sidecar: NewSidecarT, table: pa.Table) -> Run[NewSidecarT]:
        """Return a run that holds a compact copy of `table`."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        buffer = pa.allocate_buffer(sink.tell())  # The stream's buffer has up to twice this capacity.
        pa.FixedSizeBufferWriter(buffer).write(sink.getvalue())
        return Run(path, sidecar, buffer)

    @property
    def table(self) -> pa.Table:
        """The run's complete rows, without a last line that a crash truncated."""
        return pa.ipc.open_stream(self.ipc_buffer).read_all()

    def iter_rows(self, columns: Sequence[str]) -> Iterator[tuple[object, ...]]:
        """Yield the values of `columns` in each row, with None for an empty cell, without importing pandas."""
        return zip(*map(self.get_column, columns), strict=True)

    def get_column(self, name: str) -> list[object]:
        """Return the values of the column `name`, which are all None if the table lacks it."""
        table = self.table
        return table[name].to_pylist() if name in table.schema.names else [None] * len(table)

    def list_participants(self) -> list[str]:
        return list(dict.fromkeys(self.table["participant"].to_pylist()))


class StoredTableParser:
    """A strict parser of stored tables. It rejects a spreadsheet's spellings of True and False."""

    def __init__(self, columns: Columns) -> None:
        self._options = pyarrow.csv.ConvertOptions(
            column_types={name: ARROW_TYPES[column.dtype] for name, column in columns.items()},
            default_column_type=pa.string(),
            null_values=[""],
            true_values=["True"],
            false_values=["False"],
            strings_can_be_null=True,
        )

    def parse(self, content: bytes) -> pa.Table:
        """Return the complete lines of the CSV `content` as a table. Raise `ValueError` if they are malformed."""
        complete_lines = pa.py_buffer(content).slice(0, content.rfind(b"\n") + 1)
        table = pyarrow.csv.read_csv(pa.BufferReader(complete_lines), READ_OPTIONS, PARSE_OPTIONS, self._options)
        if table.schema.names.count("participant") != 1 or table["participant"].null_count:
            raise ValueError("the participant column is missing or has empty cells")
        return table


def hash_table(content: bytes) -> str:
    """Return the SHA-256 of `content` with LF line endings, because git converts them on Windows."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def encode_table(table: pd.DataFrame) -> bytes:
    text: str = table.to_csv(index=False, lineterminator="\n")
    return text.encode()


def store_run(transaction: FileTransaction, study_directory: Path, content: bytes, sidecar: Sidecar) -> None:
    """Write the table `content` and `sidecar`, with the table's checksum, at `sidecar.relative_path`."""
    path = study_directory / sidecar.relative_path
    transaction.write(path, content)
    transaction.write(path.with_suffix(".json"), encode_record(replace(sidecar, sha256=hash_table(content))))


def remove_run(transaction: FileTransaction, run: Run[Sidecar]) -> None:
    transaction.remove(run.path)
    transaction.remove(run.path.with_suffix(".json"))


def read_responses(runs: Iterable[Run[Sidecar]], columns: Columns) -> pd.DataFrame:
    """Return the rows of `runs`, in order, as one table with all of `columns`."""
    import pandas as pd

    batches = [
        pa.concat_tables(tables, promote_options="default").combine_chunks()
        for tables in batched((run.table for run in runs), RUN_BATCH_SIZE, strict=False)
    ]
    if not batches:
        return conform_table(pd.DataFrame(), columns)
    table = pa.concat_tables(batches, promote_options="default")
    batches.clear()  # Without this reference, each column is freed as soon as it is converted.
    types_mapper = {pa.bool_(): pd.BooleanDtype()}.get
    return conform_table(table.to_pandas(types_mapper=types_mapper, split_blocks=True, self_destruct=True), columns)
