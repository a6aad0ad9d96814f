"""A table over a limit is rejected before it is built. Small files that expand are tested at the real limits."""

import json
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from scipy.io import savemat

import cubeturn
from cubeturn.core.errors import UserError
from cubeturn.core.tables import limits
from cubeturn.core.tables.readers import read_table


def write_sparse_json(path):
    path.write_text(json.dumps([{f"key{index % 4000}": 1} for index in range(6000)]))


def write_wide_workbook(path):
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append([None] * 6000 + ["far"])
    workbook.save(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "write_file", "message"),
    [
        ("long.mat", lambda path: savemat(path, {"x": np.zeros((400_000, 64), "uint8")}), "20,000,000 cells"),
        ("wide.mat", lambda path: savemat(path, {"s": {"x": np.zeros((4, 1_000_000), "uint8")}}), "5,000 columns"),
        ("sparse.json", write_sparse_json, "20,000,000 cells"),
        ("wide.xlsx", write_wide_workbook, "5,000 columns"),
        ("long.csv", lambda path: path.write_text("a,b\n" + "1,2\n" * (limits.MAX_ROWS + 1)), "rows"),
    ],
)
def test_read_table_rejects_a_table_over_a_limit_with_bounded_memory(tmp_path, name, write_file, message):
    write_file(tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=f"{name} is over the limit of .*{message}"):
            read_table(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 100_000_000
    finally:
        tracemalloc.stop()


def test_size_limit_applies_to_decompressed_and_repeated_content(tmp_path, monkeypatch):
    savemat(tmp_path / "nested.mat", {"s": {"x": np.zeros((10_000, 5))}}, do_compression=True)
    (tmp_path / "repeated.json").write_text(json.dumps({"note": "x" * 2000, "trials": [{"rt": 1}] * 100}))
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    for name in ("nested.mat", "repeated.json"):
        assert (tmp_path / name).stat().st_size < limits.MAX_BYTES
        with pytest.raises(UserError, match="MB per table"):
            read_table(tmp_path / name)


def test_row_limit_applies_to_spss_and_workbooks(tmp_path, monkeypatch):
    table = pd.DataFrame({"angle": range(201), "rt": 1.5})
    pyreadstat.write_sav(table, tmp_path / "long.sav")
    table.to_excel(tmp_path / "long.xlsx", index=False)
    for name in ("long.sav", "long.xlsx"):
        monkeypatch.setattr(limits, "MAX_ROWS", 201)
        assert len(read_table(tmp_path / name)) == 201
        monkeypatch.setattr(limits, "MAX_ROWS", 200)
        with pytest.raises(UserError, match="over the limit of 200 rows"):
            read_table(tmp_path / name)


def test_row_limit_counts_the_responses_of_a_wide_table(tmp_path, monkeypatch):
    responses = {f"P{number}": ["stable", "unstable"] * 10 for number in range(20)}
    pd.DataFrame({"stability": "stable", **responses}).to_csv(tmp_path / "wide.csv", index=False)
    monkeypatch.setattr(limits, "MAX_ROWS", 399)
    with pytest.raises(UserError, match="With a row for each response, this import is over the limit of 399 rows"):
        cubeturn.import_data(tmp_path / "study", tmp_path / "wide.csv", wide="*")
