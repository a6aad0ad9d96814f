"""Sessions that are planned and stored without a window."""

from contextlib import closing
from dataclasses import replace

from cubeturn.api.study.loader import open_study
from cubeturn.core.json_records import get_timestamp
from cubeturn.experiments.session.preparation import SessionRequest, prepare_session
from cubeturn.experiments.session.recording import open_journal
from cubeturn.participants.registry import register_participant


def plan_session(study, participant_id, task=None, **options):
    return prepare_session(open_study(study).get_session_config(), SessionRequest(participant_id, task, **options))


def store_planned_session(study, participant_id, *, ended="complete", run_count=None, **options):
    """Store one trial of each of the first `run_count` runs of the next session, and return that session."""
    config = open_study(study).get_session_config()
    session = prepare_session(config, SessionRequest(participant_id, **options))
    participant = replace(session.participant, registered=session.participant.registered or get_timestamp())
    register_participant(study, participant)
    for run in session.runs[:run_count]:
        with closing(open_journal(config, participant, run, {"rig": {}})) as journal:
            if not run.stored:
                journal.append(
                    {"participant": participant_id, "observer": "human", **run.key._asdict(), "correct": True}
                )
            journal.update_sidecar(ended=ended)
    return session
