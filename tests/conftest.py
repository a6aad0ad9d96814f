import itertools
import os
from contextlib import contextmanager, suppress

import pytest
from hypothesis import settings

from cubeturn.core.files import hash_record
from cubeturn.core.transaction import open_transaction
from cubeturn.participants.registry import Participant, register_participant
from cubeturn.participants.response_table import collect_columns
from cubeturn.participants.store.runs import encode_table, read_responses, store_run
from cubeturn.participants.store.scan import recover_and_scan_store
from cubeturn.participants.store.sidecars import ImportSidecar, ModelSidecar, SessionSidecar, SourceFile, TrialOrder
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.support.paths import SHARED_DIRECTORY

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SLOW_FIXTURES = {"virtual_display", "windows"}
LONGEST_FILES = {"test_under_wine.py", "test_packaging.py", "test_docs.py", "test_store_stateful.py"}
# The Hugging Face client passes its timeout to epoll, which overflows above 2**31 ms.
MAX_HUB_TIMEOUT_SECONDS = 2_000_000


def pytest_configure():
    if "PYTEST_XDIST_WORKER" in os.environ:  # With one worker a core, OpenMP's waiting threads only take CPU time.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > MAX_HUB_TIMEOUT_SECONDS:
        os.environ["HF_HUB_ETAG_TIMEOUT"] = str(MAX_HUB_TIMEOUT_SECONDS)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each test that opens a window as slow, before `-m` selects, and start the longest files first."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def isolate_user_config(tmp_path_factory):
    """Redirect the user configuration directory, which holds trust records, for tests and their subprocesses."""
    config_directory = str(tmp_path_factory.mktemp("config"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", config_directory)  # Linux and macOS
        patch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", config_directory)
        yield


@pytest.fixture(scope="session")
def require_resource():
    """Return a function that skips the test with `reason` unless `is_available`. In CI, it fails the test."""

    def require(is_available, reason):
        if not is_available:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return require


@pytest.fixture(scope="session")
def shared_data():
    """Return the directory of the public data sets. Skip the test only if `SHARED_DIRECTORY` does not exist."""
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED_DIRECTORY / "data"


@pytest.fixture(scope="session")
def columns():
    return collect_columns(BUNDLED_TASKS.values())


@pytest.fixture(scope="session")
def read_rows(columns):
    """Return a function that reads all responses of a study, and raises `UserError` for an integrity issue."""
    return lambda study: read_responses(
        recover_and_scan_store(study, columns, include_models=True).check_integrity().runs, columns
    )


@pytest.fixture(scope="session")
def read_files():
    """Return a function that reads the bytes of each file of a study, except locks, by relative path."""
    return lambda study: {
        path.relative_to(study).as_posix(): path.read_bytes()
        for path in study.rglob("*")
        if path.is_file() and path.suffix != ".lock"
    }


@pytest.fixture(scope="session")
def store_table():
    """Return a function that stores a synthetic table as an import or a model's run, and returns its path."""
    import_numbers = itertools.count()

    def store(study, table, **sidecar_fields):
        labels = {name: table[name].iloc[0] for name in ("task", "observer", "source") if name in table}
        if labels["observer"] in ("model", "simulated"):
            sidecar = ModelSidecar(**labels | sidecar_fields)
        else:
            import_id = hash_record(next(import_numbers))[:12]
            sidecar = ImportSidecar(
                **labels | sidecar_fields, id=import_id, input=SourceFile.from_name("synthetic.csv", import_id)
            )
        with open_transaction(study) as transaction:
            store_run(transaction, study, encode_table(table), sidecar)
        return study / sidecar.relative_path

    return store


@pytest.fixture(scope="session")
def session_sidecar():
    """Return a function that makes a `SessionSidecar` with default settings and `trials` planned test trials."""

    def make_sidecar(
        participant="007", task="towers", registered="2027-01-04T09:00:00.000+01:00", trials=20, **sidecar_fields
    ):
        procedure = BUNDLED_TASKS[task].settings()
        defaults = {
            "pilot": False,
            "started": "2027-01-04T09:30:00.000+01:00",
            "rig": {},
            "seed": 1,
            "bank_hash": "abc",
            "design": procedure.bank.model_dump(mode="json"),
            "protocol": procedure.to_protocol(),
            "keys": BUNDLED_TASKS[task].get_answer_keys(procedure),
            "planned_trials": trials,
            "plan": TrialOrder([], [f"t{number}" for number in range(1, trials + 1)]),
        }
        return SessionSidecar(participant=participant, task=task, registered=registered, **defaults | sidecar_fields)

    return make_sidecar


@pytest.fixture(scope="session")
def store_session(session_sidecar):
    """Return a function that registers a table's only participant, stores it as their run, and returns its path."""

    def store(study, table, demographics=None, **sidecar_fields):
        participant_id, task, observer = table[["participant", "task", "observer"]].iloc[0]
        source = "people" if observer == "human" else observer
        sidecar = session_sidecar(participant_id, task, observer=observer, source=source, **sidecar_fields)
        participant = Participant(
            participant_id,
            observer,
            sidecar.pilot,
            task_order=["towers", "rotation"],
            keys_swapped=False,
            registered=sidecar.registered,
            demographics=demographics or {},
        )
        register_participant(study, participant)
        with open_transaction(study) as transaction:
            store_run(transaction, study, encode_table(table.assign(run=sidecar.relative_path.stem)), sidecar)
        return study / sidecar.relative_path

    return store


class SimulatedKill(BaseException):
    """Ends the code under test. It is no `Exception`, so error handlers do not catch it."""


@pytest.fixture(scope="session")
def kill_after():
    """Return a context manager that simulates a kill after `max_change_count` renames and deletions.

    Each later operation fails, including those of clean-up code. The context's value lists the attempted paths.
    """

    @contextmanager
    def limit_changes(max_change_count):
        changed_paths = []

        def wrap_operation(operation):
            def run_operation(path, *arguments, **options):
                if not str(path).endswith(".lock"):
                    changed_paths.append(path)
                    if len(changed_paths) > max_change_count:
                        raise SimulatedKill
                return operation(path, *arguments, **options)

            return run_operation

        with pytest.MonkeyPatch.context() as patch, suppress(SimulatedKill):
            for name in ("rename", "replace", "unlink", "rmdir"):
                patch.setattr(os, name, wrap_operation(getattr(os, name)))
            yield changed_paths

    return limit_changes
