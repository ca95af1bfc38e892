"""Labels that a colour rule makes, where a set has none or loose ones."""

import cv2
import numpy as np

from tools.recipes.pixels import Image, Mask, as_mask, blend, blurred, grown, solid


def greenness(pixels: Image) -> np.ndarray:
    """Green against red, whatever the light: about 0.15 on a leaf, and below 0 on dead tissue."""
    red, green, _ = cv2.split(blurred(pixels, 0.7).astype(np.float32))
    return (green - red) / (green + red + 30)


def discoloured(pixels: Image, leaf: Mask) -> tuple[Mask, Mask]:
    """The clear lesions of a leaf, and the doubtful blemishes apart from them."""
    green = greenness(pixels)
    inside = grown(leaf, -5)
    usual = float(np.median(green[leaf > 0]))
    healthy = as_mask(green > usual - 0.02) & leaf
    loss = (_spread(green, healthy, 20) - green) / (max(usual, 0.04) + 0.1)
    smooth = blurred(pixels, 1).astype(np.float32)
    is_paler = (smooth - _spread(smooth, healthy, 20))[..., 1:].min(axis=2) > 10
    loss[is_paler & (green > 0.02)] = 0  # gloss
    doubtful = _without_lines(as_mask(loss > 0.16) & inside)
    candidates = _without_lines(as_mask(loss > 0.27) & inside)
    cores = as_mask((loss > 0.42) & (green < 0.025))
    count, parts, stats, _ = cv2.connectedComponentsWithStats(candidates)
    is_lesion = np.bincount(parts[cores > 0], minlength=count) >= 3
    is_lesion &= stats[:, cv2.CC_STAT_AREA] >= 10
    is_lesion[0] = False
    thickness = np.zeros(count, np.float32)
    depth = cv2.distanceTransform(candidates, cv2.DIST_L2, 3)
    np.maximum.at(thickness, parts[candidates > 0], depth[candidates > 0])
    length = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
    is_lesion &= (length < 7 * thickness) | (thickness > 4.5)  # else a vein, or the leaf's rim
    # Regrown through the leaf's margin, which is left out above since outlines stray.
    lesions = grown(as_mask(is_lesion[parts]), 4) & as_mask(loss > 0.27) & leaf
    _, blemishes = cv2.connectedComponents(doubtful)
    apart = ~np.isin(blemishes, np.unique(blemishes[lesions > 0]))
    return lesions, doubtful & as_mask(apart)


def dark_specks(pixels: Image, leaf: Mask) -> Mask:
    """Small dark dots, which differ too little in hue for `discoloured`."""
    green = blurred(pixels[..., 1], 0.6)
    dark = as_mask(green < 0.85 * cv2.medianBlur(green, 15)) & grown(leaf, -3)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(dark)
    _, _, width, height, area = stats.T
    is_dot = (area >= 4) & (area > 0.4 * np.maximum(width, height) ** 2)
    return as_mask(is_dot[parts]) & dark


def lesions_in_boxes(pixels: Image, boxes: np.ndarray) -> Mask | None:
    """The discoloured regions that loose boxes mean; None unless every box holds a clear one."""
    green = greenness(pixels)
    usual = float(np.percentile(green, 70))
    count, parts = cv2.connectedComponents(_without_lines(as_mask(green < usual * 0.4 - 0.015)))
    areas = np.bincount(parts.ravel(), minlength=count)
    chosen = np.zeros(count, bool)
    for left, top, right, bottom in np.rint(boxes).astype(int):
        boxed = parts[top:bottom, left:right]
        within = np.bincount(boxed.ravel(), minlength=count)
        meant = (within > 0.75 * areas) & (within > 0.03 * boxed.size)
        meant[0] = False
        if within[meant].sum() < 0.08 * boxed.size:
            return None
        chosen |= meant
    return as_mask(chosen[parts]) if usual > 0.04 else None


def blade_on_paper(pixels: Image) -> Mask | None:
    """The one leaf on a colourless background, if that is what the photo shows."""
    yellowness = cv2.cvtColor(blurred(pixels, 1), cv2.COLOR_RGB2LAB)[..., 2]
    coloured = as_mask(yellowness > 128 + 17)
    blade = solid(coloured)
    rest = grown(blade, 4) == 0
    if not 0.03 < blade.mean() < 0.85 or coloured[rest].mean() > 0.002:
        return None
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    hull = cv2.contourArea(cv2.convexHull(cv2.findNonZero(blade)))
    is_plain = grey[rest].std() < 28 and grey[rest].mean() > 110
    return blade if is_plain and blade.sum() > 0.85 * hull else None


def healed(pixels: Image, leaf: Mask, spots: Mask) -> Image:
    """With `spots` painted over in the colour around them and the texture beside them."""
    if not spots.any():
        return pixels
    covered = grown(spots, 3) & leaf
    sound = grown(leaf, -1) & (1 - covered)
    colour = _spread(pixels.astype(np.float32), sound, 5)
    detail = np.roll((pixels - colour) * sound[..., None], (17, 23), axis=(0, 1))
    patch = (colour + detail).clip(0, 255).astype(np.uint8)
    return blend(pixels, patch, np.minimum(blurred(covered * np.float32(1.4), 1.2), 1) * leaf)


def _spread(values: np.ndarray, known: Mask, sigma: float) -> np.ndarray:
    """Normalised convolution (Knutsson and Westin 1993), with the mean where nothing is near."""
    weight = known.astype(np.float32)
    nearby = blurred(weight, sigma)
    mean = np.float32(cv2.mean(values, known)[: 3 if values.ndim == 3 else 1])
    if values.ndim == 3:
        weight, nearby = weight[..., None], nearby[..., None]
    return (blurred(values * weight, sigma) + 0.003 * mean) / (nearby + 0.003)


def _without_lines(mask: Mask) -> Mask:
    return grown(grown(mask, -1), 1)
