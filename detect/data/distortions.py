"""Worse photos, for robustness. Strengths are in pixels and levels, as a model sees the photo."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Floats
from detect.core.instances import Boxes
from detect.images import size_of, warped

_STRENGTHS = {
    "blur": ("σ {:g} px", (0.75, 1.5, 2.5)),
    "noise": ("σ {:g}", (5, 10, 20)),
    "brightness": ("×{:g}", (0.5, 0.75, 1.25, 1.5)),
    "colour shift": ("red ×{:g}", (0.8, 0.9, 1.1, 1.2)),
    "scale": ("×{:g}", (0.5, 0.75, 1.5)),
    "rotation": ("{:g}°", (15, 45, 90)),
}


class Distortion(NamedTuple):
    kind: str
    strength: float

    @property
    def label(self) -> str:
        return _STRENGTHS[self.kind][0].format(self.strength) if self.kind in _STRENGTHS else ""

    def applied(self, pixels: Pixels, boxes: Boxes, seed: int) -> tuple[Pixels, Boxes]:
        match self.kind:
            case "blur":
                return np.asarray(cv2.GaussianBlur(pixels, (0, 0), self.strength)), boxes
            case "noise":
                noise = np.random.default_rng(seed).normal(0, self.strength, pixels.shape)
                return _bytes(pixels + noise), boxes
            case "brightness":
                return _bytes(pixels * self.strength), boxes
            case "colour shift":  # a wrong white balance: warmer, or cooler
                return _bytes(pixels * np.array([self.strength, 1, 2 - self.strength])), boxes
            case "scale":
                return _about_the_middle(pixels, boxes, np.eye(2) * self.strength)
            case "rotation":
                turn = geometry.turning(math.radians(self.strength))
                return _about_the_middle(pixels, boxes, turn)
        return pixels, boxes


DISTORTIONS = (
    Distortion("none", 0),
    *(
        Distortion(kind, strength)
        for kind, (_, strengths) in _STRENGTHS.items()
        for strength in strengths
    ),
)


def _about_the_middle(pixels: Pixels, boxes: Boxes, linear: Floats) -> tuple[Pixels, Boxes]:
    """A box that ends up mostly outside the frame becomes a crowd box, which counts neither way."""
    size = size_of(pixels)
    middle = np.divide(size, 2)
    shift = middle - linear @ middle
    moved = boxes.transformed(linear, shift)
    visible = moved.clipped(size)
    is_cut = geometry.area(visible.xyxy) < geometry.area(moved.xyxy) / 2
    return warped(pixels, linear, shift, size, fill=128), visible.replace(
        crowd=boxes.crowd | is_cut
    )


def _bytes(values: np.ndarray) -> Pixels:
    return np.rint(values).clip(0, 255).astype(np.uint8)
