"""Pretrained networks from timm, as feature extractors."""

from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from ..core.errors import UserError
from .device import select_device
from .protocol import Images
from .scoring.batching import to_tensor

MIN_IMAGE_SIZE = 32
MAX_IMAGE_SIZE = 2048


class Pretrained(nn.Module):
    """The network `timm/NAME` or `timm/NAME@SIZE`, without its classifier."""

    mean: Tensor
    spread: Tensor  # Each channel's SD. The name is a key in fine-tuning checkpoints.

    def __init__(self, name: str) -> None:
        super().__init__()
        timm_name, _, size = name.removeprefix("timm/").partition("@")
        if size and not (size.isdecimal() and MIN_IMAGE_SIZE <= int(size) <= MAX_IMAGE_SIZE):
            raise UserError(
                f"In {name}, the image size after @ must be {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE} pixels, got {size!r}."
            )
        if not timm.is_model(timm_name):
            raise UserError(f"timm has no network {timm_name!r}. See timm.list_pretrained() for the valid names.")
        try:
            # A transformer must be built for its input size.
            needs_resizing = size and getattr(timm.get_pretrained_cfg(timm_name), "fixed_input_size", False)
            options: dict[str, Any] = {"img_size": int(size)} if needs_resizing else {}
            self.network = timm.create_model(timm_name, pretrained=True, num_classes=0, **options)
        except Exception as error:  # The hub client and timm raise many types.
            reason = f"{type(error).__name__}: {str(error).strip().splitlines()[0][:100]}"
            raise UserError(
                f"The weights of {name} cannot be downloaded ({reason}). Check the name and the internet connection."
            ) from None
        config: Any = self.network.pretrained_cfg
        self.size: int = int(size or config["input_size"][-1])
        self.resampling = Image.Resampling[config["interpolation"].upper()]
        self.register_buffer("mean", torch.tensor(config["mean"])[:, None, None])
        self.register_buffer("spread", torch.tensor(config["std"])[:, None, None])
        self.to(select_device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.network((images - self.mean) / self.spread)
        return features

    @torch.no_grad()
    def embed(self, images: Images) -> NDArray[np.float32]:
        batch = to_tensor(images, self.size, self.mean.device, self.resampling)
        return np.asarray(self(batch).float().numpy(force=True))
