"""The desk's widgets: the enrolment form, the status table, and the cover that hides both from the participant."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QBrush, QColor, QKeySequence
from PyQt6.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHeaderView,
    QLabel,
    QLineEdit,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from ..output import has_warning, select_run_statuses, tabulate_statuses

if TYPE_CHECKING:
    from ...experiments.session.enrolment import EnrolmentField
    from ...participants.status.run_status import TaskStatus

UNCOVER_KEYS = QKeySequence("Ctrl+Shift+D")
WARNING_COLOUR = QColor("#c0392b")


class EnrolmentForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.inputs: dict[EnrolmentField, QComboBox | QLineEdit] = {}
        self._layout = QFormLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)

    def set_fields(self, fields: Sequence[EnrolmentField]) -> None:
        """Replace the inputs with an empty one for each of `fields`."""
        while self._layout.rowCount():
            self._layout.removeRow(0)
        self.inputs = {field: _create_input(field) for field in fields}
        for field, widget in self.inputs.items():
            label = field.name.replace("&", "&&")  # Qt reads a single & as a mnemonic.
            if field.needed:
                label += " (required)"
            self._layout.addRow(label, widget)

    def get_values(self) -> dict[str, Any]:
        """Return the entered values as the arguments `demographics` and `group` of `run`."""
        demographics = {}
        group = None
        for field, widget in self.inputs.items():
            text = widget.currentText() if isinstance(widget, QComboBox) else widget.text()
            if field.is_group:
                group = text
            else:
                demographics[field.name] = text
        return {"demographics": demographics, "group": group}


def _create_input(field: EnrolmentField) -> QComboBox | QLineEdit:
    if field.choices:
        combo_box = QComboBox()
        combo_box.addItems(["", *field.choices])  # A preselected choice would be stored even if it was overlooked.
        return combo_box
    line_edit = QLineEdit()
    line_edit.setPlaceholderText(" to ".join(f"{limit:g}" for limit in field.limits or ()))
    return line_edit


class StatusTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__()
        self.participant_ids: list[str] = []  # by row
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        column_header = QHeaderView(Qt.Orientation.Horizontal)
        self.setHorizontalHeader(column_header)
        column_header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        row_header = QHeaderView(Qt.Orientation.Vertical)
        self.setVerticalHeader(row_header)
        row_header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        row_header.hide()

    def set_statuses(self, statuses: list[TaskStatus]) -> None:
        run_statuses = select_run_statuses(statuses)
        headings, *rows = tabulate_statuses(run_statuses)
        self.participant_ids = [status.participant for status in run_statuses]
        self.setColumnCount(len(headings))
        self.setRowCount(len(rows))
        self.setHorizontalHeaderLabels(headings)
        for row_index, (status, row) in enumerate(zip(run_statuses, rows, strict=True)):
            for column_index, text in enumerate(row):
                item = QTableWidgetItem(text.replace("; ", ";\n"))
                if has_warning(status):
                    item.setForeground(QBrush(WARNING_COLOUR))
                self.setItem(row_index, column_index, item)
        self.scrollToBottom()


def create_cover() -> QLabel:
    """Return the cover. It has no button, and does not name `UNCOVER_KEYS`, since the participant reads it."""
    cover = QLabel(
        "<h1>Please call the experimenter.</h1>"
        "<p>Experimenter: press the desk's shortcut, or close the desk and open it again.</p>"
    )
    cover.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return cover


def create_uncover_hint() -> QLabel:
    """Return the label that tells the experimenter `UNCOVER_KEYS` before a session starts."""
    keys = UNCOVER_KEYS.toString(QKeySequence.SequenceFormat.NativeText)
    hint = QLabel(f"A session covers the desk. Afterwards, press <b>{keys}</b> to uncover it.")
    hint.setWordWrap(True)
    return hint
