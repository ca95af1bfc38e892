"""`Model`: a trained detector, from photos to boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.core.instances import Detections, Instances
from detect.drawing import draw_detections
from detect.images import MAX_PIXELS, resized, size_of
from detect.inference.base import AnyPhoto, Predictor, Scaled, pixels_of
from detect.inference.scaling import scaled_size
from detect.inference.tiling import Tiler, needs_tiles
from detect.tasks import Detection

_SMALLEST_TILE = 32
AnyInstances = TypeVar("AnyInstances", bound=Instances)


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

    task: Detection

    @property
    def score_threshold(self) -> float:
        return self.info.score_threshold

    def predict(
        self, photo: AnyPhoto, *, min_score: float | None = None, tile: int | None = None
    ) -> Prediction:
        """The lesions on a photo: a file, a Pillow image or an RGB array. `min_score` overrides the threshold."""
        task = self.task.with_min_score(min_score)
        source, candidates = self._run_one(photo, tile, task.threshold)
        return Prediction(source, task.kept(candidates), self.classes)

    def threshold(self, min_score: float | None) -> float:
        return self.task.with_min_score(min_score).threshold

    def detect(self, photos: Sequence[Pixels], *, tile: int | None = None) -> list[Detections]:
        """Every candidate on each RGB array, best first, also those below the threshold."""
        return self.run(photos, tile=tile, outlines_from=0)

    def outline(
        self, pixels: Pixels, instances: AnyInstances, *, tile: int | None = None
    ) -> AnyInstances:
        """`instances` on an RGB array, with the mask head's outlines for those that have none."""
        bare = np.flatnonzero(~instances.outlined)
        if not (self.info.has_outlines and len(bare)):
            return instances
        size = size_of(pixels)
        input_size = self.input_size(size, tile)
        scaled = instances[bare].rescaled(size, input_size)
        made = self.runtime.outline(self.network_input(resized(pixels, input_size)), scaled.xyxy)
        outlines = instances.outlines.copy()
        outlines[bare] = scaled.replace(outlines=made).rescaled(input_size, size).outlines
        return instances.replace(outlines=outlines)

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

    @cached_property
    def _tiler(self) -> Tiler:
        return Tiler(
            runtime=self.runtime,
            large_lesion=self.info.large_lesion,
            threshold=self.score_threshold,
            organs=self.info.organs,
        )

    def _answers(self, inputs: Sequence[Scaled], outlines_from: float | None) -> list[Detections]:
        """Detections in pixels of the full photos."""
        small = [pixels for pixels, _ in inputs if not needs_tiles(pixels)]
        untiled = iter(self.runtime.run(small, outlines_from))
        answers = []
        for pixels, size in inputs:
            found = self._tiler.run(pixels, outlines_from) if needs_tiles(pixels) else next(untiled)
            answers.append(_on_full_photo(found, size_of(pixels), size))
        return answers


def _on_full_photo(found: Detections, input_size: Size, size: Size) -> Detections:
    """As `rescaled` and `clipped` would give them, with one copy where there are no outlines."""
    boxes = geometry.clipped(geometry.rescaled(found.xyxy, input_size, size), size)
    if found.outlines.any():
        found = found.rescaled(input_size, size)
    return found.replace(xyxy=boxes)
