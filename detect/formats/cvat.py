"""CVAT's XML for images."""

import re
from pathlib import Path

from detect.core.dataset import split_named
from detect.formats.documents import Element
from detect.formats.raw import (
    Corners,
    RawBox,
    RawPhoto,
    Reading,
    number,
    split_in_name,
    stated_size,
)
from detect.formats.shapes import around_ellipse, around_turned, corners_from_extent, enclosing


def recognises(root: Element) -> bool:
    return root.tag == "annotations"


def read_document(path: Path, root: Element, reading: Reading) -> None:
    if root.find("track") is not None:
        raise ValueError("holds tracks of a video; export it as 'CVAT for images'")
    reading.classes += [name.text or "" for name in root.iterfind("meta//label/name")]
    for image in root.iterfind("image"):
        size = stated_size(image.get("width"), image.get("height"))
        split = split_named(image.get("subset", "")) or split_in_name(path.stem)
        photo = RawPhoto(
            path, image.attrib["name"], size=size, sideways_frame="stored", split=split
        )
        reading.photos.append(photo)
        for shape in image:
            if shape.tag not in ("tag", "skeleton"):
                place = f"line {shape.sourceline}"
                with reading.collecting(path, place):
                    photo.boxes.append(RawBox(_corners(shape), shape.attrib["label"], place))


def _corners(shape: Element) -> Corners:
    def values(*names: str) -> list[float]:
        return [number(shape.attrib[name]) for name in names]

    degrees = number(shape.get("rotation", 0))
    if shape.tag == "box":
        return around_turned(enclosing(values("xtl", "ytl", "xbr", "ybr")), degrees)
    if shape.tag == "ellipse":
        return around_ellipse(*values("cx", "cy", "rx", "ry"), degrees)  # type: ignore[call-arg]
    if shape.tag == "mask":
        return corners_from_extent(values("left", "top", "width", "height"))
    return enclosing(re.split("[,;]", shape.attrib["points"]))
