"""A classifier's batches: whole photos, augmented as they are drawn."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.random import Generator

from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.detector import Pixels
from detect.core.geometry import Size
from detect.images import equalised, resized, warped
from detect.model_file import ModelInfo
from detect.models.network import Targets
from detect.training.batches import Batches

_VIEWS = 8  # flips and transposition


class WholePhotos(Batches):
    """Small classes are filled up with flipped and transposed copies of their photos."""

    def __init__(self, train: Dataset, info: ModelInfo, batch_size: int) -> None:
        super().__init__(train, batch_size, info.config.training.seed)
        self.size, self.clahe = info.photo_size, info.config.model.clahe
        self.augmentation = info.config.training.augmentation
        self.labels = np.array([self.numbers[photo.diagnosis or ""] for photo in self.photos])
        self.members = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        largest = max(map(len, self.members))
        self.series = np.concatenate(
            [np.resize(own, min(largest, _VIEWS * len(own))) for own in self.members]
        )
        self.samples_per_photo = len(self.series) / len(self.photos)

    def balanced(self, limit: int) -> Iterator[tuple[Pixels, list[int], list[int]]]:
        """One pass of at most `limit` samples, in batches of pixels, labels and photo numbers. No view repeats."""
        rng = np.random.default_rng(self.seed)
        each = min(max(map(len, self.members)), max(2, limit // len(self.members)))
        wanted = [
            (int(own[place % len(own)]), place // len(own))
            for own in map(rng.permutation, self.members)
            for place in range(min(each, _VIEWS * len(own)))
        ]
        for start in range(0, len(wanted), self.batch_size):
            loaded = [
                (*self._load(index, rng), view)
                for index, view in wanted[start : start + self.batch_size]
            ]
            indexes = [index for index, _, _ in loaded]
            yield (
                np.stack([self._view(own, view) for _, own, view in loaded]),
                self.labels[indexes].tolist(),
                indexes,
            )

    def _scaled_size(self, size: Size) -> Size:
        return self.size

    def _prepared(self, pixels: Pixels) -> Pixels:
        return equalised(pixels) if self.clahe else pixels

    def _samples(self, positions: range, rng: Generator) -> tuple[Sequence[Pixels], Targets]:
        loaded = [
            self._load(int(self.series[self._shuffled_at(at, len(self.series))]), rng)
            for at in positions
        ]
        labels = torch.from_numpy(self.labels[[index for index, _ in loaded]])
        pixels = [self._augmented(own, rng) for _, own in loaded]
        return pixels, Targets(torch.arange(len(labels)), torch.zeros(0, 4), labels)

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
