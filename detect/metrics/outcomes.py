"""Every match and every error behind the scores, with its photo.

The kinds of error are those of TIDE (Bolya et al., 2020), without its "both".
"""

from dataclasses import dataclass

import numpy as np

from detect.core.geometry import Flags, Floats, Ints
from detect.metrics.classification import AnswerTable, ClassifierEvaluation
from detect.metrics.evaluation import Evaluation
from detect.metrics.matching import UNMATCHED

KINDS = ("class", "location", "duplicate", "background", "missed")
MATCH = "match"
EXPLAINED = "explained"  # a box without a match, on which a class or location error lies
_NEAR_IOU = 0.1


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """A row for each count of the confusion matrix. What a row lacks is NaN.

    Attributes:
        kind: `MATCH`, `EXPLAINED` or one of `KINDS`.
        labelled: the row of the confusion matrix, as `predicted` is its column.
        headline: False for an organ beside lesions.
        labelled_xyxy: the box that matched or was missed, or that gives an error its kind.
        iou: of the detection with that box.
    """

    photo: Ints
    kind: np.ndarray
    labelled: Ints
    predicted: Ints
    headline: Flags
    score: Floats
    iou: Floats
    predicted_xyxy: Floats
    labelled_xyxy: Floats

    def errors_by_photo(self, photos: int) -> Ints:
        """Counts (photos, `KINDS`)."""
        rows = (self.headline & (self.kind == kind) for kind in KINDS)
        return np.column_stack([np.bincount(self.photo[row], minlength=photos) for row in rows])


def outcomes_of(scores: Evaluation | ClassifierEvaluation) -> Outcomes:
    if isinstance(scores, ClassifierEvaluation):
        return _of_diagnoses(scores.match_table)
    table = scores.match_table
    truth, found, pairs = table.truth, table.found, table.pairs
    detection, box = table.assignment.detection, table.assignment.truth
    shown = found.scores >= scores.score_threshold
    stray = shown & (table.matches.truth_row == UNMATCHED)

    kind, iou = np.full(len(found), "background", object), np.full(len(found), np.nan)
    nearest = np.full(len(found), UNMATCHED)
    near = pairs.where(stray[pairs.detection] & (pairs.iou >= min(_NEAR_IOU, scores.iou)))
    near = near.where(np.argsort(near.iou, kind="stable"))
    same_class = truth.label[near.truth] == found.label[near.detection]
    on_box = near.iou >= scores.iou
    matched = table.matches.truth_row[pairs.detection] == pairs.truth
    # From the loosest explanation to the best, each overwriting those before it.
    for name, fitting in (
        ("location", near.where(~on_box)),
        ("class", near.where(on_box & ~same_class)),
        ("duplicate", near.where(on_box & same_class)),
        (MATCH, pairs.where(matched)),
    ):
        kind[fitting.detection], iou[fitting.detection] = name, fitting.iou
        nearest[fitting.detection] = fitting.truth
    box_kind = np.full(len(truth), "missed", object)
    box_kind[near.truth[on_box | (kind[near.detection] == "location")]] = EXPLAINED

    def of_either(of_detection: np.ndarray, of_box: np.ndarray) -> np.ndarray:
        rows = np.where(detection == UNMATCHED, len(found) + box, detection)
        return np.concatenate([of_detection, of_box])[rows]

    no_box = np.full((1, 4), np.nan)  # goes last, where `UNMATCHED` points
    return Outcomes(
        photo=of_either(found.photo, truth.photo),
        kind=of_either(kind, box_kind),
        labelled=table.assignment.labelled,
        predicted=table.assignment.detected,
        headline=of_either(found.headline, truth.headline),
        score=np.append(found.scores, np.nan)[detection],
        iou=np.append(iou, np.nan)[detection],
        predicted_xyxy=np.vstack([found.xyxy, no_box])[detection],
        labelled_xyxy=np.vstack([truth.xyxy, no_box])[of_either(nearest, np.arange(len(truth)))],
    )


def _of_diagnoses(table: AnswerTable) -> Outcomes:
    photos = len(table.truth)
    return Outcomes(
        photo=np.arange(photos),
        kind=np.where(table.right, MATCH, "class").astype(object),
        labelled=table.truth,
        predicted=table.probabilities.argmax(axis=1),
        headline=np.ones(photos, bool),
        score=table.probabilities.max(axis=1),
        iou=np.full(photos, np.nan),
        predicted_xyxy=np.full((photos, 4), np.nan),
        labelled_xyxy=np.full((photos, 4), np.nan),
    )
