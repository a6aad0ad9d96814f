"""Model observers in torch: their networks, training, scoring and simulation."""

from importlib.util import find_spec

from ..core.errors import UserError

if not find_spec("torch"):
    raise UserError(
        "Models need torch, which is not installed. To install it, run this in cubeturn's directory: "
        "python bootstrap.py install"
    )
