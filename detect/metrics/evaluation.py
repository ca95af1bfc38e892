"""`Evaluation`: every score of one detector on one set of photos."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.errors import counted
from detect.core.geometry import Ints
from detect.core.instances import Detections
from detect.metrics import matching, operating_point
from detect.metrics.average_precision import COCO_CAP, coco_scores, mean_of_defined, voc_scores

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ClassScores:
    name: str
    boxes: int
    detections: int
    ap: float
    ap50: float
    voc_ap50: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class MatchTable:
    """All boxes and detections, with the box that each detection found. Labels index `Evaluation.classes`."""

    photo_names: tuple[str, ...]
    truth: matching.TruthTable
    found: matching.DetectionTable
    matches: operating_point.Matches


@dataclass(frozen=True)
class Evaluation:
    """Scores as fractions; NaN where the photos hold nothing to measure one on. docs/evaluation.md defines them."""

    split: str
    photos: int
    boxes: int
    # COCO's twelve, at most 100 detections a photo and class
    ap: float
    ap50: float
    ap75: float
    ap_small: float
    ap_medium: float
    ap_large: float
    ar1: float
    ar10: float
    ar100: float
    ar_small: float
    ar_medium: float
    ar_large: float
    # Without that cap
    uncapped_ap: float
    uncapped_ap50: float
    # At IoU `iou`
    iou: float
    voc_ap: float
    voc11_ap: float
    # At IoU 0.5
    voc_ap50: float
    voc11_ap50: float
    # At IoU `iou` and at `score_threshold`
    score_threshold: float
    precision: float
    recall: float
    f1: float
    mean_iou: float
    healthy_photos: int
    false_alarms_per_healthy_photo: float
    photo_accuracy: float
    photo_accuracy_one_vs_rest: float
    best_score_threshold: float
    classes: tuple[ClassScores, ...] = field(repr=False)
    confusion: Ints = field(repr=False)  # true class by detected class; background last
    match_table: MatchTable = field(repr=False)
    notes: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()

    def per_class(self) -> "pd.DataFrame":
        return scores_by_class(self.classes)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the match table, ready for JSON: NaN becomes None."""
        return plain_scores(self)


def scores_by_class(classes: Sequence[Any]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(map(asdict, classes)).set_index("name")


def plain_scores(scores: Any) -> dict[str, Any]:
    content = {
        entry.name: getattr(scores, entry.name)
        for entry in fields(scores)
        if entry.name != "match_table"
    }
    content["classes"] = [_without_nan(asdict(own)) for own in scores.classes]
    content["confusion"] = scores.confusion.tolist()
    return _without_nan(content)


def score_detections(
    dataset: Dataset,
    detections: Mapping[str, Detections],
    *,
    score_threshold: float | None = None,
    iou: float = 0.5,
    split: str = "all",
) -> Evaluation:
    """Score `detections`, keyed by photo name, on all photos of `dataset`.

    Without a `score_threshold`, the one with the best F1 on these photos is taken.
    """
    per_photo = [detections.get(photo.name) or Detections() for photo in dataset.photos]
    names, truth, found = matching.tabulate(
        dataset.classes, [photo.boxes for photo in dataset.photos], per_photo
    )
    pairs = matching.touching(truth, found)
    own_pairs = matching.same_class(pairs, truth, found)
    coco = coco_scores(truth, found, own_pairs, len(names))
    voc = {level: voc_scores(truth, found, own_pairs, len(names), level) for level in {0.5, iou}}

    matches = operating_point.match(own_pairs, truth, found, iou)
    best_threshold = operating_point.best_threshold(matches, truth, found)
    threshold = best_threshold if score_threshold is None else score_threshold
    shown = found.score >= threshold
    confusion = operating_point.confusion_matrix(
        matches, pairs, truth, found, shown, len(names), iou
    )
    counts = np.stack([confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)])[:, :-1]
    precision, recall, f1 = map(float, operating_point.precision_recall_f1(*counts.sum(axis=1)))
    hit = matches.hit & shown
    healthy = np.bincount(truth.photo, minlength=len(dataset)) == 0
    alarms = np.bincount(found.photo[shown], minlength=len(dataset))[healthy]
    top1, one_vs_rest = operating_point.photo_accuracy(
        truth, found, shown, len(dataset), len(names)
    )
    columns: tuple[np.ndarray, ...] = (
        counts[2],
        counts[1],
        coco.class_ap,
        coco.class_ap50,
        voc[0.5][0],
    )
    columns += operating_point.precision_recall_f1(*counts)
    return Evaluation(
        split=split,
        photos=len(dataset),
        boxes=len(truth.photo),
        **coco.figures,  # type: ignore[arg-type]
        iou=iou,
        voc_ap=mean_of_defined(voc[iou][0]),
        voc11_ap=mean_of_defined(voc[iou][1]),
        voc_ap50=mean_of_defined(voc[0.5][0]),
        voc11_ap50=mean_of_defined(voc[0.5][1]),
        score_threshold=threshold,
        precision=precision,
        recall=recall,
        f1=f1,
        mean_iou=mean_of_defined(geometry.iou(found.xyxy[hit], truth.xyxy[matches.truth_row[hit]])),
        healthy_photos=int(healthy.sum()),
        false_alarms_per_healthy_photo=mean_of_defined(alarms.astype(np.float64)),
        photo_accuracy=top1,
        photo_accuracy_one_vs_rest=one_vs_rest,
        best_score_threshold=best_threshold,
        classes=tuple(
            ClassScores(*row) for row in zip(names, *(c.tolist() for c in columns), strict=True)
        ),
        confusion=confusion,
        match_table=MatchTable(
            tuple(photo.name for photo in dataset.photos), truth, found, matches
        ),
        notes=_notes(dataset, detections, names, truth, found),
    )


def _notes(
    dataset: Dataset,
    detections: Mapping[str, Detections],
    names: list[str],
    truth: matching.TruthTable,
    found: matching.DetectionTable,
) -> tuple[str, ...]:
    notes = []
    for label in range(len(dataset.classes), len(names)):
        notes.append(
            f"{counted(int((found.label == label).sum()), 'detection')} of '{names[label]}', a class that the labels "
            "lack: false alarms in precision and the confusion matrix, but outside AP"
        )
    if outside := sorted(detections.keys() - {photo.name for photo in dataset.photos}):
        notes.append(
            f"{counted(sum(len(detections[name]) for name in outside), 'detection')} on "
            f"{counted(len(outside), 'photo')} outside the scored ones were not scored, such as {outside[0]}"
        )
    if absent := [photo.name for photo in dataset.photos if photo.name not in detections]:
        notes.append(
            f"{counted(len(absent), 'photo')} without an entry scored as 'nothing found', such as {absent[0]}"
        )
    if capped := [name for name, own in detections.items() if own.capped]:
        notes.append(
            f"The detector reached its limit of boxes on {counted(len(capped), 'photo')}, such as {capped[0]}"
        )
    if np.bincount(truth.photo * len(names) + truth.label).max(initial=0) > COCO_CAP:
        notes.append(
            f"A photo has more than {COCO_CAP} lesions of one class, which the standard COCO figures can't credit: "
            "see the uncapped and VOC figures"
        )
    return tuple(notes)


def _without_nan(content: dict[str, Any]) -> dict[str, Any]:
    return {
        key: None if isinstance(value, float) and math.isnan(value) else value
        for key, value in content.items()
    }
