"""`Evaluation`: every score of one detector on one set of photos."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from typing import Any

import numpy as np

from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.errors import counted
from detect.core.geometry import Floats, Ints
from detect.core.instances import Detections
from detect.metrics import matching, operating_point, tables
from detect.metrics.average_precision import (
    COCO_CAP,
    SIZES,
    Overlaps,
    box_figures,
    mask_figures,
    mean_of_defined,
    voc_scores,
)
from detect.metrics.masks import Masks
from detect.metrics.scope import Scope, scope_of
from detect.metrics.scores import Scores
from detect.metrics.tables import DetectionTable, TruthTable


@dataclass(frozen=True)
class ClassScores:
    """The figures of `Evaluation` for one class. The mask figures are None without outlines."""

    name: str
    boxes: int
    detections: int
    ap: float
    ap50: float
    voc_ap50: float
    precision: float
    recall: float
    f1: float
    uncapped_ap: float
    uncapped_ap50: float
    organ: bool
    mask_ap: float | None = None
    mask_ap50: float | None = None
    uncapped_mask_ap: float | None = None
    uncapped_mask_ap50: float | None = None


@dataclass(frozen=True)
class MatchTable:
    """All boxes and detections, and what matched. Labels index `Evaluation.classes`.

    Attributes:
        found: a row a lesion or organ; `pairs`, `matches` and `assignment` are of these.
        box_overlaps: what AP rests on, which includes the runners-up.
        mask_overlaps: the same by mask IoU; None without outlines, as is `dice`.
        dice: of each photo; NaN where its truth has only boxes.
    """

    photo_names: tuple[str, ...]
    truth: TruthTable
    found: DetectionTable
    pairs: matching.Pairs
    matches: operating_point.Matches
    assignment: operating_point.Assignment
    box_overlaps: Overlaps
    mask_overlaps: Overlaps | None = None
    dice: Floats | None = None


@dataclass(frozen=True, kw_only=True)
class Evaluation(Scores):
    """Scores as fractions, which docs/evaluation.md defines.

    A score is NaN where the photos hold nothing to measure it on. Figures over all classes leave
    the organs out, unless only organs are scored.
    """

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
    # None unless truth and detections have outlines
    mask_ap: float | None = None
    mask_ap50: float | None = None
    uncapped_mask_ap: float | None = None
    uncapped_mask_ap50: float | None = None
    pixel_dice: float | None = None
    outlines: int | None = None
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
    any_lesion: bool
    boxes_by_size: Mapping[str, int]
    classes: tuple[ClassScores, ...] = field(repr=False)
    match_table: MatchTable = field(repr=False)
    cut_at: float | None = None  # the lowest score, of detections that were cut at a threshold

    @property
    def only_organs(self) -> bool:
        return bool(self.classes) and all(row.organ for row in self.classes)

    def scored_on(self) -> str:
        over = ", over any lesion" if self.any_lesion else ""
        return f"{super().scored_on()}, {counted(self.boxes, 'box')}{over}"

    def headline(self) -> dict[str, float]:
        """AP50 and AP without COCO's cap, and the mask figures if there are any."""
        figures = {
            "ap50": self.uncapped_ap50,
            "ap": self.uncapped_ap,
            "mask_ap50": self.uncapped_mask_ap50,
            "mask_ap": self.uncapped_mask_ap,
            "pixel_dice": self.pixel_dice,
        }
        return {name: value for name, value in figures.items() if value is not None}

    def details(self) -> dict[str, Any]:
        names = ["ap75", *(f"ap_{size}" for size in SIZES), "voc_ap50", "score_threshold"]
        names += ["f1", "precision", "recall", "iou", "cut_at", "boxes"]
        return {
            **{name: getattr(self, name) for name in names},
            **{f"boxes_{size}": count for size, count in self.boxes_by_size.items()},
            "coco_ap50": self.ap50,
            "coco_ap": self.ap,
        }


def score_detections(
    dataset: Dataset,
    detections: Mapping[str, Detections],
    *,
    score_threshold: float | None = None,
    iou: float = 0.5,
    split: str = "all",
    any_lesion: bool = False,
    model_classes: Sequence[str] = (),
    model_organs: Iterable[str] = (),
) -> Evaluation:
    """Score `detections`, keyed by photo name, on all photos of `dataset`.

    Args:
        score_threshold: by default, the one with the best F1 on these photos.
        any_lesion: score all lesion classes as one.
        model_classes: all that the detector can find; by default the `Detections.classes`.
        model_organs: which of them are organs, besides `leaf`, `fruit` and those of `dataset`.
    """
    nothing = Detections()
    per_photo = [detections.get(photo.name, nothing) for photo in dataset.photos]
    declared = list(dict.fromkeys(chain.from_iterable(rows.classes for rows in per_photo)))
    detected = list(dict.fromkeys(chain.from_iterable(rows.labels for rows in per_photo)))
    scope = scope_of(dataset, detected, model_classes or declared, model_organs, any_lesion)
    classes = len(scope.classes)
    truth = tables.truth_table([photo.boxes for photo in dataset.photos], scope)
    found = tables.detection_table(per_photo, scope)
    pairs = matching.touching(truth, found)

    ranked = tables.with_runners_up(found, per_photo, scope)
    ranked_pairs = pairs if ranked is found else matching.touching(truth, ranked)
    overlaps = Overlaps(
        truth,
        ranked,
        matching.same_class(ranked_pairs, truth, ranked),
        ignored=truth.crowd,
        may_be_false=np.ones(len(ranked), bool),
    )
    by_class = box_figures(overlaps, classes)
    voc = {level: voc_scores(truth, ranked, overlaps.pairs, classes, level) for level in {0.5, iou}}
    by_class["voc_ap50"], by_class["voc11_ap50"] = voc[0.5]
    by_class["voc_ap"], by_class["voc11_ap"] = voc[iou]

    matches = operating_point.match(matching.same_class(pairs, truth, found), truth, found, iou)
    best_threshold = operating_point.best_threshold(matches, truth, found)
    threshold = best_threshold if score_threshold is None else score_threshold
    shown = found.scores >= threshold
    assignment = operating_point.assign(matches, pairs, truth, found, shown, classes, iou)
    confusion = assignment.confusion(classes)

    mask_overlaps = dice = None
    if truth.outlined.any() and (found.outlined.any() or not len(found)):
        masks = Masks(truth, found, [photo.size for photo in dataset.photos])
        mask_overlaps, dice = masks.overlaps(overlaps), masks.dice(shown)
        by_class |= mask_figures(mask_overlaps, classes)
    table = MatchTable(
        photo_names=tuple(photo.name for photo in dataset.photos),
        truth=truth,
        found=found,
        pairs=pairs,
        matches=matches,
        assignment=assignment,
        box_overlaps=overlaps,
        mask_overlaps=mask_overlaps,
        dice=dice,
    )
    figures: dict[str, Any] = {
        name: mean_of_defined(values[scope.headline]) for name, values in by_class.items()
    }
    figures |= _at_threshold(table, scope, confusion, threshold)
    if mask_overlaps is not None and dice is not None:
        figures["pixel_dice"] = mean_of_defined(dice)
        figures["outlines"] = int((truth.headline & ~mask_overlaps.ignored).sum())
    return Evaluation(
        split=split,
        photos=len(dataset),
        boxes=int(truth.headline.sum()),
        iou=iou,
        score_threshold=threshold,
        best_score_threshold=best_threshold,
        any_lesion=scope.any_lesion,
        boxes_by_size={
            size: int((truth.headline & ~overlaps.of_size(size).ignored).sum()) for size in SIZES
        },
        classes=_class_scores(scope, by_class, confusion),
        confusion=confusion,
        match_table=table,
        notes=(*scope.notes, *_notes(table, scope, detections)),
        **figures,
    )


def _class_counts(confusion: Ints) -> Ints:
    """Hits, detections and boxes of each class."""
    return np.stack([confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)])[:, :-1]


def _at_threshold(
    table: MatchTable, scope: Scope, confusion: Ints, threshold: float
) -> dict[str, float]:
    truth, found, photos = table.truth, table.found, len(table.photo_names)
    shown = (found.scores >= threshold) & found.headline
    totals = _class_counts(confusion)[:, scope.headline].sum(axis=1)
    precision, recall, f1 = map(float, operating_point.precision_recall_f1(*totals))
    hit = table.matches.hit & shown
    overlap = geometry.iou(found.xyxy[hit], truth.xyxy[table.matches.truth_row[hit]])
    healthy = np.bincount(truth.photo[truth.headline], minlength=photos) == 0
    alarms = np.bincount(found.photo[shown], minlength=photos)[healthy]
    top1, one_vs_rest = operating_point.photo_accuracy(
        truth, found, shown, photos, len(scope.classes)
    )
    figures = {
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "mean_iou": mean_of_defined(overlap),
    }
    by_photo = {
        "false_alarms_per_healthy_photo": mean_of_defined(alarms.astype(np.float64)),
        "photo_accuracy": top1,
        "photo_accuracy_one_vs_rest": one_vs_rest,
    }
    if scope.only_organs:  # which say nothing about a photo's health
        return figures | dict.fromkeys(by_photo, math.nan) | {"healthy_photos": 0}
    return figures | by_photo | {"healthy_photos": int(healthy.sum())}


def _class_scores(
    scope: Scope, by_class: Mapping[str, Floats], confusion: Ints
) -> tuple[ClassScores, ...]:
    hits, detections, boxes = _class_counts(confusion)
    precision, recall, f1 = operating_point.precision_recall_f1(hits, detections, boxes)
    columns: dict[str, np.ndarray] = {
        **by_class,
        "boxes": boxes,
        "detections": detections,
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "organ": scope.is_organ,
    }
    names = [entry.name for entry in fields(ClassScores) if entry.name in columns]
    return tuple(
        ClassScores(name=class_name, **{name: columns[name][label].item() for name in names})
        for label, class_name in enumerate(scope.classes)
    )


def _notes(table: MatchTable, scope: Scope, detections: Mapping[str, Detections]) -> list[str]:
    notes = []
    for name in scope.unlabelled:
        count = int((table.found.label == scope.classes.index(name)).sum())
        notes.append(
            f"{counted(count, 'detection')} of '{name}', a class that the labels lack: "
            "false alarms in precision and the confusion matrix, but outside AP"
        )
    if outside := sorted(detections.keys() - set(table.photo_names)):
        count = sum(len(detections[name]) for name in outside)
        notes.append(
            f"{counted(count, 'detection')} on {counted(len(outside), 'photo')} outside the "
            f"scored ones were not scored, such as {outside[0]}"
        )
    if absent := [name for name in table.photo_names if name not in detections]:
        notes.append(
            f"{counted(len(absent), 'photo')} without an entry scored as 'nothing found', "
            f"such as {absent[0]}"
        )
    if capped := [name for name, found in detections.items() if found.capped]:
        notes.append(
            f"The detector reached its limit of boxes on {counted(len(capped), 'photo')}, "
            f"such as {capped[0]}"
        )
    truth = table.truth
    if np.bincount(truth.photo * len(scope.classes) + truth.label).max(initial=0) > COCO_CAP:
        notes.append(
            f"A photo has more than {COCO_CAP} lesions of one class. COCO's twelve figures can't "
            "credit those; all others do"
        )
    return notes
