import shutil
import textwrap

import pytest

import cubeturn
from cubeturn.model.registry import load_observer
from cubeturn.model.rotation import training

SMALL_SETTINGS = {
    "tasks": ["rotation", "towers"],
    "rotation": {"test_trials": 32, "bank": {"size": 192, "pool": 64}},
    "towers": {"test_trials": 32, "bank": {"size": 192, "pool": 64}},
}


@pytest.fixture(scope="session")
def built_study(tmp_path_factory):
    """A study that all tests share, and that none may modify."""
    directory = tmp_path_factory.mktemp("models") / "study"
    cubeturn.init(directory, settings=SMALL_SETTINGS)
    cubeturn.build(directory)
    return directory


@pytest.fixture
def study(built_study, tmp_path):
    return shutil.copytree(built_study, tmp_path / "study")


@pytest.fixture(scope="session")
def build_task_study():
    """Return a function that builds a study with one task."""

    def build(directory, task, bank_settings, seed):
        task_settings = {"test_trials": 16, "bank": {"size": 224, "pool": 64, **bank_settings}}
        cubeturn.init(directory, settings={"seed": seed, "tasks": [task], task: task_settings})
        cubeturn.build(directory)
        return directory

    return build


@pytest.fixture(scope="session")
def rotation_observer():
    return load_observer("rotation")


@pytest.fixture
def shorten_training(monkeypatch):
    """Reduce the training of a rotation network on 20 examples to two updates in each stage."""
    monkeypatch.setattr(training, "ROLLOUT_FRACTION", 0.8)
    monkeypatch.setattr(training, "BATCHES_PER_ROLLOUT", 6)
    monkeypatch.setattr(training, "UPDATES_PER_ROLLOUT", 2)


@pytest.fixture
def write_model(tmp_path):
    """Return a function that writes a user's model, given the methods of its class, and returns its path."""

    def write(methods, file_name="custom.py"):
        body = textwrap.indent(methods.strip(), "    ")
        (tmp_path / file_name).write_text(f"import numpy as np\n\nclass Model:\n{body}\n\nmake_model = Model\n")
        return str(tmp_path / file_name)

    return write


@pytest.fixture
def cluster_address():
    """The scheduler address of a local Dask cluster with one worker process."""
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        yield cluster.scheduler_address
