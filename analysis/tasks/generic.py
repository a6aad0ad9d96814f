"""The default analysis of a task: accuracy and RT by each of its factors."""

from dataclasses import dataclass
from functools import partial

from ...core.messages import capitalise_first, format_label
from ...core.task import Task
from ..statistics.cells import (
    Values,
    compute_cell_values,
    compute_comparable_means,
    fit_lines,
    list_observers,
    stratify,
)
from ..statistics.hypothesis_tests import run_repeated_anova, run_t_test
from ..statistics.measures import AN_EFFECT, RISE, Measure, make_anova_measure
from ..statistics.results import Result
from .specification import (
    AnalysisSpec,
    Overview,
    TaskFigures,
    Trials,
    compute_cell_accuracies,
    compute_condition_means,
    correlate_speed_and_accuracy,
    list_recorded_columns,
)

# By column: its name in a measure's name, and its label.
DEPENDENT_VARIABLES = {"ms": ("rt", "RT on correct trials"), "correct": ("accuracy", "accuracy")}
NUMERIC_DTYPES = ("float64", "Int64")


def make_analysis(task: Task) -> AnalysisSpec:
    level_columns = {factor: _get_level_column(task, factor) for factor in task.factors}
    conditions = tuple(level_columns.values())
    design = (task.answer_column, *conditions)
    numeric_factors = [factor for factor in task.factors if task.columns[factor].dtype in NUMERIC_DTYPES]
    slope_measures = {factor: _make_slope_measure(task, factor) for factor in numeric_factors}
    analysis = _FactorAnalysis(level_columns, slope_measures)
    plotted_factor = next(iter(task.factors), task.answer_column)

    def select_overview_trials(trials: Trials) -> Trials:
        return stratify(trials, *design).assign(x=trials[_get_level_column(task, plotted_factor)])

    def load_figures() -> TaskFigures:
        from ..report.figures.generic import draw_first_factor

        return TaskFigures({"": partial(draw_first_factor, task, level_columns)})

    return AnalysisSpec(
        conditions=conditions,
        design=design,
        compute_headline=analysis.test_slopes,
        compute_details=analysis.compute_details,
        analyse_model=partial(compute_cell_accuracies, conditions=conditions),
        load_figures=load_figures,
        overview=Overview(select_overview_trials, capitalise_first(format_label(plotted_factor))),
        efforts={"feature_distance": "Feature distance"},
        scores={measure: partial(analysis.compute_slopes, factor) for factor, measure in slope_measures.items()},
        select_effect_trials=partial(analysis.select_effect_trials, numeric_factors[0]) if numeric_factors else None,
    )


@dataclass(frozen=True)
class _FactorAnalysis:
    """The tests of each factor of a task, within the cells of its other factors."""

    level_columns: dict[str, str]  # by factor
    slope_measures: dict[str, Measure]  # by numeric factor

    def select_effect_trials(self, factor: str, trials: Trials) -> Trials:
        return self._stratify_by_other_factors(factor, trials).assign(x=trials[factor])

    def compute_slopes(self, factor: str, trials: Trials) -> Values:
        return fit_lines(self._stratify_by_other_factors(factor, trials), "ms", factor)["slope"]

    def test_slopes(self, trials: Trials) -> list[Result]:
        factors = list_recorded_columns(trials, tuple(self.slope_measures))
        return [run_t_test(self.slope_measures[factor], self.compute_slopes(factor, trials)) for factor in factors]

    def compute_details(self, trials: Trials, _equivalence_bound: float | None) -> list[Result]:
        results = []
        for factor in list_recorded_columns(trials, tuple(self.level_columns)):
            for column in DEPENDENT_VARIABLES:
                results += self._run_anova(factor, column, trials)
        conditions = tuple(self.level_columns.values())
        results.append(correlate_speed_and_accuracy(trials, conditions))
        return results + compute_condition_means(trials, conditions, conditions)

    def _run_anova(self, factor: str, column: str, trials: Trials) -> list[Result]:
        stratified = self._stratify_by_other_factors(factor, trials)
        cell_values = compute_cell_values(stratified, column, self.level_columns[factor])
        level_means = compute_comparable_means(cell_values, list_observers(trials))
        return run_repeated_anova(_make_anova_measure(factor, column), level_means)

    def _stratify_by_other_factors(self, factor: str, trials: Trials) -> Trials:
        return stratify(trials, *(column for other, column in self.level_columns.items() if other != factor))


def _get_level_column(task: Task, factor: str) -> str:
    """Return the column with the levels of `factor`. `prepare_trials` bins the first disparity into `level`."""
    first_disparity = next((name for name, column in task.columns.items() if column.disparity), None)
    return "level" if factor == first_disparity else factor


def _make_slope_measure(task: Task, factor: str) -> Measure:
    label = format_label(factor)
    unit = task.columns[factor].unit or "unit"
    return Measure(
        f"rt_slope_over_{factor}",
        f"The slope of RT over {label}",
        f"ms/{unit}",
        RISE.embed_in(f"RT on correct trials {{}} with {label}"),
        topic=label.capitalize(),
        method=f"A line was fitted to each observer's cell means of RT over {label}, and the slopes were "
        "tested against zero.",
        short_label="the slope" if factor == task.factors[0] else "",
    )


def _make_anova_measure(factor: str, column: str) -> Measure:
    variable_name, variable_label = DEPENDENT_VARIABLES[column]
    factor_label = format_label(factor)
    topic = factor_label.capitalize()
    claims = AN_EFFECT.embed_in(f"{topic} had {{}} effect on {variable_label}")
    label = f"The ANOVA of {variable_label} over {factor_label}"
    return make_anova_measure(f"{variable_name}_by_{factor}_anova", label, claims, topic)
