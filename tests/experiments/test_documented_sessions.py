"""The commands of the manual's pages that open a window."""

import re
import shlex
import tomllib

import cubeturn
from cubeturn.api.study.presets import PRESETS
from tests.support.paths import ROOT
from tests.support.session_driver import ASSUME_VSYNC
from tests.support.small_study import QUICK_PROCEDURE

INTERACTIVE_RUN = "cubeturn run my-study"
STDIN_BY_COMMAND = {INTERACTIVE_RUN: "007\n", "cubeturn withdraw my-study --participant 007": "y\n"}


def read_page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def list_commands(page):
    return re.findall(r"^cubeturn .*", page, re.MULTILINE)


def test_commands_of_the_experimenter_guide_run_in_order(make_study, start_command, tmp_path):
    small_study_file = (make_study(tasks=["towers"], towers={"sample": 0.05, "delay": 0}) / "study.toml").read_bytes()
    table_path = tmp_path / "my-study" / "participants" / "007" / "towers_run1.csv"
    outputs = {}
    for line in list_commands(read_page("experimenter.md")):
        options = {"preamble": ASSUME_VSYNC, "cwd": tmp_path, "stdin_text": STDIN_BY_COMMAND.get(line, "")}
        command = start_command(*shlex.split(line)[1:], **options)
        if line == INTERACTIVE_RUN:  # Abort it, so that the guide's --resume has a run to resume.
            command.wait_until(table_path.with_suffix(".json").exists, "y")
            outputs[line] = command.finish("escape")
        else:
            outputs[line] = command.finish("space y q p")
        assert "Error" not in outputs[line], line
        if line == "cubeturn init my-study":
            (tmp_path / "my-study" / "study.toml").write_bytes(small_study_file)
        if "--resume" in line:
            assert table_path.read_text().count("\n") == 1 + 4
    assert "try-1" in outputs["cubeturn status my-study"]
    assert not table_path.exists()


def test_commands_of_the_design_guide_run_for_each_preset(start_command, tmp_path):
    procedure = {**QUICK_PROCEDURE, "test_trials": 2, "fixation": 0}
    bank = {"size": 64, "pool": 96, "practice_pool": 0}
    settings = {
        "screen": {"width_cm": 30},
        "rotation": {**procedure, "bank": bank},
        "rotation-action": {**procedure, "bank": {**bank, "frames": 24}},
        "towers": {**procedure, "sample": 0.05, "delay": 0, "bank": {**bank, "size": 128, "pool": 16}},
    }
    page = read_page("designs.md")
    outputs = {}
    for line in list_commands(page):
        _, name, study, *flags = shlex.split(line)
        if name == "init":
            cubeturn.init(tmp_path / study, preset=flags[1], settings=settings)
            continue
        command = start_command(name, study, *flags, preamble=ASSUME_VSYNC, cwd=tmp_path)
        outputs[name, study] = command.finish("space y q")
        assert command.process.returncode == 0, outputs[name, study]

    assert "Due for post: 001." in outputs["status", "training"]
    training_rows = cubeturn.responses(tmp_path / "training")
    assert training_rows.groupby("session").size().to_dict() == {"pre": 2, "training": 2, "post": 2}
    assert set(training_rows["age"]) == {23}
    assert "for variant “upright” than for “inverted”" in outputs["report", "inversion"]
    inversion_rows = cubeturn.responses(tmp_path / "inversion").query("observer == 'human'")
    trial_ids = inversion_rows.groupby("variant")["trial_id"].agg(set)
    assert trial_ids["upright"] == trial_ids["inverted"]
    documented_settings = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert documented_settings["design"] == PRESETS["training"]["design"]
