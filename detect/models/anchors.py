"""Anchors in the shapes of the training boxes, for torchvision's detectors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.detection.image_list import ImageList

Shape = tuple[float, float]  # width, height
_SIDE_IN_STRIDES = 3


class FittedAnchors(nn.Module):
    """Each shape lies on the level whose stride suits it.

    One under two strides wide lies there four times a cell, or a small lesion would fall between
    its copies.
    """

    def __init__(self, shapes: Sequence[Shape], strides: Sequence[int]) -> None:
        super().__init__()
        self.strides = strides
        cells: dict[int, list[list[float]]] = {stride: [] for stride in strides}
        for width, height in shapes:
            side = math.sqrt(width * height)
            stride = min(
                strides, key=lambda stride: abs(math.log(side / (_SIDE_IN_STRIDES * stride)))
            )
            places = [stride / 4, 3 * stride / 4] if side < 2 * stride else [stride / 2]
            cells[stride] += ([x, y, width, height] for y in places for x in places)
        self.cells = [
            torch.tensor(shapes_here or [[stride / 2] * 2 + [_SIDE_IN_STRIDES * stride] * 2])
            for stride, shapes_here in cells.items()
        ]

    def num_anchors_per_location(self) -> list[int]:
        return [len(cell) for cell in self.cells]

    def forward(self, images: ImageList, maps: list[Tensor]) -> list[Tensor]:
        """The same anchors (A, 4) for each photo, by level, row, column and shape."""
        levels = []
        for cell, stride, level in zip(self.cells, self.strides, maps, strict=True):
            corners = torch.cartesian_prod(*map(torch.arange, level.shape[-2:])).flip(1) * stride
            centres, halves = corners[:, None] + cell[:, :2], cell[:, 2:] / 2
            levels.append(torch.cat([centres - halves, centres + halves], dim=-1).flatten(0, 1))
        return [torch.cat(levels).to(maps[0].device)] * len(images.image_sizes)
