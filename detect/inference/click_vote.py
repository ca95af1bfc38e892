"""Which box a click means, by a vote of the click network and the photo's detections.

The weights were fitted on the val photos of six sets at once.
"""

import numpy as np

from detect.core import geometry
from detect.core.geometry import Floats, Size
from detect.core.instances import Detections

_OFF_CENTRE = 0.2  # how far a click typically is from a lesion's centre, as a share of its side
_ROUGH_AIM = 0.3  # the same of a careless one
_LEAST_EVIDENCE = 0.015  # the network's odds of a lesion, times the best detection's score
_UNDETECTED, _ENOUGH_ALONE = 0.02, 0.2  # scores
_NETWORK_POWER, _SUPPORT_POWER = 0.8, 0.5
_SUPPORT_FLOOR = 0.05  # so that the network can decide alone
_CENTRAL_FIRST = 4  # the fall of a box's log belief, as the click moves by one side
_LARGER_FIRST = 0.2  # the power of its area
_STRETCHES = (0.85, 1, 1.18)
_FITTING_IOU, _IOU_SOFTNESS = 0.55, 0.05
_VOTING_IOU = 0.5


def means_a_lesion(point: Floats, guessed: Detections, detected: Detections) -> bool:
    """`guessed` are the network's boxes, and `detected` the model's that hold the point."""
    probability = guessed.scores.sum()
    score = (_scores(detected) * _centrality(detected.xyxy, point, _ROUGH_AIM)).max(initial=0)
    is_evident = probability * (score + _UNDETECTED) > _LEAST_EVIDENCE * (1 - probability)
    return bool(is_evident or score >= _ENOUGH_ALONE)


def likeliest_box(point: Floats, guessed: Detections, detected: Detections, size: Size) -> Floats:
    """In whole pixels, on a photo of `size`. It may lie between two candidates, and so fit both."""
    votes = _scores(detected) * _centrality(detected.xyxy, point, _OFF_CENTRE)
    support = geometry.iou(guessed.xyxy[:, None], detected.xyxy) ** 2 @ votes + _SUPPORT_FLOOR
    beliefs = (
        guessed.scores**_NETWORK_POWER
        * support**_SUPPORT_POWER
        * np.exp(-_CENTRAL_FIRST * _offsets(guessed.xyxy, point))
        * geometry.area(guessed.xyxy) ** _LARGER_FIRST
    )
    # A user's model knows what they box, such as whole leaves. So one of its sure boxes counts as
    # much as all the guesses, and for more where the network doubts that there is a lesion.
    trust = guessed.scores.sum() ** 4
    beliefs = np.concatenate([trust * beliefs / beliefs.sum(), votes * _scores(detected) ** 2])
    boxes = geometry.clipped(np.concatenate([guessed.xyxy, detected.xyxy]), size)
    best = _best_fitting(boxes, beliefs, size)

    # Box voting, since the network's sizes come in steps.
    overlaps = geometry.iou(best, boxes)
    weights = beliefs * overlaps**2 * (overlaps > _VOTING_IOU)
    return np.asarray(np.average(boxes, axis=0, weights=weights).round()) if weights.any() else best


def _best_fitting(boxes: Floats, beliefs: Floats, size: Size) -> Floats:
    """Of the `boxes` and their stretched copies, the one that most belief would call right."""
    centres, extents = geometry.centres(boxes), geometry.extents(boxes)
    stretched = np.concatenate([geometry.around(centres, extents * by) for by in _STRETCHES])
    answers = geometry.clipped(stretched, size).round()
    fits = 1 / (1 + np.exp((_FITTING_IOU - geometry.iou(answers[:, None], boxes)) / _IOU_SOFTNESS))
    return np.asarray(answers[(fits @ beliefs).argmax()])


def _scores(detected: Detections) -> Floats:
    """Those of a user's own detector may have any range."""
    return detected.scores.clip(0, 1)


def _centrality(boxes: Floats, point: Floats, spread: float) -> Floats:
    """1 for a box whose centre the point is, and less by a Gaussian of `spread` of its sides."""
    return np.asarray(np.exp(-np.square(_offsets(boxes, point) / spread) / 2))


def _offsets(boxes: Floats, point: Floats) -> Floats:
    """How far the point is from each box's centre, in shares of its sides."""
    shares = (geometry.centres(boxes) - point) / geometry.extents(boxes).clip(1)
    return np.asarray(np.linalg.norm(shares, axis=1))
