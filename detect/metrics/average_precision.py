"""Average precision by the rules of COCO and of the Pascal VOC devkit.

A figure without truth to rest on is NaN.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from detect.core import geometry
from detect.core.geometry import Flags, Floats, Ints
from detect.core.parallel import ordered_map
from detect.metrics.matching import UNMATCHED, Pairs, match_greedily, rank_within, run_starts
from detect.metrics.tables import DetectionTable, TruthTable

COCO_CAP = 100
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
COCO_RECALLS = np.linspace(0, 1, 101)
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}


class Ranking(NamedTuple):
    """The detections of one class, best first, as matched at several IoU thresholds."""

    label: int
    truth_photo: Ints  # of each box that is to be found
    photo: Ints
    rank: Ints  # among the detections of this class on the same photo
    hit: Flags  # (thresholds, detections)
    counts: Flags  # likewise: a hit or a false alarm, and not ignored

    def curves(self, cap: int | None = None) -> Iterator[tuple[Floats, Floats]]:
        """The `envelope` at each threshold, of at most `cap` detections a photo.

        Matching is best first, so a cap leaves the matches above it as they are.
        """
        within = self.rank < (cap or len(self.rank))
        for hit, counts in zip(self.hit, self.counts, strict=True):
            yield envelope(hit[counts & within], len(self.truth_photo))


@dataclass(frozen=True)
class Overlaps:
    """What AP is computed from: the `pairs` that share a class, by box or by mask IoU."""

    truth: TruthTable
    found: DetectionTable
    pairs: Pairs
    ignored: Flags  # truth that counts neither way
    may_be_false: Flags  # detections that count against the detector if they match nothing

    def of_size(self, size: str) -> Overlaps:
        smallest, largest = SIZES[size]
        areas = geometry.area(self.found.xyxy)
        return replace(
            self,
            ignored=self.ignored | (self.truth.areas < smallest) | (self.truth.areas > largest),
            may_be_false=self.may_be_false & (areas >= smallest) & (areas <= largest),
        )

    def cut_at(self, min_score: float) -> Overlaps:
        """As if the detections had been written to a file at that threshold."""
        kept = (self.found.scores >= min_score) & ~self.found.runner_up
        pairs = self.pairs.where(kept[self.pairs.detection])
        return replace(self, pairs=pairs, may_be_false=self.may_be_false & kept)

    def rankings(self, thresholds: Floats = IOU_THRESHOLDS) -> list[Ranking]:
        """One for each class that has boxes to be found."""
        truth, found = self.truth, self.found
        matched = match_greedily(self.pairs, truth, len(found), thresholds, self.ignored)
        hit = np.append(~self.ignored, False)[matched]
        counts = hit | ((matched == UNMATCHED) & self.may_be_false)
        rankings = []
        for label in np.unique(truth.label[~self.ignored]).tolist():
            rows = np.flatnonzero(found.label == label)
            ranking = Ranking(
                label=label,
                truth_photo=truth.photo[(truth.label == label) & ~self.ignored],
                photo=found.photo[rows],
                rank=rank_within(found.photo[rows]),
                hit=hit.take(rows, axis=1),
                counts=counts.take(rows, axis=1),
            )
            rankings.append(ranking)
        return rankings


def mean_of_defined(values: Floats) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else float("nan")


def coco_ap_and_recall(rankings: list[Ranking], classes: int, cap: int | None) -> Floats:
    """AP and recall by COCO's rule (Lin et al., 2014), each (classes, IoU thresholds)."""
    tables = np.full((2, classes, len(IOU_THRESHOLDS)), np.nan)
    for ranking in rankings:
        for level, (recalls, precisions) in enumerate(ranking.curves(cap)):
            ap = precisions_at(recalls, precisions, COCO_RECALLS).mean()
            tables[:, ranking.label, level] = ap, len(recalls) / len(ranking.truth_photo)
    return tables


def box_figures(overlaps: Overlaps, classes: int) -> dict[str, Floats]:
    """COCO's twelve figures, `uncapped_ap` and `uncapped_ap50`, for each class."""

    def of_size(size: str) -> dict[str, Floats]:
        if not size:
            return _of_all_sizes(overlaps.rankings(), classes)
        ap, recall = coco_ap_and_recall(overlaps.of_size(size).rankings(), classes, COCO_CAP)
        return {f"ap_{size}": ap.mean(axis=1), f"ar_{size}": recall.mean(axis=1)}

    parts = ordered_map(of_size, ["", *SIZES])
    return {name: values for part in parts for name, values in part.items()}


def mask_figures(overlaps: Overlaps, classes: int) -> dict[str, Floats]:
    """`mask_ap` and `mask_ap50` for each class, with and without COCO's cap."""
    rankings = overlaps.rankings()
    figures: dict[str, Floats] = {}
    for name, cap in (("mask_ap", COCO_CAP), ("uncapped_mask_ap", None)):
        ap, _ = coco_ap_and_recall(rankings, classes, cap)
        figures |= {name: ap.mean(axis=1), f"{name}50": ap[:, 0]}
    return figures


def _of_all_sizes(rankings: list[Ranking], classes: int) -> dict[str, Floats]:
    by_cap = {cap: coco_ap_and_recall(rankings, classes, cap) for cap in (1, 10, COCO_CAP, None)}
    standard, uncapped = by_cap[COCO_CAP][0], by_cap[None][0]
    return {
        "ap": standard.mean(axis=1),
        "ap50": standard[:, 0],
        "ap75": standard[:, 5],
        "uncapped_ap": uncapped.mean(axis=1),
        "uncapped_ap50": uncapped[:, 0],
        **{f"ar{cap}": by_cap[cap][1].mean(axis=1) for cap in (1, 10, COCO_CAP)},
    }


def voc_scores(
    truth: TruthTable, found: DetectionTable, pairs: Pairs, classes: int, min_iou: float
) -> tuple[Floats, Floats]:
    """All-point and 11-point AP of each class, from the `pairs` that share a class.

    As in the devkit (Everingham et al., 2010), boxes include their last pixel, a detection may only
    match the box that it overlaps most, and `difficult` boxes count neither way.
    """
    last_pixel = np.array([0, 0, 1, 1])
    overlap = geometry.iou(
        found.xyxy[pairs.detection] + last_pixel, truth.xyxy[pairs.truth] + last_pixel
    )
    pairs = Pairs(pairs.detection, pairs.truth, overlap).where(overlap >= min_iou)
    pairs = pairs.where(np.lexsort((pairs.truth, -pairs.iou, pairs.detection)))
    best = pairs.where(run_starts(pairs.detection))
    ignored = ~truth.wanted
    hit, counts = np.zeros(len(found.scores), dtype=bool), np.ones(len(found.scores), dtype=bool)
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
    """Precision at fixed recalls. It is 0 where the list ends short: nothing is extrapolated."""
    return np.append(precisions, 0)[np.searchsorted(recalls, at)]
