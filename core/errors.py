"""The exceptions that are shown to the user without a traceback."""


class UserError(Exception):
    """An error that the user can fix. The message is one line: the cause, then a hint."""


class FileInUseError(UserError, PermissionError):
    """On Windows, a file cannot be changed while another program has it open."""

    def __init__(self, path: object) -> None:
        super().__init__(
            f"{path} cannot be changed. Close the program that has it open, such as Excel, or check that you may "
            "write there. Then try again."
        )
