import csv
import io

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubeturn.core.errors import UserError
from cubeturn.core.tables.limits import MAX_BYTES
from cubeturn.core.tables.numbers import parse_numbers
from cubeturn.core.tables.readers import read_parsed_table, read_table

HEADER = ["id", "note", "rt"]
cell_texts = st.text("abü€ ,;\t\"\n'01", min_size=1, max_size=6).map(lambda text: f"x{text}x")


@given(
    rows=st.lists(st.lists(cell_texts, min_size=3, max_size=3), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Results", "", ""], []], [["Results"], ["Date", "today"]]]),
)
def test_read_table_round_trips_any_delimiter_encoding_and_quoting(
    tmp_path_factory, rows, delimiter, encoding, line_ending, quoting, title
):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=line_ending, quoting=quoting).writerows(
        [*title, HEADER, *rows, []]
    )
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    table = read_table(path)
    assert list(table) == HEADER
    assert table.to_numpy().tolist() == rows
    assert table.index[0] == len(title) + 2


@given(
    content=st.binary(max_size=200) | st.text('a1,;\t"\r\n ', max_size=60).map(str.encode),
    suffix=st.sampled_from(["csv", "txt", "xlsx", "json", "sav", "mat"]),
)
def test_read_table_returns_a_table_or_raises_user_error_for_any_bytes(tmp_path_factory, content, suffix):
    path = tmp_path_factory.getbasetemp() / f"any.{suffix}"
    path.write_bytes(content)
    try:
        table = read_table(path)
    except UserError as error:
        assert path.name in str(error)
    else:
        assert table.columns.is_unique
        assert not table.isna().any(axis=None)


def test_read_table_does_not_split_a_single_csv_column_at_spaces(tmp_path):
    (tmp_path / "list.csv").write_text("image\nmy tower 1.png\nmy tower 2.png\n")
    assert read_table(tmp_path / "list.csv").to_dict("list") == {"image": ["my tower 1.png", "my tower 2.png"]}


def test_read_table_formats_workbook_cells_and_rejects_a_duplicate_sheet(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("data")
    for row in [HEADER, [7, None, 2.5], ["A7", True, 3.0]]:
        sheet.append(row)
    sheet["A2"].number_format = "000"
    workbook.save(tmp_path / "book.xlsx")
    parsed = read_parsed_table(tmp_path / "book.xlsx")
    assert parsed.table.to_numpy().tolist() == [["007", "", "2.5"], ["A7", "True", "3"]]
    assert list(parsed.unread_tables) == ["Sheet"]
    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "book.xlsx")
    with pytest.raises(UserError, match="same table on sheets"):
        read_table(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,note,rt\n1,"open,2\n2,b,3\n', "broken quotation"),
        pytest.param("a," * 100_000, "over the limit of 5,000 columns", id="wide"),
        ("id,note,rt\n1,a,2\nrt,id,note\n3,2,b\n", "row 3 is a second, different header"),
    ],
)
def test_read_table_rejects_malformed_or_too_wide_text(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_table(tmp_path / "t.csv")


def test_read_table_rejects_a_file_over_max_bytes(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(UserError, match="over the limit of 500 MB"):
        read_table(tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["2,429", "1,5", "3"], [2.429, 1.5, 3]),
        (["1.234", "2.345", "1.871", "999"], [1.234, 2.345, 1.871, 999]),
        (["412.125", "388.375", "450"], [412.125, 388.375, 450]),
        (["412,125", "388,375", "450"], [412.125, 388.375, 450]),
        (["1,234,567", "2,429"], [1234567, 2429]),
        (["1.234,5", "12,5"], [1234.5, 12.5]),
        (["1,234.5", "1\u00a0200", "1'300"], [1234.5, 1200, 1300]),
        (["−3", "+60°", "2.5E+00", ".5", "２．５"], [-3, 60, 2.5, 0.5, 2.5]),
        (["", "inf", "1e999", "1,2,3", "0x10"], [None] * 5),
    ],
)
def test_parse_numbers_accepts_any_locale_notation(cells, numbers):
    pd.testing.assert_series_equal(parse_numbers(pd.Series(cells)), pd.Series(numbers, dtype=float))


def test_read_table_merges_enclosing_eprime_frames_into_each_trial(tmp_path):
    def format_frame(level, **fields):
        lines = "".join(f"{name}: {value}\n" for name, value in fields.items())
        return f"Level: {level}\n*** LogFrame Start ***\n{lines}*** LogFrame End ***\n"

    log = "*** Header Start ***\nLevelName: Session\nSubject: 4\n*** Header End ***\n"
    log += (
        format_frame(3, Procedure="Trial", RT=1)
        + format_frame(3, Procedure="Trial", RT=2)
        + format_frame(2, Procedure="Prac")
    )
    log += format_frame(3, Procedure="Trial", RT=3) + format_frame(2, Procedure="Main") + format_frame(1, Clock="12:30")
    (tmp_path / "log.txt").write_text(log, encoding="utf-16")
    assert read_table(tmp_path / "log.txt").to_dict("list") == {
        "Subject": ["4"] * 3,
        "Procedure": ["Trial"] * 3,
        "RT": ["1", "2", "3"],
        "Procedure[2]": ["Prac", "Prac", "Main"],
        "Clock": ["12:30"] * 3,
    }
