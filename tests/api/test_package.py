"""The package's exports, their docstrings, and its import graph."""

import ast
import inspect
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

import grimp
import jedi
import numpy as np
import pytest
from PIL import Image

import cubeturn

LIBRARY_PACKAGES = ("core", "stimuli", "participants", "experiments", "model", "analysis", "tasks", "api")
DOCUMENTED_CALLABLES = [
    name for name in cubeturn.__all__ if inspect.isfunction(getattr(cubeturn, name)) or name in ("Task", "Column")
]


def test_import_loads_only_the_package_and_the_standard_library():
    code = "import sys; before = set(sys.modules); import cubeturn; print(*set(sys.modules) - before)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in module_names if name.partition(".")[0] not in sys.stdlib_module_names] == ["cubeturn"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", cubeturn.__version__)
    with pytest.raises(AttributeError, match="no attribute 'reprot'"):
        _ = cubeturn.reprot


def iter_nodes(path, node_type):
    return (node for node in ast.walk(ast.parse(Path(path).read_bytes())) if isinstance(node, node_type))


def test_editor_resolves_every_export_and_its_return_type(tmp_path):
    reexported_names = {alias.asname for alias in iter_nodes(cubeturn.__file__, ast.alias) if alias.asname}
    assert reexported_names == set(cubeturn.__all__)
    script = jedi.Script("import cubeturn\ncubeturn.report('s').", project=jedi.Project(tmp_path))
    assert {"results", "findings"} <= {completion.name for completion in script.complete()}


@pytest.mark.parametrize("name", DOCUMENTED_CALLABLES)
def test_docstring_describes_each_parameter(name):
    function = getattr(cubeturn, name)
    parameter_lines = re.findall(r"^([a-z_, ]+)\n    \S", inspect.getdoc(function), re.MULTILINE)
    documented_names = ", ".join(parameter_lines).split(", ")
    assert sorted(documented_names) == sorted(inspect.signature(function).parameters)


def has_literal_flag(value):
    if not isinstance(value, str) or "pip install" in value or "runs made with" in value:
        return False
    return bool(re.search(r"(?<![\w`-])--[a-z]", value))


def test_no_message_outside_the_cli_contains_a_literal_flag():
    """Flags must come from `format_option`, which formats them for a shell or for Python."""
    directories = [Path(find_spec(f"cubeturn.{name}").origin).parent for name in LIBRARY_PACKAGES]
    paths = [path for directory in directories for path in directory.rglob("*.py")]
    assert len(paths) > 100
    for path in paths:
        assert [node.value for node in iter_nodes(path, ast.Constant) if has_literal_flag(node.value)] == [], path
    with pytest.raises(cubeturn.UserError, match=r"^rt_unit does not take 'h'"):
        cubeturn.import_data("nowhere", "lab.csv", rt_unit="h")


def test_import_graph_has_no_cycle():
    graph = grimp.build_graph("cubeturn", cache_dir=None)
    assert len(graph.modules) > 100
    imports_by_module = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports_by_module).prepare()  # raises CycleError, which lists the cycle


@pytest.mark.slow
def test_accessors_return_the_stored_tables_images_and_meshes(tmp_path):
    section = {"bank": {"size": 64, "pool": 16, "practice_pool": 0}}
    cubeturn.init(tmp_path, settings={"rotation": section, "towers": section}, tasks=["rotation", "towers"])
    cubeturn.build(tmp_path)
    trial = cubeturn.trial_list(tmp_path, "towers").iloc[3]
    stored_image = Image.open(tmp_path / "banks" / "towers" / trial["right"])
    assert np.array_equal(cubeturn.picture(tmp_path, "towers", trial["trial_id"], "right"), stored_image)
    assert cubeturn.mesh(tmp_path, "rotation", "t0001").volume == pytest.approx(10)
    assert cubeturn.mesh(tmp_path, "towers", "t0001").volume == pytest.approx(5)
    assert cubeturn.responses(tmp_path).empty
    cubeturn.score(tmp_path, "pixels")
    assert cubeturn.responses(tmp_path).equals(cubeturn.report(tmp_path).trials)
    with pytest.raises(cubeturn.UserError, match="which must be one of left, right, got 'sample'"):
        cubeturn.picture(tmp_path, "rotation", "t0001", "sample")
