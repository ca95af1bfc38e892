"""Which box a click means, by a vote among a model's candidates and the spots of colour there."""

import numpy as np

from detect.core import geometry
from detect.core.geometry import Floats
from detect.core.instances import Detections

_OFF_CENTRE = 0.13  # how far a click typically is from a lesion's centre, as a share of its side
_ROUGH_AIM = 0.3  # the same of a careless one
_CONTRAST_WEIGHT = 1.5  # of a spot's contrast beside a model's score, as evidence of a lesion
_CLOSE_WEIGHT = 0.5  # of each close view's vote
_VOTE_FLOOR = 0.1  # of the model's and of colour's, so that either can decide alone
_SMALLER_FIRST = -0.15  # the power of a box's area in its vote; more clicks fit a large box
_AS_UNSURE_AS_A_CLICK = 0.15  # the spread of candidates' edges, as a share of the box's sides
_STRETCHES = (0.8, 0.9, 1, 1.1, 1.25)
_FITTING_IOU, _IOU_SOFTNESS = 0.55, 0.1


def evidence(point: Floats, by_model: Detections, spots: Detections) -> float:
    """Of a lesion at the point: the best scores, less for boxes that hold it near their edge."""

    def best(found: Detections) -> float:
        return float((found.scores * _centrality(found.xyxy, point, _ROUGH_AIM)).max(initial=0))

    return best(by_model) + _CONTRAST_WEIGHT * best(spots)


def likeliest_box(
    point: Floats, in_whole: Detections, in_close: Detections, spots: Detections
) -> Floats:
    """In whole pixels. Its size may lie between those of two candidates, and so fit both.

    A candidate is believed by its score, by how central the click is in it, and by how much both
    the model and colour agree with it. The more the candidates differ, the more the box is centred
    on the click.
    """
    boxes = np.concatenate([in_whole.xyxy, in_close.xyxy, spots.xyxy])
    weights = np.concatenate(
        [
            in_whole.scores.clip(0, 1) ** 0.5,
            _CLOSE_WEIGHT * in_close.scores.clip(0, 1) ** 0.5,
            spots.scores.clip(0, 1),
        ]
    )
    weights *= _centrality(boxes, point, _OFF_CENTRE)
    weights = weights * geometry.area(boxes).clip(1) ** _SMALLER_FIRST + 1e-12

    votes = geometry.iou(boxes[:, None], boxes) * weights
    by_model, by_colour = np.split(votes, [len(in_whole) + len(in_close)], axis=1)
    agreement = (by_model.sum(1) + _VOTE_FLOOR) * (by_colour.sum(1) + _VOTE_FLOOR)
    beliefs = weights * agreement**2
    box = _best_fitting(boxes, beliefs)

    errors = ((boxes - box) / np.tile(box[2:] - box[:2], 2).clip(1)).clip(-0.5, 0.5)
    variance = np.average(np.square(errors).mean(axis=1), weights=beliefs)
    pull = variance / (variance + _AS_UNSURE_AS_A_CLICK**2)
    return np.asarray(box + np.tile(pull * (point - geometry.centres(box)), 2)).round()


def _best_fitting(boxes: Floats, beliefs: Floats) -> Floats:
    """Of the `boxes` and their stretched copies, the one that most belief would call right."""
    centres, halves = geometry.centres(boxes), (boxes[:, 2:] - boxes[:, :2]) / 2
    answers = np.concatenate(
        [np.hstack([centres - halves * by, centres + halves * by]) for by in _STRETCHES]
    )
    fits = 1 / (1 + np.exp((_FITTING_IOU - geometry.iou(answers[:, None], boxes)) / _IOU_SOFTNESS))
    return np.asarray(answers[(fits @ beliefs).argmax()])


def _centrality(boxes: Floats, point: Floats, spread: float) -> Floats:
    """1 for a box whose centre the point is, and less by a Gaussian of `spread` of its sides."""
    offsets = (geometry.centres(boxes) - point) / (boxes[:, 2:] - boxes[:, :2]).clip(1) / spread
    return np.asarray(np.exp(-np.square(offsets).sum(axis=1) / 2))
