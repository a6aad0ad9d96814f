import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import cubeturn
from cubeturn import UserError

EXAMPLE = Path(__file__).parents[2] / "examples" / "three_objects.py"
SMALL_SETTINGS = {"three-objects": {"bank": {"size": 64, "pool": 12, "practice_pool": 0}}}


@pytest.fixture
def make_custom_study(tmp_path):
    """Return a function that creates a study of the example task, with (old, new) replacements in its source."""

    def make_study(*replacements):
        source = EXAMPLE.read_text("utf-8")
        for old, new in replacements:
            assert old in source
            source = source.replace(old, new)
        (tmp_path / "custom.py").write_text(source, "utf-8")
        return cubeturn.init(tmp_path / "study", settings=SMALL_SETTINGS, tasks=[tmp_path / "custom.py"]).parent

    return make_study


def test_example_is_short_and_matches_the_manual():
    source = EXAMPLE.read_text("utf-8")
    assert source.count("\n") < 100 and "cubeturn.stimuli" not in source
    page = (EXAMPLE.parents[1] / "docs" / "own-task.md").read_text("utf-8")
    quoted = [block.partition("```")[0] for block in page.split("```python\n")[1:]]
    assert len(quoted) > 3 and all(block in source for block in quoted)


def test_importing_the_bundled_tasks_loads_no_numerical_library():
    code = "import sys, cubeturn.tasks.registry; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "cubeturn.tasks.parts" in modules
    assert not {"numpy", "pandas", "numba", "trimesh", "torch", "matplotlib"} & set(modules)


def test_task_loads_from_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "labtasks.py").write_bytes(EXAMPLE.read_bytes())
    (tmp_path / "unlisted.py").write_text("raise SystemExit('it was run')")
    (metadata_directory := tmp_path / "labtasks-1.0.dist-info").mkdir()
    (metadata_directory / "METADATA").write_text("Name: labtasks\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[cubeturn.tasks]\nthree-objects = labtasks:TASK\nother = unlisted:TASK\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    cubeturn.init(tmp_path / "study", settings=SMALL_SETTINGS, tasks=["three-objects"])
    assert len(cubeturn.build(tmp_path / "study")[0].bank.trials) == 12
    del sys.modules["labtasks"]


def test_reading_a_study_runs_no_unlisted_task_file(make_custom_study, store_table):
    study = make_custom_study()
    store_table(
        study, pd.DataFrame({"participant": ["a"], "observer": "human", "task": "three-objects", "correct": True})
    )
    (study / "custom.py").write_text("raise SystemExit('it was run')")
    (study / "study.toml").write_text('tasks = ["towers"]')
    assert [run.state for run in cubeturn.status(study)] == ["imported"]
    with pytest.raises(UserError, match=r"three-objects, which study.toml does not list"):
        cubeturn.report(study)
    assert cubeturn.withdraw(study, "a")


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (("TASK =", "task ="), "custom.py must define TASK"),
        (('name="three-objects"', 'name="towers"'), "there is one already"),
        (('name="three-objects"', 'name="screen"'), "is a section of study.toml"),
        (('    middle_key: cubeturn.Key = "g"\n', ""), r"lack a key for \['middle'\]"),
        (('factors=("angle",)', 'factors=("tilt",)'), r"columns lack \['tilt'\]"),
        (('name="three-objects"', 'name="Three"'), "name may contain only lowercase"),
        (("answers=tuple(POSITIONS)", 'answers=("left", "left")'), "two or more distinct values"),
        (("    grid=", "    chance=1,\n    grid="), "chance must be between 0 and 1, got 1"),
        (("    grid=", '    markers={"left": 256},\n    grid='), r"from 1 to 255, got \[256\]"),
        (('"float64"', '"str"'), "column angle, which is of type float64 elsewhere"),
        (("add_trial(practice, answer,", "add_trial(practice, answer.upper(),"), "has the answer 'LEFT'"),
        (("angle=angle,", "angle=angle, tilt=1,"), "Describe it among the task's columns"),
        (("    return bank", "    pass"), "must return a BankPlan"),
    ],
)
def test_invalid_task_is_rejected_by_build(make_custom_study, replacement, message):
    with pytest.raises(UserError, match=message):
        cubeturn.build(make_custom_study(replacement))


def test_task_file_outside_the_study_is_rejected(tmp_path):
    (tmp_path / "study.toml").write_text('tasks = ["../elsewhere.py"]')
    with pytest.raises(UserError, match="must be inside the study directory"):
        cubeturn.status(tmp_path)


def test_edited_task_is_rebuilt_and_its_decision_rule_is_used(make_custom_study):
    study = make_custom_study(
        ("    grid=", '    choose=lambda features: "middle" if len(features) == 4 else None,\n    grid=')
    )
    original_hash = cubeturn.build(study)[0].bank.hash
    (study / "custom.py").write_text(
        (study / "custom.py").read_text("utf-8").replace("uniform(0, 360)", "uniform(0, 90)"), "utf-8"
    )
    assert cubeturn.build(study)[0].bank.hash != original_hash
    result = cubeturn.score(study, "pixels", simulate=2)
    assert set(result.responses["response"]) == {"middle"} and "no model of RT" in result.notes[0]


@pytest.mark.slow
def test_chance_and_min_accuracy_follow_from_the_answer_count(make_custom_study, store_table):
    study = make_custom_study()
    for participant, correct_count in {"a": 4, "b": 5, "c": 6, "d": 7}.items():
        trials = {
            "participant": participant,
            "observer": "human",
            "task": "three-objects",
            "rt": 1.0,
            "practice": False,
        }
        store_table(study, pd.DataFrame({**trials, "correct": [trial < correct_count for trial in range(10)]}))
    assert [run.verdict for run in cubeturn.status(study)] == ["accuracy below 43%", "good", "good", "good"]
    assert cubeturn.report(study).observers["excluded"].dropna().tolist() == ["min_accuracy"]
