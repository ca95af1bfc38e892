"""`Model`: a trained detector, from photos to boxes."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from detect.core import geometry
from detect.core.boxes import Detections
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.files import StrPath
from detect.core.geometry import Size
from detect.core.machine import usable_cores
from detect.drawing import draw_detections
from detect.images import MAX_PIXELS, UnreadablePhotoError, read_photo, resized, size_of, upright_pixels
from detect.inference.runtime import Output, Runtime
from detect.inference.scaling import scaled_size
from detect.inference.tiling import needs_tiles, run_tiled
from detect.model_file import ModelInfo

Result = TypeVar("Result")
_SMALLEST_TILE = 32


@dataclass(frozen=True)
class Prediction:
    """The lesions on one photo."""

    photo: Path | Pixels
    detections: Detections
    classes: Sequence[str]

    def draw(self) -> Image.Image:
        """The upright photo with boxes and labels, and without the original's metadata."""
        pixels = read_photo(self.photo)[0] if isinstance(self.photo, Path) else self.photo
        return draw_detections(pixels, self.detections, self.classes)


class Model:
    """A trained detector. `path` is its file, once it has one.

    A `tile`, where one is given, is the side in pixels of a square that shows as much as one training photo did.
    """

    def __init__(self, info: ModelInfo, runtime: Runtime, path: Path | None = None) -> None:
        self.info, self.runtime, self.path = info, runtime, path
        self._names = np.array(info.classes, dtype=object)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.info.classes

    @property
    def score_threshold(self) -> float:
        return self.info.score_threshold

    def predict(
        self, photo: StrPath | Pixels | Image.Image, *, min_score: float | None = None, tile: int | None = None
    ) -> Prediction:
        """The lesions on a photo: a file, a Pillow image or an RGB array. `min_score` overrides the threshold."""
        source: Path | Pixels
        if isinstance(photo, np.ndarray | Image.Image):
            source = photo if isinstance(photo, np.ndarray) else upright_pixels(photo)
            detections = self.detect([source], tile=tile)[0]
        else:
            source = Path(photo)
            detections = self._detect_scaled([read_photo(source, partial(self._input_size, tile=tile))])[0]
        return Prediction(source, detections.above(self.threshold(min_score)), self.classes)

    def threshold(self, min_score: float | None) -> float:
        if min_score is not None and not 0 <= min_score <= 1:
            raise LesionError(f"the minimum score must lie between 0 and 1, not {min_score:g}")
        return self.score_threshold if min_score is None else min_score

    def detect(self, photos: Sequence[Pixels], *, tile: int | None = None) -> list[Detections]:
        """Every candidate on each RGB array, best first, also those below the threshold."""
        for pixels in photos:
            if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
                raise LesionError(f"expected RGB bytes shaped (height, width, 3), not {pixels.dtype} {pixels.shape}")
        sizes = [size_of(pixels) for pixels in photos]
        scaled = [resized(pixels, self._input_size(size, tile)) for pixels, size in zip(photos, sizes, strict=True)]
        return self._detect_scaled(list(zip(scaled, sizes, strict=True)))

    def detect_files(
        self, paths: Sequence[Path], finish: Callable[[Path, Detections], Result], *, tile: int | None = None
    ) -> Iterator[Result | UnreadablePhotoError]:
        """`finish(path, candidates)` for each photo in order, or the error that kept it from being read.

        Decoding, the network and `finish` overlap in threads, and only a few photos are in memory at a time.
        """
        fit = partial(self._input_size, tile=tile)

        def attempt(step: Callable[..., Result], *arguments: object) -> Result | UnreadablePhotoError:
            try:
                return step(*arguments)
            except UnreadablePhotoError as error:
                return error

        def work(batch: Sequence[Path]) -> list[Result | UnreadablePhotoError]:
            loaded = [attempt(read_photo, path, fit) for path in batch]  # type: ignore[arg-type]
            found = iter(self._detect_scaled([item for item in loaded if isinstance(item, tuple)]))
            return [
                item if isinstance(item, UnreadablePhotoError) else attempt(finish, path, next(found))
                for path, item in zip(batch, loaded, strict=True)
            ]

        batch_size = 1 if tile else max(1, self.runtime.batch_size * 256**2 // max(self.info.input_size, 256) ** 2)
        workers = min(usable_cores(), 8)
        if len(paths) <= batch_size:  # outside the pool, a runtime gives all cores to the one photo
            yield from work(paths)
            return
        pending: deque[Future[list[Result | UnreadablePhotoError]]] = deque()
        pool = ThreadPoolExecutor(workers)
        try:
            for start in range(0, len(paths), batch_size):
                pending.append(pool.submit(work, paths[start : start + batch_size]))
                if len(pending) > 4 * workers:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _input_size(self, size: Size, tile: int | None) -> Size:
        if tile is None:
            return scaled_size(size, self.info.input_size)
        side = self.info.input_size * math.sqrt(size[0] * size[1]) / max(tile, 1)
        if tile < _SMALLEST_TILE or side**2 > MAX_PIXELS:
            raise LesionError(f"a tile of {tile} pixels is too small for a photo of {size[0]}×{size[1]}")
        return scaled_size(size, side)

    def _detect_scaled(self, inputs: Sequence[tuple[Pixels, Size]]) -> list[Detections]:
        """Detections in pixels of the full photos, from scaled pixels and full sizes."""
        plain = iter(self.runtime.run([pixels for pixels, _ in inputs if not needs_tiles(pixels)]))
        tiled = partial(run_tiled, self.runtime, large_lesion=self.info.large_lesion, min_score=self.score_threshold)
        return [
            self._detections(tiled(pixels) if needs_tiles(pixels) else next(plain), size_of(pixels), size)
            for pixels, size in inputs
        ]

    def _detections(self, output: Output, input_size: Size, size: Size) -> Detections:
        rows = np.argsort(-output.scores, kind="stable")
        rows = rows[geometry.area(output.boxes[rows]) > 0]
        boxes = geometry.clipped(geometry.rescaled(output.boxes[rows], input_size, size), size)
        return Detections(boxes, self._names[output.labels[rows]], output.scores[rows], output.capped)
