"""The checks of `cubeturn check`, which test the rig before any participant arrives."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ...core.errors import UserError
from ...core.keys import KEY_NAMES, get_button_name
from ...participants.design.schedule import ScheduledRun
from ...participants.registry import Participant
from ..rig.events import SessionAborted, read_clock
from ..rig.refresh import JITTER_SECONDS, Refresh
from ..rig.startup import open_rig
from ..rig.timing import Rig
from ..rig.validation import check_layout
from ..session_config import SessionConfig
from .trial_plans import plan_trials

KEY_TIMEOUT_SECONDS = 20
RULER_TIMEOUT_SECONDS = 120
RULER_CM = 10
RULER_THICKNESS = 0.008  # In screen heights.
MAX_MISS_RATE = 0.05
MAX_JITTER_FRAMES = 0.1


@dataclass(frozen=True)
class CheckResult:
    """The result of one check. If `ok` is false, `detail` gives the cause and the fix."""

    name: str
    ok: bool
    detail: str


def check_rig(config: SessionConfig, attended: bool) -> list[CheckResult]:
    """Run every check, even after a failure. Unless `attended` is true, skip the interactive ones."""
    results = [
        _run_check(f"bank {name}", partial(_check_bank, config, run)) for name, run in config.schedule.banks.items()
    ]
    results.append(_run_check("disk", lambda: f"{config.check_disk() / 1e9:.1f} GB free"))
    try:
        with open_rig(config, high_priority=True) as (rig, errors):
            results += _run_automatic_checks(config, rig, errors)
            if attended:
                results += _run_interactive_checks(config, rig)
    except UserError as error:
        results.append(CheckResult("rig", False, str(error)))
    return results


def _run_check(name: str, check: Callable[[], str]) -> CheckResult:
    """Call `check`, which returns its detail or raises `UserError`."""
    try:
        return CheckResult(name, True, check())
    except UserError as error:
        return CheckResult(name, False, str(error))


def _check_bank(config: SessionConfig, first_run: ScheduledRun) -> str:
    """Verify the images of the bank of `first_run`, and that every run on that bank can be planned."""
    bank = config.open_bank(first_run)
    bank.verify_images()
    participant = Participant("check", "human", pilot=False, task_order=[], keys_swapped=False)
    for run in config.schedule.runs:
        if run.bank == first_run.bank:
            plan_trials(config, bank, participant, run, [])
    return f"{len(bank.manifest.pictures)} images match their hashes (bank {bank.hash[:12]})"


def _run_automatic_checks(config: SessionConfig, rig: Rig, errors: dict[str, str]) -> Iterator[CheckResult]:
    """Yield the checks that need no input. `errors` are those that `open_rig` found."""
    screen = config.screen
    width, height = rig.display.pixel_size
    details = {
        "refresh": f"{rig.refresh.hz:.2f} Hz, with vsync",
        "keyboard": f"{rig.keyboard.backend}, which timestamps each key-down" if config.uses_keys else "not needed",
        "size": f"{width} by {height} pixels, {screen.width_cm:g} cm wide, seen from {screen.distance_cm:g} cm",
    }
    for name, detail in details.items():
        yield CheckResult(name, name not in errors, errors.get(name, detail))
    if rig.refresh.pacing != "clock":
        yield _check_refresh_stability(rig.refresh)
    yield _run_check("layout", partial(_check_all_layouts, config, rig))
    if outputs := " and ".join(filter(None, [config.markers.lsl_stream, config.markers.serial_port])):
        rig.markers.send("check", "rig", read_clock())
        yield CheckResult("markers", True, f"a test marker (code {rig.markers.codes['check']}) was sent to {outputs}")


def _check_refresh_stability(refresh: Refresh) -> CheckResult:
    max_jitter = max(MAX_JITTER_FRAMES * refresh.period, 2 * JITTER_SECONDS)
    is_stable = refresh.miss_rate <= MAX_MISS_RATE and refresh.jitter <= max_jitter
    detail = f"flip intervals have an SD of {1000 * refresh.jitter:.2f} ms; {refresh.miss_rate:.0%} of frames missed"
    return CheckResult("steadiness", is_stable, detail if is_stable else f"{detail}. Close other programs.")


def _check_all_layouts(config: SessionConfig, rig: Rig) -> str:
    check_layout(config, rig.display, [(run.key.task, run.procedure) for run in config.schedule.runs])
    return "the images fit on the screen, and the texts can be drawn"


def _run_interactive_checks(config: SessionConfig, rig: Rig) -> list[CheckResult]:
    """Test each key, the buttons and the ruler. Escape fails the checks that remain."""
    checks = {f"key {key}": partial(_check_key, config, rig, key) for key in _list_used_keys(config)}
    if any(run.procedure.respond_with != "keys" for run in config.schedule.runs):
        checks["buttons"] = partial(_check_buttons, rig)
    checks["ruler"] = partial(_check_ruler, config, rig)
    results = {name: CheckResult(name, False, "not tested") for name in checks}
    rig.is_pause_requested = True  # So that a single press of Escape aborts.
    with suppress(SessionAborted):
        for name, check in checks.items():
            results[name] = _run_check(name, check)
    return list(results.values())


def _list_used_keys(config: SessionConfig) -> list[str]:
    keys: list[str] = []
    for run in config.schedule.runs:
        if run.procedure.uses_keys:
            keys += run.procedure.get_keys().values()
    keys.append(config.session.continue_key)
    if config.session.texts.consent.strip():
        keys.append(config.session.agree_key)
    return keys


def _check_buttons(rig: Rig) -> str:
    """Request a press of two buttons. A touch screen that is rotated or mapped to another monitor misses them."""
    labels = {get_button_name(index): str(index + 1) for index in range(2)}
    rig.display.window.mouseVisible = True
    rig.display.set_buttons(labels)
    try:
        for name, label in labels.items():
            prompt = rig.display.make_text(f"Click or touch the button {label}.")
            if rig.wait_for_key(prompt, labels, KEY_TIMEOUT_SECONDS) != name:
                raise UserError("no press, or the wrong one. Calibrate the screen.")
    finally:
        rig.display.set_buttons({})
    return "received"


def _check_key(config: SessionConfig, rig: Rig, key: str) -> str:
    label = config.session.texts.get_key_label(key)
    end_time = read_clock() + KEY_TIMEOUT_SECONDS
    hint = ""
    while read_clock() < end_time:
        prompt = rig.display.make_text(f"Press {label}.\n\n{hint}")
        pressed_key = rig.wait_for_key(prompt, KEY_NAMES, end_time - read_clock())
        if pressed_key == key:
            return "received"
        if pressed_key:
            hint = (
                f'That key arrives as "{pressed_key}". On Linux and macOS, keys are named by their position on a US '
                "keyboard."
            )
    raise UserError(f"no press in {KEY_TIMEOUT_SECONDS} s. {hint}".strip())


def _check_ruler(config: SessionConfig, rig: Rig) -> str:
    display = rig.display
    yes_key = config.session.continue_key
    no_key = "x" if yes_key == "n" else "n"
    length = display.from_centimetres(RULER_CM)
    question = (
        f"Hold a ruler to the screen. Are both bars {RULER_CM} cm long?\n"
        f"Yes: {config.session.texts.get_key_label(yes_key)}     No: {no_key.upper()}"
    )
    scene = (
        display.make_rectangle((length, RULER_THICKNESS))
        + display.make_rectangle((RULER_THICKNESS, length))
        + display.make_text(question, 0.15, y=-0.42)
    )
    if rig.wait_for_key(scene, [yes_key, no_key], RULER_TIMEOUT_SECONDS) != yes_key:
        raise UserError(
            "not confirmed. Measure the screen's width again for screen.width_cm, and use the screen's native "
            "resolution."
        )
    return f"you confirmed that both bars are {RULER_CM} cm long"
