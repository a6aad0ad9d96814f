"""The entry point for reading a tabular file in any supported format."""

from pathlib import Path

import pandas as pd

from ..errors import UserError
from .excel import read_workbook
from .header_detection import ParsedTable
from .limits import check_size
from .spss_matlab import read_matlab, read_spss
from .text import read_text

BINARY_READERS = {
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".sav": read_spss,
    ".zsav": read_spss,
    ".mat": read_matlab,
}
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".iqdat", ".json", ".jsonl", *BINARY_READERS)
# Proprietary formats, each with a hint on how to get a supported file.
UNSUPPORTED_FORMAT_HINTS = {
    ".xls": "Save it as xlsx or CSV",
    ".ods": "Save it as xlsx or CSV",
    ".psydat": "Use the CSV that PsychoPy wrote beside it",
    **dict.fromkeys([".edat", ".edat2", ".edat3", ".emrg2", ".emrg3"], "Use the txt log that E-Prime wrote beside it"),
    **dict.fromkeys([".rds", ".rdata"], "Write it from R with write.csv"),
}


def read_table(path: Path) -> pd.DataFrame:
    """Return the table in `path` as stripped text ('' for an empty cell), indexed by row number from 1.

    Titles, empty rows and repeated headers are skipped. A file with no header gets columns '1', '2', ...
    """
    return read_parsed_table(path).table


def read_parsed_table(path: Path) -> ParsedTable:
    """Return the table that `read_table` returns, with a record of the skipped rows and worksheets."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check its name and directory.")
    check_size(path.name, path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_FORMAT_HINTS:
        raise UserError(f"{path.name} is in a format that cubeturn does not read. {UNSUPPORTED_FORMAT_HINTS[suffix]}.")
    return BINARY_READERS.get(suffix, read_text)(path)
