"""Set up a fresh clone and run a command in it.

    python bootstrap.py demo [DIR]                 run the whole pipeline, ending in a report
    python bootstrap.py install [--without-torch]  only install; without torch, everything but the models works
    python bootstrap.py test [PYTEST ARGS]         run the tests; -m "not slow" selects the quick ones
    python bootstrap.py lint                       run ruff, mypy and import-linter
    python bootstrap.py lock                       resolve the library versions again, after a change to setup.cfg

This script runs on any Python from 3.8 on. uv finds or downloads the version in .python-version, and installs into
.venv, beside this file. On Debian and Ubuntu, missing system packages are installed too.
"""

import ast
import configparser
import hashlib
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
UV_DIRECTORY = ROOT / ".uv"
LOCK_FILE = ROOT / "lock.txt"
PACKAGE_ROOT = ROOT / "package"
PSYCHOPY_MODULE = ROOT / "experiments" / "psychopy_install.py"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(SCRIPTS / ("python.exe" if os.name == "nt" else "python"))
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
SOURCE_DIRECTORIES = ("core", "stimuli", "participants", "experiments", "model", "analysis", "tasks", "api", "cli")

UV_REQUIREMENT = "uv==0.14.1"
WHEELS_ONLY = ["--only-binary", ":all:"]
PROFILES = ("development", "full", "without-torch")  # Each installation profile includes the later ones.
MODEL_REQUIREMENT_PREFIXES = ("torch", "timm")
# The newest wheels of these packages need a recent macOS, so there the locked version is an upper bound.
UPPER_BOUND_ON_MACOS = ("pyqt6", "pyqt6-qt6", "setuptools", "torch", "torchvision")

SYSTEM_PACKAGES = [
    # The PsychoPy window
    "libgl1",
    "libgl1-mesa-dri",
    "libglu1-mesa",
    "libxxf86vm1",
    # Text rendering
    "libfontconfig1",
    "fonts-dejavu-core",
    # The psychtoolbox keyboard links to JACK and ALSA, whose package names differ between releases.
    "libportaudio2",
    # A virtual display, for computers without a screen
    "xvfb",
    # The desk: Qt aborts without these. libglib2.0-bin brings GLib, whose package name differs between releases.
    "libegl1",
    "libglib2.0-bin",
    "libdbus-1-3",
    "libxkbcommon-x11-0",
    "libxcb-cursor0",
    "libxcb-icccm4",
    "libxcb-keysyms1",
    "libxcb-shape0",
]
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


def abort(message):
    """Print `message` and exit with status 2."""
    sys.stderr.write(message + "\n")
    sys.exit(2)


def find_missing_system_packages(needs_browser):
    """Return the required Debian packages that are not installed, or an empty list on other systems."""
    if not (shutil.which("dpkg-query") and shutil.which("apt-get")):
        return []
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n"]
    statuses = subprocess.check_output(query).decode().splitlines()
    missing = [name for name in SYSTEM_PACKAGES if name + " installed" not in statuses]
    if not (find_uv() or importlib.util.find_spec("pip") or importlib.util.find_spec("ensurepip")):
        missing.append("python3-pip")
    if needs_browser and not any(map(shutil.which, BROWSERS)):
        missing.append("chromium")
    return missing


def install_system_packages(packages):
    """Install `packages` with apt-get, or abort with the command to run if that needs a password."""
    manual_command = "sudo apt-get update && sudo apt-get install -y " + " ".join(packages)
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if sudo and (not shutil.which("sudo") or subprocess.run([*sudo, "true"], capture_output=True).returncode):
        abort("System packages are missing. Run this line, then the same command again:\n" + manual_command)
    print("Installing system packages: " + " ".join(packages))
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.call([*apt, "update"])  # The status is ignored, because one stale source makes it fail.
    if subprocess.call([*apt, "install", "-y", "--no-install-recommends", *packages]):
        abort("apt-get failed. Fix the error above, and run:\n" + manual_command)


def find_uv():
    """Return the path of this clone's copy of uv, or None."""
    return shutil.which("uv", path=os.pathsep.join(str(UV_DIRECTORY / name) for name in ("bin", "Scripts")))


def install_uv():
    """Install uv into `UV_DIRECTORY` with pip."""
    if importlib.util.find_spec("pip"):
        pip_install = [sys.executable, "-m", "pip", "install", "--target", str(UV_DIRECTORY)]
    else:
        subprocess.call([sys.executable, "-m", "venv", str(UV_DIRECTORY)])
        pip_install = [str(UV_DIRECTORY / SCRIPTS.name / "python"), "-m", "pip", "install"]
    # The Microsoft Store's Python configures pip with `user = yes`, which conflicts with --target and with a venv.
    subprocess.call([*pip_install, "--no-user", "--quiet", "--disable-pip-version-check", *WHEELS_ONLY, UV_REQUIREMENT])
    if not find_uv():
        abort(f"pip could not install uv into {UV_DIRECTORY}. Fix the error above, and run the same command again.")


def run_uv(*arguments, **options):
    """Run uv, installing it first if necessary. Return True if it succeeded."""
    if not find_uv():
        install_uv()
    return subprocess.run([find_uv(), *arguments], cwd=ROOT, **options).returncode == 0


def has_current_venv():
    """Return True if `VENV` exists and its Python is `PYTHON_VERSION`."""
    if not Path(PYTHON).exists():
        return False
    version = subprocess.run([PYTHON, "--version"], capture_output=True).stdout.decode()
    return version.startswith(f"Python {PYTHON_VERSION}.")


def create_venv():
    """Create or replace `VENV`, with this interpreter if it is `PYTHON_VERSION`, or else one that uv provides."""
    if os.name == "nt":
        interpreter = f"cpython-{PYTHON_VERSION}-windows-x86_64"  # psychtoolbox has no wheels for Windows on Arm.
    elif platform.python_version().startswith(f"{PYTHON_VERSION}."):
        interpreter = sys.executable
    else:
        interpreter = PYTHON_VERSION
    if not run_uv("venv", "--quiet", "--clear", "--no-project", "--python", interpreter, str(VENV)):
        abort(f"Python {PYTHON_VERSION} was not found or downloaded. Install it from python.org, and run this again.")


def read_requirements(profile):
    """Return the requirements in setup.cfg for an installation `profile`, as the bytes of a requirements file."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    sections = [setup["options"]["install_requires"]]
    if profile == "development":
        sections += setup["options.extras_require"].values()
    lines = "\n".join(sections).splitlines()
    if profile == "without-torch":
        lines = [line for line in lines if not line.startswith(MODEL_REQUIREMENT_PREFIXES)]
    return "\n".join(lines).encode()


def read_psychopy_requirements():
    """Return the pinned packages in `PSYCHOPY_MODULE`, which are installed without their dependencies."""
    assignment = re.search(r"^REQUIREMENTS = (.*)$", PSYCHOPY_MODULE.read_text("utf-8"), re.MULTILINE)
    return ast.literal_eval(assignment.group(1))


def install_environment(profile):
    """Install the project and the locked libraries of `profile`, unless `VENV` already has them."""
    stamp = VENV / "installed.txt"
    inputs = [path.read_bytes() for path in (ROOT / "setup.cfg", LOCK_FILE, PSYCHOPY_MODULE)]
    input_hash = hashlib.sha256(b"".join([*inputs, os.fsencode(ROOT)])).hexdigest()
    sufficient_stamps = [f"{name} {input_hash}" for name in PROFILES[: PROFILES.index(profile) + 1]]
    if stamp.exists() and stamp.read_text() in sufficient_stamps:
        return
    print(f"Installing into {VENV}.")
    if not has_current_venv():
        create_venv()
    install = ["pip", "install", "--python", PYTHON]
    install_locked = [*install, *WHEELS_ONLY, "--constraints", LOCK_FILE.name, "--requirements", "-"]
    succeeded = (
        run_uv(*install_locked, input=read_requirements(profile))
        and run_uv(*install, *WHEELS_ONLY, "--no-deps", *read_psychopy_requirements())
        and run_uv(*install, "--no-deps", "--editable", ".")
    )
    if not succeeded:
        abort("The installation failed. Fix the error above, or delete .venv, then run the same command again.")
    link_source_directories()
    stamp.write_text(sufficient_stamps[-1])


def link_source_directories():
    """Link the source directories into one package, because editors and mypy cannot follow setuptools' import hook."""
    for name in SOURCE_DIRECTORIES:
        link = PACKAGE_ROOT / "cubeturn" / name
        if os.name == "nt":
            # A junction needs no privileges. It stores an absolute path, so it is recreated in case the clone moved.
            if os.path.lexists(link):
                link.rmdir()
            subprocess.call(["cmd", "/c", "mklink", "/J", str(link), str(ROOT / name)], stdout=subprocess.DEVNULL)
        elif not link.is_symlink():
            link.symlink_to(Path("..", "..", name))
    output = subprocess.check_output([PYTHON, "-c", "import sysconfig; print(ascii(sysconfig.get_path('purelib')))"])
    site_packages = Path(ast.literal_eval(output.decode()))
    (site_packages / "cubeturn-source.pth").write_text(os.path.relpath(PACKAGE_ROOT, site_packages) + "\n")


def write_lock_file():
    """Write one constraints file for all platforms. A line keeps its marker only where the versions differ."""
    LOCK_FILE.unlink(missing_ok=True)  # Otherwise uv keeps the versions that it finds there.
    options = ["--universal", "--python-version", PYTHON_VERSION, "--quiet", "--no-header", "--no-annotate"]
    compile_arguments = ["pip", "compile", "-", *WHEELS_ONLY, *options, "--output-file", LOCK_FILE.name]
    if not run_uv(*compile_arguments, input=read_requirements("development")):
        abort(f"The requirements cannot be resolved. Fix setup.cfg, or restore {LOCK_FILE.name} from git.")
    lines = LOCK_FILE.read_text().splitlines()
    names = [line.partition("==")[0] for line in lines]
    constraints = ["# Written by: python bootstrap.py lock"]
    for name, line in zip(names, lines):
        pin = line.partition(" ;")[0]
        if name in UPPER_BOUND_ON_MACOS:
            constraints += [f"{pin} ; sys_platform != 'darwin'", pin.replace("==", "<=")]
        else:
            constraints.append(line if names.count(name) > 1 else pin)
    LOCK_FILE.write_bytes("\n".join([*constraints, ""]).encode())


def prepare(profile, needs_browser=False):
    """Install the system packages and the Python environment of `profile`."""
    sys.stdout.reconfigure(line_buffering=True)
    packages = find_missing_system_packages(needs_browser)
    if packages:
        install_system_packages(packages)
    install_environment(profile)


def run_commands(commands, working_directory=None):
    """Run all `commands` in the virtual environment. Return the first nonzero exit status, or 0."""
    environment = dict(os.environ, PATH=str(SCRIPTS) + os.pathsep + os.environ.get("PATH", ""))
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # uv writes no bytecode, so each process would compile torch.
    statuses = [subprocess.call(command, cwd=working_directory, env=environment) for command in commands]
    return next(filter(None, statuses), 0)


def print_activation_hint():
    """Print how to put `cubeturn` on the PATH."""
    activate = SCRIPTS / "activate"
    command = str(activate) if os.name == "nt" else f'source "{activate}"'
    print(f"To use the command cubeturn in a terminal, first run: {command}")


def main(command, arguments):
    if command == "demo":
        prepare("full")
        print_activation_hint()
        return run_commands([[str(SCRIPTS / "cubeturn"), "demo", *arguments]])
    if command == "install" and arguments in ([], ["--without-torch"]):
        prepare("without-torch" if arguments else "full")
        print_activation_hint()
        return 0
    if command == "test":
        prepare("development", needs_browser=True)
        return run_commands([[PYTHON, "-m", "pytest", "--numprocesses=logical", *arguments]], ROOT)
    if command == "lint":
        prepare("development")
        checks = [
            [PYTHON, "-m", "ruff", "check", "."],
            [PYTHON, "-m", "ruff", "format", "--check", "."],
            [PYTHON, "-m", "mypy", "--package", "cubeturn"],
            [str(SCRIPTS / "lint-imports")],
        ]
        return run_commands(checks, ROOT)
    if command == "lock":
        write_lock_file()
        return 0
    return abort(__doc__)


if __name__ == "__main__":
    sys.exit(main("".join(sys.argv[1:2]), sys.argv[2:]))
