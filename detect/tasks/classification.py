"""`Classification`: one class for a whole photo."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from PIL import Image

from detect.core.dataset import Dataset
from detect.core.detector import Pixels
from detect.core.diagnosis import Diagnosis, merged_classes
from detect.core.errors import LesionError
from detect.drawing import draw_diagnosis
from detect.formats.sheet import Row
from detect.model_file import ModelInfo
from detect.tasks.base import Task

if TYPE_CHECKING:
    from detect.metrics.classification import ClassifierEvaluation


@dataclass(frozen=True, kw_only=True)
class Classification(Task[Diagnosis]):
    """With `healthy`, classes that have this text in their name are one, and the others one."""

    healthy: str | None = None

    name = "classification"
    file_name = "diagnoses.csv"
    main_figure = "accuracy"

    @classmethod
    def of(cls, info: ModelInfo) -> Self:
        return cls(classes=info.classes)

    def with_min_score(self, min_score: float | None) -> Self:
        if min_score is not None:
            raise LesionError("a classifier has no threshold; leave out `min_score`")
        return self

    def decode(self, outputs: Sequence[np.ndarray]) -> Diagnosis:
        (probabilities,) = outputs
        return Diagnosis(self.classes, probabilities.astype(np.float64))

    @property
    def columns(self) -> tuple[str, ...]:
        return ("filename", "class", "score", *(f"p({name})" for name in self.classes))

    def rows(self, name: str, answer: Diagnosis) -> Iterable[Row]:
        probabilities = answer.probabilities.round(5).tolist()
        return [(name, answer.label, round(answer.score, 5), *probabilities)]

    def counted(self, answer: Diagnosis) -> Iterable[str]:
        return [answer.label]

    def headline(self, counts: Mapping[str, int], photos: str) -> str:
        return f"Classified {photos}"

    def draw(self, pixels: Pixels, answer: Diagnosis) -> Image.Image:
        return draw_diagnosis(pixels, answer)

    def prepared(self, dataset: Dataset) -> Dataset:
        dataset.require_diagnoses()
        return merged_classes(dataset, self.healthy)

    def score(
        self,
        dataset: Dataset,
        answers: Mapping[str, Diagnosis],
        *,
        split: str = "all",
        iou: float = 0.5,
        any_lesion: bool = False,
    ) -> "ClassifierEvaluation":
        from detect.metrics.classification import score_diagnoses  # predicting needn't load it

        if any_lesion:
            raise LesionError("a classifier has no lesion classes; leave out `any_lesion`")
        return score_diagnoses(dataset, answers, split)
