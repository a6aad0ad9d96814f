"""An imported table of text, with access to its columns by their canonical names."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, field
from pathlib import PurePath

import pandas as pd

from ....core.columns import NO_COLUMN
from ....core.tables.parser import is_blank
from ....core.task import Task
from .column_mapping import FILE_STEM, ColumnMapping, Vocabulary, build_vocabulary, parse_difference


@dataclass(frozen=True)
class MappedTable:
    """The `cells` of files that share a header, indexed by (file, row). A `name` is always a canonical column name."""

    cells: pd.DataFrame
    task: Task
    mapping: ColumnMapping = field(default_factory=ColumnMapping)
    constants: Mapping[str, str] = field(default_factory=dict)

    @property
    def vocabulary(self) -> Vocabulary:
        return build_vocabulary(self.task)

    @property
    def header(self) -> list[str]:
        return list(self.cells.columns)

    def has_column(self, name: str) -> bool:
        """Return True if `name` has a source column or a constant."""
        return name in self.constants or self.mapping.sources.get(name, NO_COLUMN) != NO_COLUMN

    def is_resolved(self, name: str) -> bool:
        """Return True if the table has the column `name`, or the user mapped it to `NO_COLUMN`."""
        return name in self.constants or name in self.mapping.sources

    def describe_column(self, name: str) -> str:
        """Return the quoted source name of `name`, for a message."""
        return repr(self.mapping.sources.get(name, name))

    def list_unused_columns(self) -> list[str]:
        """Return the source columns that the mapping does not read."""
        used_columns = set(self.mapping.sources.values())
        for source_name in self.mapping.sources.values():
            used_columns.update(parse_difference(source_name, self.header) or ())
        return [source_name for source_name in self.header if source_name not in used_columns]

    def list_nonblank_unused_columns(self) -> list[str]:
        """Return the source columns that the mapping does not read, and that have a value in some row."""
        return [name for name in self.list_unused_columns() if not is_blank(self.cells[name]).all()]

    def get_participant_indices(self) -> pd.Series[int]:
        """Return, for each row, an integer that identifies its pair of file and participant."""
        files = self.cells.index.get_level_values("file")
        return self.cells.groupby([files, self.get_raw_cells("participant")], sort=False).ngroup()

    def get_raw_cells(self, name: str) -> pd.Series[str]:
        """Return the column `name` before any pattern is applied. For a difference, return its first operand."""
        source_name = self.mapping.sources.get(name, NO_COLUMN)
        if name in self.constants or source_name == NO_COLUMN:
            return pd.Series(self.constants.get(name, ""), self.cells.index, dtype="str")
        if source_name == FILE_STEM:
            files = self.cells.index.get_level_values("file")
            stems = files.map({file: PurePath(file).stem for file in files.unique()})
            return pd.Series(stems, self.cells.index, dtype="str")
        operands = self.get_difference_operands(name)
        return self.cells[operands[0] if operands else source_name]

    def get_difference_operands(self, name: str) -> tuple[str, str] | None:
        """Return the two source columns whose difference is `name`, or None if it is not a difference."""
        source_name = self.mapping.sources.get(name, "")
        return None if source_name in self.cells else parse_difference(source_name, self.header)

    def find_blank_cells(self, name: str) -> pd.Series[bool]:
        return is_blank(self.get_raw_cells(name))

    def replace_columns(self, columns: dict[str, str]) -> MappedTable:
        """Return a copy whose mapping has `columns`, the source name for each canonical name."""
        return replace(self, mapping=replace(self.mapping, columns=columns))


@dataclass(frozen=True)
class ParsedTrials:
    """The `trials` that were parsed from `table`. Both have the same (file, row) index."""

    table: MappedTable
    trials: pd.DataFrame
    unused_factors: list[str] = field(default_factory=list)  # unused source columns that vary as a factor would
    unread_columns: list[str] = field(default_factory=list)  # of a fixed format: the source columns that it ignores
