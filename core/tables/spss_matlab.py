"""Reading of SPSS and MATLAB files."""

import struct
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from .header_detection import ParsedTable, from_columns, list_record_columns
from .limits import MAX_OBJECT_CELLS, MAX_ROWS, check_shape, check_size

MAT_HEADER_BYTES = 128
MAT_TAG_BYTES = 8  # a type and a byte count
MAT_COMPRESSED_TYPE = 15

type Columns = dict[str, Collection[object]]


def read_spss(path: Path) -> ParsedTable:
    """Return the table of `path`. A variable whose values all have labels is read as its labels, as SPSS shows it."""
    import pyreadstat

    try:
        _, metadata = pyreadstat.read_sav(str(path), metadataonly=True)
        column_count = len(metadata.column_names)
        declared_row_count = metadata.number_rows or 0  # The header may omit it.
        check_shape(path.name, declared_row_count, column_count, MAX_OBJECT_CELLS)
        row_limit = min(MAX_ROWS, MAX_OBJECT_CELLS // max(column_count, 1)) + 1
        table, metadata = pyreadstat.read_sav(str(path), row_limit=row_limit)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise UserError(f"{path.name} is not a readable SPSS file ({error}). Save it again, or as CSV.") from None
    for name, labels in metadata.variable_value_labels.items():
        if table[name].dropna().isin(list(labels)).all():
            table[name] = table[name].map(labels)
    return from_columns(dict(table.items()), path.name)


def read_matlab(path: Path) -> ParsedTable:
    """Return the one table of `path`: a matrix or cell array, an array of structs, or vectors of one length."""
    from scipy.io.matlab import MatReadError, loadmat

    hint = "Write the trials from MATLAB with writetable or writematrix"
    try:
        check_size(path.name, _measure_decompressed_size(path))
        variables = loadmat(path, simplify_cells=True)
    except MatReadError, NotImplementedError, ValueError, OSError, IndexError, TypeError, zlib.error, struct.error:
        raise UserError(f"{path.name} is damaged, or was saved with -v7.3. {hint}.") from None
    workspace = {name: value for name, value in variables.items() if not name.startswith("__")}
    tables = dict(_find_tables(workspace, "", path.name))
    if len(tables) != 1:
        contents = f"several tables ({', '.join(tables)})" if tables else "no matrix or struct of trials"
        raise UserError(f"{path.name} holds {contents}. {hint}.")
    return from_columns(tables.popitem()[1], path.name)


def _measure_decompressed_size(path: Path) -> int:
    """Return the bytes of the compressed variables of `path`. SciPy's `whosmat` does not look inside structs."""
    from scipy.io.matlab import matfile_version

    size = 0
    with path.open("rb") as file:
        if matfile_version(file)[0] != 1:  # Only level 5 has compression.
            return size
        tag_format = "<II" if file.read(MAT_HEADER_BYTES).endswith(b"IM") else ">II"
        while tag := file.read(MAT_TAG_BYTES):
            element_type, byte_count = struct.unpack(tag_format, tag)
            content = file.read(byte_count)
            if element_type == MAT_COMPRESSED_TYPE:
                size += struct.unpack(tag_format, zlib.decompressobj().decompress(content, MAT_TAG_BYTES))[1]
    return size


def _find_tables(fields: dict[str, Any], prefix: str, file_name: str) -> Iterator[tuple[str, Columns]]:
    """Yield each table in `fields`, at any depth, under its full name. Scalars, such as the id, go into every row."""
    scalars = {name: value for name, value in fields.items() if np.isscalar(value)}
    tables = {f"{prefix}*": _select_vectors(fields)}
    for name, value in fields.items():
        if isinstance(value, dict):
            tables.update(_find_tables(value, f"{prefix}{name}.", file_name))
        else:
            tables[prefix + name] = _split_columns(value, file_name)
    for name, columns in tables.items():
        if columns:
            row_count = len(next(iter(columns.values())))
            check_shape(file_name, row_count, len(scalars | columns), MAX_OBJECT_CELLS)
            yield name, {key: [value] * row_count for key, value in scalars.items()} | columns


def _select_vectors(fields: dict[str, Any]) -> Columns:
    """Return the longest vectors among `fields`, if there are enough of them to be a table."""
    vectors = {name: value for name, value in fields.items() if isinstance(value, np.ndarray) and value.ndim == 1}
    length = max(map(len, vectors.values()), default=0)
    columns: Columns = {name: _drop_nested(vector) for name, vector in vectors.items() if len(vector) == length}
    return columns if len(columns) > 2 else {}


def _split_columns(value: object, file_name: str) -> Columns:
    """Return the columns of `value` if it is an array of structs or a matrix, whose first row may hold their names."""
    if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
        return {name: _drop_nested(cells) for name, cells in list_record_columns(value, file_name).items()}
    if not isinstance(value, np.ndarray) or value.ndim != 2 or value.shape[1] <= 2 or not len(value):
        return {}
    check_shape(file_name, len(value), value.shape[1], MAX_OBJECT_CELLS)
    if all(isinstance(cell, str) for cell in value[0]):
        if len(set(value[0])) < len(value[0]):
            raise UserError(f"{file_name} has two columns with the same name. Rename one.")
        return {column[0]: _drop_nested(column[1:]) for column in value.T}
    return {str(number): _drop_nested(column) for number, column in enumerate(value.T, 1)}


def _drop_nested(cells: Collection[object]) -> Collection[object]:
    """Return `cells` with None for each cell that is not a scalar, such as MATLAB's [] for no response."""
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return cells
    return [cell if np.isscalar(cell) else None for cell in cells]
