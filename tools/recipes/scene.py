"""`Scene`: a photo that is built up by pasting (Dwibedi et al. 2017), with its labels kept true."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from tools.recipes import pixels as px
from tools.recipes.materials import Cutout, Real
from tools.recipes.pixels import Image, Mask, Shape


@dataclass
class Layer:
    """A cutout, placed in the window `at` of a scene."""

    at: tuple[slice, slice]
    pixels: Image
    alpha: np.ndarray
    mask: Mask
    lesions: Mask


class Scene:
    def __init__(self, rng: Generator, background: Image) -> None:
        self.rng, self.pixels, self.shape = rng, background, background.shape[:2]
        self.leaves = np.zeros(self.shape, np.uint8)  # numbered from 1
        self.lesions = np.zeros(self.shape, np.uint8)
        self.shadow_offset = rng.normal(0, 0.035, 2)  # as a share of a thing's size
        self.shadow_strength = px.pick(rng, [0, 0.2, 0.35, 0.5, 0.7, 0.88])
        self.shadow_blur = px.log_uniform(rng, 0.6, 7)

    @staticmethod
    def of_photo(rng: Generator, photo: Real, pixels: Image, shape: Shape, zoom: float) -> Scene:
        """A view of a real photo, whose version `pixels` covers `shape` at a `zoom` of 1."""
        height, width = photo.leaves.shape
        scale = max(shape[0] / height, shape[1] / width) * zoom
        rows, columns = int(shape[0] / scale), int(shape[1] / scale)
        top, left = (
            int(rng.triangular(0, 0.5, 1) * room) for room in (height - rows, width - columns)
        )
        at, size = np.s_[top : top + rows, left : left + columns], shape[::-1]
        method = cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR
        scene = Scene(rng, cv2.resize(pixels[at], size, interpolation=method))
        scene.leaves = cv2.resize(photo.leaves[at], size, interpolation=cv2.INTER_NEAREST_EXACT)
        if photo.lesions is not None and pixels is not photo.healthy:
            lesions = cv2.resize(photo.lesions[at] * np.uint8(255), size)
            scene.lesions = px.as_mask(lesions > 60)
        return scene

    def anywhere(self, margin: float = 0) -> np.ndarray:
        return self.rng.uniform(margin, 1 - margin, 2) * self.shape[::-1]

    def layer(
        self, cutout: Cutout, centre: np.ndarray, length: float, angle: float
    ) -> Layer | None:
        """The cutout with its longer side at `length`; None if it misses the photo."""
        rng = self.rng
        pixels, alpha = cutout.pixels, cutout.mask * np.uint8(255)
        while max(alpha.shape) > 1.6 * length and min(alpha.shape) > 8:
            pixels, alpha = (
                cv2.resize(part, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_LINEAR)
                for part in (pixels, alpha)
            )
        size = np.array(alpha.shape[::-1])
        stretch = (1, px.pick(rng, [-1, 1]) * px.log_uniform(rng, 0.75, 1.2))
        linear = px.turning(angle) * stretch * length / size.max()
        reach = np.abs(linear) @ size / 2 + 2
        left, top = np.maximum(centre - reach, 0).astype(int)
        right, bottom = np.minimum(centre + reach, self.shape[::-1]).astype(int)
        if min(right - left, bottom - top) < 6:
            return None
        shift, window = centre - (left, top) - linear @ size / 2, (right - left, bottom - top)
        matrix = np.column_stack([linear, shift])
        opacity = cv2.warpAffine(alpha, matrix, window) / np.float32(255)
        mask = px.as_mask(opacity > 0.45)
        lesions = np.zeros_like(mask)
        if cutout.lesions is not None:
            marked = cv2.resize(cutout.lesions * np.uint8(255), alpha.shape[::-1])
            lesions = px.as_mask(cv2.warpAffine(marked, matrix, window) > 60) & mask
        warped = cv2.warpAffine(pixels, matrix, window, borderMode=cv2.BORDER_REPLICATE)
        at = np.s_[top:bottom, left:right]
        return Layer(at, warped, opacity, mask, lesions) if mask.any() else None

    def covers(self, layer: Layer) -> float:
        """The largest share of any one leaf that `layer` would hide."""
        hidden = np.bincount(self.leaves[layer.at][layer.mask > 0])[1:]
        if not hidden.any():
            return 0
        areas = cv2.calcHist([self.leaves], [0], None, [256], [0, 256]).ravel()
        return float((hidden / (areas[1 : len(hidden) + 1] + 1)).max())

    def paste(self, layer: Layer | None, *, is_leaf: bool = False) -> None:
        if layer is None:
            return
        self._cast_shadow(layer)
        alpha = px.blurred(layer.alpha, self.rng.uniform(0.3, 0.9))
        self.pixels[layer.at] = px.blend(self.pixels[layer.at], layer.pixels, alpha)
        covered = layer.mask > 0
        self.leaves[layer.at][covered] = self.leaves.max() + 1 if is_leaf else 0
        np.copyto(self.lesions[layer.at], layer.lesions, where=covered)

    def pierce(self, layer: Layer) -> None:
        """Holes through a leaf. They stay inside its outline, and are no lesion."""
        size = math.sqrt(cv2.countNonZero(layer.mask))
        holes = np.zeros_like(layer.mask)
        for _ in range(self.rng.integers(1, 7)):
            centre = self.rng.uniform(0.15, 0.85, 2) * holes.shape[::-1]
            axes = size * px.log_uniform(self.rng, 0.04, 0.22) * self.rng.uniform(0.6, 1.2, 2)
            cv2.ellipse(holes, (centre.tolist(), axes.tolist(), self.rng.uniform(0, 180)), 1, -1)
        holes &= px.grown(layer.mask, -3)
        layer.alpha = layer.alpha * (1 - holes)
        layer.lesions &= 1 - holes

    def add_stems(self, count: int) -> None:
        for _ in range(count):
            start, bend, end = (self.anywhere(-0.1) for _ in range(3))
            steps = np.linspace(0, 1, 12)[:, None]
            curve = start * (1 - steps) ** 2 + 2 * bend * steps * (1 - steps) + end * steps**2
            colour = px.varied(self.rng, px.pick(self.rng, [(120, 150, 70), (130, 100, 65)]), 0.1)
            width, points = int(self.rng.integers(2, 9)), [curve.astype(np.int32)]
            for shade, thickness in ((0.65, width), (1, width // 2)):
                shaded = (colour * shade).tolist()
                cv2.polylines(self.pixels, points, False, shaded, thickness, cv2.LINE_AA)

    def photographed(self) -> Image:
        """Under uneven light, and through a camera."""
        rng, pixels = self.rng, self.pixels
        if rng.random() < 0.4:
            light = px.blurred(px.noise(rng, self.shape, px.log_uniform(rng, 70, 300)), 4)
            if rng.random() < 0.35:  # the edge of a shadow
                light = (light * rng.uniform(2, 9)).clip(-1.8, 0.8)
            pixels = px.lit(pixels, np.exp(light * rng.uniform(0.08, 0.3)))
        pixels = px.tinted(pixels, px.varied(rng, (1, 1, 1), 0.035))
        if (focus := rng.random()) < 0.3:
            pixels = px.blurred(pixels, rng.uniform(0.4, 1.1))
        elif focus < 0.6:
            amount = rng.uniform(0.3, 1.3)
            pixels = cv2.addWeighted(pixels, 1 + amount, px.blurred(pixels, 1.1), -amount, 0)
        return px.brightened(pixels, px.grain(rng, self.shape) * px.log_uniform(rng, 0.5, 6))

    def _cast_shadow(self, layer: Layer) -> None:
        if not self.shadow_strength:
            return
        rows, columns = layer.at
        size = math.sqrt(cv2.countNonZero(layer.mask))
        offset = self.shadow_offset * size * self.rng.uniform(0.5, 2)
        margin = int(np.abs(offset).max() + 3 * self.shadow_blur)
        top, left = max(rows.start - margin, 0), max(columns.start - margin, 0)
        under = self.pixels[top : rows.stop + margin, left : columns.stop + margin]
        matrix = np.column_stack([np.eye(2), offset + (columns.start - left, rows.start - top)])
        shadow = cv2.warpAffine(layer.alpha, matrix, under.shape[1::-1])
        blur = self.shadow_blur * min(size / 100 + 0.2, 1)
        under[:] = px.lit(under, 1 - px.blurred(shadow, blur) * self.shadow_strength)
