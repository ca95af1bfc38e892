"""Training batches. A batch depends only on the seed and its number, so runs resume exactly."""

import math
import os
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator

from detect.core.dataset import Dataset, Photo
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.geometry import Ints, Size
from detect.core.machine import process_rank, usable_cores
from detect.images import UnreadablePhotoError, read_photo
from detect.models.network import Targets

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # it would ask PyPI for a newer version at import
import albumentations as albumentations  # noqa: E402

_CACHE_BYTES = 1 << 30
Loaded = tuple[int, Pixels]  # a photo's position in the dataset, and its scaled pixels


class Batch(NamedTuple):
    photos: torch.Tensor
    targets: Targets
    unreadable: list[str]


class Batches(torch.utils.data.Dataset[Batch], ABC):
    """Batch number → batch. Scaled photos are kept in memory while there is room; the others are decoded each time."""

    samples_per_photo = 1.0  # how many make an epoch

    def __init__(self, train: Dataset, batch_size: int, seed: int) -> None:
        self.photos: Sequence[Photo] = train.photos
        self.batch_size, self.seed, self.cache_room = batch_size, seed, _CACHE_BYTES
        self.numbers = {name: number for number, name in enumerate(train.classes)}
        self.cache: dict[int, Pixels] = {}
        self.unreadable: dict[int, str] = {}

    @property
    def steps_per_epoch(self) -> float:
        return len(self.photos) * self.samples_per_photo / (self.batch_size * process_rank()[1])

    def __getitem__(self, number: int) -> Batch:
        positions = range(number * self.batch_size, (number + 1) * self.batch_size)
        pixels, targets = self._samples(positions, np.random.default_rng([self.seed, number]))
        return Batch(torch.from_numpy(np.stack(pixels)), targets, list(self.unreadable.values()))

    def sample(self, pixels: int) -> torch.Tensor:
        """The photos of the first batches, until they have `pixels` in all."""
        first = self[0].photos
        more = range(1, math.ceil(3 * pixels / first.numel()))
        return torch.cat([first, *(self[number].photos for number in more)])

    @abstractmethod
    def _samples(self, positions: range, rng: Generator) -> tuple[Sequence[Pixels], Targets]:
        """The samples at `positions` of an endless series."""

    @abstractmethod
    def _scaled_size(self, size: Size) -> Size: ...

    def _prepared(self, pixels: Pixels) -> Pixels:
        return pixels

    def _load(self, index: int, rng: Generator) -> Loaded:
        """The scaled photo `index`, or another in place of a damaged one."""
        while len(self.unreadable) < len(self.photos):
            if index in self.cache:
                return index, self.cache[index]
            try:
                pixels = self._prepared(read_photo(self.photos[index].path, self._scaled_size)[0])
            except UnreadablePhotoError as error:
                self.unreadable[index] = str(error)
                index = int(rng.integers(len(self.photos)))
                continue
            if pixels.nbytes <= self.cache_room:
                self.cache[index] = pixels
                self.cache_room -= pixels.nbytes
            return index, pixels
        raise LesionError(f"None of the training photos can be read. {self.unreadable[index]}")

    def _shuffled_at(self, position: int, items: int) -> int:
        """The item at a position in the endless series of shuffled passes."""
        passes, within = divmod(position, items)
        return int(_shuffled(self.seed, passes, items)[within])


def load_batches(batches: Batches, first_step: int, device: torch.device) -> Iterator[Batch]:
    """This process's batches from `first_step` on. On a CPU, loaders would only take cores from the network."""
    rank, processes = process_rank()
    # Only forked workers start at once, and without running the user's script again.
    workers = (
        min(usable_cores() // processes - 1, 6)
        if device.type == "cuda" and sys.platform == "linux"
        else 0
    )
    if workers <= 0:
        return map(batches.__getitem__, count(first_step * processes + rank, processes))
    return iter(
        torch.utils.data.DataLoader(
            batches,
            batch_size=None,
            sampler=count(first_step * processes + rank, processes),
            num_workers=workers,
            multiprocessing_context="fork",
            worker_init_fn=_start_worker,
            pin_memory=True,
        )
    )


def _start_worker(_number: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process decides when to stop
    cv2.setNumThreads(0)


@lru_cache(maxsize=2)
def _shuffled(seed: int, passes: int, items: int) -> Ints:
    return np.random.default_rng([seed, passes, items]).permutation(items)
