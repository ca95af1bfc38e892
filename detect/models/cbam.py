"""The Convolutional Block Attention Module (Woo et al., ECCV 2018)."""

import torch
from torch import Tensor, nn


class CBAM(nn.Module):
    """Channel attention, then spatial attention, on (N, C, H, W) features.

    Each gate is twice a sigmoid whose last layer starts at zero. The block thus starts as the
    identity, and can be put into a pretrained network without changing what that computes.

    The maps that the spatial gate reads are positive everywhere. Unless they are `normalised`, all
    its weights learn in one direction, and it soon stands wide open or shut on every pixel.
    """

    def __init__(
        self, channels: int, *, normalised: bool, reduction: int = 8, kernel_size: int = 7
    ) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, channels // reduction)
        self.excite = nn.Linear(channels // reduction, channels, bias=False)
        self.norm = nn.BatchNorm2d(2, affine=False) if normalised else nn.Identity()
        self.spatial = nn.Conv2d(2, 1, kernel_size, padding=kernel_size // 2, bias=False)
        nn.init.zeros_(self.excite.weight)
        nn.init.zeros_(self.spatial.weight)

    def forward(self, features: Tensor) -> Tensor:
        pooled = torch.stack([features.mean((2, 3)), features.amax((2, 3))])
        channel_gate = 2 * self.excite(self.squeeze(pooled).relu()).sum(0).sigmoid()
        features = features * channel_gate[:, :, None, None].to(features.dtype)
        maps = torch.stack([features.mean(1), features.amax(1)], dim=1)
        return features * (2 * self.spatial(self.norm(maps)).sigmoid())
