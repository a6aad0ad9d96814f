"""The settings of a study that builds and runs quickly."""

SCREEN = {"width_cm": 30, "photodiode": "top-left"}
QUICK_PROCEDURE = {
    "practice_trials": 0,
    "test_trials": 4,
    "fixation": 0.05,
    "interval": 0,
    "feedback": 0.05,
    "deadline": 0,
}
SMALL_BANK = {"size": 128, "pool": 16, "practice_pool": 8}
SMALL_STUDY = {
    "screen": SCREEN,
    "rotation": {**QUICK_PROCEDURE, "bank": SMALL_BANK},
    "rotation-action": {**QUICK_PROCEDURE, "bank": {**SMALL_BANK, "mirror_pairs": 1, "frames": 24}},
    "towers": {**QUICK_PROCEDURE, "bank": SMALL_BANK},
}
