"""A user's own `Detector` as a `Model`, so that every verb takes it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from detect.config import DEFAULT_CONFIG, load_config
from detect.core.classes import ORGANS_BY_NAME, organs_among
from detect.core.detector import Detector, Pixels
from detect.core.errors import LesionError, counted
from detect.core.geometry import Flags, Floats, Size
from detect.core.instances import Detections
from detect.core.outline import Outline
from detect.inference.base import Scaled
from detect.inference.predictor import Model, check_tile
from detect.inference.tiling import Tiler
from detect.model_file import ModelInfo

_LARGE_LESION_SHARE = 0.2  # of a tile's side, so that tiles overlap by a quarter


class DetectorRuntime:
    """Calls a `Detector` from one thread at a time, and checks what it returns."""

    batch_size = 1

    def __init__(self, detector: Detector, classes: Sequence[str]) -> None:
        self.detector, self.classes = detector, frozenset(classes)
        self.name = type(detector).__name__
        self._turn = threading.Lock()

    def run(self, inputs: Sequence[Pixels], outlines_from: float | None = None) -> list[Detections]:
        return list(map(self._detect, inputs))

    def outline(
        self, pixels: Pixels, boxes: Floats, is_organ: Flags | None = None
    ) -> list[Outline | None]:
        return [None] * len(boxes)

    def _detect(self, pixels: Pixels) -> Detections:
        with self._turn:
            answer = self.detector.detect([np.ascontiguousarray(pixels)])
            is_list = isinstance(answer, Iterable) and not isinstance(answer, Detections)
            found = list(answer) if is_list else []
        if len(found) != 1 or not isinstance(found[0], Detections):
            raise LesionError(f"{self.name}.detect must return a list with `Detections` a photo")
        if self.classes and (unlisted := sorted(set(found[0].labels) - self.classes)):
            raise LesionError(
                f"{self.name}.detect found {counted(len(unlisted), 'class')} that its `classes` "
                f"don't list: {', '.join(unlisted)}"
            )
        return found[0].best_first()


class AdaptedDetector(Model):
    """It scales photos itself, so it gets them at full size: whole, or in squares of `tile`.

    Its `classes` are empty if the detector names none.
    """

    def __init__(self, detector: Detector) -> None:
        classes = tuple(getattr(detector, "classes", None) or ())
        runtime = DetectorRuntime(detector, classes)
        # Unvalidated, since it may have no classes, and its scores any range.
        info = ModelInfo.model_construct(
            classes=classes,
            organs=organs_among(classes or ORGANS_BY_NAME, getattr(detector, "organs", ())),
            config=load_config(DEFAULT_CONFIG).model_copy(update={"name": runtime.name}),
            input_size=256,
            score_threshold=float(detector.score_threshold),
        )
        super().__init__(info, runtime)

    def input_size(self, size: Size, tile: int | None = None) -> Size:
        check_tile(tile, size)
        return size

    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], ahead: int = 4
    ) -> Iterator[Result]:
        """In the caller's thread, where settings such as `torch.no_grad` hold."""
        return map(work, items)

    def _batch_size(self, photo_count: int) -> int:
        return 1

    def _answers(
        self, inputs: Sequence[Scaled], tile: int | None, outlines_from: float | None
    ) -> list[Detections]:
        if tile is None:
            return self.runtime.run([pixels for pixels, _ in inputs])
        tiler = Tiler(
            runtime=self.runtime,
            large_lesion=_LARGE_LESION_SHARE * tile,
            threshold=self.score_threshold,
            organs=self.info.organs,
            window=tile,
        )
        return [tiler.run(pixels) for pixels, _ in inputs]
