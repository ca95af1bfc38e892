"""Until its callers use `model.task`."""

from pathlib import Path
from typing import Any

from PIL import Image

from detect.core.detector import Pixels
from detect.inference.base import pixels_of
from detect.inference.loading import AnyModel
from detect.inference.predictions import Predictions as Predictions
from detect.inference.predictor import Model


class Answers:
    """Until its callers use `model.task`."""

    def __init__(self, model: AnyModel, min_score: float | None) -> None:
        self.model, task = model, model.task.with_min_score(min_score)
        self.task: Any = task
        self.file_name, self.columns, self.threshold = task.file_name, task.columns, task.threshold
        self.kept, self.labels, self.rows = self.task.kept, self.task.counted, self.task.rows
        self.has_boxes = isinstance(model, Model)

    def drawn(self, photo: Path | Pixels, answer: Any) -> Image.Image:
        return self.task.draw(pixels_of(photo), answer)
