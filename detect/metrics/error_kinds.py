"""What kind of mistakes a detector makes at its threshold, and where."""

import numpy as np

from detect.core.geometry import Ints
from detect.metrics import matching
from detect.metrics.evaluation import Evaluation

KINDS = ("class", "location", "duplicate", "background", "missed")
_NEAR_IOU = 0.1


def errors_by_photo(scores: Evaluation) -> Ints:
    """Counts (photos, `KINDS`). A box that a class or location error lies on isn't also counted as missed."""
    truth, found, matches = (
        scores.match_table.truth,
        scores.match_table.found,
        scores.match_table.matches,
    )
    shown = found.scores >= scores.score_threshold
    stray = shown & (matches.truth_row == matching.UNMATCHED) & found.headline
    pairs = matching.touching(truth, found)
    pairs = pairs.where(stray[pairs.detection] & (pairs.iou >= min(_NEAR_IOU, scores.iou)))
    same_class, on_box = (
        truth.label[pairs.truth] == found.label[pairs.detection],
        pairs.iou >= scores.iou,
    )
    kind = np.full(len(found.scores), KINDS.index("background"))
    # From the loosest explanation to the best, each overwriting those before it.
    for name, fits in (
        ("location", ~on_box),
        ("class", on_box & ~same_class),
        ("duplicate", on_box & same_class),
    ):
        kind[pairs.detection[fits]] = KINDS.index(name)
    missed = truth.wanted & truth.headline
    missed[matches.truth_row[matches.hit & shown]] = False
    missed[pairs.truth[on_box | (kind[pairs.detection] == KINDS.index("location"))]] = False
    counts = np.zeros((scores.photos, len(KINDS)), np.int64)
    np.add.at(counts, (found.photo[stray], kind[stray]), 1)
    np.add.at(counts[:, KINDS.index("missed")], truth.photo[missed], 1)
    return counts
