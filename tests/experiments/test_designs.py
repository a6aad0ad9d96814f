"""Groups, sessions and variants: their assignment, and their execution in a real window."""

import json
import time

import pandas as pd
import pytest

import cubeturn
from cubeturn import UserError
from cubeturn.api.study.loader import open_study
from cubeturn.participants.status.summary import describe_totals
from tests.support.planned_sessions import plan_session, store_planned_session
from tests.support.session_driver import assert_durations

SESSIONS = {"sessions": ["pre", "post"]}
GROUPS = {"groups": ["control", "trained"]}
DEMOGRAPHICS = {"choices": {"sex": ["female", "male"]}, "ranges": {"age": [18, 99]}}
VARIANTS = {"variants": {"inverted": {}, "upright": {"bank": {"orientation": "upright"}}}}


def get_test_trials(run):
    return run.bank.trials.set_index("trial_id").loc[run.plan.test]


def send_correct_responses(session, correct_responses, trial_count):
    for _ in range(trial_count):
        session.wait_for_pair()
        sidecar = session.read_sidecar()
        correct_response = correct_responses[sidecar["plan"]["test"][session.count_rows()]]
        [key] = [key for key, response in sidecar["keys"].items() if response == correct_response]
        time.sleep(0.2)  # A shorter RT would be excluded from the report.
        session.send_response(key)


def test_two_groups_complete_two_sessions_despite_a_kill(make_study, start_session):
    longer_fixation = {"group": "trained", "session": "post", "rotation": {"fixation": 0.2}}
    design = {**GROUPS, **SESSIONS, "stratify": ["sex"], "changes": [longer_fixation]}
    study = make_study(tasks=["rotation"], design=design, session=DEMOGRAPHICS, rotation={"bank": {"pool": 96}})
    cubeturn.build(study)
    correct_responses = cubeturn.trial_list(study, "rotation").set_index("trial_id")["answer"]

    def start_pilot(participant_id, session_name, *flags):
        return start_session(study, "rotation", "--pilot", *flags, participant_id=participant_id, session=session_name)

    demographic_flags = ["--demographic", "sex=Female", "--demographic", "age=23"]
    for participant_id, group in {"a": "control", "b": "trained"}.items():
        session = start_pilot(participant_id, "pre", "--group", group, *demographic_flags)
        send_correct_responses(session, correct_responses, 4)
        assert f"{participant_id} is due for post" in session.finish()
    session = start_pilot("a", "post")
    send_correct_responses(session, correct_responses, 2)
    session.kill()
    assert [record.state for record in cubeturn.status(study)] == ["complete", "unfinished", "complete", "due"]
    assert "has begun post" in start_pilot("a", "post").finish()
    for participant_id, flags, trial_count in [("a", ["--resume"], 2), ("b", [], 4)]:
        session = start_pilot(participant_id, "post", *flags)
        send_correct_responses(session, correct_responses, trial_count)
        assert "due" not in session.finish()

    trials = cubeturn.report(study, keep_all=True).trials
    assert trials.groupby(["group", "session"]).size().tolist() == [4] * 4
    assert trials["correct"].all()
    assert set(trials["sex"]) == {"female"}
    has_longer_fixation = (trials["group"] == "trained") & (trials["session"] == "post")
    assert_durations(trials[has_longer_fixation], fixation_duration=0.2)
    assert_durations(trials[~has_longer_fixation], fixation_duration=0.05)
    for _, participant_trials in trials.groupby("participant"):
        assert participant_trials.groupby("answer")["key"].nunique().max() == 1
        assert sorted(participant_trials.groupby("session")["form"].first()) == ["A", "B"]


@pytest.mark.slow
def test_sessions_use_parallel_forms_in_counterbalanced_order(make_study):
    study = make_study(tasks=["rotation"], design=SESSIONS, rotation={"test_trials": 32, "bank": {"pool": 160}})
    [built] = cubeturn.build(study)
    assert "pre and post each draw on their own form" in built.notes[0]
    forms = []
    for participant_id in "abcd":
        [pre] = store_planned_session(study, participant_id).runs
        [post] = store_planned_session(study, participant_id).runs
        assert not set(get_test_trials(pre)["mirror_pair"]) & set(get_test_trials(post)["mirror_pair"])
        for run in (pre, post):
            assert get_test_trials(run).groupby(["pair", "angle", "axis"]).size().tolist() == [2] * 16
        forms.append(pre.form.name + post.form.name)
    assert sorted(forms) == ["AB", "AB", "BA", "BA"]


@pytest.mark.slow
def test_build_rejects_a_bank_too_small_for_its_forms(make_study):
    with pytest.raises(UserError, match="too small to give 2 sessions"):
        cubeturn.build(make_study(tasks=["rotation"], design=SESSIONS))
    assert cubeturn.build(make_study(tasks=["rotation"], design=SESSIONS | {"parallel_forms": False}))


@pytest.mark.slow
def test_variants_share_items_and_run_in_counterbalanced_order(make_study):
    study = make_study(tasks=["towers"], towers={"test_trials": 8, **VARIANTS})
    inverted, upright = (built.bank for built in cubeturn.build(study))
    sample = inverted.trials["sample"][0]
    assert inverted.load_image(sample).rotate(180).tobytes() == cubeturn.picture(study, upright.name, "t0001").tobytes()
    sessions = [store_planned_session(study, participant_id) for participant_id in "ab"]
    assert sorted(session.runs[0].key.variant for session in sessions) == ["inverted", "upright"]
    for session in sessions:
        first, second = session.runs
        assert first.plan.test != second.plan.test
        assert sorted(first.plan.test) == sorted(second.plan.test)
        assert {first.bank.name, second.bank.name} == {"towers", "towers.upright"}
    assert set(cubeturn.score(study, "pixels").responses["variant"]) == {"inverted", "upright"}
    assert len(list(study.glob("models/pixels/*.csv"))) == 2


@pytest.mark.slow
def test_due_session_is_offered_and_out_of_order_sessions_are_rejected(make_study):
    study = make_study(tasks=["towers"], design={"sessions": ["pre", "mid", "post"], "parallel_forms": False})
    with pytest.raises(UserError, match="is new here"):
        plan_session(study, "007", session="post")
    assert not store_planned_session(study, "007").confirmation_prompt
    assert "Due for mid: 007." in describe_totals(cubeturn.status(study))
    assert "did pre" in plan_session(study, "007").confirmation_prompt
    assert not plan_session(study, "007", session="mid").confirmation_prompt
    with pytest.raises(UserError, match="Nothing was run"):
        cubeturn.run(study, "007", confirm=lambda question: False)
    with pytest.raises(UserError, match=r"has finished towers \(pre\)"):
        plan_session(study, "007", session="pre")
    assert store_planned_session(study, "007", session="post").notes == ["007 did not finish towers (mid)."]
    assert "did not complete towers (mid)" in cubeturn.report(study).findings[0]
    with pytest.raises(UserError, match="too late for mid"):
        plan_session(study, "007", session="mid")
    with pytest.raises(UserError, match="has finished every session"):
        plan_session(study, "007")
    with pytest.raises(UserError, match="no longer lists"):
        plan_session(make_study(tasks=["towers"], design={"sessions": ["t1", "t2"]}), "008")


def test_study_can_add_a_retest_session(make_study):
    store_planned_session(make_study(tasks=["towers"]), "007")
    study = make_study(tasks=["towers"], design=SESSIONS | {"parallel_forms": False})
    assert store_planned_session(study, "007").name == "post"
    assert cubeturn.responses(study)["session"].sort_values().tolist() == ["post", "pre"]


def test_group_or_session_override_is_not_a_protocol_change(make_study):
    changes = [
        {"session": "pre", "tasks": ["towers"]},
        {"group": "trained", "session": "post", "tasks": ["rotation"], "rotation": {"deadline": 5}},
        {"group": "control", "session": "post", "tasks": []},
    ]
    design = {**GROUPS, **SESSIONS, "assign": "entered", "changes": changes}
    study = make_study(design=design)
    for participant_id, group in {"a": "Trained", "b": "control"}.items():
        assert [str(run.key) for run in store_planned_session(study, participant_id, group=group).runs] == [
            "towers (pre)"
        ]
    [run] = store_planned_session(study, "a").runs
    assert (run.key.task, run.procedure.deadline) == ("rotation", 5)
    assert "Complete: 2" in next(describe_totals(cubeturn.status(study)))
    assert len(cubeturn.status(study, "b")) == 1
    store_planned_session(study, "c", group="trained")
    changes[1]["rotation"] = {"deadline": 6}
    with pytest.raises(UserError, match=r"deadline from 5\.0 to 6\.0"):
        plan_session(make_study(design=design), "c")


def test_invalid_demographic_is_requested_again_and_corrections_are_recorded(make_study):
    study = make_study(design=GROUPS | {"assign": "entered"}, session=DEMOGRAPHICS)
    inputs = iter(["Femal", " FEMALE", "230", "23", "patient", "control"])
    prompts = []

    def read_input(prompt):
        prompts.append(prompt)
        return next(inputs)

    participant = store_planned_session(study, "007", ask=read_input).participant
    assert (participant.demographics, participant.group) == ({"sex": "female", "age": "23"}, "control")
    assert "got 'Femal'" in prompts[1]
    assert "from 18 to 99" in prompts[3]
    with pytest.raises(UserError, match="from 18 to 99"):
        cubeturn.correct(study, "007", {"age": "230"})
    cubeturn.correct(study, "007", {"age": "32"}, "trained", "digits swapped")
    record = json.loads((study / "participants" / "007" / "participant.json").read_bytes())
    history = pd.DataFrame(record["corrections"])[["name", "was", "now", "reason"]].to_numpy().tolist()
    assert history == [["age", "23", "32", "digits swapped"], ["group", "control", "trained", "digits swapped"]]
    assert cubeturn.responses(study)[["age", "group"]].drop_duplicates().to_numpy().tolist() == [[32, "trained"]]


def test_random_group_cannot_be_passed_or_corrected(make_study):
    study = make_study(design=GROUPS | {"stratify": ["sex"]})
    with pytest.raises(UserError, match="balanced within sex"):
        plan_session(study, "007")
    with pytest.raises(UserError, match="assigned at random"):
        plan_session(study, "007", group="trained", demographics={"sex": "f"})
    assert (
        plan_session(study, "try", pilot=True, group="trained", demographics={"sex": "f"}).participant.group
        == "trained"
    )
    participant = store_planned_session(study, "007", demographics={"sex": "f"}).participant
    [other_group] = {*GROUPS["groups"]} - {participant.group}
    with pytest.raises(UserError, match="cannot be changed"):
        cubeturn.correct(study, "007", group=other_group)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"design": {"sessions": ["pre", "Pre"]}}, "differ only in case"),
        ({"design": {"groups": ["a/b"]}}, "part of a file name"),
        ({"design": {"stratify": ["sex"]}}, "stratify needs groups"),
        ({"design": SESSIONS | {"changes": [{"session": "psot"}]}}, "'psot', but design.sessions lists pre and post"),
        ({"design": SESSIONS | {"changes": [{"session": "pre", "deadline": 2}]}}, "deadline is not group, session"),
        ({"design": SESSIONS | {"changes": [{"session": "pre", "towers": {"dedline": 2}}]}}, "Did you mean deadline"),
        ({"design": GROUPS | {"changes": [{"group": "control", "tasks": []}]}}, "control no task"),
        ({"towers": {"variants": {"slow": {"sample": -1}}}}, "in the variant slow: towers.sample"),
        ({"towers": {"variants": {"a": {"left_key": "space"}}}}, "also a key of"),
        ({"session": {"ranges": {"age": [99, 18]}}}, r"ranges.age must be \[minimum, maximum\], got \[99, 18\]"),
        ({"session": {"ranges": {"age": [1, 2]}, "choices": {"age": ["1", "2"]}}}, "in both choices and ranges"),
    ],
)
def test_invalid_design_raises_an_error_that_names_the_cause(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        cubeturn.init(tmp_path, settings=settings)


def test_study_file_examples_are_valid_when_uncommented(tmp_path):
    path = cubeturn.init(tmp_path, settings={"design": {**GROUPS, "sessions": ["day-1", "day-2"]}})
    path.write_text(path.read_text("utf-8").replace("#   ", ""), "utf-8")
    runs = open_study(tmp_path).schedule.runs_by_group["trained"]
    assert [(run.procedure.test_trials, run.procedure.deadline) for run in runs] == [(192, 3), (192, 0)] * 2
