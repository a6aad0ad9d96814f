"""Measure the timing of `cubeturn run` and of a PsychoPy Builder script from outside, with a software photodiode.

Linux only, with Xvfb. See docs/timing.md.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from virtual_display import VirtualDisplay, read_clock

import cubeturn
from cubeturn.api.study.loader import open_study

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
SCREEN_WIDTH = 1280
SCREEN_HEIGHT = 720
SCREEN_WIDTH_CM = 53
PHASE_SECONDS = {"fixation": 0.25, "sample": 0.5, "delay": 0.25, "interval": 0.25}  # whole frames at 60 and 144 Hz
ROUND_COUNT = 2  # The two programs alternate, so that they run under the same background load.
POLL_SECONDS = 0.0002  # between two readings of the photodiode
SHORT_PRESS_SECONDS = 0.002
LONG_PRESS_SECONDS = 0.08
LOST_PRESS_TIMEOUT_SECONDS = 0.3
ADVANCE_KEYS = "space y"  # They advance the instructions and give consent.


@dataclass(frozen=True)
class Rig:
    """The virtual display, its simulated refresh rate, and the generator of the simulated participant's delays."""

    display: VirtualDisplay
    hz: float
    rng: np.random.Generator

    def start_session(self, study, participant="p"):
        process = self.display.start_cubeturn("run", study, "--participant", participant, hz=self.hz)
        self.wait_for_window(process)
        return process

    def wait_for_window(self, process):
        self.display.wait_until(lambda: self.display.get_pixel(SCREEN_WIDTH - 3, 3) > 200 and self.is_dark(), process)

    def wait_for_onset(self, process, trial_index, poll_interval=0.001):
        """Return the time at which the photodiode lights. Before the first trial, advance the instructions."""
        keys = ADVANCE_KEYS if trial_index == 0 else None
        return self.display.wait_until(self.display.is_photodiode_lit, process, poll_interval, tapping=keys)

    def finish_session(self, process):
        self.display.wait_until(lambda: process.poll() is not None, process, tapping=ADVANCE_KEYS)

    def is_dark(self):
        return not self.display.is_photodiode_lit()

    def is_fixation_visible(self):
        return self.display.get_pixel(SCREEN_WIDTH // 2, SCREEN_HEIGHT // 2) < 100

    @contextmanager
    def use_realtime_priority(self):
        """Prioritise this process and the X server, which simulate hardware that no other program can delay."""
        for pid in (0, self.display.server_pid):
            with suppress(PermissionError):
                os.sched_setscheduler(pid, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(50))
        try:
            yield
        finally:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def create_study(study, task, **procedure):
    settings = {
        "tasks": [task],
        "screen": {"width_cm": SCREEN_WIDTH_CM, "photodiode": "top-left"},
        task: {"practice_trials": 0, "break_every": 0, "bank": {"pool": 96}, **procedure},
    }
    cubeturn.init(study, settings=settings)
    cubeturn.build(study)


def read_run(study, task, participant="p"):
    return pd.read_csv(study / "participants" / participant / f"{task}_run1.csv")


def press_until_blank(rig, press_seconds):
    """Press q for `press_seconds`, and repeat with a long press if the screen does not go blank.

    Returns the time of the last press, the onset of the blank, and whether a press was lost.
    """
    press_time = rig.display.send_key("q", True)
    release_time = press_time + press_seconds
    blank_onset = None
    is_lost = False
    time.sleep(SHORT_PRESS_SECONDS)
    while blank_onset is None or release_time:
        if release_time and read_clock() >= release_time:
            rig.display.send_key("q", False)
            release_time = None
        if blank_onset is None and rig.is_dark():
            blank_onset = read_clock()
        if blank_onset is None and not release_time and read_clock() > press_time + LOST_PRESS_TIMEOUT_SECONDS:
            is_lost = True
            press_time = rig.display.send_key("q", True)
            release_time = press_time + LONG_PRESS_SECONDS
        time.sleep(POLL_SECONDS)
    return press_time, blank_onset, is_lost


def measure_tower_trials(rig, process, trial_count):
    """Respond to each trial. Return its phase durations at the photodiode, and its true RT, in seconds."""
    wait_until = partial(rig.display.wait_until, process=process, poll_interval=POLL_SECONDS)
    rows = []
    for trial_index in range(trial_count):
        # The first fixation cross cannot be distinguished from a text screen.
        fixation_onset = wait_until(rig.is_fixation_visible) if trial_index else np.nan
        sample_onset = rig.wait_for_onset(process, trial_index, POLL_SECONDS)
        delay_onset = wait_until(rig.is_dark)
        choice_onset = wait_until(rig.display.is_photodiode_lit)
        time.sleep(rig.rng.uniform(0.1, 0.2))
        press_seconds = LONG_PRESS_SECONDS if trial_index % 2 else SHORT_PRESS_SECONDS
        press_time, blank_onset, is_lost = press_until_blank(rig, press_seconds)
        rows.append(
            {
                "fixation_onset": fixation_onset,
                "blank_onset": blank_onset,
                "fixation": sample_onset - fixation_onset,
                "sample": delay_onset - sample_onset,
                "delay": choice_onset - delay_onset,
                "true_rt": press_time - choice_onset,
                "lost": is_lost,
            }
        )
    trials = pd.DataFrame(rows)
    return trials.assign(interval=trials["fixation_onset"] - trials["blank_onset"].shift())


def measure_cubeturn(rig, study, participant, trial_count):
    process = rig.start_session(study, participant)
    trials = measure_tower_trials(rig, process, trial_count)
    rig.finish_session(process)
    return trials.assign(rt=read_run(study, "towers", participant)["rt"])


def measure_builder(rig, study, participant, trial_count, builder_python):
    """Compile the tower task with Builder, and run it, both with the interpreter `builder_python`."""
    loaded_study = open_study(study)
    bank = loaded_study.open_bank("towers")
    working_directory = study / f"builder-{participant}"
    working_directory.mkdir()
    conditions_path = working_directory / "conditions.csv"
    script_path = working_directory / "script.py"
    image_names = bank.trials[["sample", "left", "right"]].sample(trial_count, replace=True, random_state=rig.rng)
    image_names.map(bank.get_image_path).to_csv(conditions_path, index=False)
    image_size_cm = loaded_study.settings.screen.to_centimetres(12)
    image_size = image_size_cm / SCREEN_WIDTH_CM * SCREEN_WIDTH / SCREEN_HEIGHT  # in screen heights

    def start_script(name, *arguments):
        process = subprocess.Popen(
            [builder_python, BENCHMARK_DIRECTORY / name, *map(str, arguments)],
            cwd=working_directory,
            env=rig.display.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        rig.display.enter_context(process)
        rig.display.callback(process.kill)
        return process

    compiler = start_script("timing_builder.py", conditions_path, script_path, *PHASE_SECONDS.values(), image_size)
    compiler_output, _ = compiler.communicate()
    if compiler.returncode:
        sys.exit(f"Builder's compiler failed under {builder_python}:\n{compiler_output}")
    process = start_script("timing_vsync.py", rig.hz, script_path)
    rig.wait_for_window(process)
    trials = measure_tower_trials(rig, process, trial_count)
    process.communicate()
    return trials.assign(rt=pd.read_csv(working_directory / "builder.csv")["answer.rt"])


def summarise_errors(trials, hz):
    """Return the rows of the comparison table. An onset is late or early if it is over half a frame off."""
    rt_error_ms = 1000 * (trials["rt"] - trials["true_rt"])
    duration_errors = trials[list(PHASE_SECONDS)] - pd.Series(PHASE_SECONDS)
    sample_error_ms = 1000 * duration_errors["sample"]
    half_frame = 0.5 / hz
    late_counts = (duration_errors > half_frame).sum()
    return {
        "RT error, median absolute (ms)": f"{rt_error_ms.abs().median():.2f}",
        "RT error, mean ± SD (ms)": f"{rt_error_ms.mean():.2f} ± {rt_error_ms.std():.2f}",
        "500 ms sample, median absolute error (ms)": f"{sample_error_ms.abs().median():.2f}",
        "500 ms sample, mean ± SD (ms)": f"{500 + sample_error_ms.mean():.2f} ± {sample_error_ms.std():.2f}",
        "late onsets": f"{late_counts.sum()} of {duration_errors.count().sum()}",
        **{f"  after the {phase}": count for phase, count in late_counts.items()},
        "early onsets": (duration_errors < -half_frame).sum().sum(),
        "presses lost (half are 2 ms taps)": f"{trials['lost'].sum()} of {len(trials)}",
    }


def compare_programs(rig, study, trial_count, builder_python):
    trials_per_round = trial_count // ROUND_COUNT
    create_study(study, "towers", test_trials=trials_per_round, **PHASE_SECONDS)
    programs = {"cubeturn": measure_cubeturn}
    if builder_python:
        programs["Builder"] = partial(measure_builder, builder_python=builder_python)
    else:
        print("Skipping Builder. To include it, pass a standard PsychoPy installation's Python as --builder-python.")
    rounds = {name: [] for name in programs}
    with rig.use_realtime_priority():
        for round_index in range(ROUND_COUNT):
            for name, measure_program in programs.items():
                rounds[name].append(measure_program(rig, study, f"p{round_index}", trials_per_round))
    summaries = {name: summarise_errors(pd.concat(tables), rig.hz) for name, tables in rounds.items()}
    print(pd.DataFrame(summaries).to_string())


def count_lost_presses(rig, study, trial_count):
    """Press once per trial. The next trial follows at once, so that it would record a duplicated press."""
    create_study(study, "rotation", test_trials=trial_count, fixation=0, interval=0, deadline=2, feedback=0)
    process = rig.start_session(study)
    keys = rig.rng.choice(["q", "p"], trial_count)
    memory_mb = []
    with rig.use_realtime_priority():
        for trial_index, key in enumerate(keys):
            rig.wait_for_onset(process, trial_index)
            time.sleep(rig.rng.uniform(0.02, 0.04))
            memory_mb.append(psutil.Process(process.pid).memory_info().rss / 1e6)
            rig.display.tap_key(key, SHORT_PRESS_SECONDS if trial_index % 2 else 0.015)
            rig.display.wait_until(rig.is_dark, process)
    rig.finish_session(process)
    rows = read_run(study, "rotation")
    error_count = (rows["key"] != keys).sum()
    duplicate_count = rows["early_presses"].sum()
    print(f"\n{trial_count} presses, half of them 2 ms taps: {error_count} lost or wrong, {duplicate_count} doubled")
    early_index = trial_count // 10
    print(f"Memory: {memory_mb[early_index]:.1f} MB at trial {early_index}, ", end="")
    print(f"{memory_mb[-1]:.1f} MB at trial {trial_count}")


def measure_rt_errors(rig, study, trial_count, device):
    """Return the RT error in ms of each trial, with `device` ("keys" or "mouse") as the response device."""
    create_study(study, "stability", test_trials=trial_count, fixation=0, interval=0.1, respond_with=device)
    process = rig.start_session(study)
    true_rts = []
    with rig.use_realtime_priority():
        for trial_index in range(trial_count):
            onset = rig.wait_for_onset(process, trial_index, POLL_SECONDS)
            time.sleep(rig.rng.uniform(0.1, 0.2))
            if device == "keys":
                response_time = rig.display.tap_key("q")
            else:
                response_time = rig.display.click(SCREEN_WIDTH * 0.4, SCREEN_HEIGHT * 0.925)
            true_rts.append(response_time - onset)
            rig.display.wait_until(rig.is_dark, process)
    rig.finish_session(process)
    return 1000 * (read_run(study, "stability")["rt"] - true_rts)


def compare_devices(rig, directory, trial_count):
    errors = pd.DataFrame(
        {device: measure_rt_errors(rig, directory / device, trial_count, device) for device in ("keys", "mouse")}
    )
    summary = {
        "median absolute": errors.abs().median(),
        "mean": errors.mean(),
        "SD": errors.std(),
        "largest": errors.abs().max(),
    }
    print(f"\nRT error (ms), over {trial_count} trials each\n{pd.DataFrame(summary).round(2).to_string()}")


def measure_manual_rotation(rig, study, trial_count, frame_count):
    """Hold a rotation key for one second per trial, with `frame_count` frames per revolution."""
    bank_settings = {"frames": frame_count, "mirror_pairs": 1, "pool": 32}
    create_study(study, "rotation-action", test_trials=trial_count, bank=bank_settings)
    process = rig.start_session(study)
    for trial_index in range(trial_count):
        rig.wait_for_onset(process, trial_index)
        time.sleep(0.1)  # A key that is pressed at the onset counts as held from before it.
        rig.display.tap_key("i", 1)
        rig.display.tap_key("q")
        rig.display.wait_until(rig.is_dark, process)
    rig.finish_session(process)
    rows = cubeturn.responses(study)
    intervals = rows["fixation_onset"].shift(-1) - rows["onset"] - rows["duration"]
    image_change_count = rows["trajectory"].str.count(r"\[").sum() - len(rows)
    print(f"{frame_count} frames per revolution: longest interval {intervals.max():.3f} s, ", end="")
    print(f"{rows['dropped_frames'].sum()} frames dropped in {image_change_count} image changes")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="tower trials for each program; 0 skips them")
    parser.add_argument("--presses", type=int, default=1000, help="key presses to count; 0 skips them")
    parser.add_argument("--clicks", type=int, default=200, help="clicks, and as many keys, to time; 0 skips them")
    parser.add_argument("--turns", type=int, default=16, help="trials on which an object is rotated; 0 skips them")
    parser.add_argument("--hz", type=float, default=60, help="the simulated refresh rate")
    parser.add_argument("--busy", type=int, default=0, help="background processes that each load one core")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--builder-python",
        type=lambda text: Path(text).absolute(),  # Resolving the symlink would leave the virtual environment.
        metavar="PATH",
        help="the interpreter of a standard PsychoPy installation; without it, Builder is skipped",
    )
    arguments = parser.parse_args()
    if arguments.builder_python and not arguments.builder_python.is_file():
        parser.error(f"--builder-python must be an existing file, got {arguments.builder_python}")
    return arguments


def main():
    arguments = parse_arguments()
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with (
        tempfile.TemporaryDirectory() as directory,
        VirtualDisplay(Path(directory, "screen"), (SCREEN_WIDTH, SCREEN_HEIGHT)) as display,
    ):
        rig = Rig(display, arguments.hz, np.random.default_rng(arguments.seed))
        for _ in range(arguments.busy):
            display.start("-c", "while True: pass")
        if arguments.trials:
            compare_programs(rig, Path(directory, "towers"), arguments.trials, arguments.builder_python)
        if arguments.presses:
            count_lost_presses(rig, Path(directory, "rotation"), arguments.presses)
        if arguments.clicks:
            compare_devices(rig, Path(directory, "devices"), arguments.clicks)
        if arguments.turns:
            for frame_count in (120, 720):
                measure_manual_rotation(rig, Path(directory, f"frames-{frame_count}"), arguments.turns, frame_count)


if __name__ == "__main__":
    main()
