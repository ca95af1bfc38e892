"""`Classifier`: a trained classifier, from photos to diagnoses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from detect.core.detector import Pixels
from detect.core.diagnosis import Diagnosis
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.drawing import draw_diagnosis
from detect.inference.base import AnyPhoto, Predictor, Scaled, as_source, pixels_of
from detect.report import notebook


@dataclass(frozen=True, eq=False)
class Classification:
    """The class of one photo."""

    photo: Path | Pixels = field(repr=False)
    diagnosis: Diagnosis

    def draw(self) -> Image.Image:
        """The upright photo with its class, and without the original's metadata."""
        return draw_diagnosis(pixels_of(self.photo), self.diagnosis)

    def _repr_png_(self) -> bytes:
        return notebook.png_of(self.draw())

    def _repr_html_(self) -> str:
        probabilities = self.diagnosis.probabilities.round(3).tolist()
        rows = sorted(
            zip(self.diagnosis.classes, probabilities, strict=True), key=lambda row: -row[1]
        )
        table = notebook.table_html(("class", "probability"), rows, len(rows))
        return notebook.picture_html(self.draw()) + table


class Classifier(Predictor[Diagnosis]):
    """A trained classifier of whole photos."""

    def predict(self, photo: AnyPhoto) -> Classification:
        """The class of a photo: a file, a Pillow image or an RGB array."""
        source = as_source(photo)
        return self.prediction(source, self.run([source])[0])

    def prediction(self, photo: Path | Pixels, answer: Diagnosis) -> Classification:
        return Classification(photo, answer)

    def input_size(self, size: Size, tile: int | None = None) -> Size:
        if tile is not None:
            raise LesionError(f"{self.path}: a classifier judges whole photos; leave out `tile`")
        return self.info.photo_size

    def _answers(
        self, inputs: Sequence[Scaled], tile: int | None, outlines_from: float | None
    ) -> list[Diagnosis]:
        return self.runtime.run([pixels for pixels, _ in inputs])
