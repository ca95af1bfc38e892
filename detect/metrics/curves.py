"""The ranked lists behind COCO's AP, and the curves that they give."""

from typing import NamedTuple

import numpy as np

from detect.core.geometry import Flags, Floats, Ints
from detect.metrics import matching
from detect.metrics.average_precision import (
    COCO_CAP,
    COCO_RECALLS,
    IOU_THRESHOLDS,
    envelope,
    precisions_at,
)
from detect.metrics.classification import AnswerTable, roc_curve
from detect.metrics.evaluation import MatchTable

Curve = tuple[Floats, Floats]


class Ranking(NamedTuple):
    """The detections of a class that count at one IoU, best first."""

    photo: Ints
    hit: Flags


def rankings(
    table: MatchTable, levels: Floats = IOU_THRESHOLDS
) -> dict[int, tuple[Ints, list[Ranking]]]:
    """For each class that has boxes: the photo of each, and a ranking for each IoU of `levels`."""
    truth, found = table.truth, table.ranked
    pairs = matching.same_class(matching.touching(truth, found), truth, found)
    matched = matching.match_greedily(pairs, truth, len(found.scores), levels, truth.crowd)
    hit = np.append(~truth.crowd, False)[matched]
    rank = matching.rank_within(found.photo * (found.label.max(initial=0) + 1) + found.label)
    counts = (hit | (matched == matching.UNMATCHED)) & (rank < COCO_CAP)
    result = {}
    for label in np.unique(truth.label[~truth.crowd & truth.headline]).tolist():
        rows = np.flatnonzero(found.label == label)
        lists = [
            Ranking(found.photo[rows][keep], own[keep])
            for own, keep in zip(hit[:, rows], counts[:, rows], strict=True)
        ]
        result[label] = truth.photo[(truth.label == label) & ~truth.crowd], lists
    return result


def class_curves(table: MatchTable | AnswerTable) -> dict[int, Curve]:
    """Each class's precision by recall at IoU 0.5, or a classifier's ROC curve."""
    if isinstance(table, AnswerTable):
        curves = {label: roc_curve(table, label) for label in np.unique(table.truth).tolist()}
        return {label: curve for label, curve in curves.items() if not np.isnan(curve).any()}
    return {
        label: (COCO_RECALLS, precisions_at(*envelope(ranking.hit, len(boxes)), COCO_RECALLS))
        for label, (boxes, (ranking,)) in rankings(table, IOU_THRESHOLDS[:1]).items()
    }


def mean_curve(curves: dict[int, Curve]) -> Curve:
    heights = [
        ys[np.searchsorted(xs, COCO_RECALLS, side="right") - 1] for xs, ys in curves.values()
    ]
    return COCO_RECALLS, np.mean(heights, axis=0) if heights else np.full(len(COCO_RECALLS), np.nan)
