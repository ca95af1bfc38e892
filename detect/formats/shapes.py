"""The shapes that labelling tools draw, each as its enclosing box and its outline.

Turns take pixels: one computed in percentages would be skewed.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from detect.core import geometry
from detect.core.geometry import Floats
from detect.core.outline import Outline
from detect.formats.raw import Corners, RawBox, number
from detect.images import MAX_PIXELS

_ELLIPSE_POINTS = 48


class Shape(NamedTuple):
    corners: Corners
    outline: Outline | None = None

    @staticmethod
    def of(outline: Outline | None) -> Shape:
        """An outline with its bounds; an empty mask is a box without area."""
        return Shape(tuple(outline.bounds.tolist()) if outline else (0, 0, 0, 0), outline)

    def labelled(self, label: str, place: str, **flags: Any) -> RawBox:
        return RawBox(self.corners, label, place, outline=self.outline, **flags)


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
    return _around([number(value) for value in coordinates])


def _around(values: Sequence[float]) -> Corners:
    if len(values) < 2:
        raise ValueError("a shape has no points")
    return min(values[0::2]), min(values[1::2]), max(values[0::2]), max(values[1::2])


def polygon(coordinates: Iterable[object]) -> Shape:
    """The polygon `x1, y1, x2, y2, ...`. One that is only its box has no outline."""
    values = [number(value) for value in coordinates]
    corners = _around(values)
    if len(values) < 6 or len(values) % 2:
        return Shape(corners)
    xs, ys = values[0::2], values[1::2]
    # Exports hold rectangles by the ten thousand, and most need no closer look.
    if len(xs) <= 5 and len({*xs}) == len({*ys}) == 2 and len({*zip(xs, ys, strict=True)}) == 4:
        return Shape(corners)
    outline = Outline([values])
    return Shape(corners, None if outline.is_rectangle else outline)


def polygon_points(outline: Outline) -> Floats:
    """The (points, 2) from which `polygon` gives an outline back, even a rectangular one."""
    points = outline.polygon()
    if outline.is_rectangle:
        midpoints = (points + np.roll(points, -1, axis=0)) / 2
        return np.hstack([points, midpoints]).reshape(-1, 2)
    return points


def ellipse(centre: Sequence[float], radii: Sequence[float], degrees: float = 0) -> Shape:
    axes = geometry.turning(math.radians(degrees)) * radii
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    rim = np.column_stack([np.cos(angles), np.sin(angles)]) @ axes.T + centre
    width, height = 2 * np.hypot(axes[:, 0], axes[:, 1])
    return Shape(corners_from_centre(centre[0], centre[1], width, height), Outline([rim]))


def run_lengths(counts: Sequence[int], size: Sequence[int], *, by_column: bool) -> Outline | None:
    """The outline of a mask of `size`, from runs that alternate between off and on."""
    width, height = map(int, size)
    lengths = np.array(counts, np.int64)
    ends = np.cumsum(lengths)
    if width * height > MAX_PIXELS or lengths.min() < 0 or ends[-1] > width * height:
        raise ValueError("a mask's run lengths don't fit its size")
    if len(ends) < 2:
        return None
    # Only the lines that the mask touches are unpacked.
    line = height if by_column else width
    first_line = int(ends[0]) // line
    runs = lengths[: len(lengths) // 2 * 2]
    runs[0] -= first_line * line
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    lines = np.pad(pixels, (0, -len(pixels) % line)).reshape(-1, line)
    if not len(touched := np.flatnonzero(lines.any(axis=0))):
        return None
    window = lines[:, touched[0] : touched[-1] + 1]
    if by_column:
        return Outline.from_mask(np.ascontiguousarray(window.T), first_line, touched[0])
    return Outline.from_mask(window, touched[0], first_line)


def union(parts: Sequence[Shape]) -> Shape:
    """One instance that was drawn in several parts, in pixels."""
    if len(parts) == 1:
        return parts[0]
    corners = enclosing(value for part in parts for value in part.corners)
    outlines = [part.outline or _rectangle(part.corners) for part in parts]
    bounds = np.array([outline.bounds for outline in outlines])
    if not np.triu(geometry.intersection(bounds[:, None], bounds), 1).any():
        return Shape(corners, Outline(ring for outline in outlines for ring in outline.rings))
    # Where rings overlap, they would cancel each other.
    side = math.isqrt(MAX_PIXELS)
    window = geometry.window_around(np.array(corners), (side, side))
    pixels = outlines[0].mask(window).copy()
    for outline in outlines[1:]:
        pixels |= outline.mask(window)
    return Shape(corners, Outline.from_mask(pixels, *window[:2]) if pixels.size else None)


def joined_groups(boxes: Sequence[RawBox], groups: Sequence[object]) -> list[RawBox]:
    """Shapes that share a group and a class are one instance."""
    members: dict[object, list[RawBox]] = {}
    for position, (box, group) in enumerate(zip(boxes, groups, strict=True)):
        members.setdefault(position if group is None else (str(group), box.label), []).append(box)
    joined = []
    for parts in members.values():
        if len(parts) == 1:
            joined += parts
        else:
            shape = union([Shape(part.corners, part.outline) for part in parts])
            outline = shape.outline if any(part.outline for part in parts) else None
            joined.append(parts[0]._replace(corners=shape.corners, outline=outline))
    return joined


def _rectangle(corners: Corners) -> Outline:
    left, top, right, bottom = corners
    return Outline([[left, top, right, top, right, bottom, left, bottom]])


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
