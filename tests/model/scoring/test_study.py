import json
import re
import threading

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cubeturn
from cubeturn.core.errors import UserError
from cubeturn.model.protocol import Observer
from cubeturn.model.registry import load_observer
from cubeturn.model.reproduction.protocol_trials import generate_protocol_trials, score_protocol_trials
from cubeturn.model.scoring.bank_scoring import score_bank, simulate_observers
from cubeturn.model.scoring.scorer import get_scorer
from cubeturn.stimuli.banks.bank import Bank
from cubeturn.stimuli.cubes.shapes import TEST_PAIRS
from cubeturn.tasks.registry import BUNDLED_TASKS

THUMBNAIL_MODEL = "def embed(self, images):\n    return [np.asarray(p.resize(({0}, {0}))) for p in images]"
EXTRA_COLUMN_MODEL = (
    "def compare(self, a, b): return __import__('pandas').DataFrame({{'response': 'same', '{}': [{}] * len(a)}})"
)
ALTERNATING_MODEL = """
trial_count = 0
def compare(self, left, right):
    self.trial_count += len(left)
    return [("same", "mirror")[number // {} % 2] for number in range(self.trial_count - len(left), self.trial_count)]
"""


@pytest.mark.slow
@pytest.mark.parametrize("model", ["rotation", "towers"])
def test_bundled_model_responds_to_the_test_trials_of_the_bank(study, model, read_rows):
    cubeturn.score(study, model, simulate=3)
    rows = read_rows(study)
    bank = Bank.open(study, BUNDLED_TASKS[model])
    model_trials = rows[rows["observer"] == "model"]
    simulated = rows[rows["observer"] == "simulated"]
    assert model_trials["trial_id"].tolist() == bank.trials.loc[~bank.trials["practice"], "trial_id"].tolist()
    assert model_trials["correct"].mean() >= 0.95
    assert model_trials["rt"].isna().all()
    assert simulated.groupby("participant").size().tolist() == [32] * 3
    assert (simulated["rt"] > 0).all()
    assert (rows["correct"] == (rows["response"] == rows["answer"])).all()
    assert set(rows["source"]) == {model}
    assert set(rows["bank"]) == {bank.hash[:12]}
    assert len(model_trials) + len(simulated) == len(rows)


@pytest.mark.parametrize("task", ["rotation", "towers"])
def test_model_receives_pixels_without_file_names(built_study, task):
    received = []

    class Spy:
        def embed(self, images):
            received.extend(images)
            return [[0.0]] * len(images)

        def compare(self, left, right):
            received.extend([*left, *right])
            return [None] * len(left)

    model_trials = score_bank(Observer("spy", Spy(), ""), Bank.open(built_study, BUNDLED_TASKS[task]), None)
    assert len(received) >= 128
    assert all(type(image) is Image.Image and not image.info for image in received)
    assert set(model_trials["outcome"]) == {"undecided"}
    assert not model_trials["correct"].any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "labels"), [("towers", ["distractor", "sample_stable", "target_side"]), ("rotation", ["angle", "pair"])]
)
def test_simulation_does_not_depend_on_condition_labels(built_study, monkeypatch, task, labels):
    model_trials = score_bank(load_observer(task), Bank.open(built_study, BUNDLED_TASKS[task]), None)
    # `draw_trials` balances by label.
    monkeypatch.setattr("cubeturn.model.scoring.bank_scoring.draw_trials", lambda pool, *_: pool)
    relabelled = model_trials.assign(**model_trials[labels].sample(frac=1, random_state=0).reset_index(drop=True))
    first, second = (
        simulate_observers(
            table, BUNDLED_TASKS[task], get_scorer(BUNDLED_TASKS[task]).simulation, 4, len(model_trials), 1
        )
        for table in (model_trials, relabelled)
    )
    assert not first[labels].equals(second[labels])
    pd.testing.assert_frame_equal(first[["response", "rt"]], second[["response", "rt"]])


def test_repeated_scoring_writes_identical_files(study):
    cubeturn.score(study, "pixels", simulate=2)
    before = {path: path.read_bytes() for path in study.glob("models/*/*")}
    notes = cubeturn.score(study, "pixels", simulate=2).notes
    assert {path: path.read_bytes() for path in study.glob("models/*/*")} == before
    assert notes == ["No rotation observers were simulated: their RT needs the model's degrees_turned."]


def test_changed_model_recomputes_features_and_removes_simulated_observers(study, write_model):
    coarse = cubeturn.score(study, write_model(THUMBNAIL_MODEL.format(8)), simulate=2, task="towers").responses
    fine = cubeturn.score(study, write_model(THUMBNAIL_MODEL.format(16)), task="towers")
    assert (fine.responses["feature_distance"] > coarse["feature_distance"][:64]).all()
    assert "replaced" in fine.notes[0]
    [sidecar] = study.glob("models/*/*.json")
    assert json.loads(sidecar.read_text())["observer"] == "model"
    assert study.parent.name not in sidecar.read_text()


def test_feature_cache_embeds_each_image_once_until_the_weights_change(study):
    class CountingModel:
        weight = 1.0
        image_count = 0
        lock = threading.Lock()

        def embed(self, images):
            with self.lock:
                self.image_count += len(images)
            return [[self.weight * sum(image.resize((4, 4)).tobytes())] for image in images]

    model = CountingModel()
    bank = Bank.open(study, BUNDLED_TASKS["towers"])
    counts = []
    distances = []
    observer = Observer("counting", model, "", "same source")
    for weight in (1.0, 1.0, 2.0):
        model.weight = weight
        model.image_count = 0
        model_trials = score_bank(observer, bank, study / "cache.sqlite")
        counts.append(model.image_count - 1)  # The fingerprint embeds one image.
        distances.append(model_trials["feature_distance"].sum())
    assert counts == [128, 0, 128]
    assert distances[0] == distances[1] == distances[2] / 2


def test_spot_check_invalidates_a_stale_cache(study, write_model, monkeypatch):
    """The model's code and its features for the fingerprint image are unchanged, so only the spot check detects it."""
    model = write_model("""
def embed(self, images):
    gain = int(__import__("os").environ["MODEL_GAIN"])
    return [[0] if image.width < 100 else [gain * sum(image.resize((4, 4)).tobytes())] for image in images]
""")
    distances = []
    for gain in ("1", "3"):
        monkeypatch.setenv("MODEL_GAIN", gain)
        distances.append(cubeturn.score(study, model, task="towers").responses["feature_distance"].sum())
    assert distances[1] == 3 * distances[0] > 0


def test_model_loads_from_a_module_and_factory(study, write_model, tmp_path, monkeypatch):
    write_model(THUMBNAIL_MODEL.format(8), "lab_model.py")
    monkeypatch.chdir(tmp_path)
    summary = cubeturn.score(study, "lab_model:make_model").summary().set_index("task")
    assert summary.loc["towers", "accuracy"] == 1
    assert summary.loc["rotation", "trials"] == 64


@pytest.mark.slow
def test_timm_network_matches_towers(study):
    model_trials = cubeturn.score(study, "timm/resnet18.tv_in1k@64", task="towers").responses
    assert model_trials["correct"].all()
    assert (model_trials["feature_distance"] > 0).all()


@pytest.mark.slow
def test_physics_is_labelled_as_reading_geometry(study):
    model_trials = cubeturn.score(study, "physics").responses
    assert set(model_trials["source"]) == {"physics (reads geometry)"}
    distances = model_trials.groupby("distractor")["feature_distance"].mean()
    assert distances["different"] > distances["same"]


@pytest.mark.slow
def test_imported_trials_are_replayed(shared_data, tmp_path, read_rows):
    lines = (shared_data / "khazoum2025" / "mr_vr_no_action.csv").read_text().splitlines()
    (tmp_path / "subset.csv").write_text("\n".join(lines[:51]))
    cubeturn.import_data(tmp_path / "study", [tmp_path / "subset.csv"])
    cubeturn.score(tmp_path / "study", "rotation")
    rows = read_rows(tmp_path / "study")
    humans = rows[rows["observer"] == "human"]
    model = rows[rows["source"] == "rotation (replay)"]
    assert set(model["trial_id"]) == set(humans["trial_id"])
    assert model["correct"].mean() > 0.9


def test_score_rejects_a_modified_image(study):
    bank = Bank.open(study, BUNDLED_TASKS["towers"])
    Image.new("RGB", (8, 8)).save(bank.get_image_path(bank.trials["sample"][0]))
    with pytest.raises(UserError, match="missing or altered"):
        cubeturn.score(study, "pixels", task="towers")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("rotaton", "Choose from: rotation"),
        ("timm/resnett", "timm has no network"),
        ("nowhere.py", "There is no file"),
        ("nowhere.safetensors", "There is no file"),
        ("no_such_package:make", "cannot be imported"),
        ("json:make", "has no function make"),
        ("builtins:dict", "no method embed"),
    ],
)
def test_score_rejects_an_invalid_model_name(built_study, model, message):
    with pytest.raises(UserError, match=message):
        cubeturn.score(built_study, model)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("def embed(self, images): return [[np.nan]] * len(images)", "not finite"),
        ("def embed(self, images): return [[1.0]] * 3", "one row"),
        ("def compare(self, left, right): return ['yes'] * len(left)", "'same', 'mirror' or None"),
        ("def compare(self, left, right): return ['same']", "for each pair"),
        (
            "def compare(self, a, b): return __import__('pandas').DataFrame({'response': None, 'rt': [1] * len(a)})",
            "column named rt",
        ),
        (EXTRA_COLUMN_MODEL.format("actions", 1.5), "1.5 as actions, which must be a non-negative integer"),
        (EXTRA_COLUMN_MODEL.format("confidence", "'high'"), "'high' as confidence, which must be a probability"),
        (EXTRA_COLUMN_MODEL.format("degrees_turned", "np.inf"), "inf as degrees_turned"),
        (EXTRA_COLUMN_MODEL.format("steps", "(1, 2)"), "(1, 2) as steps"),
        (EXTRA_COLUMN_MODEL.format("participant", "'x'"), "column named participant"),
        ("def compare(self, a, b): return ['same'] * len(a), [0.9] * len(a)", "for each pair"),
        ("def compare(self, a, b): return [('same', 0.9)] * len(a)", "for each pair"),
        ("def embed(self, p): return np.ones((len(p), 3)), np.ones((len(p), 5))", "returned a tuple"),
        ("def embed(self, p): return np.full((len(p), 3), 1e25)", "as large as 1e+25"),
    ],
)
def test_invalid_model_output_stores_nothing(study, write_model, methods, message):
    with pytest.raises(UserError, match=re.escape(message)):
        cubeturn.score(study, write_model(methods))
    assert not list(study.glob("models/*/*"))


@pytest.mark.slow
def test_model_that_only_counts_trials_is_at_chance(study, write_model, tmp_path):
    """The pool has four same trials, then four mirror trials, and so on."""
    assert cubeturn.trial_list(study, "rotation")["answer"][:16].tolist() == (["same"] * 4 + ["mirror"] * 4) * 2
    assert 0.3 < cubeturn.score(study, write_model(ALTERNATING_MODEL.format(4))).responses["correct"].mean() < 0.7
    # These trials alternate between same and mirror.
    trials = generate_protocol_trials(TEST_PAIRS[:2], "depth", np.random.default_rng(0), 1)
    responses = score_protocol_trials(load_observer(write_model(ALTERNATING_MODEL.format(1))), trials)
    assert 0.35 < (responses["response"] == trials["pair"]).mean() < 0.65


@pytest.mark.slow
def test_tied_trials_are_reported_as_undecided(study, write_model):
    result = cubeturn.score(study, write_model("def embed(self, images): return [[1.0]] * len(images)"))
    assert result.summary()["undecided"].tolist() == [64, 64]
    findings = " ".join(cubeturn.report(study).findings)
    assert findings.count("All 64 trials were undecided") == 2
    assert "0.00%" not in findings


@pytest.mark.parametrize("signature", ["import helper\ndef embed(self, p):", "def embed(self, p):\n    import helper"])
def test_edit_to_an_imported_module_recomputes_features(study, write_model, tmp_path, signature):
    """The edit changes neither the model's source file, nor its features for noise."""
    model = write_model(f"{signature}\n    return [__import__('helper').extract(image) for image in p]")
    distances = []
    for gain in (1, 3):
        source = f"extract = lambda p: [0] if p.width < 100 else [{gain} * sum(p.resize((4, 4)).tobytes())]"
        (tmp_path / "helper.py").write_text(source)
        distances.append(cubeturn.score(study, model, task="towers").responses["feature_distance"].sum())
    assert distances[1] == 3 * distances[0] > 0


def test_models_with_the_same_file_name_are_stored_separately(study, write_model, tmp_path, read_rows):
    for directory, size in [("a", 4), ("b", 8), ("a", 6)]:
        (tmp_path / directory).mkdir(exist_ok=True)
        cubeturn.score(study, write_model(THUMBNAIL_MODEL.format(size), f"{directory}/net.py"), task="towers")
    assert read_rows(study)["source"].value_counts().to_dict() == {"net.py": 64, "b/net.py": 64}


def test_score_rejects_a_bank_that_differs_from_the_settings(study, tmp_path):
    file = study / "study.toml"
    file.write_text(file.read_text("utf-8").replace('"inverted"\n', '"upright"\n'), "utf-8")
    for operation in (lambda: cubeturn.score(study, "pixels"), lambda: cubeturn.export_bank(study, tmp_path / "out")):
        with pytest.raises(UserError, match="orientation from inverted to upright"):
            operation()
    assert not (study / "models").exists()
    assert not (tmp_path / "out").exists()
