"""The XML of MIT's LabelMe, which CVAT exports as "LabelMe 3.0"."""

import re
from pathlib import Path

from detect.formats.documents import Element
from detect.formats.raw import RawPhoto, Reading, is_set, number, stated_size
from detect.formats.shapes import Shape, around_turned, enclosing, polygon


def recognises(root: Element) -> bool:
    return root.tag == "annotation" and root.find("imagesize") is not None


def read_document(path: Path, root: Element, reading: Reading) -> None:
    size = stated_size(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))
    photo = RawPhoto(path, root.findtext("filename", "").strip(), size=size, sidecar=True)
    reading.photos.append(photo)
    for element in root.iterfind("object"):
        if not is_set(element.findtext("deleted")):
            place = f"line {element.sourceline}"
            with reading.collecting(path, place):
                photo.boxes.append(_shape(element).labelled(element.findtext("name", ""), place))


def _shape(element: Element) -> Shape:
    points = [point.findtext(axis) for point in element.iterfind("polygon/pt") for axis in "xy"]
    if not points:
        edges = ("xmin", "ymin", "xmax", "ymax")
        return Shape(enclosing(element.findtext(f"segm/box/{edge}") for edge in edges))
    shape = polygon(points)
    # CVAT keeps a box's turn among its attributes.
    turn = re.search(r"\brotation=([-\d.]+)", element.findtext("attributes", ""))
    if turn and not shape.outline:
        return Shape(around_turned(shape.corners, number(turn[1])))
    return shape
