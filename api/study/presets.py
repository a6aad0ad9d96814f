"""The designs that `init` can start from, as settings that differ from the defaults."""

from typing import Any

from .loader import Study

# None of them is among the held-out objects, which the tests before and after training show.
TRAINING_OBJECTS = [
    *("BBBBBBDBL", "BBBBDBLLL", "BBBBDLFFF", "BBBDDDDBL"),
    *("BBBDDLBBB", "BBDDDDLLD", "BBDLLLLLF", "BDDDDLLLB"),
]
STABILITY_SESSION = {"texts": {"button_labels": {"stable": "STANDS", "unstable": "FALLS"}}}
ROTATION_KEYS = {"turn_left_key": "e", "turn_right_key": "i"}  # two fingers from q and from p
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # Ten angles × two axes × same or mirror make 40 cells, with 4 trials in each.
    "1971": {
        "tasks": ["rotation"],
        "rotation": {"test_trials": 160, "break_every": 40, "bank": {"angles": list(range(0, 181, 20))}},
    },
    # One group rotates objects manually. The other spends as many trials on towers, which need no rotation.
    "training": {
        "session": {
            "demographics": ["sex", "age"],
            "choices": {"sex": ["female", "male", "other"]},
            "ranges": {"age": [16, 100]},
        },
        "design": {
            "groups": ["control", "trained"],
            "stratify": ["sex"],
            "sessions": ["pre", "training", "post"],
            "changes": [
                {"session": ["pre", "post"], "tasks": ["rotation"]},
                {"group": "trained", "session": "training", "tasks": ["rotation-action"]},
                {"group": "control", "session": "training", "tasks": ["towers"]},
            ],
        },
        "rotation-action": {"test_trials": 192, "bank": {"objects": TRAINING_OBJECTS}},
        "towers": {"test_trials": 192},
    },
    "inversion": {
        "tasks": ["towers"],
        "towers": {
            "variants": {
                "inverted": {"bank": {"orientation": "inverted"}},
                "upright": {"bank": {"orientation": "upright"}},
            }
        },
    },
    "stability": {"tasks": ["stability"], "session": STABILITY_SESSION},
    # Participants judge towers as the paper's networks did: unchanged, and under each of the five changes.
    "stability-changes": {
        "tasks": ["stability"],
        "session": STABILITY_SESSION,
        "stability": {
            "practice_trials": 0,
            "test_trials": 48,
            "variants": {
                "unchanged": {},
                "size": {"bank": {"blocks": [3, 4, 6]}},
                **{change: {"bank": {"change": change}} for change in ("colour", "viewpoint", "scramble", "line")},
            },
            "bank": {"pool": 96},
        },
    },
    # Cooper and Shepard's six characters, at six orientations, normal or mirrored, twice.
    "parity": {"tasks": ["parity"], "parity": {"test_trials": 144, "bank": {"characters": "GJR257", "pool": 144}}},
    "letters": {"tasks": ["rotation"], "rotation": {"size_deg": 8, "bank": {"family": "letters", "pool": 192}}},
    "polygons": {"tasks": ["rotation"], "rotation": {"bank": {"family": "polygons", "pool": 256}}},
}


def get_new_study_overrides(study: Study) -> dict[str, Any]:
    """Return the settings that `init` writes instead of their defaults.

    The defaults cannot change, because a study file that omits a setting must keep its protocol.
    """
    overrides: dict[str, Any] = {task: {"teach": True} for task in study.tasks}
    for task, section in overrides.items():
        has_rotation_keys = ROTATION_KEYS.keys() <= type(study.get_procedure(task)).model_fields.keys()
        if has_rotation_keys and _list_assigned_keys(study, task).isdisjoint(ROTATION_KEYS.values()):
            section |= ROTATION_KEYS
    return overrides


def _list_assigned_keys(study: Study, task: str) -> set[str]:
    """Return the continue key, and the keys that `task` uses in any group, session or variant."""
    keys = {study.settings.session.continue_key, *study.get_procedure(task).get_keys().values()}
    for run in study.schedule.runs:
        if run.key.task == task:
            keys.update(run.procedure.get_keys().values())
    return keys
