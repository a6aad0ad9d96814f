"""Merging the data of other copies of a study."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..core.errors import UserError
from ..core.gc_tuning import raise_gc_threshold
from ..core.messages import format_command, format_option

if TYPE_CHECKING:
    from ..participants.response_table import Columns
    from ..participants.store.scan import StoreSnapshot
    from ..participants.study_merge.copies import StudyCopy
    from ..participants.study_merge.protocols import StudySettings
    from ..participants.study_merge.summary import MergeResult
    from .study.loader import Study


@raise_gc_threshold()
def merge(
    study: str | Path,
    others: str | Path | Sequence[str | Path],
    *,
    prefix: str = "",
    same: str | Sequence[str] = (),
    distinct: str | Sequence[str] = (),
    prefer: Literal["study", "other"] | None = None,
    accept_change: bool = False,
) -> MergeResult:
    """Add the data of other copies of a study: all of them, or none. `describe()` of the result lists the changes.

    A participant who withdrew in any copy is deleted from `study`, with the report. `others` are only read.

    Parameters
    ----------
    study
        The directory of the study that receives the data.
    others
        The directories of the other copies.
    prefix
        Put before the id of each participant of the other copy whose id denotes another participant in `study`.
    same
        Ids that denote the same participant in both copies, where no record shows it.
    distinct
        Ids whose responses match another participant's only by chance.
    prefer
        Which version of a conflicting run, import, correction, metadata value, model table or import mapping is
        used: "study" or "other".
    accept_change
        Add runs whose protocol or bank differs from the study's.

    Examples
    --------
    >>> print(cubeturn.merge("study", "usb/study").describe())
    """
    from ..analysis.report.files import list_report_files
    from ..core.transaction import lock_study
    from ..participants.study_merge.copies import read_study_copy
    from ..participants.study_merge.options import MergeOptions
    from ..participants.study_merge.plan import apply_plan, plan_merge
    from ..participants.study_merge.summary import summarise_merge
    from .study.loader import open_study

    loaded_study = open_study(study)
    directories = _list_directories(loaded_study.directory, others)
    options = MergeOptions(prefix, _to_list(same), _to_list(distinct), prefer, accept_change)
    if prefer not in (None, "study", "other"):
        raise UserError(f"{format_option('prefer')} must be study or other, got {prefer!r}.")
    if len(directories) > 1 and (prefix or same or distinct or prefer):
        names = ", ".join(map(format_option, ("prefix", "same", "distinct", "prefer")))
        raise UserError(f"The options {names} apply to one copy, got {len(directories)}. Merge them one at a time.")
    with lock_study(loaded_study.directory):
        store = _check_withdrawals(loaded_study.scan_store(models=True).check_integrity())
        copies = [_read_other_copy(directory, loaded_study.columns) for directory in directories]
        plan = plan_merge(
            read_study_copy(store), copies, loaded_study.tasks, _read_study_settings(loaded_study), options
        )
        changed = apply_plan(plan, list_report_files(loaded_study.directory) if plan.removed_ids else [])
    return summarise_merge(plan, changed)


def _to_list(participant_ids: str | Sequence[str]) -> list[str]:
    return [participant_ids] if isinstance(participant_ids, str) else list(participant_ids)


def _list_directories(study: Path, others: str | Path | Sequence[str | Path]) -> list[Path]:
    """Return each copy once, sorted, so that the result does not depend on the order of `others`."""
    from .study.config import FILE_NAME, get_study_directory

    directories = {}
    for directory in map(get_study_directory, [others] if isinstance(others, str | Path) else others):
        if directory.name == "participants" and not (directory / FILE_NAME).is_file():
            directory = directory.parent
        if not (directory / FILE_NAME).is_file() and not (directory / "participants").is_dir():
            raise UserError(f"{directory} is not a copy of a study: it has no {FILE_NAME} and no participants/.")
        if directory.samefile(study):
            raise UserError(f"{directory} is the study itself. Name another copy of it.")
        directories[directory.resolve()] = directory
    if not directories:
        raise UserError(f"Name a copy to merge: {format_command('merge', study, 'OTHER')}")
    return [directories[path] for path in sorted(directories)]


def _check_withdrawals(store: StoreSnapshot) -> StoreSnapshot:
    """Return `store`. Raise `UserError` if it has data under a withdrawn id, which may be another participant's."""
    if store.pending_deletions:
        raise UserError(
            f"Nothing was merged. The study still has data of {min(store.pending_deletions)}, who has withdrawn. "
            f"To see how to resolve that, run: {format_command('status', store.study_directory)}"
        )
    return store


def _read_other_copy(directory: Path, columns: Columns) -> StudyCopy:
    """Read the data in `directory`. No file there is written, locked or executed, and its study file is not read."""
    from ..core.transaction import has_pending_transaction
    from ..participants.store.scan import scan_store
    from ..participants.study_merge.copies import read_study_copy

    if has_pending_transaction(directory):
        raise UserError(
            f"Nothing was merged. A command is changing {directory}, or was interrupted there. Run this on it, or on a "
            f"writable copy of it, and merge again: {format_command('status', directory)}"
        )
    store = scan_store(directory, columns, include_models=True)
    # A damaged table of a model is skipped, because `score` recomputes it.
    issues = [issue for issue in store.issues if not issue.path.is_relative_to(directory / "models")]
    return read_study_copy(replace(store, issues=issues).check_integrity())


def _read_study_settings(study: Study) -> StudySettings:
    from ..participants.study_merge.protocols import RunProtocol, StudySettings
    from ..stimuli.banks.manifest import FILE_NAME, read_manifest

    built_banks = [name for name in study.schedule.banks if (study.directory / "banks" / name / FILE_NAME).is_file()]
    bank_hashes = {name: read_manifest(study.directory, name).hash for name in built_banks}
    session_config = study.get_session_config()
    protocols = {
        (group, scheduled_run.key): RunProtocol(
            session_config.get_protocol(scheduled_run.procedure), bank_hashes.get(scheduled_run.bank)
        )
        for group, scheduled_runs in study.schedule.runs_by_group.items()
        for scheduled_run in scheduled_runs
    }
    return StudySettings(study.schedule, protocols, bank_hashes)
