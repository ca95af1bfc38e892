"""Where a model's confident detections disagree with the labels."""

from collections.abc import Iterator

import numpy as np

from detect.metrics import matching
from detect.metrics.evaluation import Evaluation

_SAME_LESION_IOU, _APART_IOU = 0.5, 0.1


def disagreements(scores: Evaluation) -> Iterator[tuple[int, int | None]]:
    """Rows of the match table, best score first: a detection, and the box of another class that it lies on.

    The box is None where the detection lies on none: a lesion that the labels may have missed.
    """
    table = scores.match_table
    pairs = matching.touching(table.truth, table.found)
    pairs = pairs.where(np.argsort(pairs.iou, kind="stable"))
    nearest = dict(
        zip(
            pairs.detection.tolist(),
            zip(pairs.truth.tolist(), pairs.iou.tolist(), strict=True),
            strict=True,
        )
    )
    stray = (table.found.score >= scores.score_threshold) & (
        table.matches.truth_row == matching.UNMATCHED
    )
    for row in np.flatnonzero(stray).tolist():
        box, overlap = nearest.get(row, (0, 0.0))
        if overlap < _APART_IOU:
            yield row, None
        elif overlap >= _SAME_LESION_IOU and table.truth.label[box] != table.found.label[row]:
            yield row, box
