"""The XML of MIT's LabelMe, which CVAT exports as "LabelMe 3.0"."""

from pathlib import Path

from detect.formats.documents import Element
from detect.formats.raw import RawBox, RawPhoto, Reading, stated_size
from detect.formats.shapes import enclosing


def recognises(root: Element) -> bool:
    return root.tag == "annotation" and root.find("imagesize") is not None


def read_document(path: Path, root: Element, reading: Reading) -> None:
    size = stated_size(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))
    photo = RawPhoto(path, root.findtext("filename", "").strip(), size=size, sidecar=True)
    reading.photos.append(photo)
    for element in root.iterfind("object"):
        if element.findtext("deleted", "").strip() != "1":
            place = f"line {element.sourceline}"
            with reading.collecting(path, place):
                values = [
                    point.findtext(axis)
                    for point in element.iterfind("polygon/pt")
                    for axis in "xy"
                ]
                values = values or [
                    element.findtext(f"segm/box/{edge}")
                    for edge in ("xmin", "ymin", "xmax", "ymax")
                ]
                photo.boxes.append(RawBox(enclosing(values), element.findtext("name", ""), place))
