import os
import shutil
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

import cubeturn
from cubeturn.core.settings import merge_settings
from tests.support.fork_server import ForkServer
from tests.support.session_driver import CommandDriver, SessionDriver
from tests.support.small_study import SMALL_STUDY
from tests.support.virtual_display import open_virtual_display


@pytest.fixture(scope="session")
def built_study(tmp_path_factory):
    study = tmp_path_factory.mktemp("built")
    cubeturn.init(study, settings=SMALL_STUDY)
    cubeturn.build(study)
    return study


@pytest.fixture
def make_study(built_study, tmp_path):
    """A factory for a small study with built banks. A second call rewrites the study file and keeps the data."""
    study = shutil.copytree(built_study, tmp_path / "étude 1")

    def write_study_file(**sections):
        overrides = {name.replace("_", "-"): section for name, section in sections.items()}
        (study / "study.toml").unlink()
        cubeturn.init(study, settings=merge_settings(SMALL_STUDY, overrides))
        return study

    return write_study_file


@pytest.fixture(scope="session")
def require_xvfb(require_resource):
    require_resource(sys.platform == "linux" and shutil.which("Xvfb"), "Xvfb is not installed")


@pytest.fixture
def virtual_display(require_xvfb, tmp_path):
    with open_virtual_display(tmp_path / "screen") as display:
        yield display


@pytest.fixture
def serial_port():
    """A pseudo-terminal: the device `name` to write markers to, and the file descriptor `receiver` to read them."""
    receiver, device = os.openpty()
    yield SimpleNamespace(name=os.ttyname(device), receiver=receiver)
    os.close(receiver)
    os.close(device)


@pytest.fixture(scope="session")
def fork_server(require_xvfb):
    with closing(ForkServer()) as server:
        yield server


@pytest.fixture
def start_command(virtual_display, fork_server, tmp_path_factory):
    """A factory for a `CommandDriver`. With `is_cold=True`, the command starts in a new interpreter."""

    def start_driver(*arguments, is_cold=False, driver_class=CommandDriver, **options):
        server = None if is_cold else fork_server
        return driver_class(virtual_display, server, tmp_path_factory.mktemp("process"), arguments, **options)

    return start_driver


@pytest.fixture
def start_session(start_command):
    """A factory for a `SessionDriver`. `session` is the name of the session that is due, if the design has several."""

    def start_driver(study, task, *flags, participant_id="007", session=None, **options):
        prefix = f"{session}_" if session else ""
        table_path = study / "participants" / participant_id / f"{prefix}{task}_run1.csv"
        arguments = ["run", study, "--task", task, "--participant", participant_id, *flags]
        return start_command(*arguments, driver_class=SessionDriver, table_path=table_path, **options)

    return start_driver
