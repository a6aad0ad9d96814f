import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.core.angles import wrap_degrees
from cubeturn.participants.response_table import conform_table


def test_conform_types_and_orders_the_columns_and_keeps_others(columns):
    table = conform_table(
        pd.DataFrame({"custom": [1, 2], "correct": [1, 0], "participant": ["007", None]}, index=[5, 5]), columns
    )
    assert list(table) == [*columns, "custom"]
    assert table.dtypes.astype(str).drop("custom").to_dict() == {name: column.dtype for name, column in columns.items()}
    assert table["correct"].tolist() == [True, False]
    assert table["participant"].isna().tolist() == [False, True]


def test_writing_to_one_absent_column_changes_no_other(columns):
    table = conform_table(pd.DataFrame({"participant": ["a", "b"]}), columns)
    for name, value in {"rt": 1.0, "pair": "same", "actions": 2, "practice": True}.items():
        table.loc[0, name] = value
    assert table.notna().sum().sum() == 2 + 4


@given(st.integers(-180, 179), st.integers(-3, 3))
def test_wrap_degrees_removes_full_revolutions(angle, revolution_count):
    assert wrap_degrees(pd.Series([angle + 360.0 * revolution_count])).tolist() == [angle]
