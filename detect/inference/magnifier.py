"""Square and polar views around any point of a photo, at any scale, in under a millisecond."""

from typing import NamedTuple

import cv2
import numpy as np

from detect.core.detector import Pixels
from detect.core.geometry import Floats, Ints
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
        pixels = self._halvings[int(self._halvings_for(1 / zoom))]
        linear = np.diag(zoom * np.divide(self.size, size_of(pixels)))
        shift = view_side / 2 - zoom * square.middle
        return warped(pixels, linear, shift, (view_side, view_side), fill=_GREY)

    def rings(self, places: Floats) -> Pixels:
        """The pixels (R, A, 4) at `places` (R, A, 2) on rings, from the innermost outwards.

        The fourth channel is 255 on the photo. Beyond its edges all four are 0.
        """
        spacings = np.linalg.norm(places[:, 1] - places[:, 0], axis=1)
        levels, colours = self._halvings_for(spacings), []
        for level in np.unique(levels).tolist():
            pixels = self._halvings[level]
            at = places[levels == level] * np.divide(size_of(pixels), self.size) - 0.5
            colours.append(
                cv2.remap(
                    pixels,
                    at.astype(np.float32),
                    None,
                    cv2.INTER_LINEAR,
                    borderMode=cv2.BORDER_REPLICATE,
                )
            )
        on_photo = cv2.inRange(places, (0, 0), self.size)
        view = cv2.merge([np.concatenate(colours), on_photo])
        return np.asarray(cv2.copyTo(view, on_photo))

    def _halvings_for(self, spacing: Floats | float) -> Ints:
        """How often to halve the photo, for samples that lie so many pixels apart."""
        return np.asarray(np.clip(0.5 + np.log2(spacing), 0, len(self._halvings) - 1), int)
