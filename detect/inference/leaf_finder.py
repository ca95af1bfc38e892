"""Finding a photo's leaves with the shipped `leaves` model, at whatever size they are."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats, Size
from detect.core.instances import Detections
from detect.core.outline import Outline
from detect.core.run_lengths import Rle, union, union_area
from detect.images import fit_within, resized, size_of, warped
from detect.inference.runtime import Runtime
from detect.inference.views import Views, reduced_size, root_area
from detect.measuring import foliage, masks
from detect.measuring.leaves import is_cut
from detect.measuring.plain_background import is_plain, unclaimed_objects

_SIDE, _GLANCE_SIDE = 256, 384
# Views are stretched to the nearest of these, since the fast path compiles each shape.
_SHAPES = ((256, 256), (288, 224), (352, 192), (448, 160))
_SMALL_LEAF = 48  # the root of a box's area in a view, under which the photo gets a finer one
_CLOSE_SHARE = 0.7  # of a close view's side, which the leaf spans
_FAR_SHARE, _GREY = 0.45, 114  # the same of a far view, and what lies beyond the photo there
_GREENER = 0.15
_FILLS_FRAME = 0.8  # a close view that is this much of the photo's side shows nothing new
_MOST_LOOKS = 200
_LIKELY, _SURE = 0.7, 0.8  # scores
_OUTSCORED = 0.22  # among clutter, what scores so much under the best leaf is seldom one
_MAIN_SUBJECT = 0.2  # the share of a photo from which even doubtful leaves are what it shows
_LEAST_SIDE = 32  # the root of a leaf's area in the photo's pixels, under which it shows no lesion
_SPECK, _SCRAP = 0.1, 0.22  # the same root, as shares of the photo's
_PARTLY_GREEN, _MOSTLY_GREEN, _ALL_GREEN = 0.4, 0.6, 0.8  # shares of a leaf's area
_WITHOUT_GREEN = 0.6  # of its score
_SOLID = 0.8  # the share of its hull that one leaf fills
_MOST_SHARED = 0.4  # of a leaf's area, with better leaves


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
        return leaves or self.find_large(views)

    def find_large(self, views: Views) -> Detections:
        """In a view of a quarter of the pixels, which misses small leaves."""
        return self._in_whole(views, zoom=0.5)

    def find_closely(self, views: Views) -> Detections:
        return self.closer(views, self.find(views))

    def closer(self, views: Views, leaves: Detections) -> Detections:
        """The leaves after a look at each from close by, which parts those that touch.

        On a plain background, whatever else lies there gets a look too.
        """
        looks = [self._look_at(views, leaves[row]) for row in range(len(leaves))]
        leaves = _distinct(Detections.concatenate(looks), views.size)
        glance = foliage.with_purple_as_green(views.whole(fit_within(_GLANCE_SIDE)(views.size)))
        for _ in range(2):
            others = unclaimed_objects(glance, views.size, leaves.outlines.tolist())
            if not (len(leaves) or len(others)):
                others = foliage.green_patches(glance, views.size)
            looks = [self._around(views, box) for box in others[:_MOST_LOOKS]]
            count = len(leaves)
            leaves = _distinct(Detections.concatenate([leaves, *looks]), views.size)
            if len(leaves) == count:
                break
        if len(others):
            leaves = _with_ovals(leaves, glance, views.size)
        if not is_plain(glance):
            leaves = _without_clutter(self._surer_than(leaves, views, glance) or leaves, views.size)
            leaves = Detections.concatenate(
                [self._from_afar(glance, views.size, leaves[row]) for row in range(len(leaves))]
            )
        has_subject = any(
            _is_subject(leaves[row], glance, views.size) for row in range(len(leaves))
        )
        return leaves if has_subject else Detections()

    def _in_whole(self, views: Views, zoom: float) -> Detections:
        aspect = max(views.size) / min(views.size)
        shape = min(_SHAPES, key=lambda shape: abs(math.log(shape[0] / shape[1] / aspect)))
        long, short = (math.ceil(side * zoom / 32) * 32 for side in shape)
        if views.size[0] >= views.size[1]:
            found = self._run(views.whole((long, short))).rescaled((long, short), views.size)
        else:
            lying = np.asarray(cv2.transpose(views.whole((short, long))), np.uint8)
            found = self._run(lying).transformed([[0, 1], [1, 0]])
            found = found.rescaled((short, long), views.size)
        return _distinct(found, views.size)

    def _look_at(self, views: Views, leaf: Detections) -> Detections:
        """What a close view shows in a leaf's place. If nothing, only a likely leaf stays."""
        box = leaf.xyxy[0]
        if _close_side(box) > _FILLS_FRAME * root_area(views.size) and not _ragged(leaf).any():
            return leaf
        found = self._around(views, box)
        if leaf.scores[0] < _LIKELY or _covered_share(leaf, found, views.size) > 0.3:
            return found or leaf[: int(_close_side(box) > root_area(views.size))]
        return Detections.concatenate([leaf, found])

    def _surer_than(self, leaves: Detections, views: Views, glance: Pixels) -> Detections:
        """If all are doubtful and small, a closer search may find the leaf that clutter hid."""
        area = sum(map(masks.enclosed_area, leaves.outlines))
        if len(leaves.above(_SURE)) or area > _MAIN_SUBJECT * math.prod(views.size):
            return Detections()
        boxes = [*foliage.green_patches(glance, views.size)]
        if len(leaves) and root_area(views.size) > _SIDE:  # or `find` has had this view
            boxes += [*self._in_whole(views, zoom=2).xyxy[:3]]
        sure = Detections.concatenate([self._around(views, box) for box in boxes]).above(_SURE)
        sides = np.sqrt([masks.enclosed_area(outline) for outline in sure.outlines])
        return _distinct(sure[sides >= _SPECK * root_area(views.size)], views.size)

    def _from_afar(self, glance: Pixels, size: Size, leaf: Detections) -> Detections:
        """A near leaf's outline may spill onto a dish under it. From afar it seldom does."""
        outline = masks.rescaled(leaf.outlines[0], size, size_of(glance))
        box, green = outline.bounds, foliage.green_share(glance, outline)
        zoom = _FAR_SHARE * _SIDE / max(geometry.extents(box).max(), 1)
        if zoom > 1 or green >= _ALL_GREEN:
            return leaf
        small = resized(glance, fit_within(round(zoom * max(size_of(glance))))(size_of(glance)))
        shift = _SIDE / 2 - zoom * geometry.centres(box)
        view = warped(small, np.eye(2), shift.round(), (_SIDE, _SIDE), fill=_GREY)
        found = self._run(view).above(_LIKELY)[:1]
        if not found or foliage.green_share(view, found.outlines[0]) < green + _GREENER:
            return leaf
        found = found.shifted(*-shift.round()).rescaled(size_of(small), size).clipped(size)
        return found if _covered_share(found, leaf, size) > 0.8 else leaf

    def _around(self, views: Views, box: Floats) -> Detections:
        """The leaves that a close view of `box` shows whole, and that reach into the box."""
        side = _close_side(box)
        room = np.subtract(views.size, side).clip(min=0)
        corner = (geometry.centres(box) - side / 2).clip(0, room)
        crop, shown = views.crop(np.concatenate([corner, corner + side]), _SIDE / side)
        view, step = resized(crop, (_SIDE, _SIDE)), geometry.extents(shown) / _SIDE
        is_seam = np.abs(shown - (0, 0, *views.size)) > step.max()

        def wanted(found: Detections) -> Detections:
            found = found.transformed(np.diag(step), shown[:2])
            inwards = (found.xyxy - shown) * (1, 1, -1, -1)
            at_seam = (is_seam & (inwards < 3 * step.max())).any(axis=1)
            smaller = np.minimum(geometry.area(found.xyxy), geometry.area(box)).clip(min=1)
            in_box = geometry.intersection(found.xyxy, box) / smaller > 0.5
            return found[~at_seam & in_box].clipped(views.size)

        found = wanted(self._run(view))
        if _ragged(found).any():
            # Slanting leaves side by side have nearly one box, but not once they are turned.
            turn, middle = geometry.turning(math.pi / 4) * 0.85, np.full(2, _SIDE / 2)
            turned = self._run(warped(view, turn, middle - turn @ middle, (_SIDE, _SIDE)))
            back = np.linalg.inv(turn)
            found = Detections.concatenate(
                [found, wanted(turned.transformed(back, middle - back @ middle))]
            )
        return found

    def _run(self, pixels: Pixels) -> Detections:
        pixels = foliage.with_purple_as_green(pixels)
        found: Detections = self.runtime.run([pixels], self.threshold)[0]
        found = found[found.outlined & (found.scores >= self.threshold)]
        weights = [_plausibility(pixels, outline) for outline in found.outlines]
        return found.replace(scores=found.scores * weights, class_scores=None).above(self.threshold)


def size_for_finding(size: Size) -> Size:
    """A copy of this size serves the first looks at a photo."""
    return reduced_size(size, _GLANCE_SIDE / max(size))


def _plausibility(view: Pixels, leaf: Outline) -> float:
    """Among clutter, fur, wood and skin pass for dead leaves, so those need a higher score."""
    greenness = min(1, foliage.green_share(view, leaf) / _PARTLY_GREEN)
    if greenness == 1 or (is_plain(view) and not is_cut(leaf, size_of(view))):
        return 1
    return _WITHOUT_GREEN + (1 - _WITHOUT_GREEN) * greenness


def _close_side(box: Floats) -> float:
    return max(float(geometry.extents(box).max()), 8) / _CLOSE_SHARE


def _with_ovals(leaves: Detections, glance: Pixels, size: Size) -> Detections:
    """A green oval on a plain background is a leaf, though the model sees no veins or spots."""
    outlines = foliage.green_ovals(glance, size)
    boxes, count = [outline.bounds for outline in outlines], len(outlines)
    ovals = Detections(boxes, ["leaf"] * count, [1] * count, outlines=outlines)
    shares = np.array([_covered_share(ovals[row], leaves, size) for row in range(count)])
    greens = np.array([_green_share(glance, oval, size) for oval in outlines])
    # An oval whose green is claimed already is a leaf on a dish.
    missed = (shares < 0.7) & (greens - shares > 0.2)
    return _distinct(Detections.concatenate([leaves, ovals[missed]]), size)


def _without_clutter(leaves: Detections, size: Size) -> Detections:
    """Beside a far better leaf, a doubtful one is seldom a leaf; least so at the frame's edge."""
    leaves = leaves.above(leaves.scores.max(initial=0) - _OUTSCORED)
    cut = np.array([is_cut(outline, size) for outline in leaves.outlines], bool)
    if not len(leaves[~cut].above(_SURE)):
        return leaves
    areas = np.array([masks.enclosed_area(outline) for outline in leaves.outlines])
    return leaves[~cut | (leaves.scores >= _SURE) | (areas > _MAIN_SUBJECT * math.prod(size))]


def _is_subject(leaf: Detections, glance: Pixels, size: Size) -> bool:
    """Whether a photo may have been taken of this leaf. Any scene has some doubtful scrap."""
    outline, score = leaf.outlines[0], leaf.scores[0]
    side = math.sqrt(masks.enclosed_area(outline))
    share = side / root_area(size)
    if side < _LEAST_SIDE or (share < _SCRAP and score < _LIKELY and is_cut(outline, size)):
        return False
    if score >= _SURE:
        return True
    green = _green_share(glance, outline, size)
    if is_plain(glance):
        return share >= _SCRAP or green >= _PARTLY_GREEN
    return share >= _SPECK and green >= _MOSTLY_GREEN


def _green_share(glance: Pixels, leaf: Outline, size: Size) -> float:
    return foliage.green_share(glance, masks.rescaled(leaf, size, size_of(glance)))


def _ragged(leaves: Detections) -> Flags:
    """Which outlines fill so little of their hulls that they may hold several leaves."""
    return _solidities(leaves) < _SOLID


def _solidities(leaves: Detections) -> Floats:
    hulls = (
        cv2.convexHull(np.concatenate(outline.rings).astype(np.float32))
        for outline in leaves.outlines
    )
    areas = [masks.enclosed_area(outline) for outline in leaves.outlines]
    return np.divide(areas, [max(cv2.contourArea(hull), 1) for hull in hulls])


def _encoded(leaves: Detections, size: Size) -> list[Rle]:
    small = fit_within(2 * _SIDE)(size)
    return [masks.rescaled(outline, size, small).rle(small) for outline in leaves.outlines]


def _shared(leaf: Rle, others: list[Rle]) -> float:
    """The share of a leaf's area that the others cover."""
    area = union_area([leaf])
    return (area + union_area(others) - union_area([leaf, *others])) / area if area else 1


def _covered_share(leaf: Detections, others: Detections, size: Size) -> float:
    return _shared(_encoded(leaf, size)[0], _encoded(others, size))


def _distinct(leaves: Detections, size: Size) -> Detections:
    """NMS on masks: a leaf goes if better ones cover much of it. A ragged one ranks lower."""
    if len(leaves) < 2:
        return leaves
    leaves = leaves[np.argsort(-leaves.scores * _solidities(leaves).clip(max=0.9) ** 2)]
    kept, taken = [], list[Rle]()
    for row, leaf in enumerate(_encoded(leaves, size)):
        if _shared(leaf, taken) <= _MOST_SHARED:
            kept.append(row)
            taken = union([*taken, leaf])
    return leaves[kept].best_first()
