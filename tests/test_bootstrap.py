"""The set-up script's decisions. CI runs the whole of it, since that is how CI installs."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPT = Path(__file__).resolve().parents[1] / "bootstrap.py"
PLATFORMS = [
    ("x86_64-manylinux_2_36", ""),
    ("x86_64-pc-windows-msvc", ""),
    ("aarch64-apple-darwin", "12.0"),
    ("aarch64-apple-darwin", "14.0"),
    ("aarch64-apple-darwin", "15.0"),
]


@pytest.fixture
def bootstrap():
    spec = importlib.util.spec_from_file_location("bootstrap", SCRIPT)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize(("version", "is_used"), [("3.9.1", False), ("3.14.2", True), ("3.15.0", False)])
def test_create_venv_uses_the_running_interpreter_only_if_it_is_the_pinned_version(bootstrap, version, is_used):
    calls = []
    bootstrap.platform = SimpleNamespace(python_version=lambda: version)
    bootstrap.run_uv = lambda *arguments: not calls.append(arguments)
    bootstrap.create_venv()
    interpreter = calls[0][-2]
    assert (interpreter == sys.executable) == (is_used and os.name != "nt")
    assert interpreter == sys.executable or "3.14" in interpreter


def test_a_venv_of_another_python_version_is_not_current(bootstrap):
    bootstrap.PYTHON = sys.executable
    bootstrap.PYTHON_VERSION = "{}.{}".format(*sys.version_info)
    assert bootstrap.has_current_venv()
    bootstrap.PYTHON_VERSION = "3.1"
    assert not bootstrap.has_current_venv()


@pytest.mark.slow
def test_install_uv_succeeds_where_pip_is_configured_for_user_installs(bootstrap, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_USER", "yes")
    bootstrap.UV_DIRECTORY = tmp_path / "uv"
    bootstrap.install_uv()
    assert Path(bootstrap.find_uv()).is_relative_to(tmp_path)


def resolve_pins(bootstrap, requirements, system, python, *options, macos=""):
    target = ["--python-platform", system, "--python-version", python, "--no-config", "--no-python-downloads"]
    process = subprocess.run(
        [sys.executable, "-m", "uv", "pip", "compile", "-", *bootstrap.WHEELS_ONLY, *target, *options],
        input=requirements,
        capture_output=True,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": macos},
    )
    assert process.returncode == 0, process.stderr.decode()
    return set(re.findall(r"^[\w.-]+==\S+", process.stdout.decode(), re.M))


@pytest.mark.slow
@pytest.mark.parametrize(("system", "macos"), PLATFORMS)
def test_the_lock_file_pins_a_wheel_of_every_library(bootstrap, system, macos):
    target = (system, bootstrap.PYTHON_VERSION, "--constraints", bootstrap.LOCK_FILE)
    full = resolve_pins(bootstrap, bootstrap.read_requirements("full"), *target, macos=macos)
    without_torch = resolve_pins(bootstrap, bootstrap.read_requirements("without-torch"), *target, macos=macos)
    unlocked_pins = (without_torch | full) - set(bootstrap.LOCK_FILE.read_text().split())
    assert {pin.partition("==")[0] for pin in unlocked_pins} <= set(bootstrap.UPPER_BOUND_ON_MACOS if macos else [])
    assert any(pin.startswith("torch==") for pin in full)
    assert not any(pin.startswith(("torch", "nvidia")) for pin in without_torch)


@pytest.mark.slow
@pytest.mark.parametrize(("system", "macos"), PLATFORMS[:2] + PLATFORMS[-1:])
def test_the_requirements_resolve_to_wheels_on_python_3_15(bootstrap, system, macos):
    pins = resolve_pins(bootstrap, bootstrap.read_requirements("full"), system, "3.15", macos=macos)
    assert any(pin.startswith("torch==") for pin in pins)


def test_main_prints_the_apt_command_when_sudo_needs_a_password(
    bootstrap, tmp_path, monkeypatch, capsys, require_resource
):
    require_resource(os.name == "posix", "stands in for Debian's programs with shell scripts")
    listing = "".join(f"echo {name} installed\n" for name in bootstrap.SYSTEM_PACKAGES if name != "xvfb")
    for name, script in {
        "dpkg-query": listing + "echo xvfb config-files",
        "apt-get": "exit 0",
        "sudo": "exit 1",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(SystemExit, match="2"):
        bootstrap.main("demo", [])
    assert capsys.readouterr().err.splitlines()[-1] == "sudo apt-get update && sudo apt-get install -y xvfb"
