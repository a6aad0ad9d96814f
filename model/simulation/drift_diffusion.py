"""The RT model of the tower tasks: a drift-diffusion process whose drift is proportional to the model's evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, logit

from ...core.errors import UserError
from .observers import RowIndices, RtStatistics, Simulation

BOUND = 0.9  # In units in which the noise has an SD of 1.
NON_DECISION_SECONDS = 0.35
TIME_STEP_SECONDS = 0.001
P_FALL_DECIMALS = 4  # The precision at which `p_fall` is stored.

type Floats = NDArray[np.float64]


@dataclass(frozen=True)
class DiffusionModel:
    """The parameters of the process that differ between tasks."""

    input_column: str
    compute_evidence: Callable[[pd.Series], pd.Series]  # Maps `input_column` to a non-negative strength.
    evidence_description: str
    default_agreement: float  # The rate at which the response is the model's, if the study has no participants.
    agreement_source: str  # The published accuracy that `default_agreement` is, for the Methods.

    def make_simulation(self, responses: Sequence[str], statistics: RtStatistics | None = None) -> Simulation:
        """Return the simulation for a task with two `responses`, fitted to `statistics` if they are passed."""
        return Simulation(
            simulate=partial(self._simulate_trials, responses, statistics),
            input_columns=["response", self.input_column],
            method=self._describe_method(statistics),
            fit=partial(self.make_simulation, responses),
        )

    def _describe_method(self, statistics: RtStatistics | None) -> str:
        if statistics:
            constants = (
                f"Its size, the bound and the non-decision time were fitted to the accuracy ({statistics.accuracy:.2f})"
                f" and the median and interquartile range of RT of the study's {statistics.participant_count} "
                "participants, over all conditions."
            )
        else:
            constants = (
                f"The response was the model's as often as {self.agreement_source} ({self.default_agreement:.0%}). "
                f"RT was the time to an assumed bound plus about {NON_DECISION_SECONDS:.2f} s."
            )
        return (
            "Each simulated observer accumulated noisy evidence to a bound (a diffusion process). The drift was "
            f"proportional to {self.evidence_description}. {constants} No stability label was used."
        )

    def _simulate_trials(
        self,
        responses: Sequence[str],
        statistics: RtStatistics | None,
        model_trials: pd.DataFrame,
        row_indices: RowIndices,
        rng: np.random.Generator,
    ) -> pd.DataFrame:
        def sample_observer_factors(log_sd: float) -> Floats:
            factors = rng.lognormal(0, log_sd, len(row_indices))
            return factors.repeat(row_indices.shape[1])

        indices = row_indices.ravel()
        evidence = self.compute_evidence(model_trials[self.input_column]).to_numpy(np.float64)
        gain = _fit_drift_gain(evidence, statistics.accuracy if statistics else self.default_agreement)
        drift = gain * evidence[indices] * sample_observer_factors(0.1)
        bound = BOUND * sample_observer_factors(0.1)
        non_decision_factor = sample_observer_factors(0.15)
        is_model_response, decision_time = _run_diffusion(drift, bound, rng)
        time_scale = 1.0
        non_decision_time = NON_DECISION_SECONDS
        if statistics:
            correct_times = np.where(is_model_response, decision_time, np.nan).reshape(row_indices.shape)
            time_scale, non_decision_time = _fit_times(correct_times, statistics)
        rt = non_decision_time * non_decision_factor + time_scale * decision_time
        is_first = model_trials["response"].eq(responses[0]).to_numpy(bool)[indices]
        return pd.DataFrame({"response": np.where(is_first == is_model_response, *responses), "rt": rt.round(4)})


def _fit_drift_gain(evidence: Floats, agreement: float) -> float:
    """Return the drift per unit of `evidence` at which the mean P(upper bound), expit(2 v a), equals `agreement`."""
    if (evidence == 0).mean() >= 2 * (1 - agreement):
        raise UserError(
            f"The model has no evidence for either response on {(evidence == 0).mean():.0%} of the trials, "
            "so observers cannot be simulated from it."
        )
    max_gain = 50 / evidence[evidence > 0].min()
    return float(brentq(lambda gain: expit(2 * gain * evidence * BOUND).mean() - agreement, 0, max_gain))


def _run_diffusion(drift: Floats, bound: Floats, rng: np.random.Generator) -> tuple[NDArray[np.bool_], Floats]:
    """Simulate a process for each `drift` and `bound`. Return whether it reaches the upper bound, and its duration."""
    is_upper = np.empty(len(drift), bool)
    decision_time = np.empty(len(drift))
    active_indices = np.arange(len(drift))
    position = np.zeros(len(drift))
    step_count = 0
    while len(active_indices):
        step_count += 1
        position += drift * TIME_STEP_SECONDS + rng.normal(0, TIME_STEP_SECONDS**0.5, len(active_indices))
        is_finished = np.abs(position) >= bound
        if is_finished.any():
            is_upper[active_indices[is_finished]] = position[is_finished] > 0
            decision_time[active_indices[is_finished]] = step_count * TIME_STEP_SECONDS
            is_active = ~is_finished
            active_indices = active_indices[is_active]
            position = position[is_active]
            drift = drift[is_active]
            bound = bound[is_active]
    return is_upper, decision_time


def _fit_times(decision_times: Floats, statistics: RtStatistics) -> tuple[float, float]:
    """Return the scale of `decision_times`, (observers, trials), and the non-decision time that match `statistics`.

    At a fixed accuracy, scaling the time is equivalent to scaling the squared bound.
    """
    first_quartiles, medians, third_quartiles = np.nanquantile(decision_times, (0.25, 0.5, 0.75), axis=1)
    median_time = np.median(medians)
    max_scale = 0.9 * statistics.median_rt / median_time  # Leaves 10% of the median RT as non-decision time.
    scale = min(statistics.interquartile_range / np.median(third_quartiles - first_quartiles), max_scale)
    return scale, statistics.median_rt - scale * median_time


def _compute_absolute_log_odds(p_fall: pd.Series) -> pd.Series:
    return logit(p_fall.clip(10**-P_FALL_DECIMALS, 1 - 10**-P_FALL_DECIMALS)).abs()


MATCHING_DIFFUSION = DiffusionModel(
    input_column="feature_distance",
    compute_evidence=lambda distances: distances,
    evidence_description="the model's distance between the two choices",
    default_agreement=0.93,
    agreement_source="the participants of Aulet, Konuk and Cantlon were correct",
)
STABILITY_DIFFUSION = DiffusionModel(
    input_column="p_fall",
    compute_evidence=_compute_absolute_log_odds,
    evidence_description="the model's log odds of a fall",
    default_agreement=0.66,  # 107 participants, 100 photographs.
    agreement_source="the participants of Schulze Buschoff et al. were correct on photographs",
)
