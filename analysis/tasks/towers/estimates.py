"""Each observer's stability effect in the match-to-sample task."""

from ...statistics.cells import Values, compute_difference, stratify
from ..specification import Trials

OTHER_FACTORS = ("sample_stable", "target_side")  # the factors of the design besides `distractor`
DISTRACTORS = ("same", "different")


def compute_stability_effect(trials: Trials, column: str = "ms") -> Values:
    """Return each observer's mean of `column` on same minus different trials, within `OTHER_FACTORS`."""
    return compute_difference(stratify(trials, *OTHER_FACTORS), column, "distractor", DISTRACTORS)


def split_by_stability(trials: Trials) -> dict[str, Trials]:
    """Return the trials with stable and with unstable samples, or nothing if `sample_stable` is not recorded."""
    is_stable = trials["sample_stable"]
    if is_stable.isna().all():
        return {}
    return {"stable": trials[is_stable.fillna(False)], "unstable": trials[~is_stable.fillna(True)]}


def select_effect_trials(trials: Trials) -> Trials:
    """Return `trials`, stratified, with a column `x` that is 1 on same trials and 0 on different trials."""
    is_same = trials["distractor"].map({"same": 1.0, "different": 0.0}).astype(float)
    return stratify(trials, *OTHER_FACTORS).assign(x=is_same)
