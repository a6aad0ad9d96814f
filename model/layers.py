"""Layers of the bundled networks. The attribute names of every module are tensor keys in weights files."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def make_conv(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    """Return a 3 × 3 convolution followed by batch normalisation."""
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False), nn.BatchNorm2d(out_channels))


def fold_batch_norms(network: nn.Module) -> None:
    """Fold each batch norm of `network` into its convolution. That speeds up inference, and prevents training."""
    for module in list(network.modules()):
        if isinstance(module, nn.Sequential) and isinstance(module[-1], nn.BatchNorm2d):
            module[0] = fuse_conv_bn_eval(cast(nn.Conv2d, module[0]), module[-1])
            del module[-1]


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(make_conv(width, width), nn.ReLU(inplace=True), make_conv(width, width))

    def forward(self, feature_maps: Tensor) -> Tensor:
        return torch.relu_(feature_maps + self.branch(feature_maps))


def make_downsampling_stage(in_channels: int, out_channels: int, block_count: int = 0) -> nn.Sequential:
    """Return a convolution of stride 2 followed by `block_count` residual blocks."""
    convolution = make_conv(in_channels, out_channels, stride=2)
    blocks = [Residual(out_channels) for _ in range(block_count)]
    return nn.Sequential(convolution, nn.ReLU(inplace=True), *blocks)


def make_feed_forward(width: int, hidden_width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, hidden_width), nn.ReLU(inplace=True), nn.Linear(hidden_width, width)
    )


class Attention(nn.Module):
    """Multi-head attention whose keys and values can be cached."""

    HEAD_WIDTH = 32

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def compute_keys_values(self, tokens: Tensor) -> Tensor:
        """Return the concatenated keys and values of `tokens`, (batch, tokens, 2 × width)."""
        keys_values: Tensor = self.key_value(tokens)
        return keys_values

    def forward(self, tokens: Tensor, keys_values: Tensor, is_causal: bool = False) -> Tensor:
        query, key, value = (
            projection.unflatten(2, (-1, self.HEAD_WIDTH)).transpose(1, 2)
            for projection in (self.query(tokens), *keys_values.chunk(2, dim=2))
        )
        attended = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=is_causal)
        output: Tensor = self.out(attended.transpose(1, 2).flatten(2))
        return output


class EncoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width)
        self.mixer = make_feed_forward(width, 3 * width)

    def forward(self, tokens: Tensor) -> Tensor:
        normalised = self.norm(tokens)
        tokens = tokens + self.attention(normalised, self.attention.compute_keys_values(normalised))
        output: Tensor = tokens + self.mixer(tokens)
        return output


class Transformer(nn.Module):
    """A pre-norm transformer encoder with learned position embeddings."""

    def __init__(self, token_count: int, width: int, depth: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.3 * torch.randn(1, token_count, width))
        self.layers = nn.Sequential(*(EncoderLayer(width) for _ in range(depth)), nn.LayerNorm(width))

    def forward(self, tokens: Tensor) -> Tensor:
        output: Tensor = self.layers(tokens + self.positions)
        return output
