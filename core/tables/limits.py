"""The size limits of a table. Each is checked before the memory is allocated."""

from ..errors import UserError

MAX_BYTES = 500_000_000  # of a file, also when it is decompressed
MAX_COLUMNS = 5000
MAX_ROWS = 2_000_000
MAX_CELLS = 60_000_000
MAX_OBJECT_CELLS = 20_000_000  # for the formats whose libraries make a Python object of every cell


def check_size(name: str, size: int) -> None:
    """Raise `UserError` if `size`, the bytes or characters of the file `name`, exceeds `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise UserError(f"{name} is over the limit of {MAX_BYTES // 10**6} MB per table. Split it into files.")


def check_shape(name: str, row_count: int, column_count: int, max_cells: int = MAX_CELLS) -> None:
    """Raise `UserError` if the table `name` has too many rows or columns, or more than `max_cells` cells."""
    if column_count > MAX_COLUMNS:
        raise UserError(f"{name} is over the limit of {MAX_COLUMNS:,} columns. Save it with one row per trial.")
    check_row_count(name, row_count)
    check_cell_count(name, row_count * column_count, max_cells)


def check_row_count(name: str, row_count: int) -> None:
    """Raise `UserError` if `row_count`, in the table `name`, exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise UserError(f"{name} is over the limit of {MAX_ROWS:,} rows. Split it, and import the parts separately.")


def check_cell_count(name: str, cell_count: int, max_cells: int = MAX_CELLS) -> None:
    """Raise `UserError` if `cell_count`, in the table `name`, exceeds `max_cells`."""
    if cell_count > max_cells:
        raise UserError(
            f"{name} is over the limit of {max_cells:,} cells. "
            "Remove the columns that you do not need, or split it and import the parts separately."
        )
