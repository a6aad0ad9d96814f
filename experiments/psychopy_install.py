"""The workaround for PsychoPy's package metadata, which makes it a separate installation step.

PsychoPy 2026.2.5 runs on Python 3.14 and 3.15, but declares `Requires-Python: <3.13`, and pins packages that have no
wheels for them and that cubeturn never loads. psychtoolbox requires a numpy that has no wheel for 3.15. So both are
installed without their dependencies, and `setup.cfg` lists those that a session imports.

When a release of PsychoPy allows Python 3.14, require it in `setup.cfg`, and delete this module with its callers.
"""

from importlib.util import find_spec

from ..core.errors import UserError

REQUIREMENTS = ("psychopy==2026.2.5", "psychtoolbox==3.0.22.2")
INSTALL_COMMAND = f"python -m pip install --no-deps --ignore-requires-python {' '.join(REQUIREMENTS)}"


def is_psychopy_installed() -> bool:
    """Return True if PsychoPy can be found. It is not imported."""
    return find_spec("psychopy") is not None


def require_psychopy() -> None:
    """Raise `UserError` with `INSTALL_COMMAND` if PsychoPy is not installed."""
    if not is_psychopy_installed():
        raise UserError(f"Sessions need PsychoPy, which is not installed. To add it, run:\n{INSTALL_COMMAND}")
