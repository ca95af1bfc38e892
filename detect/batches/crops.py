"""A detector's batches: augmented square crops."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from pycocotools import mask as coco_mask

from detect.batches.base import Batch, Batches, Loaded
from detect.batches.colour import colour_augmentation
from detect.batches.plan import BoxStatistics
from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats, Size
from detect.core.instances import Boxes
from detect.core.outline import Outline
from detect.core.run_lengths import union
from detect.core.scaling import scaled_size
from detect.images import size_of, warped
from detect.model_file import ModelInfo

MASK_SIDE = 64
_MASKS_A_CROP = 10
_MIN_VISIBLE = 0.3  # of a box's area, for it to stay a target at the edge of a crop
_MOSAIC_SHARE = 0.3
_ORGAN_BATCH_PERIOD = 4
_TRANSPOSITION = np.array([[0.0, 1], [1, 0]])


class Piece(NamedTuple):
    pixels: Pixels
    boxes: Boxes
    lesion_map: np.ndarray  # (H, W); empty for a model without outlines


class Crops(Batches):
    """Where organs are larger than the crops, every fourth batch has fewer and larger ones."""

    def __init__(self, train: Dataset, info: ModelInfo, *, on_gpu: bool = False) -> None:
        settings = info.config.training
        statistics = BoxStatistics(train, for_outlines=info.has_outlines)
        self.crop_size = settings.crop_size or statistics.crop_size(info.input_size)
        self.organ_crop_size = statistics.organ_crop_size(info.input_size)
        usual_count = min(32, max(8, 32 * 256**2 // self.crop_size**2)) if on_gpu else 8
        super().__init__(train, info, settings.batch_size or usual_count)
        self.samples_per_photo = max(1, (info.input_size / self.crop_size) ** 2)
        self._recolour = colour_augmentation()

    def make_plain(self) -> None:
        if self.augmentation == "standard":
            self.augmentation = "flips"

    def _scaled_size(self, size: Size) -> Size:
        return scaled_size(size, self.info.input_size)

    def _batch(self, positions: range, rng: Generator) -> Batch:
        self._recolour.set_random_seed(int(rng.integers(2**31)))
        side, number = self.crop_size, positions.start // self.batch_size
        if self.organ_crop_size > side and (number + 1) % _ORGAN_BATCH_PERIOD == 0:
            side = self.organ_crop_size
            positions = positions[: max(2, round(self.batch_size * (self.crop_size / side) ** 2))]
        # A large photo gives several crops in a row, which spares decoding it for each.
        repeats = int(np.clip(self.samples_per_photo // 8, 1, self.batch_size // 2))
        indexes = [self._shuffled_at(at // repeats, len(self.photos)) for at in positions]
        loaded = {index: self._load(index, rng) for index in dict.fromkeys(indexes)}
        crops = [
            self._crop(loaded[index], loaded[int(rng.choice(indexes))], side, rng)
            for index in indexes
        ]
        boxes = Boxes.concatenate([crop.boxes for crop in crops])
        targets: dict[str, np.ndarray] = {
            "batch_index": np.repeat(np.arange(len(crops)), [len(crop.boxes) for crop in crops]),
            "boxes": boxes.xyxy.astype(np.float32),
            "labels": np.array([self.class_numbers[name] for name in boxes.labels], np.int64),
        }
        if self.info.has_outlines:
            targets |= _mask_targets(boxes, _MASKS_A_CROP * len(crops), rng)
        if self.info.has_lesion_map:
            targets["lesion_maps"] = np.stack([crop.lesion_map for crop in crops])
        return Batch(np.stack([crop.pixels for crop in crops]), targets)

    def _crop(self, photo: Loaded, neighbour: Loaded, side: int, rng: Generator) -> Piece:
        if self.augmentation != "standard":
            return self._piece(photo, (side, side), rng)
        if rng.random() < _MOSAIC_SHARE:
            crop = self._mosaic(photo, neighbour, side, rng)
        else:
            crop = self._piece(photo, (side, side), rng)
        return crop._replace(pixels=self._recolour(image=crop.pixels)["image"])

    def _mosaic(self, photo: Loaded, neighbour: Loaded, side: int, rng: Generator) -> Piece:
        """Two photos side by side, so that a neighbour's disease doesn't decide a lesion's class.

        It is YOLOv4's mosaic (Bochkovskiy et al., 2020), of two pieces in place of four.
        """
        cut = int(side * rng.uniform(0.3, 0.7))
        left = self._piece(photo, (cut, side), rng)
        right = self._piece(neighbour, (side - cut, side), rng)
        pixels = np.hstack([left.pixels, right.pixels])
        boxes = Boxes.concatenate([left.boxes, right.boxes.shifted(cut, 0)])
        lesion_map = np.hstack([left.lesion_map, right.lesion_map])
        if rng.random() < 0.5:
            pixels = np.asarray(cv2.transpose(pixels))
            return Piece(pixels, boxes.transformed(_TRANSPOSITION), lesion_map.T)
        return Piece(pixels, boxes, lesion_map)

    def _piece(self, loaded: Loaded, size: Size, rng: Generator) -> Piece:
        """A flipped, turned and scaled piece of a photo, cut with one warp."""
        index, source = loaded
        photo, linear = self.photos[index], self._linear_map(rng)
        from_photo = linear * np.divide(size_of(source), photo.size)
        centres = geometry.centres(photo.boxes.xyxy) @ from_photo.T
        middle = linear @ size_of(source) / 2

        slack = np.abs(np.abs(linear) @ size_of(source) - size) / 2 + 0.05 * np.array(size)
        focus = rng.uniform(-slack, slack)  # from the photo's middle
        if len(centres) and rng.random() < 0.5:  # half the pieces are aimed at a lesion
            aim = rng.choice(centres) - middle + rng.uniform(-0.35, 0.35, 2) * size
            focus = np.clip(aim, -slack, slack)
        shift = np.round(np.divide(size, 2) - focus - middle)
        pixels = warped(source, linear, shift, size, fill=int(rng.integers(256)))

        # Moving outlines takes time, so only those that may be in the piece are moved.
        reach = geometry.extents(photo.boxes.xyxy) @ np.abs(from_photo).T + size
        is_near = (2 * np.abs(centres + shift - np.divide(size, 2)) < reach).all(axis=1)
        near = photo.boxes[is_near].transformed(from_photo, shift)
        lesion_map = (
            _lesion_map(near.without_classes(self.info.organs), size)
            if self.info.has_lesion_map
            else np.empty((0, 0))
        )
        return Piece(pixels, _visible(near[~near.crowd], size), lesion_map)

    def _linear_map(self, rng: Generator) -> Floats:
        if self.augmentation == "none":
            return np.eye(2)
        linear = np.diag(rng.choice(np.array([-1.0, 1.0]), 2))[rng.permutation(2)]
        if rng.random() < 0.25 or self.augmentation == "flips":  # unscaled, a photo stays sharp
            return linear
        if rng.random() < 0.3:
            linear = linear @ geometry.turning(rng.uniform(-math.pi / 4, math.pi / 4))
        return linear * np.exp(rng.uniform(-0.3, 0.3) + rng.uniform(-0.08, 0.08, 2))


def _visible(boxes: Boxes, size: Size) -> Boxes:
    """Those that a piece of `size` shows enough of, cut to it."""
    cut = geometry.clipped(boxes.xyxy, size)
    whole_areas = np.minimum(geometry.area(boxes.xyxy), size[0] * size[1])
    keep = geometry.area(cut) >= np.maximum(_MIN_VISIBLE * whole_areas, 1)
    # The part of a streak or a leaf that is in view may fill only a corner of its cut box.
    lost_much = geometry.area(cut) < 0.9 * geometry.area(boxes.xyxy)
    for row in np.flatnonzero(keep & lost_much & boxes.outlined):
        left, top, width, height = cv2.boundingRect(
            _box_mask(boxes.outlines[row], cut[row]).view(np.uint8)
        )
        cells = np.array([left, top, left + width, top + height]) / MASK_SIDE
        cut[row] = np.tile(cut[row, :2], 2) + cells * np.tile(geometry.extents(cut[row]), 2)
    return boxes.replace(xyxy=cut)[keep & (geometry.area(cut) >= 1)]


def _lesion_map(lesions: Boxes, size: Size) -> np.ndarray:
    """1 on lesions and 0 off them; -1 where only a box, or a crowd, says that there are some."""
    is_exact = lesions.outlined & ~lesions.crowd
    values = np.zeros(size[::-1], np.int8)
    for box in lesions.xyxy[~is_exact]:
        left, top, right, bottom = geometry.window_around(box, size)
        values[top:bottom, left:right] = -1
    for merged in union([outline.rle(size) for outline in lesions.outlines[is_exact]]):
        values[coco_mask.decode(merged).view(bool)] = 1
    return values


def _mask_targets(boxes: Boxes, limit: int, rng: Generator) -> dict[str, np.ndarray]:
    """The masks of at most `limit` of the outlined boxes, the larger ones more likely."""
    rows = np.flatnonzero(boxes.outlined)
    draws = geometry.area(boxes.xyxy[rows]) ** 0.25 / rng.exponential(size=len(rows))
    rows = rows[np.argsort(-draws)[:limit]]
    masks = [_box_mask(boxes.outlines[row], boxes.xyxy[row]) for row in rows]
    return {"masks": np.array(masks, np.uint8).reshape(-1, MASK_SIDE, MASK_SIDE), "mask_rows": rows}


def _box_mask(outline: Outline, box: Floats) -> Flags:
    """An outline's pixels, with `box` stretched to a square of `MASK_SIDE`."""
    scale = MASK_SIDE / geometry.extents(box)
    return outline.transformed(np.diag(scale), -box[:2] * scale).mask((0, 0, MASK_SIDE, MASK_SIDE))
