"""The report's text and tables about a study's sample, groups and sessions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd
from markupsafe import Markup

from ...core.messages import capitalise_first, format_label, join_truncated, join_words
from ...participants.registry import Participant
from ...participants.response_table import DESIGN_FACTORS
from ..cohorts import Cohort
from ..design.effects import COMPLETERS, format_mean_subset
from ..design.factorial import FactorialResult
from ..design.factors import MAX_LISTED_IDS, Factor, format_factor_names, to_levels
from ..design.labels import METHODS
from ..design.scores import Scores, is_in_cell, list_cells
from ..statistics.measures import Measure
from ..statistics.results import Result, find_result
from . import apa
from .tables import MEANS_NOTE, Table, format_brief, format_mean_and_sd


def format_paragraph(factorial_result: FactorialResult) -> tuple[str, Markup]:
    """Return the heading and the prose for the tests of the first score. The other scores are only tabulated."""
    measure = next(iter(factorial_result.scores.values))
    results = [result for result in factorial_result.effects if result.measure.name == measure.name]
    heading = f"{capitalise_first(measure.noun)} by {_format_predictors(factorial_result.scores)}"
    return heading, Markup(" ").join(map(apa.format_sentence, strip_repeated_details(results)))


def strip_repeated_details(results: Sequence[Result]) -> Iterator[Result]:
    """Yield `results` without `left_out`, which a caveat lists, and with each interaction contrast defined once."""
    earlier_notes = set()
    for result in results:
        is_interaction_contrast = bool(result.contrast) and len(result.terms) > 1
        note = "" if is_interaction_contrast and result.note in earlier_notes else result.note
        yield replace(result, left_out=(), note=note)
        earlier_notes.add(result.note)


def _format_predictors(scores: Scores) -> str:
    names = [*(factor.name for factor in scores.factors), *scores.covariates]
    return join_words(map(format_label, names))


def build_design_tables(factorial_result: FactorialResult) -> Iterator[Table]:
    """Yield the tables of means, effects, follow-up comparisons and test-retest reliability."""
    yield from _tabulate_means(factorial_result)
    yield _tabulate_effects(factorial_result)
    yield _tabulate_follow_ups(factorial_result)
    yield _tabulate_retest(factorial_result)


def _tabulate_effects(factorial_result: FactorialResult) -> Table:
    rows = [
        [result.measure.label, result.lead, _format_estimate(result), apa.format_test(result)]
        for result in factorial_result.effects
    ]
    caption = f"Tests of each score by {_format_predictors(factorial_result.scores)}"
    note = "A difference is the later level minus the earlier, and an interaction is a difference of those."
    return Table(caption, ["Effect", "Where", "Estimate", "Test"], rows, note)


def _format_estimate(result: Result) -> str:
    """Return the estimate, with its symbol if it could be misread as a p value."""
    if result.measure.is_bounded and pd.notna(result.estimate):
        return f"{result.measure.symbol} = " + format_brief(result)
    return format_brief(result)


def _tabulate_follow_ups(factorial_result: FactorialResult) -> Table:
    rows = [
        [result.measure.label, result.lead, format_brief(result), apa.format_test(result)]
        for result in factorial_result.follow_ups
    ]
    note = "p values have Holm's correction, within each score and factor. The intervals are not corrected."
    return Table("Follow-up comparisons", ["Comparison", "Where", "Difference", "Test"], rows, note)


def _tabulate_retest(factorial_result: FactorialResult) -> Table:
    rows = [
        [retest.label, retest.icc.lead, format_brief(retest.correlation, include_n=False), format_brief(retest.icc)]
        for retest in factorial_result.retest
    ]
    note = "The ICC measures absolute agreement, so a shift of all scores lowers it. r ignores such a shift."
    return Table("Test-retest reliability", ["Score", "Where", "r", "ICC(A,1)"], rows, note)


def _tabulate_means(factorial_result: FactorialResult) -> Iterator[Table]:
    """Yield the means of the participants whom the tests include; then, if they differ, those of all participants."""
    scores = factorial_result.scores
    if not scores.factors or not scores.values:
        return
    factor_names = format_factor_names(scores.factors)
    header = [capitalise_first(factor_names), "N", "Trials per participant", *map(_format_heading, scores.values)]
    caption = f"Scores by {factor_names}"
    note = " ".join([MEANS_NOTE, *scores.notes])
    all_rows = list(_format_mean_rows(factorial_result.means, scores, ""))
    completer_rows = list(_format_mean_rows(factorial_result.means, scores.select_completers(), COMPLETERS))
    if completer_rows == all_rows:
        yield Table(caption, header, all_rows, note)
        return
    yield Table(f"{caption}, of the participants with every cell, whom the tests compare", header, completer_rows, note)
    yield Table(f"{caption}, of all participants", header, all_rows, note)


def _format_heading(measure: Measure) -> str:
    heading = capitalise_first(measure.noun)
    return f"{heading} ({measure.unit})" if measure.is_rt_based else heading


def _format_mean_rows(means: Sequence[Result], scores: Scores, sample_name: str) -> Iterator[list[str]]:
    """Yield a row for each cell. A mean states its N where that differs from the row's."""
    for cell in list_cells(scores.factors):
        cell_scores = pd.concat([scores.average_cell(measure, cell) for measure in scores.values], axis="columns")
        trial_counts = scores.count_trials(cell)[cell_scores.notna().any(axis="columns")]
        row = [", ".join(cell.values()), f"{len(trial_counts):,}", _format_trial_counts(trial_counts)]
        for measure in scores.values:
            # A measure that all participants have in every cell has no separate means for the completers.
            mean = find_result(means, measure, format_mean_subset(cell, sample_name))
            mean = mean or find_result(means, measure, format_mean_subset(cell))
            sample_size = f", N\u00a0=\u00a0{mean.n:,}" if mean and mean.n != len(trial_counts) else ""
            row.append(format_mean_and_sd(mean) + sample_size)
        yield row


def _format_trial_counts(counts: pd.Series[int]) -> str:
    """Return the common count, or the mean and the range if `counts` vary."""
    if counts.nunique() < 2:
        return f"{counts.max():,}" if len(counts) else "–"
    return f"{counts.mean():,.1f} ({counts.min():,} to {counts.max():,})"


def tabulate_exclusions(cohort: Cohort) -> Table:
    """Return the excluded participants and trials by group and session. Without such factors, there are no rows."""
    trials = cohort.trials
    labels = trials[[name for name in DESIGN_FACTORS if trials[name].nunique() > 1]].fillna("not given")
    factors = [Factor(name, _list_levels(cohort, labels[name]), within=False) for name in labels]
    cells = list_cells(factors) if factors else []
    is_included = trials["excluded"] == ""
    rows = []
    for cell in cells:
        cell_mask = is_in_cell(labels, cell)
        if cell_mask.any():
            participant_count = trials.loc[cell_mask, "participant"].nunique()
            included_count = trials.loc[cell_mask & is_included, "participant"].nunique()
            counts = [participant_count, participant_count - included_count, included_count]
            exclusion_rate = apa.format_percent(1 - is_included[cell_mask].mean())
            rows.append([", ".join(cell.values()), *(f"{count:,}" for count in counts), exclusion_rate])
    header = [capitalise_first(format_factor_names(factors)), "Participants", "Excluded", "Analysed", "Trials excluded"]
    return Table(f"{cohort.task.title}: exclusions by {format_factor_names(factors)}", header, rows)


def _list_levels(cohort: Cohort, column: pd.Series[str]) -> tuple[str, ...]:
    """Return the levels of `column`: those that were compared, in the order of the analysis, and then the others."""
    orders = {factor.name: factor.levels for result in cohort.factorial_results for factor in result.scores.factors}
    return tuple(dict.fromkeys([*orders.get(column.name, ()), *sorted(column.unique())]))


def tabulate_sample(cohort: Cohort, traits: Sequence[str]) -> Table:
    """Summarise the `traits` that are constant within participants, for the included sample and for each group."""
    by_participant = cohort.included.groupby("participant")
    traits = [name for name in traits if by_participant[name].nunique().max() == 1]
    participants = by_participant[["group", *traits]].first()
    groups = {str(name): members for name, members in participants.groupby("group")}
    samples = {"All": participants}
    if len(groups) > 1:
        samples |= groups
    rows = []
    if traits or groups:
        rows.append(["N", *(f"{len(sample):,}" for sample in samples.values())])
    for name in traits:
        summaries = [_summarise_trait(sample[name]) for sample in samples.values()]
        rows.append([capitalise_first(format_label(name)), *summaries])
    has_numeric_trait = any(participants[name].dtype != "str" for name in traits)
    note = "Numbers are M (SD), minimum to maximum." if has_numeric_trait else ""
    return Table("The sample, after exclusions", ["", *samples], rows, note)


def _summarise_trait(values: pd.Series) -> str:
    """Return the count of each level of a categorical trait, or the mean, SD and range of a numeric one."""
    if values.dtype == "str" or values.nunique() <= 2:
        level_counts = to_levels(values).value_counts().sort_index()
        summary = join_truncated(f"{level}: {count:,}" for level, count in level_counts.items())
    else:
        mean = apa.format_number(values.mean())
        sd = apa.format_number(values.std())
        summary = f"{mean} ({sd}), {values.min():g} to {values.max():g}"
    missing_count = values.isna().sum()
    return f"{summary}; {missing_count:,} not given" if missing_count else summary


def describe_dropouts(cohort: Cohort, factorial_result: FactorialResult) -> Iterator[str]:
    """Yield a sentence for each reason why tests omit participants, with their ids."""
    scores = factorial_result.scores
    listed_ids: set[str] = set()
    for reason, ids in _find_missing_cells(cohort, scores):
        if len(ids):
            yield f"{reason}, and so omitted from the tests that need it: {join_truncated(ids, MAX_LISTED_IDS)}."
        listed_ids.update(ids)
    for name in scores.covariates:
        ids = scores.participants.index[scores.participants[name].isna()]
        if len(ids):
            yield f"No {format_label(name)} is recorded for {join_truncated(ids, MAX_LISTED_IDS)}."
        listed_ids.update(ids)
    omitted_ids = {participant_id for result in factorial_result.effects for participant_id in result.left_out}
    if other_ids := join_truncated(sorted(omitted_ids - listed_ids), MAX_LISTED_IDS):
        yield f"Too few usable trials for a score in every cell, and so omitted from its tests: {other_ids}."


def _find_missing_cells(cohort: Cohort, scores: Scores) -> Iterator[tuple[str, pd.Index]]:
    """Yield each reason for having no trials in a within-participant cell, with the participants it applies to."""
    if not scores.within:
        return
    for index, cell in enumerate(list_cells(scores.within)):
        missing_ids = scores.trials.index[scores.trials[index] == 0]
        has_data = missing_ids.isin(cohort.trials.loc[is_in_cell(cohort.trials, cell), "participant"].unique())
        cell_name = join_words(f"the {format_label(name)} “{level}”" for name, level in cell.items())
        yield f"No data from {cell_name}", missing_ids[~has_data]
        yield f"Excluded in {cell_name}", missing_ids[has_data]


def describe_design(cohort: Cohort, participants: Sequence[Participant]) -> Iterator[str]:
    """Yield the Methods sentences on the factors, and on the assignment and counterbalancing that the records show."""
    subjects = "participants" if cohort.observer == "human" else "simulated observers"
    for factorial_result in cohort.factorial_results:
        for factor in factorial_result.scores.factors:
            yield _describe_factor(factorial_result.scores, factor, subjects)
    cohort_ids = set(cohort.trials["participant"].unique())
    members = [participant for participant in participants if participant.id in cohort_ids and not participant.pilot]
    yield from _describe_assignment(members, set(cohort.included["participant"].unique()))
    yield from _describe_parallel_forms(cohort.included)
    orders = {tuple(participant.variant_orders.get(cohort.task.name, ())) for participant in members} - {()}
    if orders:
        yield f"The variants were blocked, in {'a counterbalanced order' if len(orders) > 1 else 'one order'}."


def _describe_factor(scores: Scores, factor: Factor, subjects: str) -> str:
    sizes = {level: (scores.count_trials({factor.name: level}) > 0).sum() for level in factor.levels}
    levels = "; ".join(f"“{level}”, n = {size}" for level, size in sizes.items())
    scope = "within" if factor.within else "between"
    return f"{capitalise_first(format_label(factor.name))} varied {scope} {subjects} ({levels})."


def _describe_assignment(participants: Sequence[Participant], analysed_ids: set[str]) -> Iterator[str]:
    """Yield a sentence for each method of random assignment that the records of `participants` show."""
    by_method: dict[tuple[int, ...], list[Participant]] = defaultdict(list)
    for participant in participants:
        if participant.assigned == "random":
            by_method[tuple(participant.block_sizes)].append(participant)
    for block_sizes, assigned in by_method.items():
        covers_sample = analysed_ids <= {participant.id for participant in assigned}
        subject = "Participants" if covers_sample else f"Of the participants, {len(assigned):,}"
        method = f"in permuted blocks of random size ({join_words(block_sizes, 'or')})" if block_sizes else "in balance"
        if strata := dict.fromkeys(name for participant in assigned for name in participant.strata):
            method += f" within {join_words(strata)}"
        yield f"{subject} were assigned to groups at random, {method}."


def _describe_parallel_forms(trials: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence if every session of a participant used another form of one bank."""
    runs = trials[["participant", "session", "form"]].drop_duplicates()
    has_forms = runs["form"].nunique() > 1 and runs["form"].notna().all()
    if not has_forms or runs[["participant", "form"]].duplicated().any():
        return
    if (trials.groupby("variant", dropna=False)["bank"].nunique() == 1).all():
        is_counterbalanced = (runs.groupby("session")["form"].nunique() > 1).all()
        order = ", and the forms were counterbalanced over sessions" if is_counterbalanced else ""
        yield f"Each of a participant's sessions was a parallel form, with the same design and other items{order}."


def describe_tests(cohort: Cohort) -> Iterator[str]:
    """Yield the Methods sentence of each procedure that the cohort's factorial analyses used."""
    method_keys: set[str] = set()
    for factorial_result in filter(None, [*cohort.factorial_results, cohort.blocks]):
        for result in factorial_result.results:
            if result.verdict is not None:
                method_keys.update(_list_method_keys(result))
    yield from (sentence for key, sentence in METHODS.items() if key in method_keys)


def _list_method_keys(result: Result) -> list[str]:
    """Return the keys of `METHODS` for the procedures behind `result`."""
    keys = [result.test, result.measure.estimator]
    if pd.notna(result.epsilon):
        keys.append("GG" if result.test == "F" else "Box")
    if pd.notna(result.p_uncorrected):
        keys.append("Holm")
    if result.adjusted_for:
        keys.append("ANCOVA")
    return keys
