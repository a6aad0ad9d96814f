"""The statistical tests of the parity task: those of rotation over both answers, and the direction of rotation."""

from dataclasses import replace
from functools import partial

import numpy as np

from ....core.task import Task
from ...statistics.cells import Values, compute_cell_differences, compute_difference, select_shape_value, stratify
from ...statistics.hypothesis_tests import run_t_test
from ...statistics.measures import BY_MEDIANS, MEDIAN_METHOD, SIGN, SLOWER, Measure
from ...statistics.results import Result
from ..reversals import qualify_average
from ..specification import (
    AnalysisSpec,
    Overview,
    TaskFigures,
    Trials,
    add_median_result,
    compute_cell_accuracies,
    compute_condition_means,
)
from . import analysis as rotation
from . import measures
from .estimates import fit_angle_lines, select_effect_trials, to_unpaired_trials
from .model_results import EFFORTS
from .wording import describe_angles, qualify_over_angles, relabel_results_for_all_pairs

type AnswerContrast = tuple[str, str]  # the minuend and the subtrahend, such as ("mirror", "normal")

CONDITIONS = ("parity", "level")
DESIGN = ("parity", "level", "axis")
DIRECTIONS = ("clockwise", "anticlockwise")
DIRECTION_TOPIC = "Direction"
DIRECTION_DIFFERENCE = Measure(
    "clockwise_minus_anticlockwise_ms",
    "RT for clockwise minus anticlockwise rotations",
    "ms",
    SLOWER.embed_in("Responses were {} for clockwise than for anticlockwise rotations"),
    topic=DIRECTION_TOPIC,
)


def make_analysis(task: Task) -> AnalysisSpec:
    first_answer, second_answer = task.columns["parity"].levels
    contrast = (second_answer, first_answer)

    def load_figures() -> TaskFigures:
        from .figures import draw_parity

        return TaskFigures({"": partial(draw_parity, (first_answer, second_answer))})

    return AnalysisSpec(
        conditions=CONDITIONS,
        design=DESIGN,
        compute_headline=partial(_compute_headline, contrast),
        compute_details=partial(_compute_details, contrast),
        analyse_model=partial(compute_cell_accuracies, conditions=CONDITIONS),
        load_figures=load_figures,
        overview=Overview(
            lambda trials: rotation.select_overview_trials(to_unpaired_trials(trials)), "Rotation from upright (°)"
        ),
        efforts=EFFORTS,
        scores={
            measures.relabel_for_all_pairs(measures.SLOPE): partial(_compute_coefficients, "slope"),
            measures.INTERCEPT: partial(_compute_coefficients, "intercept"),
        },
        select_effect_trials=lambda trials: select_effect_trials(to_unpaired_trials(trials)),
        describe_conditions=partial(describe_angles, lead="The rotations from upright were"),
    )


def _compute_coefficients(name: str, trials: Trials) -> Values:
    return fit_angle_lines(to_unpaired_trials(trials))[name]


def _compute_headline(contrast: AnswerContrast, trials: Trials) -> list[Result]:
    slopes = relabel_results_for_all_pairs(rotation.run_slope_tests(to_unpaired_trials(trials)))
    if trials["parity"].isna().all():
        return slopes
    return slopes + _compare_answers(contrast, _add_direction_column(trials))


def _compare_answers(contrast: AnswerContrast, trials: Trials) -> list[Result]:
    """Test the difference in RT between the two answers, within the cells of the design."""

    def compute_differences(column: str) -> Values:
        return compute_difference(stratify(trials, "level", "direction", "axis"), column, "parity", contrast)

    mean_measure, median_measure = _make_answer_measures(contrast)
    mean_result = run_t_test(mean_measure, compute_differences("ms"))
    stratified = stratify(trials, "direction", "axis")
    results = []
    for column, result in add_median_result(trials, mean_result, median_measure, compute_differences).items():
        cell_differences = compute_cell_differences(stratified, column, "parity", contrast, "level")
        results.append(qualify_over_angles(result, cell_differences))
    return results


def _make_answer_measures(contrast: AnswerContrast) -> tuple[Measure, Measure]:
    """Return the measures of `contrast` on mean RT and on median RT."""
    minuend, subtrahend = contrast
    comparison = f"for “{minuend}” than for “{subtrahend}”"
    mean_measure = Measure(
        f"{minuend}_minus_{subtrahend}_ms",
        f"RT for “{minuend}” minus “{subtrahend}”",
        "ms",
        SLOWER.embed_in(f"Responses were {{}} {comparison}"),
        topic="The two answers",
        method="The two answers were compared within each cell of the design.",
    )
    median_measure = replace(
        mean_measure,
        name=f"median_{mean_measure.name}",
        label=f"Median {mean_measure.label}",
        claims=SLOWER.embed_in(f"{BY_MEDIANS}, responses were {{}} {comparison}"),
        method=MEDIAN_METHOD,
    )
    return mean_measure, median_measure


def _compute_details(contrast: AnswerContrast, trials: Trials, equivalence_bound: float | None) -> list[Result]:
    rotation_results = rotation.run_tests(to_unpaired_trials(trials), equivalence_bound)
    return [
        *relabel_results_for_all_pairs(rotation.drop_single_axis_results(rotation_results)),
        *_compare_directions(contrast, trials),
        *compute_condition_means(trials, CONDITIONS, DESIGN),
    ]


def _add_direction_column(trials: Trials) -> Trials:
    """Return `trials` with a column `direction`, which is missing at 0° and 180°."""
    signs = np.sign(trials["signed_angle"].where(trials["angle"] < 180))
    return trials.assign(direction=signs.map({1: DIRECTIONS[0], -1: DIRECTIONS[1]}).astype("str"))


def _compute_direction_differences(trials: Trials, column: str = "ms") -> Values:
    return compute_difference(stratify(trials, "level", "parity"), column, "direction", DIRECTIONS)


def _compare_directions(contrast: AnswerContrast, trials: Trials) -> list[Result]:
    """Test clockwise against anticlockwise rotations in the picture plane, and the interaction with the answer."""
    is_plane = trials["axis"].fillna("plane") == "plane"
    trials = _add_direction_column(trials[is_plane]).dropna(subset="direction")
    if trials["direction"].nunique() < 2:
        return []
    main_effect = run_t_test(DIRECTION_DIFFERENCE, _compute_direction_differences(trials))
    by_answer = {f"for “{answer}”": _compute_direction_differences(rows) for answer, rows in trials.groupby("parity")}
    results = [qualify_average(main_effect, by_answer, "the two answers")]
    if trials["parity"].nunique() == 2:
        results.append(_test_direction_interaction(contrast, trials))
    return results


def _test_direction_interaction(contrast: AnswerContrast, trials: Trials) -> Result:
    """Test direction × answer. For hands, this is the advantage of medial over lateral rotations."""
    minuend, subtrahend = contrast
    subject = f"The clockwise-minus-anticlockwise difference for “{minuend}”, less that for “{subtrahend}”,"
    measure = Measure(
        "direction_by_answer_ms",
        "The direction × answer interaction",
        "ms",
        SIGN.embed_in(f"{subject} was {{}}"),
        topic=DIRECTION_TOPIC,
    )
    column, note = select_shape_value(trials, "parity", "level", "direction")
    differences = {
        answer: _compute_direction_differences(trials[trials["parity"] == answer], column) for answer in contrast
    }
    return run_t_test(measure, differences[minuend] - differences[subtrahend]).add_note(note)
