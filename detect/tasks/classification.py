"""`Classification`: one class for a whole photo."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from detect.config import Config
from detect.config.settings import ClassifierSettings
from detect.core.dataset import Dataset
from detect.core.detector import Pixels
from detect.core.diagnosis import Diagnosis, merged_classes
from detect.core.errors import LesionError
from detect.drawing import draw_diagnosis
from detect.formats.sheet import Row
from detect.model_file import ModelInfo
from detect.tasks.base import Outputs, Task, Verdict

if TYPE_CHECKING:
    from detect.batches.base import Batches
    from detect.metrics.classification import ClassifierEvaluation


@dataclass(frozen=True, kw_only=True)
class Classification(Task[Diagnosis]):
    """With `healthy`, classes that have this text in their name are one, and the others one."""

    healthy: str | None = None

    name = "classification"
    file_name = "diagnoses.csv"
    main_figure = "accuracy"
    merit_noise = 0.02

    @classmethod
    def of(cls, info: ModelInfo) -> Self:
        assert isinstance(info.config.model, ClassifierSettings)
        return cls(classes=info.classes, healthy=info.config.model.healthy)

    def with_min_score(self, min_score: float | None) -> Self:
        if min_score is not None:
            raise LesionError("a classifier has no threshold; leave out `min_score`")
        return self

    def decode(self, outputs: Outputs) -> Diagnosis:
        return Diagnosis(self.classes, outputs["probabilities"].astype(np.float64))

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

    def fit_to(self, train: Dataset, config: Config) -> dict[str, Any]:
        if self.healthy and len(train.classes) < 2:
            raise LesionError(
                f"{train.root}: model.healthy '{self.healthy}' must be in some class names, "
                "but not in all"
            )
        return {"input_size": config.training.input_size or 224}

    def batches(self, train: Dataset, info: ModelInfo, on_gpu: bool) -> "Batches":
        from detect.batches.whole_photos import WholePhotos

        return WholePhotos(train, info)

    def judge(self, dataset: Dataset, answers: Mapping[str, Diagnosis]) -> Verdict:
        split = dataset.splits[0]
        scores = self.score(dataset, answers, split=split)
        return Verdict(
            # On a few hundred photos accuracy moves in steps; the loss tells equals apart.
            merit=scores.accuracy - scores.loss / 10,
            figures={f"{split}_accuracy": scores.accuracy, f"{split}_loss": scores.loss},
            threshold=0,
        )
