"""A perfect detector of flat colours, as a user might write one, and photos for it."""

import cv2
import numpy as np

from detect import Detections
from detect.core.outline import Outline

COLOURS = {"leaf": (40, 140, 50), "rust": (200, 110, 20), "<b>spot": (60, 30, 10)}


class ColourDetector:
    """It has no `classes`. A leaf is all that isn't white."""

    score_threshold = 0.5

    def __init__(self, outlines=True):
        self.outlines, self.sizes = outlines, []

    def detect(self, photos):
        self.sizes += [pixels.shape[1::-1] for pixels in photos]
        return [self._detect(pixels) for pixels in photos]

    def _detect(self, pixels):
        boxes, labels, outlines = [], [], []
        for name, colour in COLOURS.items():
            low, high = ((0, 0, 0), (220, 220, 220)) if name == "leaf" else (colour, colour)
            _, regions, stats, _ = cv2.connectedComponentsWithStats(cv2.inRange(pixels, low, high))
            for number, (left, top, width, height, _) in enumerate(stats[1:].tolist(), 1):
                region = regions[top : top + height, left : left + width] == number
                boxes.append([left, top, left + width, top + height])
                labels.append(name)
                outlines.append(Outline.from_mask(region, left, top) if self.outlines else None)
        scores = [0.95 if name == "leaf" else 0.9 for name in labels]
        return Detections(boxes, labels, scores, outlines=outlines)


def spotted_leaf(size=(300, 200), spots=(("rust", 100, 100, 25), ("<b>spot", 200, 90, 10))):
    """An oval leaf on white, with round `spots`: class, x, y and radius."""
    pixels = np.full((size[1], size[0], 3), 255, np.uint8)
    middle = (size[0] // 2, size[1] // 2)
    cv2.ellipse(pixels, middle, (middle[0] - 10, middle[1] - 10), 0, 0, 360, COLOURS["leaf"], -1)
    for name, x, y, radius in spots:
        cv2.circle(pixels, (x, y), radius, COLOURS[name], -1)
    return pixels
