"""Formatting statuses, tables and notes for the terminal and the desk."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..participants.status.run_status import TaskStatus

FILE_STATES = ("problem", "not read")  # of records that describe a file, not a run
# Columns that are omitted if no status has a value in the given field.
OPTIONAL_COLUMNS = {"group": "group", "session": "session", "variant": "variant", "import": "import_ids"}
HEADINGS = (
    *("id", "group", "session", "task", "variant", "state", "import", "trials"),
    *("correct", "RT (s)", "fast", "time-outs", "dropped", "verdict"),
)


def select_run_statuses(statuses: list[TaskStatus]) -> list[TaskStatus]:
    return [status for status in statuses if status.state not in FILE_STATES]


def list_file_issues(statuses: list[TaskStatus]) -> list[str]:
    return [f"{status.state.capitalize()}: {status.verdict}" for status in statuses if status.state in FILE_STATES]


def has_warning(status: TaskStatus) -> bool:
    return status.verdict not in ("", "good")


def tabulate_statuses(statuses: list[TaskStatus]) -> list[tuple[str, ...]]:
    """Return the headings, followed by a row for each of `statuses`."""
    headings = list(HEADINGS)
    for heading, field in OPTIONAL_COLUMNS.items():
        if not any(getattr(status, field) for status in statuses):
            headings.remove(heading)
    rows = [tuple(headings)]
    for status in statuses:
        cells = _format_cells(status)
        rows.append(tuple(cells[heading] for heading in headings))
    return rows


def _format_cells(status: TaskStatus) -> dict[str, str]:
    """Return the text of each column in `HEADINGS`."""
    trials = _format_value(status.trials)
    if status.planned:
        trials += f"/{status.planned}"
    return {
        "id": _format_id(status),
        "group": _format_value(status.group),
        "session": _format_value(status.session),
        "task": status.task,
        "variant": _format_value(status.variant),
        "state": status.state,
        "import": ", ".join(status.import_ids),
        "trials": trials,
        "correct": _format_value(status.accuracy, ".0%"),
        "RT (s)": _format_value(status.median_rt, ".2f"),
        "fast": _format_value(status.too_fast),
        "time-outs": _format_value(status.timeouts),
        "dropped": _format_value(status.dropped_frames),
        "verdict": status.verdict,
    }


def _format_id(status: TaskStatus) -> str:
    if status.pilot:
        return f"{status.participant} (pilot)"
    if status.observer == "robot":
        return f"{status.participant} (robot)"
    return status.participant


def _format_value(value: object, format_spec: str = "") -> str:
    return "" if value is None else format(value, format_spec)


def print_statuses(statuses: list[TaskStatus]) -> None:
    print_columns(tabulate_statuses(select_run_statuses(statuses)))
    for line in list_file_issues(statuses):
        print(line)


def print_columns(rows: list[tuple[str, ...]]) -> None:
    """Print left-aligned columns. A rich table takes seconds for thousands of rows, and parses brackets as markup."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
    print("\n".join(lines))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {note}")
