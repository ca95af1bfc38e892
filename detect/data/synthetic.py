"""Synthetic leaves with lesions, for the demo and for tests. None is a real plant."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.instances import Boxes
from detect.formats.sheet import write_sheet
from detect.images import write_photo

# Each class's range of radii, as shares of the photo's side, and its colours from the rim inwards.
_LESIONS = {
    "synthetic spot": ((0.025, 0.045), [(190, 180, 60), (60, 40, 25)]),
    "synthetic blight": ((0.06, 0.1), [(170, 160, 70), (95, 65, 35), (135, 100, 60), (80, 55, 30)]),
    "synthetic rust": ((0.03, 0.05), [(215, 170, 50), (205, 105, 25)]),
}


def write_synthetic_leaves(folder: Path, count: int, side: int = 192, seed: int = 0) -> None:
    """Write `count` photos and their `labels.csv`. About one leaf in eight is healthy."""
    rng = np.random.default_rng(seed)
    with write_sheet(
        folder / "labels.csv", ("filename", "class", "xmin", "ymin", "xmax", "ymax")
    ) as add_rows:
        for number in range(count):
            name = f"synthetic-leaf-{number:03}.jpg"
            pixels, boxes = synthetic_leaf(
                rng, side, lesions=0 if number % 8 == 7 else int(rng.integers(2, 8))
            )
            write_photo(folder / name, Image.fromarray(pixels), mark=False)
            rows = [
                (name, label, *box)
                for label, box in zip(boxes.labels, boxes.xyxy.tolist(), strict=True)
            ]
            add_rows(rows or [(name, *[None] * 5)])


def synthetic_leaf(rng: Generator, side: int, lesions: int) -> tuple[Pixels, Boxes]:
    """A leaf with up to `lesions` lesions that don't overlap."""
    canvas = np.full(
        (side, side, 3), rng.uniform(120, 200) + rng.uniform(-12, 12, 3), dtype=np.uint8
    )
    angle = rng.uniform(0, np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])

    def on_leaf(along: np.ndarray | float, across: np.ndarray | float) -> np.ndarray:
        """Pixels from leaf coordinates, each from -1 to 1."""
        points = np.stack(
            [0.48 * np.asarray(along), 0.32 * across * (1 - np.square(along))], axis=-1
        )
        return np.rint((points @ turn + 0.5) * side).astype(np.int32)

    green = np.array([70, 130, 55]) + rng.uniform(-18, 18, 3)
    along = np.linspace(-1, 1, 40)
    cv2.fillPoly(
        canvas,
        [np.concatenate([on_leaf(along, 1), on_leaf(along[::-1], -1)])],
        green.tolist(),
        cv2.LINE_AA,
    )
    veins = [
        np.stack([on_leaf(at, 0), on_leaf(at + 0.25, edge)])
        for at in along[4:32:6]
        for edge in (-0.85, 0.85)
    ]
    cv2.polylines(canvas, [on_leaf(along, 0), *veins], False, (green + 35).tolist(), 1, cv2.LINE_AA)

    boxes: list[np.ndarray] = []
    labels = []
    for label in rng.choice(list(_LESIONS), lesions):
        radius_range, colours = _LESIONS[label]
        centre = on_leaf(rng.uniform(-0.65, 0.65), rng.uniform(-0.6, 0.6))
        radii = np.maximum(
            np.rint(rng.uniform(*radius_range) * side * rng.uniform(0.85, 1.15, 2)), 2
        )
        box = np.concatenate([centre - radii, centre + radii + 1])
        if any(geometry.intersection(box, other) > 0 for other in boxes):
            continue
        for ring, colour in enumerate(colours):
            axes = np.rint(radii * (1 - 0.7 * ring / len(colours))).astype(int).tolist()
            cv2.ellipse(canvas, centre.tolist(), axes, 0, 0, 360, colour, -1, cv2.LINE_AA)
        boxes.append(box)
        labels.append(str(label))
    # Dappled light, without which two leaves in one pose would pass for copies.
    light = cv2.resize(rng.normal(0, 6, (16, 16)), (side, side), interpolation=cv2.INTER_CUBIC)[
        ..., None
    ]
    noisy = cv2.GaussianBlur(canvas, (0, 0), 0.6) + light + rng.normal(0, 4, canvas.shape)
    return noisy.clip(0, 255).astype(np.uint8), Boxes(boxes, labels)
