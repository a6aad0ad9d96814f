"""Creating, parsing and validating the study file."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cubeturn
from cubeturn.api.study import loader
from cubeturn.api.study.config_errors import describe_settings
from cubeturn.api.study.template import render_config
from cubeturn.core.errors import UserError
from cubeturn.core.keys import KEY_NAMES
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.support.manual import list_code_blocks, read_page


def load_config(path):
    return loader.open_study(path).settings


def make_config(settings):
    return loader.make_study(Path(), settings, "settings").settings


DEFAULT_CONFIG = make_config({})


def test_init_writes_the_defaults_with_the_overrides_for_new_studies(tmp_path):
    config_path = cubeturn.init(tmp_path / "études 1")
    config = load_config(config_path.parent)
    overrides = {task: {"teach": True} for task in BUNDLED_TASKS}
    overrides["rotation-action"] |= {"turn_left_key": "e", "turn_right_key": "i"}
    assert config == make_config(overrides) == load_config(config_path)
    assert not DEFAULT_CONFIG.get_procedure("rotation").teach
    assert DEFAULT_CONFIG.get_procedure("rotation-action").turn_left_key == "left"
    assert config.tasks == ("rotation", "rotation-action", "towers")
    rotation = config.get_procedure("rotation")
    assert (rotation.practice_trials, rotation.test_trials, rotation.break_every, rotation.max_run) == (16, 96, 48, 3)
    towers = config.get_procedure("towers")
    assert (towers.sample, towers.delay) == (0.5, 1)


def test_init_keeps_the_default_rotation_keys_if_a_new_one_is_assigned(tmp_path):
    config = load_config(cubeturn.init(tmp_path, settings={"rotation-action": {"same_key": "e"}}))
    assert config.get_procedure("rotation-action").turn_left_key == "left"


def test_init_writes_a_comment_for_every_setting(tmp_path):
    lines = cubeturn.init(tmp_path).read_text(encoding="utf-8").splitlines()
    comments = " ".join(line.removeprefix("# ") for line in lines if line.startswith("# "))
    descriptions = describe_settings(type(DEFAULT_CONFIG))
    section_paths = {path[:-1] for path in descriptions}
    for path in descriptions.keys() - section_paths:
        assert descriptions[path], path
        assert descriptions[path] in comments, path


def test_schedule_labels_a_bank_with_the_scopes_that_change_it():
    changes = [
        {"group": "b", "session": "post", "towers": {"bank": {"pool": 32}}},
        {"session": "pre", "towers": {"bank": {"pool": 64}}},
    ]
    design = {"groups": ["a", "b"], "sessions": ["pre", "post"], "changes": changes}
    study = loader.make_study(Path(), {"tasks": ["towers"], "design": design}, "settings")
    assert [(run.bank, run.bank_label) for run in study.schedule.runs] == [
        ("towers.pre", "pre"),
        ("towers", None),
        ("towers.pre", "pre"),
        ("towers.b.post", "b.post"),
    ]


def test_1971_preset_has_ten_angles_and_fills_each_cell_equally(tmp_path):
    rotation = load_config(cubeturn.init(tmp_path, "1971", {"rotation": {"deadline": 9}})).get_procedure("rotation")
    assert rotation.bank.angles == tuple(range(0, 181, 20))
    assert rotation.test_trials % (10 * 2 * 2) == 0
    assert rotation.deadline == 9


def test_init_rejects_an_existing_study_file(tmp_path):
    cubeturn.init(tmp_path).write_text("seed = 5")
    with pytest.raises(UserError, match="exists already"):
        cubeturn.init(tmp_path)
    assert load_config(tmp_path).seed == 5


@given(st.text(st.characters(codec="utf-8", exclude_characters="{\r")))
def test_render_config_round_trips_any_text(tmp_path_factory, text):
    config = make_config({"session": {"texts": {"consent": text}}, "towers": {"instructions": [text, text]}})
    study = tmp_path_factory.mktemp("study")
    (study / "study.toml").write_bytes(render_config(config).encode())
    assert load_config(study) == config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[rotation]\ntest_trails = 5", "rotation.test_trails is not a setting. Did you mean test_trials?"),
        ("[rotaton]\ntest_trials = 5", "Did you mean rotation?"),
        ("[rotation_action]", "Did you mean rotation-action?"),
        ("[rotation]\nangles = [0]", "Did you mean rotation.bank.angles?"),
        ("[markers]\nseed = 2", "Did you mean seed?"),
        ('tasks = ["tower"]', 'Did you mean "towers"?'),
        ('tasks = "towers"', "should be a list"),
        ("tasks = []", "at least one"),
        ("[towers]\nsample = 500", "towers.sample = 500 should be less than or equal to 30 (Seconds of the sample)"),
        ("[towers]\nsample = nan", "towers.sample"),
        ("[towers.bank]\nblocks = [9]", "towers.bank.blocks = 9"),
        ("[towers]\npass_mark = true", "towers.pass_mark should be a number"),
        ("[towers]\npass_mark = 0.8\npractice_trials = 0", "pass_mark = 0.8 needs practice_trials of at least 1"),
        ('[towers]\nleft_key = "p"', 'left_key and right_key are both "p"'),
        ('[towers]\nleft_key = "lft"', 'Did you mean "left"?'),
        ('[towers]\nleft_key = "Escape"', "reserved for stopping"),
        ('[towers]\nleft_key = "space"', "would skip a page"),
        ('[towers]\ninstructions = "Press {same}"', "unknown placeholder {same}"),
        ('[rotation]\ninstructions = "Q = gleich, P = gespiegelt"', "swapped for half of the participants"),
        ('[rotation]\ninstructions = "相同按Q键，镜像按P键"', "swapped for half of the participants"),
        ('[rotation]\ninstructions = "Hello"\nreminder = ""', "swapped for half of the participants"),
        ("[exclusions]\nparticipants = [7]", "should be text in quotes"),
        ("[exclusions]\nparticipants = [007]", 'as in "007"'),
        ("[screen]\nwidth_cm = 52,5", "line 2, 'width_cm = 52,5', is not valid TOML. Write decimals with a point"),
        ("[screen]\nwidth_cm = 52 cm", "Write the number alone"),
        ("[screen]\nwidth_cm =\u00a052", "no-break space"),
        ("[screen]\nfont = “Arial”", "straight quotes"),
        ("[screen]\nfont = Arial", "Put text in quotes"),
        ('[towers.bank]\npictures = "C:\\Users\\lab"', "forward slashes"),
        ("[session]\ncounterbalance_order = True", "lower case"),
        ("```toml\nseed = 1", "Delete it"),
        ("seed = 1\nseed = 2\n", "line 2, 'seed = 2', is set a second time"),
        ('[session.texts]\nconsent = """open', "not closed"),
        ("format = 2\nnew = 1", "newer cubeturn"),
        ("[rotation.bank]\npool = 100000000", "should be less than or equal to 100000"),
        ("[rotation.bank]\nangles = [0, 1.047, 2.094, 3.142]", "seems to be in radians"),
        ("[exclusions]\nmin_accuracy_by_task = { tower = 0.7 }", "names tower, which is not among"),
        ("", "is empty"),
    ],
)
def test_invalid_study_file_raises_a_one_line_error_with_a_hint(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    with pytest.raises(UserError) as error:
        load_config(tmp_path)
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_study_file_accepts_a_bom_and_crlf_and_rejects_other_encodings(tmp_path):
    config_path = cubeturn.init(tmp_path, settings={"session": {"texts": {"wrong": "Leider falsch\nSchön wär’s"}}})
    text = config_path.read_text(encoding="utf-8")
    expected_config = load_config(tmp_path)
    config_path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_config(tmp_path) == expected_config
    for encoding in ("cp1252", "utf-16"):
        config_path.write_bytes(text.encode(encoding))
        with pytest.raises(UserError, match="UTF-8"):
            load_config(tmp_path)


def test_key_names_are_normalised():
    config = make_config({"towers": {"left_key": 1, "right_key": "M"}, "session": {"continue_key": "Enter"}})
    response_by_key = BUNDLED_TASKS["towers"].get_answer_keys(config.get_procedure("towers"), swapped=True)
    assert response_by_key == {"1": "left", "m": "right"}
    assert config.session.continue_key == "return"


@pytest.mark.parametrize(("command", "forbidden_modules"), [("init", {"pandas", "numpy"}), ("status", {"pandas"})])
def test_init_and_status_import_no_large_library(tmp_path, command, forbidden_modules):
    if command == "status":
        cubeturn.init(tmp_path)
    arguments = [sys.executable, "-X", "importtime", "-m", "cubeturn.cli", command, tmp_path]
    log = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pydantic" in imported_modules
    large_libraries = {"torch", "psychopy", "numba", "trimesh", "pingouin", "seaborn", "scipy"}
    assert not imported_modules & (large_libraries | forbidden_modules)


def test_study_file_page_names_every_setting_and_special_key():
    page = read_page("study-file.md")
    paths = describe_settings(type(DEFAULT_CONFIG))
    setting_names = [path[-1] for path in paths if {"bank", "exclusions"}.isdisjoint(path)]  # They have other pages.
    special_keys = KEY_NAMES[46:]
    assert [name for name in [*setting_names, *special_keys] if not re.search(rf"[`\[.]{name}[`\]]", page)] == []


def test_study_file_page_has_a_valid_example():
    [example] = [code for language, code in list_code_blocks("study-file.md") if language == "toml"]
    assert make_config(tomllib.loads(example)).session.texts.get_key_label("q") == "A"
