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
from detect.inference import click_network, click_vote
from detect.inference.loading import leaf_finder
from detect.inference.magnifier import Magnifier, Square
from detect.inference.predictor import Model
from detect.inference.views import Views
from detect.measuring.edges import snapped
from detect.measuring.lesions import outlined_by_colour
from detect.measuring.plain_background import NothingStandsOutError, objects_on_plain_background

_PHOTO_SIDE = 1600  # of the copy whose pixels are read, as the side of a square as large
_VIEW = 128  # the side of the view in which a box is outlined; the fast path compiles each shape
_NARROWEST_VIEW = 32
_SAME_ORGAN_IOU = 0.7
_OUTLINE_TOLERANCE = 0.015  # of a shape's side; the page gets few enough points to drag


class Picker:
    """Does a photo's slow work at once, so that each click is quick. It needs no `model`.

    Its private methods work in pixels of a copy of the photo.
    """

    def __init__(self, photo: Path, model: Model | None, *, tile: int | None = None) -> None:
        views = Views.open(photo, _PHOTO_SIDE)
        self._model, self._size, self._magnifier = model, views.size, Magnifier(views.copy(0))
        self._copy_size = self._magnifier.size
        self.organ_classes = (*ORGANS_BY_NAME, *(model.info.organs if model else ()))
        self._lesions, organs = Detections(), Detections()
        if model:
            found = model.run([photo], tile=tile)[0]
            self._lesions = self._on_copy(found.without_classes(self.organ_classes))
            organs = found.of_classes(self.organ_classes).above(model.score_threshold)
        if all(organs.is_of({"leaf"})):
            organs = leaf_finder().find_closely(views) or organs or _on_plain_background(views)
        self._organs = self._on_copy(_with_true_edges(organs, views))
        # So that the first click doesn't wait for the networks to load.
        click_network.boxes_around(np.zeros(2), self._magnifier)
        self._outlined(Detections([[0, 0, 8, 8]], [""], [1]))

    def at(self, x: float, y: float) -> Detections:
        """One outlined row, or none. Tissue that shows no lesion means the leaf."""
        point = self._point(x, y)
        organ = self._organ_at(point)
        return self._for_photo(self._lesion_at(point, organ) or organ)

    def organ_at(self, x: float, y: float) -> Detections:
        return self._for_photo(self._organ_at(self._point(x, y)))

    def _point(self, x: float, y: float) -> Floats:
        return np.minimum(np.divide((x, y), self._size), 0.9999) * self._copy_size

    def _on_copy(self, found: Detections) -> Detections:
        return found.replace(class_scores=None).rescaled(self._size, self._copy_size)

    def _for_photo(self, found: Detections) -> Detections:
        return _tidied(self._outlined(found).rescaled(self._copy_size, self._size))

    def _lesion_at(self, point: Floats, organ: Detections) -> Detections:
        guessed = click_network.boxes_around(point, self._magnifier)
        if organ:  # it stands out from its background too
            guessed = guessed[geometry.iou(guessed.xyxy, organ.xyxy) < _SAME_ORGAN_IOU]
        detected = self._lesions[geometry.holds(self._lesions.xyxy, point)]
        if not click_vote.means_a_lesion(point, guessed, detected):
            return Detections()
        box = click_vote.likeliest_box(point, guessed, detected, self._copy_size)
        return Detections([box], ["lesion"], [1])

    def _organ_at(self, point: Floats) -> Detections:
        x, y = point.astype(int).tolist()
        organs = self._organs[geometry.holds(self._organs.xyxy, point)]
        pixel = x, y, x + 1, y + 1
        organs = organs[[not shape or bool(shape.mask(pixel).any()) for shape in organs.outlines]]
        return organs[np.argsort(geometry.area(organs.xyxy))[:1]]

    def _outlined(self, found: Detections) -> Detections:
        """By the mask head in a view of its own, or else by colour."""
        if found.outlined.all():
            return found
        box = found.xyxy[0]
        side = max(2.5 * geometry.extents(box).max(), _NARROWEST_VIEW)
        square = Square(geometry.centres(box), side)
        view, in_view = self._magnifier.view(square, _VIEW), square.in_view(found, _VIEW)
        if self._model and self._model.info.has_outlines:
            made = self._model.runtime.outline(self._model.network_input(view), in_view.xyxy)
            in_view = in_view.replace(outlines=made)
        back = square.on_photo(outlined_by_colour(view, in_view), _VIEW)
        return found.replace(outlines=back.outlines)


def suggested(model: Model, photo: Path, *, min_score: float, tile: int | None) -> Detections:
    """A model's candidates from `min_score` up. The likelier ones have outlines."""
    outlines_from = model.score_threshold / 2
    found = model.run([photo], tile=tile, outlines_from=outlines_from)[0].above(min_score)
    likely, others = found.above(outlines_from), found[found.scores < outlines_from]
    if not likely.outlined.all() and model.info.counts_lesions:
        views = Views.open(photo, _PHOTO_SIDE)
        likely = outlined_by_colour(views.copy(0), likely, views.size)
    return _tidied(Detections.concatenate([likely, others]))


def _with_true_edges(organs: Detections, views: Views) -> Detections:
    """A model's coarse outlines, moved onto the tissue's edge as `measure` does."""
    if not organs:
        return organs
    pixels = views.copy(0)
    coarse = outlined_by_colour(pixels, organs, views.size)
    outlines = snapped(pixels, views.size, coarse.outlines.tolist())
    boxes = geometry.clipped(np.array([outline.bounds for outline in outlines]), views.size)
    return organs.replace(xyxy=boxes, outlines=outlines)


def _on_plain_background(views: Views) -> Detections:
    """What stands out from a plain background, as `measure` takes it where it finds no leaf."""
    try:
        outlines = objects_on_plain_background(views.copy(0), views.size)
    except NothingStandsOutError:
        return Detections()
    boxes = [outline.bounds for outline in outlines]
    return Detections(boxes, ["leaf"] * len(boxes), [1] * len(boxes), outlines=outlines)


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
