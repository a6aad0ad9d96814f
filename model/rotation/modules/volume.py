"""Module I: encodes an image as a feature volume that is equivariant to rotation (after Dupont et al. 2020)."""

import torch
from torch import Tensor, nn

from ...layers import Residual, Transformer, make_downsampling_stage

CHANNEL_COUNT = 6
VOLUME_SIZE = 16  # voxels
TOKEN_COUNT = 64
WIDTH = 160
VIEW_SIZE = 48  # pixels

# Each voxel's centre, (depth, row, column, xyz), in the axes of grid_sample, whose y points down.
_AXIS = (torch.arange(VOLUME_SIZE) + 0.5) * 2 / VOLUME_SIZE - 1
_VOXELS = torch.stack(torch.meshgrid(_AXIS, _AXIS, _AXIS, indexing="ij")[::-1], dim=-1)
_Y_DOWN = torch.tensor([1.0, -1.0, 1.0])


class VolumeEncoder(nn.Module):
    """Maps images, (batch, 64, 64), to volumes, (batch, channels, depth, rows, columns), and rotates volumes."""

    voxels: Tensor
    sphere: Tensor  # Masks the corners, which a rotation would move out of the volume.
    y_down: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.maps = nn.Sequential(
            make_downsampling_stage(1, 32),
            make_downsampling_stage(32, 64, block_count=1),
            make_downsampling_stage(64, WIDTH, block_count=2),
        )
        self.context = Transformer(TOKEN_COUNT, WIDTH, depth=2)
        self.columns = nn.Linear(WIDTH, CHANNEL_COUNT * VOLUME_SIZE * 4)
        self.register_buffer("voxels", _VOXELS.flatten(0, 2), persistent=False)
        self.register_buffer("sphere", (_VOXELS.norm(dim=-1) < 1).float(), persistent=False)
        self.register_buffer("y_down", _Y_DOWN.outer(_Y_DOWN), persistent=False)

    def forward(self, images: Tensor, pooled_features: list[Tensor] | None = None) -> Tensor:
        """Return the volumes of `images`, and append the mean token to `pooled_features`."""
        feature_maps = self.maps(images[:, None].to(memory_format=torch.channels_last))
        tokens = self.context(feature_maps.flatten(2).transpose(1, 2))
        if pooled_features is not None:
            pooled_features.append(tokens.mean(dim=1))
        columns = self.columns(tokens).view(-1, 8, 8, CHANNEL_COUNT, VOLUME_SIZE, 2, 2).permute(0, 3, 4, 1, 5, 2, 6)
        volumes: Tensor = columns.reshape(-1, CHANNEL_COUNT, VOLUME_SIZE, VOLUME_SIZE, VOLUME_SIZE) * self.sphere
        return volumes

    def rotate(self, volumes: Tensor, rotations: Tensor) -> Tensor:
        """Rotate each of `volumes` by its matrix in `rotations`, (batch, 3, 3), in the viewer's axes."""
        with torch.autocast(volumes.device.type, enabled=False):  # bfloat16 is too coarse for voxel coordinates.
            grid = (self.voxels @ (rotations * self.y_down)).view(-1, VOLUME_SIZE, VOLUME_SIZE, VOLUME_SIZE, 3)
            return nn.functional.grid_sample(volumes.float(), grid, align_corners=False) * self.sphere


class ViewDecoder(nn.Module):
    """Maps volumes to shaded views, (batch, VIEW_SIZE, VIEW_SIZE), with values from 0 to 1."""

    def __init__(self) -> None:
        super().__init__()
        self.flatten = nn.Linear(CHANNEL_COUNT * VOLUME_SIZE, 64)
        self.maps = nn.Sequential(Residual(64), Residual(64))
        self.pixels = nn.Sequential(nn.Conv2d(64, 9, 1), nn.PixelShuffle(VIEW_SIZE // VOLUME_SIZE), nn.Sigmoid())

    def forward(self, volumes: Tensor) -> Tensor:
        feature_maps = self.flatten(volumes.flatten(1, 2).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        views: Tensor = self.pixels(self.maps(feature_maps))
        return views[:, 0]
