"""The wheel holds the whole project, declares what it needs, and runs the demo far from the checkout."""

import ast
import email
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cubeturn.experiments.psychopy_install import INSTALL_COMMAND, REQUIREMENTS

ROOT = Path(__file__).resolve().parents[1]
SOURCE_DIRECTORIES = ("core", "stimuli", "participants", "experiments", "model", "analysis", "tasks", "api", "cli")
TOP_LEVEL_FILES = [ROOT / "package" / "cubeturn" / name for name in ("__init__.py", "py.typed")]
PINNED_BY_OTHERS = {"pydantic_core": "pydantic", "distributed": "dask"}
NEWEST_PYTHON = "3.15"

pytestmark = pytest.mark.slow


def list_source_files():
    paths = (path for directory in SOURCE_DIRECTORIES for path in (ROOT / directory).rglob("*"))
    return [p for p in paths if p.is_file() and "__pycache__" not in p.parts and not p.name.startswith(".")]


def run(*command, expected_status=0, **options):
    process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)
    assert process.returncode == expected_status, process.stdout + process.stderr
    return process.stderr if expected_status else process.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")
    for path in [
        *list_source_files(),
        *TOP_LEVEL_FILES,
        *(ROOT / name for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE")),
    ]:
        (copy / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy / path.relative_to(ROOT))
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", "dist", ".", cwd=copy)
    return next(copy.glob("dist/*.whl"))


def test_the_wheel_holds_every_source_file_and_nothing_else(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    expected = {f"cubeturn/{path.relative_to(ROOT).as_posix()}" for path in list_source_files()}
    assert {name for name in names if ".dist-info/" not in name} == expected | {
        f"cubeturn/{p.name}" for p in TOP_LEVEL_FILES
    }
    assert any(name.endswith("/LICENSE") for name in names)


def test_the_wheel_declares_every_library_that_the_source_imports(wheel):
    archive = zipfile.ZipFile(wheel)
    metadata = email.message_from_bytes(archive.read(next(n for n in archive.namelist() if n.endswith("/METADATA"))))
    lines = [line for line in metadata.get_all("Requires-Dist") if '"test"' not in line and '"lint"' not in line]
    declared = {canonicalize_name(Requirement(line).name) for line in [*lines, *REQUIREMENTS]}
    imported = set()
    for path in (path for path in list_source_files() if path.suffix == ".py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    providers = packages_distributions()
    modules = {PINNED_BY_OTHERS.get(module, module) for module in imported - sys.stdlib_module_names}
    assert {m for m in modules if not declared & set(map(canonicalize_name, providers.get(m, [m])))} == set()


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory, require_resource):
    """Runs a program of a read-only installation of the wheel, as a user with no rights, network or screen.

    The libraries are borrowed from this environment, as they come to several gigabytes.
    """
    confine = ["unshare", "--map-user=1000", "--map-group=1000", "--net"]
    require_resource(
        shutil.which("unshare") and subprocess.call([*confine, "true"]) == 0, "needs Linux's user namespaces"
    )
    base = tmp_path_factory.mktemp("installed") / "labo de Zoé"
    venv.create(base / "env", symlinks=True)
    run(sys.executable, "-m", "pip", "--python", base / "env/bin/python", "install", "--no-deps", wheel)
    (next(base.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (base / "home").mkdir()
    run("chmod", "-R", "a-w", base / "env")

    def run_program(name, *arguments, home="home"):
        environment = {"PATH": os.defpath, "HOME": str(base / home), "LANG": "C.UTF-8"}
        return run(*confine, base / "env/bin" / name, *arguments, cwd=base / "home", env=environment)

    yield run_program
    run("chmod", "-R", "u+w", base / "env")


def test_the_installed_wheel_runs_the_demo(installed):
    report = Path(installed("cubeturn", "demo", "ma démo").rpartition("Report: ")[2].strip())
    assert report.is_file()
    assert report.parts[-3:] == ("ma démo", "report", "index.html")
    trials, results = (pd.read_csv(report.with_name(name), low_memory=False) for name in ("trials.csv", "results.csv"))
    assert set(trials["observer"]) == {"robot", "model", "simulated"}
    assert set(trials.query("observer == 'robot'")["task"]) == {"rotation", "rotation-action", "towers", "stability"}
    simulated = results.query("observer == 'simulated'").dropna(subset="estimate")
    assert {"slope_ms_per_deg", "stability_effect_ms", "d_prime", "threshold_margin"} <= set(simulated["measure"])


def test_the_renderer_needs_no_writable_directory(installed):
    code = "from cubeturn.stimuli.cubes import views; print(views.__file__, views.View('UUURRFFDD', 20).is_decidable())"
    assert installed("python", "-c", code, home="env").endswith("site-packages/cubeturn/stimuli/cubes/views.py True\n")


def test_the_wheel_works_on_the_newest_python_before_and_after_psychopy_is_added(wheel, tmp_path, require_resource):
    """The environment has only what the wheel declares, so a session fails here if PsychoPy imports anything else."""
    uv = [sys.executable, "-m", "uv"]
    lookup = subprocess.run([*uv, "python", "find", "--no-project", NEWEST_PYTHON], capture_output=True, cwd=tmp_path)
    require_resource(lookup.returncode == 0, f"Python {NEWEST_PYTHON} is not installed")
    scripts = tmp_path / "env" / "bin"
    run(*uv, "venv", "--seed", "--no-project", "--python", NEWEST_PYTHON, scripts.parent, cwd=tmp_path)
    run(*uv, "pip", "install", "--python", scripts / "python", "--only-binary", ":all:", wheel, cwd=tmp_path)
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "DISPLAY")}
    options = {"cwd": tmp_path, "env": environment | {"PATH": f"{scripts}{os.pathsep}{os.defpath}"}}

    output = run("cubeturn", "demo", "study", **options)
    assert "Skipping the robot's session" in output
    assert INSTALL_COMMAND in output
    trials = pd.read_csv(tmp_path / "study" / "report" / "trials.csv", low_memory=False)
    assert set(trials["observer"]) == {"model", "simulated"}
    for command in ("run", "check", "desk"):
        assert INSTALL_COMMAND in run("cubeturn", command, "study", expected_status=2, **options)

    run(*shlex.split(INSTALL_COMMAND), **options)
    code = "from cubeturn.api.robot import run_robot; print(run_robot('study', 1)['task'].nunique())"
    assert run("python", "-c", code, **options) == "4\n"
