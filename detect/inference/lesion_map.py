"""A second opinion on a photo's detections, from the map of all its lesion pixels.

Boxes suit spots. A diffuse blight has no one right box, so it scores low or is found only as its
darkest parts, while the map still shows its extent.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from detect.core import geometry
from detect.core.geometry import Flags, Floats, Ints
from detect.core.instances import Detections
from detect.core.outline import Outline
from detect.inference.outlining import contours_of
from detect.measuring.masks import region

FEATURE = "bases"  # the feature whose first channel holds the map's logits
_STRIDE = 2
_LEAST_LOGIT = -0.5  # a little under even odds, since faint margins are underrated
_MOST_REGIONS = 1000
_SAME_IOU = 0.55  # of a detection's box and a region's
_CONFIDENT = 0.5
_AGREED_PULL, _AGREED_GAIN = 0.25, 0.3  # of the way to the region's box, and to its confidence
_PATCH_CELLS = 50  # smaller regions are spots, which the detector judges better
_LARGE_CELLS = 250  # from here on the map is the finer outline
_PATCH_SCORE = 0.5  # of a patch's confidence
_COVERED = 0.8  # of a patch, by the boxes of likelier detections


@dataclass(frozen=True, kw_only=True)
class _Regions:
    """The K largest connected regions of a map."""

    logits: np.ndarray
    cell_numbers: np.ndarray  # each cell's region
    numbers: Ints  # (K,)
    windows: Ints  # (K, 4), in cells
    areas: Ints
    confidences: Floats

    @staticmethod
    def of(logits: np.ndarray) -> _Regions:
        is_lesion = logits > _LEAST_LOGIT
        count, cell_numbers, stats, _ = cv2.connectedComponentsWithStats(is_lesion.view(np.uint8))
        numbers = 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:_MOST_REGIONS]
        corners, extents, areas = stats[numbers, :2], stats[numbers, 2:4], stats[numbers, 4]
        probabilities = 1 / (1 + np.exp(-logits[is_lesion]))
        sums = np.bincount(cell_numbers[is_lesion].astype(int), probabilities, count)
        return _Regions(
            logits=logits,
            cell_numbers=cell_numbers,
            numbers=numbers,
            windows=np.hstack([corners, corners + extents]),
            areas=areas,
            confidences=sums[numbers] / areas,
        )

    @property
    def boxes(self) -> Floats:
        return self.windows.astype(np.float64) * _STRIDE

    def covered_share(self, row: int, boxes: Floats) -> float:
        cells = self._cells(row)
        within = np.rint(boxes / _STRIDE - self.windows[row, [0, 1, 0, 1]]).astype(int)
        for left, top, right, bottom in np.maximum(within, 0).tolist():
            cells[top:bottom, left:right] = False
        return float(1 - np.count_nonzero(cells) / self.areas[row])

    def outline(self, row: int) -> Outline:
        logits = self.logits[region(self.windows[row])] - _LEAST_LOGIT
        own = np.where(self._cells(row), logits, -np.abs(logits))
        return contours_of(own[None], self.boxes[row : row + 1])[0]

    def _cells(self, row: int) -> Flags:
        return self.cell_numbers[region(self.windows[row])] == self.numbers[row]


def reconciled(
    found: Detections, logits: np.ndarray, organs: tuple[str, ...], outlines_from: float | None
) -> Detections:
    """`found` with what the map `logits` (H / 2, W / 2) adds, best first.

    A detection that agrees with a region scores higher, and its box moves towards the region's.
    A patch that no detection explains gets a row, of the class of the nearest. Rows that take a
    region's shape get its outline, from the score `outlines_from` up.
    """
    regions, is_organ = _Regions.of(logits), found.is_of(organs)
    if not len(regions.areas) or is_organ.all():
        return found
    overlaps = geometry.iou(regions.boxes[:, None], found.xyxy)
    overlaps[:, is_organ] = -1
    nearest, overlap = overlaps.argmax(axis=1), overlaps.max(axis=1)
    confident = found.xyxy[~is_organ & (found.scores >= _CONFIDENT)]
    agrees = (overlap > _SAME_IOU) & ~_hold_neighbours(
        regions.boxes, found.xyxy[nearest], confident
    )

    twins, boxes, scores = nearest[agrees], found.xyxy.copy(), found.scores.copy()
    boxes[twins] += _AGREED_PULL * (regions.boxes[agrees] - boxes[twins])
    doubt = np.maximum(regions.confidences[agrees] - scores[twins], 0)
    scores[twins] += _AGREED_GAIN * overlap[agrees] * doubt

    patch_scores = _PATCH_SCORE * regions.confidences
    is_missed = np.zeros_like(agrees)
    for row in np.flatnonzero(regions.areas >= _PATCH_CELLS).tolist():
        likelier = boxes[(overlaps[row] > 0) & (scores >= patch_scores[row])]
        is_missed[row] = regions.covered_share(row, likelier) < _COVERED

    added = np.flatnonzero(is_missed & ~agrees)
    reshaped = np.flatnonzero(agrees & (is_missed | (regions.areas >= _LARGE_CELLS)))
    twins = nearest[reshaped]
    boxes[twins] = regions.boxes[reshaped]
    scores[twins] = np.maximum(scores[twins], (patch_scores * is_missed)[reshaped])
    boxes = np.concatenate([boxes, regions.boxes[added]])
    scores = np.concatenate([scores, patch_scores[added]])

    outlines = np.full(len(boxes), None)
    shaped_rows = [*twins, *range(len(found), len(boxes))]
    for row, shape in zip(shaped_rows, [*reshaped, *added], strict=True):
        if outlines_from is not None and scores[row] >= outlines_from:
            outlines[row] = regions.outline(shape)
    order = np.argsort(-scores, kind="stable")
    sources = found[np.concatenate([np.arange(len(found)), nearest[added]])[order]]
    return _rescored(sources, scores[order], xyxy=boxes[order], outlines=outlines[order])


def _hold_neighbours(regions: Floats, twins: Floats, others: Floats) -> Flags:
    """Which regions hold one of `others` beside their twin, as where two lesions touch."""
    areas = geometry.area(others)
    is_within = geometry.intersection(regions[:, None], others) > 0.8 * areas
    is_beside = geometry.intersection(twins[:, None], others) < 0.5 * areas
    return np.asarray((is_within & is_beside).any(axis=1))


def _rescored(found: Detections, scores: Floats, **columns: np.ndarray) -> Detections:
    """The scores of each row's other classes keep their shares of its best."""
    if found.class_scores is not None:
        columns["class_scores"] = found.class_scores / found.scores[:, None] * scores[:, None]
    return found.replace(scores=scores, **columns)
