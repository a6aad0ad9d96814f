"""Compare the run time of `build` and `score` with that of a baseline commit, in alternating runs.

    python benchmarks/compare_commits.py --baseline-python PATH [COMMIT] [SCALE]

PATH is the interpreter of an environment that has the dependencies of COMMIT. Commits that do not require Python 3.14
need 3.11 or 3.12. The default commit is release 0.1.0's. SCALE multiplies the default pools. bfloat16 is disabled on
both sides, and oneDNN and torch are limited to AVX2, as on most lab computers.
"""

import argparse
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cubeturn.tasks.registry import BUNDLED_TASKS, DEFAULT_TASKS

ROUND_COUNT = 3
AVX2_ENVIRONMENT = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
MAIN_CODE = "from cubeturn.cli.main import main; main()"
DISABLE_BFLOAT16_CODE = "import torch; torch.cpu._is_avx512_bf16_supported = lambda: False"


class Command(NamedTuple):
    command_line: str
    output_directories: list[str]  # deleted before each run, or the command would skip its work
    is_scoring: bool


class Installation(NamedTuple):
    python: Path
    working_directory: Path


COMMANDS = [
    Command("build study", ["banks"], is_scoring=False),
    Command("score study --model rotation", ["models"], is_scoring=True),
    Command("score study --model towers", ["models", "cache"], is_scoring=True),
]


def extract_commit(commit, directory):
    """Extract `commit` as a package in `directory`, which shadows any installed cubeturn when Python runs there."""
    archive = subprocess.check_output(["git", "archive", "--prefix=cubeturn/", commit], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
    (directory / "cubeturn" / "__init__.py").touch()


def measure_seconds(installation, command):
    for name in command.output_directories:
        shutil.rmtree(installation.working_directory / "study" / name, ignore_errors=True)
    code = f"{DISABLE_BFLOAT16_CODE}; {MAIN_CODE}" if command.is_scoring else MAIN_CODE
    start = time.perf_counter()
    process = subprocess.run(
        [installation.python, "-c", code, *command.command_line.split()],
        cwd=installation.working_directory,
        env=os.environ | AVX2_ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        sys.exit(f"`{command.command_line}` failed under {installation.python}:\n{process.stderr}")
    return time.perf_counter() - start


def compute_accuracy(installation):
    paths = installation.working_directory.glob("study/models/*/*.csv")
    return pd.concat(map(pd.read_csv, paths))["correct"].mean()


def render_study_file(pool_scale):
    lines = [f"seed = {secrets.randbelow(2**31)}"]
    for task in DEFAULT_TASKS:
        default_pool = BUNDLED_TASKS[task].settings().bank.pool
        lines += [f"[{task}.bank]", f"pool = {round(pool_scale * default_pool)}"]
    return "\n".join(lines) + "\n"


def compare_command(command, installations, round_count):
    """Print the median seconds of each of the two `installations`, their ratio, and the accuracies."""
    for installation in installations:
        measure_seconds(installation, command)  # The first run compiles code.
    durations = {installation: [] for installation in installations}
    for _ in range(round_count):
        for installation in installations:
            durations[installation].append(measure_seconds(installation, command))
    baseline_seconds, current_seconds = map(statistics.median, durations.values())
    ratio = baseline_seconds / current_seconds
    line = f"{command.command_line:32}{baseline_seconds:7.1f} s{current_seconds:7.1f} s{ratio:7.2f}×"
    if command.is_scoring:
        line += "  " + " and ".join(f"{compute_accuracy(installation):.2%}" for installation in installations)
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="ff34db2")
    parser.add_argument("scale", nargs="?", type=float, default=1)
    parser.add_argument("--baseline-python", type=Path, required=True, metavar="PATH")
    parser.add_argument("--rounds", type=int, default=ROUND_COUNT, help="timed runs of each command on each side")
    arguments = parser.parse_args()
    study_file = render_study_file(arguments.scale)
    with tempfile.TemporaryDirectory() as directory:
        baseline = Installation(arguments.baseline_python.absolute(), Path(directory, "baseline"))
        current = Installation(Path(sys.executable), Path(directory, "current"))
        for installation in (baseline, current):
            study = installation.working_directory / "study"
            study.mkdir(parents=True)
            (study / "study.toml").write_text(study_file)
        extract_commit(arguments.commit, baseline.working_directory)
        for command in COMMANDS:
            compare_command(command, [baseline, current], arguments.rounds)


if __name__ == "__main__":
    main()
