"""Searching each leaf at the scale that the model was trained on, however a photo is framed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from detect.core import geometry
from detect.core.classes import class_key
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats, Ints, Size
from detect.core.instances import Detections, Instances
from detect.core.outline import Outline
from detect.images import size_of
from detect.inference.leaf_finder import LeafFinder
from detect.inference.views import Views, root_area
from detect.measuring import foliage, masks
from detect.measuring.edges import snapped
from detect.measuring.leaves import is_cut
from detect.measuring.plain_background import Colour, backdrop_of
from detect.model_file import ModelInfo

_MOST_ENLARGED = 4
_CLOSER = 1.15  # than the typical training leaf: tiny lesions gain more than large ones lose
# As shares of a leaf's size: what its crop shows around it, and how far its outline may stray.
_MARGIN, _STRAY = 0.06, 0.02
_SHAPE_STEP = 128  # inputs come in few shapes, since the fast path compiles each
_SAME_LEAF_IOU = 0.5
_SAME_BACKDROP = 80  # levels of red, green or blue
_FILLS_FRAME = 0.6  # the size of a leaf that fills the frame, as a share of its side
_SUBJECT = 0.3  # the same of a leaf that a close-up is of, at least
_NEAREST = 0.9  # the same of a leaf that overflows the frame
_SMALL_PHOTO = 2.5  # times the input's side; a larger one takes longer to decode than to glance at
_SURE_LESION, _SURE_LEAF = 0.6, 0.8  # scores
_IN_GREEN, _BY_GREEN = 0.6, 0.3  # shares of what lies around a detection
_FOLIAGE = 0.4  # the share of a photo that is green
_LARGE_LESION = 0.5  # of the size of the smallest usual leaf


def leaf_sizes(leaves: Instances) -> Floats:
    """The root of each outlined leaf's area."""
    return np.sqrt([masks.enclosed_area(outline) for outline in leaves.outlines]).clip(min=1)


def leaf_rows(boxes: Floats, leaves: Instances) -> Ints:
    """For each box the row of the leaf that its middle lies deepest in, or -1 if it is on none."""
    rows, best = np.full(len(boxes), -1), np.full(len(boxes), -np.inf)
    middles, slack = geometry.centres(boxes), np.sqrt(geometry.area(boxes)) / 8
    for row, leaf_size in enumerate(leaf_sizes(leaves)):
        rings = [ring.astype(np.float32) for ring in leaves.outlines[row].rings]
        around = leaves.xyxy[row] + np.array([-1, -1, 1, 1]) * _MARGIN * leaf_size
        for box in np.flatnonzero(geometry.intersection(boxes, around) > 0):
            depth = max(cv2.pointPolygonTest(ring, middles[box].tolist(), True) for ring in rings)
            if depth > max(best[box], -_STRAY * leaf_size - slack[box]):
                rows[box], best[box] = row, depth
    return rows


@dataclass(frozen=True, kw_only=True)
class LeafScale:
    """How large a model's training leaves were, as roots of areas in pixels of its input.

    Attributes:
        usual: the range in which a leaf needs no search of its own.
        only_on_leaves: whether a detection off every leaf is false.
        backdrop: the colour behind them, if it was plain.
        is_assumed: the model doesn't store it.
    """

    typical: float
    usual: tuple[float, float]
    only_on_leaves: bool
    backdrop: Colour | None = None
    is_assumed: bool = False

    @staticmethod
    def of(info: ModelInfo) -> LeafScale | None:
        """None for a model that is always run on the whole photo."""
        if not (info.counts_lesions and info.lesion_classes):
            return None
        if typical := info.leaf_size:
            usual = info.leaf_size_range or (typical / 1.3, typical * 1.3)
            return LeafScale(
                typical=typical,
                usual=usual,
                only_on_leaves=info.only_on_leaves,
                backdrop=info.backdrop,
            )
        # A model that doesn't say saw close-ups if its input is small and its lesions were large.
        saw_close_ups = info.input_size <= 512 and info.large_lesion >= 0.08 * info.input_size
        if info.appearance or info.by_long_side or not saw_close_ups:
            return None
        typical = _FILLS_FRAME * info.input_size
        return LeafScale(
            typical=typical, usual=(typical / 2, math.inf), only_on_leaves=True, is_assumed=True
        )

    def is_usual(self, sizes: Floats) -> Flags:
        return (sizes >= self.usual[0]) & (sizes <= self.usual[1])

    def shows_near_lesion(self, whole: Pixels, lesions: Detections, size: Size) -> bool:
        """Whether a sure lesion, too large for a far leaf, lies in a small photo full of foliage.

        That spares a glance at the leaves, which would take half as long again as the lesions.
        """
        if root_area(size) > _SMALL_PHOTO * root_area(size_of(whole)):
            return False
        if self.usual[1] < _NEAREST * root_area(size_of(whole)):  # a leaf may be too near
            return False
        boxes = geometry.rescaled(
            lesions.xyxy[lesions.scores >= _SURE_LESION], size, size_of(whole)
        )
        large = boxes[np.sqrt(geometry.area(boxes)) > _LARGE_LESION * self.usual[0]]
        is_in_green = len(large) > 0 and foliage.green_around(whole, large).max() > _IN_GREEN
        return bool(is_in_green and foliage.green_beside(whole, boxes) > _FOLIAGE)

    def is_close_up(self, views: Views, leaves: Detections, plain_scale: float) -> bool:
        """Whether the photo is of leaves of a usual size, so that any far ones are background."""
        sizes = leaf_sizes(leaves)
        has_subject = sizes.max(initial=0) > _SUBJECT * root_area(views.size)
        return bool(has_subject and self.is_usual(sizes * plain_scale).all())

    def needs_search(self, views: Views, leaves: Detections, plain_scale: float) -> bool:
        """Whether, by a first glance at its leaves, one pass over the photo may not be enough."""
        sizes = leaf_sizes(leaves) * plain_scale
        if self.is_assumed:  # it holds only for small leaves on a plain background
            is_far = len(leaves) and sizes.max() < self.usual[0]
            return bool(is_far and _backdrop(views, leaves))
        return self.only_on_leaves or not (len(leaves) and self.is_usual(sizes).all())

    def is_strange(self, views: Views, leaves: Detections) -> bool:
        """Whether the model knows one plain background only, and these leaves lie on another."""
        if self.backdrop is None or not len(leaves):
            return False
        found = _backdrop(views, leaves)
        return found is None or np.abs(np.subtract(found, self.backdrop)).max() > _SAME_BACKDROP


class DetectionsOnLeaves(Detections):
    """Detections with the `leaves` that were searched, so that the very same are measured."""

    leaves: Detections
    _shared = (*Detections._shared, "leaves")  # type: ignore[assignment]

    def __init__(self, *columns: Any, leaves: Detections | None = None, **others: Any) -> None:
        super().__init__(*columns, **others)
        self._set("leaves", leaves or Detections())


def search_leaves(
    views: Views,
    whole: Pixels,
    plain: Detections | None,
    leaf_finder: Callable[[], LeafFinder],
    scale: LeafScale,
    organs: tuple[str, ...],
    detect: Callable[[Pixels, Size], Detections],
) -> Detections:
    """Every candidate on a photo, best first.

    Args:
        whole: the photo as the model sees it whole.
        plain: what it finds on that, if it has run already.
        detect: runs the model on pixels, and gives detections on them at another size.
    """

    def plain_pass() -> Detections:
        return detect(whole, views.size) if plain is None else plain

    plain_scale = root_area(size_of(whole)) / root_area(views.size)
    if not scale.only_on_leaves and (
        scale.shows_near_lesion(whole, plain_pass().without_classes(organs), views.size)
        or scale.is_close_up(views, leaf_finder().find_large(views), plain_scale)
    ):
        return plain_pass()
    finder = leaf_finder()
    leaves = finder.find(views)
    if not scale.needs_search(views, leaves, plain_scale):
        return plain_pass()
    leaves = finder.closer(views, leaves)
    search = _Search(
        views=views,
        whole=whole,
        leaves=leaves,
        scale=scale,
        plain_scale=plain_scale,
        organs=organs,
        cuts_out=scale.is_strange(views, leaves),
        detect=lambda crop: detect(crop, size_of(crop)),
    )
    found = search.run(plain_pass)
    return DetectionsOnLeaves(**vars(found), leaves=leaves)


@dataclass(frozen=True, kw_only=True)
class _Search:
    """The search of one photo.

    Attributes:
        whole: the photo as the model sees it whole, which is at `plain_scale`.
        cuts_out: lay each leaf on the model's backdrop.
        detect: runs the model on pixels as they are.
    """

    views: Views
    whole: Pixels
    leaves: Detections
    scale: LeafScale
    plain_scale: float
    organs: tuple[str, ...]
    cuts_out: bool
    detect: Callable[[Pixels], Detections]

    def run(self, plain_pass: Callable[[], Detections]) -> Detections:
        """Every candidate, best first. Leaves of a usual size get those of the `plain_pass`."""
        if not len(self.leaves):
            return plain_pass()
        sizes = self._whole_sizes()
        is_usual = self.scale.is_usual(sizes * self.plain_scale) & (not self.cuts_out)
        zooms = np.minimum(_CLOSER * self.scale.typical / sizes, _MOST_ENLARGED)
        if not is_usual.all():
            self.views.copy(zooms[~is_usual].max())  # one decoding for all
        parts = [self._on_leaf(row, zooms[row]) for row in np.flatnonzero(~is_usual).tolist()]
        if is_usual.any() or not self.scale.only_on_leaves:
            found = plain_pass()
            if is_usual.all() and not self.scale.only_on_leaves:
                return found
            keeps_strays = found.is_of(self.organs) | self._may_be_lesions(found, is_usual)
            rows = leaf_rows(found.xyxy, self.leaves)
            parts.append(found[np.where(rows >= 0, is_usual[rows], keeps_strays)])
        return Detections.concatenate(parts).best_first()

    def _may_be_lesions(self, strays: Detections, is_usual: Flags) -> Flags:
        """Off the leaves that were found.

        Around far leaves lies ground that training never showed, and that passes for blight.
        """
        if self.scale.only_on_leaves or is_usual.any() or not self.leaves.above(_SURE_LEAF):
            return np.full(len(strays), not self.scale.only_on_leaves)
        boxes = geometry.rescaled(strays.xyxy, self.views.size, size_of(self.whole))
        return foliage.green_around(self.whole, boxes) >= _BY_GREEN

    def _whole_sizes(self) -> Floats:
        """A leaf that the frame cuts is larger than it looks: as large as the others, at least."""
        sizes, size = leaf_sizes(self.leaves), self.views.size
        cut = np.array([is_cut(outline, size) for outline in self.leaves.outlines])
        others = np.median(sizes[~cut]) if not cut.all() else sizes.max()
        spans_frame = (geometry.extents(self.leaves.xyxy) / size > 0.95).any(1)
        least = np.where(spans_frame, self.scale.typical / self.plain_scale, others)
        return np.where(cut, np.maximum(sizes, least), sizes)

    def _on_leaf(self, row: int, zoom: float) -> Detections:
        leaf = self.leaves[row]
        margin = _MARGIN * leaf_sizes(leaf)[0]
        crop, shown = self.views.crop(leaf.xyxy[0] + np.array([-1, -1, 1, 1]) * margin, zoom)
        step = geometry.extents(shown) / size_of(crop)
        if self.cuts_out and self.scale.backdrop:
            outline = leaf.outlines[0].transformed(np.diag(1 / step), -shown[:2] / step)
            crop = _laid_on(self.scale.backdrop, crop, outline)
        found = _detect_padded(self.detect, crop).transformed(np.diag(step), shown[:2])
        found = found.clipped(self.views.size)
        lesions = found.without_classes(self.organs)
        lesions = lesions[leaf_rows(lesions.xyxy, self.leaves) == row]
        return Detections.concatenate([lesions, self._organs(found, leaf)])

    def _organs(self, found: Detections, leaf: Detections) -> Detections:
        """A model's own outline of the leaf, or the finder's if it has none that it is surer of."""
        names = [name for name in self.organs if class_key(name) == "leaf"]
        mine = found.of_classes(names)
        mine = mine[geometry.iou(mine.xyxy, leaf.xyxy) > _SAME_LEAF_IOU][:1]
        if not names or (len(mine) and mine.scores[0] >= min(0.7, leaf.scores[0])):
            return mine
        return Detections(leaf.xyxy, names[:1], leaf.scores, outlines=leaf.outlines)


def _backdrop(views: Views, leaves: Detections) -> Colour | None:
    return backdrop_of(views.copy(0), views.size, leaves.outlines.tolist())


def _laid_on(backdrop: Colour, crop: Pixels, leaf: Outline) -> Pixels:
    (tissue,) = snapped(crop, size_of(crop), [leaf])
    blade = masks.filled(tissue.mask((0, 0, *size_of(crop))))
    opacity = cv2.GaussianBlur(blade.astype(np.float32), (0, 0), 0.7)
    return np.asarray(cv2.blendLinear(crop, np.full_like(crop, backdrop), opacity, 1 - opacity))


def _detect_padded(detect: Callable[[Pixels], Detections], crop: Pixels) -> Detections:
    """Detections in the crop's pixels. It runs lying down, and padded to one of a few shapes."""
    if crop.shape[0] > crop.shape[1]:
        lying = np.asarray(cv2.transpose(crop), np.uint8)
        return _detect_padded(detect, lying).transformed([[0, 1], [1, 0]])
    width, height = size = size_of(crop)
    wanted = _input_shape(size)
    padded = cv2.copyMakeBorder(
        crop, 0, wanted[1] - height, 0, wanted[0] - width, cv2.BORDER_REPLICATE
    )
    found = detect(np.asarray(padded))
    x, y = geometry.centres(found.xyxy).T
    return found[(x < width) & (y < height)].clipped(size)


def _input_shape(size: Size) -> Size:
    width = math.ceil(size[0] / _SHAPE_STEP) * _SHAPE_STEP
    return width, width // 2 if size[1] <= width // 2 else width
