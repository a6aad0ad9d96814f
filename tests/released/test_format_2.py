"""Tests specific to the format 2 study, which commit 7c06eee stored."""

import pytest

import cubeturn
from cubeturn.api.study.loader import open_study
from cubeturn.experiments.session.preparation import SessionRequest, prepare_session
from tests.support.released_studies import extract_released_study


@pytest.fixture
def study(tmp_path):
    return extract_released_study(2, tmp_path)


def test_status_lists_every_participant(study):
    states = {}
    for record in cubeturn.status(study):
        states.setdefault(record.participant, set()).add(record.state)
    assert states == {
        "001": {"complete"},
        "002": {"complete"},
        "003": {"withdrawn"},
        "004": {"complete", "unfinished", "due"},
        "005": {"complete", "due"},
        "try": {"complete", "due", "not begun"},
        **{f"W{number}": {"imported"} for number in range(1, 5)},
    }
    assert cubeturn.next_participant(study).endswith("-006")


def test_second_session_shows_no_object_of_the_first(study):
    loaded_study = open_study(study)
    [post] = prepare_session(loaded_study.get_session_config(), SessionRequest("005", "rotation")).runs
    [pre] = [run for run in loaded_study.scan_store().runs if run.path.match("005/pre_rotation_run1.csv")]
    objects = post.bank.trials.set_index("trial_id")["mirror_pair"]
    assert post.key.session == "post"
    assert set(objects[post.plan.test]).isdisjoint(objects[pre.sidecar.plan.test])


def test_renamed_variant_is_rejected(study):
    config_path = study / "study.toml"
    config_path.write_text(config_path.read_text("utf-8").replace("variants.inverted]", "variants.flipped]"), "utf-8")
    with pytest.raises(cubeturn.UserError, match=r"inverted and upright, and .* flipped and upright"):
        prepare_session(open_study(study).get_session_config(), SessionRequest("005"))


@pytest.mark.slow
def test_export_and_score_cover_every_participant_and_variant(study, tmp_path):
    assert len(cubeturn.export(study, tmp_path / "bids")) == 8
    cubeturn.score(study, "pixels", simulate=2, task="towers")
    simulated = cubeturn.responses(study).query("source == 'pixels' and observer == 'simulated'")
    assert simulated.groupby("variant")["participant"].nunique().to_dict() == {"inverted": 2, "upright": 2}
