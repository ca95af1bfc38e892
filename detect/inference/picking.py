"""What one click on a photo means: the lesion there, or else the leaf."""

import math
from pathlib import Path

import cv2
import numpy as np

from detect.core import geometry
from detect.core.classes import ORGANS_BY_NAME
from detect.core.geometry import Flags, Floats
from detect.core.instances import Detections
from detect.core.outline import Outline
from detect.images import resized
from detect.inference import click_vote
from detect.inference.loading import leaf_finder
from detect.inference.magnifier import Magnifier, Square
from detect.inference.predictor import Model
from detect.inference.runtime import NetworkRuntime
from detect.inference.views import Views, root_area
from detect.measuring import masks
from detect.measuring.edges import snapped
from detect.measuring.lesions import outlined_by_colour
from detect.measuring.plain_background import NothingStandsOutError, objects_on_plain_background
from detect.measuring.regions import COLOUR_VIEW, in_lab, spots_by_colour, spots_by_map

_PHOTO_SIDE = 1600  # of the copy whose pixels are read, as the side of a square as large
_VIEW = 128  # the side of the view in which a box is outlined; the fast path compiles each shape
_NARROWEST_VIEW = 32
_CLOSE_SIDES = (32, 64, 128, 256)  # of the model's views around a click, on a photo of 500 px
_COLOUR_SIDES = [12 * 2**step for step in range(10)]  # of the views in which colour is judged
_LEAST_EVIDENCE, _LEAST_IN_USUAL_TISSUE = 0.045, 0.13
_SMALLEST_SPOT = 5  # pixels; fewer may be noise
_SAME_ORGAN_IOU = 0.7
_SAME_COLOUR, _USUAL_SHARE = 7, 0.15  # a difference in CIELAB, and a share of a leaf
_LEAF_SAMPLES = 48  # along each side of its box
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
        self._lesions, self._likely, organs = Detections(), Detections(), Detections()
        if model:
            found = model.run([photo], tile=tile)[0]
            self._lesions = self._on_copy(found.without_classes(self.organ_classes))
            self._likely = self._lesions.above(model.score_threshold)
            organs = found.of_classes(self.organ_classes).above(model.score_threshold)
        if all(organs.is_of({"leaf"})):
            organs = leaf_finder().find_closely(views) or organs or _on_plain_background(views)
        self._organs = self._on_copy(_with_true_edges(organs, views))
        if model:  # so that the first click doesn't wait for the compiler
            self._close_looks(np.zeros(2))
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
        in_close, by_map = self._close_looks(point)
        by_detector = Detections.concatenate([self._lesions, in_close])
        by_colour = self._spots_of_colour(point)
        if organ:  # it stands out from its background too
            by_colour = by_colour[geometry.iou(by_colour.xyxy, organ.xyxy) < _SAME_ORGAN_IOU]
        candidates = click_vote.Candidates(
            by_detector[_holds(by_detector, point)], by_map, by_colour
        )
        is_usual = organ and self._is_usual(organ, point)
        least_evidence = _LEAST_IN_USUAL_TISSUE if is_usual else _LEAST_EVIDENCE
        if click_vote.evidence(point, candidates) < least_evidence:
            return Detections()
        box = click_vote.likeliest_box(point, candidates, self._likely.xyxy)
        return Detections([box], ["lesion"], [1]).clipped(self._copy_size)

    def _close_looks(self, point: Floats) -> tuple[Detections, Detections]:
        """The model's lesions in views around the point, and the regions of their lesion maps."""
        model = self._model
        if not (model and model.info.graph):  # others may take too long
            return Detections(), Detections()
        assert isinstance(model.runtime, NetworkRuntime)
        scale = max(1, root_area(self._copy_size) / 500)
        squares = [Square(point, side * scale) for side in _CLOSE_SIDES]
        views = [model.network_input(self._magnifier.view(square, _VIEW)) for square in squares]
        boxes, regions = [], [Detections()]
        for square, (found, logits) in zip(squares, model.runtime.run_raw(views), strict=True):
            lesions = found.without_classes(self.organ_classes).replace(class_scores=None)
            boxes.append(square.on_photo(lesions, _VIEW))
            if logits is not None:
                regions.append(square.on_photo(spots_by_map(logits), 1))
        return Detections.concatenate(boxes), Detections.concatenate(regions)

    def _spots_of_colour(self, point: Floats) -> Detections:
        spots, widest = [Detections()], 2 * max(self._copy_size)
        for square in (Square(point, side) for side in _COLOUR_SIDES if side < widest):
            view = self._magnifier.view(square, COLOUR_VIEW)
            on_photo = self._magnifier.shows_photo(square, COLOUR_VIEW)
            spots.append(square.on_photo(spots_by_colour(view, on_photo), 1))
        found = Detections.concatenate(spots)
        return found[geometry.area(found.xyxy) >= _SMALLEST_SPOT]

    def _organ_at(self, point: Floats) -> Detections:
        x, y = point.astype(int).tolist()
        organs = self._organs[_holds(self._organs, point)]
        pixel = x, y, x + 1, y + 1
        organs = organs[[not shape or bool(shape.mask(pixel).any()) for shape in organs.outlines]]
        return organs[np.argsort(geometry.area(organs.xyxy))[:1]]

    def _is_usual(self, organ: Detections, point: Floats) -> bool:
        """Whether much of the organ has the colour that it has at the point."""
        pixels, grid = self._magnifier.pixels, (_LEAF_SAMPLES, _LEAF_SAMPLES)
        left, top, right, bottom = window = geometry.window_around(organ.xyxy[0], self._copy_size)
        tissue = in_lab(resized(pixels[masks.region(window)], grid))
        on_grid = organ.shifted(-left, -top).rescaled((right - left, bottom - top), grid)
        if outline := on_grid.outlines[0]:
            tissue = tissue[outline.mask((0, 0, *grid))]
        near = geometry.window_around(np.tile(point, 2), self._copy_size, margin=1)
        colour = in_lab(pixels[masks.region(near)]).mean(axis=(0, 1))
        is_alike = np.linalg.norm(tissue - colour, axis=-1) < _SAME_COLOUR
        return bool(is_alike.sum() > _USUAL_SHARE * is_alike.size)

    def _outlined(self, found: Detections) -> Detections:
        """By the mask head in a view of its own, or else by colour."""
        if found.outlined.all():
            return found
        box = found.xyxy[0]
        side = max(2.5 * (box[2:] - box[:2]).max(), _NARROWEST_VIEW)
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


def _holds(found: Detections, point: Floats) -> Flags:
    is_within = (found.xyxy[:, :2] <= point) & (found.xyxy[:, 2:] >= point)
    return is_within[:, 0] & is_within[:, 1]
