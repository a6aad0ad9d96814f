"""Block-tower match-to-sample (Aulet, Konuk and Cantlon)."""

from collections.abc import Mapping
from typing import Any

from ..core.columns import FALSE_VALUES, TRUE_VALUES, Column, make_levels
from ..core.messages import join_words
from ..core.task import Task
from ..experiments.scripts.towers import TowerProcedure, present
from ..stimuli.towers.design import TOWERS
from . import parts, trial_phases
from .families import attach_renderers

COLUMNS = trial_phases.SAMPLE_COLUMNS | {
    "distractor": Column(
        "str",
        "The distractor's stability against the sample's",
        levels={"same": (), "different": ("diff",)},
        imported="needed",
    ),
    "sample_stable": Column(
        "boolean", "Whether the sample tower would stand", levels={"stable": TRUE_VALUES, "unstable": FALSE_VALUES}
    ),
    "target_side": Column("str", "Where the sample reappeared", levels=make_levels("left", "right")),
    "picture_distance": Column("float64", "Root-mean-square pixel difference of target and distractor, 0 to 1"),
}


def describe_trial(protocol: Mapping[str, Any]) -> str:
    phases = trial_phases.describe_phases_before_response(protocol, "the sample")
    sequence = join_words([*phases, "the two choices"])
    return f"A trial showed {sequence}, each image in a square of {protocol['size_deg']:g}°."


TASK = Task(
    name="towers",
    title="Block towers",
    answers=("left", "right"),
    settings=TowerProcedure,
    pictures=("sample", "left", "right"),
    plan=parts.plan_tower_matching,
    present=present,
    columns=COLUMNS,
    factors=("distractor", "sample_stable"),
    answer_column="target_side",
    markers=trial_phases.SAMPLE_MARKERS | {"left": 13, "right": 14},
    question="chose which of two images matched a sample",
    procedure=describe_trial,
    families=attach_renderers(TOWERS),
    own_pictures=parts.plan_custom_matching,
    nuisances=parts.measure_tower_nuisances,
    examples=parts.render_matching_examples,
    scorer=parts.make_matching_scorer,
    analysis=parts.make_matching_analysis,
)
