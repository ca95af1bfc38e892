"""Telling leaves from a plain background by colour, whatever the shadows."""

import cv2
import numpy as np
from scipy import ndimage

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats
from detect.images import fit_within, resized, size_of

_WORKING_SIDE = 768
_RIM = 0.03  # of each side: where the background is sampled
# Distances between tints. Foliage lies 0.2 to 0.5 from grey.
_SAME_TINT, _LEAST_CONTRAST, _FULL_CONTRAST = 0.11, 0.1, 0.3


class NoLeafError(Exception):
    """No leaf can be told from the background. The message is the reason, for the table."""


def leaf_mask(pixels: Pixels, boxes: Floats) -> Flags:
    """The pixels of leaves, with any holes. `boxes` are their lesions."""
    small = resized(pixels, fit_within(_WORKING_SIDE)(size_of(pixels)))
    lab = cv2.cvtColor(cv2.GaussianBlur(small, (0, 0), 1), cv2.COLOR_RGB2LAB).astype(np.float32)
    # Chroma over lightness hardly changes in a shadow. The constant keeps black's noise from passing for colour.
    tint = (lab[..., 1:] - 128) / (lab[..., :1] / 2.55 + 30)
    rim = np.ones(small.shape[:2], bool)
    down, across = (max(1, round(side * _RIM)) for side in small.shape[:2])
    rim[down:-down, across:-across] = False
    background = np.median(tint[rim], axis=0)
    if background[0] < -0.06 and background[1] > 0.1:
        raise NoLeafError("foliage reaches the photo's edges")
    # In a shadow, a coloured cloth keeps its hue but loses up to half of its tint.
    share = (tint @ background / (background @ background + 1e-6)).clip(0.6, 1)
    offset = tint - share[..., None] * background
    distance = cv2.magnitude(offset[..., 0], offset[..., 1])
    if (distance[rim] < _SAME_TINT).mean() < 0.7:
        raise NoLeafError("the background is not plain")

    levels = (np.minimum(distance / _FULL_CONTRAST, 1) * 255).astype(np.uint8)
    cut = max(
        cv2.threshold(levels, 0, 255, cv2.THRESH_OTSU)[0], 255 * _LEAST_CONTRAST / _FULL_CONTRAST
    )
    # Shadows lit by the sky turn blue or violet, which no leaf does.
    bluer = (offset[..., 1] < 0) & (offset[..., 0] > -_SAME_TINT) & (tint[..., 1] < 0)
    coloured = (levels > cut) & ~bluer
    mask = cv2.morphologyEx(
        (coloured & ~_is_tinted_shadow(lab[..., 0], distance, coloured, rim)).astype(np.uint8),
        cv2.MORPH_OPEN,
        np.ones((3, 3), np.uint8),
    )
    mask = filled(
        cv2.morphologyEx(
            mask, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
        )
    )
    _, regions, sizes, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    areas = sizes[1:, cv2.CC_STAT_AREA]
    is_leaf = np.append(False, areas >= max(mask.size / 2000, areas.max(initial=0) / 20))
    if not is_leaf.any():
        raise NoLeafError("nothing stands out from the background")
    leaves = is_leaf.take(np.asarray(regions, np.int32))
    touching = [
        leaves[window(box, 1)].any()
        for box in geometry.rescaled(boxes, size_of(pixels), size_of(small))
    ]
    if sum(touching) < len(touching) / 2:
        raise NoLeafError("most lesions lie outside what looks like leaf")
    return np.asarray(cv2.resize(leaves.astype(np.uint8) * 255, size_of(pixels))) > 127


def _is_tinted_shadow(
    lightness: np.ndarray, distance: np.ndarray, coloured: Flags, rim: Flags
) -> np.ndarray:
    """Light through a leaf colours its shadow on a pale background. That is paler, and far weaker in tint."""
    if not coloured.any():
        return coloured
    leaf, background = np.median(lightness[coloured]), np.median(lightness[rim])
    return (distance < 0.45 * np.median(distance[coloured])) & (
        lightness > leaf + 0.25 * abs(background - leaf)
    )


def filled(mask: np.ndarray) -> np.ndarray:
    """A mask of bytes, without its holes."""
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(mask.copy(), outlines, -1, 1, cv2.FILLED)


def window(box: Floats, margin: float | Floats = 0) -> tuple[slice, slice]:
    """The rows and columns of a box: at least one of each."""
    left, top, right, bottom = (
        np.rint(box + np.array([-1, -1, 1, 1]) * margin).clip(min=0).astype(int).tolist()
    )
    return slice(min(top, max(bottom - 1, 0)), max(bottom, 1)), slice(
        min(left, max(right - 1, 0)), max(right, 1)
    )


def numbered(leaves: Flags) -> tuple[np.ndarray, int]:
    """Each separate leaf's pixels as its number, from 1 in the order of their tops; and how many there are."""
    return ndimage.label(leaves, np.ones((3, 3)))
