"""The columns, markers and Methods text of the trial phases that several tasks share."""

from collections.abc import Mapping
from typing import Any

from ..core.columns import Column
from ..core.messages import join_words

SAMPLE_MARKERS = {"sample": 2, "delay": 3}
SAMPLE_COLUMNS = {
    name: Column("float64", description, "s", imported="never", analysed=False)
    for name, description in {
        "sample_onset": "From the start of the run to the sample",
        "sample_duration": "Measured duration of the sample",
        "delay_onset": "From the start of the run to the blank after the sample",
        "delay_duration": "Measured duration of that blank",
    }.items()
}


def describe_phases_before_response(protocol: Mapping[str, Any], sample: str = "") -> list[str]:
    """Return a phrase for each phase of nonzero duration. `sample` names the sample, if the trial has one."""
    phases = {"fixation": "a fixation cross"}
    if sample:
        phases |= {"sample": sample, "delay": "a blank screen"}
    return [f"{phrase} ({protocol[name]:g} s)" for name, phrase in phases.items() if protocol[name]]


def describe_exposure(protocol: Mapping[str, Any]) -> str:
    if not (seconds := protocol.get("exposure")):
        return ""
    return f" The stimulus was shown for at most {seconds:g} s, and the screen was then blank until the response."


def describe_single_image_trial(protocol: Mapping[str, Any]) -> str:
    image = f"one image, in a square of {protocol['size_deg']:g}°"
    sequence = join_words([*describe_phases_before_response(protocol), image])
    return f"A trial showed {sequence}.{describe_exposure(protocol)}"
