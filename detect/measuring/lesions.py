"""Which pixels inside the boxes are lesion.

No colour is assumed. Each photo shows its own: the boxes' middles are lesion, and their surroundings are not.
"""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats
from detect.measuring.leaves import filled, window

_BINS = (16, 48, 48)  # of lightness, and of each of a and b from 80 to 176


def lesion_map(pixels: Pixels, boxes: Floats, leaf: Flags) -> NDArray[np.int32]:
    """Each lesion pixel as its box's number from 1. Where boxes overlap, it is the smallest one's.

    `leaf` is the mask of the leaves; it is empty if none was found.
    """
    owners = np.zeros(pixels.shape[:2], np.int32)
    if not len(boxes):
        return owners
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)

    def colours(region: tuple[slice, slice]) -> np.ndarray:
        own = lab[region].astype(np.int32)
        chroma = ((own[..., 1:] - 80) // 2).clip(0, _BINS[1] - 1)
        return (own[..., 0] // 16 * _BINS[1] + chroma[..., 0]) * _BINS[2] + chroma[..., 1]

    boxed = np.zeros(owners.shape, bool)
    for box in boxes:
        boxed[window(box)] = True
    middles = [own[_radii(own.shape) <= 1] for own in map(colours, map(window, boxes))]
    inside, off_leaf = _density(middles), ~leaf if leaf.any() else leaf
    rings = [window(box, 2 + 0.3 * np.sqrt(geometry.area(box))) for box in boxes]

    def evidence_against(others: Flags) -> Floats:
        outside = _density([colours(ring)[others[ring] & ~boxed[ring]] for ring in rings])
        return np.log((inside + 1e-7) / (outside + 1e-7)).clip(-3, 3).astype(np.float32)

    against_tissue, against_background = evidence_against(~off_leaf), evidence_against(off_leaf)

    for row in np.argsort(-geometry.area(boxes)):
        own = colours(region := window(boxes[row]))
        # Off the leaf, only a colour that the background lacks is dead tissue.
        evidence = np.where(off_leaf[region], against_background[own] - 1.5, against_tissue[own])
        # A lesion is likelier in the middle of its box than in a corner.
        odds = cv2.GaussianBlur(evidence, (0, 0), 0.5 + min(own.shape) / 60) + 2.5 * (
            0.6 - _radii(own.shape)
        )
        owners[region][filled((odds > 0).astype(np.uint8)) > 0] = row + 1
    return owners


def _radii(shape: tuple[int, ...]) -> Floats:
    """Each pixel's distance from the middle, which is 1 on the inscribed ellipse."""
    rows, columns = ((np.arange(side) + 0.5) * 2 / side - 1 for side in shape)
    return np.hypot(rows[:, None], columns)


def _density(samples: list[np.ndarray]) -> Floats:
    """Colours' smoothed shares. A large box counts by its side and not its area, so small ones are heard too."""
    weights = np.concatenate([np.full(len(own), max(len(own), 1) ** -0.5) for own in samples])
    counts = (
        np.bincount(np.concatenate(samples), weights, np.prod(_BINS))
        .reshape(_BINS)
        .astype(np.float32)
    )
    return ndimage.gaussian_filter(counts, (0.7, 1, 1), truncate=3).ravel() / max(
        counts.sum(), 1e-9
    )
