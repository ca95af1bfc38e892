"""`evaluate`."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from detect.core.boxes import Detections
from detect.core.dataset import SPLITS, Dataset
from detect.core.detector import Detector
from detect.core.errors import LesionError, counted
from detect.core.files import StrPath
from detect.core.machine import process_rank
from detect.data import duplicates
from detect.formats.detections import read_detections
from detect.formats.load import load_dataset
from detect.inference.loading import load_model
from detect.inference.predictor import Model
from detect.inference.scoring import detect_dataset
from detect.metrics.evaluation import Evaluation, score_detections
from detect.report.files import write_evaluation

log = logging.getLogger(__name__)


def evaluate(
    data: Dataset | StrPath,
    model: Detector | StrPath | None = None,
    *,
    detections: Mapping[str, Detections] | StrPath | None = None,
    split: str | None = None,
    min_score: float | None = None,
    iou: float = 0.5,
    tile: int | None = None,
    out: StrPath | None = None,
    device: str = "auto",
) -> Evaluation:
    """Score a model, or else `detections`: a CSV or COCO file, or `Detections` by photo name.

    Args:
        split: `train`, `val`, `test` or `all`; by default `test`, else `val`, else all. Where the data has no
            splits but training made some, those are used.
        min_score: the threshold for precision, recall and the counts; AP always uses every detection. By default
            the model's own, and for detections that with the best F1.
        iou: the overlap at which a detection matches a box, for those same figures and for `voc_ap`.
        out: a folder to write the scores into, as JSON and CSV.
    """
    if (model is None) == (detections is None):
        raise LesionError("give either a model (--model) or detections (--detections)")
    if not 0 < iou < 1:
        raise LesionError(f"iou must lie between 0 and 1, not {iou:g}")
    dataset = data if isinstance(data, Dataset) else load_dataset(data, need_photos=model is not None)
    dataset.require_boxes()
    if isinstance(model, str | Path):
        model = load_model(model, device=device)
    seen = model.info.photos if isinstance(model, Model) else {}
    dataset = _with_splits_of_training(dataset, seen)
    split = split or next((name for name in ("test", "val") if name in dataset.splits), "all")
    scored = dataset.split(split)

    notes = []
    if isinstance(detections, Mapping):
        found = detections
    elif detections is not None:
        found = read_detections(Path(detections), scored, dataset)
    else:
        scored, found = detect_dataset(model, scored, tile)  # type: ignore[arg-type]
        for message in scored.unreadable[len(dataset.unreadable) :]:
            log.warning("Skipped %s", message)
        min_score = model.score_threshold if min_score is None else min_score  # type: ignore[union-attr]
        if leaked := _trained_on(scored, seen):
            notes.append(
                f"The model was trained on {leaked:,} of these {counted(len(scored), 'photo')}: scores flatter it"
            )
    if min_score is None:
        notes.append("The threshold is that with the best F1 on these same photos; --min-score sets another")
    scores = score_detections(scored, found, score_threshold=min_score, iou=iou, split=split)
    scores = replace(scores, notes=(*notes, *scores.notes), unreadable=scored.unreadable)
    if out is not None and process_rank()[0] == 0:
        write_evaluation(scores, Path(out))
    return scores


def _with_splits_of_training(dataset: Dataset, seen: Mapping[str, tuple[str, ...]]) -> Dataset:
    """Restore the splits that training made, where the data lacks them and is what the model was trained on."""
    if "val" in dataset.splits or not seen:
        return dataset
    readable, signatures = duplicates.signed(dataset, quiet=True)
    remembered = {
        readable.photos[row].name: split
        for split in reversed(SPLITS)  # a photo that is like one in train has been trained on
        for row in duplicates.copies(signatures, duplicates.from_text(seen.get(split, ())))[0]
    }
    is_the_training_data = len(remembered) > sum(map(len, seen.values())) / 2
    if not is_the_training_data or set(remembered.values()) == {"train"}:
        return dataset
    return dataset.with_photos(
        replace(photo, split=remembered.get(photo.name, photo.split)) if photo.split in (None, "train") else photo
        for photo in dataset.photos
    )


def _trained_on(dataset: Dataset, seen: Mapping[str, tuple[str, ...]]) -> int:
    """How many of the photos the model was trained on, or on copies of."""
    if not seen.get("train"):
        return 0
    return len(set(duplicates.copies(duplicates.signed(dataset)[1], duplicates.from_text(seen["train"]))[0]))
