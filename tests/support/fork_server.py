"""A server that imports cubeturn and PsychoPy once, and forks a process for each request.

The imports take most of the time of a short session. A forked process runs its code as `python -c` would.
"""

import importlib
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

# psychopy.visual is absent because it connects to the display, which differs between requests.
PRELOADED_MODULES = (
    "psychopy.data",
    "psychopy.monitors",
    "psychopy.tools.fontmanager",
    "psychopy.visual.helpers",
    "cubeturn.api.study.loader",
    "cubeturn.cli.main",
    "cubeturn.experiments.session.runner",
)


class ForkedProcess:
    """The part of `subprocess.Popen` that tests use. `stdout` includes stderr."""

    def __init__(self, pid, stdout, status_path):
        self.pid = pid
        self.stdout = stdout
        self.returncode = None
        self._status_path = status_path

    def poll(self):
        if self.returncode is None and self._status_path.exists():
            self.returncode = int(self._status_path.read_text())
        return self.returncode

    def wait(self):
        while self.poll() is None:
            time.sleep(0.005)
        return self.returncode

    def send_signal(self, signal_number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal_number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def close(self):
        self.kill()
        self.wait()
        self.stdout.close()


class ForkServer:
    """The client side of the server, which runs this file as a script."""

    def __init__(self):
        environment = {name: value for name, value in os.environ.items() if name != "DISPLAY"}
        self._server = subprocess.Popen(
            [sys.executable, "-P", __file__], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def start(self, code, arguments, environment, cwd, control_directory):
        """Run `code` in a new process. It reads the file `stdin` in `control_directory`, and adds files there."""
        os.mkfifo(control_directory / "stdout")
        # A blocking open would wait for the writer, forever if the server has failed.
        descriptor = os.open(control_directory / "stdout", os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(descriptor, True)
        request = {
            "code": code,
            "arguments": arguments,
            "environment": environment,
            "cwd": cwd,
            "control_directory": control_directory,
        }
        print(json.dumps(request, default=str), file=self._server.stdin, flush=True)
        pid = int(self._server.stdout.readline())
        return ForkedProcess(pid, os.fdopen(descriptor, encoding="utf-8"), control_directory / "status")

    def close(self):
        self._server.communicate()


def _import_modules():
    import pyglet

    pyglet.options["shadow_window"] = False  # It would connect to the display.
    for name in PRELOADED_MODULES:
        importlib.import_module(name)


def _spawn_worker(control_directory):
    """Return in a new worker process. The calling process reports the worker's pid and status, and exits."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    output = os.open(control_directory / "stdout", os.O_WRONLY)
    pid = os.fork()
    if pid == 0:
        os.dup2(os.open(control_directory / "stdin", os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        return
    os.close(output)
    print(pid, flush=True)
    _, status = os.waitpid(pid, 0)
    temporary_path = control_directory / "status.tmp"
    temporary_path.write_text(str(os.waitstatus_to_exitcode(status)))
    temporary_path.rename(control_directory / "status")
    os._exit(0)


def main():
    _import_modules()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system reaps the server's children.
    for line in sys.stdin:
        if os.fork() == 0:
            request = json.loads(line)
            _spawn_worker(Path(request["control_directory"]))
            os.environ.clear()
            os.environ.update(request["environment"])
            os.chdir(request["cwd"])
            sys.argv = ["cubeturn", *map(str, request["arguments"])]
            exec(request["code"], {"__name__": "__main__"})
            return


if __name__ == "__main__":
    main()
