"""The Methods and the caveats state only what the runs' records show."""

import re

import pytest

import cubeturn
from cubeturn.tasks.registry import BUNDLED_TASKS
from tests.support.reports import read_page_text, write_draft_report

pytestmark = pytest.mark.slow

RIG = {"refresh_hz": 119.9, "vsync": True, "keyboard": "psychtoolbox", "distance_cm": 57}


def write_page_text(study, section_id=None):
    return read_page_text(write_draft_report(study), section_id)


@pytest.fixture
def store_sessions(store_study, store_session):
    """Store a session for each participant of `table`. `protocol` and `design` override the task's defaults."""

    def store(table, protocol=(), design=(), rig=RIG, **sidecar_fields):
        study = store_study()
        defaults = BUNDLED_TASKS[table["task"].iloc[0]].settings()
        sidecar_fields["protocol"] = defaults.to_protocol() | dict(protocol)
        sidecar_fields["design"] = defaults.bank.model_dump(mode="json") | dict(design)
        for _, rows in table.groupby("participant"):
            store_session(study, rows, rig=rig, **{"trials": len(rows)} | sidecar_fields)
        return study

    return store


def test_methods_use_the_recorded_protocol_and_name_an_unfinished_run(store_sessions, towers):
    store_sessions(towers(people=1).assign(participant="try", pilot=True), {"sample": 9}, pilot=True)
    text = write_page_text(store_sessions(towers(people=1)[:3].assign(correct=True), {"sample": 0.25}, trials=96))
    for phrase in ["the sample (0.25 s)", "inverted towers of 5 blocks", "at 120 Hz", "001 (3 of 96 trials)", "Aulet"]:
        assert phrase in text
    for phrase in ["(9 s)", "different protocols", "in a t test", "two-sided", "Bayes"]:
        assert phrase not in text


def test_methods_omit_the_phases_that_a_protocol_disables(store_sessions, towers):
    rig = RIG | {"vsync": False, "keyboard": "window events"}
    study = store_sessions(towers(people=3), {"fixation": 0, "delay": 0, "feedback": 0}, rig=rig)
    text = write_page_text(study, "methods")
    assert not re.search("fixation|blank|with feedback|key-down| Hz|counterbalanced", text)
    assert "without feedback" in text
    assert "without vertical sync" in text


@pytest.mark.parametrize("task", ["rotation", "rotation-action", "towers"])
def test_imported_data_get_no_procedure_and_no_published_results(store_study, rotation, towers, task):
    report = write_draft_report(store_study(towers(people=3) if task == "towers" else rotation(people=3, task=task)))
    procedure_pattern = "judged wh|chose|could be rotated|Shepard|towers of|fixation|PsychoPy|keys"
    assert not re.search(procedure_pattern, read_page_text(report, "methods"))
    assert not re.search("Khazoum|Ganis|Aulet", read_page_text(report))


def test_custom_images_are_not_described_as_cubes(store_sessions, rotation):
    text = write_page_text(store_sessions(rotation(people=2), design={"conditions": "letters.csv"}))
    assert "The stimuli were custom images." in text
    assert not re.search("Shepard|renderings|Khazoum|Ganis", text)
    assert "line renderings of Shepard" in write_page_text(store_sessions(rotation(people=2)), "methods")


def test_page_omits_same_and_mirror_trials_when_pair_is_missing(store_study, rotation):
    assert not re.search("same trials|[Mm]irror", write_page_text(store_study(rotation(people=4).assign(pair=None))))


def test_methods_describe_only_the_tests_that_ran(store_study, rotation):
    text = write_page_text(store_study(rotation(angles=(60.0,)).assign(axis=None)), "methods")
    assert "Mirror and same pairs were compared" in text
    assert not re.search("line was fitted|ANOVA|axis|one-sided", text)


def test_caveat_counts_the_banks_that_are_pooled(store_study, towers):
    trials = towers(people=4)
    trials.loc[trials["participant"] > "002", "bank"] = "ba9876543210"
    assert "2 different protocols or banks" in write_page_text(store_study(trials), "findings")


def test_caveat_names_a_factor_that_was_not_imported(tmp_path, towers):
    trials = towers()[["participant", "distractor", "correct", "rt"]]
    trials.assign(orientation=["upright", "inverted"] * (len(trials) // 2)).to_csv(tmp_path / "lab.csv", index=False)
    import_result = cubeturn.import_data(tmp_path / "study", tmp_path / "lab.csv")
    assert "'orientation' splits the trials" in import_result.describe()
    assert "split the trials by orientation" in write_page_text(tmp_path / "study", "findings")
