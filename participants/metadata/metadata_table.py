"""The participant metadata (groups and scores) that were imported from a lab's spreadsheets."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

from ..withdrawal.records import WithdrawalIndex

METADATA_PATH = Path("participants", "_people", "people.json")


@dataclass(frozen=True)
class MetadataTable:
    """The content of `people.json`."""

    FORMAT: ClassVar[int] = 2

    people: dict[str, dict[str, str]] = field(default_factory=dict)  # by id, then by column; no value is empty
    factors: list[str] = field(default_factory=list)  # the columns that were declared as factors
    # By id, then by column: the earlier values, oldest first. An empty string is a value that had been cleared.
    replaced: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    def remove_withdrawn(self, withdrawals: WithdrawalIndex) -> Self:
        """Return the table without the current and the replaced values of the participants in `withdrawals`."""
        rows = {participant: row for participant, row in self.people.items() if not withdrawals.find(participant)}
        replaced = {participant: row for participant, row in self.replaced.items() if not withdrawals.find(participant)}
        return replace(self, people=rows, replaced=replaced)

    def get_history(self, participant: str, column: str) -> list[str]:
        """Return every value that `participant` has had in `column`, the current one last; [] if there was none."""
        earlier_values = self.replaced.get(participant, {}).get(column, [])
        current_value = self.people.get(participant, {}).get(column, "")
        return [*earlier_values, current_value] if earlier_values or current_value else []


def record_replaced_values(stored: MetadataTable, updated: MetadataTable) -> MetadataTable:
    """Return `updated` with the history of `stored`, extended by each value that `updated` changes or clears."""
    replaced = {participant: dict(row) for participant, row in stored.replaced.items()}
    for participant, row in stored.people.items():
        for column in row | stored.replaced.get(participant, {}):
            if updated.people.get(participant, {}).get(column) != row.get(column):
                replaced.setdefault(participant, {})[column] = stored.get_history(participant, column)
    return replace(updated, replaced=replaced)
