"""Merging copies of a study: each copy is read into memory, and the result is a plan of file changes."""
