import numpy as np
import pandas as pd
import pytest
import timm
from PIL import Image
from safetensors.torch import load_file

import cubeturn
from cubeturn.core.errors import UserError
from cubeturn.model.pretrained import Pretrained
from cubeturn.model.reproduction import network_study
from cubeturn.model.reproduction.network_study import Job, run_sweep

RESNET = "resnet18.tv_in1k"


@pytest.mark.slow
def test_bundled_model_outperforms_the_width_baseline_on_new_towers(tmp_path, monkeypatch):
    monkeypatch.setattr(network_study, "TEST_CHANGES", ("none",))
    table, _ = run_sweep([Job(method, method, 5, 200, 100) for method in ("bundled", "baseline")], tmp_path)
    accuracy = table.set_index("how")["estimate"]
    assert accuracy["bundled"] >= 0.95 > accuracy["baseline"] > 0.75


def test_no_test_tower_is_a_training_tower(monkeypatch):
    def get_widths(towers):
        return np.array([tower.width for tower in towers])

    monkeypatch.setattr(network_study, "CHUNK_SIZE", 10)  # So that each set has two chunks.
    job = Job("", "baseline", seed=0, train_count=20, test_count=20)
    widths, _ = job.training_set.extract_values(get_widths)
    [unchanged_set] = [towers for towers in job.test_sets if towers.change == "none"]
    test_widths, falls = unchanged_set.extract_values(get_widths)
    assert len({*widths, *test_widths}) == 40
    assert falls.mean() == 0.5
    assert len({towers.seed for towers in [job.training_set, *job.test_sets]}) == 7


@pytest.mark.slow
def test_sweep_reports_an_unavailable_network_and_resumes(tmp_path, monkeypatch):
    create_model = timm.create_model

    def create_only_resnet(name, **options):
        if name != RESNET:
            raise OSError("403 Forbidden")
        return create_model(name, **options)

    monkeypatch.setattr(timm, "create_model", create_only_resnet)
    first = cubeturn.reproduce_towers(tmp_path, ["vgg19.tv_in1k", RESNET], train=12, test=2)
    table = first.tables["networks-probe"]
    assert "timm/vgg19.tv_in1k cannot be downloaded" in first.notes[0]
    assert table.groupby("how").size().to_dict() == {"baseline": 6, "bundled": 6, "probe": 6}
    assert Image.open(tmp_path / "networks-probe.png").width > 1000

    next(tmp_path.glob("finished/timm*")).unlink()  # Simulates an interruption after feature extraction.
    monkeypatch.setattr(Pretrained, "embed", lambda *_: pytest.fail("The features were computed twice."))
    second = cubeturn.reproduce_towers(tmp_path, [RESNET], train=12, test=2)
    pd.testing.assert_frame_equal(second.tables["networks-probe"], table)


@pytest.mark.slow
def test_fine_tuning_updates_the_first_layer(tmp_path):
    table, _ = run_sweep([Job(f"timm/{RESNET}@64", "fine-tune", 0, 12, 2)], tmp_path)
    tuned_weights = load_file(next(tmp_path.glob("checkpoints/*")))["network/0.network.conv1.weight"]
    assert len(table) == 6
    assert 0 < (tuned_weights - Pretrained(RESNET).network.conv1.weight.cpu()).abs().max() < 0.01


@pytest.mark.slow
def test_sweep_on_a_cluster_matches_the_local_results(tmp_path, cluster_address):
    jobs = [Job("tower width", "baseline", seed, 20, 10) for seed in (0, 1)] + [Job("timm/none", "probe", 0, 20, 10)]
    remote_table, errors = run_sweep(jobs, tmp_path / "remote", cluster_address)
    local_table, _ = run_sweep(jobs, tmp_path / "local")
    pd.testing.assert_frame_equal(remote_table, local_table)
    assert "timm has no network 'none'" in errors[0]


@pytest.mark.slow
def test_matching_table_has_every_cell(tmp_path):
    table = cubeturn.reproduce_matching(tmp_path, ["physics"], seeds=2, pool=16).tables["effects"]
    effects_by_seed = pd.read_csv(tmp_path / "effects-by-seed.csv")
    assert len(table) == 2 * 2 * 3
    assert table["effect_ms"].mean() == pytest.approx(effects_by_seed["effect_ms"].mean())
    assert table["effect_ms"].between(table["ci_low"], table["ci_high"]).all()
    standard_errors = effects_by_seed.groupby(["matching", "orientation", "sample"])["effect_ms"].sem()
    t_critical = 12.7062  # qt(0.975, 1) in R
    assert (table["ci_high"] - table["effect_ms"]).mean() == pytest.approx(
        t_critical * standard_errors.mean(), rel=1e-4
    )


@pytest.mark.parametrize(
    ("function_name", "parameter", "value", "minimum"),
    [
        ("reproduce_rotation", "repeats", 0, 1),
        ("reproduce_towers", "train", 4, 12),
        ("reproduce_towers", "test", 1, 2),
        ("reproduce_towers", "seed", -1, 0),
        ("reproduce_matching", "seeds", 1, 2),
        ("reproduce_matching", "pool", 8, 16),
    ],
)
def test_error_names_the_parameter_that_is_too_small(tmp_path, function_name, parameter, value, minimum):
    with pytest.raises(UserError, match=f"{parameter} must be at least {minimum}, got {value}"):
        getattr(cubeturn, function_name)(tmp_path, **{parameter: value})
