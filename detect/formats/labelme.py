"""LabelMe's JSON, a file a photo."""

import base64
import hashlib
import json
import math
import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from detect.core.atomic import write_bytes
from detect.core.classes import class_key
from detect.core.dataset import Dataset, Photo
from detect.core.outline import Outline
from detect.core.paths import cache_folder
from detect.formats import review, shapes
from detect.formats.documents import load_json
from detect.formats.layout import write_with_sidecars
from detect.formats.raw import IGNORED, RawPhoto, Reading, is_set, label, number, stated_size
from detect.formats.shapes import Shape
from detect.images import Upload, read_photo

Record = dict[str, Any]
_SHAPE_TYPES = (
    *("polygon", "rectangle", "oriented_rectangle", "circle", "mask"),
    *("line", "linestrip", "point", "points"),
    *("rotation", "quadrilateral", "cuboid"),  # X-AnyLabeling's
)


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys()


def read_document(path: Path, content: Any, reading: Reading) -> None:
    photo = RawPhoto(
        path,
        content["imagePath"] or "",
        size=stated_size(content.get("imageWidth"), content.get("imageHeight")),
        sidecar=True,
        sideways_frame="stored",
        tags=[name for name, checked in (content.get("flags") or {}).items() if checked],
        embedded=partial(_stored_photo, path) if content.get("imageData") else None,
    )
    reading.photos.append(photo)
    groups = []
    for position, record in enumerate(content["shapes"], 1):
        place = f"shape {position}"
        with reading.collecting(path, place):
            if record["label"] == "_background_":  # painted over other shapes, and no class
                continue
            flags = record | (record.get("flags") or {})
            box = _shape(path, record).labelled(
                label(record["label"]),
                place,
                difficult=is_set(flags.get("difficult")),
                crowd=is_set(flags.get("iscrowd")),
            )
            photo.boxes.append(box)
            groups.append(record.get("group_id"))
    photo.boxes = shapes.joined_groups(photo.boxes, groups)
    photo.by_model = review.is_unchanged(content.get(review.FIELD), photo.boxes)


def _shape(path: Path, record: Record) -> Shape:
    points = [list(map(number, point)) for point in record["points"]]
    coordinates = [value for point in points for value in point]
    kind = class_key(str(record.get("shape_type") or "polygon"))
    if kind not in _SHAPE_TYPES:
        raise ValueError(f"the shape_type '{kind}' is none of {', '.join(_SHAPE_TYPES)}")
    if kind == "circle":  # its centre, and a point on its rim
        return shapes.ellipse(points[0], [math.dist(*points)] * 2)
    if kind == "polygon":
        return shapes.polygon(coordinates)
    corners = shapes.enclosing(coordinates)
    if kind == "mask" and record.get("mask"):
        pixels, _ = read_photo(Upload(base64.b64decode(record["mask"]), str(path)))
        return Shape.of(Outline.from_mask(pixels[..., 0], int(corners[0]), int(corners[1])))
    return Shape(corners)


def _stored_photo(path: Path) -> Path:
    """The photo in a file's `imageData`, as a file in our cache, since data is only ever read."""
    content = base64.b64decode(load_json(path)["imageData"])
    digest = hashlib.sha256(os.fsencode(path) + content).hexdigest()[:32]
    if not (target := cache_folder() / "labelme-photos" / f"{digest}.jpg").exists():
        write_bytes(target, content)
    return target


def write(dataset: Dataset, folder: Path) -> None:
    """Each photo with its JSON beside it."""
    write_with_sidecars(
        dataset,
        folder,
        lambda photo, target: {
            target.with_suffix(".json"): document(photo, target.name, dataset.classes)
        },
    )


def document(photo: Photo, image_path: str, classes: Sequence[str]) -> bytes:
    boxes, records, ignored = photo.boxes, [], set()
    crowds = Counter(map(tuple, boxes.xyxy[boxes.crowd].tolist()))
    for row, outline in enumerate(boxes.outlines):
        corners, name = tuple(boxes.xyxy[row].tolist()), boxes.labels[row]
        flags = {"difficult": boxes.difficult[row], "iscrowd": boxes.crowd[row]}
        if boxes.crowd[row] and crowds[corners] == len(classes):
            if corners in ignored:
                continue
            ignored.add(corners)
            name, flags = IGNORED, {}
        points = shapes.polygon_points(outline) if outline else boxes.xyxy[row].reshape(2, 2)
        record = {
            "label": name,
            "points": points.round(3).tolist(),
            "group_id": None,
            "shape_type": "polygon" if outline else "rectangle",
            "flags": {flag: True for flag, value in flags.items() if value},
        }
        records.append(record)
    content: Record = {
        "version": "5.5.0",
        "flags": {},
        "shapes": records,
        "imagePath": image_path,
        "imageData": None,
        "imageHeight": photo.size[1],
        "imageWidth": photo.size[0],
    }
    if photo.by_model:
        drawn = ((record["label"], _shape(Path(), record).corners) for record in records)
        content[review.FIELD] = review.checksum(drawn)
    return json.dumps(content).encode()
