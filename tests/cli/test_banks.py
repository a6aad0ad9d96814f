"""The commands build and export-bank."""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest
import trimesh

import cubeturn
from cubeturn.core.errors import UserError
from cubeturn.stimuli.banks.bank import Bank
from cubeturn.stimuli.cubes import shapes
from cubeturn.stimuli.cubes.meshes import build_chain_mesh
from tests.support.command_line import PROGRAM, run_main

SMALL_BANK = {"size": 64, "pool": 16, "practice_pool": 8}
SETTINGS = {
    "rotation": {"bank": SMALL_BANK},
    "rotation-action": {"bank": {**SMALL_BANK, "mirror_pairs": 1, "frames": 24}},
    "towers": {"bank": {**SMALL_BANK, "pool": 480}},  # large enough for a confound and a progress message
}
KEY_BY_RESPONSE = {"same": "q", "left": "q", "mirror": "p", "right": "p"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return cubeturn.init(tmp_path_factory.mktemp("étude one"), settings=SETTINGS).parent


@pytest.fixture(scope="module")
def built_banks(study):
    return {built_bank.bank.name: built_bank for built_bank in cubeturn.build(study)}


@pytest.fixture(scope="module")
def export_directory(study, built_banks, tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    cubeturn.export_bank(study, directory)
    return directory


@pytest.mark.slow
def test_build_in_another_process_writes_identical_files_and_prints_the_design(study, built_banks, tmp_path):
    cubeturn.init(tmp_path, settings=SETTINGS)
    environment = os.environ | {"PYTHONHASHSEED": "123"}
    result = subprocess.run([*PROGRAM, "build", tmp_path], capture_output=True, encoding="utf-8", env=environment)
    assert result.returncode == 0, result.stderr
    assert "towers: 480 test and 8 practice trials" in result.stdout
    assert "Confound: The picture distance is" in result.stdout
    assert "Writing towers images" in result.stderr
    paths = [*study.glob("banks/**/*.*"), *study.glob("trials/**/*.*")]
    assert len(paths) > 1000
    for path in paths:
        assert path.suffix == ".lock" or path.read_bytes() == (tmp_path / path.relative_to(study)).read_bytes()


def test_build_with_an_unknown_task_prints_one_line_and_exits_with_2(study):
    result = run_main("build", study, "--task", "tower")
    assert result.returncode == 2
    assert result.stderr.count("\n") == 1
    assert "no task 'tower'" in result.stderr


@pytest.fixture
def create_outdated_bank(tmp_path, store_session):
    """Build a bank, store a run on it, and change the seed. Assert that a plain `build` keeps the bank."""

    def create(pilot):
        config_path = cubeturn.init(tmp_path, settings={"seed": 5, "towers": {"bank": SMALL_BANK}}, tasks=["towers"])
        bank = cubeturn.build(tmp_path)[0].bank
        row = {"participant": ["p1"], "task": "towers", "observer": "human", "correct": True}
        store_session(tmp_path, pd.DataFrame(row), pilot=pilot, bank_hash=bank.hash)
        config_path.write_text(config_path.read_text("utf-8").replace("seed = 5", "seed = 6"), "utf-8")
        with pytest.raises(UserError, match=r"towers_run1\.csv refer to it"):
            cubeturn.build(tmp_path)
        bank.verify_images()
        return bank

    return create


def test_set_aside_archives_a_bank_with_its_pilot_run(tmp_path, create_outdated_bank, read_rows):
    old_bank = create_outdated_bank(pilot=True)
    assert cubeturn.build(tmp_path, set_aside=True)[0].bank.hash != old_bank.hash
    archive_directory = tmp_path / "set-aside" / "towers-1"
    assert read_rows(tmp_path).empty
    assert (archive_directory / "participants/p1/towers_run1.csv").exists()
    assert Bank.open(archive_directory, old_bank.task).hash == old_bank.hash


def test_set_aside_rejects_a_bank_with_a_participant_run(tmp_path, create_outdated_bank):
    old_bank = create_outdated_bank(pilot=False)
    with pytest.raises(UserError, match="a participant's run"):
        cubeturn.build(tmp_path, set_aside=True)
    old_bank.verify_images()


@pytest.mark.slow
@pytest.mark.parametrize("task", SETTINGS)
def test_psychopy_reads_the_exported_conditions(built_banks, export_directory, task):
    from psychopy.data import importConditions

    bank = built_banks[task].bank
    directory = export_directory / task
    rows = importConditions(str(directory / "conditions.csv"))
    trials = bank.trials[~bank.trials["practice"]]
    assert [row["answer"] for row in rows] == trials["answer"].tolist()
    assert [row["corrAns"] for row in rows] == [KEY_BY_RESPONSE[response] for response in trials["answer"]]
    assert (directory / rows[3]["left_image"]).read_bytes() == bank.get_image_path(trials["left"][3]).read_bytes()
    assert len(importConditions(str(directory / "practice.csv"))) == bank.trials["practice"].sum()


@pytest.mark.slow
def test_export_bank_rejects_an_existing_directory(study, export_directory):
    with pytest.raises(UserError, match="exists already"):
        cubeturn.export_bank(study, export_directory)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["rotation", "towers"])
def test_bank_from_exported_conditions_has_the_same_balance(built_banks, export_directory, tmp_path, task):
    section = {"bank": {"conditions": str(export_directory / task / "conditions.csv")}}
    cubeturn.init(tmp_path, settings={task: section}, tasks=[task])
    [rebuilt_bank] = cubeturn.build(tmp_path)
    expected_balance = built_banks[task].balance[list(rebuilt_bank.balance)]
    pd.testing.assert_frame_equal(rebuilt_bank.balance, expected_balance, check_dtype=False)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["stl", "glb"])
def test_exported_meshes_match_the_rendered_objects(built_banks, export_directory, suffix):
    chain = built_banks["rotation"].bank.trials["object"][0]
    chain_mesh = trimesh.load(export_directory / "rotation" / "meshes" / f"{chain}.{suffix}", force="mesh")
    assert chain_mesh.volume == pytest.approx(10)
    assert np.allclose(chain_mesh.bounds[0] + 0.5, shapes.compute_centres(chain).min(axis=0), atol=1e-5)

    tower_bank = built_banks["towers"].bank
    image_name = tower_bank.trials["sample"][0]
    mesh_name = f"{tower_bank.get_image_path(image_name).stem}.{suffix}"
    tower_mesh = trimesh.load(export_directory / "towers" / "meshes" / mesh_name, force="mesh")
    block_centres = tower_bank.manifest.pictures[image_name]["centres"]
    assert np.allclose(tower_mesh.center_mass, np.mean(block_centres, axis=0), atol=1e-5)


def test_every_chain_mesh_is_one_closed_surface():
    for mesh in map(build_chain_mesh, shapes.mirror_pairs()):
        assert (mesh.volume, mesh.area) == pytest.approx((10, 60 - 2 * 9))
        # Each edge has two faces, or four where two arms touch along it.
        _, face_counts = np.unique(mesh.edges_sorted, axis=0, return_counts=True)
        assert set(face_counts) <= {2, 4}
