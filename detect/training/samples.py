"""Training batches: augmented square crops. A batch depends only on the seed and its number, so runs resume exactly."""

import math
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator

from detect.core import geometry
from detect.core.dataset import Dataset, Photo
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.geometry import Floats, Ints, Size
from detect.core.machine import process_rank, usable_cores
from detect.images import UnreadablePhotoError, read_photo, size_of
from detect.inference.scaling import scaled_size
from detect.models.network import Targets
from detect.training.plan import Plan

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # it would ask PyPI for a newer version at import
import albumentations  # noqa: E402

_CACHE_BYTES = 1 << 30
_MIN_VISIBLE = 0.3  # of a box's area, for it to stay a target at the edge of a crop


Loaded = tuple[int, Pixels]  # a photo's position in the dataset, and its scaled pixels


class Batch(NamedTuple):
    photos: torch.Tensor
    targets: Targets
    unreadable: list[str]


class Batches(torch.utils.data.Dataset[Batch]):
    """Batch number → batch. Scaled photos are kept in memory while there is room; the others are decoded each time."""

    def __init__(self, train: Dataset, plan: Plan, batch_size: int, seed: int) -> None:
        self.photos: Sequence[Photo] = train.photos
        self.plan, self.batch_size, self.seed, self.cache_room = plan, batch_size, seed, _CACHE_BYTES
        numbers = {name: number for number, name in enumerate(train.classes)}
        self.labels = [np.array([numbers[name] for name in photo.boxes.labels], np.int64) for photo in self.photos]
        self.cache: dict[int, Pixels] = {}
        self.unreadable: dict[int, str] = {}
        self.recolour = albumentations.Compose(
            [
                albumentations.RandomBrightnessContrast(0.15, 0.2, p=0.7),
                albumentations.RGBShift(12, 12, 12, p=0.3),
                albumentations.HueSaturationValue(4, 25, 0, p=0.3),
                albumentations.GaussianBlur(sigma_limit=(0.4, 1.0), p=0.08),
            ]
        )

    def __getitem__(self, number: int) -> Batch:
        rng = np.random.default_rng([self.seed, number])
        self.recolour.set_random_seed(int(rng.integers(2**31)))
        # A large photo gives several crops in a row, which spares decoding it for each.
        repeats = int(np.clip((self.plan.input_size / self.plan.crop_size) ** 2 // 8, 1, self.batch_size // 2))
        positions = range(number * self.batch_size, (number + 1) * self.batch_size)
        indexes = [self._photo_at(position // repeats) for position in positions]
        loaded = {index: self._load(index, rng) for index in dict.fromkeys(indexes)}
        crops = [self._crop(loaded[index], loaded[rng.choice(indexes)], rng) for index in indexes]
        pixels, boxes, labels = zip(*crops, strict=True)
        targets = Targets(
            torch.from_numpy(np.repeat(np.arange(len(crops)), [len(own) for own in labels])),
            torch.from_numpy(np.concatenate(boxes)).float(),
            torch.from_numpy(np.concatenate(labels)),
        )
        return Batch(torch.from_numpy(np.stack(pixels)), targets, list(self.unreadable.values()))

    def _photo_at(self, position: int) -> int:
        """The photo at a position in the endless series of shuffled passes."""
        passes, within = divmod(position, len(self.photos))
        return int(_shuffled(self.seed, passes, len(self.photos))[within])

    def _load(self, index: int, rng: Generator) -> Loaded:
        """The scaled photo `index`, or another in place of a damaged one."""
        while len(self.unreadable) < len(self.photos):
            if index in self.cache:
                return index, self.cache[index]
            try:
                pixels, _ = read_photo(self.photos[index].path, partial(scaled_size, side=self.plan.input_size))
            except UnreadablePhotoError as error:
                self.unreadable[index] = str(error)
                index = int(rng.integers(len(self.photos)))
                continue
            if pixels.nbytes <= self.cache_room:
                self.cache[index] = pixels
                self.cache_room -= pixels.nbytes
            return index, pixels
        raise LesionError(f"None of the training photos can be read. {self.unreadable[index]}")

    def _crop(self, own: Loaded, neighbour: Loaded, rng: Generator) -> tuple[Pixels, Floats, Ints]:
        """One photo, or two side by side: a neighbour's disease must not decide a lesion's class."""
        side = self.plan.crop_size
        if rng.random() >= 0.3:
            pixels, boxes, labels = self._piece(own, (side, side), rng)
        else:
            cut = int(side * rng.uniform(0.3, 0.7))
            left = self._piece(own, (cut, side), rng)
            right = self._piece(neighbour, (side - cut, side), rng)
            pixels = np.hstack([left[0], right[0]])
            boxes, labels = np.concatenate([left[1], right[1] + (cut, 0, cut, 0)]), np.concatenate([left[2], right[2]])
            if rng.random() < 0.5:
                pixels, boxes = np.asarray(cv2.transpose(pixels)), boxes[:, [1, 0, 3, 2]]
        return self.recolour(image=pixels)["image"], boxes, labels

    def _piece(self, loaded: Loaded, size: Size, rng: Generator) -> tuple[Pixels, Floats, Ints]:
        """A flipped, turned and scaled piece of a photo, cut with one warp."""
        index, source = loaded
        photo = self.photos[index]
        boxes = geometry.rescaled(photo.boxes.xyxy, photo.size, size_of(source))
        linear = _random_linear_map(rng)
        reach = np.abs(linear) @ size_of(source)  # the photo's extent once mapped
        centres = (geometry.centres(boxes) - np.divide(size_of(source), 2)) @ linear.T  # from the photo's centre

        slack = np.abs(reach - size) / 2 + 0.05 * np.array(size)
        focus = rng.uniform(-slack, slack)
        if len(boxes) and rng.random() < 0.5:  # half the pieces are aimed at a lesion
            focus = np.clip(rng.choice(centres) + rng.uniform(-0.35, 0.35, 2) * size, -slack, slack)
        shift = np.round(np.divide(size, 2) - focus - linear @ size_of(source) / 2)
        # OpenCV puts pixel centres at whole numbers; our boxes put pixel edges there.
        matrix = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
        pixels = cv2.warpAffine(source, matrix, size, borderValue=[float(rng.integers(256))] * 3)

        centres = geometry.centres(boxes) @ linear.T + shift
        # A lesion is round rather than square: turned, its box is that of the ellipse inside the old one.
        halves = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ (linear**2).T)
        whole = np.hstack([centres - halves, centres + halves])
        visible = geometry.clipped(whole, size)
        areas = geometry.area(visible)
        keep = (areas >= _MIN_VISIBLE * np.minimum(geometry.area(whole), size[0] * size[1])) & (areas >= 1)
        keep &= ~photo.boxes.crowd
        return np.asarray(pixels), visible[keep], self.labels[index][keep]


def load_batches(batches: Batches, first_step: int, device: torch.device) -> Iterator[Batch]:
    """This process's batches from `first_step` on. On a CPU, loaders would only take cores from the network."""
    rank, processes = process_rank()
    # Only forked workers start at once, and without running the user's script again.
    workers = min(usable_cores() // processes - 1, 6) if device.type == "cuda" and sys.platform == "linux" else 0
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
def _shuffled(seed: int, passes: int, photos: int) -> Ints:
    return np.random.default_rng([seed, passes, photos]).permutation(photos)


def _random_linear_map(rng: Generator) -> Floats:
    linear = np.diag(rng.choice([-1.0, 1.0], 2))[rng.permutation(2)]
    if rng.random() < 0.25:  # left unscaled, a photo keeps its sharpness
        return linear
    if rng.random() < 0.3:
        angle = rng.uniform(-math.pi / 4, math.pi / 4)
        linear = linear @ [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
    return linear * np.exp(rng.uniform(-0.3, 0.3) + rng.uniform(-0.08, 0.08, 2))
