"""What `evaluate` and `compare` score: a model, or detections that were made elsewhere."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from detect.api.held_out import TRAINED_ON
from detect.core.dataset import Dataset
from detect.core.instances import MIN_SCORE, Detections
from detect.formats.detections import read_detections
from detect.inference.loading import AnyModel, ModelLike, as_model
from detect.inference.resources import resources_of
from detect.inference.robustness import under_distortions
from detect.inference.scoring import run_on_dataset
from detect.metrics.comparison import AnyEvaluation, Resources
from detect.metrics.evaluation import Evaluation, score_detections
from detect.model_file import BEST, LAST

log = logging.getLogger(__name__)
ContenderLike = ModelLike | Mapping[str, Detections]
Answers = Mapping[str, Any]  # by photo name
_NAMED_BY_FOLDER = (BEST, LAST, "detections.csv", "predictions.json")
_CUT_ABOVE = 2 * MIN_SCORE  # a list that ends lower is as long as any model's


@dataclass(frozen=True, kw_only=True)
class ScoringSettings:
    """The arguments of `evaluate` that all contenders are scored under."""

    split: str | None = None
    keep_copies: bool = False
    any_lesion: bool = False
    min_score: float | None = None
    iou: float = 0.5
    tile: int | None = None


class Contender(ABC):
    """`names` are what it may be called, from the shortest to the one that says most."""

    names: tuple[str, ...]

    @property
    def seen(self) -> Mapping[str, tuple[str, ...]]:
        """The hashes of the photos in each split of its training; empty if unknown."""
        return {}

    @abstractmethod
    def prepared(self, dataset: Dataset) -> Dataset:
        """The dataset as it is scored; an error if it has the wrong kind of labels."""

    @abstractmethod
    def answers(
        self, photos: Dataset, split: Dataset, whole: Dataset, tile: int | None
    ) -> tuple[Dataset, Answers]:
        """Those of the `photos` that can be read, and its answers. They are of `split`."""

    @abstractmethod
    def score(self, photos: Dataset, answers: Answers, settings: ScoringSettings) -> AnyEvaluation:
        """Score what `answers` gave."""

    def resources(self, photos: Dataset, tile: int | None) -> Resources:
        return Resources()

    def robustness(
        self, photos: Dataset, settings: ScoringSettings
    ) -> Mapping[tuple[str, str], float]:
        return {}


class ModelContender(Contender):
    def __init__(self, model: AnyModel) -> None:
        self.model = model
        self.names = _names_of(model.path) if model.path else (model.name,)

    @property
    def seen(self) -> Mapping[str, tuple[str, ...]]:
        return {**self.model.info.photos, TRAINED_ON: self.model.info.trained_on}

    def prepared(self, dataset: Dataset) -> Dataset:
        return self.model.task.prepared(dataset)

    def answers(
        self, photos: Dataset, split: Dataset, whole: Dataset, tile: int | None
    ) -> tuple[Dataset, Answers]:
        readable, answers = run_on_dataset(self.model, photos, tile)
        for message in readable.unreadable[len(photos.unreadable) :]:
            log.warning("Skipped %s", message)
        return readable, answers

    def score(self, photos: Dataset, answers: Answers, settings: ScoringSettings) -> AnyEvaluation:
        task = self.model.task.with_min_score(settings.min_score)
        scores = task.score(photos, answers, iou=settings.iou, any_lesion=settings.any_lesion)
        # A user's detector may apply a threshold before it answers.
        is_users = self.model.path is None and not self.model.info.photos
        return _with_cut(scores, answers) if is_users and isinstance(scores, Evaluation) else scores

    def resources(self, photos: Dataset, tile: int | None) -> Resources:
        return resources_of(self.model, photos, tile)

    def robustness(
        self, photos: Dataset, settings: ScoringSettings
    ) -> Mapping[tuple[str, str], float]:
        return under_distortions(self.model, photos, settings.tile, settings.any_lesion)


class DetectionsContender(Contender):
    """A detections file, or `Detections` by photo name."""

    def __init__(self, source: Path | Mapping[str, Detections]) -> None:
        self.source = source
        self.names = _names_of(source) if isinstance(source, Path) else ("detections",)

    def prepared(self, dataset: Dataset) -> Dataset:
        dataset.require_boxes()
        return dataset

    def answers(
        self, photos: Dataset, split: Dataset, whole: Dataset, tile: int | None
    ) -> tuple[Dataset, Answers]:
        if isinstance(self.source, Path):
            return photos, read_detections(self.source, split, whole)
        return photos, self.source

    def score(self, photos: Dataset, answers: Answers, settings: ScoringSettings) -> AnyEvaluation:
        classes = chain.from_iterable(found.classes or found.labels for found in answers.values())
        scores = score_detections(
            photos,
            answers,
            score_threshold=settings.min_score,
            iou=settings.iou,
            any_lesion=settings.any_lesion,
            model_classes=list(dict.fromkeys(classes)),
        )
        if settings.min_score is None:
            note = (
                "The threshold is that with the best F1 on these same photos; "
                "`min_score` sets another"
            )
            scores = replace(scores, notes=(note, *scores.notes))
        return _with_cut(scores, answers)


def contender_of(given: ContenderLike, device: str) -> Contender:
    if isinstance(given, Mapping):
        return DetectionsContender(given)
    if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() in (".csv", ".json"):
        return DetectionsContender(Path(given))
    return ModelContender(as_model(given, device))


def _names_of(path: Path) -> tuple[str, ...]:
    """That of its run folder or file, then with the folder above, then with its file's name."""
    file = path.absolute()
    place = file.parent if file.name in _NAMED_BY_FOLDER else file.with_suffix("")
    return place.name, f"{place.parent.name}/{place.name}", f"{file.parent.name}/{file.name}"


def _with_cut(scores: Evaluation, answers: Mapping[str, Detections]) -> Evaluation:
    """Detections that all have one score weren't ranked, and so weren't cut."""
    listed = np.concatenate([[], *(found.scores for found in answers.values())])
    if not len(listed) or not _CUT_ABOVE < (lowest := float(listed.min())) < listed.max():
        return scores
    note = (
        f"No detection scores under {lowest:.3g}, as in a list that was cut at a threshold. "
        "That lowers AP; predict with `min_score` 0 to list all"
    )
    return replace(scores, cut_at=lowest, notes=(*scores.notes, note))
