import numpy as np
import pandas as pd
import pytest
from scipy.stats import median_abs_deviation

from cubeturn.model.simulation import rotation_rt


def estimate_log_sd(values):
    return median_abs_deviation(np.log(values), scale="normal")


def fit_constants(trials):
    """Estimate the constants of `rotation_rt`. On `same` trials the model rotates by the angle, which is used here."""
    fits = []
    for _, rows in trials[trials["correct"]].groupby("participant"):
        slope, intercept = np.polyfit(rows["angle"], rows["rt"], 1)
        log_residuals = np.log(rows["rt"] / (intercept + slope * rows["angle"]))
        fits.append((intercept, 1 / slope, log_residuals.std()))
    base_rts, speeds, noise_sds = np.transpose(fits)
    return {
        "BASE_RT_SECONDS": np.median(base_rts),
        "DEGREES_PER_SECOND": np.median(speeds),
        "BASE_RT_LOG_SD": estimate_log_sd(base_rts),
        "SPEED_LOG_SD": estimate_log_sd(speeds[speeds > 0]),
        "NOISE_LOG_SD": np.median(noise_sds),
        "LAPSE_RATE": 1 - trials.query("angle == 0")["correct"].mean(),
    }


def test_constants_match_public_data_and_predict_held_out_participants(shared_data):
    source = pd.read_csv(shared_data / "ganis-kievit/MentalRotation.csv").query("Matching == 1")
    trials = pd.DataFrame(
        {
            "participant": source["Subject"],
            "angle": source["Angle"],
            "rt": source["Time"] / 1000,
            "correct": source["Correct"] == 1,
        }
    )
    fitted = fit_constants(trials)
    print(fitted)
    assert {name: getattr(rotation_rt, name) for name in fitted} == pytest.approx(fitted, rel=0.03)

    cells = trials[trials["correct"]].groupby(["participant", "angle"])["rt"].mean().reset_index()
    for fold, rows in cells.groupby(cells["participant"] % 6):
        fit = fit_constants(trials[trials["participant"] % 6 != fold])
        cells.loc[rows.index, "predicted"] = fit["BASE_RT_SECONDS"] + rows["angle"] / fit["DEGREES_PER_SECOND"]
    means = cells.groupby("angle").mean()
    error = np.sqrt(((means["rt"] - means["predicted"]) ** 2).mean())
    print("cross-validated", error)
    assert error < 0.25


def test_constants_are_recovered_from_simulated_observers():
    observer_count = 400
    model_trials = pd.DataFrame({"response": "same", "degrees_turned": np.tile([0.0, 50, 100, 150], 100)})
    row_indices = np.tile(np.arange(len(model_trials)), (observer_count, 1))
    trials = rotation_rt.simulate_trials(model_trials, row_indices, np.random.default_rng(0))
    trials = trials.assign(
        participant=np.arange(observer_count).repeat(len(model_trials)),
        angle=np.tile(model_trials["degrees_turned"], observer_count),
        correct=trials["response"] == "same",
    )
    fitted = fit_constants(trials)
    assert fitted == pytest.approx({name: getattr(rotation_rt, name) for name in fitted}, rel=0.15)
