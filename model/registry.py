"""Resolves a model name to an `Observer`. Each loader imports its model, so that only the requested one is loaded."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core.errors import UserError
from ..core.files import hash_file
from ..core.user_modules import import_module, run_file
from ..stimuli.cubes.design import CUBES
from ..stimuli.towers.design import TOWERS
from .protocol import ImageModel, Observer
from .weights_file import ROTATION_WEIGHTS, TOWER_WEIGHTS, read_training_config

NAME_PATTERNS = ("timm/NAME", "package.module:factory", "FILE.py", "FILE.safetensors")
DEFAULT_FACTORY = "make_model"
AGENT_AXES = {"full": "in depth or in the picture plane", "paper": "in depth", "still": "not at all"}


def load_observer(name: str) -> Observer:
    """Load the model `name`, which is a key of `LOADERS` or matches one of `NAME_PATTERNS`."""
    if name in LOADERS:
        return LOADERS[name](name)
    if name.startswith("timm/"):
        return _load_timm_model(name)
    if name.endswith(".safetensors"):
        return _load_trained_model(Path(name))
    return _load_user_model(name)


def _load_rotation_model(
    name: str, weights: Path = ROTATION_WEIGHTS, agent_name: str | None = None, is_constrained: bool = False
) -> Observer:
    """Load the three-module model from `weights`. `is_constrained` applies the human constraints to its agent."""
    from .rotation.inference import Solver
    from .rotation.modules import human_constraints

    solver = Solver.load(weights, agent_name)
    identity = hash_file(weights)
    variant = read_training_config(weights)["variant"]
    method = (
        f"The three-module model of mental rotation (variant '{variant}') (weights {identity[:12]}) received the two "
        f"images, and could rotate its representation of the right-hand object {AGENT_AXES[solver.agent_name]} "
        "before it responded."
    )
    if is_constrained:
        solver.noise_scale = human_constraints.NOISE_SCALE
        method = f"{method} {human_constraints.METHOD}"
    return Observer(name, solver, method, identity, CUBES.name)


def _load_tower_model(name: str, weights: Path = TOWER_WEIGHTS) -> Observer:
    from .towers.classifier import StabilityClassifier

    identity = hash_file(weights)
    method = (
        f"A network trained on rendered towers to classify stability (weights {identity[:12]}) received the images. "
        "Its training can be expected to separate stable and unstable towers in its features."
    )
    return Observer(name, StabilityClassifier(weights), method, identity, TOWERS.name)


def _load_alignment_model(name: str) -> Observer:
    from .rotation.alignment import METHOD, Align

    return Observer(name, Align(), METHOD)


def _load_pixel_model(name: str) -> Observer:
    from .towers.baselines import Pixels

    return Observer(name, Pixels(), "Raw pixels were the features.")


def _load_physics_model(name: str) -> Observer:
    from .towers.baselines import PHYSICS_METHOD, NoisyPhysics

    return Observer(f"{name} (reads geometry)", NoisyPhysics(), PHYSICS_METHOD, family=TOWERS.name)


LOADERS: dict[str, Callable[[str], Observer]] = {
    "rotation": _load_rotation_model,
    "rotation-human": partial(_load_rotation_model, is_constrained=True),
    "rotation-paper": partial(_load_rotation_model, agent_name="paper"),
    "align": _load_alignment_model,
    "towers": _load_tower_model,
    "pixels": _load_pixel_model,
    "physics": _load_physics_model,
}


def _load_timm_model(name: str) -> Observer:
    from .pretrained import Pretrained

    method = f"The features were the last hidden layer of the pretrained network {name}."
    return Observer(name, Pretrained(name), method, identity=name)


def _load_trained_model(weights: Path) -> Observer:
    """Load a `weights` file that `cubeturn train` wrote."""
    is_tower_model = read_training_config(weights)["model"] == "towers"
    load = _load_tower_model if is_tower_model else _load_rotation_model
    return replace(load(weights.name, weights), file=weights.resolve())


def _load_user_model(name: str) -> Observer:
    """Call the factory that `name` specifies, as `FILE.py`, `FILE.py:factory` or `package.module:factory`."""
    qualified_name = f"{name}:{DEFAULT_FACTORY}" if name.endswith(".py") else name
    source, _, factory = qualified_name.rpartition(":")
    if not source or not factory.isidentifier():
        raise UserError(f"There is no model {name!r}. Choose from: {', '.join([*LOADERS, *NAME_PATTERNS])}")
    module = run_file(Path(source)) if source.endswith(".py") else import_module(source)
    if not callable(getattr(module, factory, None)):
        raise UserError(f"{source} has no function {factory}. Define it, and return the model from it.")
    model = getattr(module, factory)()
    if not isinstance(model, ImageModel):
        raise UserError(f"The model from {name} has no method embed, compare or p_fall. Define one.")
    short_name = Path(name).name  # The directory is specific to this computer.
    file = Path(module.__file__).resolve() if module.__file__ else None
    identity = f"{hash_file(file)}:{factory}" if file else ""
    return Observer(short_name, model, f"The model came from {short_name}.", identity, file=file, is_user_defined=True)
