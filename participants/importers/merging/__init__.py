"""Comparing incoming trials with stored ones, to plan which are added, skipped or replaced."""
