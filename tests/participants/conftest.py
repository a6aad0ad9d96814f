import pytest

from cubeturn.api.study.loader import open_study
from cubeturn.participants.registry import (
    RECORD_FILE_NAME,
    Participant,
    get_participant_directory,
    register_participant,
)
from cubeturn.participants.store.journal import Journal
from cubeturn.participants.store.sidecars import read_sidecar


@pytest.fixture(scope="session")
def record_trials(session_sidecar):
    """Append a trial for each of `rts` to a participant's towers run, as a session does. A new id is registered."""

    def record(study, participant, rts, registered="2027-01-04T09:00:00.000+01:00", sealed=True, **sidecar_fields):
        path = get_participant_directory(study, participant) / "towers_run1.csv"
        if path.exists():
            journal = Journal.resume(path, read_sidecar(path.with_suffix(".json")), {})
        else:
            loaded_study = open_study(study)
            fields = {
                "protocol": loaded_study.get_session_config().get_protocol(loaded_study.get_procedure("towers")),
                "trials": 40,
            } | sidecar_fields
            sidecar = session_sidecar(participant, registered=registered, started=registered, **fields)
            if not path.with_name(RECORD_FILE_NAME).exists():
                register_participant(
                    study, Participant(participant, "human", sidecar.pilot, ["towers"], False, registered)
                )
            journal = Journal.start(path, sidecar)
        first_trial = path.read_bytes().count(b"\n") if path.exists() else 1
        for trial, rt in enumerate(rts, first_trial):
            labels = {"participant": participant, "observer": "human", "source": "people", "task": "towers"}
            labels |= {"run": path.stem, "pilot": journal.sidecar.pilot, "practice": False}
            journal.append(labels | {"trial": trial, "trial_id": f"t{trial}", "correct": True, "rt": rt})
        journal.close()
        if not sealed:
            journal.update_sidecar(sha256=None)
        return path

    return record
