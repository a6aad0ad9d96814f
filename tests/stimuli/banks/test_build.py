import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image

from cubeturn.core.errors import UserError
from cubeturn.stimuli.banks.bank import Bank
from cubeturn.stimuli.banks.build import BankInUseError, build_bank
from cubeturn.stimuli.banks.repair import restore_bank
from cubeturn.stimuli.banks.writer import encode_png
from cubeturn.stimuli.towers.design import TowerDesign
from cubeturn.tasks.registry import BUNDLED_TASKS

TOWERS_TASK = BUNDLED_TASKS["towers"]
SMALL_DESIGN = TowerDesign(size=64, pool=8, practice_pool=0)


def test_stored_images_are_the_rendered_pixels(tmp_path):
    for shape in ((9, 7), (9, 7, 3)):
        pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        (tmp_path / "a.png").write_bytes(encode_png(pixels))
        assert np.array_equal(Image.open(tmp_path / "a.png"), pixels)


def test_intact_bank_is_reused_until_seed_changes(tmp_path):
    first = build_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 1)
    (first.directory / "untouched").touch()
    assert build_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 1).hash == first.hash
    assert (first.directory / "untouched").exists()
    assert build_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 2).hash != first.hash


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-20])])
@pytest.mark.parametrize(
    "damaged_file", ["banks/towers/pictures/00003.png", "banks/towers/manifest.json", "trials/towers.csv"]
)
def test_damage_is_detected_and_building_restores_a_bank_in_use(tmp_path, read_files, damaged_file, damage):
    in_use = {build_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 1).hash: "a run"}
    before = read_files(tmp_path)
    damage(tmp_path / damaged_file)
    with pytest.raises(UserError, match=r"cubeturn.build"):
        Bank.open(tmp_path, TOWERS_TASK).verify_images()
    with pytest.raises(BankInUseError, match="a run"):
        build_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 2, in_use)
    build_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 1, in_use)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("labels_are_correct", [True, False])
def test_missing_image_is_restored_regardless_of_encoder(tmp_path, labels_are_correct):
    bank = build_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 1)
    missing_name = "pictures/00003.png"
    file = bank.directory / "manifest.json"
    pixels = np.asarray(bank.load_image(missing_name))
    manifest = json.loads(file.read_bytes())
    manifest["pictures"][missing_name]["sha256"] = "of another encoder's file"
    manifest["pictures"][missing_name]["centres"][1][0] += 0 if labels_are_correct else 0.3
    file.write_text(json.dumps(manifest))
    bank.get_image_path(missing_name).unlink()
    restored = restore_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 1, "towers")
    assert bool(restored) == bank.get_image_path(missing_name).exists() == labels_are_correct
    if restored:
        Bank.open(tmp_path, TOWERS_TASK).verify_images()
        assert restored.hash == bank.hash and np.array_equal(restored.load_image(missing_name), pixels)


def test_crash_at_any_step_leaves_the_old_bank_the_new_one_or_none(tmp_path, read_files, monkeypatch):
    study = tmp_path / "study"
    hashes = [
        build_bank(directory, TOWERS_TASK, SMALL_DESIGN, seed).hash
        for directory, seed in ((study, 1), (tmp_path / "new", 2))
    ]
    snapshots = []

    def copy_study_after(operation):
        """Copy the study as a kill would leave it, with no cleanup."""

        def run_and_copy(*arguments, **options):
            result = operation(*arguments, **options)
            snapshots.append(shutil.copytree(study, tmp_path / f"snapshot{len(snapshots)}"))
            return result

        return run_and_copy

    with monkeypatch.context() as patch:
        for owner, name in ((os, "unlink"), (os, "rename"), (os, "replace"), (Path, "write_bytes")):
            patch.setattr(owner, name, copy_study_after(getattr(owner, name)))
        build_bank(study, TOWERS_TASK, SMALL_DESIGN, 2)
    outcomes = []
    for snapshot in snapshots:
        try:
            bank = Bank.open(snapshot, TOWERS_TASK)
        except UserError:
            outcomes.append(None)
        else:
            bank.verify_images()
            outcomes.append(bank.hash)
    assert list(dict.fromkeys(outcomes)) == [hashes[0], None, hashes[1]]
    for snapshot in snapshots[::6]:
        build_bank(snapshot, TOWERS_TASK, SMALL_DESIGN, 2)
        assert read_files(snapshot / "banks") == read_files(tmp_path / "new" / "banks")


def test_failed_commit_restores_the_old_bank_and_trial_list(tmp_path, read_files, monkeypatch):
    build_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 1)
    original_files = read_files(tmp_path)
    rename = Path.rename

    def fail_for_draft(source, target):
        if source.name == "draft":
            raise OSError("The disk is full.")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_for_draft)
    with pytest.raises(OSError, match="disk is full"):
        build_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 2)
    assert read_files(tmp_path) == original_files


def test_concurrent_build_is_rejected(tmp_path):
    (tmp_path / "banks").mkdir()
    with FileLock(tmp_path / "banks" / ".towers.lock"), pytest.raises(UserError, match="Another process"):
        build_bank(tmp_path, TOWERS_TASK, SMALL_DESIGN, 1)
