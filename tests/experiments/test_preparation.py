"""The checks that `run` makes before it opens a window."""

from types import SimpleNamespace

import pandas as pd
import pytest

import cubeturn
from cubeturn.api.study.loader import open_study
from cubeturn.core.errors import UserError
from cubeturn.experiments.session.preparation import SessionRequest, prepare_session
from tests.support.planned_sessions import plan_session, store_planned_session


def store_rotation_run(study, participant_id, ended=None, **options):
    return store_planned_session(study, participant_id, task="rotation", ended=ended, **options)


def list_task_names(session):
    return [run.key.task for run in session.runs]


def test_repeated_id_requires_resume_or_a_new_task(make_study):
    study = make_study()
    first_session = store_rotation_run(study, "007")
    for task in (None, "rotation"):
        with pytest.raises(UserError, match="add resume=True"):
            plan_session(study, "007", task)
    assert list_task_names(plan_session(study, "007", "towers")) == ["towers"]
    resumed = plan_session(study, "007", resume=True)
    assert list_task_names(resumed) == first_session.participant.task_order
    assert resumed.runs[0].plan == first_session.runs[0].plan


def test_finished_task_is_not_run_again(make_study):
    study = make_study()
    store_rotation_run(study, "007", ended="complete")
    assert sorted(list_task_names(plan_session(study, "007", resume=True))) == ["rotation-action", "towers"]
    with pytest.raises(UserError, match="has finished rotation"):
        plan_session(study, "007", "rotation", resume=True)


@pytest.mark.parametrize(
    ("session_request", "message"),
    [
        (SessionRequest("7"), "too similar to the id 007"),
        (SessionRequest("007", pilot=True, resume=True), "is a real participant"),
        (SessionRequest("try", resume=True), "is a pilot"),
        (SessionRequest("008", resume=True), "nothing to resume"),
        (SessionRequest("withdrawn"), "has withdrawn"),
        (SessionRequest("0xFB"), "imported"),
        (SessionRequest("008", "tower"), "not among this study's tasks"),
    ],
)
def test_conflicting_request_is_rejected(make_study, store_table, session_request, message):
    study = make_study()
    store_rotation_run(study, "007")
    store_rotation_run(study, "try", pilot=True)
    store_rotation_run(study, "withdrawn")
    cubeturn.withdraw(study, "withdrawn")
    imported = pd.DataFrame({"participant": ["0xFB"], "observer": "human"})
    store_table(study, imported, task="rotation")
    with pytest.raises(UserError, match=message):
        prepare_session(open_study(study).get_session_config(), session_request)


def test_pilots_do_not_affect_counterbalancing(make_study):
    study = make_study()
    store_rotation_run(study, "try", pilot=True)
    sessions = [store_rotation_run(study, participant_id) for participant_id in "ab"]
    assert sorted(session.participant.keys_swapped for session in sessions) == [False, True]


def test_changed_protocol_requires_accept_change_and_blocks_resume(make_study):
    store_rotation_run(make_study(), "007")
    study = make_study(rotation={"deadline": 5})
    with pytest.raises(UserError, match=r"deadline from 0.0 to 5.0.*accept_change=True"):
        plan_session(study, "008")
    with pytest.raises(UserError, match="One run cannot mix"):
        plan_session(study, "007", resume=True, accept_change=True)
    assert "deadline" in plan_session(study, "try", pilot=True).notes[0]
    assert "deadline" in store_rotation_run(study, "008", accept_change=True).notes[0]
    assert plan_session(study, "009").notes == []


def test_changed_instruction_image_is_a_protocol_change(make_study):
    study = make_study(rotation={"instructions": ["intro.png"]})
    with pytest.raises(UserError, match=r"intro\.png cannot be read"):
        plan_session(study, "007")
    first_image, second_image = sorted((study / "banks" / "rotation").rglob("*.png"))[:2]
    (study / "intro.png").write_bytes(first_image.read_bytes())
    store_rotation_run(study, "007")
    (study / "intro.png").write_bytes(second_image.read_bytes())
    with pytest.raises(UserError, match="instruction_pictures"):
        plan_session(study, "008")


def test_stale_replaced_or_altered_bank_is_rejected(make_study):
    with pytest.raises(UserError, match=r"seed from 1 to 2.*cubeturn.build"):
        plan_session(make_study(seed=2), "007")
    study = make_study()
    run = store_rotation_run(study, "007").runs[0]
    manifest = study / "banks" / "rotation" / "manifest.json"
    manifest.write_text(manifest.read_text().replace(run.bank.hash, "0" * 64))
    with pytest.raises(UserError, match="began it: the bank"):
        plan_session(study, "008")
    image_name = run.bank.trials.set_index("trial_id").loc[run.plan.test[-1], "right"]
    run.bank.get_image_path(image_name).write_bytes(b"")
    with pytest.raises(UserError, match="missing or altered"):
        plan_session(study, "007", resume=True)


def test_nearly_full_disk_is_rejected(make_study, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=3e6))
    with pytest.raises(UserError, match="only 3 MB free"):
        plan_session(make_study(), "007")


def test_integrity_issue_blocks_only_its_own_participant(make_study):
    study = make_study()
    store_rotation_run(study, "007")
    table_path = study / "participants" / "007" / "rotation_run1.csv"
    table_path.with_name("rotation_run1 - Copy.csv").write_bytes(table_path.read_bytes())
    assert "Copy.csv is a copy" in plan_session(study, "008").notes[0]
    with pytest.raises(UserError, match=r"Copy.csv is a copy"):
        plan_session(study, "007", resume=True)
