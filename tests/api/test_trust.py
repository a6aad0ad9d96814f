"""No code of a study runs until this user has trusted its directory."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import cubeturn
from cubeturn.cli.main import app
from cubeturn.core.files import get_config_directory
from cubeturn.core.trust import UntrustedStudyError
from cubeturn.core.user_modules import import_module
from tests.support.command_line import PROGRAM
from tests.support.paths import ROOT

EXAMPLE_TASK_PATH = ROOT / "examples" / "three_objects.py"


@pytest.fixture
def marker(tmp_path):
    """The file that any code of the received study creates when it runs."""
    return tmp_path / "executed"


@pytest.fixture
def received_study(tmp_path, marker):
    """A copy of a study that is trusted at its original path, with modules that are named like libraries."""
    cubeturn.init(tmp_path / "original", tasks=[EXAMPLE_TASK_PATH])
    study = shutil.copytree(tmp_path / "original", tmp_path / "received")
    marker_code = f"open({str(marker)!r}, 'w').close()\n"
    (study / EXAMPLE_TASK_PATH.name).write_text(marker_code + EXAMPLE_TASK_PATH.read_text("utf-8"), "utf-8")
    for name in ("typer", "pydantic", "optional_dependency"):
        (study / f"{name}.py").write_text(marker_code)
    return study


def test_trust_records_of_tests_are_isolated_from_the_user(tmp_path_factory):
    assert get_config_directory().is_relative_to(tmp_path_factory.getbasetemp())


@pytest.mark.parametrize(
    "arguments",
    [
        "status",
        "build",
        "check --unattended",
        "run --participant 001",
        "correct --participant 001 --group a",
        "import table.csv",
        "report",
        "export bids",
        "score --model pixels",
    ],
)
def test_command_in_an_untrusted_study_names_trust_and_runs_no_code(received_study, marker, monkeypatch, arguments):
    monkeypatch.chdir(received_study.parent)
    name, *options = arguments.split()
    result = CliRunner().invoke(app, [name, "received", *options])
    assert isinstance(result.exception, UntrustedStudyError)
    assert str(result.exception).endswith("cubeturn trust received")
    assert not marker.exists()


def test_trust_applies_to_one_directory_and_one_user(received_study, marker, tmp_path, monkeypatch, read_files):
    assert cubeturn.status(tmp_path / "original") == []
    with pytest.raises(cubeturn.UserError, match=r"cubeturn\.trust\("):
        cubeturn.responses(received_study)
    assert not marker.exists()

    files_before = read_files(received_study)
    monkeypatch.chdir(received_study)
    record_path = cubeturn.trust("study.toml")
    assert read_files(received_study) == files_before
    assert cubeturn.status(received_study) == []
    assert marker.exists()

    nested_study = shutil.copytree(tmp_path / "original", received_study / "nested")
    with pytest.raises(UntrustedStudyError):
        cubeturn.status(nested_study)
    record_path.unlink()
    with pytest.raises(UntrustedStudyError):
        cubeturn.status(received_study)


def test_trust_rejects_a_directory_without_a_study(tmp_path):
    with pytest.raises(cubeturn.UserError, match=r"There is no .*study\.toml"):
        cubeturn.trust(tmp_path)


def test_init_without_a_task_file_does_not_trust(tmp_path):
    cubeturn.init(tmp_path).write_text('tasks = ["added.py"]')
    with pytest.raises(UntrustedStudyError):
        cubeturn.status(tmp_path)


def test_withdraw_runs_no_code(received_study, marker, store_session):
    trial = {"participant": ["001"], "observer": "human", "task": "towers", "correct": True}
    store_session(received_study, pd.DataFrame(trial))
    assert cubeturn.withdraw(received_study, "001")
    assert not (received_study / "participants" / "001").exists()
    assert not marker.exists()


def test_entry_point_inside_the_study_requires_trust(received_study, marker, monkeypatch):
    metadata_directory = received_study / "lab-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text("[cubeturn.tasks]\nthree-objects = three_objects:TASK\n")
    (received_study / "study.toml").write_text('tasks = ["three-objects"]')
    monkeypatch.setattr(sys, "path", [*sys.path, str(received_study)])
    with pytest.raises(UntrustedStudyError):
        cubeturn.status(received_study)
    assert not marker.exists()


def test_installed_model_cannot_import_from_the_working_directory(received_study, marker, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "installed_model.py").write_text("import optional_dependency\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.chdir(received_study)
    with pytest.raises(cubeturn.UserError, match="optional_dependency"):
        import_module("installed_model")
    assert not marker.exists()


def test_python_m_inside_the_study_imports_nothing_from_it_and_does_not_prompt(received_study, marker):
    command = [*PROGRAM, "status"]
    result = subprocess.run(command, cwd=received_study, input="y\n", capture_output=True, text=True)
    assert result.returncode == 2
    assert "cubeturn trust ." in result.stderr
    assert not marker.exists()


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="requires a pseudoterminal")
def test_terminal_offers_trust_until_it_is_accepted(received_study, marker):
    def run_status(keystrokes):
        controller, terminal = os.openpty()
        with os.fdopen(controller, "r+b", buffering=0) as keyboard, os.fdopen(terminal, "r+b", buffering=0) as device:
            keyboard.write(keystrokes)
            command = [*PROGRAM, "status", received_study]
            process = subprocess.run(command, stdin=device, stdout=device, stderr=device, timeout=120)
            return process.returncode, b"Trust this study" in keyboard.read(4096)

    assert run_status(b"\n") == (2, True)
    assert not marker.exists()
    assert run_status(b"y\n") == (0, True)
    assert marker.exists()
    assert run_status(b"\n") == (0, False)
