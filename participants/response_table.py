"""The response table: one row per trial, with the same columns for participants, models and imported files."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ..core.columns import FALSE_VALUES, PRACTICE, TRUE_VALUES, Column, get_unfolded_name, make_levels
from ..core.keys import KEY_NAMES
from ..core.task import Task

if TYPE_CHECKING:  # `status` imports this module, and must not load pandas.
    import pandas as pd

type Columns = Mapping[str, Column]
HUMAN_SOURCE = "people"
NO_RESPONSE_LEVELS = make_levels("invalid", "timeout")
CORRECTNESS_LEVELS = {
    "correct": (*TRUE_VALUES, "hit"),
    "incorrect": (*FALSE_VALUES, "wrong", "error"),
    **NO_RESPONSE_LEVELS,
}

GENERAL_COLUMNS = {
    "participant": Column("str", "Pseudonymous id, or the name of a model or simulated observer"),
    "observer": Column("str", "The type of observer", levels=make_levels("human", "model", "simulated", "robot")),
    "source": Column("str", "'people', 'robot', or the name of the model behind the row"),
    "task": Column("str", "The task"),
    "group": Column("str", "The participant's group"),
    "session": Column("str", "The session, such as a pre-test or a post-test"),
    "variant": Column("str", "The variant of the task"),
    "form": Column("str", "The session's parallel form", shareable="[A-Z]"),
    "run": Column("str", "The run that the row belongs to"),
    "input_row": Column("Int64", "For an imported trial, its row in the file that it came from"),
    "bank": Column("str", "The first 12 digits of the bank's hash; empty for imported data", shareable="[0-9a-f]{12}"),
    "pilot": Column("boolean", "Whether the run was a pilot, whose timing is not verified"),
    "block": Column("Int64", "The block, from 1; practice rounds and test blocks are counted apart"),
    "trial": Column("Int64", "Position in the run, from 1"),
    "trial_id": Column(
        "str", "The item: rows that share task, bank and trial_id showed the same images", shareable=r"[tp]\d{4}"
    ),
    "practice": PRACTICE,
    "answer": Column("str", "The correct response"),
    "response": Column("str", "The response given, if any"),
    "outcome": Column("str", "How the trial ended", levels=make_levels("answered", "timeout", "invalid", "undecided")),
    "correct": Column("boolean", "Whether the response was correct; false without a response"),
    "rt": Column("float64", "From the onset flip to key-down; empty for a model's own response", "s"),
    "device": Column(
        "str",
        "The input device, if not the keyboard. The RTs of these are less exact",
        levels=make_levels("mouse", "touch"),
    ),
    "key": Column(
        "str", "The key pressed, or the screen's button from the left", shareable="|".join([*KEY_NAMES, r"button_\d+"])
    ),
    "early_presses": Column("Int64", "Response keys pressed during the trial before onset, and ignored"),
    "onset": Column("float64", "From the start of the run to the response screen", "s"),
    "duration": Column("float64", "How long that screen was shown", "s"),
    "fixation_onset": Column("float64", "From the start of the run to the fixation cross", "s"),
    "fixation_duration": Column("float64", "Measured duration of the fixation cross", "s"),
    "dropped_frames": Column("Int64", "Screen refreshes missed during the trial"),
    "shown_again": Column("boolean", "Whether its images had been seen once, before another program interrupted"),
    "display_lag": Column(
        "float64", "The screen's lag as the lab measured it. The analysis subtracts it from the RT", "s"
    ),
}
MODEL_COLUMNS = {
    "feature_distance": Column("float64", "Distance between target and distractor in a model's features"),
    "confidence": Column("float64", "A model's probability for its response", analysed=False),
    "effort": Column("float64", "The computation behind a model's response, in a model-specific unit"),
    "declined": Column("str", "Why a model gave no response, if the images were outside its domain"),
}
UNFOLDED_ANGLE_COLUMN = Column(
    "float64", "The angle as its file gave it, where that went outside 0 to 180", "deg", imported="never"
)
DESIGN_FACTORS = ("group", "session", "variant")
# The analysis creates columns with these names, so a custom column cannot have one.
RESERVED_COLUMNS = (
    "excluded",
    "level",
    "ms",
    "x",
    "error",
    "item",
    "file",
    "row",
    "stratum",
    "timed_out",
    "half",
    "trials",
)
PINNED_COLUMNS = ("participant", "observer", "task", "trial_id", "practice", "response", "correct", "rt")


def collect_columns(tasks: Iterable[Task]) -> dict[str, Column]:
    """Return all columns of a response table that holds `tasks`, in order."""
    task_columns = {name: column for task in tasks for name, column in task.columns.items()}
    unfolded_columns = {
        get_unfolded_name(name): UNFOLDED_ANGLE_COLUMN for name, column in task_columns.items() if column.disparity
    }
    return GENERAL_COLUMNS | task_columns | unfolded_columns | MODEL_COLUMNS


def get_decline_reasons(responses: pd.DataFrame) -> pd.Series[str]:
    """Return the reason why a model declined each trial of `responses`, or NaN where it responded."""
    return responses.reindex(columns=["declined"])["declined"].astype("str")


def conform_table(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Return `table` with all of `columns`, typed and in order, followed by its other columns."""
    import pandas as pd

    # Absent columns of a type share one array, which pandas copies on a write. That halves a large study's memory.
    dtypes = {name: column.dtype for name, column in columns.items()}
    empty_columns = {
        dtype: pd.Series([None], dtype=dtype).repeat(len(table)).set_axis(table.index) for dtype in set(dtypes.values())
    }
    typed_columns = {
        name: table[name].astype(dtype) if name in table else empty_columns[dtype] for name, dtype in dtypes.items()
    }
    extra_columns = {name: table[name] for name in table if name not in columns}
    return pd.DataFrame(typed_columns | extra_columns, copy=False)
