"""The demo's input checks. test_packaging.py runs the demo from the installed wheel."""

import pytest

import cubeturn
from cubeturn.core.errors import UserError


def test_demo_rejects_a_non_empty_directory(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(UserError, match="is not empty"):
        cubeturn.demo(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
