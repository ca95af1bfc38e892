"""Which of a photo's leaves are measured, and in which order."""

from collections.abc import Sequence

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Size
from detect.core.outline import Outline
from detect.images import size_of
from detect.measuring import masks
from detect.measuring.masks import region

CUT, HIDDEN, BLURRED = "mostly cut off", "mostly hidden", "out of focus"
_SCRAP = 1 / 3  # of the largest leaf's area
_BLURRED = 0.45  # of the largest leaf's sharpness
_CUT_EDGE = 0.25  # of the root of a leaf's area
_HIDDEN_EDGE = 0.4  # of a leaf's edge


def in_reading_order(leaves: Sequence[Outline]) -> list[Outline]:
    """Row by row, and from left to right. A row holds the leaves whose middles its first spans."""
    boxes = np.array([leaf.bounds for leaf in leaves]).reshape(-1, 4)
    x, y = geometry.centres(boxes).T
    rows, bottom = np.zeros(len(leaves), int), -np.inf
    for leaf in np.argsort(y, kind="stable"):
        if y[leaf] > bottom:
            rows[y >= y[leaf]] += 1
            bottom = boxes[leaf, 3]
    return [leaves[leaf] for leaf in np.lexsort((x, rows))]


def is_cut(leaf: Outline, size: Size) -> bool:
    """Whether the photo's edge runs through the leaf, and doesn't just touch it."""
    slack = 2 + 0.005 * max(size)
    along_edge = 0.0
    for ring in leaf.rings:
        at_edge = np.hstack([ring <= slack, ring >= np.subtract(size, slack)])
        on_one_edge = (at_edge & np.roll(at_edge, 1, axis=0)).any(axis=1)
        along_edge += np.linalg.norm(ring - np.roll(ring, 1, axis=0), axis=1)[on_one_edge].sum()
    return bool(along_edge > _CUT_EDGE * np.sqrt(masks.enclosed_area(leaf)))


def reasons_to_leave_out(pixels: Pixels, size: Size, leaves: Sequence[Outline]) -> list[str]:
    """`CUT`, `HIDDEN`, `BLURRED` or nothing for each leaf, beside the largest, which always counts.

    `pixels` may be a smaller copy of the photo of `size`.
    """
    if len(leaves) < 2:
        return [""] * len(leaves)
    on_copy = [masks.rescaled(leaf, size, size_of(pixels)) for leaf in leaves]
    areas = np.array([masks.enclosed_area(leaf) for leaf in leaves])
    covered = masks.painted(on_copy, (0, 0, *size_of(pixels)))
    sharpness, bordering = np.transpose([_inspected(pixels, leaf, covered) for leaf in on_copy])
    is_scrap = areas < _SCRAP * areas.max()
    return [
        CUT
        if is_scrap[row] and is_cut(leaf, size)
        else HIDDEN
        if is_scrap[row] and bordering[row] > _HIDDEN_EDGE
        else BLURRED
        if sharpness[row] < _BLURRED * sharpness[areas.argmax()]
        else ""
        for row, leaf in enumerate(leaves)
    ]


def _inspected(pixels: Pixels, leaf: Outline, covered: geometry.Flags) -> tuple[float, float]:
    """How sharp a leaf is, and the share of its edge at which another leaf begins."""
    gap = 2 + round(0.03 * float(geometry.area(leaf.bounds)) ** 0.5)
    window = geometry.window_around(leaf.bounds, size_of(pixels), margin=gap)
    mask = masks.filled(leaf.mask(window))
    distance = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    beside = (distance > gap / 2) & (distance <= gap)
    if not (mask.any() and beside.any()):
        return np.inf, 0
    # Fine detail over coarse detail, which leaves contrast out of it. The leaf's edge counts too.
    grey = cv2.cvtColor(pixels[region(window)], cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, middling, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.5, 5))
    shown = distance <= 2
    sharpness = np.std((fine - middling)[shown]) / (np.std((middling - coarse)[shown]) + 1e-3)
    return float(sharpness), float(covered[region(window)][beside].mean())
