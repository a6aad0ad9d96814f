"""The RT model of the rotation task: RT is linear in the degrees that the model rotated."""

import numpy as np
import pandas as pd

from .observers import RowIndices, Simulation

# Fitted to the `same` trials of 54 participants in Ganis and Kievit's task.
BASE_RT_SECONDS = 1.58
DEGREES_PER_SECOND = 90.0
BASE_RT_LOG_SD = 0.23  # Between observers.
SPEED_LOG_SD = 0.49  # Between observers.
NOISE_LOG_SD = 0.34  # Between trials.
LAPSE_RATE = 0.016  # Their error rate at 0°.
METHOD = (
    f"Each simulated observer made the model's response, except for {LAPSE_RATE:.1%} lapses. RT was {BASE_RT_SECONDS} "
    f"s plus the degrees that the model rotated at {DEGREES_PER_SECOND:.0f}° a second, times log-normal noise; base "
    "and speed varied between observers. These constants were fitted to public data of 54 participants. The trial's "
    "angle was not used. The slope's size follows from that speed; only its shape comes from the model."
)


def simulate_trials(model_trials: pd.DataFrame, row_indices: RowIndices, rng: np.random.Generator) -> pd.DataFrame:
    """Return a `response` and an `rt` for each of `row_indices` into `model_trials`."""
    degrees = model_trials["degrees_turned"].to_numpy(np.float64)[row_indices]
    per_observer = (len(row_indices), 1)
    base_rt = BASE_RT_SECONDS * rng.lognormal(0, BASE_RT_LOG_SD, per_observer)
    speed = DEGREES_PER_SECOND * rng.lognormal(0, SPEED_LOG_SD, per_observer)
    noise = rng.lognormal(-(NOISE_LOG_SD**2) / 2, NOISE_LOG_SD, row_indices.shape)  # Its mean is 1.
    rt = (base_rt + degrees / speed) * noise
    model_response = model_trials["response"].take(row_indices.ravel()).reset_index(drop=True)
    is_lapse = rng.random(row_indices.size) < LAPSE_RATE
    response = model_response.mask(is_lapse, model_response.map({"same": "mirror", "mirror": "same"}))
    return pd.DataFrame({"response": response, "rt": rt.ravel().round(4)})


SIMULATION = Simulation(simulate_trials, ["response", "degrees_turned"], METHOD)
