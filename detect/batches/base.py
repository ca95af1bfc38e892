"""A batch depends only on the seed and its number, so runs resume exactly."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from detect.core.dataset import Dataset, Photo
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.geometry import Ints, Size
from detect.core.machine import process_rank
from detect.images import UnreadablePhotoError, equalised, read_photo
from detect.model_file import ModelInfo

_CACHE_BYTES = 1 << 30
Loaded = tuple[int, Pixels]  # a photo's position in the dataset, and its scaled pixels


class Batch(NamedTuple):
    photos: np.ndarray  # (N, H, W, 3)
    targets: dict[str, np.ndarray]  # the fields of a network's `Targets`


class Batches(ABC):
    """Batch number → batch. Scaled photos stay in memory while there is room."""

    samples_per_photo = 1.0  # how many make an epoch

    def __init__(self, train: Dataset, info: ModelInfo, batch_size: int) -> None:
        self.photos: Sequence[Photo] = train.photos
        self.info, self.batch_size = info, batch_size
        self.seed, self.augmentation = info.config.training.seed, info.config.training.augmentation
        self.class_numbers = {name: number for number, name in enumerate(info.classes)}
        self.unreadable: dict[int, str] = {}
        self._cache: dict[int, Pixels] = {}
        self._cache_room = _CACHE_BYTES

    @property
    def steps_per_epoch(self) -> float:
        return len(self.photos) * self.samples_per_photo / (self.batch_size * process_rank()[1])

    def __getitem__(self, number: int) -> Batch:
        positions = range(number * self.batch_size, (number + 1) * self.batch_size)
        return self._batch(positions, np.random.default_rng([self.seed, number]))

    def sample(self, pixels: int) -> np.ndarray:
        """The photos of the first batches of the usual shape, until they have `pixels` in all."""
        first = self[0].photos
        more = (self[number].photos for number in range(1, math.ceil(3 * pixels / first.size)))
        return np.concatenate([first, *(part for part in more if part.shape == first.shape)])

    def make_plain(self) -> None:  # noqa: B027
        """Called for a run's last epochs, for a model to settle on photos as they really are."""

    @abstractmethod
    def _batch(self, positions: range, rng: Generator) -> Batch:
        """The samples at `positions` of an endless series."""

    @abstractmethod
    def _scaled_size(self, size: Size) -> Size: ...

    def _load(self, index: int, rng: Generator) -> Loaded:
        """The scaled photo `index`, or another in place of a damaged one."""
        while len(self.unreadable) < len(self.photos):
            if index in self._cache:
                return index, self._cache[index]
            try:
                pixels, _ = read_photo(self.photos[index].path, self._scaled_size)
            except UnreadablePhotoError as error:
                self.unreadable[index] = str(error)
                index = int(rng.integers(len(self.photos)))
                continue
            if self.info.clahe:  # of the whole photo, as at prediction
                pixels = equalised(pixels)
            if pixels.nbytes <= self._cache_room:
                self._cache[index] = pixels
                self._cache_room -= pixels.nbytes
            return index, pixels
        raise LesionError(f"None of the training photos can be read. {self.unreadable[index]}")

    def _shuffled_at(self, position: int, items: int) -> int:
        """The item at a position in the endless series of shuffled passes."""
        passes, within = divmod(position, items)
        return int(_shuffled(self.seed, passes, items)[within])


@lru_cache(maxsize=2)
def _shuffled(seed: int, passes: int, items: int) -> Ints:
    return np.random.default_rng([seed, passes, items]).permutation(items)
