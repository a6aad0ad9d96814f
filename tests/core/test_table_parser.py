import pandas as pd
import pytest

from cubeturn.core.tables.parser import (
    drop_blanks,
    is_fractional,
    parse_boolean_column,
    parse_label_column,
    parse_level_column,
    parse_number_column,
)

LEVELS = {"same": ("identical",), "mirror": ("different",)}


def create_cells(*cells):
    return pd.Series(cells, dtype="str")


def test_parse_number_column_distinguishes_blank_from_invalid_cells():
    parsed = parse_number_column(create_cells("1,5", "2 MS", "NA", "[]", "slow"), unit_pattern="ms")
    assert parsed.values.dropna().tolist() == [1.5, 2]
    assert parsed.is_missing.tolist() == [False, False, True, True, True]
    assert parsed.is_invalid.tolist() == [False, False, False, False, True]


@pytest.mark.parametrize(("min_value", "expected"), [(0, 2.429), (50, 2429)])
def test_parse_number_column_reads_a_thousands_separator_only_below_min_value(min_value, expected):
    assert parse_number_column(create_cells("2,429"), min_value=min_value).values.tolist() == [expected]


def test_is_fractional_is_false_for_integers_and_nan():
    assert is_fractional(pd.Series([1, -2, None, 0.5, -0.5])).tolist() == [False, False, False, True, True]


def test_parse_level_column_prefers_exact_mappings_then_names_then_wildcards_then_aliases():
    cells = create_cells("Same", "mirror", "different", "identical", "", "x")
    parsed = parse_level_column(cells, LEVELS, {"same": "mirror", "*rr*": "same", "diff*": "same"})
    assert parsed.values.dropna().tolist() == ["mirror", "mirror", "same", "same"]
    assert parsed.is_invalid.tolist() == [False, False, False, False, False, True]


def test_parse_boolean_column_ignores_case_and_flags_other_text():
    parsed = parse_boolean_column(create_cells("TRUE", "0", "", "maybe"))
    assert parsed.values.dropna().tolist() == [True, False]
    assert parsed.is_invalid.tolist() == [False, False, False, True]


def test_labels_and_metadata_keep_none_as_a_level():
    cells = create_cells("none", "NA", "", "high")
    assert parse_label_column(cells).dropna().tolist() == ["none", "high"]
    assert drop_blanks(cells).tolist() == ["none", "high"]
