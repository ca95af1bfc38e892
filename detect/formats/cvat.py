"""CVAT's XML for images."""

import re
from pathlib import Path

import numpy as np

from detect.formats import shapes
from detect.formats.documents import Element
from detect.formats.raw import (
    RawPhoto,
    Reading,
    is_set,
    number,
    split_in_name,
    stated_size,
    stated_splits,
)
from detect.formats.shapes import Shape


def recognises(root: Element) -> bool:
    return root.tag == "annotations"


def read_document(path: Path, root: Element, reading: Reading) -> None:
    if root.find("track") is not None:
        raise ValueError("holds tracks of a video; export it as 'CVAT for images'")
    reading.classes += [name.text or "" for name in root.iterfind("meta//label/name")]
    subsets = {image.get("subset", "") for image in root.iterfind("image")}
    splits = stated_splits(subsets, path, reading)
    for image in root.iterfind("image"):
        photo = RawPhoto(
            path,
            image.attrib["name"],
            size=stated_size(image.get("width"), image.get("height")),
            sideways_frame="stored",
            split=splits[image.get("subset", "")] or split_in_name(path.stem),
            tags=[tag.get("label", "") for tag in image.iterfind("tag")],
        )
        reading.photos.append(photo)
        groups = []
        for element in image:
            if element.tag in ("tag", "skeleton") or is_set(element.get("outside")):
                continue
            place = f"line {element.sourceline}"
            with reading.collecting(path, place):
                difficult = is_set(element.findtext("attribute[@name='difficult']"))
                box = _shape(element).labelled(element.attrib["label"], place, difficult=difficult)
                photo.boxes.append(box)
                # A group of boxes is several things; one of outlines is the parts of one.
                group = element.get("group_id", "0")
                groups.append(group if group != "0" and element.tag != "box" else None)
        photo.boxes = shapes.joined_groups(photo.boxes, groups)


def _shape(element: Element) -> Shape:
    def values(*names: str) -> list[float]:
        return [number(element.attrib[name]) for name in names]

    degrees = number(element.get("rotation", 0))
    if element.tag == "box":
        upright = shapes.enclosing(values("xtl", "ytl", "xbr", "ybr"))
        return Shape(shapes.around_turned(upright, degrees))
    if element.tag == "ellipse":
        return shapes.ellipse(values("cx", "cy"), values("rx", "ry"), degrees)
    if element.tag == "mask":
        left, top, width, height = extent = values("left", "top", "width", "height")
        runs = [int(run) for run in re.findall(r"\d+", element.get("rle", ""))] or [0]
        outline = shapes.run_lengths(runs, (int(width), int(height)), by_column=False)
        moved = outline and outline.transformed(np.eye(2), (left, top))
        return Shape(shapes.corners_from_extent(extent), moved)
    points = re.split("[,;]", element.attrib["points"])
    return shapes.polygon(points) if element.tag == "polygon" else Shape(shapes.enclosing(points))
