"""A thin feature pyramid network (Lin et al., CVPR 2017).

Its levels are flattened to one row a position, so that no later step loops over photos or levels.
"""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from detect.models.onnx_ops import take

STRIDES = (4, 8, 16, 32)
CONTEXT_CHANNELS = 128
_CONTEXT_CELLS = 7


class Grid(NamedTuple):
    """Where the rows of a flattened pyramid lie. Its L levels go row by row, finest first."""

    strides: Tensor  # (L,)
    sizes: Tensor  # (L, 2): columns, rows
    starts: Tensor  # (L,): the first row of each level
    positions: Tensor  # the number of rows of one photo
    image_size: Tensor  # width, height

    @staticmethod
    def of(image_size: Tensor, strides: tuple[int, ...] = STRIDES) -> Grid:
        """The size is a tensor, so that an exported graph serves any."""
        stride_tensor = image_size.new_tensor(strides)
        sizes = torch.div(image_size, stride_tensor[:, None], rounding_mode="trunc")
        counts = sizes[:, 0] * sizes[:, 1]
        ends = counts.cumsum(0)
        return Grid(
            strides=stride_tensor,
            sizes=sizes,
            starts=ends - counts,
            positions=ends[-1],
            image_size=image_size,
        )

    def locate(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The centres (..., 2) in pixels and the strides (..., 1) of `rows`."""
        # Not sum(-1): given no rows, ONNX Runtime before 1.32 passes over a negative axis.
        level = (rows[..., None] >= self.starts[1:]).long().sum(rows.ndim)
        within, columns = rows - take(self.starts, level), take(self.sizes[:, 0], level)
        line = torch.div(within, columns, rounding_mode="trunc")
        stride = take(self.strides, level)[..., None].float()
        cell = torch.stack([within - line * columns, line], dim=-1)
        return (cell.float() + 0.5) * stride, stride


def conv_block(
    inputs: int, outputs: int, kernel_size: int, *, separable: bool = False
) -> nn.Sequential:
    padding = kernel_size // 2
    if separable:
        depthwise = nn.Conv2d(inputs, inputs, kernel_size, 1, padding, groups=inputs, bias=False)
        convs = [depthwise, nn.Conv2d(inputs, outputs, 1, bias=False)]
    else:
        convs = [nn.Conv2d(inputs, outputs, kernel_size, 1, padding, bias=False)]
    return nn.Sequential(*convs, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def level_blocks(channels: int, *, separable: bool) -> nn.ModuleList:
    """A 3×3 block a level. Only the finest, with 3/4 of the positions, is ever `separable`."""
    return nn.ModuleList(
        conv_block(channels, channels, 3, separable=separable and stride == STRIDES[0])
        for stride in STRIDES
    )


class FPN(nn.Module):
    """Backbone maps → maps of `channels` at the same strides, and a context map at the coarsest.

    The context sees about one leaf, and not the whole photo, so that a second disease elsewhere is
    judged by itself.
    """

    def __init__(self, inputs: list[int], channels: int, *, separable: bool) -> None:
        super().__init__()
        self.context = conv_block(inputs[-1], CONTEXT_CHANNELS, 1)
        self.widen = conv_block(2 * CONTEXT_CHANNELS, CONTEXT_CHANNELS, 1)
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(count, channels, 1, bias=False), nn.BatchNorm2d(channels))
            for count in [*inputs[:-1], CONTEXT_CHANNELS]
        )
        self.blocks = level_blocks(channels, separable=separable)

    def input_layers(self) -> list[nn.Conv2d]:
        """The 1×1 convolution that reads each of the backbone's maps. A batch norm follows it."""
        blocks = [*self.laterals[:-1], self.context]
        return [cast(nn.Conv2d, cast(nn.Sequential, block)[0]) for block in blocks]

    def forward(self, maps: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        local = self.context(maps[-1])
        around = functional.avg_pool2d(
            local, _CONTEXT_CELLS, 1, _CONTEXT_CELLS // 2, count_include_pad=False
        )
        context = self.widen(torch.cat([local, around], dim=1))
        sources = [*maps[:-1], context]
        levels: list[Tensor] = []
        for level in reversed(range(len(sources))):
            merged = self.laterals[level](sources[level])
            if levels:
                merged = merged + doubled(levels[0]).to(merged.dtype)
            levels.insert(0, self.blocks[level](merged))
        return levels, context


def doubled(level: Tensor) -> Tensor:
    return functional.interpolate(level, scale_factor=2.0)


def flattened(levels: list[Tensor]) -> Tensor:
    """Maps (N, C, h, w) → rows (N, positions, C)."""
    photos, channels = levels[0].shape[:2]
    rows = [level.permute(0, 2, 3, 1).reshape(photos, -1, channels) for level in levels]
    return torch.cat(rows, dim=1)
