"""`Views`: one photo at whatever scales are asked for, decoded as seldom and as small as can be."""

import math

import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Floats, Size
from detect.images import PhotoSource, read_photo, resized, size_of
from detect.measuring.masks import region

AnySource = PhotoSource | Pixels
_JPEG_REDUCTIONS = (8, 4, 2)


class Views:
    """A photo of `size`. A file is first decoded at `least_side` squared pixels, or more."""

    def __init__(self, source: AnySource, least_side: float) -> None:
        self.source = source
        if isinstance(source, PhotoSource):
            self._pixels, self.size = read_photo(
                source, lambda size: _reduced(size, least_side / math.sqrt(size[0] * size[1]))
            )
        else:
            self._pixels, self.size = source, size_of(source)

    def copy(self, scale: float) -> Pixels:
        """The whole photo at `scale` of its size or larger, but never enlarged."""
        wanted = _reduced(self.size, scale)
        if wanted[0] > self._pixels.shape[1] and isinstance(self.source, PhotoSource):
            self._pixels = read_photo(self.source, lambda _: wanted)[0]
        return self._pixels

    def whole(self, size: Size) -> Pixels:
        """The whole photo, stretched to `size`."""
        return resized(self.copy(min(size[0] / self.size[0], size[1] / self.size[1])), size)

    def crop(self, box: Floats, scale: float) -> tuple[Pixels, Floats]:
        """What the photo shows of `box`, at about `scale`; and the very box that this is."""
        pixels = self.copy(scale)
        on_copy = geometry.rescaled(box, self.size, size_of(pixels))
        window = geometry.window_around(on_copy, size_of(pixels))
        shown = geometry.rescaled(np.array(window, float), size_of(pixels), self.size)
        width, height = (max(1, round(side * scale)) for side in shown[2:] - shown[:2])
        return resized(pixels[region(window)], (width, height)), shown


def _reduced(size: Size, scale: float) -> Size:
    """The smallest size that a JPEG decoder gives by itself, and that has nearly `scale`."""
    by = next((by for by in _JPEG_REDUCTIONS if by * scale <= 1.1), 1)
    return max(1, size[0] // by), max(1, size[1] // by)
