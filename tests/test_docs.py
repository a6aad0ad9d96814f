"""The manual's commands, snippets and links work. cli/test_analysis.py runs the analyst's pages."""

import re
import shlex
from pathlib import Path

import pytest
import tomlkit
from PIL import Image, ImageDraw
from typer.main import get_command

import cubeturn
from cubeturn.cli.main import app
from cubeturn.model.reproduction import rotation_tables
from cubeturn.model.towers import probe
from tests.support.manual import DOCS_DIRECTORY, list_code_blocks, read_page, run_command_line
from tests.support.paths import ROOT

PAGE_PATHS = [ROOT / "README.md", *sorted(DOCS_DIRECTORY.glob("*.md"))]
MODELLER_PAGES = ("modeller.md", "python-api.md", "results.md", "benchmark.md")
SMALL_SECTION = {"test_trials": 16, "bank": {"size": 128, "pool": 16, "practice_pool": 8}}
# Appended to the commands that would take minutes or hours.
SMALL_RUN_OPTIONS = {
    "cubeturn train": "--examples 20",
    "cubeturn reproduce rotation": "--repeats 1",
    "cubeturn reproduce towers": "--network resnet18.tv_in1k --train 12 --test 2",
    "cubeturn reproduce matching": "--model physics --seeds 2 --pool 16",
}


def iter_commands(group, prefix=""):
    """Yield the full name and the command object of each leaf command of `group`."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from iter_commands(command, f"{name} ")
        else:
            yield prefix + name, command


@pytest.fixture
def modeller_directory(tmp_path, monkeypatch, shared_data):
    """A working directory with the data that the modeller's pages name, reduced where their size allows."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rotation_tables, "TEST_PAIRS", rotation_tables.TEST_PAIRS[:1])
    monkeypatch.setattr(probe, "TRAINING_TOWER_COUNT", 50)
    Path("ganis-kievit").symlink_to(shared_data / "ganis-kievit" / "images")
    Path("public-data").symlink_to(shared_data / "lerer-photos")
    for path in (shared_data / "khazoum2025").glob("mr_*.csv"):
        Path(path.name).write_text("\n".join(path.read_text().splitlines()[:31]))
    return tmp_path


def run_modeller_command(command_line):
    options = [options for prefix, options in SMALL_RUN_OPTIONS.items() if command_line.startswith(prefix)]
    output = run_command_line(" ".join([command_line, *options]))
    if command_line == "cubeturn init my-study":
        Path("my-study/study.toml").unlink()
        sections = {"rotation": SMALL_SECTION, "towers": SMALL_SECTION}
        cubeturn.init("my-study", settings=sections, tasks=list(sections))
    return output


@pytest.mark.slow
def test_modeller_pages_run_and_write_their_outputs(modeller_directory):
    output = ""
    for language, code in list_code_blocks(*MODELLER_PAGES):
        if file_name_match := re.match(r"# (\S+\.py)\n", code):
            assert code.count("\n") < 30
            Path(file_name_match[1]).write_text(code)
        elif language == "python":
            exec(code, {})
        elif language == "console":
            output += "".join(map(run_modeller_command, code.splitlines()))
    assert re.search(r"towers +simulated +edges.py +20 +320", output)
    for name in ("answers.csv", "trace.png", "trained/towers.safetensors"):
        assert (modeller_directory / name).exists()


def update_bank_settings(study, sections):
    config_path = study / "study.toml"
    settings = tomlkit.parse(config_path.read_text("utf-8"))
    for task, section in sections.items():
        settings[task]["bank"].update(section["bank"])
    config_path.write_text(tomlkit.dumps(settings), "utf-8")


def prepare_recipe_study(study):
    """Reduce the image size of the new `study`, and add the object images that a recipe may name."""
    tasks = tomlkit.parse((study / "study.toml").read_text("utf-8"))["tasks"]
    update_bank_settings(study, {task: {"bank": {"size": 96}} for task in tasks})
    (study / "objects").mkdir()
    for letter in "FGR":
        image = Image.new("L", (200, 200), 255)
        ImageDraw.Draw(image).text((50, 20), letter, 0, font_size=140)
        image.save(study / "objects" / f"{letter}.png")


def run_recipe_command(command_line):
    """Run `command_line`, with the pixels model instead of a participant, and return its study directory."""
    _, command, study, *_ = shlex.split(command_line)
    if command == "run":
        command_line = f"cubeturn score {study} --model pixels"
    run_command_line(command_line)
    if command == "init":
        prepare_recipe_study(Path(study))
    return Path(study)


@pytest.mark.slow
def test_every_recipe_ends_in_a_report(tmp_path, monkeypatch):
    """experiments/test_documented_sessions.py runs real sessions."""
    monkeypatch.chdir(tmp_path)
    study = None
    for language, code in list_code_blocks("recipes.md"):
        if language == "toml":
            update_bank_settings(study, tomlkit.parse(code))
        elif language == "console":
            for command_line in code.splitlines():
                study = run_recipe_command(command_line)
    assert len(list(tmp_path.glob("*/report/figures/*_overview.png"))) == 8


def test_command_reference_lists_exactly_the_options_of_each_command():
    rows = read_page("commands.md").splitlines()
    for name, command in iter_commands(get_command(app)):
        [row] = [row for row in rows if re.match(rf"\| `{name}[ `]", row)]
        flags = {parameter.opts[0] for parameter in command.params if parameter.opts[0].startswith("-")}
        assert set(re.findall(r"--[\w-]+", row)) == flags, name


def test_api_reference_names_every_export():
    page = read_page("python-api.md")
    assert [name for name in cubeturn.__all__ if not re.search(rf"`{name}[`(]", page)] == []


def test_every_command_has_an_api_function():
    function_names = {re.sub("[ -]", "_", name) for name, _ in iter_commands(get_command(app))}
    assert function_names - set(cubeturn.__all__) == {"import"}
    assert "import_data" in cubeturn.__all__


def list_anchors(page_path):
    """Return the anchor that GitHub generates for each heading."""
    headings = re.findall(r"^#+ (.*)", page_path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_every_relative_link_has_an_existing_file_and_anchor(page_path):
    for file_name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page_path.read_text("utf-8")):
        target_path = page_path.parent / file_name if file_name else page_path
        assert target_path.exists(), file_name
        if anchor:
            assert anchor in list_anchors(target_path), file_name
