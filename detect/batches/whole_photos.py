"""A classifier's batches: whole photos, augmented as they are drawn."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from detect.batches.base import Batch, Batches
from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.detector import Pixels
from detect.core.geometry import Size
from detect.images import resized, warped
from detect.model_file import ModelInfo

_BATCH_SIZE = 16
_VIEWS = 8  # flips and transposition


class WholePhotos(Batches):
    """Small classes are filled up with flipped and transposed copies of their photos."""

    def __init__(self, train: Dataset, info: ModelInfo) -> None:
        super().__init__(train, info, info.config.training.batch_size or _BATCH_SIZE)
        self.size = info.photo_size
        self.labels = np.array([self.class_numbers[photo.diagnosis or ""] for photo in self.photos])
        self.members = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        largest = max(map(len, self.members))
        self.series = np.concatenate(
            [np.resize(members, min(largest, _VIEWS * len(members))) for members in self.members]
        )
        self.samples_per_photo = len(self.series) / len(self.photos)

    def balanced(self, limit: int) -> Iterator[tuple[Pixels, list[int], list[int]]]:
        """At most `limit` distinct views, in batches of pixels, labels and photo numbers."""
        rng = np.random.default_rng(self.seed)
        each = min(max(map(len, self.members)), max(2, limit // len(self.members)))
        wanted = [
            (int(members[place % len(members)]), place // len(members))
            for members in map(rng.permutation, self.members)
            for place in range(min(each, _VIEWS * len(members)))
        ]
        for start in range(0, len(wanted), self.batch_size):
            part = wanted[start : start + self.batch_size]
            loaded = [(*self._load(index, rng), view) for index, view in part]
            indexes = [index for index, _, _ in loaded]
            views = np.stack([self._view(pixels, view) for _, pixels, view in loaded])
            yield views, self.labels[indexes].tolist(), indexes

    def _scaled_size(self, size: Size) -> Size:
        return self.size

    def _batch(self, positions: range, rng: Generator) -> Batch:
        indexes = (self.series[self._shuffled_at(at, len(self.series))] for at in positions)
        loaded = [self._load(int(index), rng) for index in indexes]
        targets: dict[str, np.ndarray] = {
            "batch_index": np.arange(len(loaded)),
            "boxes": np.zeros((0, 4), np.float32),
            "labels": self.labels[[index for index, _ in loaded]],
        }
        return Batch(np.stack([self._augmented(pixels, rng) for _, pixels in loaded]), targets)

    def _view(self, pixels: Pixels, view: int) -> Pixels:
        flipped = pixels[:: -1 if view & 1 else 1, :: -1 if view & 2 else 1]
        return resized(
            np.ascontiguousarray(flipped.transpose(1, 0, 2) if view & 4 else flipped), self.size
        )

    def _augmented(self, pixels: Pixels, rng: Generator) -> Pixels:
        if self.augmentation == "none":
            return pixels
        pixels = self._view(pixels, int(rng.integers(_VIEWS)))
        if self.augmentation == "flips" or rng.random() < 0.25:
            return pixels
        shear = np.array([[1, rng.uniform(-0.2, 0.2)], [0, 1]])
        linear = (
            geometry.turning(math.radians(rng.uniform(-20, 20)))
            @ shear
            * np.exp(rng.uniform(-0.1, 0.25))
        )
        middle = np.divide(self.size, 2)
        return warped(
            pixels, linear, middle * (1 + rng.uniform(-0.25, 0.25, 2)) - linear @ middle, self.size
        )
