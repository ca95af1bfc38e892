"""Choosing the input size and the training crop from the photos and their boxes."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans

from detect.config import TrainingSettings
from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.geometry import Floats

_SMALL_LESION_PIXELS = 10  # what a small lesion should measure at the network's input
_SMALLEST_INPUT = 256  # ImageNet's features want about this much of a subject
_ANCHORS = 12
_CROP_RANGE = (192, 512)


@dataclass(frozen=True)
class Plan:
    input_size: int  # photos are scaled to the area of a square of this side
    crop_size: int  # the side of the square pieces that the network trains on
    large_lesion: float  # the long side of a large lesion, in pixels of the input
    anchors: tuple[
        tuple[float, float], ...
    ] = ()  # typical widths and heights, in pixels of the input

    @property
    def crops_per_photo(self) -> float:
        return max(1, (self.input_size / self.crop_size) ** 2)


def make_plan(train: Dataset, settings: TrainingSettings) -> Plan:
    sizes = np.array([photo.size for photo in train.photos], dtype=np.float64)
    sides = np.sqrt(sizes.prod(axis=1))
    boxes = np.concatenate(
        [photo.boxes.xyxy / side for photo, side in zip(train.photos, sides, strict=True)]
    )
    labels = np.concatenate([photo.boxes.labels for photo in train.photos])
    shares = np.sqrt(geometry.area(boxes))
    # A class of small spots must not drown among many large lesions of another.
    small = min(
        np.percentile(shares, 25), *(np.median(shares[labels == name]) for name in set(labels))
    )
    wanted = min(max(_SMALL_LESION_PIXELS / small, _SMALLEST_INPUT), max(np.median(sides), 64))
    input_size = settings.input_size or round(wanted)

    long_sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) * input_size
    short_side = np.median(sizes.min(axis=1) / sides) * input_size
    crop = min(np.clip(3 * np.percentile(long_sides, 90), *_CROP_RANGE), short_side)
    crop_size = settings.crop_size or max(64, round(crop / 32) * 32)
    anchors = typical_shapes((boxes[:, 2:] - boxes[:, :2]) * input_size)
    return Plan(input_size, crop_size, float(np.percentile(long_sides, 98)), anchors)


def typical_shapes(shapes: Floats) -> tuple[tuple[float, float], ...]:
    """k-means on the logarithms of widths and heights, taken both ways round as training turns them."""
    points = np.log(np.vstack([shapes, shapes[:, ::-1]]).clip(min=2))
    smallest, largest = np.percentile(points.mean(axis=1), [3, 97]).tolist()
    sides = np.linspace(smallest, largest, _ANCHORS // 3)
    starts = np.array(
        [(side + stretch, side - stretch) for side in sides for stretch in (-0.25, 0, 0.25)]
    )
    centres, _ = kmeans(points[:: math.ceil(len(points) / 20_000)], starts)
    return tuple(sorted((width, height) for width, height in np.exp(centres).round(1).tolist()))
