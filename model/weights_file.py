"""Weights files: half-precision safetensors, with the training configuration as metadata."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import nn

from ..core.errors import UserError
from ..core.files import write_atomically
from ..core.json_records import check_format

FORMAT_VERSION = 1
WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
ROTATION_WEIGHTS = WEIGHTS_DIRECTORY / "rotation.safetensors"
TOWER_WEIGHTS = WEIGHTS_DIRECTORY / "towers.safetensors"


def save_weights(path: Path, network: nn.Module, config: dict[str, Any]) -> None:
    """Write the weights of `network` to `path`, with the training `config`."""
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).contiguous()  # Variances can overflow half precision.
        for name, tensor in network.state_dict().items()
    }
    write_atomically(path, save(tensors, {"cubeturn": json.dumps({"format": FORMAT_VERSION, **config})}))


def read_training_config(path: Path) -> dict[str, Any]:
    """Return the fields of the `TrainingConfig` that produced the weights at `path`."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    try:
        with safe_open(path, "pt") as file:
            config: dict[str, Any] = json.loads((file.metadata() or {})["cubeturn"])
    except SafetensorError, KeyError:
        raise UserError(f"{path} is not a weights file written by `cubeturn train`.") from None
    check_format(config.get("format"), FORMAT_VERSION, path)
    return config


def load_weights(path: Path, network: nn.Module) -> None:
    """Load the weights at `path` into `network`, and switch it to evaluation mode."""
    network.load_state_dict(load(path.read_bytes()))
    network.eval()
