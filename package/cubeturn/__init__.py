"""Mental rotation and block-tower experiments, for humans and for models.

Every command is a function here, and `help(cubeturn.report)` explains its parameters. Invalid input raises
`UserError`. Each name is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # For editors. A test checks that these names match `_EXPORTS_BY_MODULE`.
    from .api.accessors import mesh as mesh
    from .api.accessors import picture as picture
    from .api.accessors import responses as responses
    from .api.accessors import trial_list as trial_list
    from .api.analysis import export as export
    from .api.analysis import power as power
    from .api.analysis import report as report
    from .api.banks import build as build
    from .api.banks import export_bank as export_bank
    from .api.benchmarking import benchmark as benchmark
    from .api.data_import import import_data as import_data
    from .api.demo import demo as demo
    from .api.merge import merge as merge
    from .api.models import predict as predict
    from .api.models import score as score
    from .api.models import trace as trace
    from .api.models import train as train
    from .api.participants import correct as correct
    from .api.participants import status as status
    from .api.participants import withdraw as withdraw
    from .api.reproduction import reproduce_matching as reproduce_matching
    from .api.reproduction import reproduce_rotation as reproduce_rotation
    from .api.reproduction import reproduce_towers as reproduce_towers
    from .api.sessions import check as check
    from .api.sessions import init as init
    from .api.sessions import next_participant as next_participant
    from .api.sessions import next_session as next_session
    from .api.sessions import questions as questions
    from .api.sessions import run as run
    from .api.sessions import trust as trust
    from .cli.desk.application import desk as desk
    from .core.columns import Column as Column
    from .core.errors import UserError as UserError
    from .core.keys import Key as Key
    from .core.procedure import Design as Design
    from .core.procedure import Pages as Pages
    from .core.procedure import Procedure as Procedure
    from .core.task import Task as Task
    from .stimuli.banks.plan import BankPlan as BankPlan
    from .stimuli.cubes.shapes import mirror_pairs as mirror_pairs
    from .stimuli.cubes.views import View as View

    __version__: str

_EXPORTS_BY_MODULE = {
    "api.banks": ("build", "export_bank"),
    "api.benchmarking": ("benchmark",),
    "api.analysis": ("export", "power", "report"),
    "api.demo": ("demo",),
    "api.data_import": ("import_data",),
    "api.merge": ("merge",),
    "api.models": ("predict", "score", "trace", "train"),
    "api.accessors": ("mesh", "picture", "responses", "trial_list"),
    "api.reproduction": ("reproduce_matching", "reproduce_rotation", "reproduce_towers"),
    "api.participants": ("correct", "status", "withdraw"),
    "api.sessions": ("check", "init", "next_participant", "next_session", "questions", "run", "trust"),
    "cli.desk.application": ("desk",),
    "core.columns": ("Column",),
    "core.errors": ("UserError",),
    "core.keys": ("Key",),
    "core.procedure": ("Design", "Pages", "Procedure"),
    "core.task": ("Task",),
    "stimuli.banks.plan": ("BankPlan",),
    "stimuli.cubes.shapes": ("mirror_pairs",),
    "stimuli.cubes.views": ("View",),
}
_MODULE_BY_EXPORT = {name: module for module, names in _EXPORTS_BY_MODULE.items() for name in names}

if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any misspelt name.
    __all__ = sorted(_MODULE_BY_EXPORT)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _MODULE_BY_EXPORT:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULE_BY_EXPORT[name]}", __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
