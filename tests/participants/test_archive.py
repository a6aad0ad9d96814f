"""A bank and its runs move into set-aside/ together or not at all."""

import pandas as pd
import pytest

from cubeturn import UserError
from cubeturn.participants.store.archive import archive_bank, list_runs_on_bank
from cubeturn.participants.store.scan import recover_and_scan_store

TRIALS = pd.DataFrame({"participant": "007", "observer": "human", "task": "towers", "trial": [1, 2]})
BANK_FILES = ["banks/towers/manifest.json", "banks/towers.upright/manifest.json", "trials/towers.csv"]
RUN_FILES = ["participants/007/towers_run1.csv", "participants/007/towers_run1.json"]


@pytest.fixture
def study(tmp_path):
    for name in [*BANK_FILES, "banks/towers-2/manifest.json"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path


def archive_towers(study):
    archive_bank(study, "towers", list_runs_on_bank(recover_and_scan_store(study, {}), "towers"))


def test_archive_bank_moves_all_files_or_none_when_killed_at_any_step(study, store_session, read_files, kill_after):
    store_session(study, TRIALS, pilot=True)
    files_before = read_files(study)
    for change_count in range(20):
        with kill_after(change_count):
            archive_towers(study)
        recover_and_scan_store(study, {})
        files_after = {name: content for name, content in read_files(study).items() if not name.startswith(".")}
        if files_after != files_before:
            break
    assert change_count > len(BANK_FILES + RUN_FILES)
    new_names = {name: f"set-aside/towers-1/{name}" for name in BANK_FILES + RUN_FILES}
    assert files_after == {new_names.get(name, name): content for name, content in files_before.items()}


def test_archive_bank_rejects_a_run_that_is_no_pilot(study, store_session, read_files):
    store_session(study, TRIALS)
    files_before = read_files(study)
    with pytest.raises(UserError, match="the towers bank must stay"):
        archive_towers(study)
    assert read_files(study) == files_before
