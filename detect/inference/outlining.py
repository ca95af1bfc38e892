"""From a mask head's logits to outlines, for every runtime."""

from collections.abc import Callable, Collection

import contourpy
import numpy as np

from detect.core import geometry
from detect.core.geometry import Flags, Floats
from detect.core.instances import Detections
from detect.core.outline import Outline

MaskLogits = Callable[
    [np.ndarray, np.ndarray], np.ndarray
]  # boxes (R, 4), lattice (S,) → (R, S, S)
Outliner = Callable[[Floats, Flags], list[Outline | None]]  # of boxes, and which are organs

# The longest side of a box, in pixels of the input, that each number of points a side serves.
_POINTS = {24: 40, 56: 112, 112: np.inf}
_BOXES_AT_ONCE = 64


def lattice_of(points: int) -> np.ndarray:
    """The middles of so many equal cells between 0 and 1."""
    return ((np.arange(points) + 0.5) / points).astype(np.float32)


def with_outlines(
    found: Detections, min_score: float, outliner: Outliner, organs: Collection[str]
) -> Detections:
    """`found`, with outlines for those from `min_score` up that have none."""
    rows = np.flatnonzero((found.scores >= min_score) & ~found.outlined)
    if not len(rows):
        return found
    outlines = found.outlines.copy()
    outlines[rows] = outliner(found.xyxy[rows], found.is_of(organs)[rows])
    return found.replace(outlines=outlines)


def outline_boxes(
    mask_logits: MaskLogits, boxes: Floats, is_organ: Flags | None
) -> list[Outline | None]:
    outlines: list[Outline | None] = [None] * len(boxes)
    long_sides = geometry.extents(boxes).max(axis=1, initial=0)
    tiers = np.searchsorted(list(_POINTS.values()), long_sides)
    for tier, points in enumerate(_POINTS):
        members = np.flatnonzero(tiers == tier)
        for start in range(0, len(members), _BOXES_AT_ONCE):
            rows = members[start : start + _BOXES_AT_ONCE]
            logits = mask_logits(boxes[rows].astype(np.float32), lattice_of(points))
            if logits.ndim == 4:  # those of a lesion and of an organ
                logits = logits[np.arange(len(rows)), 0 if is_organ is None else 1 * is_organ[rows]]
            for row, outline in zip(rows, contours_of(logits, boxes[rows]), strict=True):
                outlines[row] = outline
    return outlines


def contours_of(logits: np.ndarray, boxes: Floats) -> list[Outline]:
    """Where each of `logits` (R, h, w), stretched over its box, passes zero: marching squares."""
    height, width = logits.shape[1] + 2, logits.shape[2] + 2
    padded = np.zeros((len(logits), height, width))
    # A detection has some pixels, however unsure the mask head is of each.
    padded[:, 1:-1, 1:-1] = logits + np.maximum(0, 0.5 - logits.max(axis=(1, 2), keepdims=True))
    # A mirrored rim closes the rings that reach the box's edge, and does so on that edge.
    for lines in (padded, padded.swapaxes(1, 2)):
        for rim, inner in ((0, 1), (-1, -2)):
            lines[:, rim] = -np.abs(lines[:, inner]) - 1e-6
    # Setting up a contour costs more than tracing it, so all are traced as one tall map.
    rings: list[list[Floats]] = [[] for _ in boxes]
    steps = geometry.extents(boxes) / (width - 2, height - 2)
    for ring in _zero_lines(padded.reshape(-1, width)):
        row = int(ring[0, 1] // height)
        cells = ring[:-1] - (0.5, 0.5 + row * height)
        rings[row].append(boxes[row, :2] + cells * steps[row])
    return list(map(Outline, rings))


def _zero_lines(heights: Floats) -> list[Floats]:
    """`contourpy.contour_generator` would spend far longer on checking its input."""
    ys, xs = np.indices(heights.shape, float)
    generator = contourpy.SerialContourGenerator(
        xs,
        ys,
        heights,
        np.zeros(heights.shape, bool),
        corner_mask=False,
        line_type=contourpy.LineType.Separate,
        fill_type=contourpy.FillType.OuterOffset,
        quad_as_tri=False,
        z_interp=contourpy.ZInterp.Linear,
    )
    return list(map(np.asarray, generator.lines(0)))
