import ast
from importlib.metadata import distribution

from cubeturn.core.keys import KEY_NAMES, STOP_KEY, fill_placeholders


def test_psychopy_defines_every_key_name_on_every_system():
    source = distribution("psychopy").locate_file("psychopy/hardware/keyboard.py").read_text(encoding="utf-8")
    assignments = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
    values_by_name = {ast.unparse(node.targets[0]): node.value for node in assignments}
    for system in ("Win", "Mac", "Linux"):
        assert {*KEY_NAMES, STOP_KEY} <= set(ast.literal_eval(values_by_name[f"keyNames{system}"]).values())


def test_fill_placeholders_preserves_other_braces():
    assert fill_placeholders("{same} :-} {0.__class__} {{x}}", same="{x}") == "{x} :-} {0.__class__} {{x}}"
