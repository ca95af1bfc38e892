"""Large inputs: overlapping windows at full scale, and coarser ones for what no window holds whole.

This is sliced inference, as in Akyon et al. 2022 (SAHI, arXiv:2202.06934), with a merge that keeps
touching lesions apart.
"""

import math
from dataclasses import dataclass

import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats, Ints, Size
from detect.core.instances import Detections
from detect.core.outline import Outline
from detect.core.scaling import GRID, scaled_size
from detect.images import resized, size_of
from detect.inference.runtime import Runtime
from detect.inference.stitching import stitched

WINDOW = 768
_NO_WINDOW = -1
_EDGE = 3  # a box that ends this near to a seam is taken to be cut by it
_SAME_LESION_IOU = 0.45
_SAME_LESION_INSIDE = 0.7


def window_starts(length: int, overlap: int, window: int = WINDOW) -> tuple[list[int], int]:
    """The starts and the side of the fewest equal windows that cover `length` with `overlap`."""
    count = max(1, math.ceil((length - overlap) / (window - overlap)))
    side = min(length, math.ceil((length + (count - 1) * overlap) / count / GRID) * GRID)
    return np.linspace(0, length - side, count).round().astype(int).tolist(), side


@dataclass(frozen=True, kw_only=True)
class Tiler:
    """Runs a detector on an input of any size.

    Attributes:
        large_lesion: the long side of a large lesion, in pixels of the input.
        threshold: the score from which a box is confident.
        organs: the classes that hold lesions, and so never stand in for one.
        window: the side of the largest window.
    """

    runtime: Runtime
    large_lesion: float
    threshold: float
    organs: tuple[str, ...] = ()
    window: int = WINDOW

    @property
    def overlap(self) -> int:
        return int(np.clip(1.25 * self.large_lesion, self.window / 8, self.window / 2))

    def needs_tiles(self, pixels: Pixels) -> bool:
        return pixels.shape[0] * pixels.shape[1] > 1.5 * self.window**2

    def run(self, pixels: Pixels, outlines_from: float | None = None) -> Detections:
        """Windows overlap by more than a large lesion, so nearly every lesion is whole in one.

        Where seams cut a confident lesion that no window saw whole, its outlined pieces are joined.
        Failing that, the photo is searched again at half the scale.
        """
        if not self.needs_tiles(pixels):
            return self.runtime.run([pixels], outlines_from)[0]
        # Joining takes outlines, and the boxes mustn't depend on whether the caller wants those.
        outlines_from = min(self.threshold, math.inf if outlines_from is None else outlines_from)
        size = size_of(pixels)
        found, window, cut_sides = self._run_windows(pixels, outlines_from)
        is_cut = cut_sides.sum(axis=1) > 0
        whole = self._merge_windows(found[~is_cut], window[~is_cut])
        cut_rows = np.flatnonzero(is_cut & (found.scores >= self.threshold))
        explained = self._inside(found[cut_rows], whole.above(self.threshold / 2)).any(axis=1)
        cut_rows = cut_rows[~explained]

        cut, bounds = found[cut_rows], self._windows(size)[window[cut_rows]]
        joined, is_used = stitched(cut, bounds, cut_sides[cut_rows], cut.is_of(self.organs), size)
        whole = Detections.concatenate([whole, joined])
        cut_rows = cut_rows[~is_used & ~self._inside(cut, joined).any(axis=1)]
        if not len(cut_rows):
            return whole.best_first()

        half = _halved(size)
        coarse = self.run(resized(pixels, half), outlines_from)
        coarse = coarse.above(self.threshold / 2).rescaled(half, size).replace(capped=False)
        coarse = coarse[self._same(coarse, joined).sum(axis=1) == 0]
        # Only boxes that explain a cut one count: at this scale a leaf can pass for a lesion.
        inside = self._inside(found[cut_rows], coarse)
        cut_rows = cut_rows[~inside[:, coarse.scores >= self.threshold].any(axis=1)]
        pieces = self._merge_windows(found[cut_rows], window[cut_rows])
        large = coarse[inside.sum(axis=0) > 0]
        return Detections.concatenate([whole, large, pieces]).best_first()

    def outline(
        self, pixels: Pixels, boxes: Floats, is_organ: Flags | None = None
    ) -> list[Outline | None]:
        """Each box's outline, from the window that shows it best, or else at a coarser scale."""
        if not self.needs_tiles(pixels):
            return self.runtime.outline(pixels, boxes, is_organ)
        size = size_of(pixels)
        windows = self._windows(size)
        inward = (geometry.clipped(boxes, size)[:, None] - windows) * (1, 1, -1, -1)
        to_seam = np.where(windows != (0, 0, *size), inward, np.inf).min(axis=2)
        best = np.where(to_seam.max(axis=1) >= 0, to_seam.argmax(axis=1), _NO_WINDOW)
        outlines: list[Outline | None] = [None] * len(boxes)
        for number in np.unique(best):
            rows = np.flatnonzero(best == number)
            organ_rows = None if is_organ is None else is_organ[rows]
            if number == _NO_WINDOW:
                half = _halved(size)
                made = self.outline(
                    resized(pixels, half), geometry.rescaled(boxes[rows], size, half), organ_rows
                )
                linear, shift = np.diag(np.divide(size, half)), (0, 0)
            else:
                left, top, right, bottom = windows[number]
                linear, shift = np.eye(2), (left, top)
                made = self.runtime.outline(
                    pixels[top:bottom, left:right], boxes[rows] - shift * 2, organ_rows
                )
            for row, outline in zip(rows, made, strict=True):
                outlines[row] = outline and outline.transformed(linear, shift)
        return outlines

    def _windows(self, size: Size) -> Ints:
        """(W, 4) left, top, right and bottom."""
        (lefts, width), (tops, height) = (
            window_starts(side, self.overlap, self.window) for side in size
        )
        return np.array([(left, top, left + width, top + height) for top in tops for left in lefts])

    def _run_windows(
        self, pixels: Pixels, outlines_from: float | None
    ) -> tuple[Detections, Ints, Flags]:
        """The detections of all windows, the window of each, and which of its sides seams cut."""
        size = size_of(pixels)
        windows = self._windows(size)
        crops = [pixels[top:bottom, left:right] for left, top, right, bottom in windows]
        parts = self.runtime.run(crops, outlines_from)
        found = Detections.concatenate(
            [part.shifted(*bounds[:2]) for part, bounds in zip(parts, windows, strict=True)]
        )
        window = np.repeat(np.arange(len(windows)), [len(part) for part in parts])
        is_seam = windows[window] != (0, 0, *size)
        to_seam = np.where(is_seam, np.abs(found.xyxy - windows[window]), np.inf)
        # Of two windows that show a lesion, that which shows more around it knows better.
        long_side = geometry.extents(found.xyxy).max(axis=1)
        kept = to_seam.min(axis=1) >= (self.overlap - long_side) / 2 - 4 * _EDGE
        return found[kept], window[kept], to_seam[kept] <= _EDGE

    def _merge_windows(self, found: Detections, window: Ints) -> Detections:
        """NMS between windows. Within a window nothing is merged."""
        boxes, scores, is_organ = found.xyxy, found.scores, found.is_of(self.organs)
        keep = np.ones(len(found), bool)
        members = [np.flatnonzero(window == number) for number in np.unique(window)]
        hulls = np.array([[*boxes[rows, :2].min(0), *boxes[rows, 2:].max(0)] for rows in members])
        for first, rows in enumerate(members):
            for second in np.flatnonzero(geometry.intersection(hulls[first], hulls[:first]) > 0):
                ours = _touching(boxes, rows, hulls[second])
                theirs = _touching(boxes, members[second], hulls[first])
                same = geometry.iou(boxes[ours, None], boxes[theirs]) > _SAME_LESION_IOU
                same &= is_organ[ours, None] == is_organ[theirs]
                ours_is_better = scores[ours, None] > scores[theirs]
                keep[ours[(same & ~ours_is_better).any(axis=1)]] = False
                keep[theirs[(same & ours_is_better).any(axis=0)]] = False
        return found[keep]

    def _same(self, first: Detections, second: Detections) -> Flags:
        """(first, second): which are one lesion, or one organ."""
        overlap = geometry.iou(first.xyxy[:, None], second.xyxy)
        return self._same_role(first, second) & (overlap > _SAME_LESION_IOU)

    def _same_role(self, first: Detections, second: Detections) -> Flags:
        return first.is_of(self.organs)[:, None] == second.is_of(self.organs)

    def _inside(self, parts: Detections, wholes: Detections) -> Flags:
        """(parts, wholes): which lies mostly in which, a lesion in a lesion or an organ in one."""
        shared = geometry.intersection(parts.xyxy[:, None], wholes.xyxy)
        is_inside = shared >= _SAME_LESION_INSIDE * geometry.area(parts.xyxy)[:, None]
        return self._same_role(parts, wholes) & is_inside


def _halved(size: Size) -> Size:
    return scaled_size(size, math.sqrt(size[0] * size[1]) / 2)


def _touching(boxes: Floats, rows: Ints, hull: Floats) -> Ints:
    return rows[geometry.intersection(boxes[rows], hull) > 0]
