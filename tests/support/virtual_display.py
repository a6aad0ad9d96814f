"""The benchmarks' `VirtualDisplay`, for tests. `benchmarks/` is not a package, so it is loaded by path."""

import runpy

from tests.support.paths import ROOT


def open_virtual_display(directory, size=(800, 500)):
    """Return a `VirtualDisplay`. It is loaded here, and not on import, because Xlib is installed only on Linux."""
    display_class = runpy.run_path(str(ROOT / "benchmarks" / "virtual_display.py"))["VirtualDisplay"]
    return display_class(directory, size)
