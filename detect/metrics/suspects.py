"""Where a model's confident detections disagree with the labels."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from detect.core import geometry
from detect.core.classes import class_key
from detect.metrics import matching
from detect.metrics.evaluation import Evaluation

_SAME_LESION_IOU, _APART_IOU, _INSIDE_SHARE = 0.5, 0.1, 0.5
_MIN_SWAPPED_BOXES, _MIN_SWAPPED_SHARE = 3, 2 / 3


class Swap(NamedTuple):
    """Of the `found` boxes of a class in a split, the model gives `swapped` one other class."""

    split: str | None
    labelled: str
    detected: str
    swapped: int
    found: int


def disagreements(scores: Evaluation) -> Iterator[tuple[int, int | None]]:
    """Rows of the match table, best score first: a detection, and the other class's box under it.

    The box is None where the detection lies on none: a lesion that the labels may have missed.
    """
    table = scores.match_table
    pairs = table.pairs.where(np.argsort(table.pairs.iou, kind="stable"))
    overlaps = zip(pairs.truth.tolist(), pairs.iou.tolist(), strict=True)
    nearest = dict(zip(pairs.detection.tolist(), overlaps, strict=True))
    # A spot inside a box of merged lesions isn't missed.
    detected = table.found.xyxy[pairs.detection]
    shared = geometry.intersection(detected, table.truth.xyxy[pairs.truth])
    inside = set(pairs.detection[shared > _INSIDE_SHARE * geometry.area(detected)].tolist())
    is_confident = table.found.scores >= scores.score_threshold
    is_stray = is_confident & table.found.headline & (table.matches.truth_row == matching.UNMATCHED)
    for row in np.flatnonzero(is_stray).tolist():
        box, overlap = nearest.get(row, (0, 0.0))
        if overlap < _APART_IOU and row not in inside:
            yield row, None
        elif overlap >= _SAME_LESION_IOU and table.truth.label[box] != table.found.label[row]:
            yield row, box


def swapped_classes(
    scores: Evaluation, splits: Sequence[str | None], model_classes: Collection[str]
) -> list[Swap]:
    """The classes that the model knows, and yet mostly takes for one other class in some split.

    `splits` has each photo's.
    """
    table, names = scores.match_table, [entry.name for entry in scores.classes]
    known = {class_key(name) for name in model_classes}
    is_confident = table.found.scores[table.pairs.detection] >= scores.score_threshold
    pairs = table.pairs.where(is_confident & (table.pairs.iou >= _SAME_LESION_IOU))
    # Detections are ranked best first, so each box ends with its best.
    pairs = pairs.where(np.argsort(-pairs.detection))
    best = dict(zip(pairs.truth.tolist(), pairs.detection.tolist(), strict=True))
    votes: dict[tuple[str | None, str], Counter[str]] = defaultdict(Counter)
    for box, row in sorted(best.items()):
        labelled = names[table.truth.label[box]]
        if class_key(labelled) in known and not table.truth.crowd[box]:
            votes[splits[int(table.truth.photo[box])], labelled][names[table.found.label[row]]] += 1
    swaps = []
    for (split, labelled), counts in votes.items():
        ((detected, most),) = counts.most_common(1)
        is_systematic = most >= max(_MIN_SWAPPED_BOXES, _MIN_SWAPPED_SHARE * counts.total())
        if detected != labelled and is_systematic:
            swaps.append(Swap(split, labelled, detected, swapped=most, found=counts.total()))
    return swaps
