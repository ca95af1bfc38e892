"""Choosing the input size, the training crop and the anchors from the photos and their boxes."""

import math

import numpy as np
from scipy.cluster.vq import kmeans

from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.instances import Boxes
from detect.core.scaling import GRID

_SMALL_LESION_PIXELS = 10  # what a small lesion should measure at the network's input
_OUTLINE_ZOOM = 1.3  # outlines need more pixels than boxes; the crops stay as large
_SMALLEST_INPUT = 256  # ImageNet's features want about this much of a subject
_ANCHORS = 12
_CROP_RANGE = (192, 512)
_LARGEST_ORGAN_CROP = 768


class BoxStatistics:
    """The training boxes, as shares of the side of a square as large as their photo.

    Lesions decide all sizes; organs only where there is nothing else.
    """

    def __init__(self, train: Dataset, *, for_outlines: bool = False) -> None:
        self.zoom = _OUTLINE_ZOOM if for_outlines else 1
        self.sizes = np.array([photo.size for photo in train.photos], dtype=np.float64)
        self.sides = np.sqrt(self.sizes.prod(axis=1))
        pairs = zip(train.photos, self.sides, strict=True)
        boxes = Boxes(
            np.concatenate([photo.boxes.xyxy / side for photo, side in pairs]),
            np.concatenate([photo.boxes.labels for photo in train.photos]),
        )
        self.organs = boxes.of_classes(train.organs)
        self.lesions = boxes.without_classes(train.organs) or boxes

    def input_size(self) -> int:
        """Photos are scaled to the area of a square of this side."""
        shares, labels = np.sqrt(geometry.area(self.lesions.xyxy)), self.lesions.labels
        # A class of small spots must not drown among many large lesions of another.
        medians = (np.median(shares[labels == name]) for name in set(labels))
        small = min(np.percentile(shares, 25), *medians)
        wanted = max(self.zoom * _SMALL_LESION_PIXELS / small, _SMALLEST_INPUT)
        return round(min(wanted, max(np.median(self.sides), 64)))

    def large_lesion(self, input_size: int) -> float:
        return _long_side(self.lesions, 98) * input_size

    def crop_size(self, input_size: int) -> int:
        """The side of the square pieces that the network trains on."""
        large = _long_side(self.lesions, 90) * input_size
        wanted = np.clip(3 * large / self.zoom, *_CROP_RANGE)
        short_side = np.median(self.sizes.min(axis=1) / self.sides) * input_size
        return max(64, round(min(wanted, short_side) / GRID) * GRID)

    def organ_crop_size(self, input_size: int) -> int:
        """The side of a square that holds a large organ whole; 0 without organs."""
        if not self.organs:
            return 0
        side = math.ceil(_long_side(self.organs, 90) * input_size / GRID) * GRID
        return min(side, _LARGEST_ORGAN_CROP)

    def anchors(self, input_size: int) -> tuple[tuple[float, float], ...]:
        """k-means on log widths and heights, taken both ways round as training turns them."""
        shapes = geometry.extents(self.lesions.xyxy) * input_size
        points = np.log(np.vstack([shapes, shapes[:, ::-1]]).clip(min=2))
        smallest, largest = np.percentile(points.mean(axis=1), [3, 97]).tolist()
        sides = np.linspace(smallest, largest, _ANCHORS // 3)
        starts = [
            (side + stretch, side - stretch) for side in sides for stretch in (-0.25, 0, 0.25)
        ]
        centres, _ = kmeans(points[:: math.ceil(len(points) / 20_000)], np.array(starts))
        return tuple(sorted((width, height) for width, height in np.exp(centres).round(1).tolist()))


def _long_side(boxes: Boxes, percentile: float) -> float:
    return float(np.percentile(geometry.extents(boxes.xyxy).max(axis=1), percentile))
