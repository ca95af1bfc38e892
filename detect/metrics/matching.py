"""Matching detections with truth, for all photos at once."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from detect.core import geometry
from detect.core.geometry import Flags, Floats, Ints
from detect.core.parallel import ordered_map
from detect.metrics.tables import DetectionTable, TruthTable

UNMATCHED = -1
_PAIRS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Pairs:
    """Detections and boxes that overlap, as row numbers of the two tables."""

    detection: Ints
    truth: Ints
    iou: Floats

    def where(self, keep: Flags | Ints) -> Pairs:
        return Pairs(self.detection[keep], self.truth[keep], self.iou[keep])


def touching(truth: TruthTable, found: DetectionTable) -> Pairs:
    """Every detection with every box of its photo that lies within a pixel of it.

    Lesions pair with lesions of any class, and organs with organs. Against a crowd box, IoU is the
    share of the detection inside it, as in COCO.
    """
    # With the photos side by side and the boxes in order from the left, the candidates of a
    # detection lie in one run.
    width = truth.xyxy[:, 2].max(initial=0) + 3
    boxes = truth.xyxy[:, ::2].clip(min=0) + (width * truth.photo)[:, None]
    reach = (found.xyxy[:, ::2] + (-1, 1)).clip(0, width - 2) + (width * found.photo)[:, None]
    order = np.argsort(boxes[:, 0], kind="stable")
    first = np.searchsorted(np.maximum.accumulate(boxes[order, 1]), reach[:, 0])
    counts = (np.searchsorted(boxes[order, 0], reach[:, 1], side="right") - first).clip(min=0)
    ends = np.cumsum(counts)
    cuts = np.searchsorted(ends, np.arange(_PAIRS_AT_ONCE, counts.sum(), _PAIRS_AT_ONCE))

    def near_pairs(span: tuple[int, int]) -> tuple[Ints, Ints]:
        start, stop = span
        part = counts[start:stop]
        detection = np.repeat(np.arange(start, stop), part)
        box = order[
            np.arange(part.sum()) + np.repeat(first[start:stop] - (np.cumsum(part) - part), part)
        ]
        for low, high in ((1, 3), (0, 2)):
            near = (found.xyxy[detection, low] < truth.xyxy[box, high] + 1) & (
                truth.xyxy[box, low] < found.xyxy[detection, high] + 1
            )
            detection, box = detection[near], box[near]
        same_role = found.headline[detection] == truth.headline[box]
        return detection[same_role], box[same_role]

    parts = ordered_map(near_pairs, pairwise([0, *cuts, len(counts)]))
    detection, box = map(np.concatenate, zip(*parts, strict=True))
    ours, theirs = found.xyxy[detection], truth.xyxy[box]
    inside = geometry.intersection(ours, theirs) / np.maximum(geometry.area(ours), 1e-300)
    return Pairs(detection, box, np.where(truth.crowd[box], inside, geometry.iou(ours, theirs)))


def same_class(pairs: Pairs, truth: TruthTable, found: DetectionTable) -> Pairs:
    return pairs.where(truth.label[pairs.truth] == found.label[pairs.detection])


def rank_within(groups: Ints) -> Ints:
    """For each item, how many earlier items share its group."""
    order = np.argsort(groups, kind="stable")
    starts = run_starts(groups[order])
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.repeat(starts, np.diff(starts, append=len(groups)))
    return ranks


def run_starts(values: Ints) -> Ints:
    """Where each run of equal, non-negative values begins."""
    return np.flatnonzero(np.diff(values, prepend=-1))


def match_greedily(
    pairs: Pairs, truth: TruthTable, detections: int, thresholds: Floats, ignored: Flags
) -> Ints:
    """COCO's rule: best score first, each detection takes the free box that it overlaps most.

    An `ignored` box is taken only for want of another, and a crowd box any number of times.
    Returns the box of each detection at each IoU threshold, shaped (thresholds, detections).
    """
    matched = np.full((len(thresholds), detections), UNMATCHED)
    pairs = pairs.where(pairs.iou >= thresholds.min())
    _, first_pair, of_pair = np.unique(pairs.detection, return_index=True, return_inverse=True)
    # Photos don't compete, so round r settles the r-th contender of every photo at once.
    rounds = rank_within(truth.photo[pairs.truth[first_pair]])[of_pair]
    order = np.lexsort((-pairs.truth, -pairs.iou, ignored[pairs.truth], pairs.detection, rounds))
    pairs = pairs.where(order)
    taken = np.zeros((len(thresholds), len(truth.photo)), dtype=bool)
    for start, stop in pairwise([*run_starts(rounds[order]), len(order)]):
        detection, box = pairs.detection[start:stop], pairs.truth[start:stop]
        free = (pairs.iou[start:stop] >= thresholds[:, None]) & ~taken[:, box]
        choice = np.minimum.reduceat(
            np.where(free, np.arange(len(box)), len(box)), run_starts(detection), axis=1
        )
        level, column = np.nonzero(choice < len(box))
        chosen = choice[level, column]
        matched[level, detection[chosen]] = box[chosen]
        taken[level, box[chosen]] = ~truth.crowd[box[chosen]]
    return matched
