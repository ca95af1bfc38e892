"""Small image operations that the recipes share. Photos are RGB, and masks are 0 or 1 in bytes."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

Image = np.ndarray
Mask = np.ndarray
Shape = tuple[int, ...]


def pick[T](rng: Generator, options: Sequence[T]) -> T:
    return options[rng.integers(len(options))]


def weighted[T](rng: Generator, shares: dict[T, float]) -> T:
    weights = np.cumsum(list(shares.values()))
    return list(shares)[int(np.searchsorted(weights, rng.random() * weights[-1]))]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def noise(rng: Generator, shape: Shape, cell: float, stretch: float = 1) -> np.ndarray:
    """Fractal noise of about unit variance, whose largest features are `cell` pixels high."""
    field = _noise_field()
    rows = int(np.clip(shape[0] * 16 / cell, 2, len(field) - 1))
    columns = int(np.clip(shape[1] * 16 / cell / stretch, 2, len(field) - 1))
    top, left = rng.integers(len(field) - rows), rng.integers(len(field) - columns)
    return cv2.resize(field[top : top + rows, left : left + columns], (shape[1], shape[0]))


def grain(rng: Generator, shape: Shape) -> np.ndarray:
    """White noise of unit variance."""
    field = _grain_field()
    top, left = rng.integers(len(field) - shape[0]), rng.integers(len(field) - shape[1])
    return field[top : top + shape[0], left : left + shape[1]]


def relief(rng: Generator, shape: Shape, cell: float) -> np.ndarray:
    """The shading of a creased surface that is lit from one side, of unit variance."""
    height = blurred(np.abs(noise(rng, shape, cell)), min(0.5 + cell / 25, 2))
    slope = cv2.Sobel(height, cv2.CV_32F, *pick(rng, [(0, 1), (1, 0)]))
    return slope / (slope[::3, ::3].std() + 1e-6)


def blurred(image: Image, sigma: float) -> Image:
    if sigma < 3:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    height, width = image.shape[:2]
    size = (max(int(width * 1.5 / sigma), 2), max(int(height * 1.5 / sigma), 2))
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA if sigma > 8 else cv2.INTER_LINEAR)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), 1.4), (width, height))


def blend(under: Image, over: Image, alpha: np.ndarray) -> Image:
    weight = alpha.astype(np.float32, copy=False)
    return cv2.blendLinear(over, under, weight, 1 - weight)


def lit(image: Image, gain: np.ndarray) -> Image:
    """Each pixel times its `gain`."""
    gains = cv2.cvtColor(gain.astype(np.float32, copy=False), cv2.COLOR_GRAY2RGB)
    return cv2.multiply(image, gains, dtype=cv2.CV_8U)


def brightened(image: Image, offset: np.ndarray) -> Image:
    offsets = cv2.cvtColor(offset.astype(np.float32, copy=False), cv2.COLOR_GRAY2RGB)
    return cv2.add(image, offsets, dtype=cv2.CV_8U)


def tinted(image: Image, gains: np.ndarray) -> Image:
    return cv2.transform(image, np.diag(gains))


def flat(shape: Shape, colour: Sequence[float] | np.ndarray) -> Image:
    pixel = np.clip(colour, 0, 255).astype(np.uint8).reshape(1, 1, 3)
    return cv2.repeat(pixel, shape[0], shape[1])


def mean_colour(image: Image, mask: Mask | None = None) -> np.ndarray:
    return np.array(cv2.mean(image, mask)[:3]) + 1


def varied(rng: Generator, colour: Sequence[float], spread: float = 0.05) -> np.ndarray:
    return np.array(colour) * np.exp(rng.normal(0, spread, 3) + rng.normal(0, 2.5 * spread))


def grown(mask: Mask, radius: int) -> Mask:
    """Dilated, or for a negative `radius` eroded."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(radius) + 1,) * 2)
    return cv2.dilate(mask, disc) if radius > 0 else cv2.erode(mask, disc)


def as_mask(flags: np.ndarray) -> Mask:
    return flags.view(np.uint8)


def fill(mask: Mask, ring: np.ndarray, value: int = 1) -> None:
    cv2.fillPoly(mask, [np.rint((ring - 0.5) * 8).astype(np.int32)], value, shift=3)


def solid(mask: Mask) -> Mask:
    """The largest part, with its holes filled."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = sorted(contours, key=cv2.contourArea)[-1:]
    return cv2.drawContours(np.zeros_like(mask), largest, -1, 1, cv2.FILLED)


def window_of(mask: Mask, margin: int = 0) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(mask)
    return (
        slice(max(top - margin, 0), top + height + margin),
        slice(max(left - margin, 0), left + width + margin),
    )


def turning(angle: float) -> np.ndarray:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def tiled(rng: Generator, texture: Image, shape: Shape, scale: float) -> Image:
    """A texture at any angle, mirrored to fill `shape`."""
    linear = turning(rng.uniform(0, 2 * math.pi)) * scale
    shift = np.array(shape[1::-1]) * rng.uniform(0.3, 0.7, 2) - linear @ texture.shape[1::-1] / 2
    matrix = np.column_stack([linear, shift])
    return cv2.warpAffine(texture, matrix, shape[1::-1], borderMode=cv2.BORDER_REFLECT_101)


@cache
def _noise_field() -> np.ndarray:
    rng = np.random.default_rng(0)
    octaves = [
        cv2.resize(rng.normal(size=(1024 // cell,) * 2), (1024,) * 2, interpolation=cv2.INTER_CUBIC)
        * (cell / 16) ** 1.1
        for cell in (16, 8, 4, 2)
    ]
    field = np.sum(octaves, axis=0)
    return (field / field.std()).astype(np.float32)


@cache
def _grain_field() -> np.ndarray:
    return np.random.default_rng(1).standard_normal((1400, 1400), np.float32)
