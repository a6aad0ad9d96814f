"""Analysing and exporting a study's data, and planning sample sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.gc_tuning import raise_gc_threshold
from ..core.messages import format_command, format_option, join_words

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.cohorts import Cohort
    from ..analysis.power import PowerTarget
    from ..analysis.report.writer import Report
    from ..participants.exclusion_rules import Exclusions
    from ..participants.metadata.dataset import Dataset
    from .study.loader import Study

MAX_EFFECT_SIZE = 10  # Cohen's dz or d
MAX_EFFECT = 1e5  # ms, or ms/deg
MAX_TRIAL_COUNT = 1e6


@raise_gc_threshold()
def report(
    study: str | Path,
    keep_all: bool = False,
    equivalence_bound: float | None = None,
    by: str | Sequence[str] = (),
) -> Report:
    """Analyse a study and write its `report/` directory.

    Returns the page's `path`, its `findings`, and the tables `results`, `trials`, `observers` and `scores`.

    Parameters
    ----------
    study
        The study directory.
    keep_all
        Disable every exclusion rule, and include pilot runs.
    equivalence_bound
        Slopes in depth and in the picture plane count as equivalent within this many ms/deg. The default is
        `equivalence_bound` under `[analysis]` in the study file. Without a bound, equivalence is not tested.
    by
        Factors and covariates to analyse by. Factors replace the default ones: group, session, variant, and
        those that were imported as factors. Covariates are added.

    Examples
    --------
    >>> cubeturn.report("study").results.query("measure == 'slope_ms_per_deg' and subset == 'all'")
    """
    from ..analysis.settings import MAX_EQUIVALENCE_BOUND
    from ..core.transaction import lock_study
    from ..participants.exclusion_rules import KEEP_ALL
    from .study.loader import open_study

    loaded_study = open_study(study)
    if equivalence_bound is None:
        equivalence_bound = loaded_study.settings.analysis.equivalence_bound or None
    else:
        _check_range("equivalence_bound", equivalence_bound, 0, MAX_EQUIVALENCE_BOUND)
    with lock_study(loaded_study.directory):
        store = loaded_study.scan_store(models=True).check_integrity()
        if not store.runs:
            raise UserError(f"{loaded_study.directory} has no responses yet. Run, score or import some.")
        from ..analysis.design.factors import select_factors
        from ..analysis.report.inputs import load_report_inputs
        from ..analysis.report.writer import write_report

        rules = KEEP_ALL if keep_all else loaded_study.settings.exclusions
        inputs = load_report_inputs(store, loaded_study.build_dataset, rules)
        factors = select_factors(inputs.dataset, _to_list(by), _get_level_orders(loaded_study))
        return write_report(inputs, loaded_study.tasks, factors, equivalence_bound)


def _get_level_orders(study: Study) -> dict[str, Sequence[str]]:
    """Return the levels of each design factor, in the order of the study file."""
    design = study.settings.design
    variants = chain.from_iterable(study.schedule.variants.values())
    return {"group": design.groups, "session": design.sessions, "variant": list(dict.fromkeys(variants))}


@raise_gc_threshold()
def export(
    study: str | Path,
    folder: str | Path,
    key: str | Path | None = None,
    demographics: bool = False,
    include: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Write the participants' trials as BIDS under new pseudonyms, and return the key from ids to pseudonyms.

    Pilot runs are omitted.

    Parameters
    ----------
    study
        The study directory.
    folder
        A new or empty directory for the data set.
    key
        A new CSV file for the key, which is otherwise stored nowhere.
    demographics
        Include demographics such as age, which can identify participants.
    include
        Covariates, and columns of a conditions file, to include. Otherwise only factors are.
    """
    from ..analysis.bids import ExportColumns, write_dataset
    from ..analysis.cohorts import mark_exclusions
    from ..core.files import write_atomically
    from ..core.tables.writers import encode_csv
    from ..core.transaction import lock_study, open_transaction
    from .study.loader import open_study

    loaded_study = open_study(study)
    _check_export_paths(Path(folder), None if key is None else Path(key))
    output_directory = Path(folder).resolve()
    with lock_study(loaded_study.directory):
        dataset = _load_shareable_dataset(loaded_study)
        rules = _get_rules_including_pilots(loaded_study)  # The dataset has no pilot run left to exclude.
        trials = mark_exclusions(dataset.responses, _build_cohorts(loaded_study, dataset, rules))
        participants = dataset.participants if demographics else []
        demographics_by_id = {participant.id: participant.demographics for participant in participants}
        requested_columns = [dataset.find_column(name, "include") for name in _to_list(include)]
        columns = ExportColumns(dataset.factors, requested_columns, demographics_by_id)
        with open_transaction(output_directory) as transaction:
            draft_directory = transaction.create_draft_directory()
            pseudonyms = write_dataset(
                draft_directory, output_directory.name, trials, loaded_study.tasks, rules, columns
            )
            if key is not None:
                write_atomically(Path(key), encode_csv(pseudonyms))
            for path in draft_directory.iterdir():
                transaction.move(path, output_directory / path.name)
    return pseudonyms


def _check_export_paths(output_directory: Path, key_path: Path | None) -> None:
    """Raise `UserError` unless `output_directory` is new or empty, and `key_path` is a new file outside it."""
    if output_directory.exists() and (output_directory.is_file() or any(output_directory.iterdir())):
        raise UserError(
            f"{output_directory} is not empty, and two sets of pseudonyms must not mix. Choose a new directory."
        )
    if key_path and (key_path.exists() or key_path.resolve().is_relative_to(output_directory.resolve())):
        raise UserError(f"{format_option('key')} must be a new file outside the exported directory, got {key_path}.")


@raise_gc_threshold()
def power(
    pilot: str | Path | None = None,
    *,
    effect_size: float | None = None,
    trials: int | None = None,
    reliability: float | None = None,
    task: str | None = None,
    effect: float | None = None,
    power: float = 0.8,
    alpha: float = 0.05,
    design: str = "within",
    retest: float | None = None,
) -> pd.DataFrame:
    """Return the sample size needed for a two-sided test, with one row per trial count.

    Parameters
    ----------
    pilot
        A study with pilot data. Pass either this or `effect_size`.
    effect_size
        Cohen's dz. For two groups, their difference, or that of their changes, in SDs of one session's scores.
    trials, reliability
        With `effect_size`: the trials per participant in the source study, and its split-half reliability.
    task
        With a pilot: plan for this task alone.
    effect
        With a pilot: plan for this effect instead of its estimate. In ms/deg for rotation, and in ms for towers.
    power
        The probability of detecting the effect.
    alpha
        The two-sided significance level.
    design
        "within" for one group's effect, "groups" for the difference of two, or "group-by-session" for the difference
        of their changes from one session to another.
    retest
        For "group-by-session": the correlation of the two sessions' scores. A two-session pilot estimates it.

    Examples
    --------
    >>> cubeturn.power(effect_size=0.4, trials=96, reliability=0.6)
    """
    _check_range("alpha", alpha, 0, 1)
    _check_range("power", power, alpha, 1)
    if (pilot is None) == (effect_size is None):
        examples = [format_command("power", "STUDY"), format_command("power", effect_size=0.5)]
        raise UserError(f"Pass either a pilot study or an effect size: {join_words(examples, 'or')}")
    from ..analysis.power import PowerTarget

    target = PowerTarget(design, power, alpha, retest)
    if effect_size is not None:
        if effect is not None:
            raise UserError(f"{format_option('effect')} needs a pilot study. Omit it, or pass a pilot study.")
        return _plan_from_effect_size(effect_size, trials, reliability, target)
    if trials is not None or reliability is not None:
        raise UserError(
            "The trial count and the reliability are estimated from the pilot study. "
            f"Omit {format_option('trials')} and {format_option('reliability')}."
        )
    return _plan_from_pilot_study(str(pilot), task, effect, target)


def _plan_from_effect_size(
    effect_size: float, trial_count: int | None, reliability: float | None, target: PowerTarget
) -> pd.DataFrame:
    from ..analysis.power import Effect, plan_sample_size

    _check_range("effect_size", abs(effect_size), 0, MAX_EFFECT_SIZE, " (a dz, not ms)")
    if reliability is None:
        reliability = 1
    elif trial_count is None:
        raise UserError(f"{format_option('reliability')} needs {format_option('trials')}. Pass both or neither.")
    else:
        _check_range("reliability", reliability, 0, 1)
    if trial_count is not None:
        _check_range("trials", trial_count, 1, MAX_TRIAL_COUNT)
    return plan_sample_size(Effect(effect_size, reliability, 1 - reliability, trial_count), target)


def _plan_from_pilot_study(pilot: str, task: str | None, effect: float | None, target: PowerTarget) -> pd.DataFrame:
    from ..analysis.power import plan_from_pilot
    from .study.loader import open_study

    if effect is not None:
        _check_range("effect", abs(effect), 0, MAX_EFFECT)
    study = open_study(pilot)
    store = study.scan_store().check_integrity()
    dataset = _select_humans(study.build_dataset(store), study.directory)
    rules = _get_rules_including_pilots(study)
    return plan_from_pilot(_build_cohorts(study, dataset, rules), task, effect, target, study.settings.design.sessions)


def _get_rules_including_pilots(study: Study) -> Exclusions:
    return study.settings.exclusions.model_copy(update={"pilots": False})


def _build_cohorts(study: Study, dataset: Dataset, rules: Exclusions) -> list[Cohort]:
    from ..analysis.cohorts import build_cohorts

    return build_cohorts(dataset.responses, study.tasks, rules, dataset.factors)


def _load_shareable_dataset(study: Study) -> Dataset:
    """Return the participants' responses, without pilot runs and imported file names."""
    from ..analysis.exclusions import drop_pilot_rows
    from ..analysis.redaction import locate_imported_rows, redact_labels

    store = study.scan_store().check_integrity()
    imports = locate_imported_rows(store.runs)
    dataset = _select_humans(redact_labels(study.build_dataset(store), imports), study.directory)
    dataset = drop_pilot_rows(dataset)
    if dataset.responses.empty:
        raise UserError(
            f"{study.directory} has only pilot runs, which are never exported. Run a participant without "
            f"{format_option('pilot', True)}, or import data."
        )
    return dataset


def _select_humans(dataset: Dataset, study_directory: Path) -> Dataset:
    is_human = dataset.responses["observer"] == "human"
    if not is_human.any():
        raise UserError(
            f"{study_directory} has no human data (models, simulations and robots do not count). Run or import some."
        )
    return dataset if is_human.all() else replace(dataset, responses=dataset.responses[is_human])


def _to_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _check_range(parameter: str, value: float, low: float, high: float, hint: str = "") -> None:
    """Raise `UserError` unless `value` is in the open interval from `low` to `high`."""
    if not low < value < high:
        raise UserError(f"{format_option(parameter)}{hint} must lie between {low:g} and {high:g}, got {value:g}.")
