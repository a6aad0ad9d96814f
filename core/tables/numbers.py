"""Parsing of numbers in any locale's notation, and detection of missing-value codes."""

import pandas as pd

from ..columns import NUMBER

NEGATIVE_CODES = (-1, -7, -8, -9, -66, -77, -88, -97, -98, -99, -777, -888, -998, -999, -9999, -99999)
POSITIVE_CODES = (77, 88, 98, 99, 777, 888, 997, 998, 999, 8888, 9998, 9999, 99999, 999999)
MIN_CODE_DISTANCE = 3  # in ranges of the other values
MIN_CODE_MARGIN = 5  # for columns whose other values hardly vary


def parse_numbers(cells: pd.Series[str], min_value: float = 0) -> pd.Series[float]:
    """Return `cells` as finite numbers, with NaN for a cell that holds no number.

    Decimal commas, typeset minus signs, degree signs and thousands separators are accepted. The mark in '2,429' or
    '2.429' is a decimal mark, unless the column also has a value such as '1,234.5' or '1,234,567', or unless the
    median of such cells would be below `min_value`, as for an RT in milliseconds.
    """
    text = cells.str.replace("[\u00a0\u202f\u2009'’°º]", "", regex=True).str.replace("[−–]", "-", regex=True)
    text = text.str.normalize("NFKC").str.replace(r"(\d) (\d{3})", r"\1\2", regex=True).str.strip()
    for mark in ",.":
        if _is_thousands_separator(text, mark, min_value):
            text = text.str.replace(mark, "", regex=False)
    text = text.str.replace(",", ".", regex=False)
    numbers = text.where(text.str.fullmatch(NUMBER)).astype("float64")
    return numbers.where(numbers.abs() < float("inf"))


def _select_grouped(cells: pd.Series[str], mark: str) -> pd.Series[str]:
    """Return the `cells` that contain `mark`, if it could separate thousands in all of them; otherwise no cells."""
    cells_with_mark = cells[cells.str.contains(mark, regex=False)]
    is_grouped = cells_with_mark.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:[.,]\d+)?")
    other_mark = "." if mark == "," else ","
    is_decimal = cells_with_mark.str.contains(rf"\{other_mark}.*\{mark}")
    return cells_with_mark if (is_grouped & ~is_decimal).all() else cells_with_mark[:0]


def _is_thousands_separator(cells: pd.Series[str], mark: str, min_value: float) -> bool:
    """Return True if `mark` separates thousands in `cells`, by the rule in `parse_numbers`."""
    grouped = _select_grouped(cells, mark)
    if grouped.empty:
        return False
    if grouped.str.contains(r"[.,].*[.,]").any():
        return True
    return bool(grouped.str.replace(",", ".", regex=False).astype("float64").abs().median() < min_value)


def detect_decimal_commas(table: pd.DataFrame, delimiter: str) -> bool:
    """Return True if `table` has decimal commas. '1,234' counts only if the file's `delimiter` is a semicolon."""
    pattern = r"[+-]?\d+,\d+" if delimiter == ";" else r"[+-]?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))"
    return any(column.str.fullmatch(pattern).any() for _, column in table.items())


def find_ambiguous_number(cells: pd.Series[str], has_decimal_commas: bool) -> str | None:
    """Return one of `cells`, such as '45,000', whose mark is not the table's decimal mark and may group thousands."""
    grouped = _select_grouped(cells, "." if has_decimal_commas else ",")
    if grouped.empty or grouped.str.contains(r"[.,].*[.,]").any():
        return None
    return str(grouped.iloc[0])


def find_missing_codes(numbers: pd.Series[float], is_signed: bool = False) -> pd.Series[bool]:
    """Return which `numbers` are conventional missing-value codes that are outliers among the other values.

    That holds for a code far outside their range and, unless `is_signed`, for a negative code below positive values.
    """
    is_code = numbers.isin([*NEGATIVE_CODES, *POSITIVE_CODES])
    other_values = numbers[~is_code].dropna()
    value_range = other_values.max() - other_values.min()
    margin = (numbers.abs() / 4).clip(lower=max(MIN_CODE_MARGIN, MIN_CODE_DISTANCE * value_range))
    is_below = (numbers < other_values.min() - margin) & ~numbers.between(0, 100)  # 99 is no code among higher scores.
    is_distant = is_below | (numbers > other_values.max() + margin)
    if is_signed or not other_values.min() >= 0:
        return is_code & is_distant
    has_wrong_sign = (numbers < 0) & (other_values.min() - numbers >= max(value_range / 4, 2))
    return is_code & (is_distant | has_wrong_sign)
