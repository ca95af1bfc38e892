"""The boxes that enclose other shapes. All take pixels: a turn computed in percentages would be skewed."""

import math
from collections.abc import Iterable, Sequence

from detect.formats.raw import Corners, number


def corners_from_extent(values: Sequence[object]) -> Corners:
    """Corners from `left, top, width, height`."""
    if len(values) != 4:
        raise ValueError(f"a box has {len(values)} numbers, not 4")
    left, top, width, height = map(number, values)
    return left, top, left + width, top + height


def corners_from_centre(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def enclosing(coordinates: Iterable[object]) -> Corners:
    """The box around the points `x1, y1, x2, y2, ...`."""
    values = [number(value) for value in coordinates]
    if len(values) < 2:
        raise ValueError("a shape has no points")
    return min(values[0::2]), min(values[1::2]), max(values[0::2]), max(values[1::2])


def around_ellipse(
    x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0
) -> Corners:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return corners_from_centre(
        x,
        y,
        2 * math.hypot(radius_x * cos, radius_y * sin),
        2 * math.hypot(radius_x * sin, radius_y * cos),
    )


def around_turned(
    corners: Corners, degrees: float, pivot: tuple[float, float] | None = None
) -> Corners:
    """The box around a rectangle that is turned clockwise about `pivot`, by default its centre."""
    if not degrees:
        return corners
    left, top, right, bottom = corners
    x, y = pivot or ((left + right) / 2, (top + bottom) / 2)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(across - x, down - y) for across in (left, right) for down in (top, bottom)]
    return enclosing(
        value for dx, dy in offsets for value in (x + dx * cos - dy * sin, y + dx * sin + dy * cos)
    )
