"""Overlaps of outlines. They are computed on run-length encodings, so no photo is ever filled."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from pycocotools import mask as coco_mask

from detect.core.geometry import Flags, Floats, Ints, Size
from detect.core.outline import Outline
from detect.core.run_lengths import Rle, union, union_area
from detect.metrics.average_precision import IOU_THRESHOLDS, Overlaps
from detect.metrics.matching import Pairs, run_starts
from detect.metrics.tables import DetectionTable, TruthTable

_MOST_PIXELS = 2**31  # run lengths have 32 bits


class Masks:
    """Mask IoU and pixel Dice of detections against truth.

    Truth that has only a box counts neither way, and nor does a photo that has only such truth.
    """

    def __init__(self, truth: TruthTable, found: DetectionTable, sizes: Sequence[Size]) -> None:
        self._truth, self._found = truth, found
        # A photo of unknown size counts as vast. Any frame that holds all its instances will do.
        reach = max(truth.xyxy.max(initial=1), found.xyxy.max(initial=1))
        side = min(2 * math.ceil(reach), math.isqrt(_MOST_PIXELS))
        self._sizes = [size if math.prod(size) <= _MOST_PIXELS else (side, side) for size in sizes]
        self._outlined = truth.outlined
        self._encoded: dict[tuple[Outline, Size], Rle] = {}

    def overlaps(self, boxes: Overlaps) -> Overlaps:
        """The same pairs, with the IoU of their masks."""
        truth, found, pairs = self._truth, boxes.found, boxes.pairs
        # A detection on a bare box is excused at every threshold.
        iou = (pairs.iou >= IOU_THRESHOLDS[0]).astype(np.float64)
        outlined_pairs = np.flatnonzero(self._outlined[pairs.truth])
        for rows in _by_photo(outlined_pairs, truth.photo[pairs.truth]).values():
            found_rows, found_index = np.unique(pairs.detection[rows], return_inverse=True)
            truth_rows, truth_index = np.unique(pairs.truth[rows], return_inverse=True)
            table = coco_mask.iou(
                self._rles(found, found_rows),
                self._rles(truth, truth_rows),
                truth.crowd[truth_rows].tolist(),
            )
            iou[rows] = table[found_index, truth_index]
        only_boxed = np.stack([self._only_boxed(~truth.headline), self._only_boxed(truth.headline)])
        return Overlaps(
            truth,
            found,
            Pairs(pairs.detection, pairs.truth, iou),
            ignored=truth.crowd | ~self._outlined,
            may_be_false=~only_boxed[found.headline.astype(int), found.photo],
        )

    def dice(self, shown: Flags) -> Floats:
        """Each photo's Dice of all labelled and all `shown` lesion pixels; 1 if it has neither."""
        truth, found = self._truth, self._found
        wanted = truth.headline & self._outlined & ~truth.crowd
        labelled = _by_photo(np.flatnonzero(wanted), truth.photo)
        ignored = _by_photo(np.flatnonzero(truth.headline & ~wanted), truth.photo)
        detected = _by_photo(np.flatnonzero(shown & found.headline), found.photo)
        dice = np.where(self._only_boxed(truth.headline), np.nan, 1.0)
        for photo in labelled.keys() | detected.keys():
            if np.isnan(dice[photo]):
                continue
            true = union(self._rles(truth, labelled.get(photo, ())))
            excused = union(true + self._rles(truth, ignored.get(photo, ())))
            predicted = union(self._rles(found, detected.get(photo, ())))
            shared = union_area(true) + union_area(predicted) - union_area(true + predicted)
            false = union_area(excused + predicted) - union_area(excused)
            if total := union_area(true) + shared + false:
                dice[photo] = 2 * shared / total
        return dice

    def _only_boxed(self, rows: Flags) -> Flags:
        """The photos that have truth among `rows`, but none of it outlined."""
        photos, photo = np.arange(len(self._sizes)), self._truth.photo
        return np.isin(photos, photo[rows]) & ~np.isin(photos, photo[rows & self._outlined])

    def _rles(self, table: TruthTable | DetectionTable, rows: Iterable[int]) -> list[Rle]:
        """An instance without an outline fills its box."""
        rles = []
        for row in rows:
            size = self._sizes[table.photo[row]]
            outline = table.outlines[row] or Outline([table.xyxy[row, [0, 1, 2, 1, 2, 3, 0, 3]]])
            if (outline, size) not in self._encoded:
                self._encoded[outline, size] = outline.rle(size)
            rles.append(self._encoded[outline, size])
        return rles


def _by_photo(rows: Ints, photo_of_row: Ints) -> dict[int, Ints]:
    rows = rows[np.argsort(photo_of_row[rows], kind="stable")]
    spans = pairwise([*run_starts(photo_of_row[rows]), len(rows)])
    return {int(photo_of_row[rows[start]]): rows[start:stop] for start, stop in spans}
