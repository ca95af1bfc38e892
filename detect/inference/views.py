"""`Views`: one photo at whatever scales are asked for, decoded as seldom and as small as can be."""

import math

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Floats, Size
from detect.images import read_photo, resized, size_of
from detect.inference.base import Source
from detect.measuring.masks import region

_NEARLY = 1.15
_JPEG_REDUCTIONS = (8, 4, 2)


class Views:
    """The photo `source`, of `size`. `pixels` are a copy of it at any size."""

    def __init__(self, source: Source, pixels: Pixels, size: Size) -> None:
        self.source, self._pixels, self.size = source, pixels, size

    @staticmethod
    def open(source: Source, side: float) -> Views:
        """A file is first decoded at the area of a square of `side`, or somewhat larger."""
        if isinstance(source, np.ndarray):
            return Views(source, source, size_of(source))
        pixels, size = read_photo(source, lambda size: reduced_size(size, side / root_area(size)))
        return Views(source, pixels, size)

    def copy(self, scale: float) -> Pixels:
        """The whole photo at nearly `scale` of its size, or larger; at most at its full size."""
        held = root_area(size_of(self._pixels)) / root_area(self.size)
        if held < min(scale / _NEARLY, 1):
            self._pixels = (
                self.source
                if isinstance(self.source, np.ndarray)
                else read_photo(self.source, lambda size: reduced_size(size, scale))[0]
            )
        return self._pixels

    def whole(self, size: Size) -> Pixels:
        """The whole photo, stretched to `size`."""
        return resized(self.copy(root_area(size) / root_area(self.size)), size)

    def crop(self, box: Floats, scale: float) -> tuple[Pixels, Floats]:
        """What the photo shows of `box`, at about `scale`; and the very box that this is."""
        pixels = self.copy(scale)
        on_copy = geometry.rescaled(box, self.size, size_of(pixels))
        window = geometry.window_around(on_copy, size_of(pixels))
        shown = geometry.rescaled(np.array(window, float), size_of(pixels), self.size)
        width, height = (max(1, round(side * scale)) for side in geometry.extents(shown))
        piece = pixels[region(window)]
        if width > piece.shape[1]:
            sharp = cv2.resize(piece, (width, height), interpolation=cv2.INTER_CUBIC)
            return np.asarray(sharp), shown
        return resized(piece, (width, height)), shown


def root_area(size: Size) -> float:
    return math.sqrt(size[0] * size[1])


def reduced_size(size: Size, scale: float) -> Size:
    """The smallest size that a JPEG decoder gives by itself, and that has nearly `scale`."""
    by = next((by for by in _JPEG_REDUCTIONS if by * scale <= _NEARLY), 1)
    return max(1, size[0] // by), max(1, size[1] // by)
