"""Drawn leaves whose areas are known."""

import cv2
import numpy as np

from detect import Detections
from detect.core.outline import Outline

GREEN, PAPER, BROWN = (60, 120, 45), (235, 235, 235), (110, 60, 25)
SIZE = 800, 300
LEAF_AREA = np.pi * 150 * 90


def ellipse(x, y, width=150, height=90):
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    points = np.column_stack([x + width * np.cos(angles), y + height * np.sin(angles)])
    return Outline([points + 0.5])


def scene(
    background=PAPER,
    lesion=BROWN,
    leaves=((200, 150),),
    spots=((170, 150, 20), (250, 140, 10)),
    leaf=GREEN,
    holes=(),
):
    """The pixels of leaves with shadows, and the boxes of their `spots` (x, y, radius)."""
    pixels = np.full((*SIZE[::-1], 3), background, np.uint8)
    shadow = [0.55 * level for level in background]
    for x, y in leaves:
        cv2.ellipse(pixels, (x + 14, y + 14), (150, 90), 0, 0, 360, shadow, -1)
    for x, y in leaves:
        pixels[ellipse(x, y).mask((0, 0, *SIZE))] = leaf
    for circles, colour in ((spots, lesion), (holes, background)):
        for x, y, radius in circles:
            cv2.circle(pixels, (x, y), radius, colour, -1)
    noise = np.random.default_rng(0).normal(0, 3, pixels.shape)
    boxes = [[x - radius, y - radius, x + radius + 1, y + radius + 1] for x, y, radius in spots]
    found = Detections(boxes, ["spot"] * len(spots), [0.9] * len(spots))
    return (pixels + noise).clip(0, 255).astype(np.uint8), found


def with_leaves(found, *outlines, label="leaf"):
    """Detections with these organs added."""
    boxes, count = [outline.bounds for outline in outlines], len(outlines)
    organs = Detections(boxes, [label] * count, [0.9] * count, outlines=outlines)
    return Detections.concatenate([found, organs])
