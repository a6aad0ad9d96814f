import itertools

import numpy as np
import pytest
import torch
from PIL import Image

import cubeturn
from cubeturn.model.reproduction.benchmark import render_outline
from cubeturn.model.rotation import alignment
from cubeturn.participants.public_datasets.readers import read_datasets

SEED = 42


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "bank_settings", "check_report"),
    [
        ("rotation", {"family": "letters"}, True),
        ("rotation", {"family": "polygons", "ground": "dark"}, False),
        ("rotation", {"axes": ["plane"]}, False),
        ("parity", {}, True),
    ],
)
def test_align_is_accurate_and_rotates_by_the_angle(tmp_path, build_task_study, task, bank_settings, check_report):
    study = build_task_study(tmp_path, task, bank_settings, SEED)
    trials = cubeturn.score(study, "align", simulate=6).responses.query("observer == 'model'")
    unmirrored = trials[trials["answer"].isin(["same", "normal"])]
    assert trials["correct"].mean() >= 0.97
    assert (unmirrored["degrees_turned"] - unmirrored["angle"]).abs().max() <= 2
    if check_report:  # Once for each task, as the report does not depend on the stimulus family.
        assert "The model &#39;align&#39; rotated" in cubeturn.report(study).path.read_text("utf-8")


@pytest.mark.slow
def test_align_declines_rotations_in_depth(tmp_path, build_task_study):
    study = build_task_study(tmp_path, "rotation", {"axes": ["depth"]}, SEED)
    trials = cubeturn.score(study, "align").responses
    assert (trials.query("angle > 0")["declined"] == alignment.NO_MATCH_REASON).mean() >= 0.95
    assert trials.dropna(subset="response")["correct"].all()
    assert "It declined" in cubeturn.report(study).path.read_text("utf-8")


def test_align_declines_symmetric_objects():
    arrow = render_outline([(0, 0.8), (0.5, -0.5), (0, -0.2), (-0.5, -0.5)])
    rotated = arrow.rotate(40, Image.Resampling.BICUBIC, fillcolor=255)
    assert list(alignment.Align().compare([arrow], [rotated])["declined"]) == [alignment.SYMMETRY_REASON]


@pytest.mark.slow
def test_effort_predicts_human_rts_on_held_out_polygons(shared_data):
    [dataset] = read_datasets(shared_data / "hamrick2014", {})
    items = dataset.items
    rt = items["people"].to_numpy()
    left, right = ([render_outline(pair[side]) for pair in items["corners"]] for side in (0, 1))
    responses = alignment.Align().compare(left, right)
    assert list(responses["response"]) == list(items["answer"])

    degrees = torch.tensor(responses["degrees_turned"])
    is_mirror = torch.tensor(responses["response"].eq("mirror").tolist())
    grid = list(itertools.product([5, 10, 15, 20, 30, 45, 60, 90], np.arange(40) / 20))
    efforts = {constants: alignment.compute_effort(degrees, is_mirror, *constants).numpy() for constants in grid}

    def fit_constants(rows):
        return max(grid, key=lambda constants: np.corrcoef(efforts[constants][rows], rt[rows])[0, 1])

    predicted = np.empty(len(rt))
    for polygon in set(items["object"]):
        is_training = (items["object"] != polygon).to_numpy()
        effort = efforts[fit_constants(is_training)]
        coefficients = np.polyfit(effort[is_training], rt[is_training], 1)
        predicted[~is_training] = np.polyval(coefficients, effort[~is_training])
    cross_validated_r = np.corrcoef(predicted, rt)[0, 1]
    print("cross-validated", cross_validated_r, "fitted", np.corrcoef(responses["effort"], rt)[0, 1])
    assert cross_validated_r >= 0.78
    assert fit_constants(slice(None)) == (alignment.FIRST_STEP_DEGREES, alignment.FLIP_COST)
