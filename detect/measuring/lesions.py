"""Outlines for boxes that have none, by colour.

No colour is assumed. Each photo shows them: the boxes' middles are lesion, and their surroundings
are not.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats, Size, Window
from detect.core.instances import Instances, Outlines
from detect.core.outline import Outline
from detect.images import size_of
from detect.measuring import masks
from detect.measuring.masks import region
from detect.measuring.plain_background import backdrop_of

_MOST_EVIDENCE = 3
_TRUST = 9  # log odds from outside a guess to inside it, which outweighs any colour


def outlined_by_colour[Rows: Instances](
    pixels: Pixels,
    instances: Rows,
    size: Size | None = None,
    leaves: Sequence[Outline] = (),
    guesses: Outlines | None = None,
) -> Rows:
    """The same rows, each with an outline. Those that have one keep it.

    Args:
        pixels: the photo, or a smaller copy of the photo of `size`.
        leaves: where they are known, the background in a box at a leaf's edge is left out.
        guesses: a model's outline or None for each row. Colour then only moves its edge.
    """
    bare = np.flatnonzero(~instances.outlined)
    if not len(bare):
        return instances
    copy_size = size_of(pixels)
    size = size or copy_size
    boxes = geometry.rescaled(instances.xyxy, size, copy_size)
    off_leaf = np.zeros(pixels.shape[:2], bool)
    if leaves:
        on_copy = (masks.rescaled(leaf, size, copy_size) for leaf in leaves)
        off_leaf = ~masks.filled(masks.painted(on_copy, (0, 0, *copy_size)))
    against_tissue, against_background = _evidence(pixels, boxes, off_leaf)
    is_plain = bool(leaves) and backdrop_of(pixels, size, leaves) is not None

    outlines = instances.outlines.copy()
    for row in bare:
        window = _window(boxes[row], copy_size)
        colours = masks.colour_bins(pixels[region(window)])
        outside = off_leaf[region(window)]
        # Off the leaf, only a colour that a plain background lacks is dead tissue.
        evidence = np.where(outside, against_background[colours] - 1.5, against_tissue[colours])
        smoothed = cv2.GaussianBlur(evidence, (0, 0), 0.5 + min(colours.shape) / 60)
        radii = _radii(colours.shape)
        # A lesion is likelier in the middle of its box than in a corner.
        prior = 2.5 * (0.6 - radii)
        if guesses is not None and guesses[row]:
            prior = _prior(masks.rescaled(guesses[row], size, copy_size).mask(window))
        is_lesion = smoothed + prior > 0
        if not is_plain and outside.mean() < 0.8:
            is_lesion &= ~outside
        if not is_lesion.any():
            is_lesion = radii <= max(0.5, radii.min())
        outline = Outline.from_mask(masks.filled(is_lesion), *window[:2])
        outlines[row] = outline and masks.rescaled(outline, copy_size, size)
    return instances.replace(outlines=outlines)


def _evidence(pixels: Pixels, boxes: Floats, off_leaf: Flags) -> tuple[masks.Values, masks.Values]:
    """Each colour's log odds of being lesion, against healthy tissue and against the background."""
    size = size_of(pixels)
    boxed = np.zeros(off_leaf.shape, bool)
    middles, tissue, background = [], [], []
    for box in boxes:
        inside = region(_window(box, size))
        boxed[inside] = True
        colours = masks.colour_bins(pixels[inside])
        middles.append(colours[_radii(colours.shape) <= 1])
    for box in boxes:
        around = region(_window(box, size, margin=2 + 0.3 * float(geometry.area(box)) ** 0.5))
        colours = masks.colour_bins(pixels[around])
        tissue.append(colours[~boxed[around] & ~off_leaf[around]])
        background.append(colours[~boxed[around] & off_leaf[around]])
    lesion = masks.colour_shares(middles)
    return (
        masks.log_odds(lesion, masks.colour_shares(tissue), _MOST_EVIDENCE),
        masks.log_odds(lesion, masks.colour_shares(background), _MOST_EVIDENCE),
    )


def _prior(guess: Flags) -> Floats:
    """Log odds that fall across the guess's edge, within a share of its thickness."""
    depth = cv2.distanceTransform(np.pad(guess, 1).view(np.uint8), cv2.DIST_L2, 3)
    softness = 0.5 + float(depth.max()) / 5
    soft = cv2.GaussianBlur(guess.astype(float), (0, 0), softness, borderType=cv2.BORDER_CONSTANT)
    return _TRUST * (np.asarray(soft, np.float64) - 0.55)


def _window(box: Floats, size: Size, margin: float = 0) -> Window:
    """The nearest whole pixels of a box: at least one."""
    widened = np.rint(box + np.array([-1, -1, 1, 1]) * margin)
    left, top, right, bottom = geometry.clipped(widened, size).astype(int).tolist()
    right, bottom = max(right, 1), max(bottom, 1)
    return min(left, right - 1), min(top, bottom - 1), right, bottom


def _radii(shape: tuple[int, ...]) -> Floats:
    """Each pixel's distance from the middle, which is 1 on the inscribed ellipse."""
    rows, columns = ((np.arange(side) + 0.5) * 2 / side - 1 for side in shape)
    return np.hypot(rows[:, None], columns)
