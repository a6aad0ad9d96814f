import pandas as pd
import pytest

from cubeturn.analysis.cohorts import build_cohorts, mark_exclusions
from cubeturn.participants.exclusion_rules import KEEP_ALL, Exclusions
from cubeturn.participants.response_table import collect_columns, conform_table
from cubeturn.tasks.registry import BUNDLED_TASKS


def get_exclusion_reasons(trials, rules):
    responses = conform_table(trials, collect_columns(BUNDLED_TASKS.values()))
    return mark_exclusions(responses, build_cohorts(responses, BUNDLED_TASKS, rules))["excluded"]


@pytest.fixture
def invalid_trials(rotation):
    """Return trials that violate each default rule."""
    trials = rotation(people=6).assign(dropped_frames=0)
    participant_ids = trials["participant"]
    trials.loc[participant_ids == "002", "pilot"] = True
    trials.loc[participant_ids == "003", "rt"] = 0.25
    trials.loc[participant_ids == "004", "correct"] = [True, False] * 24
    trials.loc[0:3, "rt"] = [0.1, 815, 40, 2]
    trials.loc[3, "dropped_frames"] = 3
    trials.loc[4, "practice"] = True
    return trials


def test_default_rules_label_each_violation(invalid_trials):
    reasons = get_exclusion_reasons(invalid_trials, Exclusions(participants=["005"]))
    assert reasons[:6].tolist() == ["min_rt", "max_rt", "outlier_sd", "dropped_frames", "practice", ""]
    by_participant = reasons.groupby(invalid_trials["participant"]).agg(set)
    assert by_participant["002":"005"].tolist() == [{"pilots"}, {"min_median_rt"}, {"min_accuracy"}, {"participants"}]


def test_keep_all_excludes_only_practice(invalid_trials):
    assert get_exclusion_reasons(invalid_trials, KEEP_ALL).value_counts().to_dict() == {
        "": len(invalid_trials) - 1,
        "practice": 1,
    }


def test_min_trials_excludes_participant_below_the_limit(rotation):
    trials = rotation(people=2)[:58]
    assert get_exclusion_reasons(trials, Exclusions(min_trials=11))[48:].eq("min_trials").all()
    assert not get_exclusion_reasons(trials, Exclusions(min_trials=10)).eq("min_trials").any()


def test_outlier_rule_retains_a_slow_condition(rotation):
    trials = rotation(people=1, repeats=20)
    is_slow = (trials["angle"] == 180) & (trials["pair"] == "same")
    trials.loc[is_slow, "rt"] *= 8
    assert get_exclusion_reasons(trials, Exclusions(max_rt=0))[is_slow].ne("").sum() <= 1


def test_timeout_is_included_as_an_error(rotation, compute_results):
    trials = rotation(people=1).assign(correct=True)
    trials.loc[:11, ["rt", "correct", "outcome"]] = [None, False, "timeout"]
    results = compute_results(trials, rules=Exclusions(outlier_sd=0))
    assert results.loc[("accuracy", "all"), "estimate"] == 0.75


def test_models_and_robots_are_never_excluded(rotation, build_model_trials):
    human_trials = rotation(people=1)
    robot = human_trials.assign(observer="robot", source="robot", pilot=True, rt=0.05)
    trials = pd.concat([build_model_trials(human_trials, correct=False), robot], ignore_index=True)
    assert get_exclusion_reasons(trials, Exclusions()).eq("").all()


def test_shown_again_excludes_a_repeated_trial(rotation):
    trials = rotation(people=2)
    trials["shown_again"] = pd.Series({5: True}, dtype="boolean")
    assert get_exclusion_reasons(trials, Exclusions())[5] == "shown_again"
    assert get_exclusion_reasons(trials, KEEP_ALL)[5] == ""


def test_display_lag_is_subtracted_from_the_affected_rts(rotation, compute_results):
    trials = rotation(people=6)
    lag = trials["participant"].map({"001": 0.03, "002": 0.012})
    delayed_trials = trials.assign(rt=trials["rt"] + lag.fillna(0), display_lag=lag)
    pd.testing.assert_frame_equal(compute_results(delayed_trials), compute_results(trials))


@pytest.mark.parametrize(("timeout_count", "is_excluded"), [(24, False), (33, False), (34, True)])
def test_min_accuracy_ignores_timeouts_up_to_half_of_the_trials(rotation, timeout_count, is_excluded):
    trials = rotation(people=1).assign(correct=True)
    trials.loc[: timeout_count - 1, ["rt", "correct", "outcome"]] = [None, False, "timeout"]
    assert get_exclusion_reasons(trials, Exclusions()).eq("min_accuracy").all() == is_excluded


def test_min_completion_keeps_a_session_that_is_short_by_design(rotation):
    pre = rotation(people=4).assign(session="pre")
    post = rotation(people=4, repeats=1).assign(session="post")[:-9]
    trials = pd.concat([pre, post], ignore_index=True)
    excluded = trials[get_exclusion_reasons(trials, Exclusions()) == "min_completion"]
    assert excluded[["participant", "session"]].value_counts().to_dict() == {("004", "post"): 7}
