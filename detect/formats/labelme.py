"""LabelMe's JSON, a file a photo."""

import math
from pathlib import Path
from typing import Any

from detect.formats.raw import RawBox, RawPhoto, Reading, label, number, stated_size
from detect.formats.shapes import around_ellipse, enclosing


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys()


def read_document(path: Path, content: Any, reading: Reading) -> None:
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    photo = RawPhoto(path, content["imagePath"], size=size, sidecar=True, sideways_frame="stored")
    reading.photos.append(photo)
    for position, shape in enumerate(content["shapes"], 1):
        place = f"shape {position}"
        with reading.collecting(path, place):
            points = [list(map(number, point)) for point in shape["points"]]
            if shape.get("shape_type") == "circle":  # its centre, and a point on its rim
                radius = math.dist(*points)
                corners = around_ellipse(points[0][0], points[0][1], radius, radius)
            else:
                corners = enclosing(value for point in points for value in point)
            photo.boxes.append(RawBox(corners, label(shape["label"]), place))
