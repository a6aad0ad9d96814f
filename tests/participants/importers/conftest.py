from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def inputs():
    """Return the directory of synthetic data files in the formats that labs use."""
    return Path(__file__).parent / "inputs"


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def stored(study, read_rows):
    return lambda: read_rows(study)


@pytest.fixture
def read_study_files(study, read_files):
    return lambda: read_files(study)


@pytest.fixture
def write(tmp_path):
    """Return a function that writes text or a DataFrame to `name` under `tmp_path`, and returns the path."""

    def write_file(content, name="lab.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else content.to_csv(index=False)
        path.write_text(text, encoding="utf-8", newline="")
        return path

    return write_file
