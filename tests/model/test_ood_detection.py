"""Each bundled network responds to images from its training domain, and declines others."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw, ImageOps
from sklearn.datasets import load_sample_images

import cubeturn
from cubeturn.core.errors import UserError
from cubeturn.model.ood_detection import OodDetector
from cubeturn.model.registry import load_observer
from cubeturn.model.rotation.preprocessing import split_pair
from cubeturn.model.scoring.image_pairs import score_pairs
from cubeturn.model.weights_file import WEIGHTS_DIRECTORY
from cubeturn.stimuli.image_io import load_opaque_image

SEED = 41
TRIAL_COUNT = 64  # The table in docs/modeller.md uses 192.
BANKS = {
    "cubes": ("rotation", {"axes": ["depth", "plane"]}),
    "shaded": ("rotation", {"style": "shaded", "ground": "dark"}),
    "letters": ("rotation", {"family": "letters"}),
    "polygons": ("rotation", {"family": "polygons"}),
    "towers": ("stability", {}),
    "inverted": ("stability", {"orientation": "inverted"}),
}
IN_DOMAIN_BANKS = {"rotation": ["cubes", "shaded"], "towers": ["towers", "inverted"]}


@pytest.fixture(scope="module")
def studies(tmp_path_factory, build_task_study):
    return {
        name: build_task_study(tmp_path_factory.mktemp(name), task, {"pool": TRIAL_COUNT, **bank_settings}, SEED)
        for name, (task, bank_settings) in BANKS.items()
    }


def write_other_images(directory):
    """Write `TRIAL_COUNT` crops of photographs and as many blank images, and return a table of paths for each type."""
    rng = np.random.default_rng(SEED)
    photographs = [*map(Image.fromarray, load_sample_images().images), Image.open(get_sample_data("grace_hopper.jpg"))]
    for index in range(TRIAL_COUNT):
        x, y = rng.integers(150, size=2).tolist()  # Pillow rejects NumPy integers in a box.
        side = int(rng.integers(150, 270))
        photographs[index % 3].crop((x, y, x + side, y + side)).save(directory / f"photographs{index}.jpg")
        Image.new("RGB", (99, 99), tuple(rng.integers(256, size=3).tolist())).save(directory / f"blanks{index}.png")
    return {name: pd.DataFrame({"image": sorted(directory.glob(f"{name}*"))}) for name in ("photographs", "blanks")}


@pytest.fixture(scope="module")
def table_directory(studies, tmp_path_factory):
    """A directory with a table MODEL-TYPE.csv of `TRIAL_COUNT` trials for each model and image type."""
    directory = tmp_path_factory.mktemp("tables")
    path_tables = write_other_images(directory)
    for name, (task, _) in BANKS.items():
        trials = cubeturn.trial_list(studies[name], task).query("not practice").filter(["left", "right", "image"])
        path_tables[name] = trials.map((studies[name] / "banks" / task).joinpath)
    for name, paths in path_tables.items():
        pairs = pd.DataFrame({"left": paths.iloc[:, 0], "right": paths.iloc[:, -1]})
        pairs.to_csv(directory / f"rotation-{name}.csv", index=False)
        pd.DataFrame({"image": paths.iloc[:, 0]}).to_csv(directory / f"towers-{name}.csv", index=False)
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("image_type", [*BANKS, "photographs", "blanks"])
@pytest.mark.parametrize("model", IN_DOMAIN_BANKS)
def test_model_declines_only_out_of_distribution_images(table_directory, model, image_type):
    predictions = cubeturn.predict(model, table_directory / f"{model}-{image_type}.csv")
    is_declined = predictions.reindex(columns=["declined"])["declined"].notna()
    print(f"{model} declines {is_declined.sum()} of {len(predictions)} {image_type}")
    if image_type in IN_DOMAIN_BANKS[model]:
        assert is_declined.mean() < 0.01
    else:
        assert is_declined.mean() >= (0.9 if image_type == "polygons" else 0.95)
    assert predictions.loc[is_declined].filter(["response", "confidence", "p_fall"]).isna().all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize("bank_name", IN_DOMAIN_BANKS["towers"])
def test_tower_model_is_accurate_in_both_orientations(studies, bank_name):
    correct = cubeturn.score(studies[bank_name], "towers").responses["correct"]
    print(f"towers is correct on {correct.sum()} of {len(correct)} {bank_name}")
    assert correct.mean() > 0.95


def test_bundled_detectors_load_without_fitting(monkeypatch, read_files):
    monkeypatch.setattr(OodDetector, "_fit", lambda *_: pytest.fail("A bundled .familiar file is stale."))
    original_files = read_files(WEIGHTS_DIRECTORY)
    for model in IN_DOMAIN_BANKS:
        assert load_observer(model).model.ood_detector
    assert read_files(WEIGHTS_DIRECTORY) == original_files


@pytest.mark.slow
def test_detector_of_other_weights_is_replaced(tmp_path):
    bundled_detector = WEIGHTS_DIRECTORY / "towers.familiar"
    weights = cubeturn.train("towers", tmp_path, examples=20)
    shutil.copy(bundled_detector, tmp_path)
    load_observer(str(weights))
    assert (tmp_path / "towers.familiar").read_bytes() != bundled_detector.read_bytes()


@pytest.mark.slow
def test_declined_trials_are_reported_and_not_counted_as_errors(tmp_path, build_task_study, write_model):
    study = build_task_study(tmp_path / "study", "stability", {"pool": 48}, SEED)
    model = write_model("""
from cubeturn.model.registry import load_observer
classifier = load_observer("towers").model

def p_fall(self, images):
    return self.classifier.p_fall(images).assign(declined=["first in batch", *[None] * (len(images) - 1)])
""")
    result = cubeturn.score(study, model, simulate=4)
    model_trials = result.responses.query("observer == 'model'")
    assert model_trials["declined"].count() == 6
    assert "declined 6 of the 48" in result.notes[0]
    simulated_trials = result.responses.query("observer == 'simulated'")
    assert simulated_trials["response"].notna().all()
    assert simulated_trials["declined"].isna().all()
    report = cubeturn.report(study)
    [accuracy] = report.results.query("observer == 'model' and measure == 'accuracy'").to_dict("records")
    assert accuracy["estimate"] == model_trials["correct"].sum() / 42
    assert accuracy["n"] == 42
    assert "It declined 6 of 48 trials (6: first in batch)" in report.path.read_text("utf-8")
    assert (report.trials["excluded"] == "declined").sum() == 6


def test_fully_declined_bank_stores_nothing(tmp_path, build_task_study):
    study = build_task_study(tmp_path, "stability", {"pool": 16, "change": "scramble"}, SEED)
    with pytest.raises(UserError, match="declined all trials of the stability bank: not a tower"):
        cubeturn.score(study, "towers")
    assert not (study / "models").exists()


def add_circle(image, background=255):
    canvas = Image.new("L", (400, 400), background)
    ImageDraw.Draw(canvas).ellipse((20, 20, 380, 380), 255, 0, 2)
    canvas.paste(image, (88, 88))
    return canvas


def split_overlapping_pair(left, right):
    """Paste `left` and `right` with overlapping columns and a fixation dot, and split the result."""
    canvas = Image.new("L", (330, 430), 255)
    canvas.paste(left, (20, 0))
    canvas.paste(right, (90, 206), right.point(lambda level: 255 if level < 255 else 0))
    ImageDraw.Draw(canvas).ellipse((160, 212, 165, 217), 0)
    return split_pair(canvas)


PAIR_TRANSFORMS = {
    "frame": lambda *pair: [ImageOps.expand(image, 2, 0) for image in pair],
    "inner frame": lambda *pair: [ImageOps.expand(ImageOps.expand(image, 3, 0), 30, 255) for image in pair],
    "circle": lambda *pair: [add_circle(image) for image in pair],
    "disc": lambda *pair: [add_circle(image, background=0) for image in pair],
    "overlap": split_overlapping_pair,
}


@pytest.fixture(scope="module")
def cube_pairs(table_directory):
    rows = pd.read_csv(table_directory / "rotation-cubes.csv")[:: TRIAL_COUNT // 32].to_numpy()
    return [[load_opaque_image(Path(path)).convert("L") for path in row] for row in rows]


@pytest.fixture(scope="module")
def cube_responses(rotation_observer, cube_pairs):
    return score_pairs(rotation_observer, cube_pairs)["response"]


@pytest.mark.slow
@pytest.mark.parametrize("transform_name", PAIR_TRANSFORMS)
def test_frames_and_overlap_do_not_change_responses(rotation_observer, cube_pairs, cube_responses, transform_name):
    transformed = [PAIR_TRANSFORMS[transform_name](*pair) for pair in cube_pairs]
    assert (score_pairs(rotation_observer, transformed)["response"] == cube_responses).mean() > 0.95
