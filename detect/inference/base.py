"""What detectors and classifiers share: reading photos at the network's size, in parallel."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.core.parallel import ordered_map, worker_count
from detect.core.paths import StrPath, packaged_folder
from detect.images import (
    PhotoSource,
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

AnyPhoto = StrPath | Pixels | Image.Image  # as a user gives it
Source = PhotoSource | Pixels  # a file, an upload or an RGB array
Scaled = tuple[Pixels, Size]  # pixels at the network's size, and the photo's full size
SizeCheck = Callable[[Any, Size], None]
# Doing each step for several photos in a row keeps its code and weights in the CPU's caches.
_SMALL_PHOTOS_A_BATCH = 16


class Predictor[Answer](ABC):
    """A trained model. `path` is its file, once it has one.

    Where a method takes `outlines_from`, a model with a mask head outlines the detections from
    that score up. Outlines take time, so by default it makes none.
    """

    def __init__(self, info: ModelInfo, runtime: Runtime, path: Path | None = None) -> None:
        self.info, self.runtime, self.path = info, runtime, path
        self.task: Task[Answer] = task_of(info)

    @property
    def name(self) -> str:
        """A shipped model's name, or else its config's, such as `lite`."""
        if self.path and self.path.parent == packaged_folder("weights"):
            return self.path.stem
        return self.info.config.name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.info.classes

    @abstractmethod
    def input_size(self, size: Size, tile: int | None = None) -> Size:
        """The size at which the network sees a photo of `size`."""

    @abstractmethod
    def prediction(self, photo: Path | Pixels, answer: Answer) -> Any:
        """An answer with its photo, as `predict` returns it."""

    @abstractmethod
    def _answers(
        self, inputs: Sequence[Scaled], tile: int | None, outlines_from: float | None
    ) -> list[Answer]: ...

    def network_input(self, pixels: Pixels) -> Pixels:
        """Scaled pixels as the network gets them."""
        return equalised(pixels) if self.info.clahe else pixels

    def run_scaled(
        self,
        inputs: Sequence[Scaled],
        outlines_from: float | None = None,
        *,
        tile: int | None = None,
    ) -> list[Answer]:
        """The answer for each photo that is at its `input_size` already."""
        prepared = [(self.network_input(pixels), size) for pixels, size in inputs]
        return self._answers(prepared, tile, outlines_from)

    def run_sources(
        self,
        photos: Sequence[Source],
        *,
        tile: int | None = None,
        outlines_from: float | None = None,
        check_size: SizeCheck | None = None,
    ) -> list[tuple[Answer, Size] | LesionError]:
        """Each photo's answer and full size, or its own error: one bad photo spoils no batch.

        `check_size(photo, size)` may refuse a file, with a `LesionError`, before it is decoded.
        """
        loaded = [attempt(self._scaled, photo, tile, check_size) for photo in photos]
        readable = [
            (photo, scaled)
            for photo, scaled in zip(photos, loaded, strict=True)
            if not isinstance(scaled, LesionError)
        ]
        results = iter(self._run_loaded(readable, tile, outlines_from))
        return [scaled if isinstance(scaled, LesionError) else next(results) for scaled in loaded]

    def run(
        self,
        photos: Sequence[Source],
        *,
        tile: int | None = None,
        outlines_from: float | None = None,
    ) -> list[Answer]:
        """The answer for each photo. The first bad one raises its error."""
        answers = []
        for result in self.run_sources(photos, tile=tile, outlines_from=outlines_from):
            if isinstance(result, LesionError):
                raise result
            answers.append(result[0])
        return answers

    def run_files[Result](
        self,
        paths: Sequence[Path],
        finish: Callable[[Path, Answer], Result],
        *,
        tile: int | None = None,
        outlines_from: float | None = None,
    ) -> Iterator[Result | UnreadablePhotoError]:
        """`finish(path, answer)` for each photo in order, or the error of a damaged one.

        Decoding, the network and `finish` overlap in threads, with few photos in memory at a time.
        """

        def finished(path: Path, result: Any) -> Result | UnreadablePhotoError:
            if not isinstance(result, LesionError):
                result = attempt(finish, path, result[0])
            if isinstance(result, LesionError) and not isinstance(result, UnreadablePhotoError):
                raise result
            return result

        def work(batch: Sequence[Path]) -> list[Result | UnreadablePhotoError]:
            results = self.run_sources(batch, tile=tile, outlines_from=outlines_from)
            return list(map(finished, batch, results, strict=True))

        if len(paths) == 1:  # outside the pool, a runtime gives all cores to the one photo
            return iter(work(paths))
        step = 1 if tile else self._batch_size(len(paths))
        batches = (paths[start : start + step] for start in range(0, len(paths), step))
        return chain.from_iterable(self.map(work, batches))

    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], ahead: int = 4
    ) -> Iterator[Result]:
        """Like `map`, for `work` that runs this model: in threads, where the model allows it."""
        # A thread often waits for the runtime or the GIL, and its core would then stand idle.
        return ordered_map(work, items, ahead, spare_threads=1)

    def _run_loaded(
        self, photos: Sequence[tuple[Source, Scaled]], tile: int | None, outlines_from: float | None
    ) -> list[tuple[Answer, Size] | LesionError]:
        answers = self.run_scaled([scaled for _, scaled in photos], outlines_from, tile=tile)
        return [(answer, size) for answer, (_, (_, size)) in zip(answers, photos, strict=True)]

    def _batch_size(self, photo_count: int) -> int:
        fair_share = photo_count // (8 * worker_count())
        small_photos = max(self.runtime.batch_size, min(_SMALL_PHOTOS_A_BATCH, fair_share))
        return max(1, small_photos * 256**2 // max(self.info.input_size, 256) ** 2)

    def _loaded_size(self, size: Size, tile: int | None) -> Size:
        """The size at which `_run_loaded` gets a photo."""
        return self.input_size(size, tile)

    def _scaled(self, photo: Source, tile: int | None, check_size: SizeCheck | None) -> Scaled:
        def fit(size: Size) -> Size:
            if check_size:
                check_size(photo, size)
            return self._loaded_size(size, tile)

        if not isinstance(photo, np.ndarray):
            return read_photo(photo, fit)
        size = size_of(_require_rgb(photo))
        return resized(photo, fit(size)), size


def attempt[Result](step: Callable[..., Result], *arguments: object) -> Result | LesionError:
    """What `step` returns, or the error that it raises about its input."""
    try:
        return step(*arguments)
    except LesionError as error:
        return error


def as_source(photo: AnyPhoto) -> Path | Pixels:
    if isinstance(photo, Image.Image):
        return upright_pixels(photo)
    if isinstance(photo, np.ndarray):
        return _require_rgb(photo)
    if isinstance(photo, str | os.PathLike):
        return Path(photo)
    raise LesionError(
        f"expected a photo's path, a Pillow image or an RGB array, not {type(photo).__name__}"
        + ("; `detect.predict` takes several" if isinstance(photo, list | tuple) else "")
    )


def pixels_of(photo: Path | Pixels) -> Pixels:
    return read_photo(photo)[0] if isinstance(photo, Path) else photo


def _require_rgb(pixels: Pixels) -> Pixels:
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise LesionError(
            f"expected RGB bytes shaped (height, width, 3), not {pixels.dtype} {pixels.shape}"
        )
    return pixels
