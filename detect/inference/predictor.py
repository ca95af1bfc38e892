"""`Model`: a trained detector, from photos to boxes."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from detect.core import geometry
from detect.core.classes import lesion_classes
from detect.core.detector import Pixels
from detect.core.errors import LesionError, counted
from detect.core.geometry import Size
from detect.core.instances import Detections, Instances
from detect.core.scaling import scaled_size
from detect.drawing import draw_detections
from detect.formats.detections import COLUMNS, detection_rows
from detect.images import MAX_PIXELS, resized, size_of
from detect.inference.base import AnyPhoto, Predictor, Scaled, Source, as_source, attempt, pixels_of
from detect.inference.flip_averaging import FlipAveraging
from detect.inference.leaf_finder import LeafFinder, size_for_finding
from detect.inference.leaf_search import LeafScale, search_leaves
from detect.inference.runtime import NetworkRuntime, Runtime
from detect.inference.tiling import Tiler
from detect.inference.views import Views, root_area
from detect.report import notebook
from detect.tasks import Detection

_SMALLEST_TILE = 32
_SMALL_PHOTO = 1.1  # of the input's side
_THUMBNAIL = 256


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a detector found on one photo. `detections` has its lesions, and its `organs` too."""

    photo: Path | Pixels = field(repr=False)
    detections: Detections
    classes: Sequence[str]
    organs: Sequence[str] = ()
    unit: str = field(default="lesion", repr=False)

    @property
    def lesions(self) -> Detections:
        return self.detections.without_classes(self.organs)

    def draw(self) -> Image.Image:
        """The upright photo with its detections, and without the original's metadata."""
        pixels = pixels_of(self.photo)
        return draw_detections(pixels, self.detections, self.classes, organs=self.organs)

    def _repr_png_(self) -> bytes:
        return notebook.png_of(self.draw())

    def _repr_html_(self) -> str:
        html = notebook.picture_html(self.draw())
        if not self.classes or lesion_classes(self.classes, self.organs):
            html += notebook.paragraph(counted(len(self.lesions), self.unit))
        if not self.detections:
            return html
        rows = [row[1:] for row in detection_rows("", self.detections)]
        return html + notebook.table_html(COLUMNS[1:], rows, len(rows))


class Model(Predictor[Detections]):
    """A trained detector.

    A `tile` is the side in pixels of a square that shows as much as one training photo did.
    """

    task: Detection
    # Where it is set, leaves of an unusual size are searched one by one.
    leaf_finder: Callable[[], LeafFinder] | None = None
    flip_averaging: int = 1

    @property
    def score_threshold(self) -> float:
        return self.info.score_threshold

    def with_flip_averaging(self, passes: int) -> Self:
        """The same model, which averages its answers on so many flips of each photo."""
        if passes not in (1, 2, 4):
            raise LesionError(f"`flip_averaging` must be 1, 2 or 4, not {passes}")
        if passes > 1 and not isinstance(self.runtime, NetworkRuntime):
            raise LesionError(f"{self.name}: `flip_averaging` needs a model file")
        averaging = copy.copy(self)
        averaging.flip_averaging = passes
        return averaging

    def predict(
        self, photo: AnyPhoto, *, min_score: float | None = None, tile: int | None = None
    ) -> Prediction:
        """The lesions on a photo: a file, a Pillow image or an RGB array.

        `min_score` overrides the threshold.
        """
        source, task = as_source(photo), self.task.with_min_score(min_score)
        (candidates,) = self.run([source], tile=tile, outlines_from=task.threshold)
        return self.prediction(source, task.kept(candidates))

    def prediction(self, photo: Path | Pixels, answer: Detections) -> Prediction:
        return Prediction(photo, answer, self.classes, self.info.organs, self.task.unit)

    def threshold(self, min_score: float | None) -> float:
        return self.task.with_min_score(min_score).threshold

    def detect(self, photos: Sequence[Pixels], *, tile: int | None = None) -> list[Detections]:
        """Every candidate on each RGB array, best first, also those below the threshold."""
        return self.run(photos, tile=tile, outlines_from=0)

    def outline[AnyInstances: Instances](
        self, pixels: Pixels, instances: AnyInstances, *, tile: int | None = None
    ) -> AnyInstances:
        """`instances` on an RGB array, with the mask head's outlines for those that have none."""
        bare = np.flatnonzero(~instances.outlined)
        if not (self.info.has_outlines and len(bare)):
            return instances
        size = size_of(pixels)
        input_size = self.input_size(size, tile)
        scaled = instances[bare].rescaled(size, input_size)
        network_input = self.network_input(resized(pixels, input_size))
        made = self._tiler.outline(network_input, scaled.xyxy, scaled.is_of(self.info.organs))
        outlines = instances.outlines.copy()
        outlines[bare] = scaled.replace(outlines=made).rescaled(input_size, size).outlines
        return instances.replace(outlines=outlines)

    def input_size(self, size: Size, tile: int | None = None) -> Size:
        shown = tile if tile is not None else max(size) if self.info.by_long_side else None
        if shown is None:
            return scaled_size(size, self.info.input_size)
        side = self.info.input_size * math.sqrt(size[0] * size[1]) / max(shown, 1)
        check_tile(tile, size, input_area=side**2)
        return scaled_size(size, side)

    @property
    def _tiler(self) -> Tiler:
        runtime: Runtime = self.runtime
        if self.flip_averaging > 1:
            assert isinstance(runtime, NetworkRuntime)
            runtime = FlipAveraging(runtime, self.flip_averaging, self.info.organs)
        return Tiler(
            runtime=runtime,
            large_lesion=self.info.large_lesion,
            threshold=self.score_threshold,
            organs=self.info.organs,
        )

    def _searches_leaves(self, size: Size, tile: int | None) -> bool:
        """The network sees all the detail that a small photo has, and those run in batches.

        A model that must be kept to the leaves is spared the search only on thumbnails, and only
        if it learnt from such.
        """
        side, input_size = root_area(size), self.info.input_size
        if self.info.only_on_leaves:
            is_small = max(side, input_size) <= _SMALL_PHOTO * _THUMBNAIL
        else:
            is_small = side <= _SMALL_PHOTO * max(input_size, _THUMBNAIL)
        return bool(tile is None and not is_small and self.leaf_finder and LeafScale.of(self.info))

    def _loaded_size(self, size: Size, tile: int | None) -> Size:
        """One decoding serves both the network and the leaf finder."""
        sizes = [self.input_size(size, tile)]
        if self._searches_leaves(size, tile):
            sizes.append(size_for_finding(size))
        return max(sizes, key=root_area)

    def _run_loaded(
        self, photos: Sequence[tuple[Source, Scaled]], tile: int | None, outlines_from: float | None
    ) -> list[tuple[Detections, Size] | LesionError]:
        def detect(pixels: Pixels, size: Size) -> Detections:
            return self.run_scaled([(pixels, size)], outlines_from)[0]

        def searched(source: Source, scaled: Scaled, plain: Detections | None) -> Detections:
            assert scale and self.leaf_finder
            views = Views(source, *scaled)
            whole = views.whole(self.input_size(views.size))
            finder, organs = self.leaf_finder, self.info.organs
            return search_leaves(views, whole, plain, finder, scale, organs, detect)

        scale = LeafScale.of(self.info)
        plain_passes = self._plain_passes([scaled for _, scaled in photos], tile, outlines_from)
        results: list[tuple[Detections, Size] | LesionError] = []
        for (source, (pixels, size)), plain in zip(photos, plain_passes, strict=True):
            if plain is not None and not self._searches_leaves(size, tile):
                results.append((plain, size))
            else:
                found = attempt(searched, source, (pixels, size), plain)
                results.append(found if isinstance(found, LesionError) else (found, size))
        return results

    def _plain_passes(
        self, photos: Sequence[Scaled], tile: int | None, outlines_from: float | None
    ) -> list[Detections | None]:
        """One pass over each whole photo, in a batch; None where its leaves alone may do."""
        scale = LeafScale.of(self.info)
        keeps_strays = scale is None or not scale.only_on_leaves
        is_needed = [keeps_strays or not self._searches_leaves(size, tile) for _, size in photos]
        wholes = [
            (resized(pixels, self.input_size(size, tile)), size)
            for pixels, size in compress(photos, is_needed)
        ]
        answers = iter(self.run_scaled(wholes, outlines_from, tile=tile))
        return [next(answers) if needed else None for needed in is_needed]

    def _answers(
        self, inputs: Sequence[Scaled], tile: int | None, outlines_from: float | None
    ) -> list[Detections]:
        """Detections in pixels of the full photos."""
        tiler = self._tiler
        small = [pixels for pixels, _ in inputs if not tiler.needs_tiles(pixels)]
        untiled = iter(tiler.runtime.run(small, outlines_from))
        answers = []
        for pixels, size in inputs:
            found = tiler.run(pixels, outlines_from) if tiler.needs_tiles(pixels) else next(untiled)
            answers.append(_on_full_photo(found, size_of(pixels), size))
        return answers


def check_tile(tile: int | None, size: Size, input_area: float = 0) -> None:
    if tile is not None and (tile < _SMALLEST_TILE or input_area > MAX_PIXELS):
        raise LesionError(
            f"a `tile` of {tile} pixels is too small for a photo of {size[0]}×{size[1]}"
        )


def _on_full_photo(found: Detections, input_size: Size, size: Size) -> Detections:
    """As `rescaled` and `clipped` would give them, with the fewest copies."""
    scaled = found.xyxy if input_size == size else geometry.rescaled(found.xyxy, input_size, size)
    boxes = geometry.clipped(scaled, size)
    if (boxes == found.xyxy).all():
        return found
    if found.outlines.any():
        found = found.rescaled(input_size, size)
    return found.replace(xyxy=boxes)
