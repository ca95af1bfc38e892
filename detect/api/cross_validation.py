"""`train` with `folds`: grouped cross-validation, and a final model on all photos."""

import logging
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from detect.core.dataset import Dataset, Photo
from detect.core.errors import LesionError, counted
from detect.core.machine import process_rank
from detect.core.results import results_in
from detect.data import duplicates
from detect.data.split import split_photos
from detect.inference.loading import load_model
from detect.inference.scoring import run_on_dataset
from detect.metrics.comparison import Candidate, Comparison, compared
from detect.model_file import BEST, LAST, ModelFile
from detect.report.comparison_files import write_comparison
from detect.training.request import Request
from detect.training.run_folder import RunFolder
from detect.training.setup import run_training

log = logging.getLogger(__name__)

FOLDER = "cross-validation"


def cross_validate(
    dataset: Dataset, request: Request, folds: int
) -> tuple[Path, list[str], Comparison]:
    """The final run, a message for each damaged photo, and the pooled scores of the folds.

    Each photo is scored once, by the model of the fold that left it out. No model is chosen on the
    photos that it is scored on.
    """
    if process_rank()[1] > 1:
        raise LesionError("`folds` runs in one process; leave out torchrun")
    dataset, hashes = duplicates.perceptual_hashes(dataset)
    held_out = _folds_of(dataset, hashes, folds)
    everything = dataset.with_photos(replace(photo, split="train") for photo in dataset.photos)
    minutes = request.minutes and request.minutes / (folds + 1)
    request = replace(request, minutes=minutes, hold_out="never")
    run, unreadable = run_training(everything, request)

    answers: dict[str, Any] = {}
    for number, names in enumerate(held_out, 1):
        log.info("Fold %d of %d", number, folds)
        out = run / FOLDER / f"fold-{number}"
        rest = everything.with_photos(p for p in everything.photos if p.name not in names)
        fold = replace(
            request, out=out, resume=RunFolder(out).is_started(), started=time.monotonic()
        )
        fold = replace(fold, config=RunFolder(run).read_record().config)
        model = load_model(run_training(rest, fold)[0], device=request.device)
        scored = dataset.with_photos(photo for photo in dataset.photos if photo.name in names)
        answers |= run_on_dataset(model, scored)[1]

    pooled = model.task.prepared(dataset.with_photos(_as_validation(dataset, answers)))
    verdict = model.task.judge(pooled, answers)
    task = model.task.with_min_score(verdict.threshold or None)  # a classifier has none
    candidate = Candidate(f"{folds} folds", task.score(pooled, answers, split="all"))
    comparison = compared(pooled, [candidate])
    with results_in(run / FOLDER, "comparison") as claim:
        write_comparison(comparison, claim)
    _record_scores(run, comparison, verdict.threshold, folds)
    return run, unreadable, comparison


def _folds_of(dataset: Dataset, hashes: duplicates.Hashes, folds: int) -> list[set[str]]:
    """The names in each fold. Groups and copies stay together, and classes are spread evenly."""
    if folds < 2:
        raise LesionError(f"`folds` must be 2 or more, not {folds}")
    shares = {str(number): 1 / folds for number in range(min(folds, len(dataset)))}
    photos = split_photos(dataset.photos, hashes, shares, seed=0, organs=dataset.organs)
    names = [{photo.name for photo in photos if photo.split == fold} for fold in shares]
    if (filled := sum(map(bool, names))) < folds:
        raise LesionError(
            f"{dataset.root}: its photos and groups fill only {counted(filled, 'fold')}; "
            "give fewer `folds`"
        )
    return names


def _as_validation(dataset: Dataset, answers: dict[str, Any]) -> list[Photo]:
    return [replace(photo, split="val") for photo in dataset.photos if photo.name in answers]


def _record_scores(run: Path, comparison: Comparison, threshold: float, folds: int) -> None:
    """The final model gets the pooled scores, and the threshold that held-out photos chose."""
    record: dict[str, float] = {"folds": folds}
    for figure, interval in comparison.entries[0].intervals.items():
        ends = {"": interval.value, "_low": interval.low, "_high": interval.high}
        record |= {
            f"cv_{figure}{end}": value for end, value in ends.items() if math.isfinite(value)
        }
    for name in (LAST, BEST):
        model_file = ModelFile.load(run / name)
        # Precision and recall were those of the threshold that this one replaces.
        kept = {
            figure: value
            for figure, value in model_file.info.training.items()
            if not figure.endswith(("precision", "recall"))
        }
        changes = {"score_threshold": threshold, "training": kept | record}
        replace(model_file, info=model_file.info.model_copy(update=changes)).save(run / name)
