"""Mental rotation (Shepard and Metzler, 1971)."""

from collections.abc import Mapping
from typing import Any

from ..core.columns import NUMBER_LIST, Column
from ..core.messages import join_words
from ..core.task import Task
from ..experiments.scripts.rotation import RotationProcedure, present
from ..stimuli.rotated.design import RotationDesign
from . import parts, trial_phases
from .families import attach_renderers

COLUMNS = {
    "pair": Column(
        "str",
        "Whether the two objects are the same or mirror images",
        levels={"same": ("identical", "match"), "mirror": ("mirrored", "mismatch", "different", "diff")},
        names=("answer", "condition", "trialtype", "type", "corrans", "correctanswer"),
        imported="needed",
    ),
    "angle": Column(
        "float64",
        "Angular disparity, from 0 to 180",
        "deg",
        names=("disparity", "angulardisparity", "rotation", "degrees", "angledeg"),
        imported="needed",
        disparity=True,
    ),
    "axis": Column(
        "str",
        "Rotation in depth or in the picture plane",
        levels={"depth": ("indepth",), "plane": ("pictureplane", "inplane")},
        names=("rotationaxis",),
    ),
    "object": Column(
        "str",
        "The (left) object: its steps from cube to cube, its character, or its name",
        names=("shape",),
        imported="never",
        shareable=r"[UDLRFB]+|\w|U\+[0-9A-F]+|polygon-\d+",
    ),
    "azimuth_left": Column("float64", "The left object's rotation about the vertical", "deg", imported="never"),
    "azimuth_right": Column(
        "float64", "The right object's rotation about the vertical at onset", "deg", imported="never"
    ),
    # A model rotates its representation in either rotation task; a participant rotates the object in one.
    "actions": Column("Int64", "Number of rotations made before the response"),
    "degrees_turned": Column("float64", "Sum of the magnitudes of those rotations", "deg", imported="never"),
    "action_angles": Column(
        "str",
        "Each rotation's signed angle, as a JSON list",
        "deg",
        imported="never",
        analysed=False,
        shareable=NUMBER_LIST,
    ),
    "action_axes": Column(
        "str", "The axis of each rotation by a model, depth or plane, as a JSON list", imported="never", analysed=False
    ),
    "final_disparity": Column("float64", "Right azimuth minus left at the response, from -180 to 180", "deg"),
    "codes": Column(
        "str",
        "The symbolic codes that a model read, as a JSON list of [left, right] per step",
        imported="never",
        analysed=False,
    ),
} | trial_phases.SAMPLE_COLUMNS


def describe_trial(protocol: Mapping[str, Any]) -> str:
    size = f"each in a square of {protocol['size_deg']:g}°"
    if protocol.get("sample"):
        phases = trial_phases.describe_phases_before_response(protocol, "the first stimulus")
        sequence = join_words([*phases, "the second"])
        trial = f"A trial showed {sequence}, one after the other in the centre, {size}. RT ran from the second."
    elif protocol["fixation"]:
        trial = f"A fixation cross ({protocol['fixation']:g} s) was followed by the two stimuli side by side, {size}."
    else:
        trial = f"The two stimuli were shown side by side, {size}."
    return trial + trial_phases.describe_exposure(protocol)


TASK = Task(
    name="rotation",
    title="Mental rotation",
    answers=("same", "mirror"),
    settings=RotationProcedure,
    pictures=("left", "right", "image"),
    plan=parts.plan_cube_pairs,
    present=present,
    columns=COLUMNS,
    factors=("angle", "axis"),
    answer_column="pair",
    markers=trial_phases.SAMPLE_MARKERS | {"same": 11, "mirror": 12},
    question="judged whether two stimuli were the same or mirror images",
    procedure=describe_trial,
    spread=("mirror_pair", "object"),
    unstored=("mirror_pair",),
    aliases=("No-Action",),
    families=attach_renderers(*RotationDesign.FAMILIES),
    plan_shapes=parts.plan_shape_pairs,
    own_pictures=parts.plan_custom_pairs,
    examples=parts.render_pair_examples,
    scorer=parts.make_rotation_scorer,
    analysis=parts.make_rotation_analysis,
)
