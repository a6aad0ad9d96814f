"""The script in a study directory that opens the desk on a double click."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path

from ...core.files import write_atomically

LAUNCHER_STEM = "cubeturn-desk"


def write_launcher(study_directory: Path) -> None:
    """Write the launcher for this platform and interpreter. Elsewhere, it falls back on the `cubeturn` in PATH."""
    suffix, script = _render_batch_script() if sys.platform == "win32" else _render_shell_script()
    path = study_directory / f"{LAUNCHER_STEM}{suffix}"
    content = script.encode()
    with suppress(OSError):  # A read-only study needs no launcher.
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)
        path.chmod(0o755)


def _render_batch_script() -> tuple[str, str]:
    """Return the suffix and the text of a Windows launcher."""
    python = Path(sys.executable)
    gui_python = python.with_name("pythonw.exe")  # which opens no console
    program = str(gui_python if gui_python.exists() else python).replace("%", "%%")
    lines = [
        "@echo off",
        "set NoDefaultCurrentDirectoryInExePath=1",  # or cmd.exe prefers a chcp.bat or cubeturn.exe in the study
        "chcp 65001 >nul",  # the lines below are UTF-8
        f'if exist "{program}" goto launch',
        'cubeturn desk "%~dp0." || pause',
        "exit /b",
        ":launch",
        f'start "" "{program}" -P -m cubeturn.cli desk "%~dp0."',
    ]
    return ".cmd", "\r\n".join(lines) + "\r\n"


def _render_shell_script() -> tuple[str, str]:
    """Return the suffix and the text of a POSIX launcher."""
    python = shlex.quote(sys.executable)
    study = '"$(dirname "$0")"'
    lines = [
        "#!/bin/sh",
        f"[ -x {python} ] && exec {python} -P -m cubeturn.cli desk {study}",
        f"exec cubeturn desk {study}",
    ]
    suffix = ".command" if sys.platform == "darwin" else ".sh"
    return suffix, "\n".join(lines) + "\n"
