"""A report lists its outputs, so that `withdraw` and the next report remove those and nothing else."""

import json

import pytest
from matplotlib.figure import Figure

import cubeturn
from cubeturn.analysis.report.figures.panels import render_figure
from cubeturn.analysis.report.files import MANIFEST, list_report_files
from cubeturn.analysis.report.writer import replace_outputs
from tests.support.reports import write_draft_report

# Figure names that the releases without a manifest generated.
LEGACY_STEMS = [
    "rotation-action_overview",
    "rotation-action_people_actions",
    "rotation_people_axes",
    "rotation_people_by_group_session_conditions",
    "rotation_people_covariates",
    "stability_model_my_net_responses",
    "towers_people",
    "towers_people_blocks",
    "towers_simulated_pixels_by_variant",
]


@pytest.fixture(scope="module")
def figure():
    return render_figure(Figure(figsize=(1, 1)), "", "")


def write_user_files(report_directory, figure):
    """Write files that cubeturn must not remove, and return their names."""
    contents = {
        "notes.txt": b"notes",
        "figures/figure1.png": figure.png,
        "figures/towers_people_edited.png": figure.png,
        "figures/towers_model_net_retouched.png": b"from an image editor",
    }
    (report_directory / "figures").mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (report_directory / name).write_bytes(content)
    return set(contents)


@pytest.mark.slow
def test_withdraw_removes_the_report_without_its_page(store_study, towers, figure, read_files):
    study = store_study(towers(people=3, repeats=2))
    report_directory = write_draft_report(study).path.parent
    listed_names = json.loads((report_directory / MANIFEST).read_bytes())["files"]
    assert {*listed_names, MANIFEST} == set(read_files(report_directory))
    user_files = write_user_files(report_directory, figure)
    (report_directory / "index.html").unlink()
    cubeturn.withdraw(study, "001")
    assert set(read_files(report_directory)) == user_files


@pytest.mark.parametrize("has_page", [True, False])
def test_withdraw_removes_a_report_that_has_no_manifest(store_study, towers, figure, read_files, has_page):
    study = store_study(towers(people=3, repeats=2))
    report_directory = study / "report"
    user_files = write_user_files(report_directory, figure)
    for stem in LEGACY_STEMS:
        (report_directory / "figures" / f"{stem}.png").write_bytes(figure.png)
        (report_directory / "figures" / f"{stem}.pdf").write_bytes(figure.pdf)
    for name in ("trials.csv", "observers.csv", "results.xlsx"):
        (report_directory / name).touch()
    if has_page:
        links = (f'<span class="file">figures/{stem}.pdf</span>' for stem in LEGACY_STEMS)
        (report_directory / "index.html").write_text("".join(links))
    cubeturn.withdraw(study, "001")
    assert set(read_files(report_directory)) == user_files


@pytest.mark.parametrize("content", ['{"format": 1, "files": ["../study.toml", "results.csv"]}', "{", "[]"])
def test_invalid_manifest_names_only_report_files(tmp_path, content):
    (tmp_path / "study.toml").touch()
    (tmp_path / "report").mkdir()
    (tmp_path / "report" / "results.csv").touch()
    (tmp_path / "report" / MANIFEST).write_text(content)
    assert [path.name for path in list_report_files(tmp_path)] == ["results.csv", MANIFEST]


def test_killed_report_never_leaves_files_of_two_reports(store_study, kill_after, read_files):
    study = store_study()

    def write_outputs(content):
        names = ["results.csv", "results.xlsx", "figures/towers_people.png", "index.html"]
        replace_outputs(study, [(name, content) for name in names])
        return read_files(study / "report")

    old_files = write_outputs(b"old")
    with kill_after(10**6) as changes:
        new_files = write_outputs(b"new")
    assert len(changes) > len(new_files)
    for change_count in range(len(changes)):
        write_outputs(b"old")
        with kill_after(change_count):
            write_outputs(b"new")
        remaining_files = read_files(study / "report")
        assert remaining_files.items() <= old_files.items() or remaining_files.items() <= new_files.items()
        assert "index.html" not in remaining_files or remaining_files in (old_files, new_files)
        cubeturn.status(study)  # recovers the transaction
        assert read_files(study / "report") in (old_files, new_files)
