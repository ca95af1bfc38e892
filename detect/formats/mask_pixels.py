"""From a mask's pixels to its values and regions."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from detect.core.errors import LesionError
from detect.core.geometry import Flags
from detect.core.outline import Outline
from detect.images import read_mask, read_photo

Values = NDArray[np.int32]
_COLOUR = 1 << 24  # as `read_mask` marks a colour
_LOSSY = (".jpg", ".jpeg")
_FLAT_WITHIN = 24  # JPEG's noise inside a region of one colour
_DARKEST_LOSSY = 48
_MOST_CLASSES = 16


def value_of(text: str) -> int:
    """The mask value that `2` or `#ff0000` stands for."""
    try:
        return colour_value(*bytes.fromhex(text[1:])) if text.startswith("#") else int(text)
    except (ValueError, TypeError) as error:
        raise LesionError(
            f"'{text}' is neither a mask value such as 2, a colour such as #ff0000, nor 'all'"
        ) from error


def colour_value(red: int, green: int, blue: int) -> int:
    return red if red == green == blue else _COLOUR | red << 16 | green << 8 | blue


def value_text(value: int) -> str:
    return str(value) if value < _COLOUR else f"#{value - _COLOUR:06x}"


def values_in(mask: np.ndarray) -> list[int]:
    # Only where a run begins can there be a new value, which spares sorting every pixel.
    flat = mask.ravel()
    return np.union1d(flat[:1], flat[1:][flat[1:] != flat[:-1]]).tolist()


def read_values(path: Path) -> Values:
    """A mask without the haze that JPEG or smooth resizing leaves at its edges."""
    if path.suffix.lower() in _LOSSY:
        return _without_jpeg_noise(path)
    mask = read_mask(path)
    if mask.max() == 255 and len(values_in(mask)) > _MOST_CLASSES:
        between = ((mask > 0) & (mask < 255)).view(np.uint8)
        beside_white = cv2.dilate((mask > 127).view(np.uint8), np.ones((7, 7), np.uint8))
        if np.logical_and(between, beside_white).sum() > 0.9 * between.sum():
            return np.where(mask > 127, 255, 0).astype(np.int32)
    return mask


def _without_jpeg_noise(path: Path) -> Values:
    """Each pixel as the nearest of the mask's flat colours, rounded to none, half or full."""
    pixels, _ = read_photo(path)
    brightness = pixels.max(axis=2)
    if 0 < brightness.max() < _DARKEST_LOSSY:
        raise ValueError("JPEG has blurred this mask's low values together; save it as PNG")
    window = np.ones((5, 5), np.uint8)
    flat = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, window).max(axis=2) < _FLAT_WITHIN
    samples = pixels[flat & (brightness >= _DARKEST_LOSSY)]
    if not len(samples):  # its regions are all small
        samples = pixels[brightness == brightness.max()][:1]
    codes = np.rint(samples / 127.5).clip(samples == samples.max(axis=1, keepdims=True), 2)
    kinds = codes.astype(int) @ (9, 3, 1)
    mask = np.zeros(brightness.shape, np.int32)
    # JPEG keeps lightness at full resolution, and colour at half.
    weights = np.array([3, 1, 1], np.float32)
    luma_chroma = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb) * weights
    nearest = np.square(luma_chroma - (0, 128, 128)).sum(axis=2)
    for kind in np.unique(kinds):
        colour = np.median(samples[kinds == kind], axis=0).astype(np.uint8)
        target = cv2.cvtColor(colour[None, None], cv2.COLOR_RGB2YCrCb) * weights
        distance = np.square(luma_chroma - target).sum(axis=2)
        levels = np.array([0, 128, 255])[codes[kinds == kind][0].astype(int)]
        mask[distance < nearest] = colour_value(*levels.tolist())
        nearest = np.minimum(nearest, distance)
    return mask


def regions(pixels: Flags, touching: Flags | None = None) -> Iterator[Outline]:
    """The 8-connected regions of `pixels`; with `touching`, only those that hold one of its."""
    left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
    if not width:
        return
    # An even corner keeps the order in which OpenCV numbers the regions.
    area = np.s_[top - top % 2 : top + height, left - left % 2 : left + width]
    count, numbers, extents, _ = cv2.connectedComponentsWithStats(pixels[area].view(np.uint8))
    wanted = range(1, count) if touching is None else values_in(numbers * touching[area])
    for number in filter(None, wanted):
        x, y, across, down = extents[number, :4].tolist()
        region = numbers[y : y + down, x : x + across] == number
        if outline := Outline.from_mask(region, area[1].start + x, area[0].start + y):
            yield outline


def numbered_windows(numbers: Values) -> Iterator[tuple[int, tuple[slice, slice]]]:
    """Each value but 0, with the rows and columns that it spans."""
    rows, columns = np.nonzero(numbers)
    order = np.argsort(numbers[rows, columns], kind="stable")
    values, starts = np.unique(numbers[rows, columns][order], return_index=True)
    for value, members in zip(values.tolist(), np.split(order, starts[1:]), strict=False):
        down, across = rows[members], columns[members]
        yield value, np.s_[down.min() : down.max() + 1, across.min() : across.max() + 1]
