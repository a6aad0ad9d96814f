import pandas as pd
import pytest

import cubeturn
from cubeturn.model.reproduction import rotation_tables
from cubeturn.stimuli.cubes.shapes import TEST_PAIRS

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def use_one_mirror_pair(monkeypatch):
    monkeypatch.setattr(rotation_tables, "TEST_PAIRS", TEST_PAIRS[-5:-4])


def test_reproduction_tabulates_the_protocol_and_the_human_comparison(shared_data, tmp_path):
    lines = (shared_data / "khazoum2025" / "mr_vr_action.csv").read_text().splitlines()
    subset_path = tmp_path / "subset.csv"
    subset_path.write_text("\n".join(lines[:101]))
    image_directory = shared_data / "ganis-kievit" / "images"
    result = cubeturn.reproduce_rotation(tmp_path / "out", pictures=image_directory, people=[subset_path], repeats=1)
    results = pd.read_csv(tmp_path / "out" / "results.csv")
    assert results["n"].tolist() == [96, 48, 96, 48, 16]
    assert (results["estimate"] > 0.8).all()
    assert results["estimate"].between(results["ci_low"], results["ci_high"]).all()
    same_means = result.tables["people-by-condition"].query("pair == 'same'").set_index("angle")
    assert same_means.loc[180, "model_degrees_turned"] > 150
    assert same_means.loc[0, "model_degrees_turned"] < 10
    correlations = result.tables["people-by-item"].query("model == people == 'degrees_turned'").set_index("angle")
    assert correlations.loc["included", "r"] > correlations.loc["partialled out", "r"]
    assert result.tables["ablations-recorded"]["model"].tolist() == list(rotation_tables.ABLATIONS)


def test_every_ablation_trains_on_the_same_number_of_examples(tmp_path, monkeypatch, shorten_training):
    generate = rotation_tables.generate_protocol_trials
    monkeypatch.setattr(rotation_tables, "generate_protocol_trials", lambda *arguments: generate(*arguments)[:4])
    table = rotation_tables.measure_ablations(tmp_path, repeat_count=1, example_count=20).set_index("model")
    assert len(list(tmp_path.glob("*.safetensors"))) == 5
    assert set(table["trained_on"]) == {20}
    assert table["exact_codes"].isna().tolist() == [False, False, True, False, True, True, False]
