"""From a photo to its `Measurement`, with a model or with labels."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from detect.core import geometry
from detect.core.classes import ORGANS_BY_NAME, class_key, organs_among
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.geometry import Flags
from detect.core.instances import Boxes, Detections, Instances, Outlines
from detect.core.outline import Outline
from detect.images import Capture, PhotoSource, read_capture, resized
from detect.inference.bare_boxes import guessed_outlines
from detect.inference.base import Source
from detect.inference.leaf_search import DetectionsOnLeaves
from detect.inference.loading import leaf_finder, lesion_mask_head
from detect.inference.predictor import Model
from detect.inference.views import Views, root_area
from detect.measuring import appearance
from detect.measuring.edges import snapped
from detect.measuring.leaves import reasons_to_leave_out
from detect.measuring.lesions import outlined_by_colour
from detect.measuring.marker import Marker, find_marker
from detect.measuring.plain_background import NothingStandsOutError, objects_on_plain_background
from detect.measuring.severity import Measurement, measure_photo
from detect.model_file import ModelInfo

NO_LEAF = "no leaf was found"
UNFAMILIAR = "unlike the model's training photos"
NOT_LESIONS = "the model boxes whole leaves or fruit, not lesions"
# The copy that is measured shows the photo, its leaves and its lesions at least this large.
_PHOTO_SIDE, _LEAF_SIDE, _LESION_SIDE = 860, 300, 16
_MOST_PIXELS = 25e6
_CARD = 1.5  # the side of the paper around a marker, in its own sides


def measure_with(
    model: Model,
    photo: Source,
    found: Detections | None = None,
    *,
    min_score: float | None = None,
    tile: int | None = None,
) -> Measurement:
    """Measure what `model` finds. `found` are its rows for the photo, if those are at hand."""
    if found is None:
        task = model.task.with_min_score(min_score)
        found = task.kept(model.run([photo], tile=tile, outlines_from=task.threshold)[0])
    info = model.info
    if not info.counts_lesions or (info.classes and not model.task.counted_classes):
        return unmeasured(photo, NOT_LESIONS)
    views = Views.open(photo, _PHOTO_SIDE)
    lesions, organs = found.without_classes(info.organs), found.of_classes(info.organs)
    saw_no_leaves = bool(info.appearance) and info.leaf_size is None
    if _need_finding(organs) and not saw_no_leaves:
        if isinstance(found, DetectionsOnLeaves):
            organs = found.leaves or organs
        else:
            organs = leaf_finder().find_closely(views) or organs
    needs_organ = info.leaf_size is not None or bool(info.organs and info.classes)
    measurement = _measured(views, lesions, organs, by_colour=not needs_organ)
    if info.appearance:
        measurement = replace(measurement, unfamiliar=_is_unfamiliar(measurement, info))
    if needs_organ and not measurement.leaves:
        return replace(measurement, is_counted=False, notes=(NO_LEAF,))
    if measurement.unfamiliar:
        measurement = _noted(measurement, UNFAMILIAR)
    if found.capped:
        measurement = _noted(measurement, "the model reached its limit of boxes")
    return measurement


def measure_instances(
    photo: Source, instances: Instances, organs: Collection[str] = ORGANS_BY_NAME
) -> Measurement:
    """Measure labels or detections. Their outlined `organs` stand; else leaves are found."""
    if isinstance(instances, Boxes):
        instances = instances[~instances.crowd]
    names = organs_among(set(instances.labels), organs)
    lesions, given = instances.without_classes(names), instances.of_classes(names)
    views = Views.open(photo, _PHOTO_SIDE)
    if len(given) and given.outlined.all():
        pixels, leaves = _measured_copy(views, lesions, given), given.outlines.tolist()
        guesses = _guesses(views, lesions, given)
        lesions = outlined_by_colour(pixels, lesions, views.size, leaves, guesses)
        measurement = measure_photo(pixels, views.size, lesions, leaves)
        return _finished(views, measurement, find_marker(pixels, views.size))
    if _need_finding(given):
        given = leaf_finder().find_closely(views) or given
    return _measured(views, lesions, given, by_colour=True)


def unmeasured(photo: Source, reason: str) -> Measurement:
    """The measurement of a photo that gives no figure."""
    views = Views.open(photo, _PHOTO_SIDE)
    pixels = _measured_copy(views, Detections(), Detections())
    empty = _finished(views, measure_photo(pixels, views.size, Detections(), []), marker=None)
    return replace(empty, is_counted=False, notes=(reason,))


def require_learnt(model: Model) -> None:
    """Refuse a model that found nothing in validation: it would call every leaf healthy."""
    if model.info.found_nothing:
        raise LesionError(
            f"{model.path or 'This model'}: found no lesion on its validation photos (AP50 0), "
            "so it would call every leaf healthy; train it for longer, or on more photos"
        )


def _is_unfamiliar(measurement: Measurement, info: ModelInfo) -> bool | None:
    """By its largest leaf; or by the whole photo, where the training photos showed no leaves."""
    largest = None
    if info.leaf_size is not None:
        if not measurement.leaves:
            return True
        largest = max(measurement.leaves, key=lambda leaf: leaf.area).outline
    features = appearance.features(measurement.pixels, measurement.size, largest)
    return appearance.is_unfamiliar(features, info.appearance)


def _need_finding(organs: Instances) -> bool:
    """Whether the leaf finder knows better: there are no organs, or only bare boxes of leaves."""
    return bool(_are_leaves(organs).all() and not organs.outlined.any())


def _measured(
    views: Views, lesions: Instances, organs: Instances, *, by_colour: bool
) -> Measurement:
    """With coarsely outlined organs. If there are none, `by_colour` looks for any object."""
    pixels, size = _measured_copy(views, lesions, organs), views.size
    marker = find_marker(pixels, size)
    outlines = snapped(pixels, size, outlined_by_colour(pixels, organs, size).outlines.tolist())
    failure = NO_LEAF
    if by_colour and not outlines:
        try:
            outlines = objects_on_plain_background(pixels, size)
        except NothingStandsOutError as error:
            failure = str(error)
    outlines = [outline for outline in outlines if not _is_marker(outline, marker)]
    reasons = reasons_to_leave_out(pixels, size, outlines)
    kept = [outline for outline, reason in zip(outlines, reasons, strict=True) if not reason]
    lesions = outlined_by_colour(pixels, lesions, size, kept, _guesses(views, lesions, organs))
    measurement = measure_photo(pixels, size, lesions, kept)
    if not len(organs) and np.count_nonzero(measurement.lesion_leaves) < len(lesions) / 2:
        if measurement.leaves:
            failure = "most lesions lie outside what stands out from the background"
        measurement = measure_photo(pixels, size, lesions, [])
    if measurement.leaves:
        tally = Counter(filter(None, reasons))
        measurement = _noted(
            replace(measurement, left_out=tuple(leaf for leaf in outlines if leaf not in kept)),
            *(f"leaves left out as {reason}: {count}" for reason, count in tally.items()),
        )
    else:
        measurement = _noted(measurement, f"no percent: {failure}")
    return _finished(views, measurement, marker)


def _guesses(views: Views, lesions: Instances, organs: Instances) -> Outlines | None:
    """The shipped mask head's outlines for bare boxes on leaves. It knows no other organ."""
    leaves = organs[organs.outlined & _are_leaves(organs)]
    if lesions.outlined.all() or not len(leaves):
        return None
    return guessed_outlines(lesion_mask_head(), views, lesions, leaves)


def _are_leaves(organs: Instances) -> Flags:
    return np.array([class_key(name) == "leaf" for name in organs.labels], bool)


def _measured_copy(views: Views, lesions: Instances, organs: Instances) -> Pixels:
    photo_side = root_area(views.size)
    bare = lesions[~lesions.outlined]
    scales = [_PHOTO_SIDE / photo_side] + [
        side / max(1, float(np.median(np.sqrt(geometry.area(rows.xyxy)))))
        for side, rows in ((_LEAF_SIDE, organs), (_LESION_SIDE, bare))
        if len(rows)
    ]
    scale = min(1, max(scales), math.sqrt(_MOST_PIXELS) / photo_side)
    pixels = views.copy(scale)
    if pixels.shape[1] < 1.5 * scale * views.size[0]:
        return pixels
    width, height = (max(1, round(side * scale)) for side in views.size)
    return resized(pixels, (width, height))


def _is_marker(outline: Outline, marker: Marker | None) -> bool:
    if marker is None:
        return False
    middle = marker.corners.mean(axis=0)
    card = Outline([middle + _CARD * (marker.corners - middle)])
    return bool(
        geometry.intersection(outline.bounds, card.bounds) > 0.8 * geometry.area(outline.bounds)
    )


def _finished(views: Views, measurement: Measurement, marker: Marker | None) -> Measurement:
    capture = read_capture(views.source) if isinstance(views.source, PhotoSource) else Capture()
    if marker and marker.is_slanted:
        measurement = _noted(measurement, "the marker is seen at a slant, so sizes in mm are rough")
    return replace(measurement, marker=marker, capture=capture)


def _noted(measurement: Measurement, *notes: str) -> Measurement:
    return replace(measurement, notes=(*measurement.notes, *notes))
