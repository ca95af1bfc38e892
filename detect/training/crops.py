"""A detector's batches: augmented square crops."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from numpy.random import Generator

from detect.config import Config
from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.detector import Pixels
from detect.core.geometry import Floats, Ints, Size
from detect.images import equalised, size_of, warped
from detect.inference.scaling import scaled_size
from detect.models.network import PROPOSAL, Targets
from detect.training.batches import Batches, Loaded, albumentations
from detect.training.plan import Plan

_MIN_VISIBLE = 0.3  # of a box's area, for it to stay a target at the edge of a crop
Piece = tuple[Pixels, Floats, Ints]


class Crops(Batches):
    """Given `propose`, each photo's fixed proposals are found once, and move with its boxes."""

    propose: Callable[[Pixels], Floats] | None = None

    def __init__(self, train: Dataset, plan: Plan, config: Config, batch_size: int) -> None:
        super().__init__(train, batch_size, config.training.seed)
        self.plan, self.clahe, self.augmentation = (
            plan,
            config.model.clahe,
            config.training.augmentation,
        )
        self.samples_per_photo = plan.crops_per_photo
        self.labels = [
            np.array([self.numbers[name] for name in own.boxes.labels], np.int64)
            for own in self.photos
        ]
        self.proposals: dict[int, np.ndarray] = {}
        self.recolour = albumentations.Compose(
            [
                albumentations.RandomBrightnessContrast(0.12, 0.3, p=0.7),
                albumentations.MultiplicativeNoise(
                    (0.8, 1.2), per_channel=True, p=0.3
                ),  # white balance
                albumentations.HueSaturationValue(4, 25, 0, p=0.3),
                albumentations.GaussianBlur(sigma_limit=(0.4, 2.2), p=0.08),
                albumentations.GaussNoise((0.01, 0.08), p=0.06),
            ],
            p=self.augmentation == "standard",
        )

    def _scaled_size(self, size: Size) -> Size:
        return scaled_size(size, self.plan.input_size)

    def _prepared(self, pixels: Pixels) -> Pixels:
        return equalised(pixels) if self.clahe else pixels  # of the whole photo, as at prediction

    def _samples(self, positions: range, rng: Generator) -> tuple[Sequence[Pixels], Targets]:
        self.recolour.set_random_seed(int(rng.integers(2**31)))
        # A large photo gives several crops in a row, which spares decoding it for each.
        repeats = int(np.clip(self.samples_per_photo // 8, 1, self.batch_size // 2))
        indexes = [
            self._shuffled_at(position // repeats, len(self.photos)) for position in positions
        ]
        loaded = {index: self._load(index, rng) for index in dict.fromkeys(indexes)}
        crops = [self._crop(loaded[index], loaded[rng.choice(indexes)], rng) for index in indexes]
        pixels, boxes, labels = zip(*crops, strict=True)
        return pixels, Targets(
            torch.from_numpy(np.repeat(np.arange(len(crops)), [len(own) for own in labels])),
            torch.from_numpy(np.concatenate(boxes)).float(),
            torch.from_numpy(np.concatenate(labels)),
        )

    def _crop(self, own: Loaded, neighbour: Loaded, rng: Generator) -> Piece:
        """One photo, or two side by side: a neighbour's disease must not decide a lesion's class."""
        side = self.plan.crop_size
        if rng.random() >= 0.3 or self.augmentation != "standard":
            pixels, boxes, labels = self._piece(own, (side, side), rng)
        else:
            cut = int(side * rng.uniform(0.3, 0.7))
            left = self._piece(own, (cut, side), rng)
            right = self._piece(neighbour, (side - cut, side), rng)
            pixels = np.hstack([left[0], right[0]])
            boxes, labels = (
                np.concatenate([left[1], right[1] + (cut, 0, cut, 0)]),
                np.concatenate([left[2], right[2]]),
            )
            if rng.random() < 0.5:
                pixels, boxes = np.asarray(cv2.transpose(pixels)), boxes[:, [1, 0, 3, 2]]
        return self.recolour(image=pixels)["image"], boxes, labels

    def _piece(self, loaded: Loaded, size: Size, rng: Generator) -> Piece:
        """A flipped, turned and scaled piece of a photo, cut with one warp."""
        index, source = loaded
        photo = self.photos[index]
        boxes = geometry.rescaled(photo.boxes.xyxy, photo.size, size_of(source))
        linear = self._linear_map(rng)
        reach = np.abs(linear) @ size_of(source)  # the photo's extent once mapped
        centres = (
            geometry.centres(boxes) - np.divide(size_of(source), 2)
        ) @ linear.T  # from the photo's centre

        slack = np.abs(reach - size) / 2 + 0.05 * np.array(size)
        focus = rng.uniform(-slack, slack)
        if len(boxes) and rng.random() < 0.5:  # half the pieces are aimed at a lesion
            focus = np.clip(rng.choice(centres) + rng.uniform(-0.35, 0.35, 2) * size, -slack, slack)
        shift = np.round(np.divide(size, 2) - focus - linear @ size_of(source) / 2)
        pixels = warped(source, linear, shift, size, fill=int(rng.integers(256)))

        boxes, labels = boxes[~photo.boxes.crowd], self.labels[index][~photo.boxes.crowd]
        if self.propose:
            if index not in self.proposals:
                self.proposals[index] = np.rint(self.propose(source)).astype(np.int16)
            boxes = np.vstack([boxes, self.proposals[index]])
            labels = np.pad(labels, (0, len(self.proposals[index])), constant_values=PROPOSAL)
        whole = geometry.mapped(boxes, linear, shift)
        visible = geometry.clipped(whole, size)
        areas = geometry.area(visible)
        keep = (areas >= _MIN_VISIBLE * np.minimum(geometry.area(whole), size[0] * size[1])) & (
            areas >= 1
        )
        return pixels, visible[keep], labels[keep]

    def _linear_map(self, rng: Generator) -> Floats:
        if self.augmentation == "none":
            return np.eye(2)
        linear = np.diag(rng.choice([-1.0, 1.0], 2))[rng.permutation(2)]
        if (
            rng.random() < 0.25 or self.augmentation == "flips"
        ):  # left unscaled, a photo keeps its sharpness
            return linear
        if rng.random() < 0.3:
            linear = linear @ geometry.turning(rng.uniform(-math.pi / 4, math.pi / 4))
        return linear * np.exp(rng.uniform(-0.3, 0.3) + rng.uniform(-0.08, 0.08, 2))
