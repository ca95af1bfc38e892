"""Small steps on masks and colours, inside one window of a photo."""

from collections.abc import Iterable, Sequence
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats, Size, Window
from detect.core.outline import Outline

_BINS = (16, 48, 48)  # of lightness, and of each of a and b from 80 to 176
Bins = NDArray[np.int32]
Values = NDArray[np.float32]


def region(window: Window) -> tuple[slice, slice]:
    """A window's rows and columns."""
    left, top, right, bottom = window
    return slice(top, bottom), slice(left, right)


def rescaled(outline: Outline, source: Size, target: Size) -> Outline:
    """The outline on the same photo at another size."""
    return outline.transformed(np.diag(np.divide(target, source)), (0, 0))


def enclosed_area(outline: Outline) -> float:
    """The area inside the outline's largest ring, with any holes."""
    return max(cv2.contourArea(ring.astype(np.float32)) for ring in outline.rings)


def painted(outlines: Iterable[Outline], window: Window) -> Flags:
    """The pixels of a window that any of the outlines covers."""
    left, top, right, bottom = window
    covered = np.zeros((bottom - top, right - left), bool)
    for outline in outlines:
        x0, y0, x1, y1 = outline.bounds
        x0, y0 = max(left, int(x0)), max(top, int(y0))
        x1, y1 = min(right, int(x1) + 1), min(bottom, int(y1) + 1)
        if x0 < x1 and y0 < y1:
            covered[y0 - top : y1 - top, x0 - left : x1 - left] |= outline.mask((x0, y0, x1, y1))
    return covered


def filled(mask: Flags) -> Flags:
    """A mask without its holes."""
    canvas = mask.astype(np.uint8)
    contours, _ = cv2.findContours(canvas, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray(cv2.drawContours(canvas, contours, -1, 1, cv2.FILLED)).view(bool)


def patches(mask: Flags) -> tuple[Floats, Floats]:
    """The boxes and areas of a mask's connected parts, largest first."""
    stats = np.asarray(cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:], np.float64)
    stats = stats[np.argsort(-stats[:, cv2.CC_STAT_AREA])]
    return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]), stats[:, cv2.CC_STAT_AREA]


def colour_bins(pixels: Pixels) -> Bins:
    """Each pixel's cell in a histogram of CIELAB colours."""
    lab = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB), np.uint8)
    lightness, a, b = np.moveaxis(lab, 2, 0)
    chroma_bin = ((np.arange(256, dtype=np.int32) - 80) // 2).clip(0, _BINS[1] - 1)
    coarse = (lightness // 16).astype(np.int32) * _BINS[1] + chroma_bin.take(a)
    return np.asarray(coarse * _BINS[2] + chroma_bin.take(b), np.int32)


def colour_shares(samples: Sequence[Bins]) -> Values:
    """Each cell's smoothed share. A sample counts by its root, so that small ones are heard too."""
    sizes = np.array([len(sample) for sample in samples])
    weights = np.repeat(sizes.clip(min=1) ** -0.5, sizes)
    counts = np.bincount(np.concatenate(samples), weights, np.prod(_BINS)).astype(np.float32)
    return np.asarray(_smoothed(counts) / max(float(counts.sum()), 1e-9), np.float32)


def _smoothed(counts: Values) -> Values:
    """A histogram, blurred along lightness and then along both axes of chroma."""
    blur = partial(cv2.GaussianBlur, borderType=cv2.BORDER_REFLECT)
    by_chroma = blur(counts.reshape(_BINS[0], -1), (1, 5), 0.7).T.reshape(*_BINS[1:], -1)
    return np.asarray(np.moveaxis(blur(by_chroma, (7, 7), 1), 2, 0).ravel(), np.float32)


def log_odds(shares: Values, other_shares: Values, limit: float) -> Values:
    """For each colour, how much likelier it is among the first than among the others."""
    return np.log((shares + 1e-7) / (other_shares + 1e-7)).clip(-limit, limit).astype(np.float32)
