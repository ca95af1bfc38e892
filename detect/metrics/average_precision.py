"""Average precision by the rules of COCO and of the Pascal VOC devkit. A figure without truth to rest on is NaN."""

from dataclasses import dataclass, replace
from itertools import pairwise, starmap

import numpy as np

from detect.core import geometry
from detect.core.geometry import Flags, Floats, Ints
from detect.core.parallel import ordered_map
from detect.metrics.matching import (
    UNMATCHED,
    DetectionTable,
    Pairs,
    TruthTable,
    match_greedily,
    rank_within,
    run_starts,
)

COCO_CAP = 100
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
COCO_RECALLS = np.linspace(0, 1, 101)
_SIZES = {"": (0, 1e10), "_small": (0, 32**2), "_medium": (32**2, 96**2), "_large": (96**2, 1e10)}


@dataclass(frozen=True)
class CocoScores:
    figures: dict[str, float]  # the twelve standard ones, then `uncapped_ap` and `uncapped_ap50`
    class_ap: Floats
    class_ap50: Floats


def mean_of_defined(values: Floats) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else float("nan")


def coco_scores(truth: TruthTable, found: DetectionTable, pairs: Pairs, classes: int) -> CocoScores:
    """COCO's figures, from the `pairs` that share a class."""
    rank = rank_within(found.photo * classes + found.label)
    # Renumbered by class, each class's detections are one slice, and still best first.
    order = np.argsort(found.label.astype(np.min_scalar_type(classes)), kind="stable")
    of_class = list(
        starmap(slice, pairwise(np.searchsorted(found.label[order], np.arange(classes + 1))))
    )
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    pairs, rank, areas = (
        replace(pairs, detection=place[pairs.detection]),
        rank[order],
        geometry.area(found.xyxy)[order],
    )
    precision: dict[tuple[str, int | None], Floats] = {}
    recall: dict[tuple[str, int | None], Floats] = {}

    def score_size(size: str) -> None:
        smallest, largest = _SIZES[size]
        ignored = truth.crowd | (truth.area < smallest) | (truth.area > largest)
        # Matching is best first, so a cap leaves the matches above it as they are: one matching serves all caps.
        matched = match_greedily(pairs, truth, len(rank), IOU_THRESHOLDS, ignored)
        hit = np.append(~ignored, False)[matched]
        counts = hit | ((matched == UNMATCHED) & (areas >= smallest) & (areas <= largest))
        wanted = np.bincount(truth.label[~ignored], minlength=classes)
        for cap in (COCO_CAP,) if size else (1, 10, COCO_CAP, None):
            ap, found_share = np.full((2, classes, len(IOU_THRESHOLDS)), np.nan)
            for label in np.flatnonzero(wanted):
                rows = of_class[label]
                within = rank[rows] < (cap or len(rank))
                for level, (hits, keep) in enumerate(
                    zip(hit[:, rows], counts[:, rows], strict=True)
                ):
                    recalls, precisions = envelope(hits[keep & within], wanted[label])
                    ap[label, level] = precisions_at(recalls, precisions, COCO_RECALLS).mean()
                    found_share[label, level] = len(recalls) / wanted[label]
            precision[size, cap], recall[size, cap] = ap, found_share

    list(ordered_map(score_size, _SIZES))
    standard, uncapped = precision["", COCO_CAP], precision["", None]
    tables = {"ap": standard, "ap50": standard[:, 0], "ap75": standard[:, 5]}
    tables |= {f"ap{size}": precision[size, COCO_CAP] for size in _SIZES if size}
    tables |= {f"ar{cap}": recall["", cap] for cap in (1, 10, COCO_CAP)}
    tables |= {f"ar{size}": recall[size, COCO_CAP] for size in _SIZES if size}
    tables |= {"uncapped_ap": uncapped, "uncapped_ap50": uncapped[:, 0]}
    figures = {name: mean_of_defined(table) for name, table in tables.items()}
    return CocoScores(figures, standard.mean(axis=1), standard[:, 0])


def voc_scores(
    truth: TruthTable, found: DetectionTable, pairs: Pairs, classes: int, min_iou: float
) -> tuple[Floats, Floats]:
    """All-point and 11-point AP of each class, from the `pairs` that share a class.

    As in the devkit, boxes include their last pixel, a detection may only match the box that it overlaps most, and
    `difficult` boxes count neither way.
    """
    last_pixel = np.array([0, 0, 1, 1])
    overlap = geometry.iou(
        found.xyxy[pairs.detection] + last_pixel, truth.xyxy[pairs.truth] + last_pixel
    )
    pairs = Pairs(pairs.detection, pairs.truth, overlap).where(overlap >= min_iou)
    pairs = pairs.where(np.lexsort((pairs.truth, -pairs.iou, pairs.detection)))
    best = pairs.where(run_starts(pairs.detection))
    ignored = truth.difficult | truth.crowd
    hit, counts = np.zeros(len(found.score), dtype=bool), np.ones(len(found.score), dtype=bool)
    hit[best.detection[np.unique(best.truth, return_index=True)[1]]] = True
    counts[best.detection[ignored[best.truth]]] = False
    wanted: Ints = np.bincount(truth.label[~ignored], minlength=classes)
    all_point, eleven_point = np.full((2, classes), np.nan)
    for label in np.flatnonzero(wanted):
        recalls, precisions = envelope(hit[counts & (found.label == label)], wanted[label])
        all_point[label] = precisions.sum() / wanted[label]
        eleven_point[label] = precisions_at(recalls, precisions, np.arange(11) / 10).mean()
    return all_point, eleven_point


def envelope(hits: Flags, wanted: int) -> tuple[Floats, Floats]:
    """The recall at each hit of a ranked list, and the best precision at that recall or beyond."""
    found = np.arange(1, hits.sum() + 1)
    precisions = found / (np.flatnonzero(hits) + 1)
    return found / wanted, np.maximum.accumulate(precisions[::-1])[::-1]


def precisions_at(recalls: Floats, precisions: Floats, at: Floats) -> Floats:
    """Precision at fixed recalls. It is 0 where the list ends short: the curve is never extrapolated."""
    return np.append(precisions, 0)[np.searchsorted(recalls, at)]
