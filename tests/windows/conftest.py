"""Windows' Python, under Wine, on a virtual display. prepare.sh installs it."""

import os
import platform
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from tests.support.virtual_display import open_virtual_display

INSTALLATION = (ROOT / ".wine").resolve()
WINE_ENVIRONMENT = {
    "WINEPREFIX": str(INSTALLATION / "prefix"),
    "WINEPATH": f"Z:{INSTALLATION}/python;Z:{INSTALLATION}/python/Library/bin",
    "PYTHONPATH": f"Z:{ROOT}/package",
    "WINEDEBUG": "-all",
    # Disable the .NET and browser installers and the debugger. Use conda's C runtime, which NumPy needs.
    "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b;winedbg.exe=d",
    "LANG": "C.UTF-8",
    "PYTHONIOENCODING": "utf-8",
    "COLUMNS": "500",
}
# Opens a file with Excel's sharing mode, until standard input closes.
LOCK_FILE_SCRIPT = """
import sys, win32file
access = win32file.GENERIC_READ | win32file.GENERIC_WRITE
handle = win32file.CreateFile(sys.argv[1], access, win32file.FILE_SHARE_READ, None, win32file.OPEN_EXISTING, 0, None)
print("locked", flush=True)
sys.stdin.read()
"""
PROCESS_TIMEOUT_SECONDS = 300


class Windows:
    """Starts Windows programs on `display`, which also terminates them."""

    def __init__(self, display):
        self.display = display
        self.environment = display.environment | WINE_ENVIRONMENT

    def start(self, *arguments, program=INSTALLATION / "python" / "python.exe", **options):
        arguments = [f"Z:{value}".replace("/", "\\") if isinstance(value, Path) else value for value in arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(["wine", program, *arguments], env=self.environment, text=True, **pipes, **options)
        os.set_blocking(process.stdout.fileno(), False)  # Wine's services inherit the pipe, so it may never close.
        self.display.enter_context(process)
        self.display.callback(process.kill)
        return process

    def start_cubeturn(self, *arguments, **options):
        return self.start("-P", "-m", "cubeturn.cli", *arguments, **options)

    def wait_until(self, condition, process, keys=None):
        """Poll `condition`, and meanwhile press the space-separated `keys` in turn."""
        self.display.wait_until(condition, process, 0.02, keys, timeout=PROCESS_TIMEOUT_SECONDS)

    def finish(self, process, status=0, keys=None):
        """Wait for `process`, assert its exit `status`, and return its output."""
        process.stdin.close()
        self.wait_until(lambda: process.poll() is not None, process, keys)
        output = (process.stdout.buffer.read() or b"").decode(errors="replace")
        assert process.returncode == status, output
        return output

    def run(self, *arguments, status=0, keys=None, **options):
        return self.finish(self.start_cubeturn(*arguments, **options), status, keys)

    @contextmanager
    def lock_file(self, path):
        """Open `path` as Excel does: other processes can read it, but cannot write, rename or delete it."""
        process = self.start("-c", LOCK_FILE_SCRIPT, path)
        self.wait_until(process.stdout.buffer.read, process)
        yield
        self.finish(process)


@pytest.fixture(scope="module")
def windows(require_resource, tmp_path_factory):
    if (os.name, platform.machine()) != ("posix", "x86_64"):
        pytest.skip("Wine runs Windows' wheels only on x86-64")
    require_resource((INSTALLATION / "complete").exists(), "tests/windows/prepare.sh has not been run")
    with open_virtual_display(tmp_path_factory.mktemp("screen"), (1280, 720)) as display:
        windows = Windows(display)
        options = {"env": windows.environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(["wineserver", "--persistent"], **options)
        display.callback(subprocess.run, ["wineserver", "--kill"], **options)
        subprocess.run(["wineboot"], check=True, **options)
        yield windows
