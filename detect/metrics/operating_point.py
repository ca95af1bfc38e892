"""Scores at one threshold: what a user who counts the drawn boxes gets."""

from dataclasses import dataclass

import numpy as np

from detect.core.geometry import Flags, Floats, Ints
from detect.metrics.matching import UNMATCHED, Pairs, match_greedily, run_starts
from detect.metrics.tables import DetectionTable, TruthTable


@dataclass(frozen=True)
class Matches:
    """The box that each detection found. One on a `difficult` or crowd box counts neither way."""

    truth_row: Ints
    hit: Flags
    counts: Flags


def match(pairs: Pairs, truth: TruthTable, found: DetectionTable, min_iou: float) -> Matches:
    ignored = ~truth.wanted
    rows = match_greedily(pairs, truth, len(found.scores), np.array([min_iou]), ignored)[0]
    hit = np.append(~ignored, False)[rows]
    return Matches(rows, hit, hit | (rows == UNMATCHED))


def best_threshold(matches: Matches, truth: TruthTable, found: DetectionTable) -> float:
    """The score threshold with the best F1 over all lesions; 0.5 if nothing was found."""
    counts = matches.counts & found.headline
    scores, hits = found.scores[counts], np.cumsum(matches.hit[counts])
    if not hits.any():
        return 0.5
    wanted = (truth.wanted & truth.headline).sum()
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + wanted)
    next_scores = np.append(scores[1:], scores[-1] / 2)
    best = np.where(next_scores < scores, f1, 0).argmax()  # a threshold can't part tied scores
    return float((scores[best] + next_scores[best]) / 2)


@dataclass(frozen=True)
class Assignment:
    """A row for each count of the confusion matrix: a detection, a box, or one of each.

    Rows are `UNMATCHED` and labels are that of the background for a side that is absent.
    """

    detection: Ints
    truth: Ints
    detected: Ints
    labelled: Ints

    def confusion(self, classes: int) -> Ints:
        """Counts by true class (rows) and detected class (columns), with background last."""
        matrix = np.zeros((classes + 1, classes + 1), dtype=np.int64)
        np.add.at(matrix, (self.labelled, self.detected), 1)
        return matrix


def assign(
    matches: Matches,
    pairs: Pairs,
    truth: TruthTable,
    found: DetectionTable,
    shown: Flags,
    classes: int,
    min_iou: float,
) -> Assignment:
    """The `matches` stand. Leftover detections then match leftover boxes of any class."""
    hit, stray = matches.hit & shown, (matches.truth_row == UNMATCHED) & shown
    missed = truth.wanted
    missed[matches.truth_row[hit]] = False
    leftover = pairs.where(stray[pairs.detection] & missed[pairs.truth])
    confused = match(leftover, truth, found, min_iou)
    missed[confused.truth_row[confused.hit]] = False
    counted, missed_rows = np.flatnonzero(hit | stray), np.flatnonzero(missed)
    detection = np.append(counted, np.full(len(missed_rows), UNMATCHED))
    box = np.append(np.where(hit, matches.truth_row, confused.truth_row)[counted], missed_rows)
    return Assignment(
        detection=detection,
        truth=box,
        detected=np.append(found.label, classes)[detection],
        labelled=np.append(truth.label, classes)[box],
    )


def precision_recall_f1(hits: Ints, detected: Ints, wanted: Ints) -> tuple[Floats, Floats, Floats]:
    """Each is 0 where its denominator is."""
    return (
        hits / np.maximum(detected, 1),
        hits / np.maximum(wanted, 1),
        2 * hits / np.maximum(detected + wanted, 1),
    )


def photo_accuracy(
    truth: TruthTable, found: DetectionTable, shown: Flags, photos: int, classes: int
) -> tuple[float, float]:
    """Top-1 and mean one-against-rest accuracy of one label a photo, with healthy as a label.

    The true label is the class with the most boxes, and the predicted one that of the best
    detection.
    """
    votes = np.zeros((photos, classes + 1))
    votes[:, classes] = 0.5
    np.add.at(votes, (truth.photo[truth.headline], truth.label[truth.headline]), 1)
    shown = shown & found.headline
    predicted = np.full(photos, classes)
    rows = np.flatnonzero(shown)[np.argsort(found.photo[shown], kind="stable")]
    best = rows[run_starts(found.photo[rows])]
    predicted[found.photo[best]] = found.label[best]
    right = votes[np.arange(photos), predicted] == votes.max(axis=1)  # any of tied classes is right
    labels = len(np.union1d(np.where(right, predicted, votes.argmax(axis=1)), predicted))
    # A wrong photo is one false positive and one false negative among the labels' two-way tables.
    return float(right.mean()), float(1 - 2 * (~right).mean() / labels)
