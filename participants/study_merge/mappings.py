"""Merging the saved import mappings. Their order matters, because a file is read with the first that matches it."""

from itertools import combinations

from ..importers.parsing.column_mapping import FILE_NAME, ColumnMapping
from .options import MergeOptions


def merge_mappings(
    study: list[ColumnMapping], other: list[ColumnMapping], options: MergeOptions
) -> list[ColumnMapping]:
    """Return the union of both lists, in an order that does not depend on the direction of the merge."""
    study_first = [*study, *(mapping for mapping in other if mapping not in study)]
    other_first = [*other, *(mapping for mapping in study if mapping not in other)]
    if len(study) != len(other) and len(study_first) == max(len(study), len(other)):
        return max(study, other, key=len)  # One list contains the other, so it is the later one.
    conflicts = [
        f"each copy's {FILE_NAME} has different options for files of the task {first.task}"
        for first, second in combinations(study_first, 2)
        if other_first.index(first) > other_first.index(second) and _is_contradiction(first, second)
    ]
    options.check_preference(conflicts)
    return options.choose(study_first, other_first)[0] if conflicts else min(study_first, other_first, key=repr)


def _is_contradiction(first: ColumnMapping, second: ColumnMapping) -> bool:
    """Return True if both mappings apply to one file, and give a column or a value of it different meanings."""
    smaller, larger = sorted((set(mapping.sources.values()) for mapping in (first, second)), key=len)
    if first.task != second.task or not smaller <= larger:
        return False
    pairs = [(first.sources, second.sources), (first.values, second.values)]
    has_other_meaning = any(left[key] != right[key] for left, right in pairs for key in left.keys() & right.keys())
    has_other_unit = (first.rt_unit or "s") != (second.rt_unit or "s")
    return has_other_meaning or has_other_unit or (first.patterns, first.where) != (second.patterns, second.where)
