"""Sessions, in a real window, in a study of each released format."""

import tarfile

import pytest

import cubeturn
from tests.support.paths import ROOT
from tests.support.session_driver import ASSUME_VSYNC


def run_rotation(start_command, study, *flags):
    command = start_command("run", study, "--task", "rotation", *flags, preamble=ASSUME_VSYNC)
    output = command.finish("space y q p")
    assert command.process.returncode == 0, output


@pytest.mark.parametrize(
    ("archive_name", "unfinished_table", "enrolment_options"),
    [
        ("format-1.tar.gz", "rotation_run1.csv", []),
        ("format-2.tar.gz", "post_rotation_run1.csv", ["--demographic", "sex=female"]),
    ],
)
def test_released_study_resumes_a_run_and_enrols_a_participant(
    start_command, tmp_path, archive_name, unfinished_table, enrolment_options
):
    with tarfile.open(ROOT / "tests" / "released" / archive_name) as archive:
        archive.extractall(tmp_path)
    study = tmp_path / "released"
    table_path = study / "participants" / "004" / unfinished_table
    rows_before = table_path.read_bytes()
    new_id = cubeturn.next_participant(study)

    run_rotation(start_command, study, "--participant", "004", "--resume")
    run_rotation(start_command, study, "--participant", new_id, *enrolment_options)

    assert table_path.read_bytes().startswith(rows_before)
    states = [record.state for record in cubeturn.status(study, "004") if record.task == "rotation"]
    assert set(states) == {"complete"}
    assert [record.task for record in cubeturn.status(study, new_id) if record.state == "complete"] == ["rotation"]
    assert {"004", new_id} <= set(cubeturn.report(study).trials["participant"])
