"""Square views around any point of a photo, at any scale, in a fraction of a millisecond."""

import math
from typing import NamedTuple

import numpy as np

from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats
from detect.core.instances import Detections
from detect.images import resized, size_of, warped

_SMALLEST_COPY = 64
_GREY = 114


class Square(NamedTuple):
    """In pixels of the photo. It may reach beyond the photo's edges."""

    middle: Floats
    side: float

    def on_photo(self, found: Detections, view_side: int) -> Detections:
        """What was `found` in a view of this square."""
        return found.transformed(np.eye(2) * self.side / view_side, self.middle - self.side / 2)

    def in_view(self, found: Detections, view_side: int) -> Detections:
        zoom = view_side / self.side
        return found.transformed(np.eye(2) * zoom, view_side / 2 - zoom * self.middle)


class Magnifier:
    def __init__(self, pixels: Pixels) -> None:
        self.pixels, self.size, self._halvings = pixels, size_of(pixels), [pixels]
        while max(size := size_of(self._halvings[-1])) > _SMALLEST_COPY:
            half = (size[0] + 1) // 2, (size[1] + 1) // 2
            self._halvings.append(resized(self._halvings[-1], half))

    def view(self, square: Square, view_side: int) -> Pixels:
        """Grey beyond the photo's edges."""
        zoom = view_side / square.side
        pixels = self._halvings[int(np.clip(0.5 - math.log2(zoom), 0, len(self._halvings) - 1))]
        linear = np.diag(zoom * np.divide(self.size, size_of(pixels)))
        shift = view_side / 2 - zoom * square.middle
        return warped(pixels, linear, shift, (view_side, view_side), fill=_GREY)

    def shows_photo(self, square: Square, view_side: int) -> Flags:
        """Which pixels of such a view lie within the photo's edges."""
        steps = ((np.arange(view_side) + 0.5) / view_side - 0.5) * square.side
        places = square.middle + steps[:, None]
        columns, rows = ((places >= 0) & (places < self.size)).T
        return np.outer(rows, columns)
