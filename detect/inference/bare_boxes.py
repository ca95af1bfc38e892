"""Outlines for the bare boxes on leaves, from the mask head of the shipped `lesions` model."""

import cv2
import numpy as np

from detect.core import geometry
from detect.core.instances import Instances, Outlines
from detect.images import size_of
from detect.inference.leaf_search import leaf_rows
from detect.inference.runtime import Runtime
from detect.inference.views import Views

_SIDE = 384  # of the view of one leaf
_SMALLEST = 4  # the side of a box in that view, under which the head sees too little of it


def guessed_outlines(
    mask_head: Runtime, views: Views, lesions: Instances, leaves: Instances
) -> Outlines:
    """One for each row; None for a box that is tiny, or on none of the outlined `leaves`."""
    outlines = lesions.outlines.copy()
    owners = np.where(lesions.outlined, -1, leaf_rows(lesions.xyxy, leaves))
    for leaf in np.unique(owners[owners >= 0]):
        boxes = np.vstack([leaves.xyxy[leaf], lesions.xyxy[owners == leaf]])
        hull = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
        zoom = 0.94 * _SIDE / max(geometry.extents(hull).max(), 1)
        is_visible = np.sqrt(geometry.area(lesions.xyxy)) * zoom >= _SMALLEST
        if not len(rows := np.flatnonzero((owners == leaf) & is_visible)):
            continue
        crop, shown = views.crop(hull + np.array([-1, -1, 1, 1]) * 0.02 * _SIDE / zoom, zoom)
        step = geometry.extents(shown) / size_of(crop)
        below, right = (max(0, _SIDE - side) for side in crop.shape[:2])
        padded = cv2.copyMakeBorder(crop, 0, below, 0, right, cv2.BORDER_REPLICATE)
        in_view = lesions[rows].transformed(np.diag(1 / step), -shown[:2] / step)
        made = mask_head.outline(np.asarray(padded[:_SIDE, :_SIDE], np.uint8), in_view.xyxy)
        outlines[rows] = (
            in_view.replace(outlines=made).transformed(np.diag(step), shown[:2]).outlines
        )
    return outlines
