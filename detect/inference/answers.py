"""A detector's and a classifier's answers as rows and pictures, and what `predict` returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.formats import detections
from detect.formats.sheet import Row, read_frame_of_ours
from detect.inference.classifier import Classification
from detect.inference.loading import AnyModel
from detect.inference.predictor import Model, Prediction

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Predictions:
    """What `predict` found and wrote.

    `photos` counts frames too. `counts` are of lesions, or for a classifier of photos. `capped` names photos that may
    show more lesions than a model reports.
    """

    csv: Path
    photos: int
    counts: dict[str, int]
    capped: tuple[str, ...]
    unreadable: tuple[str, ...]
    has_boxes: bool
    video: Path | None = None

    def table(self) -> "pd.DataFrame":
        """The rows of the CSV."""
        return read_frame_of_ours(self.csv, texts=("filename", "class"))


class Answers:
    def __init__(self, model: AnyModel, min_score: float | None) -> None:
        self.model = model
        self.columns: tuple[str, ...]
        if isinstance(model, Model):
            self.file_name, self.columns, self.threshold = (
                "detections.csv",
                detections.COLUMNS,
                model.threshold(min_score),
            )
        elif min_score is not None:
            raise LesionError(f"{model.path}: a classifier has no threshold; leave out --min-score")
        else:
            probabilities = (f"p({name})" for name in model.classes)
            self.file_name, self.columns = (
                "diagnoses.csv",
                ("filename", "class", "score", *probabilities),
            )
        self.has_boxes = isinstance(model, Model)

    def kept(self, answer: Any) -> Any:
        return answer.above(self.threshold) if self.has_boxes else answer

    def labels(self, answer: Any) -> Iterable[str]:
        return answer.labels if self.has_boxes else [answer.label]

    def rows(self, name: str, answer: Any) -> Iterable[Row]:
        if self.has_boxes:
            return detections.detection_rows(name, answer)
        return [
            (name, answer.label, round(answer.score, 5), *answer.probabilities.round(5).tolist())
        ]

    def drawn(self, photo: Path | Pixels, answer: Any) -> Image.Image:
        return (
            Prediction(photo, answer, self.model.classes)
            if self.has_boxes
            else Classification(photo, answer)
        ).draw()
