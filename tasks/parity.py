"""One rotated object, normal or mirrored (Cooper and Shepard, 1973); with custom answers, hand laterality."""

from dataclasses import replace
from typing import NoReturn

from ..core.columns import Column, make_levels
from ..core.task import Task
from ..experiments.scripts.single_image import ParityProcedure, present
from ..stimuli.rotated.design import ParityDesign
from . import parts, rotation, trial_phases
from .families import attach_renderers

PARITY = Column(
    "str",
    "Whether the object is normal or mirrored",
    levels={"normal": ("canonical", "standard", "regular"), "mirror": ("mirrored", "reversed", "backward", "flipped")},
    names=("answer", "hand", "laterality", "side", "version", "mirrored", "condition", "corrans", "correctanswer"),
    imported="needed",
)
COLUMNS = {
    "parity": PARITY,
    "angle": replace(rotation.COLUMNS["angle"], names=(*rotation.COLUMNS["angle"].names, "orientation", "signedangle")),
    "signed_angle": Column(
        "float64", "The rotation from upright, clockwise, from -180 to 180", "deg", imported="never", signs="angle"
    ),
    **{name: rotation.COLUMNS[name] for name in ("axis", "object", "actions", "degrees_turned")},
}


def plan_without_shapes(_design: ParityDesign, _rng: object) -> NoReturn:
    raise AssertionError("Every family of the parity task has shapes, so plan_shapes plans its banks.")


def apply_custom_answers(task: Task, procedure: ParityProcedure) -> Task:
    """Return `task` with the answer names of `procedure`, such as right and left."""
    if procedure.bank.is_default("answers"):
        return task
    parity = replace(PARITY, levels=make_levels(*procedure.bank.answers))
    quoted_answers = " or ".join(f"“{answer}”" for answer in procedure.answers)
    question = f"judged whether a rotated object was {quoted_answers}"
    return replace(task, answers=procedure.answers, columns=COLUMNS | {"parity": parity}, question=question)


TASK = Task(
    name="parity",
    title="Parity of a rotated object",
    answers=("normal", "mirror"),
    settings=ParityProcedure,
    pictures=("image", "upright"),
    plan=plan_without_shapes,
    present=present,
    columns=COLUMNS,
    factors=("signed_angle", "axis"),
    answer_column="parity",
    grid=(1, 1),
    question="judged whether a rotated object was normal or mirrored",
    procedure=trial_phases.describe_single_image_trial,
    spread=("object",),
    families=attach_renderers(*ParityDesign.FAMILIES),
    plan_shapes=parts.plan_shape_parity,
    own_pictures=parts.plan_custom_classification,
    examples=parts.render_parity_examples,
    scorer=parts.make_parity_scorer,
    analysis=parts.make_parity_analysis,
    adapt=apply_custom_answers,
)
