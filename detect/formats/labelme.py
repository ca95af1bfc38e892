"""LabelMe's JSON, a file a photo."""

import base64
import math
from pathlib import Path
from typing import Any

from detect.core.outline import Outline
from detect.formats import shapes
from detect.formats.raw import RawPhoto, Reading, is_set, label, number, stated_size
from detect.formats.shapes import Shape
from detect.images import Upload, read_photo

Record = dict[str, Any]


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys()


def read_document(path: Path, content: Any, reading: Reading) -> None:
    photo = RawPhoto(
        path,
        content["imagePath"],
        size=stated_size(content.get("imageWidth"), content.get("imageHeight")),
        sidecar=True,
        sideways_frame="stored",
        tags=[name for name, checked in (content.get("flags") or {}).items() if checked],
    )
    reading.photos.append(photo)
    groups = []
    for position, record in enumerate(content["shapes"], 1):
        place = f"shape {position}"
        with reading.collecting(path, place):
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


def _shape(path: Path, record: Record) -> Shape:
    points = [list(map(number, point)) for point in record["points"]]
    coordinates = [value for point in points for value in point]
    kind = record.get("shape_type") or "polygon"
    if kind == "circle":  # its centre, and a point on its rim
        return shapes.ellipse(points[0], [math.dist(*points)] * 2)
    if kind == "polygon":
        return shapes.polygon(coordinates)
    corners = shapes.enclosing(coordinates)
    if kind == "mask" and record.get("mask"):
        pixels, _ = read_photo(Upload(base64.b64decode(record["mask"]), str(path)))
        return Shape.of(Outline.from_mask(pixels[..., 0], int(corners[0]), int(corners[1])))
    return Shape(corners)
