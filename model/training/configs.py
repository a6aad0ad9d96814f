"""Training configurations, and the entry point that produces a weights file from one."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from torch import nn

from ...core.errors import UserError
from ...core.messages import format_option
from ..rotation import training as rotation_training
from ..rotation.modules.network import VARIANTS
from ..towers import training as tower_training
from ..weights_file import read_training_config, save_weights

MIN_EXAMPLE_COUNT = 20


@dataclass(frozen=True)
class TrainingConfig:
    """The field names are metadata keys in weights files."""

    model: str
    examples: int  # Image pairs or towers. Each is used once.
    variant: str = "complete"
    seed: int = 0
    batch_size: int = 256

    @property
    def name(self) -> str:
        return self.model if self.variant == "complete" else f"{self.model}-{self.variant}"


BUNDLED_CONFIGS = {"rotation": TrainingConfig("rotation", 1_200_000), "towers": TrainingConfig("towers", 3_000_000)}


def make_training_config(
    model: str, seed: int = 0, examples: int | None = None, variant: str = "complete"
) -> TrainingConfig:
    """Return the bundled configuration of `model` with these overrides, after validating them."""
    if model not in BUNDLED_CONFIGS:
        raise UserError(f"There is no model {model!r} to train. Choose from: {', '.join(BUNDLED_CONFIGS)}")
    variants = list(VARIANTS) if model == "rotation" else ["complete"]
    if variant not in variants:
        raise UserError(f"The {model} model has no variant {variant!r}. Choose from: {', '.join(variants)}")
    config = BUNDLED_CONFIGS[model]
    if examples is None:
        examples = config.examples
    if examples < MIN_EXAMPLE_COUNT:
        raise UserError(f"{format_option('examples')} must be at least {MIN_EXAMPLE_COUNT}, got {examples}.")
    if seed < 0:
        raise UserError(f"{format_option('seed')} must be at least 0, got {seed}.")
    batch_size = min(config.batch_size, examples // 10)
    return replace(config, examples=examples, variant=variant, seed=seed, batch_size=batch_size)


def train_model(config: TrainingConfig, output_directory: Path) -> Path:
    """Write `output_directory/NAME.safetensors`. An interrupted run of `config` resumes from its last checkpoint."""
    weights = output_directory / f"{config.name}.safetensors"
    if weights.exists() and not asdict(config).items() <= read_training_config(weights).items():
        raise UserError(
            f"{weights} was trained with another configuration. Delete it, or pass another directory as "
            f"{format_option('out')}."
        )
    checkpoint_directory = output_directory / "checkpoints" / f"{config.name}_seed{config.seed}_{config.examples}"
    checkpoint_directory.mkdir(parents=True, exist_ok=True)  # Fail before training if the directory is not writable.
    arguments = config.seed, config.examples, config.batch_size, checkpoint_directory
    network: nn.Module
    if config.model == "rotation":
        network = rotation_training.train_network(config.variant, *arguments)
    else:
        network = tower_training.train_network(*arguments)
    save_weights(weights, network, asdict(config))
    return weights
