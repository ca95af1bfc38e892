"""Joining the outlined pieces into which the seams between windows cut a long lesion."""

import numpy as np

from detect.core import geometry
from detect.core.geometry import Flags, Floats, Ints, Size, Window
from detect.core.instances import Detections
from detect.core.outline import Outline

_SAME_PIECE_IOU = 0.5  # of two pieces' masks, where both windows show the photo
_MOST_PIXELS = 4096**2  # in the box of a joined outline; anything larger shows at half the scale


def stitched(
    pieces: Detections, windows: Ints, cut_sides: Flags, is_organ: Flags, size: Size
) -> tuple[Detections, Flags]:
    """The instances that `pieces` add up to from end to end, and which pieces went into them.

    Args:
        windows: (N, 4), the window in which each piece was found.
        cut_sides: (N, 4), the sides of each piece's box that lie on a seam.
    """
    group = _groups(pieces, windows, is_organ, size)
    joined, is_used = [], np.zeros(len(pieces), bool)
    for number in np.flatnonzero(np.bincount(group) > 1):
        rows = np.flatnonzero(group == number)
        boxes = pieces.xyxy[rows]
        hull = _hull(boxes)
        has_real_ends = ((np.abs(boxes - hull) < 1) & ~cut_sides[rows]).any(axis=0).all()
        if has_real_ends and geometry.area(hull) <= _MOST_PIXELS:
            outline = _union(pieces[rows], geometry.window_around(hull, size))
            best = pieces[rows[pieces.scores[rows].argmax()]]
            joined.append(best.replace(xyxy=hull, outlines=[outline]))
            is_used[rows] = True
    return Detections.concatenate(joined), is_used


def _groups(pieces: Detections, windows: Ints, is_organ: Flags, size: Size) -> Ints:
    """A number for each piece, shared by those whose masks agree where their windows overlap."""
    boxes, outlined = pieces.xyxy, pieces.outlined
    group = np.arange(len(pieces))
    for first in np.flatnonzero(outlined):
        candidates = outlined & (is_organ == is_organ[first])
        candidates &= (windows != windows[first]).any(axis=1)
        candidates &= geometry.intersection(boxes[first], boxes) > 0
        for second in np.flatnonzero(candidates[:first]):
            pair = [first, second]
            seen_twice = _common(np.vstack([windows[pair], _hull(boxes[pair])]))
            window = geometry.window_around(seen_twice, size)
            ours, theirs = (outline.mask(window) for outline in pieces.outlines[pair])
            if (ours & theirs).sum() > _SAME_PIECE_IOU * (ours | theirs).sum():
                group[group == group[second]] = group[first]
    return group


def _union(pieces: Detections, window: Window) -> Outline | None:
    left, top, right, bottom = window
    size = right - left, bottom - top
    mask = np.zeros(size[::-1], bool)
    for outline in pieces.shifted(-left, -top).outlines:
        part = geometry.window_around(outline.bounds, size)
        mask[part[1] : part[3], part[0] : part[2]] |= outline.mask(part)
    return Outline.from_mask(mask, left, top)


def _hull(boxes: Floats) -> Floats:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _common(boxes: Floats) -> Floats:
    return np.concatenate([boxes[:, :2].max(axis=0), boxes[:, 2:].min(axis=0)])
