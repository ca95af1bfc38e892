"""Judging a model on the validation photos."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from detect.core.dataset import Dataset
from detect.metrics.classification import score_diagnoses
from detect.metrics.evaluation import score_detections


class Verdict(NamedTuple):
    merit: float  # the best model of a run has the highest
    figures: dict[str, float]  # named like `val_ap50`
    threshold: float


def judge(photos: Dataset, answers: Mapping[str, Any], min_threshold: float) -> Verdict:
    split = photos.splits[0]
    if photos.has_diagnoses:
        classes = score_diagnoses(photos, answers, split)
        figures = {f"{split}_accuracy": classes.accuracy, f"{split}_loss": classes.loss}
        # On a few hundred photos accuracy moves in steps, and the loss tells models on one step apart.
        return Verdict(classes.accuracy - classes.loss / 10, figures, 0)
    scores = score_detections(photos, answers, split=split)
    figures = {f"{split}_ap50": scores.uncapped_ap50, f"{split}_ap": scores.uncapped_ap}
    figures |= {f"{split}_precision": scores.precision, f"{split}_recall": scores.recall}
    threshold = max(round(scores.best_score_threshold, 3), min_threshold)
    return Verdict(scores.uncapped_ap50 + scores.uncapped_ap, figures, threshold)
