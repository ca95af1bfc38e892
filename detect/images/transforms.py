"""Resizing, warping and equalising pixels."""

from collections.abc import Callable

import cv2
import numpy as np

from detect.core.detector import Pixels
from detect.core.geometry import Floats, Size

CLAHE_TILES, CLAHE_CLIP = 7, 3


def fit_within(side: float) -> Callable[[Size], Size]:
    """A `fit` that shrinks a photo until its long side is at most `side`."""

    def fit(size: Size) -> Size:
        scale = min(1, side / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))

    return fit


def resized(pixels: Pixels, size: Size) -> Pixels:
    """Resize without aliasing."""
    # Halving is OpenCV's fast case of area averaging; the rest, under a factor of two, is bilinear.
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = np.asarray(cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2)))
    return pixels if size_of(pixels) == size else np.asarray(cv2.resize(pixels, size))


def warped(
    pixels: Pixels, linear: Floats, shift: Floats, size: Size, fill: int | None = None
) -> Pixels:
    """A photo under the affine map of `geometry.mapped`.

    Beyond its edge lies the grey `fill`, or else the edge's colour.
    """
    # OpenCV puts pixel centres at whole numbers; our boxes put pixel edges there.
    matrix = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    mode = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
    return np.asarray(
        cv2.warpAffine(pixels, matrix, size, borderMode=mode, borderValue=[float(fill or 0)] * 3)
    )


def equalised(pixels: Pixels) -> Pixels:
    """CLAHE (Zuiderveld, Graphics Gems IV, 1994) on the lightness channel."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(CLAHE_CLIP, (CLAHE_TILES, CLAHE_TILES)).apply(lab[..., 0])
    return np.asarray(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB))


def size_of(pixels: Pixels) -> Size:
    return pixels.shape[1], pixels.shape[0]
