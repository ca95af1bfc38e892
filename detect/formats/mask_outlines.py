"""Box labels and masks of the same photos: each gives the other what it lacks."""

from dataclasses import replace

import numpy as np

from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.instances import Boxes

_SAME_LESION_IOU = 0.7
_MIN_MATCHED_SHARE = 0.5  # below this, the masks show something else, such as the leaves


def with_outlines(boxed: Dataset, masked: Dataset) -> Dataset:
    """`boxed`, where each box has the outline of the mask region that it encloses."""
    regions = {photo.path: photo.boxes for photo in masked.photos}
    photos = [
        replace(photo, boxes=outlined_by(photo.boxes, regions[photo.path]))
        if photo.path in regions
        else photo
        for photo in boxed.photos
    ]
    with_mask = [photo.boxes for photo in photos if photo.path in regions]
    matched = sum(int(boxes.outlined.sum()) for boxes in with_mask)
    if matched < _MIN_MATCHED_SHARE * sum(map(len, with_mask)):
        return boxed
    return boxed.with_photos(photos)


def outlined_by(boxes: Boxes, regions: Boxes, min_iou: float = _SAME_LESION_IOU) -> Boxes:
    """`boxes`, where each that lacks an outline has that of the region that it fits best."""
    if not (len(boxes) and len(regions)):
        return boxes
    overlaps = (geometry.iou(box, regions.xyxy) for box in boxes.xyxy)
    best = [(overlap.max(), overlap.argmax()) for overlap in overlaps]
    outlines, taken = list(boxes.outlines), set()
    for row in np.argsort([-overlap for overlap, _ in best], kind="stable"):
        overlap, region = best[row]
        if overlap >= min_iou and region not in taken:
            taken.add(region)
            outlines[row] = outlines[row] or regions.outlines[region]
    return boxes.replace(outlines=outlines)


def with_splits(masked: Dataset, boxed: Dataset, *, only_those: bool) -> Dataset:
    """`masked` with the splits that the box labels give; `only_those` keeps just their photos."""
    splits = {photo.path: photo.split for photo in boxed.photos}
    return masked.with_photos(
        replace(photo, split=photo.split or splits.get(photo.path))
        for photo in masked.photos
        if photo.path in splits or not only_those
    )
