"""Large inputs: overlapping windows at full scale, and coarser ones for lesions that no window holds whole."""

import math
from typing import NamedTuple

import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats, Ints
from detect.images import resized, size_of
from detect.inference.runtime import Output, Runtime
from detect.inference.scaling import GRID, scaled_size

WINDOW = 768
_EDGE = 3  # a box that ends this near to a seam is taken to be cut by it
_SAME_LESION_IOU = 0.45
_SAME_LESION_INSIDE = 0.7


class _Pieces(NamedTuple):
    boxes: Floats
    scores: Floats
    labels: Ints
    window: Ints
    cut: Flags

    def where(self, keep: Flags | Ints) -> "_Pieces":
        return _Pieces(*(column[keep] for column in self))  # type: ignore[arg-type]


def needs_tiles(pixels: Pixels) -> bool:
    return pixels.shape[0] * pixels.shape[1] > WINDOW**2 * 1.5


def window_starts(length: int, overlap: int) -> tuple[list[int], int]:
    """Where the fewest equal windows start that cover `length` with at least `overlap`, and their length."""
    count = max(1, math.ceil((length - overlap) / (WINDOW - overlap)))
    side = min(length, math.ceil((length + (count - 1) * overlap) / count / GRID) * GRID)
    return np.linspace(0, length - side, count).round().astype(int).tolist(), side


def run_tiled(runtime: Runtime, pixels: Pixels, large_lesion: float, min_score: float) -> Output:
    """Detect on an input of any size.

    Windows overlap by more than a large lesion, so nearly every lesion is whole in one of them. Where a seam cuts
    a confident box that no window saw whole, the photo is searched again at half the scale.
    """
    if not needs_tiles(pixels):
        return runtime.run([pixels])[0]
    pieces, capped = _run_windows(
        runtime, pixels, int(np.clip(1.25 * large_lesion, 96, WINDOW / 2))
    )
    whole = pieces.where(~pieces.cut)
    whole = whole.where(_distinct(whole))
    cut = pieces.where(pieces.cut & (pieces.scores >= min_score))
    cut = cut.where(~_lies_in(cut.boxes, whole.boxes[whole.scores >= min_score / 2]))
    if not len(cut.scores):
        return Output(whole.boxes, whole.scores, whole.labels, capped)

    size = size_of(pixels)
    half = scaled_size(size, math.sqrt(size[0] * size[1]) / 2)
    coarse = run_tiled(runtime, resized(pixels, half), large_lesion, min_score)
    boxes = geometry.rescaled(coarse.boxes, half, size)
    # Only boxes that explain a cut one are wanted: at this scale a whole leaf can pass for a lesion.
    large = (coarse.scores >= min_score / 2) & _holds(boxes, cut.boxes)
    cut = cut.where(~_lies_in(cut.boxes, boxes[large & (coarse.scores >= min_score)]))
    cut = cut.where(_distinct(cut))
    return Output(
        np.concatenate([whole.boxes, boxes[large], cut.boxes]),
        np.concatenate([whole.scores, coarse.scores[large], cut.scores]),
        np.concatenate([whole.labels, coarse.labels[large], cut.labels]),
        capped,
    )


def _run_windows(runtime: Runtime, pixels: Pixels, overlap: int) -> tuple[_Pieces, bool]:
    size = size_of(pixels)
    (lefts, width), (tops, height) = (window_starts(length, overlap) for length in size)
    windows = [(left, top, left + width, top + height) for top in tops for left in lefts]
    outputs = runtime.run([pixels[top:bottom, left:right] for left, top, right, bottom in windows])
    window = np.repeat(np.arange(len(windows)), [len(output.scores) for output in outputs])
    bounds = np.array(windows)[window]
    boxes = np.concatenate([output.boxes for output in outputs]) + bounds[:, [0, 1, 0, 1]]
    is_seam = bounds != (0, 0, *size)
    pieces = _Pieces(
        boxes,
        np.concatenate([output.scores for output in outputs]),
        np.concatenate([output.labels for output in outputs]),
        window,
        (is_seam & (np.abs(boxes - bounds) <= _EDGE)).any(axis=1),
    )
    # Of two windows that show a lesion, that which shows more around it knows better.
    margin = np.where(is_seam, np.abs(boxes - bounds), np.inf).min(axis=1, initial=np.inf)
    long_side = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, initial=0)
    better_elsewhere = margin < (overlap - long_side) / 2 - 4 * _EDGE
    return pieces.where(~better_elsewhere), any(output.capped for output in outputs)


def _distinct(pieces: _Pieces) -> Flags:
    """Drop a box where another window has a better one for the same lesion. Within a window nothing is merged."""
    keep = np.ones(len(pieces.scores), dtype=bool)
    members = [np.flatnonzero(pieces.window == window) for window in np.unique(pieces.window)]
    hulls = np.array(
        [[*pieces.boxes[rows, :2].min(0), *pieces.boxes[rows, 2:].max(0)] for rows in members]
    )
    for first, rows in enumerate(members):
        for second in np.flatnonzero(geometry.intersection(hulls[first], hulls[:first]) > 0):
            ours = rows[geometry.intersection(pieces.boxes[rows], hulls[second]) > 0]
            theirs = members[second][
                geometry.intersection(pieces.boxes[members[second]], hulls[first]) > 0
            ]
            same = geometry.iou(pieces.boxes[ours, None], pieces.boxes[theirs]) > _SAME_LESION_IOU
            # A lesion's boxes, one for each class, stand or fall together, by the best of them.
            our_best = _best_of_box(pieces, ours)[:, None]
            their_best = _best_of_box(pieces, theirs)
            keep[ours[(same & (our_best <= their_best)).any(axis=1)]] = False
            keep[theirs[(same & (our_best > their_best)).any(axis=0)]] = False
    return keep


def _best_of_box(pieces: _Pieces, rows: Ints) -> Floats:
    _, box = np.unique(pieces.boxes[rows], axis=0, return_inverse=True)
    best = np.zeros(len(rows))
    np.maximum.at(best, box.ravel(), pieces.scores[rows])
    return best[box.ravel()]


def _inside(parts: Floats, wholes: Floats) -> Flags:
    return (
        geometry.intersection(parts[:, None], wholes)
        >= _SAME_LESION_INSIDE * geometry.area(parts)[:, None]
    )


def _lies_in(parts: Floats, wholes: Floats) -> Flags:
    return _inside(parts, wholes).sum(axis=1) > 0


def _holds(wholes: Floats, parts: Floats) -> Flags:
    return _inside(parts, wholes).sum(axis=0) > 0
