"""Changes to variants, task code and groups after participants have run."""

import json

import pytest

import cubeturn
from cubeturn import UserError
from tests.support.paths import ROOT
from tests.support.planned_sessions import plan_session, store_planned_session

EXAMPLE = ROOT / "examples" / "three_objects.py"
HELPER_FILES = {
    "durations.py": "from toolbox import limits\n",
    "toolbox/limits.py": "from .units import SCALE\n",
    "toolbox/units.py": "SCALE = 1\n",
    "deferred.py": "VALUE = 1\nOTHER = 2\n",
    "dynamic.py": "VALUE = 1\n",
    "unrelated.py": "VALUE = 1\n",
}
HELPER_IMPORTS = "\nimport durations\n__import__('dyn' + 'amic')\ndef load_later():\n    import deferred\n"


def store_first_run(study, participant_id, **options):
    """Store one trial of the first run of the participant's next session, and return that run."""
    return store_planned_session(study, participant_id, run_count=1, **options).runs[0]


def delete_sidecar_field(study, field):
    """Make the sidecars look as if an earlier release had written them."""
    for path in study.glob("participants/*/*_run1.json"):
        sidecar = json.loads(path.read_bytes())
        sidecar.pop(field, None)
        path.write_text(json.dumps(sidecar))


@pytest.fixture
def set_variants(make_study):
    return lambda names: make_study(tasks=["towers"], towers={"variants": {name: {} for name in names}})


@pytest.mark.slow
@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize(
    ("before", "after"), [("ab", "ac"), ("ab", "cb"), ("ab", "abc"), ("ab", "a"), ("ab", "b"), ("ab", ""), ("", "ab")]
)
def test_changed_variants_stop_real_sessions_until_restored(set_variants, before, after, is_recorded):
    study = set_variants(before)
    store_first_run(study, "001")
    if not is_recorded:
        delete_sidecar_field(study, "variants")
    set_variants(after)
    for participant_id, options in [("001", {"resume": True}), ("002", {"accept_change": True})]:
        with pytest.raises(UserError, match=r"001 began towers with .* Restore \[towers.variants\]"):
            plan_session(study, participant_id, **options)
    assert plan_session(study, "try", pilot=True).runs
    assert plan_session(set_variants(before[::-1]), "002").notes == []


def test_variants_can_change_after_a_pilot(set_variants):
    store_first_run(set_variants("ab"), "try", pilot=True)
    assert {run.key.variant for run in plan_session(set_variants("cd"), "001").runs} == {"c", "d"}


@pytest.mark.parametrize("is_recorded", [True, False])
def test_unstarted_session_can_gain_variants(make_study, is_recorded):
    settings = {"tasks": ["towers"], "towers": {"variants": {"a": {}}}}
    design = {"sessions": ["pre", "post"], "parallel_forms": False}
    study = make_study(**settings, design=design)
    store_first_run(study, "001")
    if not is_recorded:
        delete_sidecar_field(study, "variants")
    make_study(**settings, design=design | {"changes": [{"session": "post", "towers": {"variants": {"b": {}}}}]})
    assert store_first_run(study, "001").key == ("post", "towers", "a")
    assert [run.key.variant for run in plan_session(study, "001", resume=True).runs] == ["b"]


@pytest.fixture
def custom_study(tmp_path):
    """A study of a custom task with helper modules, in which 001 has an unfinished run."""
    for name, source in {**HELPER_FILES, "task.py": EXAMPLE.read_text("utf-8") + HELPER_IMPORTS}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source, "utf-8", newline="\n")
    procedure = {"practice_trials": 0, "test_trials": 3, "bank": {"size": 64, "pool": 12, "practice_pool": 0}}
    cubeturn.init(tmp_path, settings={"three-objects": procedure}, tasks=[tmp_path / "task.py"])
    cubeturn.build(tmp_path)
    store_first_run(tmp_path, "001", ended=None)
    return tmp_path


def append_statement(path):
    path.write_bytes(path.read_bytes() + b"EDITED = True\n")


def test_edit_of_any_imported_file_blocks_resume_until_restored(custom_study):
    sidecar = json.loads((custom_study / "participants" / "001" / "three-objects_run1.json").read_bytes())
    assert set(sidecar["code_hashes"]) == {"task.py", *HELPER_FILES} - {"unrelated.py"}
    for name in sidecar["code_hashes"]:
        original = (custom_study / name).read_bytes()
        append_statement(custom_study / name)
        with pytest.raises(UserError, match=f"began it: the code of {name}. One run cannot mix"):
            plan_session(custom_study, "001", resume=True, accept_change=True)
        (custom_study / name).write_bytes(original)
    assert plan_session(custom_study, "001", resume=True).runs[0].stored


def test_edited_code_requires_accept_change_once(custom_study):
    append_statement(custom_study / "task.py")
    with pytest.raises(UserError, match=r"the code of task.py.*accept_change=True"):
        plan_session(custom_study, "002")
    store_first_run(custom_study, "002", accept_change=True)
    assert plan_session(custom_study, "003").notes == []


def test_line_endings_and_unimported_files_are_not_code_changes(custom_study):
    append_statement(custom_study / "unrelated.py")
    for path in custom_study.rglob("*.py"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert plan_session(custom_study, "001", resume=True).notes == []


def test_run_without_code_hashes_resumes_and_records_them_from_then_on(custom_study):
    delete_sidecar_field(custom_study, "code_hashes")
    append_statement(custom_study / "task.py")
    assert plan_session(custom_study, "002").notes == []
    assert store_first_run(custom_study, "001", ended=None, resume=True).stored
    append_statement(custom_study / "task.py")
    with pytest.raises(UserError, match=r"the code of task\.py"):
        plan_session(custom_study, "001", resume=True)


@pytest.mark.parametrize("patient_tasks", [["rotation", "towers"], ["towers"]])
def test_unfinished_run_keeps_its_protocol_after_a_group_correction(make_study, patient_tasks):
    change = {"group": "patient", "tasks": patient_tasks, "rotation": {"deadline": 5}, "towers": {"deadline": 6}}
    design = {"groups": ["control", "patient"], "assign": "entered", "changes": [change]}
    study = make_study(tasks=["rotation", "towers"], design=design, session={"counterbalance_order": False})
    original = store_first_run(study, "001", ended=None, group="control")
    cubeturn.correct(study, "001", group="patient")

    assert cubeturn.next_session(study, "001").state == "begun"
    resumed, following = plan_session(study, "001", resume=True).runs
    assert (resumed.key, resumed.protocol, resumed.plan) == (original.key, original.protocol, original.plan)
    assert (resumed.procedure.deadline, following.procedure.deadline) == (0, 6)

    store_first_run(study, "001", resume=True)
    assert resumed.stored.sidecar.group == "control"
    assert [run.key.task for run in plan_session(study, "001", resume=True).runs] == ["towers"]


def test_setting_omitted_from_the_stored_protocol_blocks_resume_once_set(make_study):
    run = store_first_run(make_study(), "007", task="rotation", ended=None, pilot=True)
    assert "exposure" not in run.protocol
    with pytest.raises(UserError, match=r"exposure from its default to 0.2"):
        plan_session(make_study(rotation={"exposure": 0.2}), "007", "rotation", pilot=True, resume=True)


def test_merged_run_with_other_variants_blocks_only_its_own_participant(set_variants, tmp_path):
    other_copy = set_variants("cd").copy(tmp_path / "other")
    store_first_run(other_copy, "B01")
    study = set_variants("ab")
    store_first_run(study, "A01")
    cubeturn.merge(study, other_copy, accept_change=True)
    assert {run.key.variant for run in plan_session(study, "A02").runs} == {"a", "b"}
    with pytest.raises(UserError, match="B01 began towers with the variants c and d"):
        plan_session(study, "B01", resume=True)
    with pytest.raises(UserError, match=r"Restore \[towers.variants\]"):
        plan_session(set_variants("ef"), "A02")
