"""The desk's window: the status table, the next participant, and a button for each job."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QByteArray, QProcess, Qt
from PyQt6.QtGui import QCloseEvent, QShortcut
from PyQt6.QtWidgets import (
    QGroupBox,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QMessageBox,
    QPlainTextEdit,
    QPushButton,
    QStackedLayout,
    QVBoxLayout,
    QWidget,
)

from ...api import participants, sessions
from ...core.errors import UserError
from ...core.messages import use_shell_syntax
from ...core.trust import UntrustedStudyError
from ..output import list_file_issues
from . import worker
from .widgets import UNCOVER_KEYS, EnrolmentForm, StatusTable, create_cover, create_uncover_hint

STATE_DESCRIPTIONS = {
    "new": "A new participant",
    "due": "A returning participant, who is due for the next session",
    "begun": "This participant can resume an unfinished session",
    "finished": "This participant has finished",
}
PROGRESS_MESSAGES = {"build": "Building the stimuli…", "check": "Checking the rig…", "report": "Writing the report…"}


class Desk(QWidget):
    def __init__(self, study_directory: Path) -> None:
        super().__init__()
        self.study_directory = study_directory
        self.table = StatusTable()
        self.id_input = QLineEdit()
        self.state_label = QLabel()
        self.form = EnrolmentForm()
        self.buttons = {name: QPushButton(label) for name, label in worker.BUTTON_LABELS.items()}
        self.controls = QWidget()
        self.message = QPlainTextEdit()
        self.cover = create_cover()
        self.process = QProcess(self)
        self._content = QWidget()
        self._pages = QStackedLayout(self)
        self._session_participant = ""  # the id of the current job; empty if that is not a session
        self._build_layout()
        self._connect_signals()
        self._prompt_for_trust()
        self._refresh(keep_inputs=False)

    def _build_layout(self) -> None:
        self.setWindowTitle(f"cubeturn: {self.study_directory.name}")
        self.resize(1000, 640)
        self.state_label.setTextFormat(Qt.TextFormat.PlainText)
        self.state_label.setWordWrap(True)
        # Reserve three lines, so that the buttons do not move with the text.
        self.state_label.setMinimumHeight(3 * self.state_label.fontMetrics().lineSpacing())
        self.message.setReadOnly(True)
        self.message.setFixedHeight(120)

        session_buttons = [self.buttons["run"], self.buttons["resume"]]
        session_widgets = [self.id_input, self.state_label, self.form, *session_buttons, create_uncover_hint()]
        study_buttons = [self.buttons[name] for name in ("build", "check", "pilot", "report")]
        sidebar = QVBoxLayout()
        sidebar.addWidget(_create_group_box("Participant id", *session_widgets))
        sidebar.addWidget(_create_group_box("Study", *study_buttons))
        sidebar.addStretch()

        controls_layout = QHBoxLayout(self.controls)
        controls_layout.setContentsMargins(0, 0, 0, 0)
        controls_layout.addWidget(self.table)
        controls_layout.addLayout(sidebar)
        content_layout = QVBoxLayout(self._content)
        content_layout.addWidget(self.controls)
        content_layout.addWidget(self.message)
        self._pages.addWidget(self._content)
        self._pages.addWidget(self.cover)

    def _connect_signals(self) -> None:
        for name in ("build", "check", "report"):
            self.buttons[name].clicked.connect(partial(self._start_job, name, {}))
        for name in ("pilot", "run", "resume"):
            self.buttons[name].clicked.connect(partial(self._start_session, name))
        self.id_input.textChanged.connect(self._update_session_controls)
        self.table.cellClicked.connect(self._select_participant)
        self.process.finished.connect(self._handle_job_exit)
        self.process.errorOccurred.connect(self._handle_process_error)
        shortcut = QShortcut(UNCOVER_KEYS, self)
        shortcut.activated.connect(self._hide_cover)

    def _prompt_for_trust(self) -> None:
        """If the study is untrusted and names a task file, ask whether to trust it."""
        try:
            sessions.questions(self.study_directory)
        except UntrustedStudyError as error:
            buttons = QMessageBox.StandardButton
            text = f"{error.reason}\n\nTrust this study from now on?"
            dialog = QMessageBox(QMessageBox.Icon.Warning, "cubeturn", text, buttons.Yes | buttons.No)
            dialog.setTextFormat(Qt.TextFormat.PlainText)
            dialog.setDefaultButton(buttons.No)
            if dialog.exec() == buttons.Yes:
                with self._display_errors():
                    sessions.trust(self.study_directory)
        except Exception:  # `_refresh` raises the same error, and displays it.
            return

    @property
    def _is_job_running(self) -> bool:
        return self.process.state() != QProcess.ProcessState.NotRunning

    def _hide_cover(self) -> None:
        if not self._is_job_running:
            self._pages.setCurrentWidget(self._content)
            self.table.setFocus()

    @contextmanager
    def _display_errors(self) -> Iterator[None]:
        """Display any exception of the block, because PyQt aborts the process if one propagates out of a slot."""
        try:
            with use_shell_syntax(worker.BUTTON_LABELS):
                yield
        except (UserError, OSError) as error:
            self.message.appendPlainText(str(error))
        except Exception as error:  # such as a bug in a custom task file
            self.message.appendPlainText(f"Unexpected error: {error!r}. Report it to the study's author.")

    def _refresh(self, keep_inputs: bool) -> None:
        """Reload the status table. Unless `keep_inputs` is set, clear the form and enter the next new id."""
        with self._display_errors():
            statuses = participants.status(self.study_directory)
            self.table.set_statuses(statuses)
            for line in list_file_issues(statuses):
                self.message.appendPlainText(line)
            if not keep_inputs or not self.id_input.text():
                self.form.set_fields(sessions.questions(self.study_directory))
                self.id_input.setText(sessions.next_participant(self.study_directory))
        self._update_session_controls()
        self.table.setFocus()  # A stray press of the space bar would activate a focused button.

    def _select_participant(self, row_index: int) -> None:
        self.id_input.setText(self.table.participant_ids[row_index])

    def _update_session_controls(self) -> None:
        """Describe the state of the entered id, and enable only the controls that apply to it."""
        state = ""
        self.state_label.clear()
        if participant_id := self.id_input.text().strip():
            with self._display_errors():
                next_session = sessions.next_session(self.study_directory, participant_id)
                state = next_session.state
                session_suffix = f": {next_session.session}" if next_session.session else ""
                self.state_label.setText(f"{STATE_DESCRIPTIONS[state]}{session_suffix}.")
        self.form.setEnabled(state == "new")
        self.buttons["run"].setEnabled(state in ("new", "due"))
        self.buttons["resume"].setEnabled(state == "begun")

    def _start_session(self, button_name: str) -> None:
        self.message.clear()
        with self._display_errors():
            is_pilot = button_name == "pilot"
            if is_pilot:
                participant_id = sessions.next_participant(self.study_directory, pilot=True)
            else:
                participant_id = self.id_input.text().strip()
            next_session = sessions.next_session(self.study_directory, participant_id)
            arguments = {
                "participant": participant_id,
                "pilot": is_pilot or next_session.pilot,
                "resume": button_name == "resume",
            }
            if next_session.state == "new":
                arguments |= self.form.get_values()
            self._start_job("run", arguments)

    def _start_job(self, name: str, arguments: dict[str, Any]) -> None:
        self._session_participant = arguments.get("participant", "")
        self.controls.setEnabled(False)
        if name == "run":
            self.message.setPlainText(f"The session of {self._session_participant} is under way.")
            self._pages.setCurrentWidget(self.cover)
        else:
            self.message.setPlainText(PROGRESS_MESSAGES[name])
        request = [name, {"study": str(self.study_directory), **arguments}]
        self.process.start(sys.executable, ["-P", "-m", worker.__name__])
        self.process.write(json.dumps(request).encode())
        self.process.closeWriteChannel()

    def _read_job_result(self) -> worker.JobResult:
        last_output_line = _decode_last_line(self.process.readAllStandardOutput())
        last_error_line = _decode_last_line(self.process.readAllStandardError())
        try:
            return worker.JobResult(**json.loads(last_output_line))
        except ValueError, TypeError:
            cause = last_error_line or "the process was killed"
            message = f"The job was aborted ({cause}). Every finished trial is saved."
            # After a crash, a participant may be at the screen, so the cover must stay.
            return worker.JobResult(succeeded=False, lines=[message], session_started=True)

    def _handle_job_exit(self) -> None:
        result = self._read_job_result()
        self.message.setPlainText("\n".join(result.lines))
        self.controls.setEnabled(True)
        if not result.session_started:
            self._hide_cover()
        with self._display_errors():
            self._refresh_after_job(result.succeeded)

    def _refresh_after_job(self, succeeded: bool) -> None:
        """Offer a new id only after a session that succeeded and cannot be resumed."""
        participant_id = self._session_participant
        if not participant_id:
            self._refresh(keep_inputs=True)
            return
        is_resumable = sessions.next_session(self.study_directory, participant_id).state == "begun"
        if is_resumable:
            self.id_input.setText(participant_id)
        self._refresh(keep_inputs=is_resumable or not succeeded)

    def _handle_process_error(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:
            self.message.setPlainText(f"Python could not be started: {self.process.errorString()}.")
            self.controls.setEnabled(True)
            self._hide_cover()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        """Ignore `event` while a job runs, because closing the window would kill its process."""
        if event and self._is_job_running:
            self.message.appendPlainText("The desk can be closed once the current job has ended.")
            event.ignore()


def _create_group_box(title: str, *widgets: QWidget) -> QGroupBox:
    group_box = QGroupBox(title)
    group_box.setFixedWidth(270)
    layout = QVBoxLayout(group_box)
    for widget in widgets:
        layout.addWidget(widget)
    return group_box


def _decode_last_line(output: QByteArray) -> str:
    text = bytes(output.data()).decode(errors="replace")
    return text.strip().rpartition("\n")[2]
