"""`python -P -m cubeturn.cli`, for when the `cubeturn` program is not in PATH."""

import os
import sys

if not sys.flags.safe_path and sys.path[0] == os.getcwd():  # noqa: PTH109 (pathlib could be shadowed too)
    del sys.path[0]  # the working directory, which may be an untrusted study whose files would shadow libraries

from .main import main

main()
