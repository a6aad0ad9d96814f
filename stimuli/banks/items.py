"""The identity of a bank's items, and the number of times that a run repeats them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from .bank import Bank

# Labels of a rendered image that can differ between two presentations of one stimulus.
PRESENTATION_LABELS = frozenset({"sha256", "shift", "offsets", "tile_seed", "field_of_view"})


class TrialPlan(Protocol):
    """The trial ids of one run."""

    @property
    def practice(self) -> list[list[str]]: ...

    @property
    def test(self) -> list[str]: ...

    @property
    def feedback_withheld(self) -> bool: ...


@dataclass(frozen=True)
class Repeats:
    """The repetition of items in one run."""

    trial_count: int
    item_count: int
    max_presentation_count: int
    practised_trial_count: int  # The number of test trials whose item also occurs in practice.


def identify_items(bank: Bank, trials: pd.DataFrame) -> pd.Series[str]:
    """Return a key for each of `trials`. Keys are equal, also across banks, for the same stimuli and correct response.

    A rendered image is identified by its object and pose, and any other image by its content.
    """
    is_rendered = bool(bank.family.name) and not bank.manifest.has_custom_images

    def identify_image(image_name: str) -> str:
        labels = bank.manifest.pictures[image_name]
        if not is_rendered:
            return str(labels["sha256"])
        return repr([value for name, value in labels.items() if name not in PRESENTATION_LABELS])

    keys = []
    for answer, *image_names in trials[["answer", *bank.image_columns]].to_numpy():
        image_keys = sorted(identify_image(name) for name in image_names if isinstance(name, str))
        keys.append("|".join([answer, *image_keys]))
    return pd.Series(keys, trials.index, dtype=str)


def get_objects(bank: Bank, trials: pd.DataFrame) -> pd.Series[str] | None:
    """Return the object that each of `trials` shows, or None if `bank` does not name its objects."""
    return next((trials[name] for name in bank.task.spread if name in trials), None)


def count_repeats(bank: Bank, plans: Sequence[TrialPlan]) -> list[Repeats]:
    """Return the repetition of items in each of `plans`, which must have been drawn from `bank`."""
    items = dict(zip(bank.trials["trial_id"], identify_items(bank, bank.trials), strict=True))
    repeats = []
    for plan in plans:
        test_counts = Counter(items[trial_id] for trial_id in plan.test)
        practice_items = {items[trial_id] for trial_ids in plan.practice for trial_id in trial_ids}
        practised_count = sum(test_counts[item] for item in practice_items)
        repeats.append(Repeats(len(plan.test), len(test_counts), max(test_counts.values(), default=0), practised_count))
    return repeats


def describe_repeats(bank: Bank, plans: Sequence[TrialPlan]) -> Iterator[str]:
    """Yield sentences for the Methods on the items that the runs with `plans` repeated, if they repeated any."""
    repeats = count_repeats(bank, plans)
    max_count = max((run.max_presentation_count for run in repeats), default=0)
    if max_count > 1:
        trial_counts = _format_range([run.trial_count for run in repeats])
        item_counts = _format_range([run.item_count for run in repeats])
        yield f"A run's {trial_counts} test trials showed {item_counts} distinct items, each up to {max_count} times."
    for is_withheld in (False, True):
        counts = [
            run.practised_trial_count
            for run, plan in zip(repeats, plans, strict=True)
            if plan.feedback_withheld == is_withheld
        ]
        if any(counts):
            scope = "" if len(counts) == len(plans) else f" in {len(counts)} of the {len(plans)} runs"
            consequence = ", so it gave no feedback" if is_withheld else ""
            yield f"Practice showed the items of {_format_range(counts)} of the test trials{scope}{consequence}."


def _format_range(counts: Sequence[int]) -> str:
    return str(counts[0]) if len(set(counts)) == 1 else f"{min(counts)} to {max(counts)}"
