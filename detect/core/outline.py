"""`Outline`: the exact shape of one instance, as polygons in the coordinates of its box."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pycocotools import mask as coco_mask

from detect.core import geometry
from detect.core.geometry import Flags, Floats, Size, Window

_RECTANGLE_FILL = 0.995


@dataclass(frozen=True, eq=False, init=False)
class Outline:
    """Closed `rings`, each (points, 2) of continuous x and y in pixels.

    A point is inside if an odd number of rings surround it, so an outline may have several parts,
    and holes. Polygons move exactly under any affine map, and take little memory at any size.
    """

    rings: tuple[Floats, ...]

    def __init__(self, rings: Iterable[ArrayLike]) -> None:
        arrays = tuple(np.array(ring, dtype=np.float64).reshape(-1, 2) for ring in rings)
        if not arrays or not all(len(ring) >= 3 and np.isfinite(ring).all() for ring in arrays):
            raise ValueError("an outline needs rings of three or more finite points")
        for ring in arrays:
            ring.flags.writeable = False
        object.__setattr__(self, "rings", arrays)

    @staticmethod
    def from_mask(mask: np.ndarray, left: float = 0, top: float = 0) -> Outline | None:
        """The edges of a mask's pixels, whose corner lies at `left`, `top`; None if it is empty."""
        # OpenCV follows pixel centres. At twice the size, those round to the original's edges.
        doubled = (mask > 0).view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
        contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        rings = [_without_repeats((contour[:, 0] + 1) // 2) + (left, top) for contour in contours]
        return Outline(rings) if rings else None

    @property
    def bounds(self) -> Floats:
        """The enclosing box."""
        points = np.concatenate(self.rings)
        return np.concatenate([points.min(axis=0), points.max(axis=0)])

    @property
    def is_rectangle(self) -> bool:
        """Whether it is just its box, as tools store boxes among polygons."""
        if len(self.rings) > 1 or len(self.rings[0]) > 5:
            return False
        x, y = self.rings[0].T
        enclosed = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
        return bool(enclosed >= _RECTANGLE_FILL * geometry.area(self.bounds))

    def transformed(self, linear: Floats, shift: Floats | tuple[float, float]) -> Outline:
        """Under the affine map `point @ linear.T + shift`."""
        return Outline(ring @ linear.T + shift for ring in self.rings)

    def polygon(self) -> Floats:
        """One ring of the same area, for formats without holes or parts, by zero-width bridges."""
        joined = self.rings[0]
        for ring in self.rings[1:]:
            start = int(np.square(joined - ring[0]).sum(axis=1).argmin())
            joined = np.concatenate([joined[: start + 1], ring, ring[:1], joined[start:]])
        return joined

    def rle(self, size: Size) -> dict[str, Any]:
        """COCO's run-length encoding of its pixels on a photo of `size`."""
        return _encoded(self.polygon(), size)

    def mask(self, window: Window) -> Flags:
        """Its pixels in a window of the photo, as pycocotools fills them."""
        left, top, right, bottom = window
        if right <= left or bottom <= top:
            return np.zeros((max(bottom - top, 0), max(right - left, 0)), bool)
        encoded = _encoded(self.polygon() - (left, top), (right - left, bottom - top))
        return np.ascontiguousarray(coco_mask.decode(encoded)).view(bool)


def _encoded(polygon: Floats, size: Size) -> dict[str, Any]:
    return coco_mask.frPyObjects([polygon.ravel().tolist()], size[1], size[0])[0]


def _without_repeats(points: np.ndarray) -> np.ndarray:
    return points[(points != np.roll(points, 1, axis=0)).any(axis=1)]
