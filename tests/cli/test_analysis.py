"""The commands import, report, export and power."""

import json
import re
import shutil

import pandas as pd
import pytest

from cubeturn.analysis.statistics import measures
from cubeturn.analysis.statistics.results import Result
from cubeturn.analysis.tasks.rotation import measures as rotation_measures
from cubeturn.analysis.tasks.towers import measures as tower_measures
from cubeturn.participants.exclusion_rules import Exclusions
from tests.support.command_line import run_main
from tests.support.manual import list_code_blocks, read_page, run_command_line
from tests.support.paths import ROOT

INPUT_DIRECTORY = ROOT / "tests" / "participants" / "importers" / "inputs"
TRAINING_DATA_DIRECTORY = ROOT / "tests" / "analysis" / "data" / "training"
LEADING_COLUMNS = ["task", "observer", "source", "subset", "measure", "estimate", "ci_low", "ci_high", "p", "n"]


@pytest.mark.slow
def test_import_with_the_suggested_options_supports_report_export_and_power(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = "my stüdy"
    options = "--task rotation --column participant=Subject --column pair=Kind --column angle=Deg --column correct=Acc"
    arguments = ["import", study, INPUT_DIRECTORY / "coded-accuracy.txt", *options.split()]
    rejection = run_main(*arguments)
    assert rejection.returncode == 2
    assert rejection.stderr.count("\n") == 1
    for hint in ("--column practice=Phase", "--rt-unit ms", "--value MEANING=-3"):
        assert hint in rejection.stderr
        arguments += hint.replace("MEANING", "invalid").split()
    assert "4 participants, 96 trials, and 8 practice trials" in run_main(*arguments).stdout

    assert "with angle (M = 13.24 ms/deg" in run_main("report", study, "--keep-all").stdout
    results = pd.read_csv(tmp_path / study / "report" / "results.csv")
    assert list(results)[:10] == LEADING_COLUMNS
    accuracy = results.query("source == 'people' and subset == 'all' and measure == 'accuracy'")
    assert accuracy["estimate"].tolist() == pytest.approx([0.916667], abs=1e-6)
    assert "Wrote 4 participants" in run_main("export", study, "bids").stdout
    assert "slope_ms_per_deg" in run_main("power", study).stdout


def test_power_from_an_effect_size_uses_the_default_power_and_alpha():
    output = run_main("power", "--effect-size", "0.5").stdout
    assert "80% power" in output
    assert "α = 0.05" in output
    assert " 34 " in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--reliability 0.6", "--reliability needs --trials"),
        ("--effect 3", "--effect needs a pilot study"),
        ("--trials 96 --reliability 1.5", "--reliability must lie between 0 and 1, got 1.5"),
        ("--trials 0", "--trials must lie between 1 and"),
    ],
)
def test_power_rejects_an_invalid_option_by_name(options, message):
    result = run_main("power", "--effect-size", "0.5", *options.split())
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.slow
def test_analyst_pages_run_and_quote_the_actual_output(tmp_path, shared_data, monkeypatch):
    for directory in (INPUT_DIRECTORY, TRAINING_DATA_DIRECTORY, shared_data / "khazoum2025"):
        shutil.copytree(directory, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o700)
    monkeypatch.chdir(tmp_path)
    output = ""
    for language, code in list_code_blocks("analyst.md", "importing.md"):
        if language == "python":
            exec(code, {})
        elif language == "console":
            output += "".join(map(run_command_line, code.splitlines()))
        elif language == "text":
            assert [line for line in code.splitlines() if line not in output] == []
    assert output.count("4 participants, 96 trials") == 3


def test_data_formats_page_names_every_column(columns):
    page = read_page("data-formats.md")
    column_names = [*columns, *Result(measures.ACCURACY).to_row()]
    assert [name for name in column_names if f"`{name}`" not in page] == []


@pytest.mark.parametrize("module", [measures, rotation_measures, tower_measures])
def test_statistics_page_names_every_measure(module):
    page = read_page("statistics.md")
    measure_names = [value.name for value in vars(module).values() if isinstance(value, measures.Measure)]
    assert measure_names
    assert [name for name in measure_names if f"`{name}`" not in page] == []


def test_statistics_page_states_every_exclusion_default():
    page = read_page("statistics.md")
    for name, default in Exclusions():
        assert re.search(rf"\| `{name}` \| `?{re.escape(json.dumps(default))}`? \|", page), name


def test_study_argument_defaults_to_the_current_directory(tmp_path):
    study = tmp_path / "study"
    study.mkdir()
    table_path = tmp_path / "trials.csv"
    rows = [f"s{index},{angle},same,1,{1 + angle / 100 + index}" for index in range(3) for angle in range(0, 181, 20)]
    table_path.write_text("\n".join(["participant,angle,pair,correct,rt", *rows]))
    assert run_main("export", "out", cwd=study).returncode == 2
    for arguments in (["init"], ["import", table_path, "--task", "rotation"], ["export", "../bids"]):
        result = run_main(*arguments, cwd=study)
        assert result.returncode == 0, result.stderr
    assert "s2" in run_main("status", cwd=study).stdout
    assert len(list(tmp_path.glob("bids/sub-*"))) == 3
    assert run_main("export", ".", cwd=study).returncode == 2
