"""Starting the desk's Qt application."""

import os
import sys
from pathlib import Path

from ...core.errors import UserError
from ...experiments.psychopy_install import require_psychopy


def desk(study: str | Path = ".") -> None:
    """Open the experimenter's window, and return when it is closed.

    Parameters
    ----------
    study
        The study directory.
    """
    require_psychopy()
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"} & os.environ.keys():
        raise UserError("There is no display (DISPLAY is not set). Run this at the computer's own desktop.")
    from PyQt6.QtWidgets import QApplication

    from ...api.study.config import FILE_NAME, get_study_directory
    from ...api.study.launcher import write_launcher
    from .window import Desk

    study_directory = get_study_directory(study).resolve()
    if not (study_directory / FILE_NAME).is_file():
        raise UserError(f"There is no {study_directory / FILE_NAME}. Pass the study directory.")
    write_launcher(study_directory)
    application = QApplication.instance() or QApplication(["cubeturn"])
    window = Desk(study_directory)
    window.show()
    application.exec()
