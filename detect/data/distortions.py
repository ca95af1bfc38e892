"""Worse photos, for measuring robustness. Strengths are in pixels and levels of the photo as a model sees it."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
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
        """A box that is left mostly outside the frame becomes a crowd box, which counts neither way."""
        match self.kind:
            case "blur":
                return np.asarray(cv2.GaussianBlur(pixels, (0, 0), self.strength)), boxes
            case "noise":
                return _bytes(
                    pixels + np.random.default_rng(seed).normal(0, self.strength, pixels.shape)
                ), boxes
            case "brightness":
                return _bytes(pixels * self.strength), boxes
            case "colour shift":  # a wrong white balance: warmer, or cooler
                return _bytes(pixels * np.array([self.strength, 1, 2 - self.strength])), boxes
            case "scale" | "rotation":
                size, middle = size_of(pixels), np.divide(size_of(pixels), 2)
                turned = geometry.turning(math.radians(self.strength))
                linear = np.eye(2) * self.strength if self.kind == "scale" else turned
                whole = geometry.mapped(boxes.xyxy, linear, middle - linear @ middle)
                visible = geometry.clipped(whole, size)
                cut = geometry.area(visible) < geometry.area(whole) / 2
                moved = Boxes(visible, boxes.labels, boxes.difficult, boxes.crowd | cut)
                return warped(pixels, linear, middle - linear @ middle, size, fill=128), moved
        return pixels, boxes


DISTORTIONS = (
    Distortion("none", 0),
    *(
        Distortion(kind, strength)
        for kind, (_, strengths) in _STRENGTHS.items()
        for strength in strengths
    ),
)


def _bytes(values: np.ndarray) -> Pixels:
    return np.rint(values).clip(0, 255).astype(np.uint8)
