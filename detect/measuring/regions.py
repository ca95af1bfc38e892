"""The spot around a point, by colour alone.

As with maximally stable extremal regions (Matas et al. 2002), a threshold sweeps over the image,
here over each pixel's difference from the colour at the point, and a good region is one that
hardly changes as it does.
"""

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.instances import Detections
from detect.images import resized, size_of

_SIDE = 96  # of each view around the point, in pixels
_NARROWEST_VIEW, _VIEW_STEP = 48, 2.5
_LIGHTNESS_WEIGHT = 0.4  # shade changes lightness more than colour
_LEVELS = 4 * 1.25 ** np.arange(14)  # of the difference, in units of CIELAB
_NOISE = 30  # a difference that says little
_FEWEST_PIXELS = 9
_RIM = np.ones((5, 5), np.uint8)


def spots_around(pixels: Pixels, x: float, y: float) -> Detections:
    """Boxes of regions that hold the point, each scored from 0 to 1 by how well it stands out."""
    size, parts = size_of(pixels), []
    side = float(_NARROWEST_VIEW)
    while side < 2 * _VIEW_STEP * max(size):
        left, top, right, bottom = geometry.window_around(np.array([x, y, x, y]), size, side / 2)
        width, height = right - left, bottom - top
        scale = min(1, _SIDE / max(width, height))
        shown = max(1, round(width * scale)), max(1, round(height * scale))
        stride = max(1, int(0.5 / scale))
        view = resized(np.ascontiguousarray(pixels[top:bottom:stride, left:right:stride]), shown)
        seed = (np.array([x - left, y - top]) * shown / (width, height)).astype(int)
        is_cut = np.array([left > 0, top > 0, right < size[0], bottom < size[1]])
        found = _regions(view, np.minimum(seed, np.subtract(shown, 1)), is_cut)
        parts.append(found.rescaled(shown, (width, height)).shifted(left, top))
        if not is_cut.any():
            break
        side *= _VIEW_STEP
    return Detections.concatenate(parts)


def in_lab(pixels: Pixels) -> np.ndarray:
    """CIELAB with less weight on lightness, so that distances tell tissues apart."""
    lab = np.asarray(cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2LAB))
    return lab * np.array([_LIGHTNESS_WEIGHT, 1, 1], np.float32)


def _regions(view: Pixels, seed: np.ndarray, is_cut: np.ndarray) -> Detections:
    """`is_cut` tells the sides at which the photo goes on.

    A region that reaches one of those, or two of the photo's edges, is its background.
    """
    (x, y), (width, height) = seed.tolist(), size_of(view)
    lab = cv2.GaussianBlur(in_lab(view), (0, 0), 0.8)
    difference = np.linalg.norm(lab - lab[y, x], axis=2)
    boxes, scores = [], []
    for level in _LEVELS:
        filled = np.zeros((height + 2, width + 2), np.uint8)
        near = (difference <= level).view(np.uint8)
        flags = 4 | cv2.FLOODFILL_MASK_ONLY | 1 << 8
        area, _, _, bounds = cv2.floodFill(near, filled, (x, y), (1,), flags=flags)
        left, top, right, bottom = *bounds[:2], bounds[0] + bounds[2], bounds[1] + bounds[3]
        reaches = np.array([left == 0, top == 0, right == width, bottom == height])
        if (reaches & is_cut).any() or reaches.sum() > 1:
            break
        inside = filled[1:-1, 1:-1]
        rim = cv2.dilate(inside, _RIM) > inside
        if area >= _FEWEST_PIXELS:
            edge = inside > cv2.erode(inside, _RIM)
            around, within = difference[rim].mean(), difference[edge].mean()
            boxes.append([left, top, right, bottom])
            fill = area / (bounds[2] * bounds[3])
            scores.append((around - within) / (around + _NOISE) * fill)
    # A region ends within the blur of the spot's edge.
    widened = np.reshape(boxes, (-1, 4)) + 0.5 * np.array([-1, -1, 1, 1])
    return Detections(widened, [""] * len(boxes), scores).clipped((width, height))
