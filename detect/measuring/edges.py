"""Moving a model's coarse outline of a leaf to the leaf's edge in the pixels, and finding holes.

As in one round of GrabCut (Rother et al. 2004), the colours well inside the outline are compared
with those just outside it. Where they don't differ clearly, as among foliage, the outline stays.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Size
from detect.core.outline import Outline
from detect.images import fit_within, resized, size_of
from detect.measuring import masks
from detect.measuring.masks import Values, region

_WORKING_SIDE = 1024
_REACH = 0.025  # how far an outline may stray, as a share of its box's side
_MARGIN = 4  # reaches
_MOST_EVIDENCE, _CLEAR_EVIDENCE = 4, 1.5
_PLAIN_SPREAD, _SAME_COLOUR = 6, 12  # distances in OpenCV's 8-bit CIELAB
_LEAST_HOLE = 2e-4  # of the leaf's area


def snapped(pixels: Pixels, size: Size, leaves: Sequence[Outline]) -> list[Outline]:
    """The tissue of each leaf, without holes or overlaps. `pixels` may be a smaller copy."""
    boxes = np.array([leaf.bounds for leaf in leaves]).reshape(-1, 4)
    results = []
    for row, leaf in enumerate(leaves):
        margin = _MARGIN * _REACH * np.sqrt(geometry.area(boxes[row]))
        around = boxes[row] + np.array([-1, -1, 1, 1]) * margin
        window = geometry.window_around(
            geometry.rescaled(around, size, size_of(pixels)), size_of(pixels), margin=2
        )
        crop = pixels[region(window)]
        crop = resized(crop, fit_within(_WORKING_SIDE)(size_of(crop)))
        extent = geometry.rescaled(np.array(window, float), size_of(pixels), size)
        step = geometry.extents(extent) / size_of(crop)
        to_crop = np.diag(1 / step), -extent[:2] / step
        near = np.flatnonzero(geometry.intersection(extent, boxes) > 0).tolist()
        others = (leaves[other].transformed(*to_crop) for other in near if other != row)
        whole = (0, 0, *size_of(crop))
        coarse = masks.filled(leaf.transformed(*to_crop).mask(whole))
        tissue = Outline.from_mask(_tissue(crop, coarse, masks.painted(others, whole)))
        results.append(tissue.transformed(np.diag(step), extent[:2]) if tissue else leaf)
    return results


def _tissue(crop: Pixels, coarse: Flags, others: Flags) -> Flags:
    if coarse.all() or not coarse.any():
        return coarse
    depth = _depth(coarse)
    _, _, width, height = cv2.boundingRect(coarse.view(np.uint8))
    # A narrow leaf must keep a middle.
    reach = max(1, min(_REACH * (width * height) ** 0.5, 0.4 * float(depth.max())))
    depth /= reach
    rivals = _depth(others) / reach if others.any() else np.full_like(depth, -_MARGIN * 2)
    is_ours = depth >= rivals
    middle, ring = (depth > 1) & is_ours, (depth > -3) & (depth < -1) & (rivals < -1)
    if not (middle.any() and ring.any()):
        return coarse & is_ours

    colours = masks.colour_bins(crop)
    inside, outside = (masks.colour_shares([colours[part]]) for part in (middle, ring))
    evidence = masks.log_odds(inside, outside, _MOST_EVIDENCE).take(colours)
    if (
        np.mean(evidence[ring] < -_CLEAR_EVIDENCE) < 0.8
        or np.mean(evidence[middle] > _CLEAR_EVIDENCE) < 0.6
    ):
        return coarse & is_ours
    # The ring holds whatever part of the leaf the outline missed.
    outside = masks.colour_shares([colours[ring & (evidence < _CLEAR_EVIDENCE)]])
    evidence = masks.log_odds(inside, outside, _MOST_EVIDENCE).take(colours)
    # Outside, the outline's say is limited, so that a tip or stalk that it missed can join.
    odds = cv2.GaussianBlur(evidence, (0, 0), 0.8) + (2.5 * depth).clip(min=-2.5)
    blade = masks.filled(_parts_touching((odds > 0) & is_ours, middle))
    return blade & ~_holes(crop, blade, ring)


def _holes(crop: Pixels, blade: Flags, ring: Flags) -> Flags:
    """Where a plain background shows through the blade."""
    lab = cv2.cvtColor(crop, cv2.COLOR_RGB2LAB)
    around = lab[ring][::4].astype(np.float32)
    background = np.median(around, axis=0)
    if np.median(np.linalg.norm(around[:, 1:] - background[1:], axis=1)) > _PLAIN_SPREAD:
        return np.zeros_like(blade)
    tissue = np.median(lab[::2, ::2][blade[::2, ::2]].reshape(-1, 3), axis=0)
    contrast = float(np.linalg.norm(tissue - background))
    squares = np.square(np.arange(256, dtype=np.float32)[:, None, None] - background)
    distance: Values = np.sqrt(cv2.transform(cv2.LUT(lab, squares), np.ones((1, 3))))
    # A hole's middle has the very colour, and its edge lies half-way to the tissue's.
    same = blade & (distance < min(_SAME_COLOUR, contrast / 4))
    middles = cv2.morphologyEx(same.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    if not middles.any():
        return np.zeros_like(blade)
    pale = blade & (distance < contrast / 2)
    count, components = cv2.connectedComponents(pale.view(np.uint8), connectivity=4)
    numbers = np.asarray(components, np.int32)
    areas = np.bincount(numbers.ravel(), minlength=count)
    middle_areas = np.bincount(numbers[middles > 0], minlength=count)
    # Glare fades into the tissue, so little of it has the background's very colour.
    is_hole = (middle_areas > 0.3 * areas) & (areas > _LEAST_HOLE * blade.sum())
    is_hole[0] = False
    return np.asarray(is_hole[numbers])


def _depth(mask: Flags) -> Values:
    """The distance from the mask's edge, which is negative outside."""
    inside, outside = (
        cv2.distanceTransform(part.view(np.uint8), cv2.DIST_L2, 3) for part in (mask, ~mask)
    )
    return np.asarray(inside - outside, np.float32).clip(-1e4, 1e4)


def _parts_touching(mask: Flags, seeds: Flags) -> Flags:
    count, numbers = cv2.connectedComponents(mask.view(np.uint8))
    is_kept = np.bincount(numbers[seeds].astype(int), minlength=count) > 0
    is_kept[0] = False
    return np.asarray(is_kept[np.asarray(numbers, np.int32)])
