"""Whether a photo looks like a model's training photos, by its leaf's colour, texture and shape.

The test is the Mahalanobis distance from the training photos' features (Lee et al. 2018). The
background has no say, and nor have size and direction.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Floats, Size
from detect.core.outline import Outline
from detect.images import resized, size_of
from detect.measuring import masks

LEAF_SIDE = 128  # the root of a leaf's area, as it is described
_BLURS = (0.8, 1.6, 3.2, 6.4)
# The least spread of each feature: what light and camera alone would change.
_NOISE = np.array([8, 2, 3, 0.15, 0.15, 0.15, 0.1, 0.1, 0.1, 0.05, 0.02])
_SHARE_WITHIN, _LEEWAY = 0.95, 1.2


def features(pixels: Pixels, size: Size, leaf: Outline | None) -> Floats:
    """Those of a leaf on the photo of `size`, or of the whole. `pixels` may be a smaller copy."""
    width, height = size
    leaf = leaf or Outline([[(0, 0), (width, 0), (width, height), (0, height)]])
    leaf = masks.rescaled(leaf, size, size_of(pixels))
    window = geometry.window_around(leaf.bounds, size_of(pixels))
    crop = pixels[masks.region(window)]
    zoom = LEAF_SIDE / np.sqrt(max(masks.enclosed_area(leaf), 0.05 * crop.size / 3, 1))
    small_size = max(4, round(crop.shape[1] * zoom)), max(4, round(crop.shape[0] * zoom))
    on_small = masks.rescaled(
        leaf.transformed(np.eye(2), np.negative(window[:2])), size_of(crop), small_size
    )
    blade = masks.filled(on_small.mask((0, 0, *small_size))).view(np.uint8)
    middle = cv2.erode(blade, np.ones((9, 9), np.uint8)) > 0
    middle = next(part for part in (middle, blade > 0, blade >= 0) if part.any())

    lab = cv2.cvtColor(resized(crop, small_size), cv2.COLOR_RGB2LAB).astype(np.float32)
    low, colour, high = np.percentile(lab[middle], (25, 50, 75), axis=0)
    weight = middle.astype(np.float32)
    blurred = [
        cv2.GaussianBlur(lab[..., 0] * weight, (0, 0), sigma)[middle]
        / cv2.GaussianBlur(weight, (0, 0), sigma)[middle]
        for sigma in _BLURS
    ]
    texture = np.median(np.abs(np.diff(blurred, axis=0)), axis=1)
    return np.concatenate([colour, np.log(high - low + 2), np.log(texture + 0.2), _shape(blade)])


def summarised(examples: Sequence[Floats]) -> tuple[float, ...]:
    """The training photos' mean, then the matrix that maps the familiar ones into a unit ball."""
    table = np.array(examples)
    mean, whitening = _fitted(table)
    # Each photo is judged by the others, as a new one will be.
    distances = [
        _distance(row, *_fitted(np.delete(table, number, axis=0)))
        for number, row in enumerate(table if len(table) > 1 else ())
    ]
    usual = float(np.quantile(distances or [0], _SHARE_WITHIN))
    radius = max(_LEEWAY * usual, len(mean) ** 0.5)
    return tuple(np.concatenate([mean, whitening.ravel() / radius]).round(5).tolist())


def is_unfamiliar(photo: Floats, summary: Sequence[float]) -> bool | None:
    """None if `summary` is of other features, or missing."""
    count = len(photo)
    if len(summary) != count * (count + 1):
        return None
    return _distance(photo, np.array(summary[:count]), np.reshape(summary[count:], (count, -1))) > 1


def _shape(blade: np.ndarray) -> Floats:
    """How long the leaf is for its width, and how much of its hull it fills."""
    points = np.argwhere(blade).astype(np.float32)
    if len(points) < 3:
        return np.array([0.0, 1.0])
    across, along = np.linalg.eigvalsh(np.cov(points.T)) + 1
    hull = cv2.contourArea(cv2.convexHull(points))
    return np.array([np.log(along / across) / 2, min(1, len(points) / max(hull, 1))])


def _fitted(table: Floats) -> tuple[Floats, Floats]:
    mean = table.mean(axis=0)
    covariance = (table - mean).T @ (table - mean) / len(table) + np.diag(_NOISE**2)
    return mean, np.linalg.inv(np.linalg.cholesky(covariance))


def _distance(row: Floats, mean: Floats, whitening: Floats) -> float:
    return float(np.linalg.norm(whitening @ (row - mean)))
