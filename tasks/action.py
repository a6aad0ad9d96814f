"""Mental rotation with an object that can be rotated (the Action condition of Khazoum et al., 2025)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..core.columns import NUMBER_LIST, Column
from ..experiments.scripts.action import ActionProcedure, present
from ..stimuli.rotated.design import ActionDesign
from . import parts, rotation
from .families import attach_renderers

ROTATION_DEVICES = {"keys": "two keys", "mouse": "the mouse", "both": "two keys or the mouse"}
COLUMNS = rotation.COLUMNS | {
    "first_action_onset": Column("float64", "From onset to the start of the first rotation", "s", imported="never"),
    "trajectory": Column(
        "str",
        "The rotation over time, as a JSON list of [seconds from onset, degrees rotated]",
        imported="never",
        shareable=NUMBER_LIST,
    ),
}


def describe_trial(protocol: Mapping[str, Any]) -> str:
    action_text = f"The right-hand one could be rotated in depth with {ROTATION_DEVICES[protocol['turn_with']]}."
    return f"{rotation.describe_trial(protocol)} {action_text}"


TASK = replace(
    rotation.TASK,
    name="rotation-action",
    title="Mental rotation with actions",
    settings=ActionProcedure,
    plan=parts.plan_cube_actions,
    present=present,
    columns=COLUMNS,
    factors=("angle",),
    procedure=describe_trial,
    unstored=("mirror_pair", "turntable", "start_frame"),
    aliases=("Action",),
    families=attach_renderers(*ActionDesign.FAMILIES),
    plan_shapes=parts.plan_shape_actions,
    own_pictures=None,
    analysis=parts.make_action_analysis,
)
