"""A detector's and a classifier's answers as rows and pictures, and what `predict` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from detect.core.detector import Pixels
from detect.formats.sheet import read_frame_of_ours
from detect.inference.base import pixels_of
from detect.inference.loading import AnyModel
from detect.inference.predictor import Model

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
    """Until its callers use `model.task`."""

    def __init__(self, model: AnyModel, min_score: float | None) -> None:
        self.model, task = model, model.task.with_min_score(min_score)
        self.task: Any = task
        self.file_name, self.columns, self.threshold = task.file_name, task.columns, task.threshold
        self.kept, self.labels, self.rows = self.task.kept, self.task.counted, self.task.rows
        self.has_boxes = isinstance(model, Model)

    def drawn(self, photo: Path | Pixels, answer: Any) -> Image.Image:
        return self.task.draw(pixels_of(photo), answer)
