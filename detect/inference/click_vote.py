"""Which box a click means, by a vote among a model's boxes, its lesion map and spots of colour.

The weights were fitted on the val photos of four sets at once.
"""

from typing import NamedTuple

import numpy as np

from detect.core import geometry
from detect.core.geometry import Floats
from detect.core.instances import Detections


class Candidates(NamedTuple):
    """The boxes that hold a click, by their three witnesses."""

    by_detector: Detections
    by_map: Detections
    by_colour: Detections


_EVIDENCE_WEIGHTS = (1, 1, 0.4)  # of the witnesses
_SUPPORT_POWERS = (0.9, 0.8, 1.2)
_SUPPORT_FLOOR = 0.05  # so that any witness can decide alone
_OFF_CENTRE = 0.15  # how far a click typically is from a lesion's centre, as a share of its side
_ROUGH_AIM = 0.3  # the same of a careless one
_CENTRAL_FIRST = 10  # the fall of a box's log belief, as the click moves by one side
_SMALLER_FIRST = -0.7  # the power of its side; more clicks fit a large box
_THINNER_FIRST = 1.2  # of its elongation; boxes of a streak overlap each other less
_USUAL_FIRST, _SAME_SIZE = 0.8, 0.4  # of the share of lesions of its size, and their log spread
_AS_UNSURE_AS_A_CLICK = 0.1  # the spread of candidates' edges, as a share of the box's sides
_STRETCHES = (0.8, 0.9, 1, 1.1, 1.25)
_FITTING_IOU, _IOU_SOFTNESS = 0.55, 0.05


def evidence(point: Floats, candidates: Candidates) -> float:
    """Of a lesion at the point: the best scores, less for boxes that hold it near their edge."""
    best = [
        (found.scores * _centrality(found.xyxy, point, _ROUGH_AIM)).max(initial=0)
        for found in candidates
    ]
    return float(np.dot(best, _EVIDENCE_WEIGHTS))


def likeliest_box(point: Floats, candidates: Candidates, others: Floats) -> Floats:
    """In whole pixels. Its size may lie between those of two candidates, and so fit both.

    `others` are the boxes of the photo's lesions. The more the candidates differ along an axis,
    the more the box is centred on the click.
    """
    boxes = np.concatenate([found.xyxy for found in candidates])
    beliefs = _support(boxes, point, candidates) * _prior(boxes, point, others)
    box = _best_fitting(boxes, beliefs)

    errors = ((boxes - box) / np.tile(_extents(box), 2)).clip(-0.5, 0.5)
    variance = np.average(np.square(errors), axis=0, weights=beliefs).reshape(2, 2).mean(axis=0)
    pull = variance / (variance + _AS_UNSURE_AS_A_CLICK**2)
    return np.asarray(box + np.tile(pull * (point - geometry.centres(box)), 2)).round()


def _support(boxes: Floats, point: Floats, candidates: Candidates) -> Floats:
    """How much all the witnesses agree with each box: a product of experts."""
    support = np.ones(len(boxes))
    for found, power in zip(candidates, _SUPPORT_POWERS, strict=True):
        votes = found.scores.clip(0, 1) * _centrality(found.xyxy, point, _OFF_CENTRE)
        support *= (geometry.iou(boxes[:, None], found.xyxy) ** 2 @ votes + _SUPPORT_FLOOR) ** power
    return support


def _prior(boxes: Floats, point: Floats, others: Floats) -> Floats:
    """How likely each box is by its place and shape alone."""
    extents = _extents(boxes)
    sides, other_sides = np.sqrt(extents.prod(axis=1)), np.sqrt(_extents(others).prod(axis=1))
    likeness = np.exp(-np.square(np.log(sides[:, None] / other_sides) / _SAME_SIZE) / 2)
    return np.asarray(
        np.exp(-_CENTRAL_FIRST * _offsets(boxes, point))
        * sides**_SMALLER_FIRST
        * (extents.max(axis=1) / extents.min(axis=1)) ** _THINNER_FIRST
        * (likeness.sum(axis=1) + 0.3) ** _USUAL_FIRST
    )


def _best_fitting(boxes: Floats, beliefs: Floats) -> Floats:
    """Of the `boxes` and their stretched copies, the one that most belief would call right."""
    centres, halves = geometry.centres(boxes), geometry.extents(boxes) / 2
    answers = np.concatenate(
        [np.hstack([centres - halves * by, centres + halves * by]) for by in _STRETCHES]
    )
    fits = 1 / (1 + np.exp((_FITTING_IOU - geometry.iou(answers[:, None], boxes)) / _IOU_SOFTNESS))
    return np.asarray(answers[(fits @ beliefs).argmax()])


def _centrality(boxes: Floats, point: Floats, spread: float) -> Floats:
    """1 for a box whose centre the point is, and less by a Gaussian of `spread` of its sides."""
    return np.asarray(np.exp(-np.square(_offsets(boxes, point) / spread) / 2))


def _offsets(boxes: Floats, point: Floats) -> Floats:
    """How far the point is from each box's centre, in shares of its sides."""
    return np.asarray(np.linalg.norm((geometry.centres(boxes) - point) / _extents(boxes), axis=1))


def _extents(boxes: Floats) -> Floats:
    return geometry.extents(boxes).clip(1)
