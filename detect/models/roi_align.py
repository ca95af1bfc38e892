"""RoIAlign (He et al., ICCV 2017) on a flattened pyramid, with one sample a bin.

It serves all levels and photos in one gather, and its gradient is far faster on a CPU than that of
torchvision's.
"""

import torch
from torch import Tensor

from detect.models import box_ops, fast_ops
from detect.models.fpn import Grid
from detect.models.onnx_ops import take


def pyramid_roi_align(
    pyramid: Tensor,
    grid: Grid,
    batch_index: Tensor,
    boxes: Tensor,
    *,
    bins: int,
    margin: float,
    level_sides: tuple[int, ...],
) -> Tensor:
    """(R, bins, bins, C) over R `boxes` widened by `margin`, from `pyramid` (N, positions, C).

    A box moves up one level at each of `level_sides`.
    """
    centre, extent = box_ops.centres(boxes), box_ops.extents(boxes).clamp(min=1)
    level = (extent[:, :1] * extent[:, 1:] >= boxes.new_tensor(level_sides) ** 2).long().sum(1)
    offsets = boxes.new_tensor([((step + 0.5) / bins - 0.5) * margin for step in range(bins)])
    points = centre[:, :, None] + extent[:, :, None] * offsets
    cells = points / take(grid.strides, level)[:, None, None]
    starts = batch_index * grid.positions + take(grid.starts, level)
    return roi_align(pyramid, starts, take(grid.sizes, level), cells[:, 0], cells[:, 1])


def roi_align(maps: Tensor, starts: Tensor, sizes: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
    """Bilinear samples (R, len(ys), len(xs), C) on a lattice, for each of R regions.

    `maps` (..., C) holds maps row by row. A region's map begins at the row `starts` (R,) and has
    `sizes` (R, 2); `xs` and `ys` (R, points) are in units of that map's cells.
    """
    channels = maps.shape[-1]
    columns, column_weights = _neighbours(xs, sizes[:, :1])
    lines, line_weights = _neighbours(ys, sizes[:, 1:])
    line_starts = starts[:, None, None] + lines * sizes[:, :1, None]
    index = line_starts[:, :, None, :, None] + columns[:, None, :, None, :]
    weights = line_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]
    rows = maps.reshape(-1, channels)
    samples = fast_ops.mix_rows(rows, index.reshape(-1, 4), weights.reshape(-1, 4))
    return samples.reshape(-1, ys.shape[1], xs.shape[1], channels)


def _neighbours(at: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """The two cells around each coordinate, and their weights."""
    last = (size - 1).float()
    at = torch.minimum((at - 0.5).clamp(min=0), last)
    low = at.floor()
    cells = torch.stack([low, torch.minimum(low + 1, last)], -1).long()
    return cells, torch.stack([1 - at + low, at - low], -1)
