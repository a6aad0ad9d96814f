"""Reading, parsing and writing of tabular files."""
