"""The size at which a network sees a photo."""

import math

from detect.core.geometry import Size

GRID = 32  # networks take sides that are multiples of this


def scaled_size(size: Size, side: float) -> Size:
    """`size` at the area of a square of `side`, on the grid. A wide photo needs no padding."""
    scale = side / math.sqrt(size[0] * size[1])
    width, height = (max(1, round(length * scale / GRID)) * GRID for length in size)
    return width, height
