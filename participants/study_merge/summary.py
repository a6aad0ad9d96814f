"""What a merge changed, for the user."""

from dataclasses import dataclass

from ...core.messages import format_count, join_truncated
from .plan import MergePlan


@dataclass(frozen=True)
class MergeResult:
    """What `merge` changed in the study."""

    changed: bool
    participants: list[str]  # the ids that were added
    renamed: dict[str, str]  # from an id in the other copy to the prefixed id that this merge gave it
    withdrawn: list[str]  # the ids whose data were deleted, because they withdrew in another copy
    counts: dict[str, int]  # of the other changes, by description
    notes: list[str]

    def describe(self) -> str:
        """Return a line for each kind of change, followed by the notes."""
        lines = []
        if self.participants:
            lines.append(
                f"Added {format_count(len(self.participants), 'participant')}: {join_truncated(self.participants, 40)}."
            )
        if self.renamed:
            lines.append(
                f"Stored under a new id: {join_truncated(f'{old} as {new}' for old, new in self.renamed.items())}."
            )
        if self.withdrawn:
            lines.append(f"Deleted the data of {join_truncated(self.withdrawn, 40)}, who withdrew, and any report.")
        lines += [f"{description}: {number:,}." for description, number in self.counts.items() if number]
        if not lines:
            lines.append("Updated the study's records." if self.changed else "Nothing to add: the study is up to date.")
        return "\n".join([*lines, *self.notes])


def summarise_merge(plan: MergePlan, changed: bool) -> MergeResult:
    """Return the differences between the study before and after `plan`."""
    before = plan.before
    after = plan.after
    old_runs = {table.path: table.content for table in before.sessions}
    old_import_ids = {table.sidecar.id for table in before.imports}
    old_corrections = {correction for record in before.participants.values() for correction in record.corrections}
    corrections = {correction for record in after.participants.values() for correction in record.corrections}
    counts = {
        "Runs added": sum(table.path not in old_runs for table in after.sessions),
        "Runs updated": sum(old_runs.get(table.path, table.content) != table.content for table in after.sessions),
        "Imports added": sum(table.sidecar.id not in old_import_ids for table in after.imports),
        "Participants with new metadata": sum(
            row != before.metadata.people.get(name) for name, row in after.metadata.people.items()
        ),
        "Corrections added": len(corrections - old_corrections),
        "Withdrawals added": len(after.withdrawals) - len(before.withdrawals),
        "Model tables added": len(after.models) - len(before.models),
        "Import mappings added": len(after.mappings) - len(before.mappings),
        "Imports added to set-aside/": max(len(after.archived_imports) - len(before.archived_imports), 0),
        "Runs added to set-aside/": max(len(after.archived_runs) - len(before.archived_runs), 0),
        "Other files copied": len(after.attachments.keys() - before.attachments.keys()),
    }
    notes = list(plan.notes)
    user_files = [before.directory / path for path in sorted(before.attachments.keys() - after.attachments.keys())]
    if user_files:
        paths = join_truncated(user_files)
        notes.append(f"cubeturn did not write these files of withdrawn participants, and left them: {paths}.")
    added_ids = sorted(after.participant_ids - before.participant_ids)
    return MergeResult(changed, added_ids, plan.prefixed_ids, plan.removed_ids, counts, notes)
