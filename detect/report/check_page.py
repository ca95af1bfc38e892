"""`check.html`: one self-contained page on which wrong labels are plain to see."""

import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from detect.core import geometry
from detect.core.dataset import Dataset, Photo
from detect.core.machine import usable_cores
from detect.core.outline import Outline
from detect.data.check import Check, box_sides
from detect.drawing import COLOURS
from detect.images import read_photo, size_of
from detect.report.pages import data_address, write_page
from detect.report.text import as_typed, suspect_text

_TILE = 112
_CROPS_A_CLASS, _MAX_CROPS, _MAX_SHOWN, _MAX_COPIES_SHOWN = 48, 1200, 48, 8
_SIDE_EDGES = 2 ** np.arange(1, 12.5, 0.5)


class Crop(NamedTuple):
    photo: Photo
    box: Sequence[float] | None = None  # without one, the whole photo
    outline: Outline | None = None
    caption: str = ""


def write_check_page(result: Check, path: Path) -> None:
    dataset = result.dataset
    by_name = {photo.name: photo for photo in dataset.photos}
    per_photo = [int((~photo.boxes.crowd).sum()) for photo in dataset.photos]
    count_edges = np.unique(np.linspace(0, max(per_photo, default=0) + 1, 21).round())
    duplicates = [
        [
            Crop(by_name[name], caption=by_name[name].split or "")
            for name in names[:_MAX_COPIES_SHOWN]
        ]
        for names in result.duplicates[:_MAX_SHOWN]
    ]
    suspects = [
        Crop(by_name[suspect.photo], suspect.box, caption=suspect_text(suspect))
        for suspect in result.suspects[:_MAX_SHOWN]
    ]
    with ThreadPoolExecutor(min(usable_cores(), 4)) as pool:

        def tiles(crops: Sequence[Crop]) -> list[tuple[Crop, str]]:
            return list(zip(crops, pool.map(_tile, crops), strict=True))

        write_page(
            path,
            "check.html",
            result=result,
            dataset=dataset,
            as_typed=as_typed,
            per_photo=_histogram(per_photo, count_edges) if any(per_photo) else [],
            sides={
                name: _histogram(np.clip(sides, 2, 4095), _SIDE_EDGES)
                for name, sides in box_sides(dataset).items()
                if sides
            },
            sheets={
                name: {split: tiles(crops) for split, crops in by_split.items()}
                for name, by_split in _samples(dataset).items()
            },
            duplicates=list(map(tiles, duplicates)),
            suspects=tiles(suspects),
        )


def _samples(dataset: Dataset) -> dict[str, dict[str, list[Crop]]]:
    """As many crops of each class from each split, so that a list wrong in just one shows."""
    splits = [*dataset.splits, ""]
    candidates: dict[str, dict[str, list[Crop]]] = {
        name: {split: [] for split in splits} for name in dataset.classes
    }
    for photo in dataset.photos:
        split, boxes = photo.split or "", photo.boxes
        if photo.diagnosis:
            candidates[photo.diagnosis][split].append(Crop(photo))
        for row in np.flatnonzero(~boxes.crowd):
            crop = Crop(photo, boxes.xyxy[row].tolist(), boxes.outlines[row])
            candidates[boxes.labels[row]][split].append(crop)
    a_class = min(_CROPS_A_CLASS, _MAX_CROPS // max(len(candidates), 1))
    samples = {}
    for name, by_split in candidates.items():
        present = {split: crops for split, crops in by_split.items() if crops}
        samples[name] = {
            split: random.Random(0).sample(crops, min(max(2, a_class // len(present)), len(crops)))
            for split, crops in present.items()
        }
    return samples


def _histogram(
    values: Sequence[float] | np.ndarray, edges: np.ndarray
) -> list[tuple[int, int, float]]:
    """Each bar's lower edge, count, and height as a share of the tallest."""
    counts = np.histogram(values, edges)[0]
    return [
        (round(edge), int(count), count / counts.max())
        for edge, count in zip(edges, counts, strict=False)
    ]


def _tile(crop: Crop) -> str:
    """A square around the box, with the box and its outline drawn, as a data address."""
    photo, box = crop.photo, crop.box
    corners = np.array(box or (0, 0, *photo.size), dtype=np.float64)
    side = max(*geometry.extents(corners), 16) * (1.6 if box else 1)
    shrink = max(1, side / _TILE / 2)
    pixels, size = read_photo(
        photo.path, lambda size: (max(1, round(size[0] / shrink)), max(1, round(size[1] / shrink)))
    )
    origin = geometry.centres(corners) - side / 2
    region = geometry.rescaled(np.concatenate([origin, origin + side]), size, size_of(pixels))
    image = Image.fromarray(pixels).transform(
        (_TILE, _TILE), Image.Transform.EXTENT, tuple(region), Image.Resampling.BICUBIC
    )
    drawing, scale = ImageDraw.Draw(image), _TILE / side
    if box:
        placed = (corners - np.tile(origin, 2)) * scale
        drawing.rectangle(placed.tolist(), outline=COLOURS[0], width=1 if crop.outline else 2)
    for ring in crop.outline.rings if crop.outline else ():
        drawing.polygon(((ring - origin) * scale).ravel().tolist(), outline=COLOURS[1])
    return data_address(image)
