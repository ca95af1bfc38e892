"""Plain backgrounds, and what stands out from one by its colour, whatever the shadows.

That is how organs are found that no model outlines, such as fruit and roots.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats, Size
from detect.core.outline import Outline
from detect.images import fit_within, resized, size_of
from detect.measuring import masks

Colour = tuple[int, int, int]
_WORKING_SIDE, _GLANCE_SIDE = 768, 192
_SMOOTH = 5  # levels of lightness between a pixel and those around it
_RIM = 0.03  # of each side: where the background is sampled
# Distances between tints. Foliage lies 0.2 to 0.5 from grey.
_SAME_TINT, _LEAST_CONTRAST, _FULL_CONTRAST = 0.11, 0.1, 0.3


class NothingStandsOutError(Exception):
    """The message is the reason, for the table."""


def objects_on_plain_background(pixels: Pixels, size: Size) -> list[Outline]:
    """Each separate object without its holes, on the photo of `size` that `pixels` is a copy of."""
    small = resized(pixels, fit_within(_WORKING_SIDE)(size_of(pixels)))
    mask = _coloured(small).astype(np.uint8)
    opened = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    solid = masks.filled(cv2.morphologyEx(opened, cv2.MORPH_CLOSE, disc) > 0)
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(solid.view(np.uint8), connectivity=4)
    areas = stats[1:, cv2.CC_STAT_AREA]
    objects = []
    for number in 1 + np.flatnonzero(areas >= max(mask.size / 2000, areas.max(initial=0) / 20)):
        left, top, width, height, _ = stats[number].tolist()
        part = numbers[top : top + height, left : left + width] == number
        if outline := Outline.from_mask(part, left, top):
            objects.append(masks.rescaled(outline, size_of(small), size))
    if not objects:
        raise NothingStandsOutError("nothing stands out from the background")
    return objects


def is_plain(pixels: Pixels) -> bool:
    """Whether all around its rim the photo shows one plain background."""
    width, height = size = size_of(pixels)
    corners = np.array([(0.08, 0.08), (0.92, 0.08), (0.92, 0.92), (0.08, 0.92)])
    return backdrop_of(pixels, size, [Outline([corners * (width, height)])]) is not None


def unclaimed_objects(pixels: Pixels, size: Size, leaves: Sequence[Outline]) -> Floats:
    """The boxes of what stands out from a plain background besides `leaves`, largest first."""
    small = resized(pixels, fit_within(2 * _GLANCE_SIDE)(size_of(pixels)))
    try:
        coloured = _coloured(small)
    except NothingStandsOutError:
        return np.zeros((0, 4))
    on_small = [masks.rescaled(leaf, size, size_of(small)) for leaf in leaves]
    claimed = masks.painted(on_small, (0, 0, *size_of(small))).view(np.uint8)
    square = np.ones((3, 3), np.uint8)
    rest = coloured & (cv2.dilate(claimed, square) == 0)
    boxes, areas = masks.patches(cv2.morphologyEx(rest.view(np.uint8), cv2.MORPH_OPEN, square) > 0)
    least = max(20, min(map(masks.enclosed_area, on_small), default=0) / 5)
    return geometry.rescaled(boxes[areas >= least], size_of(small), size)


def backdrop_of(pixels: Pixels, size: Size, leaves: Sequence[Outline]) -> Colour | None:
    """The colour around `leaves` on the photo of `size`, if it is plain but for shadows."""
    small = resized(pixels, fit_within(_GLANCE_SIDE)(size_of(pixels)))
    on_small = (masks.rescaled(leaf, size, size_of(small)) for leaf in leaves)
    covered = masks.filled(masks.painted(on_small, (0, 0, *size_of(small))))
    distance = cv2.distanceTransform((~covered).view(np.uint8), cv2.DIST_L2, 3)
    around = (distance > 3) & (distance < 16)
    if around.sum() < 20:
        return None
    lightness, tint = tints(small)
    offsets = np.linalg.norm(tint[around] - np.median(tint[around], axis=0), axis=1)
    grain = np.abs(lightness - cv2.blur(lightness, (3, 3)))[around]
    if np.mean((offsets < 1.5 * _SAME_TINT) & (grain < _SMOOTH)) < 0.85:
        return None
    red, green, blue = np.median(small[around], axis=0).astype(int).tolist()
    return red, green, blue


def tints(pixels: Pixels) -> tuple[masks.Values, masks.Values]:
    """Lightness from 0 to 255, and chroma over lightness, which hardly changes in a shadow."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)
    lightness, *chroma = (channel.astype(np.float32) for channel in cv2.split(lab))
    divisor = lightness / 2.55 + 30  # the constant keeps black's noise from passing for colour
    return lightness, np.asarray(cv2.merge([(axis - 128) / divisor for axis in chroma]), np.float32)


def _coloured(pixels: Pixels) -> Flags:
    """The pixels whose tint differs from that of the photo's rim."""
    lightness, tint = tints(np.asarray(cv2.GaussianBlur(pixels, (0, 0), 1)))
    rim = np.ones(lightness.shape, bool)
    down, across = (max(1, round(side * _RIM)) for side in pixels.shape[:2])
    rim[down:-down, across:-across] = False
    background = np.median(tint[rim], axis=0)
    if background[0] < -0.06 and background[1] > 0.1:
        raise NothingStandsOutError("foliage reaches the photo's edges")
    # In a shadow, a coloured cloth keeps its hue but loses up to half of its tint.
    share = (tint @ background / (background @ background + 1e-6)).clip(0.6, 1)
    offset = tint - share[..., None] * background
    distance = cv2.magnitude(offset[..., 0], offset[..., 1])
    if (distance[rim] < _SAME_TINT).mean() < 0.7:
        raise NothingStandsOutError("the background is not plain")

    levels = (np.minimum(distance / _FULL_CONTRAST, 1) * 255).astype(np.uint8)
    otsu, _ = cv2.threshold(levels, 0, 255, cv2.THRESH_OTSU)
    # Shadows lit by the sky turn blue or violet.
    bluer = (offset[..., 1] < 0) & (offset[..., 0] > -_SAME_TINT) & (tint[..., 1] < 0)
    coloured: Flags = (levels > max(otsu, 255 * _LEAST_CONTRAST / _FULL_CONTRAST)) & ~bluer
    if not coloured.any():
        return coloured
    # Light through a thin object colours its shadow, which is paler and far weaker in tint.
    inside, outside = np.median(lightness[coloured]), np.median(lightness[rim])
    is_weak = distance < 0.45 * np.median(distance[coloured])
    is_pale = lightness > inside + 0.25 * abs(outside - inside)
    return np.asarray(coloured & ~(is_weak & is_pale))
