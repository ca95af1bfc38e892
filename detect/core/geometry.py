"""Box geometry. A box is continuous `xmin, ymin, xmax, ymax` in pixels, on the last axis."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Size = tuple[int, int]  # width, height
Window = tuple[int, int, int, int]  # left, top, right, bottom, in whole pixels


def area(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def extents(boxes: Floats) -> Floats:
    """Widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def around(centres: Floats, extents: Floats) -> Floats:
    """The boxes with these centres, widths and heights."""
    return np.concatenate([centres - extents / 2, centres + extents / 2], axis=-1)


def holds(boxes: Floats, points: Floats) -> Flags:
    """Whether each point lies in its box, or on its edge."""
    return np.asarray(((boxes[..., :2] <= points) & (points <= boxes[..., 2:])).all(axis=-1))


def intersection(first: Floats, second: Floats) -> Floats:
    """Shared area, broadcast over the leading axes."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union, broadcast over the leading axes."""
    shared = intersection(first, second)
    return shared / np.maximum(area(first) + area(second) - shared, 1e-300)


def ordered(boxes: Floats) -> Floats:
    """Boxes with swapped corners put right."""
    low, high = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([np.minimum(low, high), np.maximum(low, high)], axis=-1)


def clipped(boxes: Floats, size: Size) -> Floats:
    return np.minimum(np.maximum(boxes, 0), size * 2)


def rescaled(boxes: Floats, source: tuple[float, float], target: tuple[float, float]) -> Floats:
    """Boxes of a photo of size `source`, once it is resized to `target`."""
    return boxes * ((target[0] / source[0], target[1] / source[1]) * 2)


def window_around(box: Floats, size: Size, margin: float = 0) -> Window:
    """The whole pixels of a photo of `size` that a box touches."""
    widened = np.concatenate([np.floor(box[:2] - margin), np.ceil(box[2:] + margin)])
    left, top, right, bottom = clipped(widened, size).astype(int).tolist()
    return left, top, right, bottom


def keeps_axes(linear: Floats) -> bool:
    """Whether a linear map only scales, flips and transposes, so that boxes stay boxes."""
    return bool(np.count_nonzero(np.abs(linear) > 1e-12) <= 2)


def mapped(boxes: Floats, linear: Floats, shift: Floats) -> Floats:
    """Boxes under an affine map. A lesion is round, so a turned box is that of its ellipse."""
    middles = centres(boxes) @ linear.T + shift
    return around(middles, np.sqrt(extents(boxes) ** 2 @ (linear**2).T))


def turning(angle: float) -> Floats:
    """The linear map that turns by `angle` radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def turned_upright(boxes: Floats, stored_size: Size, orientation: int) -> Floats:
    """Boxes drawn on a photo's stored pixels, in the frame that its EXIF `orientation` gives."""
    width, height = stored_size
    turned = boxes.copy()
    if orientation in (2, 3, 7, 8):
        turned[:, 0::2] = width - turned[:, 0::2]
    if orientation in (3, 4, 6, 7):
        turned[:, 1::2] = height - turned[:, 1::2]
    return ordered(turned[:, [1, 0, 3, 2]] if orientation >= 5 else turned)
