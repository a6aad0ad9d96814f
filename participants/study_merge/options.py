"""The options that resolve the conflicts of a merge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn

from ...core.errors import UserError
from ...core.messages import format_option, join_truncated

MAX_LISTED_CONFLICTS = 5


@dataclass(frozen=True)
class MergeOptions:
    prefix: str = ""  # for the other copy's participants whose ids denote another participant in the study
    same_ids: Sequence[str] = ()  # ids that denote one participant in both copies, although no record shows it
    distinct_ids: Sequence[str] = ()  # ids whose responses match another participant's only by chance
    prefer: Literal["study", "other"] | None = None
    accept_change: bool = False

    def choose[Value](self, study_value: Value, other_value: Value) -> tuple[Value, Value]:
        """Return the value that `prefer` selects, and then the one that it rejects."""
        return (other_value, study_value) if self.prefer == "other" else (study_value, other_value)

    def check_preference(self, conflicts: Sequence[str], alternative: str = "") -> None:
        """Raise `UserError` if there are `conflicts` and `prefer` is not set. `alternative` ends the message."""
        if conflicts and not self.prefer:
            abort_merge(
                conflicts,
                f"Pass {format_option('prefer', 'study')} or {format_option('prefer', 'other')} to choose the "
                f"version that is analysed. The rejected version stays on record.{alternative}",
            )


def abort_merge(conflicts: Sequence[str], hint: str) -> NoReturn:
    """Raise `UserError` with the first few `conflicts`, and the `hint` that resolves them."""
    raise UserError(f"{join_truncated(dict.fromkeys(conflicts), MAX_LISTED_CONFLICTS)}. {hint}")
