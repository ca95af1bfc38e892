"""Precision-recall and ROC curves."""

import numpy as np

from detect.core.geometry import Floats
from detect.metrics.average_precision import COCO_RECALLS, IOU_THRESHOLDS, precisions_at
from detect.metrics.classification import AnswerTable, roc_curve
from detect.metrics.evaluation import MatchTable

Curve = tuple[Floats, Floats]


def class_curves(table: MatchTable | AnswerTable) -> dict[int, Curve]:
    """Each class's precision by recall at IoU 0.5, or a classifier's ROC curve."""
    if isinstance(table, AnswerTable):
        curves = {label: roc_curve(table, label) for label in np.unique(table.truth).tolist()}
        return {label: curve for label, curve in curves.items() if not np.isnan(curve).any()}
    return {
        ranking.label: (COCO_RECALLS, precisions_at(*next(ranking.curves()), COCO_RECALLS))
        for ranking in table.box_overlaps.rankings(IOU_THRESHOLDS[:1])
    }


def mean_curve(curves: list[Curve]) -> Curve:
    if not curves:
        return COCO_RECALLS, np.full(len(COCO_RECALLS), np.nan)
    # Not np.interp, whose value at a vertical step is undefined.
    heights = []
    for xs, ys in curves:
        before = np.searchsorted(xs, COCO_RECALLS, side="right") - 1
        after = np.minimum(before + 1, len(xs) - 1)
        share = (COCO_RECALLS - xs[before]) / np.maximum(xs[after] - xs[before], 1e-12)
        heights.append(ys[before] + share * (ys[after] - ys[before]))
    return COCO_RECALLS, np.mean(heights, axis=0)
