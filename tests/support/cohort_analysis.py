"""The analysis stage of a report, without the cost of its figures and files."""

from cubeturn.analysis.cohorts import analyse_cohort, build_cohorts, build_results_table
from cubeturn.analysis.design.factors import select_factors
from cubeturn.api.study.loader import open_study
from cubeturn.participants.exclusion_rules import Exclusions

DEFAULT_RULES = Exclusions()


def load_dataset(study_directory):
    """Return the study's dataset and its tasks."""
    study = open_study(study_directory)
    return study.build_dataset(study.scan_store()), study.tasks


def analyse_dataset(dataset, tasks, rules=DEFAULT_RULES, by=()):
    """Return the only cohort of `dataset`, with its results."""
    [cohort] = build_cohorts(dataset.responses, tasks, rules, dataset.factors, dataset.traits)
    analyse_cohort(cohort, [cohort], None, select_factors(dataset, by, {}))
    return cohort


def analyse_study(study_directory, rules=DEFAULT_RULES, by=()):
    return analyse_dataset(*load_dataset(study_directory), rules, by)


def get_results(cohort, measure="slope_ms_per_deg"):
    """Return the rows of `results.csv` for `measure`, indexed by subset."""
    return build_results_table([cohort]).query("measure == @measure").set_index("subset")
