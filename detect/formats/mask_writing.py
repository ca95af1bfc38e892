"""Writing masks: `masks` has a class a pixel, and `instance_masks` an instance's number."""

import colorsys
import io
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from detect.core import geometry
from detect.core.dataset import Dataset, Photo
from detect.core.errors import LesionError
from detect.formats.layout import LabelFiles, write_with_sidecars
from detect.formats.masks import LEGEND

_MOST_CLASSES, _MOST_INSTANCES = 254, 65_535


def write(dataset: Dataset, folder: Path) -> None:
    (folder / LEGEND).write_text(legend(dataset.classes), encoding="utf-8")
    write_with_sidecars(
        dataset,
        folder,
        lambda photo, target: label_files(photo, target.with_suffix(".png"), dataset.classes),
        photo_folder="images",
    )


def legend(classes: Sequence[str]) -> str:
    """As CVAT's `labelmap.txt`. A class's index is its row."""
    rows = (
        "{}:{},{},{}::\n".format(name, *_colour(index))
        for index, name in enumerate(["background", *classes])
    )
    return "# label:color_rgb:parts:actions\n" + "".join(rows)


def label_files(photo: Photo, name: PurePosixPath, classes: Sequence[str]) -> LabelFiles:
    """Smaller instances lie on top, so a lesion is on its leaf. A bare box is filled."""
    boxes = photo.boxes[~photo.boxes.crowd]
    if len(classes) > _MOST_CLASSES or len(boxes) > _MOST_INSTANCES:
        raise LesionError(
            f"{photo.path}: masks hold up to {_MOST_CLASSES} classes "
            f"and {_MOST_INSTANCES:,} instances"
        )
    numbers = np.zeros(photo.size[::-1], np.uint16)
    for row in np.argsort(-geometry.area(boxes.xyxy), kind="stable"):
        outline = boxes.outlines[row]
        extent = outline.bounds if outline else boxes.xyxy[row].round()
        left, top, right, bottom = window = geometry.window_around(extent, photo.size)
        numbers[top:bottom, left:right][outline.mask(window) if outline else ...] = row + 1
    index_of_number = np.array([0, *(classes.index(label) + 1 for label in boxes.labels)], np.uint8)
    class_mask = Image.fromarray(index_of_number[numbers])
    class_mask.putpalette([level for index in range(len(classes) + 1) for level in _colour(index)])
    return {
        "masks" / name: _png(class_mask),
        "instance_masks" / name: _png(Image.fromarray(numbers)),
    }


def _colour(index: int) -> list[int]:
    """Black for the background, and hues a golden angle apart."""
    rgb = colorsys.hsv_to_rgb((index - 1) * 0.381966 % 1, 1, 1 if index else 0)
    return [round(255 * level) for level in rgb]


def _png(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
