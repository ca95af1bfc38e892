"""`Classifier`: a trained classifier, from photos to diagnoses."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from detect.core.detector import Pixels
from detect.core.diagnosis import Diagnosis
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.drawing import draw_diagnosis
from detect.inference.base import AnyPhoto, Predictor, Scaled, pixels_of


@dataclass(frozen=True)
class Classification:
    """The class of one photo."""

    photo: Path | Pixels
    diagnosis: Diagnosis

    def draw(self) -> Image.Image:
        """The upright photo with its class, and without the original's metadata."""
        return draw_diagnosis(pixels_of(self.photo), self.diagnosis)


class Classifier(Predictor[Diagnosis]):
    """A trained classifier of whole photos."""

    def predict(self, photo: AnyPhoto) -> Classification:
        """The class of a photo: a file, a Pillow image or an RGB array."""
        return Classification(*self._run_one(photo, None))

    def input_size(self, size: Size, tile: int | None = None) -> Size:
        if tile is not None:
            raise LesionError(f"{self.path}: a classifier judges whole photos; leave out `tile`")
        return self.info.photo_size

    def _answers(self, inputs: Sequence[Scaled], outlines_from: float | None) -> list[Diagnosis]:
        return self.runtime.run([pixels for pixels, _ in inputs])
