"""Measure the run time and peak memory of every command, from the command line and from Python.

    python benchmarks/commands.py [--data DIR] [SIZE...]

A size is small, usual, tenfold or million; the default is all four. DIR contains the public data, for `benchmark`.
Seeds are random. Linux only, with Xvfb.
"""

import argparse
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from synthetic_data import copy_session, write_objects, write_trials
from virtual_display import VirtualDisplay, read_clock

import cubeturn
from cubeturn.tasks.registry import BUNDLED_TASKS, DEFAULT_TASKS


@dataclass(frozen=True)
class StudySize:
    pool_scale: float | None  # the multiple of the default pools; None skips the commands that need banks
    participant_count: int
    action_bank_settings: dict = field(default_factory=dict)  # of rotation-action


class Command(NamedTuple):
    command_line: str
    python_call: str


class Measurement(NamedTuple):
    seconds: float
    peak_memory_mb: float


class ExtraStudy(NamedTuple):
    """A task or a stimulus family that a default study lacks."""

    preset: str
    task: str
    bank_settings: dict
    models: list[str]


SIZES = {
    "small": StudySize(0.1, 15, {"mirror_pairs": 1}),
    "usual": StudySize(1, 40),
    "tenfold": StudySize(10, 400, {"mirror_pairs": 15, "frames": 720}),
    "million": StudySize(None, 5000),
}
INTERFACES = ("cli", "api")  # Each has its own working directory.
SCREEN_SIZE = (1280, 720)
REFRESH_HZ = 60
SESSION_TRIAL_COUNT = 4
BASELINE_REPEAT_COUNT = 3
LABEL_WIDTH = 56
MINIMAL_PSYCHOPY_SCRIPT = """
from psychopy import core, visual
window = visual.Window(fullscr=True)  # measures the refresh rate
window.color = "white"
window.flip()
visual.TextStim(window, "Ready to begin", color="black").draw()
window.flip()
core.wait(60)
"""
BANK_COMMANDS = [
    Command("init new", "init('new')"),
    Command("build study", "build('study')"),
    Command("score study --model rotation", "score('study', 'rotation')"),
    Command("score study --model rotation-human", "score('study', 'rotation-human')"),
    Command("score study --model towers", "score('study', 'towers')"),
]
PREDICT = Command(
    "predict study/pairs.csv --model rotation --out out.csv", "predict('rotation', 'study/pairs.csv', 'out.csv')"
)
MESH_BANK = {"family": "meshes", "folder": "../../meshes", "axes": ["depth", "plane"]}
EXTRA_STUDIES = {
    "stability": ExtraStudy("stability", "stability", {}, ["towers", "physics"]),
    "parity": ExtraStudy("parity", "parity", {}, ["align"]),
    "letters": ExtraStudy("letters", "rotation", {}, ["align", "pixels"]),
    "polygons": ExtraStudy("polygons", "rotation", {}, ["align"]),
    "meshes": ExtraStudy("letters", "rotation", MESH_BANK, ["pixels"]),
    "pictures": ExtraStudy("letters", "rotation", {"family": "pictures", "folder": "../../pictures"}, ["align"]),
}
CHECK = Command("check study --unattended", "check('study', attended=False)")
RUN = Command("run study --participant new --accept-change", "run('study', 'new', accept_change=True)")
STATUS = Command("status study", "status('study')")
CORRECT = Command("correct study --participant p1 --demographic age=23", "correct('study', 'p1', {'age': '23'})")
DESK = Command("desk study", "desk('study')")
DATA_COMMANDS = [
    Command("import one ../merged.csv", "import_data('one', '../merged.csv')"),
    Command("import many ../raw", "import_data('many', '../raw')"),
    Command("report one", "report('one')"),
    Command("import design ../design.csv", "import_data('design', '../design.csv')"),
    Command("import one --people ../people.csv", "import_data('one', people='../people.csv')"),
    Command("report design", "report('design')"),
    Command("report ../three-tasks", "report('../three-tasks')"),
    Command("export ../three-tasks bids", "export('../three-tasks', 'bids')"),
    Command("power ../three-tasks", "power('../three-tasks')"),
]


def read_peak_memory_mb(process):
    match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(match[1]) / 1000 if match else 0


def measure_until_exit(display, process, valid_exit_codes=(0,)):
    start = read_clock()
    peak_memory_mb = 0
    while process.poll() is None:
        peak_memory_mb = read_peak_memory_mb(process) or peak_memory_mb
        time.sleep(0.01)
    if process.returncode not in valid_exit_codes:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Measurement(read_clock() - start, peak_memory_mb)


def measure_check(display, process):
    """Measure `check`, which exits with 1 if the virtual display fails one of its tests."""
    return measure_until_exit(display, process, valid_exit_codes=(0, 1))


def measure_until_visible(display, process, is_visible):
    """Measure `process` until `is_visible()` is true, and then kill it."""
    start = read_clock()
    display.wait_until(is_visible, process, 0.01)
    measurement = Measurement(read_clock() - start, read_peak_memory_mb(process))
    process.kill()
    time.sleep(0.3)  # for the X server to remove the window
    return measurement


def measure_until_first_screen(display, process):
    def has_text_on_white():
        return display.get_pixel(1270, 5) > 200 and display.get_screenshot()[250:470, 540:740].min() < 60

    return measure_until_visible(display, process, has_text_on_white)


def measure_until_desk(display, process):
    return measure_until_visible(display, process, lambda: display.get_pixel(500, 600) > 200)


def print_row(label, *measurements):
    cells = [f"{seconds:8.2f} s {peak_memory_mb:5.0f} MB" for seconds, peak_memory_mb in measurements]
    print(label.ljust(LABEL_WIDTH) + "".join(cells), flush=True)


def benchmark_command(display, directory, command, measure=measure_until_exit, hz=0):
    """Print the result of `measure` for `command`, from the command line and from Python."""
    options = {"hz": hz, "stdout": subprocess.DEVNULL}
    cli_process = display.start_cubeturn(*command.command_line.split(), cwd=directory / "cli", **options)
    cli_measurement = measure(display, cli_process)
    code = f"import cubeturn; cubeturn.{command.python_call}"
    api_process = display.start("-c", code, cwd=directory / "api", **options)
    api_measurement = measure(display, api_process)
    print_row(command.command_line, cli_measurement, api_measurement)


def create_settings(size):
    settings = {"seed": secrets.randbelow(2**31), "screen": {"width_cm": 53}, "session": {"demographics": ["age"]}}
    for task in DEFAULT_TASKS:
        design = BUNDLED_TASKS[task].settings().bank
        pools = {name: round(size.pool_scale * getattr(design, name)) for name in ("pool", "practice_pool")}
        settings[task] = {"bank": pools}
    settings["rotation-action"]["bank"] |= size.action_bank_settings
    return settings


def benchmark_banks(display, directory, settings):
    studies = [cubeturn.init(directory / interface / "study", settings=settings).parent for interface in INTERFACES]
    for command in BANK_COMMANDS:
        benchmark_command(display, directory, command)
    for study in studies:
        trial_list = (study / "trials" / "rotation.csv").read_text()
        (study / "pairs.csv").write_text(trial_list.replace("pictures/", "banks/rotation/pictures/"))
    benchmark_command(display, directory, PREDICT)


def benchmark_extra_studies(display, directory, pool_scale):
    write_objects(directory, max(round(4 * pool_scale), 2))
    for name, study in EXTRA_STUDIES.items():
        section = {"test_trials": 24, "bank": {"pool": round(480 * pool_scale), **study.bank_settings}}
        for interface in INTERFACES:
            settings = {"seed": secrets.randbelow(2**31), study.task: section}
            cubeturn.init(directory / interface / name, study.preset, settings)
        benchmark_command(display, directory, Command(f"build {name}", f"build('{name}')"))
        for model in study.models:
            command = Command(f"score {name} --model {model}", f"score('{name}', '{model}')")
            benchmark_command(display, directory, command)


def run_short_session(display, study, settings):
    """Run a few trials of each task with `interval = 0`, and print the median interval that results."""
    config_path = study / "study.toml"
    original_config = config_path.read_bytes()
    config_path.unlink()
    overrides = {"practice_trials": 0, "test_trials": SESSION_TRIAL_COUNT, "interval": 0}
    cubeturn.init(study, settings=settings | {task: settings[task] | overrides for task in DEFAULT_TASKS})
    process = display.start_cubeturn("run", study, "--participant", "template", hz=REFRESH_HZ)
    display.wait_until(lambda: process.poll() is not None, process, 0.07, tapping="q space y", timeout=300)
    for task, rows in cubeturn.responses(study).groupby("task"):
        intervals = rows["fixation_onset"].shift(-1) - rows["onset"] - rows["duration"]
        print(f"minimum inter-trial interval, {task}".ljust(LABEL_WIDTH) + f"{intervals.median():8.2f} s")
    config_path.write_bytes(original_config)


def benchmark_sessions(display, directory, settings, participant_count):
    study = directory / "cli" / "study"
    run_short_session(display, study, settings)
    copy_session(study, participant_count)
    shutil.copytree(study / "participants", directory / "api" / "study" / "participants")
    benchmark_command(display, directory, CHECK, measure_check, REFRESH_HZ)
    benchmark_command(display, directory, RUN, measure_until_first_screen, REFRESH_HZ)
    benchmark_command(display, directory, STATUS)
    benchmark_command(display, directory, CORRECT)
    benchmark_command(display, directory, DESK, measure_until_desk)


def benchmark_size(display, directory, size):
    create_working_directories(directory)
    if size.pool_scale:
        settings = create_settings(size)
        benchmark_banks(display, directory, settings)
        benchmark_extra_studies(display, directory, size.pool_scale)
        benchmark_sessions(display, directory, settings, size.participant_count)
    write_trials(directory, size.participant_count)
    for command in DATA_COMMANDS:
        benchmark_command(display, directory, command)


def create_working_directories(directory):
    for interface in INTERFACES:
        (directory / interface).mkdir(parents=True)


def benchmark_baselines(display):
    """Print the best of a few runs of library imports, of a minimal PsychoPy script, and of `--help`."""
    repeats = range(BASELINE_REPEAT_COUNT)
    for code in ("import pandas", "import pingouin, seaborn", "import torch"):
        print_row(code, min(measure_until_exit(display, display.start("-c", code)) for _ in repeats))
    script_processes = (display.start("-c", MINIMAL_PSYCHOPY_SCRIPT, hz=REFRESH_HZ) for _ in repeats)
    print_row(
        "a bare PsychoPy script", min(measure_until_first_screen(display, process) for process in script_processes)
    )
    help_processes = (display.start_cubeturn("--help", stdout=subprocess.DEVNULL) for _ in repeats)
    print_row("--help", min(measure_until_exit(display, process) for process in help_processes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", choices=SIZES)
    parser.add_argument("--data", type=lambda text: Path(text).resolve())
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, VirtualDisplay(Path(directory, "screen"), SCREEN_SIZE) as display:
        benchmark_baselines(display)
        for size_name in arguments.sizes or SIZES:
            print(f"\n{size_name:{LABEL_WIDTH}}{'command line':>19}{'Python':>19}")
            benchmark_size(display, Path(directory, size_name), SIZES[size_name])
        if arguments.data:
            create_working_directories(Path(directory, "benchmark"))
            command = Command(f"benchmark --data {arguments.data}", f"benchmark(data={str(arguments.data)!r})")
            benchmark_command(display, Path(directory, "benchmark"), command)


if __name__ == "__main__":
    main()
