"""CLAHE (Zuiderveld, 1994) as ONNX, since plain ONNX Runtime has no OpenCV.

It follows `images.equalised`, and is for exported files alone.
"""

import onnx
import torch
from torch import Tensor, nn

from detect.images import CLAHE_CLIP, CLAHE_TILES
from detect.models.onnx_export import to_onnx
from detect.models.onnx_ops import arange, shape_of, take

# Linear sRGB → XYZ over the white of D65
_TO_XYZ = torch.tensor(
    [[0.433953, 0.376219, 0.189828], [0.212671, 0.71516, 0.072169], [0.017758, 0.109477, 0.872766]]
)


class _Clahe(nn.Module):
    def forward(self, photos: Tensor) -> Tensor:
        rgb = photos[0].float() / 255
        xyz = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92) @ _TO_XYZ.T
        roots = torch.where(xyz > 0.008856, xyz ** (1 / 3), 7.787 * xyz + 16 / 116)
        lightness = ((116 * roots[..., 1] - 16) * 2.55).round().clamp(0, 255).long()
        # a and b are differences between the roots, so a new lightness moves all three alike.
        roots = roots + ((_equalised(lightness) / 2.55 + 16) / 116 - roots[..., 1])[..., None]
        linear = (
            torch.where(roots > 0.206893, roots**3, (roots - 16 / 116) / 7.787) @ _FROM_XYZ.T
        ).clamp(0, 1)
        rgb = torch.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
        return (rgb * 255).round().to(torch.uint8)[None]


_FROM_XYZ = _TO_XYZ.inverse()


def _equalised(levels: Tensor) -> Tensor:
    size = shape_of(levels)
    tile = size // CLAHE_TILES + (size % CLAHE_TILES).sum().clamp(max=1)
    rows, columns = (arange(tile[axis] * CLAHE_TILES, levels.shape[axis]) for axis in (0, 1))
    last_row, last_column = size[0] - 1, size[1] - 1
    mirrored_rows = take(levels, last_row - (last_row - rows).abs())
    padded = take(mirrored_rows.T, last_column - (last_column - columns).abs()).T
    tile_numbers = (rows // tile[0])[:, None] * CLAHE_TILES + columns // tile[1]
    bins = (tile_numbers * 256 + padded).reshape(-1)
    counts = torch.zeros(CLAHE_TILES**2 * 256).scatter_add(0, bins, (bins >= 0).float())
    area = (tile[0] * tile[1]).float()
    kept = torch.minimum(counts.view(-1, 256), (CLAHE_CLIP * area / 256).floor().clamp(min=1))
    # What was clipped is dealt out to all bins, and its remainder to evenly spaced ones.
    excess, level = (area - kept.sum(1, keepdim=True)).long(), torch.arange(256)
    step = torch.tensor(256) // (excess % 256).clamp(min=1)
    dealt = excess // 256 + ((level % step == 0) & (level // step < excess % 256)).long()
    tables = ((kept + dealt.float()).cumsum(1) * 255 / area).round().reshape(-1)

    def neighbours(axis: int) -> list[tuple[Tensor, Tensor]]:
        at = arange(size[axis], levels.shape[axis]).float() / tile[axis].float() - 0.5
        low = at.floor()
        return [
            ((low + side).clamp(0, CLAHE_TILES - 1).long(), 1 - (at - low - side).abs())
            for side in (0, 1)
        ]

    parts = [
        take(tables, (row[:, None] * CLAHE_TILES + column) * 256 + levels)
        * row_weight[:, None]
        * column_weight
        for row, row_weight in neighbours(0)
        for column, column_weight in neighbours(1)
    ]
    return torch.stack(parts).sum(0).round()


def clahe_graph() -> onnx.ModelProto:
    """From `pixels` (1, H, W, 3) to `equalised`."""
    example = torch.zeros(1, 64, 96, 3, dtype=torch.uint8)
    return to_onnx(_Clahe().eval(), {"pixels": example}, ["equalised"])
