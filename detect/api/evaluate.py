"""`evaluate`."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from detect.core.dataset import SPLITS, Dataset
from detect.core.detector import Detector
from detect.core.diagnosis import merged_classes
from detect.core.errors import LesionError, counted
from detect.core.instances import Detections
from detect.core.machine import process_rank
from detect.core.paths import StrPath
from detect.data import duplicates
from detect.data.groups import with_groups
from detect.formats.detections import read_detections
from detect.formats.load import load_dataset
from detect.inference.classifier import Classifier
from detect.inference.loading import AnyModel, load_model
from detect.inference.scoring import run_on_dataset
from detect.metrics.classification import ClassifierEvaluation, score_diagnoses
from detect.metrics.evaluation import Evaluation, score_detections

log = logging.getLogger(__name__)


def evaluate(
    data: Dataset | StrPath,
    model: Detector | Classifier | StrPath | None = None,
    *,
    detections: Mapping[str, Detections] | StrPath | None = None,
    split: str | None = None,
    min_score: float | None = None,
    iou: float = 0.5,
    tile: int | None = None,
    out: StrPath | None = None,
    robustness: bool = False,
    groups: StrPath | None = None,
    group_column: str | None = None,
    group_by_folder: bool = False,
    group_pattern: str | None = None,
    device: str = "auto",
) -> Evaluation | ClassifierEvaluation:
    """Score a model, or else `detections`: a CSV or COCO file, or `Detections` by photo name.

    Args:
        split: `train`, `val`, `test` or `all`; by default `test`, else `val`, else all. Where the data has no
            splits but training made some, those are used.
        min_score: the threshold for precision, recall and the counts; AP always uses every detection. By default
            the model's own, and for detections that with the best F1.
        iou: the overlap at which a detection matches a box, for those same figures and for `voc_ap`.
        out: a folder for the scores as JSON and CSV, and for the report that `compare` writes.
        robustness: with the options on groups, for that report; see `compare`.
    """
    if (model is None) == (detections is None):
        raise LesionError("give either a model (--model) or detections (--detections)")
    if robustness and (out is None or model is None):
        raise LesionError("--robustness needs a model, and --out for its table")
    if not 0 < iou < 1:
        raise LesionError(f"iou must lie between 0 and 1, not {iou:g}")
    dataset = (
        data if isinstance(data, Dataset) else load_dataset(data, need_photos=model is not None)
    )
    table = None if groups is None else Path(groups)
    dataset = with_groups(
        dataset, table=table, column=group_column, folder=group_by_folder, pattern=group_pattern
    )
    opened = load_model(model, device=device) if isinstance(model, str | os.PathLike) else model
    scored, scores = scored_model(
        dataset, opened, detections, split, min_score=min_score, iou=iou, tile=tile
    )
    if out is not None and process_rank()[0] == 0:
        _write(scored, scores, opened, tile, robustness, Path(out))
    return scores


def scored_model(
    dataset: Dataset,
    model: Detector | Classifier | None,
    detections: Mapping[str, Detections] | StrPath | None,
    split: str | None,
    *,
    min_score: float | None = None,
    iou: float = 0.5,
    tile: int | None = None,
    only: Dataset | None = None,
) -> tuple[Dataset, Evaluation | ClassifierEvaluation]:
    """The photos that were scored, and the scores. `only` gives the very photos of `split`."""
    if isinstance(model, Classifier):
        dataset.require_diagnoses()
        dataset = merged_classes(dataset, model.info.config.model.healthy)
    else:
        dataset.require_boxes()
    seen = model.info.photos if isinstance(model, AnyModel) else {}
    if only is None:
        dataset = _with_splits_of_training(dataset, seen)
        split = split or next((name for name in ("test", "val") if name in dataset.splits), "all")
        scored = dataset.split(split)
    else:
        names = {photo.name for photo in only.photos}
        scored = dataset.with_photos(photo for photo in dataset.photos if photo.name in names)

    notes = []
    answers: Any
    if isinstance(detections, Mapping):
        answers = detections
    elif detections is not None:
        answers = read_detections(Path(detections), scored, dataset)
    else:
        assert model is not None
        scored, answers = run_on_dataset(model, scored, tile)
        for message in scored.unreadable[len(dataset.unreadable) :]:
            log.warning("Skipped %s", message)
        if min_score is None and not isinstance(model, Classifier):
            min_score = model.score_threshold
        if leaked := _trained_on(scored, seen):
            notes.append(
                f"The model was trained on {leaked:,} of these {counted(len(scored), 'photo')}: scores flatter it"
            )
    scores: Evaluation | ClassifierEvaluation
    if isinstance(model, Classifier):
        scores = score_diagnoses(scored, answers, split or "all")
    else:
        if min_score is None:
            notes.append(
                "The threshold is that with the best F1 on these same photos; --min-score sets another"
            )
        scores = score_detections(
            scored, answers, score_threshold=min_score, iou=iou, split=split or "all"
        )
    return scored, replace(scores, notes=(*notes, *scores.notes), unreadable=scored.unreadable)


def _write(
    scored: Dataset,
    scores: Evaluation | ClassifierEvaluation,
    model: object,
    tile: int | None,
    robustness: bool,
    out: Path,
) -> None:
    # Plotting is slow to import, and most calls don't write.
    from detect.inference.resources import resources_of
    from detect.inference.robustness import under_distortions
    from detect.metrics.comparison import Candidate, compared
    from detect.report.comparison_files import write_comparison

    candidate = Candidate("detections", scores)
    if isinstance(model, AnyModel):
        distorted = under_distortions(model, scored, tile) if robustness else {}
        candidate = Candidate(
            model.info.config.name, scores, resources_of(model, scored, tile), distorted
        )
    write_comparison(compared(scored, [candidate]), out, with_scores=True)


def _with_splits_of_training(dataset: Dataset, seen: Mapping[str, tuple[str, ...]]) -> Dataset:
    """Restore the splits that training made, where the data lacks them and is what the model was trained on."""
    if "val" in dataset.splits or not seen:
        return dataset
    readable, signatures = duplicates.perceptual_hashes(dataset, quiet=True)
    remembered = {
        readable.photos[row].name: split
        for split in reversed(SPLITS)  # a photo that is like one in train has been trained on
        for row in duplicates.copies(signatures, duplicates.from_text(seen.get(split, ())))[0]
    }
    is_the_training_data = len(remembered) > sum(map(len, seen.values())) / 2
    if not is_the_training_data or set(remembered.values()) == {"train"}:
        return dataset
    return dataset.with_photos(
        replace(photo, split=remembered.get(photo.name, photo.split))
        if photo.split in (None, "train")
        else photo
        for photo in dataset.photos
    )


def _trained_on(dataset: Dataset, seen: Mapping[str, tuple[str, ...]]) -> int:
    """How many of the photos the model was trained on, or on copies of."""
    if not seen.get("train"):
        return 0
    return len(
        set(
            duplicates.copies(
                duplicates.perceptual_hashes(dataset)[1], duplicates.from_text(seen["train"])
            )[0]
        )
    )
