"""Reporting participants' status, correcting their records, and withdrawing them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.messages import format_option

if TYPE_CHECKING:
    from ..participants.registry import Correction
    from ..participants.status.run_status import TaskStatus


def correct(
    study: str | Path,
    participant: str,
    demographics: Mapping[str, str] | None = None,
    group: str | None = None,
    reason: str = "",
) -> list[Correction]:
    """Correct a participant's record, and return the corrections, which are also logged in `participant.json`.

    Parameters
    ----------
    study
        The study directory.
    participant
        The participant's id.
    demographics
        The correct values, by field name.
    group
        The correct group. A randomly assigned group cannot be changed.
    reason
        Stored with each correction.

    Examples
    --------
    >>> cubeturn.correct("study", "007", {"age": "23"}, reason="typed 32")
    """
    from ..core.json_records import write_record
    from ..experiments.session.enrolment import check_demographics, check_group
    from ..participants.registry import RECORD_FILE_NAME, apply_corrections, get_participant_directory, lock_participant
    from .study.loader import open_study

    loaded_study = open_study(study)
    if not demographics and not group:
        demographics_option = format_option("demographics", {"NAME": "VALUE"})
        raise UserError(f"No correction was specified. Pass {demographics_option} or {format_option('group')}.")
    session_config = loaded_study.get_session_config()
    with lock_participant(loaded_study.directory, participant):
        store = loaded_study.scan_store().check_integrity(participant)
        record = next((record for record in store.participants if record.id == participant), None)
        if record is None:
            raise UserError(
                f"No participant is registered as {participant!r}. Check the id. For an imported participant, fix the "
                f"spreadsheet and import it with {format_option('people', 'FILE')} {format_option('replace', True)}."
            )
        valid_demographics = check_demographics(session_config, demographics or {})
        valid_group = check_group(session_config, group) if group else group
        corrected_record = apply_corrections(record, valid_demographics, valid_group, reason)
        record_path = get_participant_directory(loaded_study.directory, participant) / RECORD_FILE_NAME
        write_record(record_path, corrected_record)
    return corrected_record.corrections[len(record.corrections) :]


def status(study: str | Path, participant: str | None = None) -> list[TaskStatus]:
    """Return each participant's progress and data quality in each task, and any file that blocks a report.

    `pandas.DataFrame` converts the records to a table.

    Parameters
    ----------
    study
        The study directory.
    participant
        Return only the records with this id.
    """
    from ..participants.status.summary import summarise_status
    from .study.loader import open_study

    loaded_study = open_study(study)
    store = loaded_study.scan_store(models=not participant)
    summary = summarise_status(store, loaded_study.tasks, loaded_study.schedule, loaded_study.settings.exclusions)
    return [record for record in summary.to_records() if participant in (None, record.participant)]


def withdraw(
    study: str | Path,
    participant: str,
    confirm: Callable[[], bool] = lambda: True,
    announce: Callable[[str], object] = warnings.warn,
) -> bool:
    """Permanently delete a participant's data and the report. Return whether the deletion was confirmed.

    If a file cannot be deleted, the error names it, and every analysis excludes the participant meanwhile.

    Parameters
    ----------
    study
        The study directory.
    participant
        The participant's id. Case and leading zeros are ignored.
    confirm
        Called before anything is deleted; returns whether to proceed.
    announce
        Called with a message on another spelling of the id, or on files that remain as cubeturn did not write them.
    """
    from ..analysis.report.files import list_report_files
    from ..participants.withdrawal.erasure import erase_participant
    from .study.config import get_study_directory, read_settings

    study_directory = get_study_directory(study)
    read_settings(study_directory)  # Not `open_study`: a broken custom task must not block a withdrawal.
    return erase_participant(
        study_directory, participant, confirm, announce, lambda: list_report_files(study_directory)
    )
