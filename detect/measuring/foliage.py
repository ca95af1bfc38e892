"""What a leaf's colours say, where the leaf finder is unsure."""

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.outline import Outline
from detect.images import size_of
from detect.measuring.masks import region

_LEAF_GREEN = np.array([65, 115, 45])
_LEAST_GREEN = 0.05  # of a leaf's area
# OpenCV's hue (0 to 180), saturation and value.
_GREEN = (25, 50, 25), (95, 255, 255)
_PURPLE = (130, 70, 20), (175, 255, 160)


def shows_green(pixels: Pixels, leaf: Outline) -> bool:
    """Whether some of it is green or yellow."""
    window = geometry.window_around(leaf.bounds, size_of(pixels))
    if not (inside := leaf.mask(window)).any():
        return False
    is_green = _within(pixels[region(window)], *_GREEN)
    return bool(is_green[inside].mean() >= _LEAST_GREEN)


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


def _within(pixels: Pixels, low: tuple[int, ...], high: tuple[int, ...]) -> geometry.Flags:
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
    return np.asarray(cv2.inRange(hsv, np.array(low), np.array(high)) > 0)
