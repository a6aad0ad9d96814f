"""The Methods' sentences on stimuli, procedure and apparatus, from what the runs' sidecars record."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ...core.messages import format_count, join_truncated, join_words
from ...core.task import MethodsText, Task
from ...participants.response_table import DESIGN_FACTORS
from ...participants.store.sidecars import ImportSidecar, SessionSidecar, Sidecar
from ...stimuli.banks.items import describe_repeats
from ...stimuli.banks.manifest import has_custom_images
from .banks import HASH_LENGTH, DisplayedBank

POINTER_RT_NOTE = (
    "Such RTs are less exact than those of keys: they end when the press is read from the window's events, and "
    "include the movement to the button and the device's latency."
)


def select_sessions(sidecars: list[Sidecar]) -> list[SessionSidecar]:
    return [sidecar for sidecar in sidecars if isinstance(sidecar, SessionSidecar)]


def select_imports(sidecars: list[Sidecar]) -> list[ImportSidecar]:
    return [sidecar for sidecar in sidecars if isinstance(sidecar, ImportSidecar)]


def has_only_rendered_stimuli(task: Task, sidecars: list[Sidecar]) -> bool:
    """Return True if all `sidecars` record a bank that was rendered from the default stimulus family of `task`."""
    designs = [sidecar.design for sidecar in sidecars]
    return all(
        design is not None and not has_custom_images(design) and task.get_family(design) == task.families[0]
        for design in designs
    )


def group_by_protocol(sidecars: list[Sidecar]) -> list[list[Sidecar]]:
    """Group the runs that recorded a bank by their bank, protocol and task code.

    A run that recorded no code hashes is grouped with the first run that did.
    """
    first_code_hashes = next(
        (session.code_hashes for session in select_sessions(sidecars) if session.code_hashes), None
    )
    groups: dict[str, list[Sidecar]] = {}
    for sidecar in sidecars:
        if sidecar.design is None:
            continue
        key: list[object] = [sidecar.bank_hash]
        if isinstance(sidecar, SessionSidecar):
            key += [sidecar.protocol, sidecar.code_hashes or first_code_hashes]
        groups.setdefault(json.dumps(key, sort_keys=True), []).append(sidecar)
    return list(groups.values())


def describe_protocols(task: Task, sidecars: list[Sidecar], banks: Mapping[str, DisplayedBank]) -> Iterator[str]:
    """Yield the stimuli and the procedure of each protocol among `sidecars`. A sentence can be empty."""
    protocol_groups = group_by_protocol(sidecars)
    imports = select_imports(sidecars)
    if imports:
        yield _describe_imports(imports, has_protocols=bool(protocol_groups))
    for runs in protocol_groups:
        sessions = select_sessions(runs)
        if sessions and (len(protocol_groups) > 1 or imports):
            scope = _format_scope(sessions, select_sessions(sidecars))
            yield f"In {format_count(len(runs), 'run')} made here ({scope}):"
        elif len(protocol_groups) > 1:
            yield f"In the {runs[0].bank or runs[0].task} bank:"
        yield _describe_stimuli(task, runs[0].design or {})
        if sessions:
            yield from _describe_procedure(task, sessions, banks)


def _describe_imports(imports: list[ImportSidecar], has_protocols: bool) -> str:
    subject = "Some data" if has_protocols else "The data"
    file_count = len({sidecar.input.sha256 for sidecar in imports})
    unrecorded = "the procedure" if any(sidecar.bank_hash for sidecar in imports) else "stimuli or procedure"
    return f"{subject} were imported from {format_count(file_count, 'file')}, with no record of {unrecorded}."


def _describe_stimuli(task: Task, design: Mapping[str, Any]) -> str:
    if has_custom_images(design):
        return "The stimuli were custom images."
    return _format_methods_text(task.get_family(design).description, design)


def _describe_procedure(
    task: Task, sessions: list[SessionSidecar], banks: Mapping[str, DisplayedBank]
) -> Iterator[str]:
    """Yield the procedure of `sessions`, which share a protocol and a bank."""
    yield _format_methods_text(task.procedure, sessions[0].protocol)
    yield _describe_responses(sessions)
    yield _describe_practice(sessions)
    if displayed := banks.get((sessions[0].bank_hash or "")[:HASH_LENGTH]):
        yield from describe_repeats(displayed.bank, [session.plan for session in sessions])


def _format_methods_text(text: MethodsText, settings: Mapping[str, Any]) -> str:
    """Return `text` filled in from `settings`, or an empty string if the run recorded no value for a setting."""
    try:
        return text(settings) if callable(text) else text.format(**settings)
    except KeyError:
        return ""


def _format_scope(sessions: list[SessionSidecar], all_sessions: list[SessionSidecar]) -> str:
    """Return the design levels that select exactly `sessions` from `all_sessions`, or else their participant ids."""
    descriptions = []
    matches = all_sessions
    for factor in DESIGN_FACTORS:
        levels = dict.fromkeys(getattr(session, factor) for session in sessions)
        if any(getattr(session, factor) not in levels for session in all_sessions):
            descriptions.append(f"{factor} {join_words(level or 'none' for level in levels)}")
            matches = [session for session in matches if getattr(session, factor) in levels]
    if descriptions and len(matches) == len(sessions):
        return "; ".join(descriptions)
    return join_truncated(dict.fromkeys(session.participant for session in sessions))


def _describe_responses(sessions: list[SessionSidecar]) -> str:
    """Return a sentence on the deadline and the keys of `sessions`, which share a protocol."""
    protocol = sessions[0].protocol
    key_mappings = {json.dumps(session.keys, sort_keys=True) for session in sessions}
    balancing = ", whose meanings were counterbalanced across participants" if len(key_mappings) > 1 else ""
    deadline = f"within {protocol['deadline']:g} s" if protocol.get("deadline") else "with no time limit"
    if device := protocol.get("respond_with"):
        return f"Responses were made {deadline}, by {device}, on buttons on the screen{balancing}. {POINTER_RT_NOTE}"
    return f"Responses were made {deadline}, with the keys {join_words(sessions[0].keys)}{balancing}."


def _describe_practice(sessions: list[SessionSidecar]) -> str:
    """Return a sentence on the practice of `sessions`, which share a protocol."""
    protocol = sessions[0].protocol
    if not protocol.get("practice_trials"):
        return ""
    feedback_count = sum(bool(protocol["feedback"]) and not session.plan.feedback_withheld for session in sessions)
    feedback = "with feedback" if feedback_count else "without feedback"
    if feedback_count and protocol.get("teach"):
        feedback += " that kept the images on screen with the correct response"
    if 0 < feedback_count < len(sessions):
        feedback += f" in {feedback_count:,} of {len(sessions):,} runs"
    sentence = f"The test followed {format_count(protocol['practice_trials'], 'practice trial')} {feedback}"
    if protocol["pass_mark"] and protocol["practice_tries"] > 1:
        sentence += f", in up to {protocol['practice_tries']} rounds until {protocol['pass_mark']:.0%} were correct"
    return f"{sentence}."


def describe_apparatus(sidecars: list[Sidecar]) -> Iterator[str]:
    """Yield the display and the measurement of RT, over the sessions of `sidecars` and their resumptions."""
    sessions = [session for session in select_sessions(sidecars) if session.rig]
    if not sessions:
        return
    rigs = [session.rig for session in sessions]
    for session in sessions:
        rigs += [resumption["rig"] for resumption in session.resumed or [] if "rig" in resumption]
    versions = {(session.versions or {}).get("psychopy", "") for session in sessions} - {""}
    program = f"PsychoPy {join_words(sorted(versions))}".strip()
    distances = join_words(f"{distance:g}" for distance in sorted({rig["distance_cm"] for rig in rigs}))
    yield f"Stimuli were shown with {program} {_format_refresh(rigs)}, sized for a viewing distance of {distances} cm."
    yield f"RT ran from the screen flip of onset to {_format_response_events(rigs)}."


def _format_refresh(rigs: list[dict[str, Any]]) -> str:
    phrases = []
    if refresh_rates := sorted({round(rig["refresh_hz"]) for rig in rigs if rig.get("vsync")}):
        phrases.append(f"at {join_words(refresh_rates)} Hz")
    if unsynced_count := sum(not rig.get("vsync") for rig in rigs):
        phrases.append(f"without vertical sync in {format_count(unsynced_count, 'session')}")
    return join_words(phrases)


def _format_response_events(rigs: list[dict[str, Any]]) -> str:
    """Return the events that end an RT on `rigs`."""
    keyboard_rigs = [rig for rig in rigs if "pointer" not in rig]
    events = []
    if keyboard_rigs:
        has_timestamps = all(rig.get("keyboard") == "psychtoolbox" for rig in keyboard_rigs)
        events.append("key-down" if has_timestamps else "when the key was read")
    if len(keyboard_rigs) < len(rigs):
        events.append("when the press of a button was read")
    return join_words(events, "or")
