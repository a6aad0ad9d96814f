"""Augments rendered towers to resemble photographs."""

import torch
from torch import Tensor, nn

from .network import INPUT_SIZE


class Noise:
    """Samples random values and fields for each image of `batch`."""

    def __init__(self, batch: Tensor) -> None:
        self.batch_size = len(batch)
        self.device = batch.device

    def sample_uniform(self, low: float, high: float, channel_count: int = 1) -> Tensor:
        return torch.empty(self.batch_size, channel_count, 1, 1, device=self.device).uniform_(low, high)

    def sample_field(self, row_count: int, column_count: int, channel_count: int = 1) -> Tensor:
        """Return Gaussian noise of `row_count` × `column_count` cells, upsampled to the image size."""
        coarse = torch.randn(self.batch_size, channel_count, row_count, column_count, device=self.device)
        return nn.functional.interpolate(coarse, (INPUT_SIZE, INPUT_SIZE), mode="bilinear")

    def sample_texture(self, row_count: int, column_count: int, channel_count: int = 1) -> Tensor:
        """Return a field with a random amplitude that is usually small."""
        return self.sample_field(row_count, column_count, channel_count) * self.sample_uniform(0, 1) ** 2


def augment_scenes(scenes: Tensor, is_plain: Tensor, apply_wear: bool = False) -> Tensor:
    """Return RGB images, from 0 to 1, with a creased backdrop, wood grain, blur and noise.

    `scenes` are premultiplied RGBA, (batch, INPUT_SIZE, INPUT_SIZE, 4), from 0 to 255. Those that `is_plain` marks
    are augmented only lightly. `apply_wear` adds distortion, rounded edges, cracks and chroma blur.
    """
    noise = Noise(scenes)
    uniform = noise.sample_uniform
    texture = noise.sample_texture
    is_plain = is_plain[:, None, None, None]
    layers = scenes.permute(0, 3, 1, 2).contiguous() / 255
    if apply_wear:
        layers = torch.where(is_plain, layers, _add_wear(_warp_layers(layers, noise), noise))
    colour, opacity = layers.split(3, dim=1)
    backdrop = _sample_backdrop(noise)
    grain = 1 + 0.1 * (texture(10, 10) + texture(14, 90)) + 0.06 * (texture(90, 14) + texture(80, 80))
    images = colour * grain + (1 - opacity) * backdrop
    images = torch.lerp(images, _blur(images), uniform(-0.3, 1)) * uniform(0.93, 1.07, 3)
    if apply_wear:  # Imitates JPEG's chroma subsampling.
        chroma = images - images.mean(dim=1, keepdim=True)
        images = images + (_blur(chroma) - chroma) * uniform(0, 1)
    images = images + 0.025 * uniform(0, 1) ** 2 * torch.randn_like(images)
    images = images.clamp(0, 1) ** uniform(0.75, 1.3)
    lightly_augmented = torch.lerp(colour, images, uniform(0, 1) ** 3)
    return torch.where(is_plain, lightly_augmented, images).contiguous(memory_format=torch.channels_last)


def _sample_backdrop(noise: Noise) -> Tensor:
    """Return a tinted, unevenly lit and creased cloth for each image."""
    uniform = noise.sample_uniform
    texture = noise.sample_texture
    creases = texture(9, 14).abs() + texture(22, 7).abs()
    colour = uniform(0.05, 1).sqrt() + 0.2 * uniform(0, 1) ** 3 * uniform(-1.5, 1.5, 3) + 0.04 * texture(4, 4, 3)
    shading = 1 + 0.12 * texture(3, 3) + 0.06 * (texture(16, 3) + texture(50, 50)) - 0.12 * creases
    return colour * shading


def _blur(images: Tensor) -> Tensor:
    """Apply a 3 × 3 box filter. On a CPU, avg_pool2d is several times slower."""
    padded = nn.functional.pad(images, (1, 1, 1, 1), "replicate")
    row_sums = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    return (row_sums[..., :-2] + row_sums[..., 1:-1] + row_sums[..., 2:]) / 9


def _warp_layers(layers: Tensor, noise: Noise) -> Tensor:
    """Distort `layers` as unequal blocks, lenses and crops do, so that a block's size is a poor cue to its depth."""
    axis = (torch.arange(INPUT_SIZE, device=layers.device) + 0.5) * 2 / INPUT_SIZE - 1
    x = axis[None, :]
    y = axis[:, None]
    shear, keystone, x_scale = (
        noise.sample_uniform(-limit, limit) * noise.sample_uniform(0, 1) for limit in (0.04, 0.08, 0.08)
    )
    grid = torch.cat((x * (1 + x_scale) + shear * y, y.expand(noise.batch_size, 1, INPUT_SIZE, INPUT_SIZE)), dim=1)
    grid = grid / (1 + keystone * y) + 0.011 * noise.sample_uniform(0, 1) * noise.sample_field(9, 9, 2)
    return nn.functional.grid_sample(layers, grid.permute(0, 2, 3, 1), "bicubic", "border", align_corners=False)


def _add_wear(layers: Tensor, noise: Noise) -> Tensor:
    """Round the edges and corners of the blocks in `layers`, and add cracks to their paint."""
    blurred = _blur(layers)
    eroded_opacity = (3 * blurred[:, 3:] - 1.15).clamp(0, 1)
    is_shadow = (blurred[:, :3].amax(dim=1, keepdim=True) < 0.01).float()
    rounded = torch.lerp(blurred * eroded_opacity / blurred[:, 3:].clamp(min=0.1), blurred, is_shadow)
    rounding = noise.sample_uniform(0, 1.5).clamp(max=1)
    colour, opacity = torch.lerp(layers, rounded, rounding).clamp(0, 1).split(3, dim=1)
    crack_distance = torch.minimum(noise.sample_field(3, 10).abs(), noise.sample_field(10, 3).abs())
    is_cracked = noise.sample_field(9, 9) > 0.2
    cracks = (1 - crack_distance / 0.07).clamp(min=0) * is_cracked * noise.sample_uniform(-0.3, 0.8).clamp(min=0)
    return torch.cat((colour * (1 - cracks), opacity), dim=1)
