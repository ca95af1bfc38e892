"""What one click on a photo means: the lesion there, or else the leaf."""

import math
from pathlib import Path

import cv2
import numpy as np

from detect.core import geometry
from detect.core.classes import ORGANS_BY_NAME
from detect.core.geometry import Floats
from detect.core.instances import Detections
from detect.core.outline import Outline
from detect.images import size_of
from detect.inference.loading import leaf_finder
from detect.inference.predictor import Model
from detect.inference.views import Views
from detect.measuring.lesions import outlined_by_colour
from detect.measuring.regions import in_lab, spots_around

_PHOTO_SIDE = 1600  # of the copy whose colours are read, as the side of a square as large
_ZOOMS = (0.6, 1.7)  # of the model's further looks at the photo
_OFF_CENTRE = 0.2  # how far a click typically is from a lesion's centre, as a share of its side
_COLOUR_WEIGHT = 0.3
_LEAST_WEIGHT = 0.01
_SURE_WEIGHT = 0.15
_TISSUE_DIFFERENCE = 8  # in CIELAB, between a point and its leaf's usual colour
_OUTLINE_TOLERANCE = 0.015  # of a shape's side; the page gets few enough points to drag


class Picker:
    """Does a photo's slow work at once, so that each click is quick. It needs no `model`."""

    def __init__(self, photo: Path, model: Model | None, *, tile: int | None = None) -> None:
        self._model, views = model, Views.open(photo, _PHOTO_SIDE)
        self._size, self._pixels = views.size, views.copy(0)
        self.organ_classes = (*ORGANS_BY_NAME, *(model.info.organs if model else ()))
        looks = [model.run([photo], tile=side)[0] for side in self._tiles(tile)] if model else []
        self._lesions = Detections.concatenate(looks).without_classes(self.organ_classes)
        self._lesions = self._lesions.replace(
            scores=self._lesions.scores.clip(0, 1) / max(len(looks), 1)
        )
        self._organs = Detections()
        if model and model.info.organs:
            self._organs = looks[0].of_classes(self.organ_classes).above(model.score_threshold)
        self._organs = self._organs or leaf_finder().find_closely(views)

    def at(self, x: float, y: float) -> Detections:
        """One outlined row, or none. Tissue of a leaf's usual colour means the leaf."""
        lesion, organ = self._lesion_at(x, y), self._organ_at(x, y)
        is_sure = bool(lesion.above(_SURE_WEIGHT))
        means_organ = organ and not is_sure and self._is_usual_tissue(organ, x, y)
        return self._outlined(organ if means_organ else lesion)

    def organ_at(self, x: float, y: float) -> Detections:
        return self._outlined(self._organ_at(x, y))

    def _tiles(self, tile: int | None) -> list[int | None]:
        """The usual look first. A user's own detector, which scales for itself, gets only that."""
        assert self._model
        if self._model.path is None:
            return [tile]
        usual = tile or math.sqrt(self._size[0] * self._size[1])
        zooms = [zoom for zoom in _ZOOMS if usual / zoom >= 32 and not (tile and zoom > 1)]
        return [tile, *(round(usual / zoom) for zoom in zooms)]

    def _lesion_at(self, x: float, y: float) -> Detections:
        """Each candidate votes for those that it overlaps, by its score and by being centred."""
        copy_size = size_of(self._pixels)
        spots = spots_around(self._pixels, *self._on_copy(x, y)).rescaled(copy_size, self._size)
        spots = spots.replace(scores=_COLOUR_WEIGHT * spots.scores.clip(0) ** 4)
        parts = (self._lesions[_holds(self._lesions.xyxy, x, y)], spots)
        candidates = Detections.concatenate([part.replace(class_scores=None) for part in parts])
        boxes = candidates.xyxy
        offsets = (geometry.centres(boxes) - (x, y)) / (boxes[:, 2:] - boxes[:, :2]).clip(1)
        weights = candidates.scores * np.exp(-np.square(offsets / _OFF_CENTRE).sum(axis=1) / 2)
        overlaps = geometry.iou(boxes[:, None], boxes[None])
        votes = overlaps @ weights
        if votes.max(initial=0) < _LEAST_WEIGHT:
            return Detections()
        best = int(votes.argmax())
        box = np.average(boxes, axis=0, weights=weights * (overlaps[best] >= 0.5))
        return Detections([box.round()], ["lesion"], [votes[best]])

    def _organ_at(self, x: float, y: float) -> Detections:
        organs, point = self._organs, (int(x), int(y), int(x) + 1, int(y) + 1)
        organs = organs[_holds(organs.xyxy, x, y)]
        organs = organs[[not shape or bool(shape.mask(point).any()) for shape in organs.outlines]]
        return organs[np.argsort(geometry.area(organs.xyxy))[:1]]

    def _is_usual_tissue(self, organ: Detections, x: float, y: float) -> bool:
        pixels, _ = self._around(organ.xyxy[0], margin=0)
        small = cv2.resize(pixels, (48, 48), interpolation=cv2.INTER_NEAREST)
        left, top, right, bottom = organ.xyxy[0].tolist()
        on_small = organ.shifted(-left, -top).rescaled((right - left, bottom - top), (48, 48))
        inside = shape.mask((0, 0, 48, 48)) if (shape := on_small.outlines[0]) else np.True_
        tissue = in_lab(small)[np.broadcast_to(inside, (48, 48))]
        here, _ = self._around(np.array([x, y, x, y]), margin=2)
        if not len(tissue):
            return False
        difference = np.median(in_lab(here), axis=(0, 1)) - np.median(tissue, axis=0)
        return bool(np.linalg.norm(difference) < _TISSUE_DIFFERENCE)

    def _outlined(self, found: Detections) -> Detections:
        if found and not found.outlined.all():
            side = math.sqrt(geometry.area(found.xyxy[0]))
            pixels, shown = self._around(found.xyxy[0], margin=max(2 * side, 16))
            shown_size = tuple(shown[2:] - shown[:2])
            bare = found.shifted(*-shown[:2]).rescaled(shown_size, size_of(pixels))
            bare = self._model.outline(pixels, bare) if self._model else bare
            made = outlined_by_colour(pixels, bare).rescaled(size_of(pixels), shown_size)
            found = found.replace(outlines=made.shifted(*shown[:2]).outlines)
        return _tidied(found)

    def _on_copy(self, x: float, y: float) -> list[float]:
        width, height = size_of(self._pixels)
        return [min(x / self._size[0], 0.9999) * width, min(y / self._size[1], 0.9999) * height]

    def _around(self, box: Floats, margin: float) -> tuple[np.ndarray, Floats]:
        """The copy's pixels of a box and its `margin`, and the part of the photo that they show."""
        copy_size = size_of(self._pixels)
        widened = geometry.rescaled(box + margin * np.array([-1, -1, 1, 1]), self._size, copy_size)
        window = left, top, right, bottom = geometry.window_around(widened, copy_size)
        shown = geometry.rescaled(np.array(window, float), copy_size, self._size)
        return self._pixels[top:bottom, left:right], shown


def suggested(model: Model, photo: Path, *, min_score: float, tile: int | None) -> Detections:
    """A model's candidates from `min_score` up. The likelier ones have outlines."""
    outlines_from = model.score_threshold / 2
    found = model.run([photo], tile=tile, outlines_from=outlines_from)[0].above(min_score)
    likely, others = found.above(outlines_from), found[found.scores < outlines_from]
    if not likely.outlined.all() and model.info.counts_lesions:
        views = Views.open(photo, _PHOTO_SIDE)
        likely = outlined_by_colour(views.copy(0), likely, views.size)
    return _tidied(Detections.concatenate([likely, others]))


def _tidied(found: Detections) -> Detections:
    """Boxes in whole pixels, as labelImg keeps them, with outlines of few points inside them."""
    boxes = found.xyxy.round()
    outlines = [
        outline and _simplified(outline, box)
        for outline, box in zip(found.outlines, boxes, strict=True)
    ]
    return found.replace(xyxy=boxes, outlines=outlines)


def _simplified(outline: Outline, box: Floats) -> Outline | None:
    tolerance = float(np.clip(_OUTLINE_TOLERANCE * math.sqrt(geometry.area(box)), 0.7, 2))
    rings = (ring.clip(box[:2], box[2:]).astype(np.float32) for ring in outline.rings)
    fewer = [cv2.approxPolyDP(ring, tolerance, closed=True) for ring in rings]
    kept = [ring for ring in fewer if len(ring) >= 3]
    return Outline(kept) if kept else None


def _holds(boxes: Floats, x: float, y: float) -> np.ndarray:
    return ((boxes[:, :2] <= (x, y)) & (boxes[:, 2:] >= (x, y))).all(axis=1)
