"""A thin feature pyramid, flattened to one row a position so that no step loops over photos or levels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from detect.models import fast_ops

STRIDES = (4, 8, 16, 32)
CONTEXT_CHANNELS = 128
_CONTEXT_CELLS = 7


class Grid(NamedTuple):
    """Where the rows of a flattened pyramid lie. Each of the L levels is stored row by row, finest first."""

    strides: Tensor  # (L,)
    sizes: Tensor  # (L, 2): columns, rows
    starts: Tensor  # (L,): the first row of each level
    limits: Tensor  # the photo's width, height, width, height

    @staticmethod
    def of(context: Tensor, levels: tuple[int, ...] = STRIDES) -> "Grid":
        """The grid of the photos whose context map (N, H / 32, W / 32, C) this is."""
        # The shape as a tensor, so that an exported graph serves any size.
        coarsest = torch._shape_as_tensor(context)[[2, 1]].to(context.device)
        strides = torch.tensor(levels, device=context.device)
        sizes = coarsest * (levels[-1] // strides)[:, None]
        counts = sizes[:, 0] * sizes[:, 1]
        return Grid(
            strides, sizes, counts.cumsum(0) - counts, (coarsest * levels[-1]).repeat(2).float()
        )

    def locate(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The centres (..., 2) in pixels and the strides (..., 1) of `rows`."""
        # Not sum(-1): given no rows, ONNX Runtime before 1.32 passes over a negative axis.
        level = (rows[..., None] >= self.starts[1:]).long().sum(rows.ndim)
        within, columns = rows - self.starts[level], self.sizes[:, 0][level]
        line = torch.div(within, columns, rounding_mode="trunc")
        stride = self.strides[level][..., None].float()
        return (torch.stack([within - line * columns, line], dim=-1).float() + 0.5) * stride, stride


def _conv_block(
    inputs: int, outputs: int, kernel_size: int, *, separable: bool = False
) -> nn.Sequential:
    padding = kernel_size // 2
    convs = (
        [
            nn.Conv2d(inputs, inputs, kernel_size, 1, padding, groups=inputs, bias=False),
            nn.Conv2d(inputs, outputs, 1, bias=False),
        ]
        if separable
        else [nn.Conv2d(inputs, outputs, kernel_size, 1, padding, bias=False)]
    )
    return nn.Sequential(*convs, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def level_blocks(channels: int, *, separable: bool) -> nn.ModuleList:
    """A 3×3 block for each level. Only the finest is ever `separable`: it has three quarters of the positions."""
    return nn.ModuleList(
        _conv_block(channels, channels, 3, separable=separable and stride == STRIDES[0])
        for stride in STRIDES
    )


class Pyramid(nn.Module):
    """Backbone maps → maps of `channels` at the same strides, and a context map at the coarsest.

    The context sees about one leaf, and not the whole photo: a second disease elsewhere is judged by itself.
    """

    def __init__(self, inputs: list[int], channels: int, *, separable: bool) -> None:
        super().__init__()
        self.context = _conv_block(inputs[-1], CONTEXT_CHANNELS, 1)
        self.widen = _conv_block(2 * CONTEXT_CHANNELS, CONTEXT_CHANNELS, 1)
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(count, channels, 1, bias=False), nn.BatchNorm2d(channels))
            for count in [*inputs[:-1], CONTEXT_CHANNELS]
        )
        self.blocks = level_blocks(channels, separable=separable)

    def forward(self, maps: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        local = self.context(maps[-1])
        around = functional.avg_pool2d(
            local, _CONTEXT_CELLS, 1, _CONTEXT_CELLS // 2, count_include_pad=False
        )
        context = self.widen(torch.cat([local, around], dim=1))
        levels: list[Tensor] = []
        for source, lateral, block in zip(
            [context, *maps[-2::-1]], self.laterals[::-1], self.blocks[::-1], strict=True
        ):
            merged = lateral(source)
            if levels:
                merged = merged + functional.interpolate(levels[0], scale_factor=2.0).to(
                    merged.dtype
                )
            levels.insert(0, block(merged))
        return levels, context


def flattened(levels: list[Tensor]) -> Tensor:
    """Maps (N, C, h, w) → rows (N, positions, C)."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], dim=1)


def sample(rows: Tensor, starts: Tensor, sizes: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
    """Bilinear samples (R, len(ys) × len(xs) × C) on a lattice, for each of R regions.

    `rows` (positions, C) holds maps row by row. A region's map begins at `starts` (R,) and has `sizes` (R, 2);
    `xs` and `ys` (R, points) are in units of that map's cells.
    """

    def neighbours(at: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        last = (size - 1).float()
        at = torch.minimum((at - 0.5).clamp(min=0), last)
        low = at.floor()
        return torch.stack([low, torch.minimum(low + 1, last)], -1).long(), torch.stack(
            [1 - at + low, at - low], -1
        )

    columns, column_weights = neighbours(xs, sizes[:, :1])
    lines, line_weights = neighbours(ys, sizes[:, 1:])
    lines = starts[:, None, None] + lines * sizes[:, :1, None]
    index = lines[:, :, None, :, None] + columns[:, None, :, None, :]
    weights = line_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]
    channels, points = int(rows.shape[1]), int(xs.shape[1]) * int(ys.shape[1])
    return fast_ops.mix_rows(rows, index.reshape(-1, 4), weights.reshape(-1, 4)).reshape(
        -1, points * channels
    )
