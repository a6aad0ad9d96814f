"""The `[exclusions]` section of the study file, and its participant-level rules, shared by `status` and the report."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import median
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from ..core.settings import Settings
from ..core.task import Task

MIN_MARGIN_ABOVE_CHANCE = 0.1
MAX_IGNORED_TIMEOUT_RATE = 0.5
MIN_PEER_RUN_COUNT = 3  # With fewer runs, the median count of a design cell may be that of an unfinished run.


class ImportedRun(NamedTuple):
    """One participant's imported trials in one cell of the design, from any number of files."""

    participant: str
    group: str | None
    session: str | None
    variant: str | None


def estimate_planned_counts(trial_counts: Mapping[ImportedRun, int]) -> dict[ImportedRun, float]:
    """Return the planned test trial count of each imported run of one task, given each run's test trial count.

    It is the median count of the runs with the same group, session and variant, because those may differ in length
    by design. With fewer than `MIN_PEER_RUN_COUNT` such runs, it is the median count of all runs.
    """
    if not trial_counts:
        return {}
    peer_counts = defaultdict(list)
    for run, trial_count in trial_counts.items():
        peer_counts[run.group, run.session, run.variant].append(trial_count)
    medians = {cell: median(counts) for cell, counts in peer_counts.items() if len(counts) >= MIN_PEER_RUN_COUNT}
    overall_median = median(trial_counts.values())
    return {run: medians.get((run.group, run.session, run.variant), overall_median) for run in trial_counts}


class Exclusions(Settings):
    """The participants and trials that the report excludes. Decide these before data collection. 0 disables a limit."""

    pilots: bool = Field(True, description="Exclude runs made with --pilot")
    participants: list[str] = Field([], description='Participants to exclude, by id, such as ["007"]')
    min_trials: int = Field(0, ge=0, description="Exclude a participant with fewer test trials than this")
    min_completion: float = Field(
        0.5,
        ge=0,
        le=1,
        description="Exclude a run with a lower proportion of its planned test trials (for imports, of the median "
        "count)",
    )
    min_accuracy: float = Field(
        0.6,
        ge=0,
        le=1,
        description="Exclude a participant whose proportion of correct responses is lower, where chance is 0.5",
    )
    min_accuracy_by_task: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        {},
        description="The same for single tasks, as in { towers = 0.7 }. Where chance is not 0.5, the default is "
        "chance + 0.1. For stability, whose result is the accuracy, it is 0",
    )
    min_median_rt: float = Field(
        0.3, ge=0, le=10, description="Exclude a participant whose median RT is shorter, in seconds"
    )
    min_rt: float = Field(
        0.2, ge=0, le=10, description="Exclude a trial with a shorter RT (an anticipation), in seconds"
    )
    max_rt: float = Field(60, ge=0, description="Exclude a trial with a longer RT (a lapse), in seconds")
    outlier_sd: float = Field(
        3,
        ge=0,
        description="Exclude a trial whose log RT is this many SDs from the participant's condition mean",
    )
    dropped_frames: int = Field(
        3, ge=0, description="Exclude a trial in which the screen missed this many refreshes, or more"
    )
    shown_again: bool = Field(True, description="Exclude a trial that was interrupted, and so was seen twice")

    def resolve_for_task(self, task: Task) -> Self:
        """Return a copy of the rules in which `min_accuracy` is the threshold for `task`."""
        default = self.min_accuracy if task.screens_accuracy else 0.0
        if default and task.chance_level != 0.5:
            default = round(task.chance_level + MIN_MARGIN_ABOVE_CHANCE, 2)
        return self.model_copy(update={"min_accuracy": self.min_accuracy_by_task.get(task.name, default)})

    def evaluate(self, trials: Any, median_rt: Any, accuracy: Any, timeout_rate: Any = 0) -> dict[str, Any]:
        """Return whether each rule about participants applies, for one participant's values or for columns of them.

        `accuracy` counts time-outs as errors. `min_accuracy` does not, or it would exclude the slowest participants
        of the slower group, unless the time-outs are over `MAX_IGNORED_TIMEOUT_RATE`.
        """
        is_inaccurate = accuracy < self.min_accuracy * (1 - timeout_rate)
        is_unresponsive = accuracy < self.min_accuracy * (1 - MAX_IGNORED_TIMEOUT_RATE)
        return {
            "min_trials": trials < self.min_trials,
            "min_median_rt": median_rt < self.min_median_rt,
            "min_accuracy": is_inaccurate | is_unresponsive,
        }

    def is_incomplete(self, trial_count: Any, planned_count: Any) -> Any:
        """Return whether `min_completion` excludes a run. The counts are of test trials, as numbers or as columns."""
        return trial_count < self.min_completion * planned_count

    @model_validator(mode="after")
    def _check_rt_range(self) -> Self:
        if 0 < self.max_rt <= self.min_rt:
            raise ValueError(f"max_rt must be longer than min_rt, got {self.max_rt:g} and {self.min_rt:g}")
        return self


KEEP_ALL = Exclusions(
    pilots=False,
    min_completion=0,
    min_accuracy=0,
    min_median_rt=0,
    min_rt=0,
    max_rt=0,
    outlier_sd=0,
    dropped_frames=0,
    shown_again=False,
)
