"""The bundled tasks' functions whose modules load numpy, pandas, numba or torch.

Each imports its implementation when it is called, so that reading a study's settings loads none of those libraries.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from ..core.task import Task

if TYPE_CHECKING:
    from numpy.random import Generator
    from pandas import DataFrame

    from ..analysis.tasks.specification import AnalysisSpec
    from ..model.scoring.interface import Scorer
    from ..stimuli.banks.bank import Bank
    from ..stimuli.banks.plan import BankPlan
    from ..stimuli.custom.design import CustomImageDesign
    from ..stimuli.instruction_examples import Examples
    from ..stimuli.rotated.design import ActionDesign, ParityDesign, RotationDesign
    from ..stimuli.rotated.shapes import Shapes
    from ..stimuli.towers.design import StabilityDesign, TowerDesign


def plan_cube_pairs(design: RotationDesign, rng: Generator) -> BankPlan:
    from ..stimuli.cubes.trials import plan_rotation

    return plan_rotation(design, rng)


def plan_cube_actions(design: ActionDesign, rng: Generator) -> BankPlan:
    from ..stimuli.cubes.trials import plan_action

    return plan_action(design, rng)


def plan_tower_matching(design: TowerDesign, rng: Generator) -> BankPlan:
    from ..stimuli.towers.trials import plan_towers

    return plan_towers(design, rng)


def plan_tower_stability(design: StabilityDesign, rng: Generator) -> BankPlan:
    from ..stimuli.towers.trials import plan_stability

    return plan_stability(design, rng)


def plan_shape_pairs(design: RotationDesign, rng: Generator, shapes: Shapes) -> BankPlan:
    from ..stimuli.rotated.trials import plan_pairs

    return plan_pairs(design, rng, shapes)


def plan_shape_actions(design: ActionDesign, rng: Generator, shapes: Shapes) -> BankPlan:
    from ..stimuli.rotated.trials import plan_action

    return plan_action(design, rng, shapes)


def plan_shape_parity(design: ParityDesign, rng: Generator, shapes: Shapes) -> BankPlan:
    from ..stimuli.rotated.trials import plan_parity

    return plan_parity(design, rng, shapes)


def plan_custom_pairs(task: Task, design: CustomImageDesign, study: Path) -> BankPlan:
    from ..stimuli.custom.trials import plan_pairs

    return plan_pairs(task, design, study)


def plan_custom_matching(task: Task, design: CustomImageDesign, study: Path) -> BankPlan:
    from ..stimuli.custom.trials import plan_matching

    return plan_matching(task, design, study)


def plan_custom_classification(task: Task, design: CustomImageDesign, study: Path) -> BankPlan:
    from ..stimuli.custom.trials import plan_classification

    return plan_classification(task, design, study)


def measure_tower_nuisances(bank: Bank) -> tuple[str, DataFrame]:
    from ..stimuli.towers.similarity import measure_nuisances

    return measure_nuisances(bank)


def render_pair_examples(bank: Bank) -> Examples:
    from ..stimuli.instruction_examples import render_pair_examples

    return render_pair_examples(bank)


def render_parity_examples(bank: Bank) -> Examples:
    from ..stimuli.instruction_examples import render_parity_examples

    return render_parity_examples(bank)


def render_matching_examples(bank: Bank) -> Examples:
    from ..stimuli.instruction_examples import render_matching_examples

    return render_matching_examples(bank)


def render_stability_examples(bank: Bank) -> Examples:
    from ..stimuli.instruction_examples import render_stability_examples

    return render_stability_examples(bank)


def make_rotation_scorer(task: Task) -> Scorer:
    from ..model.scoring.rotation_scorer import make_scorer

    return make_scorer(task)


def make_parity_scorer(task: Task) -> Scorer:
    from ..model.scoring.rotation_scorer import make_parity_scorer

    return make_parity_scorer(task)


def make_matching_scorer(task: Task) -> Scorer:
    from ..model.scoring.matching_scorer import make_scorer

    return make_scorer(task)


def make_stability_scorer(task: Task) -> Scorer:
    from ..model.scoring.stability_scorer import make_scorer

    return make_scorer(task)


def make_rotation_analysis(task: Task) -> AnalysisSpec:
    from ..analysis.tasks.rotation.analysis import make_analysis

    return make_analysis(task)


def make_action_analysis(task: Task) -> AnalysisSpec:
    from ..analysis.tasks.rotation.action import make_analysis

    return make_analysis(task)


def make_parity_analysis(task: Task) -> AnalysisSpec:
    from ..analysis.tasks.rotation.parity import make_analysis

    return make_analysis(task)


def make_matching_analysis(task: Task) -> AnalysisSpec:
    from ..analysis.tasks.towers.analysis import make_analysis

    return make_analysis(task)


def make_stability_analysis(task: Task) -> AnalysisSpec:
    from ..analysis.tasks.stability.analysis import make_analysis

    return make_analysis(task)
