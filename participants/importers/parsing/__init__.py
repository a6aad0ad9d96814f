"""Parsing of an imported table: which rows are trials, and how its columns and values map to canonical ones."""
