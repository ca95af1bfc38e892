"""Finding a photo's leaves with the shipped `leaves` model, at whatever size they are."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Floats
from detect.core.instances import Detections
from detect.images import resized, size_of
from detect.inference.runtime import Runtime
from detect.inference.views import Views, root_area

_SIDE = 256
# Views are stretched to the nearest of these, since the fast path compiles each shape.
_SHAPES = ((256, 256), (288, 224), (352, 192), (448, 160))
_SMALL_LEAF = 48  # the root of a box's area in a view, under which the photo gets a finer one
_CLOSE_SHARE = 0.8  # of a close view's side, which the leaf spans
_SAME_LEAF_IOU = 0.5


@dataclass(frozen=True)
class LeafFinder:
    runtime: Runtime
    threshold: float

    def find(self, views: Views) -> Detections:
        """The leaves with coarse outlines, best first."""
        leaves = self._in_whole(views, zoom=1)
        photo_side = root_area(views.size)
        sides = np.sqrt(geometry.area(leaves.xyxy)) * _SIDE / photo_side
        if photo_side > _SIDE and (not len(leaves) or np.median(sides) < _SMALL_LEAF):
            leaves = self._in_whole(views, zoom=2) or leaves
        return leaves or self._in_whole(views, zoom=0.5)

    def find_closely(self, views: Views) -> Detections:
        """The same leaves, each outlined again in a view of its own."""
        return self.closer(views, self.find(views))

    def closer(self, views: Views, leaves: Detections) -> Detections:
        return Detections.concatenate(
            [self._look_at(views, leaves[row]) for row in range(len(leaves))]
        )

    def _in_whole(self, views: Views, zoom: float) -> Detections:
        aspect = max(views.size) / min(views.size)
        shape = min(_SHAPES, key=lambda shape: abs(math.log(shape[0] / shape[1] / aspect)))
        long, short = (math.ceil(side * zoom / 32) * 32 for side in shape)
        if views.size[0] >= views.size[1]:
            return self._run(views.whole((long, short))).rescaled((long, short), views.size)
        lying = np.asarray(cv2.transpose(views.whole((short, long))), np.uint8)
        upright = self._run(lying).transformed([[0, 1], [1, 0]])
        return upright.rescaled((short, long), views.size)

    def _look_at(self, views: Views, leaf: Detections) -> Detections:
        box = leaf.xyxy[0]
        side = float((box[2:] - box[:2]).max()) / _CLOSE_SHARE
        if side > 0.7 * root_area(views.size):
            return leaf
        crop, shown = views.crop(_square_within(box, side, views.size), _SIDE / side)
        view = resized(crop, (_SIDE, _SIDE))
        step = (shown[2:] - shown[:2]) / size_of(view)
        found = self._run(view).transformed(np.diag(step), shown[:2])
        overlaps = geometry.iou(found.xyxy, box)
        return found[int(overlaps.argmax())] if overlaps.max(initial=0) > _SAME_LEAF_IOU else leaf

    def _run(self, pixels: Pixels) -> Detections:
        found: Detections = self.runtime.run([pixels], self.threshold)[0]
        return found[found.outlined & (found.scores >= self.threshold)]


def _square_within(box: Floats, side: float, size: geometry.Size) -> Floats:
    """The square around the box's middle, moved onto the photo as far as it fits."""
    corner = (geometry.centres(box) - side / 2).clip(0, np.subtract(size, side).clip(min=0))
    return np.concatenate([corner, corner + side])
