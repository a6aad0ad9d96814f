import csv
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import cubeturn
from cubeturn import UserError
from cubeturn.analysis.benchmark import tabulate_benchmark
from cubeturn.cli.main import app
from cubeturn.model.towers import probe
from cubeturn.participants.public_datasets import download
from cubeturn.participants.public_datasets.dataset import PublicDataset
from cubeturn.participants.public_datasets.readers import read_datasets
from cubeturn.tasks.registry import BUNDLED_TASKS


def index_estimates(table):
    return table.set_index(["data", "observer", "measure"])["estimate"].sort_index()


@pytest.mark.slow
def test_benchmark_command_reproduces_published_values(shared_data, tmp_path):
    arguments = ["benchmark", "--model", "align", "--model", "towers"]
    arguments += ["--data", str(shared_data), "--out", str(tmp_path)]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    for line in ("hamrick: found 360 of its 720", "lerer: found 20 of its 100", "khazoum-action, align: It declined"):
        assert line in output
    table = index_estimates(pd.read_csv(tmp_path / "benchmark.csv"))
    hamrick = table["hamrick"]
    labels = pd.read_csv(shared_data / "lerer-photos/labels.csv")
    assert hamrick["angle", "item_r"] == pytest.approx(0.67, abs=0.005)
    assert hamrick["BQ, unequal priors", "item_r"] == pytest.approx(0.54, abs=0.005)
    assert hamrick["people", "item_r"] > hamrick["align", "item_r"] > 0.78
    assert table["lerer", "true physics", "item_r"] == pytest.approx(
        labels["falls"].corr(labels["human_p_fall"]), abs=1e-3
    )
    assert table["lerer", "towers", "accuracy"] >= 0.8
    assert table["lerer", "towers", "item_r"] >= 0.72
    assert table["khazoum-action", "align"].isna().all()
    for name in ("khazoum-action", "khazoum-no-action"):
        assert table[name, "people", "item_r"] > table[name, "angle", "item_r"] > 0.5
    assert (tmp_path / "benchmark.png").stat().st_size > 20_000
    assert (tmp_path / "benchmark.pdf").exists()


@pytest.mark.slow
def test_hamrick_noise_ceiling_matches_the_split_half_reliability(shared_data):
    [dataset] = read_datasets(shared_data / "hamrick2014", {})
    means = pd.read_csv(shared_data / "hamrick2014/results/D/response_time_means.csv")
    halves = means.pivot(index=["stimulus", "theta", "flipped"], columns="model", values="median")
    r = halves["expA"].corr(halves["expB"])
    assert index_estimates(tabulate_benchmark(dataset, {}))["hamrick", "people", "item_r"] ** 2 == pytest.approx(
        2 * r / (1 + r), abs=0.02
    )


@pytest.mark.slow
def test_item_r_interval_covers_zero_when_items_cluster_by_object():
    rng = np.random.default_rng(0)
    excludes_zero = []
    objects = np.repeat(np.arange(10), 12)
    constant_columns = {"answer": "same", "accuracy": 1, "noise": 0.1, "baseline": 0, "condition": "one", "exact": True}
    for _ in range(60):
        human_rt, effort = rng.normal(size=(2, 10))[:, objects] + rng.normal(size=(2, len(objects)))
        items = pd.DataFrame({"people": human_rt, "object": objects, **constant_columns})
        responses = {"m": pd.DataFrame({"response": "same", "effort": effort})}
        table = tabulate_benchmark(PublicDataset("synthetic", "polygons", "rt", "angle", 120, items, {}, {}), responses)
        row = table.query("observer == 'm' and measure == 'item_r'").iloc[0]
        excludes_zero.append(not row["ci_low"] < 0 < row["ci_high"])
    assert np.mean(excludes_zero) <= 0.12


@pytest.mark.slow
def test_user_models_on_a_cluster_match_the_local_table(shared_data, write_model, tmp_path, cluster_address):
    (tmp_path / "other").mkdir()
    methods = "def p_fall(self, images):\n    return [{} np.mean(image) / 255 for image in images]"
    models = [write_model(methods.format("")), write_model(methods.format("1 -"), "other/custom.py")]
    local = cubeturn.benchmark(models, shared_data / "lerer-photos", tmp_path / "local")
    remote = cubeturn.benchmark(models, shared_data / "lerer-photos", tmp_path / "remote", cluster_address)
    pd.testing.assert_frame_equal(remote.tables["benchmark"], local.tables["benchmark"])
    first, second = (index_estimates(local.tables["benchmark"])["lerer", name, "item_r"] for name in models)
    assert first == pytest.approx(-second)
    assert "hamrick: its files were not found." in local.notes


@pytest.mark.slow
def test_embedding_model_is_scored_on_every_dataset(shared_data, write_model, tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "TRAINING_TOWER_COUNT", 50)
    model = write_model("def embed(self, images):\n    return [np.ravel(image.resize((5, 5))) for image in images]")
    table = cubeturn.benchmark(model, shared_data, tmp_path).tables["benchmark"].query("kind == 'model'")
    assert len(table) == 4 * 3
    assert table["estimate"].notna().all()


@pytest.mark.slow
def test_default_models_without_a_supported_dataset_are_skipped(shared_data, tmp_path):
    table = cubeturn.benchmark(data=shared_data / "lerer-photos", out=tmp_path).tables["benchmark"]
    assert set(table.query("kind == 'model'")["observer"]) == {"towers"}


def test_benchmark_rejects_invalid_input(shared_data, tmp_path):
    photographs = shutil.copytree(shared_data / "lerer-photos", tmp_path / "data/a", copy_function=shutil.copyfile)
    for models, directory, message in [
        ("align", tmp_path / "none", "no directory"),
        ("align", shared_data / "ganis-kievit", "none of the data sets"),
        ("physics", photographs, "does not support the stimuli"),
        ("algin", photographs, "no model 'algin'"),
    ]:
        with pytest.raises(UserError, match=message):
            cubeturn.benchmark(models, directory, tmp_path / "out")
    lines = (photographs / "tower_human_data.csv").read_text().splitlines(keepends=True)
    (photographs / "tower_human_data.csv").write_text("".join(lines[:50]))
    with pytest.raises(UserError, match="not as published"):
        read_datasets(photographs, BUNDLED_TASKS)
    (tmp_path / "data/tower_human_data.csv").write_text("".join(lines))
    with pytest.raises(UserError, match="differ"):
        read_datasets(tmp_path / "data", BUNDLED_TASKS)
    assert not (tmp_path / "out").exists()


@pytest.fixture
def server_directory(shared_data, tmp_path, monkeypatch):
    """The root of a local server that mirrors the three repositories, with the files that `shared_data` has."""
    directories = dict(zip(download.COMMITS, ("khazoum2025", "hamrick2014", "lerer-photos"), strict=True))
    served = []
    for file in csv.DictReader(download.FILE_LIST_PATH.read_text().splitlines()):
        served_path = tmp_path / "host" / download.COMMITS[file["repository"]] / file["path"]
        for source_path in (shared_data / directories[file["repository"]]).rglob(served_path.name):
            served_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source_path, served_path)
            served.append(file)
    pd.DataFrame(served).to_csv(tmp_path / "files.csv", index=False)
    monkeypatch.setattr(download, "FILE_LIST_PATH", tmp_path / "files.csv")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache" / name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{server.server_port}")
        yield tmp_path / "host"
        server.shutdown()


@pytest.mark.slow
def test_datasets_are_downloaded_once_and_verified(server_directory, tmp_path):
    [photograph] = server_directory.rglob("20.png")
    original_bytes = photograph.read_bytes()
    photograph.write_bytes(original_bytes + b"\0")
    with pytest.raises(UserError, match=r"20\.png .*not the file that was published"):
        download.download_datasets()
    photograph.unlink()
    with pytest.raises(UserError, match=r"20\.png \(HTTPError"):
        download.download_datasets()
    photograph.write_bytes(original_bytes)
    assert [len(dataset.items) for dataset in read_datasets(download.download_datasets(), BUNDLED_TASKS)] == [
        600,
        600,
        360,
        20,
    ]
    shutil.rmtree(server_directory)
    assert "lerer: found 20 of its 100 items." in cubeturn.benchmark("towers", out=tmp_path / "out").notes
