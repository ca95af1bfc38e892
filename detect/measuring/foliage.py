"""What a leaf's colours say, where the leaf finder is unsure."""

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats, Size
from detect.core.outline import Outline
from detect.images import fit_within, resized, size_of
from detect.measuring.masks import enclosed_area, patches, region, rescaled
from detect.measuring.plain_background import NothingStandsOutError, objects_on_plain_background

_LEAF_GREEN = np.array([65, 115, 45])
# OpenCV's hue (0 to 180), saturation and value.
_GREEN = (25, 50, 25), (95, 255, 255)
_PURPLE = (130, 70, 20), (175, 255, 160)


def green_share(pixels: Pixels, leaf: Outline) -> float:
    """How much of it is green or yellow."""
    window = geometry.window_around(leaf.bounds, size_of(pixels))
    if not (inside := leaf.mask(window)).any():
        return 0
    return float(_within(pixels[region(window)], *_GREEN)[inside].mean())


def green_around(pixels: Pixels, boxes: Floats, reach: int = 12) -> Floats:
    """For each box, how much of what lies within `reach` pixels around it is green or yellow."""
    size, is_green = size_of(pixels), _within(pixels, *_GREEN)

    def share(box: Floats) -> float:
        outer, inner = (
            is_green[region(geometry.window_around(box, size, margin))] for margin in (reach, 0)
        )
        return (np.count_nonzero(outer) - np.count_nonzero(inner)) / max(outer.size - inner.size, 1)

    return np.array(list(map(share, boxes)), float)


def green_beside(pixels: Pixels, boxes: Floats) -> float:
    """How much of the photo outside the boxes is green or yellow."""
    is_green, is_outside = _within(pixels, *_GREEN), np.ones(pixels.shape[:2], bool)
    for box in boxes:
        is_outside[region(geometry.window_around(box, size_of(pixels)))] = False
    return float(is_green[is_outside].mean()) if is_outside.any() else 0


def green_patches(pixels: Pixels, size: Size) -> Floats:
    """The boxes of the three largest that don't reach the edge of the photo of `size`."""
    small = resized(pixels, fit_within(384)(size_of(pixels)))
    is_green = _within(small, *_GREEN).view(np.uint8)
    solid = cv2.morphologyEx(is_green, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    boxes, areas = patches(solid > 0)
    is_inner = (boxes != (0, 0, *size_of(small))).all(axis=1)
    return geometry.rescaled(boxes[is_inner & (areas > 100)][:3], size_of(small), size)


def green_ovals(pixels: Pixels, size: Size) -> list[Outline]:
    """Those on a plain background, on the photo of `size`. Notes, rulers and lids are none."""
    try:
        objects = objects_on_plain_background(pixels, size_of(pixels))
    except NothingStandsOutError:
        return []
    ovals = (part for part in objects if _is_oval(part) and green_share(pixels, part) > 0.6)
    return [rescaled(oval, size_of(pixels), size) for oval in ovals]


def _is_oval(outline: Outline) -> bool:
    ring, area = max(outline.rings, key=len).astype(np.float32), enclosed_area(outline)
    width, length = sorted(cv2.minAreaRect(ring)[1])
    is_convex = area > 0.92 * cv2.contourArea(cv2.convexHull(ring))
    return is_convex and area < 0.85 * width * length and length > 1.15 * width


def with_purple_as_green(pixels: Pixels) -> Pixels:
    """Purple leaves are rare in training, so dark purple is shown as green, unless it is ground."""
    is_purple = _within(pixels, *_PURPLE)
    rim = np.concatenate([is_purple[0], is_purple[-1], is_purple[:, 0], is_purple[:, -1]])
    if is_purple.mean() < 0.01 or rim.mean() > 0.3:
        return pixels
    is_green = _within(pixels, *_GREEN)
    green = np.median(pixels[is_green], axis=0) if is_green.mean() > 0.05 else _LEAF_GREEN
    brightness = pixels[is_purple].max(axis=1, keepdims=True)
    recoloured = pixels.copy()
    recoloured[is_purple] = (brightness / np.median(brightness) * green).clip(max=255)
    return recoloured


def _within(pixels: Pixels, low: tuple[int, ...], high: tuple[int, ...]) -> Flags:
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
    return np.asarray(cv2.inRange(hsv, np.array(low), np.array(high)) > 0)
