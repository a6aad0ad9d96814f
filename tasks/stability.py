"""Tower stability judgements (Aulet, Konuk and Cantlon), for participants and models."""

from ..core.columns import Column
from ..core.task import Task
from ..experiments.scripts.single_image import StabilityProcedure, present
from ..stimuli.towers.design import TOWERS
from . import parts, trial_phases
from .families import attach_renderers

COLUMNS = {
    "stability": Column(
        "str",
        "Whether the tower stands or falls",
        levels={"stable": ("stands", "stand", "standing"), "unstable": ("falls", "fall", "falling", "fell")},
        names=("falls", "stable", "unstable", "stands", "answer", "condition", "corrans", "correctanswer", "label"),
        imported="needed",
    ),
    "margin": Column("float64", "How far the tower is from toppling; negative if it falls", "cube sides"),
    "tower_width": Column("float64", "From the tower's leftmost face to its rightmost", "cube sides"),
    "tower_blocks": Column("Int64", "Blocks in the tower", names=("blocks", "nblocks", "numblocks")),
    "p_fall": Column("float64", "A model's probability that the tower falls", imported="never"),
}

TASK = Task(
    name="stability",
    title="Tower stability",
    answers=("stable", "unstable"),
    settings=StabilityProcedure,
    pictures=("image",),
    plan=parts.plan_tower_stability,
    present=present,
    columns=COLUMNS,
    factors=("tower_blocks",),
    answer_column="stability",
    markers={"stable": 16, "unstable": 17},
    grid=(1, 1),
    question="judged whether a tower of blocks would stand or fall",
    procedure=trial_phases.describe_single_image_trial,
    screens_accuracy=False,
    families=attach_renderers(TOWERS),
    own_pictures=parts.plan_custom_classification,
    examples=parts.render_stability_examples,
    scorer=parts.make_stability_scorer,
    analysis=parts.make_stability_analysis,
)
