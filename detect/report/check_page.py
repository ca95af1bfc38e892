"""`check.html`: one self-contained page on which wrong labels are plain to see."""

import random
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from detect.core import geometry
from detect.core.dataset import Photo
from detect.core.machine import usable_cores
from detect.data.check import Check, box_sides
from detect.drawing import COLOURS
from detect.images import read_photo, size_of
from detect.report.pages import data_address, write_page
from detect.report.text import suspect_text

Crop = tuple[Photo, Sequence[float] | None]  # without a box, the whole photo
_TILE = 112
_CROPS_A_CLASS, _MAX_CROPS, _MAX_SHOWN = 32, 1200, 48
_SIDE_EDGES = 2 ** np.arange(1, 12.5, 0.5)


def write_check_page(result: Check, folder: Path) -> None:
    dataset = result.dataset
    by_name = {photo.name: photo for photo in dataset.photos}
    candidates: dict[str, list[Crop]] = defaultdict(list)
    for photo in dataset.photos:
        if photo.diagnosis:
            candidates[photo.diagnosis].append((photo, None))
        for label, box in zip(photo.boxes.labels, photo.boxes.xyxy.tolist(), strict=True):
            candidates[label].append((photo, box))
    most = max(4, min(_CROPS_A_CLASS, _MAX_CROPS // max(len(candidates), 1)))
    # By split, so that a class list that is wrong in just one shows as a run of odd crops.
    sheets = {
        name: sorted(
            random.Random(0).sample(own, min(most, len(own))), key=lambda crop: crop[0].split or ""
        )
        for name, own in candidates.items()
    }
    sides = box_sides(dataset)
    per_photo = [len(photo.boxes) for photo in dataset.photos]
    count_edges = np.unique(np.linspace(0, max(per_photo, default=0) + 1, 21).round())
    with ThreadPoolExecutor(min(usable_cores(), 4)) as pool:

        def tiles(crops: Sequence[Crop]) -> list[tuple[Photo, str]]:
            return list(zip((photo for photo, _ in crops), pool.map(_tile, crops), strict=True))

        suspects = result.suspects[:_MAX_SHOWN]
        write_page(
            folder / "check.html",
            "check.html",
            result=result,
            dataset=dataset,
            per_photo=_histogram(per_photo, count_edges) if any(per_photo) else [],
            sides={
                name: _histogram(np.clip(own, 2, 4095), _SIDE_EDGES)
                for name, own in sides.items()
                if own
            },
            sheets={name: tiles(crops) for name, crops in sheets.items()},
            duplicates=[
                tiles([(by_name[name], None) for name in names[:8]])
                for names in result.duplicates[:_MAX_SHOWN]
            ],
            suspects=list(
                zip(
                    map(suspect_text, suspects),
                    tiles([(by_name[s.photo], s.box) for s in suspects]),
                    strict=True,
                )
            ),
        )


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
    """A square around the box, with the box drawn, as a data address."""
    photo, box = crop
    corners = np.array(box or (0, 0, *photo.size), dtype=np.float64)
    side = max(*(corners[2:] - corners[:2]), 16) * (1.6 if box else 1)
    shrink = max(1, side / _TILE / 2)
    pixels, size = read_photo(
        photo.path, lambda size: (max(1, round(size[0] / shrink)), max(1, round(size[1] / shrink)))
    )
    origin = geometry.centres(corners) - side / 2
    region = geometry.rescaled(np.concatenate([origin, origin + side]), size, size_of(pixels))
    image = Image.fromarray(pixels).transform(
        (_TILE, _TILE), Image.Transform.EXTENT, tuple(region), Image.Resampling.BICUBIC
    )
    if box:
        ImageDraw.Draw(image).rectangle(
            ((corners - np.tile(origin, 2)) * _TILE / side).tolist(), outline=COLOURS[0], width=2
        )
    return data_address(image)
