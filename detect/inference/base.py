"""What detectors and classifiers share: reading photos at the network's size, and overlapping the work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from PIL import Image

from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.core.parallel import ordered_map, worker_count
from detect.core.paths import StrPath
from detect.images import (
    UnreadablePhotoError,
    equalised,
    read_photo,
    resized,
    size_of,
    upright_pixels,
)
from detect.inference.runtime import Runtime
from detect.model_file import ModelInfo
from detect.tasks import Task, task_of

Answer = TypeVar("Answer")
Result = TypeVar("Result")
AnyPhoto = StrPath | Pixels | Image.Image
Scaled = tuple[Pixels, Size]  # pixels at the network's size, and the photo's full size
_SMALL_PHOTOS_A_TASK = (
    16  # doing each step for several in a row keeps its code and weights in the CPU's caches
)


class Predictor(ABC, Generic[Answer]):
    """A trained model. `path` is its file, once it has one."""

    def __init__(self, info: ModelInfo, runtime: Runtime, path: Path | None = None) -> None:
        self.info, self.runtime, self.path = info, runtime, path
        self.task: Task[Answer] = task_of(info)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.info.classes

    @abstractmethod
    def input_size(self, size: Size, tile: int | None = None) -> Size:
        """The size at which the network sees a photo of `size`."""

    @abstractmethod
    def _answers(self, inputs: Sequence[Scaled], outlines_from: float | None) -> list[Answer]: ...

    def network_input(self, pixels: Pixels) -> Pixels:
        """Scaled pixels as the network gets them."""
        return equalised(pixels) if self.info.clahe else pixels

    def run_scaled(
        self, inputs: Sequence[Scaled], outlines_from: float | None = None
    ) -> list[Answer]:
        return self._answers(
            [(self.network_input(pixels), size) for pixels, size in inputs], outlines_from
        )

    def run(
        self,
        photos: Sequence[Pixels],
        *,
        tile: int | None = None,
        outlines_from: float | None = None,
    ) -> list[Answer]:
        """The answer for each RGB array."""
        for pixels in photos:
            if (
                pixels.dtype != np.uint8
                or pixels.ndim != 3
                or pixels.shape[2] != 3
                or not pixels.size
            ):
                raise LesionError(
                    f"expected RGB bytes shaped (height, width, 3), not {pixels.dtype} {pixels.shape}"
                )
        return self.run_scaled(
            [(resized(own, self.input_size(size_of(own), tile)), size_of(own)) for own in photos],
            outlines_from,
        )

    def run_files(
        self,
        paths: Sequence[Path],
        finish: Callable[[Path, Answer], Result],
        *,
        tile: int | None = None,
        outlines_from: float | None = None,
    ) -> Iterator[Result | UnreadablePhotoError]:
        """`finish(path, answer)` for each photo in order, or the error that kept it from being read.

        Decoding, the network and `finish` overlap in threads, and only a few photos are in memory at a time.
        """
        fit = partial(self.input_size, tile=tile)

        def attempt(
            step: Callable[..., Result], *arguments: object
        ) -> Result | UnreadablePhotoError:
            try:
                return step(*arguments)
            except UnreadablePhotoError as error:
                return error

        def work(batch: Sequence[Path]) -> list[Result | UnreadablePhotoError]:
            loaded = [attempt(read_photo, path, fit) for path in batch]  # type: ignore[arg-type]
            answers = iter(
                self.run_scaled([item for item in loaded if isinstance(item, tuple)], outlines_from)
            )
            return [
                item
                if isinstance(item, UnreadablePhotoError)
                else attempt(finish, path, next(answers))
                for path, item in zip(batch, loaded, strict=True)
            ]

        if len(paths) == 1:  # outside the pool, a runtime gives all cores to the one photo
            return iter(work(paths))
        small = max(
            self.runtime.batch_size, min(_SMALL_PHOTOS_A_TASK, len(paths) // (8 * worker_count()))
        )
        step = 1 if tile else max(1, small * 256**2 // max(self.info.input_size, 256) ** 2)
        return chain.from_iterable(
            ordered_map(work, (paths[at : at + step] for at in range(0, len(paths), step)))
        )

    def _run_one(
        self, photo: AnyPhoto, tile: int | None, outlines_from: float | None = None
    ) -> tuple[Path | Pixels, Answer]:
        if isinstance(photo, np.ndarray | Image.Image):
            pixels = photo if isinstance(photo, np.ndarray) else upright_pixels(photo)
            return pixels, self.run([pixels], tile=tile, outlines_from=outlines_from)[0]
        return Path(photo), self.run_scaled(
            [read_photo(Path(photo), partial(self.input_size, tile=tile))], outlines_from
        )[0]


def pixels_of(photo: Path | Pixels) -> Pixels:
    return read_photo(photo)[0] if isinstance(photo, Path) else photo
