"""From a network's outputs to `Detections`, one row a lesion."""

from collections.abc import Mapping, Sequence

import numpy as np

from detect.core import geometry
from detect.core.geometry import Flags, Floats, Ints
from detect.core.instances import Detections

_SAME_LESION_IOU = 0.7


def decode_detections(
    outputs: Mapping[str, np.ndarray],
    classes: Sequence[str],
    organs: Sequence[str],
    *,
    repeats_boxes: bool,
) -> Detections:
    """Best first, and without empty boxes. `outputs` are one photo's."""
    boxes, scores = outputs["input_boxes"].astype(np.float64), outputs["scores"].astype(np.float64)
    labels = outputs["labels"]
    if "class_scores" in outputs:
        class_scores = outputs["class_scores"].reshape(-1, len(classes))
    elif len(classes) == 1 or not len(boxes):
        class_scores = scores.reshape(-1, len(classes))
    elif repeats_boxes:
        boxes, class_scores = _fold_repeats(boxes, scores, labels, len(classes))
    else:
        is_organ = np.array([name in organs for name in classes])
        boxes, class_scores = _fold_overlaps(boxes, scores, labels, is_organ)
    rows = np.argsort(-class_scores.max(axis=1), kind="stable")
    rows = rows[geometry.area(boxes[rows]) > 0]
    return Detections.from_class_scores(
        boxes[rows], class_scores[rows], classes, capped=bool(outputs["capped"].any())
    )


def _fold_repeats(
    boxes: Floats, scores: Floats, labels: Ints, class_count: int
) -> tuple[Floats, Floats]:
    """Boxes and class scores, where neighbouring rows with equal coordinates are one lesion."""
    is_first = np.ones(len(boxes), bool)
    is_first[1:] = (boxes[1:] != boxes[:-1]).any(axis=1)
    lesion = is_first.cumsum() - 1
    class_scores = np.zeros((lesion[-1] + 1, class_count))
    class_scores[lesion, labels] = scores
    best = class_scores.max(axis=1, keepdims=True)
    # A runner-up stays just below the best class, which rounding could otherwise tie.
    restored = np.minimum(2 * class_scores, np.nextafter(best, 0))
    return boxes[is_first], np.where(class_scores == best, best, restored)


def _fold_overlaps(
    boxes: Floats, scores: Floats, labels: Ints, is_organ: Flags
) -> tuple[Floats, Floats]:
    """Greedy NMS across classes, in which a suppressed box leaves its score to the better one."""
    order = np.argsort(-scores, kind="stable")
    boxes, scores, labels = boxes[order], scores[order], labels[order]
    better, worse = _overlapping_pairs(boxes)
    # A blight may fill its leaf's box, and they are still two things.
    rivals = (labels[better] != labels[worse]) & (
        is_organ[labels[better]] == is_organ[labels[worse]]
    )
    leader = list(range(len(boxes)))
    for first, second in sorted(zip(better[rivals].tolist(), worse[rivals].tolist(), strict=True)):
        if leader[first] == first and leader[second] == second:
            leader[second] = first
    kept, lesion = np.unique(leader, return_inverse=True)
    class_scores = np.zeros((len(kept), len(is_organ)))
    np.maximum.at(class_scores, (lesion, labels), scores)
    return boxes[kept], class_scores


def _overlapping_pairs(boxes: Floats) -> tuple[Ints, Ints]:
    """The earlier and the later row of each pair of near-equal boxes, by a sweep along x."""
    order = np.argsort(boxes[:, 0])
    left, right = boxes[order, 0], boxes[order, 2]
    reach = left + (1 - _SAME_LESION_IOU) * (right - left)
    followers = np.searchsorted(left, reach, side="right") - np.arange(1, len(boxes) + 1)
    followers = followers.clip(min=0)
    position = np.repeat(np.arange(len(boxes)), followers)
    step = np.arange(len(position)) - (followers.cumsum() - followers)[position] + 1
    first, second = order[position], order[position + step]
    near = geometry.iou(boxes[first], boxes[second]) > _SAME_LESION_IOU
    return np.minimum(first, second)[near], np.maximum(first, second)[near]
