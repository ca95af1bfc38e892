"""The regions that lie at the middle of a square view, as boxes in shares of its side.

A threshold sweeps over a map of how much each pixel looks like a lesion, as for maximally stable
extremal regions (Matas et al. 2002). A lesion with a clear edge gives the same box many times.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats
from detect.core.instances import Detections

COLOUR_VIEW = 48  # the side in pixels of a view for `spots_by_colour`
_LIGHTNESS_WEIGHT = 0.4  # shade changes lightness more than colour
_FROM_MIDDLE = np.hypot(*np.mgrid[:COLOUR_VIEW, :COLOUR_VIEW] - (COLOUR_VIEW - 1) / 2)
_MIDDLE_WEIGHTS, _SURROUNDINGS = np.exp(-np.square(_FROM_MIDDLE / 2) / 2), _FROM_MIDDLE > 14.4
_LEAST_AROUND = 0.2  # of the surroundings; in a corner of the photo a quarter are left
_NOISE_VARIANCE = 4  # in CIELAB
_CLEAR_CONTRAST = 9  # in variances of the surroundings; it scores a half
_COLOUR_LEVELS = (0.3, 0.5, 0.7)  # of the way from the surroundings' colour to the middle's
_LOGIT_LEVELS = (-3, -2, -1, 0, 1, 2, 3.5)
_FEWEST_PIXELS, _FEWEST_CELLS = 12, 6


def spots_by_colour(view: Pixels, on_photo: Flags) -> Detections:
    """Scored from 0 to 1 by their contrast, and by how well they fill their boxes.

    Fisher's discriminant tells the middle from its surroundings, so veins and shade, in which the
    surroundings vary too, count for little.
    """
    lab = in_lab(view)
    around, weights = lab[on_photo & _SURROUNDINGS], on_photo * _MIDDLE_WEIGHTS
    if len(around) < _LEAST_AROUND * _SURROUNDINGS.sum():
        return Detections()
    usual = np.median(around, axis=0)
    difference = np.tensordot(weights, lab, 2) / weights.sum() - usual
    axis = np.linalg.solve(np.cov(around.T) + _NOISE_VARIANCE * np.eye(3), difference)
    contrast = max(axis @ difference, 1e-3)
    likeness = (lab - usual) @ axis / contrast * on_photo

    regions = list(_regions_at_middle(likeness, _COLOUR_LEVELS, _FEWEST_PIXELS))
    fills = [cells.mean() / geometry.area(box) for box, cells in regions]
    return _unnamed(regions, np.multiply(fills, contrast / (contrast + _CLEAR_CONTRAST)))


def spots_by_map(logits: np.ndarray) -> Detections:
    """Those of a model's lesion map, scored by its confidence in them."""
    regions = list(_regions_at_middle(logits, _LOGIT_LEVELS, _FEWEST_CELLS))
    mean_logits = np.array([logits[cells].mean() for _, cells in regions])
    return _unnamed(regions, 1 / (1 + np.exp(-mean_logits)))


def in_lab(pixels: Pixels) -> np.ndarray:
    """CIELAB with less weight on lightness, so that distances tell tissues apart."""
    lab = np.asarray(cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2LAB))
    return lab * np.array([_LIGHTNESS_WEIGHT, 1, 1], np.float32)


def _regions_at_middle(
    values: np.ndarray, levels: Sequence[float], fewest_cells: int
) -> Iterator[tuple[Floats, Flags]]:
    """Each one's box and cells. A region that reaches the view's edge is left to a wider view."""
    side = len(values)
    middle = (slice(side // 2 - 1, side // 2 + 1),) * 2
    for level in levels:
        is_above = (values > level).view(np.uint8)
        _, numbers, stats, _ = cv2.connectedComponentsWithStats(is_above, connectivity=4)
        number = int(numbers[middle].flat[values[middle].argmax()])
        left, top, width, height, area = stats[number]
        box = np.array([left, top, left + width, top + height]) / side
        if number and area >= fewest_cells and box.min() > 0 and box.max() < 1:
            yield box, numbers == number


def _unnamed(regions: Sequence[tuple[Floats, Flags]], scores: Floats) -> Detections:
    return Detections([box for box, _ in regions], [""] * len(regions), scores)
