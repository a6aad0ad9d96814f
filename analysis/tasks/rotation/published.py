"""Results of published studies of participants who judged Shepard-Metzler objects."""

from collections.abc import Callable

from ...statistics.measures import ACCURACY
from ...statistics.results import ALL, Result
from ..specification import PublishedStudy, Trials
from .measures import ALIGNED, MIRROR_COST, POOLED_ACTIONS, SLOPE

CUBE_CHAIN_PATTERN = "[UDLRFB]{6,}"  # an object, as the directions of its chain of cubes
KHAZOUM = "Khazoum, Fernandes, Krylov, Li and Deny (2025)"
FROM_DATA = "computed from the public data, with no exclusions"
NO_ACTION = PublishedStudy(
    f"{KHAZOUM}, No-Action",
    f"virtual reality, 0 to 180° in depth; {FROM_DATA}",
    (
        Result(SLOPE, ALL, 16.618, 9.754, 23.482, n=15),
        Result(MIRROR_COST, ALL, 699.0, n=15),
        Result(ACCURACY, ALL, 0.9140, n=15),
    ),
)
GANIS_KIEVIT = PublishedStudy(
    "Ganis and Kievit (2015)",
    "desktop, 0 to 150°; computed from a public copy of the data, attributed by its design",
    (
        Result(SLOPE, ALL, 11.811, 10.269, 13.353, n=54),
        Result(MIRROR_COST, ALL, 237.6, n=54),
        Result(ACCURACY, ALL, 0.9043, n=54),
    ),
)
ACTION = PublishedStudy(
    f"{KHAZOUM}, Action",
    f"virtual reality; accuracy and actions as in the paper, the rest {FROM_DATA}",
    (
        Result(SLOPE, ALL, 11.648, 8.454, 14.843, n=15),
        Result(ACCURACY, ALL, 0.9533, n=15),
        Result(POOLED_ACTIONS, "same", 1.05, n=15),
        Result(ALIGNED, "same", 0.7676, n=15),
    ),
)


def make_study_selector(*studies: PublishedStudy) -> Callable[[Trials, bool], tuple[PublishedStudy, ...]]:
    """Return a function that selects `studies` only for trials that are known to show Shepard-Metzler objects.

    Other stimuli, such as letters, give far smaller slopes.
    """

    def select_studies(trials: Trials, is_rendered: bool) -> tuple[PublishedStudy, ...]:
        is_comparable = is_rendered or trials["object"].str.fullmatch(CUBE_CHAIN_PATTERN).fillna(False).all()
        return studies if is_comparable else ()

    return select_studies
