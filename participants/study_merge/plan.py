"""The plan of a merge: computing it from the copies, and applying it to the study."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import UserError
from ...core.messages import format_command, format_option
from ...core.task import Task
from ...core.transaction import open_transaction
from ..metadata.dataset import AttributeValue, iter_metadata_values, iter_registration_values, reconcile_values
from ..registry import lock_participant
from ..response_table import collect_columns
from ..withdrawal.file_removal import remove_empty_parents
from ..withdrawal.records import WithdrawalIndex
from .archive import merge_archives
from .copies import StudyCopy
from .identities import check_same_ids, match_ids
from .imports import find_obsolete_imports, merge_imports
from .mappings import merge_mappings
from .models import merge_models
from .options import MergeOptions, abort_merge
from .protocols import StudySettings, check_protocols
from .registrations import merge_metadata, merge_registrations
from .renaming import get_attachment_owner, rename_participants
from .sessions import merge_sessions
from .withdrawals import apply_withdrawals, combine_records, rename_records


@dataclass(frozen=True)
class MergePlan:
    """The study before and after a merge. Nothing is written until `apply_plan`."""

    before: StudyCopy
    after: StudyCopy
    removed_ids: list[str]  # participants of the study who withdrew in another copy
    prefixed_ids: dict[str, str]
    notes: list[str]


def plan_merge(
    study: StudyCopy,
    others: Sequence[StudyCopy],
    tasks: Mapping[str, Task],
    settings: StudySettings,
    options: MergeOptions,
) -> MergePlan:
    """Return the plan that adds `others` to `study`. Raise `UserError` at a conflict that `options` do not resolve."""
    plan = MergePlan(study, study, [], {}, [])
    for other in others:
        try:
            plan = _add_copy(plan, other, tasks, settings, options)
        except UserError as error:
            raise UserError(f"Nothing was merged. With {other.directory}, {error}") from None
    return plan


def _add_copy(
    plan: MergePlan, other: StudyCopy, tasks: Mapping[str, Task], settings: StudySettings, options: MergeOptions
) -> MergePlan:
    check_same_ids(plan.after, other, options)
    obsolete_ids = find_obsolete_imports(plan.after, other, options)
    withdrawals = apply_withdrawals(plan.after, other, collect_columns(tasks.values()), options)
    study = withdrawals.study
    matching = match_ids(study, withdrawals.other, obsolete_ids, options)
    other = rename_participants(withdrawals.other, matching.new_ids)
    if not options.accept_change:
        check_protocols(study, other, settings, tasks)
    records = combine_records([*study.withdrawals, *rename_records(other.withdrawals, matching.prefixed_ids)])
    imports, archived_imports = merge_imports(study, other, obsolete_ids, tasks, options)
    merged, notes = merge_models(study, other, settings.bank_hashes, options)
    merged = replace(
        merge_archives(merge_sessions(merged, other, options), other),
        participants=merge_registrations(study.participants, other.participants, options),
        imports=imports,
        archived_imports=archived_imports,
        metadata=merge_metadata(study.metadata, other.metadata, options).remove_withdrawn(WithdrawalIndex(records)),
        withdrawals=records,
        mappings=merge_mappings(study.mappings, other.mappings, options),
    )
    _check_consistency(merged)
    removed_ids = [*plan.removed_ids, *withdrawals.removed_ids]
    return MergePlan(plan.before, merged, removed_ids, plan.prefixed_ids | matching.prefixed_ids, plan.notes + notes)


def _check_consistency(copy: StudyCopy) -> None:
    """Raise `UserError` if a participant's registration, metadata and imported trials give different values."""
    statements = [
        *iter_registration_values(copy.participants.values()),
        *iter_metadata_values(copy.metadata, copy.participant_ids),
    ]
    names = {"group", *(name for _, name, _, _ in statements)} - {"session"}
    for table in copy.imports:
        trials = table.arrow_table
        for name in names.intersection(["group", *table.sidecar.factors], trials.schema.names):
            values = trials.select(["participant", name]).drop_null().group_by(["participant", name]).aggregate([])
            statements += [
                AttributeValue(row["participant"], name, row[name], "their trials") for row in values.to_pylist()
            ]
    try:
        reconcile_values(statements)
    except UserError as error:
        abort_merge(
            ["the participant metadata would be inconsistent"],
            f"{error} Do that in the copy that has it, with {format_command('correct', 'STUDY')} or by importing the "
            f"corrected file with {format_option('replace', True)}, and merge again.",
        )


def apply_plan(plan: MergePlan, report_paths: Collection[Path]) -> bool:
    """Apply `plan` in one transaction, and return whether any file changed. The caller holds the study's lock.

    `report_paths` are the files of a report that holds a withdrawn participant, which are deleted too.
    """
    study = plan.before.directory
    old_files = plan.before.encode_files()
    new_files = plan.after.encode_files()
    written_paths = [path for path, content in new_files.items() if old_files.get(path) != content]
    copied_paths = plan.after.attachments.keys() - plan.before.attachments.keys()
    removed_paths = {*(old_files.keys() - new_files.keys()), *_list_orphaned_files(plan)}
    with open_transaction(study) as transaction:
        for path in written_paths:
            transaction.write(study / path, new_files[path])
        for path in copied_paths:
            transaction.write(study / path, plan.after.attachments[path].read_bytes())
        for path in removed_paths:
            transaction.remove(study / path)
        for path in report_paths:
            transaction.remove(path)
        _check_idle(plan.before, [*written_paths, *removed_paths])
    remove_empty_parents([study / path for path in removed_paths])
    return bool(written_paths or copied_paths or removed_paths)


def _list_orphaned_files(plan: MergePlan) -> Iterator[Path]:
    """Yield the files of withdrawn participants that hold no trial: temporary files, and the sidecars of empty runs."""
    study = plan.before.directory
    for name in plan.before.participants.keys() - plan.after.participants.keys():
        paths = (path.relative_to(study) for path in (study / "participants" / name).iterdir() if path.is_file())
        yield from (path for path in paths if path not in plan.before.attachments)


def _check_idle(study: StudyCopy, changed_paths: Collection[Path]) -> None:
    """Raise `UserError` if a session is using one of `changed_paths`. Sessions do not take the study's lock."""
    owners = {get_attachment_owner(path) for path in changed_paths if path.parts[0] == "participants"}
    tables = [table for table in study.sessions if table.sidecar.participant in owners]
    try:
        for name in sorted(filter(None, owners)):
            with lock_participant(study.directory, name):
                pass
    except UserError as error:
        raise UserError(f"Nothing was merged. {error}") from None
    for table in tables:
        if (study.directory / table.path).read_bytes() != table.content:
            raise UserError(f"Nothing was merged. A session changed {table.path} during the merge. Merge again.")
