"""A photo's detections as one map, whose value is the detection's row."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco_mask

from detect.core import geometry
from detect.core.errors import LesionError
from detect.core.geometry import Floats, Size
from detect.core.instances import Detections
from detect.core.outline import Outline
from detect.images import fit_within, read_photo, write_photo
from detect.inference.predictor import Model
from detect.measuring.lesions import outlined_by_colour

_SIDES = (1024, 4096)  # the range of the long side at which outlines are found by colour


def with_outlines(model: Model, photo: Path, found: Detections, tile: int | None) -> Detections:
    """The same rows, with outlines by colour for the lesions that the model gave only a box."""
    is_organ = found.is_of(model.info.organs)
    bare = ~is_organ & ~found.outlined
    if not bare.any():
        return found

    def fit(size: Size) -> Size:
        return fit_within(np.clip(2 * max(model.input_size(size, tile)), *_SIDES))(size)

    pixels, size = read_photo(photo, fit)
    leaves = list(found.outlines[is_organ & found.outlined])
    outlines = found.outlines.copy()
    outlines[bare] = outlined_by_colour(pixels, found[bare], size, leaves).outlines
    return found.replace(outlines=outlines)


def instance_map(found: Detections, size: Size, organs: Collection[str]) -> NDArray[np.uint16]:
    """(height, width): each detection's row, from 1, and 0 elsewhere.

    Lesions lie over organs, and smaller ones over larger. One without an outline fills its box.
    """
    if len(found) > np.iinfo(np.uint16).max:
        raise LesionError(
            f"a 16-bit mask can't number {len(found):,} detections; raise `min_score`"
        )
    areas = [
        coco_mask.area(outline.rle(size)) if outline else geometry.area(box)
        for outline, box in zip(found.outlines, found.xyxy, strict=True)
    ]
    rows_map = np.zeros((size[1], size[0]), np.uint16)
    for row in np.lexsort((-np.array(areas, float), ~found.is_of(organs))):
        _paint(rows_map, found.outlines[row], found.xyxy[row], row + 1)
    return rows_map


def write_mask(path: Path, found: Detections, size: Size, organs: Collection[str]) -> None:
    write_photo(path, Image.fromarray(instance_map(found, size, organs)))


def mask_names(photo_names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """`masks/a.png` for `a.jpg`. Photos that differ only in their suffix keep it: `a.jpg.png`."""
    photos = [PurePosixPath("masks", name) for name in photo_names]
    stems = Counter(str(photo.with_suffix("")).casefold() for photo in photos)
    used, names = set(map(str.casefold, taken)), []
    for photo in photos:
        stem = str(photo.with_suffix(""))
        name = f"{stem if stems[stem.casefold()] == 1 else photo}.png"
        while name.casefold() in used:
            name += ".png"
        used.add(name.casefold())
        names.append(name)
    return names


def _paint(rows_map: NDArray[np.uint16], outline: Outline | None, box: Floats, value: int) -> None:
    height, width = rows_map.shape
    window = geometry.window_around(outline.bounds if outline else box, (width, height))
    left, top, right, bottom = window
    pixels = rows_map[top:bottom, left:right]
    inside = outline.mask(window) if outline else np.ones(pixels.shape, bool)
    if inside.size and not inside.any():  # under a pixel wide, and still a row
        inside[len(inside) // 2, inside.shape[1] // 2] = True
    pixels[inside] = value
