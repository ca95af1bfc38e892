"""`Model`: a trained detector, from photos to boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import Image

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.core.instances import Detections, Names
from detect.drawing import draw_detections
from detect.images import MAX_PIXELS, size_of
from detect.inference.base import AnyPhoto, Predictor, Scaled, pixels_of
from detect.inference.runtime import Output
from detect.inference.scaling import scaled_size
from detect.inference.tiling import needs_tiles, run_tiled

_SMALLEST_TILE = 32


@dataclass(frozen=True)
class Prediction:
    """The lesions on one photo."""

    photo: Path | Pixels
    detections: Detections
    classes: Sequence[str]

    def draw(self) -> Image.Image:
        """The upright photo with boxes and labels, and without the original's metadata."""
        return draw_detections(pixels_of(self.photo), self.detections, self.classes)


class Model(Predictor[Detections]):
    """A trained detector.

    A `tile`, where one is given, is the side in pixels of a square that shows as much as one training photo did.
    """

    @property
    def score_threshold(self) -> float:
        return self.info.score_threshold

    def predict(
        self, photo: AnyPhoto, *, min_score: float | None = None, tile: int | None = None
    ) -> Prediction:
        """The lesions on a photo: a file, a Pillow image or an RGB array. `min_score` overrides the threshold."""
        source, detections = self._run_one(photo, tile)
        return Prediction(source, detections.above(self.threshold(min_score)), self.classes)

    def threshold(self, min_score: float | None) -> float:
        if min_score is not None and not 0 <= min_score <= 1:
            raise LesionError(f"the minimum score must lie between 0 and 1, not {min_score:g}")
        return self.score_threshold if min_score is None else min_score

    def detect(self, photos: Sequence[Pixels], *, tile: int | None = None) -> list[Detections]:
        """Every candidate on each RGB array, best first, also those below the threshold."""
        return self.run(photos, tile=tile)

    def input_size(self, size: Size, tile: int | None = None) -> Size:
        shown = tile if tile is not None else max(size) if self.info.by_long_side else None
        if shown is None:
            return scaled_size(size, self.info.input_size)
        side = self.info.input_size * math.sqrt(size[0] * size[1]) / max(shown, 1)
        if tile is not None and (tile < _SMALLEST_TILE or side**2 > MAX_PIXELS):
            raise LesionError(
                f"a tile of {tile} pixels is too small for a photo of {size[0]}×{size[1]}"
            )
        return scaled_size(size, side)

    def _answers(self, inputs: Sequence[Scaled]) -> list[Detections]:
        """Detections in pixels of the full photos."""
        plain = iter(self.runtime.run([pixels for pixels, _ in inputs if not needs_tiles(pixels)]))
        tiled = partial(
            run_tiled,
            self.runtime,
            large_lesion=self.info.large_lesion,
            min_score=self.score_threshold,
        )
        return [
            self._detections(
                tiled(pixels) if needs_tiles(pixels) else next(plain), size_of(pixels), size
            )
            for pixels, size in inputs
        ]

    @cached_property
    def _names(self) -> Names:
        return np.array(self.classes, dtype=object)

    def _detections(self, output: Output, input_size: Size, size: Size) -> Detections:
        rows = np.argsort(-output.scores, kind="stable")
        rows = rows[geometry.area(output.boxes[rows]) > 0]
        boxes = geometry.clipped(geometry.rescaled(output.boxes[rows], input_size, size), size)
        return Detections(
            boxes, self._names[output.labels[rows]], output.scores[rows], output.capped
        )
